//! Real HIP and ROCTx, with no GPU.

use serde_json::json;

use crate::record::{Job, assert_counts, only, stop};
use crate::support::{Launch, PackagedHip, command};

fn each_job(mut test: impl FnMut(&mut Job)) {
    for program in PackagedHip::ALL.into_iter().filter_map(PackagedHip::program) {
        let mut job = Job::of(&mut command(program));
        test(&mut job);
        job.ends_well();
    }
}

#[test]
#[ignore = "it needs the HIP that .ci/install unpacks"]
fn calls_and_ranges_are_exact_and_a_call_gives_the_same_result() {
    each_job(|job| {
        job.ask("launch");
        let report = job.record(&[], &["calls 1000 4", "ranges 10", "launch", "fork"]);
        assert_counts(&report, "calls", &[("hipGetDeviceCount", 4000), ("hipLaunchKernel", 1)]);
        assert_counts(&report, "markers", &[("outer", 10), ("inner", 10), ("free", 10)]);
        assert_eq!(json!([report["dropped"], report["unfinished"]]), json!([0, []]));
        let codes: Vec<i32> = job.lines("code").iter().map(|line| line.value()).collect();
        assert_eq!(codes[0], codes[1]);
        assert_eq!(job.expect("forked").field::<i32>("status"), 0, "the child's slot was not empty");
        job.wait_for_the_recorders_thread_to_end();
        assert_eq!([job.slot(), job.slot_by("roctx-slot")], ["empty"; 2]);
    });
}

#[test]
#[ignore = "it needs the HIP that .ci/install unpacks"]
fn another_tool_misses_nothing_whether_it_comes_first_or_second() {
    each_job(|job| {
        let mut recorder = job.recorder(&["--json", "-o", "/dev/null"]);
        job.ask("tracer on");
        assert_eq!(only(&recorder.wait())["warnings"], json!(["window_cut_short"]));

        let report = job.record(&[], &["calls 500", "ranges 5", "launch"]);
        assert_eq!((job.traced(), &report["events"]), ([501, 501, 30], &json!(516)));
        job.wait_for_the_recorders_thread_to_end();
        assert_eq!([job.slot(), job.slot_by("roctx-slot")], ["tracer"; 2]);
    });
}

#[test]
#[ignore = "it needs the HIP that .ci/install unpacks, and waits for a lease"]
fn the_slots_are_put_back_when_rocinject_is_killed_under_a_thread_that_never_stops_calling() {
    each_job(|job| {
        job.ask("tracer on");
        job.ask("spin");
        for _ in 0..5 {
            stop(job.recorder(&["-o", "/dev/null"])).succeeds();
        }
        let mut recorder = job.recorder(&["-o", "/dev/null"]);
        recorder.signal(libc::SIGKILL);
        recorder.wait().dies_of(libc::SIGKILL);
        job.wait_for_the_recorders_thread_to_end();
        job.ask("rest");
        assert_eq!([job.slot(), job.slot_by("roctx-slot")], ["tracer"; 2]);
        let [entered, exited, _] = job.traced();
        assert!(entered > 0 && entered == exited, "{entered} calls began and {exited} ended");
    });
}

#[test]
#[ignore = "it needs the HIP that .ci/install unpacks"]
fn a_launched_program_is_kept_from_its_first_call() {
    for program in PackagedHip::ALL.into_iter().filter_map(PackagedHip::program) {
        let mut launch = crate::support::rocinject(&["launch", "--keep", "--", &program]);
        let mut job = Job::of(launch.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")));
        job.ask("calls 9");
        let report = only(&job.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run().succeeds());
        assert_counts(&report, "calls", &[("hipGetDeviceCount", 10)]);
        job.ends_well();
    }
}
