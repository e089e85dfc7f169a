//! JSON Lines from many nodes must merge cleanly.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;

use serde_json::Value;

use super::{cli, host_with, hostname, now, task, test_tool};
use crate::support::{Launch, in_pid_namespace};

/// Runs the command with a standard output that keeps writes apart. Each must be one line of JSON.
#[track_caller]
fn writes(arguments: &str, status: i32) -> Vec<Value> {
    let (ours, theirs) = UnixDatagram::pair().unwrap();
    cli(arguments).stdout(OwnedFd::from(theirs)).run().exits(status);
    ours.set_nonblocking(true).unwrap();
    let mut buffer = vec![0; 1 << 16];
    let next = || {
        let length = ours.recv(&mut buffer).ok()?;
        let line = buffer[..length].strip_suffix(b"\n").expect("a write ends its line");
        assert!(!line.contains(&b'\n'));
        Some(serde_json::from_slice(line).unwrap())
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn one_object_and_one_write_for_each_process_on_every_command() {
    in_pid_namespace(|| {
        let padding = format!("RANK=1 PADDING={}", "p".repeat(20_000));
        let long = host_with(&padding, &["--title", &"t".repeat(10_000)]);
        let (ranked, disabled) = (task(42, 0, 0, "train"), host_with("ROCP_TOOL_ATTACH=0 RANK=2", &[]));
        let (tool, started) = (test_tool(), now());
        let named = format!("-p {},{},{}", ranked.pid(), long.pid(), disabled.pid());
        let refusal = "attach_not_enabled";
        let (partial, refused) = (3, "failed");
        for (selector, detach_status, unattached) in [("--all", 0, "skipped"), (&named, partial, refused)] {
            for (command, status, outcome, other, cause, timings) in [
                ("list", 0, "attachable", "refused", refusal, ""),
                (&format!("doctor {tool}"), partial, "attachable", refused, refusal, ""),
                (&format!("--dry-run {tool}"), partial, "attachable", refused, refusal, ""),
                (&format!("-v -d 0 {tool}"), partial, "detached", refused, refusal, "attach_seconds detach_seconds"),
                (&format!("attach {tool}"), partial, "attached", refused, refusal, "attach_seconds"),
                ("detach", detach_status, "detached", unattached, "not_attached", "detach_seconds"),
            ] {
                let mut objects = writes(&format!("{command} --json {selector}"), status);
                objects.sort_by_key(|object| object["rank"].as_u64());
                assert_eq!(objects.len(), 3, "{command}");
                for (rank, (object, host)) in objects.iter().zip([&ranked, &long, &disabled]).enumerate() {
                    assert!(object["pid"] == host.pid() && object["rank"] == rank, "{object}");
                    assert_eq!(object["host"], hostname());
                }
                assert_eq!([&objects[2]["outcome"], &objects[2]["cause"]], [other, cause], "{command}");
                for object in &objects[..2] {
                    assert!(object["outcome"] == outcome && object["cause"].is_null(), "{object}");
                    for name in ["attach_seconds", "detach_seconds"] {
                        let is_timed = object[name].as_f64().is_some_and(|took| 0.0 < took && took < now() - started);
                        assert_eq!(is_timed, timings.contains(name), "{object}");
                    }
                }
            }
        }
    });
}

#[test]
fn an_error_that_concerns_no_process_is_one_object_too() {
    in_pid_namespace(|| {
        let [object] = writes("attach --json --all", 1).try_into().unwrap();
        assert!(object["pid"].is_null());
        assert_eq!([&object["host"], &object["outcome"], &object["cause"]], [&hostname(), "failed", "no_match"]);
    });
}
