//! `report`, on files that are whole, cut or no trace at all.

use serde_json::json;

use super::training::Training;
use super::{shell, traces};
use crate::record::trace::{ERRORS, perfetto};
use crate::support::Launch;

const SHORT: Training = Training { steps: 8, ..Training::USUAL };

#[test]
fn the_content_says_whether_it_is_gzipped() {
    let directory = traces(&[("t.json", SHORT)]);
    let plain = shell("rocinject report t.json", &directory).run().succeeds().stdout_has("attn_fwd");
    for script in [
        "gzip <t.json >packed.json && rocinject report packed.json",
        "cp t.json plain.gz && rocinject report plain.gz",
        "rocinject report - <t.json",
        "gzip <t.json | rocinject report -",
        "(head -c 9999 t.json | gzip; tail -c +10000 t.json | gzip) | rocinject report /dev/stdin",
    ] {
        let outcome = shell(script, &directory).run().succeeds();
        assert_eq!((&outcome.stdout, &outcome.stderr[..]), (&plain.stdout, ""), "{script}");
    }
}

#[test]
fn a_cut_trace_is_read_as_far_as_it_goes_and_fails() {
    let directory = traces(&[("t.json", SHORT)]);
    for script in ["head -c 100000 t.json >cut", "gzip <t.json | head -c 12000 >cut"] {
        shell(script, &directory).run().succeeds();
        let outcome = shell("rocinject report cut --json", &directory).run().exits(1).stderr_has("cut is cut short");
        let [process, failure] = &outcome.json()[..] else { panic!("{outcome}") };
        assert!((100..1200).contains(&process["events"].as_u64().unwrap()), "{outcome}");
        let found = json!([process["rank"], process["verdict"], process["warnings"], failure["cause"]]);
        assert_eq!(found, json!([0, "unknown", ["trace_cut_short"], "incomplete_trace"]));
    }
}

#[test]
fn anything_else_gets_an_error_that_names_the_cause() {
    let directory = traces(&[("t.json", SHORT)]);
    let endless = |start: &str, byte: &str| {
        format!("(printf '{start}'; tr '\\0' '{byte}' </dev/zero) | gzip -1 | rocinject report -")
    };
    let cases = [
        ("rocinject report none".into(), "cannot read none: no such file"),
        ("rocinject report .".into(), "directory"),
        ("rocinject report /dev/null".into(), "it is empty"),
        ("rocinject report /dev/zero".into(), "it is not a trace"),
        (
            "rocinject report t.json --json 2>/dev/null | rocinject report -".into(),
            "not a trace that `rocinject record` wrote",
        ),
        (endless(r#"{"traceEvents":[{"a":"#, "["), "deeper than the limit of 64 levels"),
        (endless(r#"{"traceEvents":[{"name":""#, "x"), "larger than the limit of 4 MiB"),
    ];
    for (script, cause) in cases {
        assert_eq!(shell(&script, &directory).run().exits(1).stderr_has(cause).stdout, "");
    }
    for script in ["rocinject report", "rocinject report t.json t.json", "rocinject report t.json -d 5s"] {
        shell(script, &directory).run().exits(2);
    }
}

#[test]
fn a_verdict_can_be_the_exit_status() {
    let job = Training { ranks: 4, ..SHORT };
    let directory = traces(&[("even.json", job), ("uneven.json", Training { straggling: 900_000, ..job })]);
    shell("rocinject report even.json --fail-on straggler,stalled", &directory).run().succeeds();
    shell("rocinject report uneven.json --fail-on stalled", &directory).run().succeeds();
    let outcome = shell("rocinject report uneven.json --json --fail-on straggler,stalled", &directory).run().exits(4);
    let verdicts: Vec<_> = outcome.json().iter().map(|process| process["verdict"].clone()).collect();
    assert_eq!(verdicts, ["ok", "ok", "ok", "straggler"]);
}

#[test]
#[ignore = "needs Perfetto's engine, which .ci/install provides"]
fn perfetto_shows_the_samples_as_a_flame_chart() {
    let directory = traces(&[("t.json", Training { steps: 3, load: 50_000_000, ..Training::USUAL })]);
    let queries = [
        ERRORS,
        "select distinct t.name from slice s join thread_track k on s.track_id = k.id join thread t using (utid) \
         where s.category = 'python'",
        "select p.name || ' > ' || s.name || ' ' || count(*) from slice s join slice p on s.parent_id = p.id \
         where s.category = 'python' group by s.name",
    ];
    let Some(answers) = perfetto(&directory.path("t.json"), &queries) else { return };
    let expected = [
        "Python stacks of thread 4121",
        "main (train.py:140) > forward (model.py:88) 3",
        "main (train.py:140) > load_batch (data.py:31) 3",
    ];
    assert_eq!(answers, expected);
}
