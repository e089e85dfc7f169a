//! `diff`.

use serde_json::json;

use super::training::Training;
use super::{shell, traces};
use crate::support::{Launch, TempDir};

fn old_and_new() -> TempDir {
    let old = Training { steps: 12, ..Training::USUAL };
    let new = Training { steps: 7, attention: old.attention + 300_000, ..old };
    traces(&[
        ("old.json", old),
        ("same.json", Training { steps: 9, ..old }),
        ("new.json", new),
        ("idle.json", Training { steps: 0, ..old }),
    ])
}

#[test]
fn json_has_the_basis_and_each_change() {
    let directory = old_and_new();
    let outcome = shell("gzip <old.json | rocinject diff - new.json --json", &directory).run().succeeds();
    let [diff] = &outcome.json()[..] else { panic!("{outcome}") };
    assert_eq!(
        json!([diff["compared_by"], diff["step_name"], diff["old"]["steps"], diff["new"]["steps"]]),
        json!(["range", "step N", 12.0, 7.0])
    );
    let change = json!({
        "kind": "kernel", "change": "slower", "name": "attn_fwd", "function": null, "ranks": [],
        "old_ns": 1_200_137, "new_ns": 1_500_137, "effect_ns": 24 * 300_000,
    });
    assert_eq!(diff["changes"], json!([change]));
}

#[test]
fn fail_over_judges_only_what_it_can() {
    let directory = old_and_new();
    let diff = |arguments: &str| shell(&format!("rocinject diff {arguments}"), &directory).run();
    diff("old.json new.json --fail-over 5%").exits(4).stdout_has("Slower");
    diff("old.json new.json --fail-over '12.5 %'").succeeds();
    diff("new.json old.json --fail-over 0%").succeeds().stdout_has("Faster");
    diff("old.json same.json --fail-over 0%").succeeds().stdout_has("No change");
    diff("old.json idle.json --fail-over 5%").exits(1).stderr_has("nothing to judge");
    shell("head -c 200000 same.json >cut.json", &directory).run().succeeds();
    diff("old.json cut.json --fail-over 5%").exits(1).stderr_has("cut.json is cut short");
    for arguments in ["old.json", "- -", "old.json new.json --fail-over 5", "old.json new.json --fail-over=-5%"] {
        diff(arguments).exits(2);
    }
}
