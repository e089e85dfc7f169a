//! Recording a job that nobody prepared, through HIP's tracer hook. These tests need HIP, and no SDK.

use serde_json::{Value, json};

use super::job::{Job, LATE, compile};
use crate::record::trace::{ARROWS, ERRORS, perfetto};
use crate::record::{OFFSET, SCALE, assert_counts, column, only, recording};
use crate::support::{Launch, Snapshot};

#[track_caller]
fn assert_nothing_missing(report: &Value) {
    assert_eq!(json!([report["dropped"], report["losses"]["unreported"], report["unfinished"]]), json!([0, 0, []]));
}

#[test]
#[ignore = "needs a ROCm install"]
fn the_headers_have_the_layouts_that_the_hook_relies_on() {
    compile("hook_layout", &["-c"]);
}

#[test]
#[ignore = "needs a ROCm install"]
fn kernels_copies_ranges_and_calls_equal_the_jobs_own_counts() {
    let mut job = Job::unprepared();
    let report = job.record(&["-o", "trace.json"], &["work 5"]);
    let counts = job.expect("counts");
    assert_counts(&report, "kernels", &[(SCALE, counts.field("scale_values")), (OFFSET, counts.field("add_offset"))]);
    assert_eq!(column(&report, "copies", "bytes"), [("DEVICE_TO_HOST", 1280), ("HOST_TO_DEVICE", 1280)].into());
    assert_counts(&report, "markers", &[("round", counts.field("markers"))]);
    assert_counts(&report, "calls", &[("hipLaunchKernel", 15), ("hipMemcpyAsync", 10), ("hipStreamSynchronize", 5)]);
    assert_eq!(report["gpus"][0]["gpu"], 0);
    assert_nothing_missing(&report);
    if let Some(answers) = perfetto(&job.directory.path("trace.json"), &[ERRORS, ARROWS]) {
        let arrows = [format!("hipLaunchKernel -> {OFFSET} 10"), format!("hipLaunchKernel -> {SCALE} 5")];
        assert!(arrows.iter().all(|arrow| answers.contains(arrow)), "{answers:?}");
    }
    let maps = Snapshot::of(job.pid.parse().unwrap()).maps.concat();
    assert!(!maps.contains("librocprofiler-sdk.so"), "{maps}");
    job.work(1);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn the_kernels_of_an_earlier_graph_are_named_and_share_rows_with_plain_launches() {
    let mut job = Job::unprepared();
    let report = job.record(&[], &["replay 4", "work 1"]);
    assert_counts(&report, "kernels", &[(SCALE, 5), (OFFSET, 10)]);
    assert_nothing_missing(&report);
    job.ask("replay 3");
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn each_kernel_of_a_branched_graph_is_named_or_counted_as_unreported() {
    let mut job = Job::unprepared();
    let report = job.record(&[], &["branch", "branch"]);
    // HIP 7.15 reports only the last branch.
    let named: u64 = column(&report, "kernels", "count").values().sum();
    assert_eq!(named + report["losses"]["unreported"].as_u64().unwrap(), 8, "{report}");
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_job_that_waits_only_on_events_gives_its_kernels() {
    let mut job = Job::unprepared();
    let report = job.record(&[], &["events 20"]);
    assert_counts(&report, "kernels", &[(OFFSET, 20)]);
    assert_nothing_missing(&report);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn new_streams_new_code_and_a_graph_captured_in_the_window_are_seen_and_come_to_no_harm() {
    let mut job = Job::unprepared();
    job.record(&[], &[]);
    job.ask(&format!("load {}", *LATE));
    let report = job.record(&["--kernel-trace"], &["stream", "work 2", "launch", "graph"]);
    assert_counts(&report, "kernels", &[(SCALE, 2), (OFFSET, 5), ("late_kernel", 1)]);
    assert_nothing_missing(&report);
    let report = job.record(&[], &[&format!("map {}", *LATE), "launch"]);
    assert_counts(&report, "kernels", &[("late_kernel", 1)]);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_busy_job_survives_windows_that_end_and_windows_that_are_killed() {
    let mut job = Job::unprepared();
    job.ask("spin");
    for _ in 0..3 {
        let window = job.rocinject(&["record", "--json", "-d", "300ms", "-o", "/dev/null"]).run().succeeds();
        let report = only(&window);
        let kernels = column(&report, "kernels", "count");
        // The window may cut a round at each end.
        assert!(kernels[OFFSET].abs_diff(2 * kernels[SCALE]) <= 2 && report["dropped"] == 0, "{report}");

        let mut killed = recording(&mut job.rocinject(&["record", "-o", "/dev/null"]));
        killed.signal(libc::SIGKILL);
        killed.wait().dies_of(libc::SIGKILL);
    }
    job.ask("rest");
    job.ends_well();
}
