//! The trace file, read by parsers that are not ours.

mod output;

use std::fs;

use serde_json::{Value, json};

use super::{Job, OFFSET, SCALE, Way, assert_counts, column, only, stop};
use crate::support::{Launch, Rocm, command, has, skip};

const ENGINE: &str = "/var/cache/rocinject/perfetto";
pub const ERRORS: &str = "select 'error ' || name from stats where value > 0 and severity != 'info'";
pub const ARROWS: &str = "select o.name || ' -> ' || i.name || ' ' || count(*) from flow \
    join slice o on o.id = slice_out join slice i on i.id = slice_in group by o.name, i.name";

#[track_caller]
pub fn events(text: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(text).unwrap()["traceEvents"].as_array().unwrap().clone()
}

pub fn named<'v>(events: &'v [Value], name: &str) -> Vec<&'v Value> {
    events.iter().filter(|event| event["name"] == name).collect()
}

/// The answers of Perfetto's engine, or `None` with the test skipped.
#[track_caller]
pub fn perfetto(trace: &str, queries: &[&str]) -> Option<Vec<String>> {
    if !fs::exists(ENGINE).unwrap() {
        skip("Perfetto's engine is not installed; .ci/install does that");
        return None;
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/record/perfetto.js");
    let answers = has(&["node"]).then(|| command("node").args([script, ENGINE, trace]).args(queries).run().succeeds());
    Some(answers?.stdout.lines().map(String::from).collect())
}

#[test]
fn it_has_sizes_bytes_and_unix_time() {
    for way in Way::ALL {
        let mut job = Job::start(way);
        let report = only(&job.record_with(&["--json", "-o", "trace.json"], &["work 2"]));
        let text = fs::read_to_string(job.directory.path(report["trace"].as_str().unwrap())).unwrap();
        let events = events(&text);
        let arguments = json!({"gpu": 1, "grid": [256, 2, 1], "workgroup": [64, 1, 1], "timed_by": null});
        let kernels = [named(&events, SCALE), named(&events, OFFSET)].concat();
        assert_eq!(kernels.len(), 6);
        for (name, value) in arguments.as_object().unwrap() {
            assert!(kernels.iter().all(|kernel| kernel["args"][name] == *value), "{name}: {kernels:?}");
        }
        assert_eq!(
            json!([kernels[0]["dur"], named(&events, "DEVICE_TO_HOST")[0]["args"]["bytes"]]),
            json!([30.0, 256])
        );

        let about = &serde_json::from_str::<Value>(&text).unwrap()["otherData"];
        let origin: f64 = about["origin_unix_ns"].as_str().unwrap().parse().unwrap();
        let moments = [
            &report["started_at"],
            &json!(origin / 1e9 + kernels[0]["ts"].as_f64().unwrap() / 1e6),
            &report["ended_at"],
        ];
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        let moments = moments.map(|moment| moment.as_f64().unwrap());
        assert!([now - 60.0, moments[0], moments[1], moments[2], now].is_sorted(), "{moments:?}");
    }
}

#[test]
fn perfetto_imports_every_span_track_and_arrow() {
    for way in [Way::Launch, Way::Late] {
        let mut job = Job::of(way.command(&Rocm::current().path("bin/job")).env("RANK", "5"));
        job.record_with(&["-o", "trace.json"], &["work 20", "ranges", "mark here", "hang"]);
        job.expect("waiting");
        let queries = [
            ERRORS,
            "select distinct substr(name, 1, 7) from process where name is not null",
            "select distinct t.name from slice s join thread_track k on s.track_id = k.id join thread t using (utid) \
             where s.name in ('first', 'second') or s.name like 'scale%' and s.dur > 0 and t.name not like 'GPU%overlap)' order by 1",
            "select p.name || ' has ' || count(*) from slice s join slice p on s.parent_id = p.id where p.name = 'round'",
            "select category || ' ' || count(*) from slice where dur > 0 and category in ('kernel', 'copy') group by category",
            ARROWS,
        ];
        let Some(answers) = perfetto(&job.directory.path("trace.json"), &queries) else { return };
        let expected =
            ["rank 5:", "GPU 1 queue 1", "Ranges", "Ranges (overlap)", "round has 140", "copy 40", "kernel 60"];
        assert_eq!(answers[..7], expected);
        let arrows = [format!("hipLaunchKernel -> {SCALE} 20"), format!("hipModuleLaunchKernel -> {OFFSET} 20")];
        assert!(arrows.iter().all(|arrow| answers.contains(arrow)), "{answers:?}");
    }
}

#[test]
fn it_streams_to_standard_output_with_the_tables_beside_it() {
    let mut job = Job::start(Way::Launch);
    let recorder = job.recorder(&["-o", "-"]);
    job.ask("work 1000");
    recorder.expect_stdout(SCALE);
    let outcome = stop(recorder).succeeds().stderr_has("KERNEL");
    assert_eq!(named(&events(&outcome.stdout), OFFSET).len(), 2000);
    assert_eq!(job.directory.files(), [""; 0]);
}

#[test]
fn names_stay_text_in_every_output() {
    let mut job = Job::start(Way::Attach);
    let hostile = "%1b[2J\"\\%0a%ff%e2%80%ae";
    let commands = [format!("mark {hostile}"), format!("kernel {hostile}"), format!("mark {}", "x".repeat(70_000))];
    let outcome = job.record_with(&["--json", "-o", "trace.json"], &commands.each_ref().map(String::as_str));
    let text = fs::read_to_string(job.directory.path("trace.json")).unwrap();
    for output in [&text, &outcome.stdout, &outcome.stderr] {
        assert!(!output.contains(['\x1b', '\u{202e}']), "{output:?}");
    }
    let (name, long) = ("\x1b[2J\"\\\n\u{fffd}\u{202e}", "x".repeat(65_536) + "... (cut)");
    assert_eq!(named(&events(&text), name).len(), 2);
    assert_counts(&only(&outcome), "markers", &[(name, 1), (&long, 1)]);
    outcome.stderr_has("\\x1b[2J\"\\\\x0a\u{fffd}\\xe2\\x80\\xae\n");
}

#[test]
fn markers_with_a_new_text_each_time_use_up_nothing() {
    let mut job = Job::start(Way::Launch);
    // More than the recorder's text holds.
    job.rocinject(&["record", "--keep"]).run().succeeds();
    ["work 1", "steps 200000"].into_iter().for_each(|command| job.ask(command));
    job.rocinject(&["detach"]).run().succeeds();
    let report = job.record(&[], &["work 1", "steps 60000"]);
    assert_counts(&report, "kernels", &[(SCALE, 1), (OFFSET, 2)]);
    let markers = column(&report, "markers", "count");
    assert_eq!([markers.values().sum(), markers["step 200000 of a job that names each one"]], [60_001, 1]);
    assert!(markers["(other names)"] > 0 && !markers.contains_key("(name lost)"));
}

#[test]
fn a_trace_that_cannot_be_written_is_a_failure_with_the_tables() {
    let mut job = Job::start(Way::Launch);
    let recorder = job.recorder(&["-o", "/dev/full"]);
    job.ask("work 1");
    stop(recorder).exits(1).stdout_has(SCALE).stderr_has("cannot write the trace to /dev/full: no space left");
}
