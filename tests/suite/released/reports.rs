//! In the same situation, a script gets the exit status and the JSON that a release gave it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{each_release_in_pid_namespace, first_column, situations};
use crate::support::{Outcome, binary};

/// Pairs the objects by PID, which rises in the order in which the hosts were started.
#[track_caller]
pub fn paired(theirs: &Outcome, ours: &Outcome) -> Vec<(Value, Value)> {
    let [old, new] = [theirs, ours].map(|outcome| {
        let mut objects = outcome.json();
        objects.sort_by_key(|object| object["pid"].as_u64());
        objects
    });
    // Bad usage printed no object, and may come to.
    assert!(old.len() == new.len() || theirs.status.code() == Some(2), "{theirs}\n{ours}");
    old.into_iter().zip(new).collect()
}

#[test]
#[ignore = "builds the releases"]
fn the_exit_status_outcome_and_cause_are_the_same() {
    each_release_in_pid_namespace(|old| {
        let mut statuses = BTreeSet::new();
        for (theirs, ours) in situations::play(&old.binary()).iter().zip(&situations::play(&binary())) {
            assert_eq!(ours.status, theirs.status, "{theirs}\n{ours}");
            for (old, new) in paired(theirs, ours) {
                assert_eq!([&new["outcome"], &new["cause"]], [&old["outcome"], &old["cause"]], "{theirs}\n{ours}");
            }
            statuses.insert(theirs.status.code().unwrap());
        }
        assert_eq!(statuses, BTreeSet::from([0, 1, 2, 3]), "the situations must bring about each");
    });
}

/// The path of the first part of `old` that `new` lacks or has with another type.
pub fn lost(old: &Value, new: Option<&Value>) -> Option<String> {
    let Some(new) = new else { return Some(String::new()) };
    let is_kept = match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            return old.iter().find_map(|(name, old)| Some(format!(".{name}{}", lost(old, new.get(name))?)));
        }
        (Value::Array(old), Value::Array(new)) => {
            return old.iter().enumerate().find_map(|(at, old)| Some(format!("[{at}]{}", lost(old, new.get(at))?)));
        }
        (Value::Number(old), Value::Number(new)) => old.is_f64() == new.is_f64(),
        // A field that did not apply may have come to.
        (Value::Null, _) | (Value::String(_), Value::String(_)) | (Value::Bool(_), Value::Bool(_)) => true,
        _ => false,
    };
    (!is_kept).then(String::new)
}

#[test]
#[ignore = "builds the releases"]
fn every_field_is_still_there_with_its_type() {
    each_release_in_pid_namespace(|old| {
        let mut unseen = first_column(&old.section("usage.md", "JSON"));
        // No situation here has a timer or a killed job. `agent::window` and `command::windows` check these two.
        unseen.retain(|name| name != "ends_at" && name != "signal");
        for (theirs, ours) in situations::play(&old.binary()).iter().zip(&situations::play(&binary())) {
            for (mut old, new) in paired(theirs, ours) {
                // e60dbd2 named a directory for some refused attaches, though nothing was written there.
                if old["outcome"] == "failed" && old["attached_at"].is_null() && new["output_directory"].is_null() {
                    old.as_object_mut().unwrap().remove("output_directory");
                }
                // The changelog's upgrade step for a process that has no hook.
                if new["record_cause"] == "sdk_unsafe" || new["record_cause"] == "no_hip" {
                    old.as_object_mut().unwrap().remove("record_way");
                }
                assert_eq!(lost(&old, Some(&new)), None, "{theirs}\n{ours}");
                unseen.retain(|name| old[name].is_null());
            }
        }
        assert!(unseen.is_empty(), "no situation gives a value to {unseen:?}");
    });
}
