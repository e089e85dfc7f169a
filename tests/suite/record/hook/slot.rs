//! Sharing the hook's slot with another tool, and leaving it as it was.

use std::fs;

use serde_json::json;

use crate::record::{Job, OFFSET, SCALE, Way, assert_counts, only};
use crate::support::{Launch, Snapshot};

#[test]
fn after_a_window_the_slot_is_empty_our_thread_has_ended_and_no_sdk_is_loaded() {
    let mut job = Job::start(Way::Late);
    let before = Snapshot::of(job.pid());
    for _ in 0..2 {
        let recorder = job.recorder(&["-o", "/dev/null"]);
        assert_eq!(job.slot(), "other");
        crate::record::stop(recorder).succeeds();
        job.wait_for_the_recorders_thread_to_end();
        assert_eq!(job.slot(), "empty");
    }
    let mut after = Snapshot::of(job.pid());
    // The library stays loaded, and so its file stays open.
    assert_eq!(after.fds.len(), before.fds.len() + 1);
    after.fds.retain(|_, path| !format!("{path:?}").contains("memfd:rocinject-recorder"));
    assert_eq!((after.threads, after.fds), (before.threads, before.fds));
    assert!(!fs::read_to_string(format!("/proc/{}/maps", job.pid())).unwrap().contains("librocprofiler-sdk.so"));
    job.ends_well();
}

#[test]
fn a_launched_job_has_an_empty_slot_between_windows() {
    let mut job = Job::of(&mut super::preloaded());
    job.ask("work 1");
    assert_eq!(job.slot(), "other");
    job.rocinject(&["detach"]).run().succeeds();
    crate::support::wait_until("the slot is empty", || job.slot() == "empty");
    assert_eq!(job.record(&[], &["work 1"])["events"], 13);
    crate::support::wait_until("the slot is empty again", || job.slot() == "empty");
}

#[test]
fn a_tool_that_was_in_the_slot_sees_just_what_it_sees_alone() {
    let commands = ["work 3", "graph 2", "fail", "event-waits 2", "work 1"];
    for mut job in [Job::on_hip("5.7"), Job::start(Way::Late)] {
        job.ask("tracer on");
        commands.iter().for_each(|command| job.ask(command));
        let alone = job.traced();
        let report = job.record(&[], &commands);
        // The first round also made the job's event.
        assert_eq!(job.traced(), [alone[0] - 1, alone[1] - 1, alone[2]]);
        assert_counts(&report, "kernels", &[(SCALE, 3 + 2 + 2 + 1), (OFFSET, 8)]);
        assert_eq!(json!([report["dropped"], report["unfinished"]]), json!([0, []]));
        job.wait_for_the_recorders_thread_to_end();
        assert_eq!(job.slot(), "tracer");
        job.ends_well();
    }
}

#[test]
fn a_tool_that_takes_the_slot_keeps_it_and_the_next_window_chains_to_it() {
    let mut job = Job::start(Way::Late);
    let mut recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    job.ask("work 1");
    job.ask("tracer on");
    let report = only(&recorder.wait());
    assert_eq!(report["warnings"], json!(["window_cut_short"]));
    assert_counts(&report, "kernels", &[(SCALE, 1), (OFFSET, 2)]);
    job.wait_for_the_recorders_thread_to_end();
    assert_eq!(job.slot(), "tracer");

    job.traced();
    assert_eq!(job.record(&[], &["work 1"])["events"], 13);
    assert_eq!(job.traced(), [6, 6, 5]);
    job.ends_well();
}

#[test]
fn last_says_that_another_tool_ended_the_kept_ring() {
    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep", "--ring-size", "64K"]).run().succeeds();
    job.rocinject(&["record", "--keep", "--ring-size", "64M"]).run().succeeds().stderr_has("stays at 64K, not 64M");
    job.ask("tracer on");
    job.wait_for_the_recorders_thread_to_end();
    job.rocinject(&["record", "--last"]).run().exits(1).stderr_has("another tool took HIP's callback");
    job.ends_well();
}
