//! What is not sound is refused before anything is loaded.

use std::fs;

use super::{Job, Way, like_pytorch, only};
use crate::support::{Launch, Rocm, Snapshot, TempDir};

#[track_caller]
fn assert_refused(job: &mut Job, cause: &str, words: &str) {
    let before = Snapshot::of(job.pid());
    assert_eq!(job.listed()["record_cause"], cause);
    let doctor = job.rocinject(&["doctor", "--json", "--kernel-trace"]).run();
    assert_eq!(only(&doctor)["record_cause"], cause);
    for command in [&["record"][..], &["record", "--dry-run"], &["top"]] {
        assert_eq!(only(&job.rocinject(command).arg("--json").run().exits(1).stderr_has(words))["cause"], cause);
    }
    let after = Snapshot::of(job.pid());
    assert_eq!((after.maps, after.fds, after.threads.len()), (before.maps, before.fds, before.threads.len()));
    assert_eq!(job.directory.files(), [""; 0]);
    job.ask("work 1");
    job.ends_well();
}

#[test]
fn an_sdk_that_is_running_already() {
    for way in [Way::Late, Way::Attach] {
        let mut job = Job::of(like_pytorch(&mut way.command(&Rocm::current().path("bin/job"))));
        assert_refused(&mut job, "sdk_in_use", "rocinject launch");
    }
}

#[test]
fn an_sdk_that_is_absent() {
    let directory = TempDir::private();
    let rocm = Rocm::current().copy_to(&directory);
    for name in directory.files().iter().filter(|name| name.starts_with("lib/librocprofiler-sdk.so")) {
        fs::remove_file(directory.path(name)).unwrap();
    }
    assert_refused(&mut Job::of(&mut Way::Late.command(&rocm.path("bin/job"))), "no_sdk", "librocprofiler-sdk.so");
}

#[test]
fn an_sdk_that_lacks_a_function() {
    let program = Rocm::build("current", &[("CFLAGS", "-DWITHOUT_STOP")]).path("bin/job");
    assert_refused(&mut Job::of(&mut Way::Late.command(&program)), "sdk_unsupported", "no rocprofiler_stop_context");
    assert_refused(
        &mut Job::of(&mut Way::Launch.command(&program)),
        "sdk_unsupported",
        "lacks what the recorder needs",
    );
}

#[test]
fn an_sdk_with_other_layouts() {
    let mut job = Job::of(Way::Launch.command(&Rocm::current().path("bin/job")).env("STANDIN_SDK_VERSION", "600"));
    assert_refused(&mut job, "sdk_unsupported", "ROCm 7.0 or later");
}

#[test]
fn each_tool_after_the_other() {
    let stock = ["--kernel-trace", "-d", "0", "--json"];
    let mut job = Job::start(Way::Attach);
    job.rocinject(&stock).run().succeeds();
    let refused = job.rocinject(&["record", "--json"]).run().exits(1).stderr_has("attached with another tool");
    assert_eq!(only(&refused)["cause"], "sdk_in_use");
    job.ends_well();

    for way in Way::ALL {
        let mut job = Job::start(way);
        job.record(&[], &[]);
        assert_eq!(
            only(&job.rocinject(&stock).run().exits(1).stderr_has("rocinject record"))["cause"],
            "recorder_loaded"
        );
        job.ends_well();
    }
}

#[test]
fn doctor_and_a_dry_run_name_the_way_and_change_nothing() {
    let job = Job::start(Way::Late);
    let before = Snapshot::of(job.pid());
    job.rocinject(&["doctor", "--kernel-trace"]).run().exits(1).stdout_has("can be recorded, by a late load");
    let report = only(&job.rocinject(&["record", "--dry-run", "--json"]).run().succeeds());
    assert_eq!([&report["outcome"], &report["record_way"]], ["recordable", "late"]);
    assert_eq!(Snapshot::of(job.pid()), before);
}

#[test]
fn a_trace_is_never_written_over_a_file_and_that_is_found_first() {
    let job = Job::start(Way::Late);
    let before = Snapshot::of(job.pid());
    fs::write(job.directory.path("old.json"), "old").unwrap();
    for (path, words) in [("old.json", "exists"), (".", "is a directory"), ("no/such", "no such file")] {
        job.rocinject(&["record", "-o", path]).run().exits(1).stderr_has(words);
    }
    assert_eq!(fs::read_to_string(job.directory.path("old.json")).unwrap(), "old");
    assert_eq!(Snapshot::of(job.pid()), before);
}
