//! What is not sound is refused before anything is loaded.

use std::fs;

use super::{Job, Way, like_pytorch, only};
use crate::support::{Launch, Rocm, Snapshot, TempDir};

/// `list` and `doctor` must agree with `record`.
#[track_caller]
pub(super) fn assert_refused(job: &mut Job, cause: &str, words: &str) {
    assert_eq!(job.listed()["record_cause"], cause);
    let doctor = job.rocinject(&["doctor", "--json", "--kernel-trace"]).run();
    assert_eq!(only(&doctor)["record_cause"], cause);
    assert_refused_with(job, &[], cause, words);
}

#[track_caller]
fn assert_refused_with(job: &mut Job, options: &[&str], cause: &str, words: &str) {
    let before = Snapshot::of(job.pid());
    for command in [&["record"][..], &["record", "--dry-run"], &["top"]] {
        let refused = job.rocinject(command).args(options).arg("--json").run().exits(1).stderr_has(words);
        assert_eq!(only(&refused)["cause"], cause);
    }
    assert_eq!(Snapshot::of(job.pid()), before);
    assert_eq!(job.directory.files(), [""; 0]);
    job.ask("work 1");
    job.ends_well();
}

#[test]
fn a_hook_that_is_not_known() {
    let rocm = Rocm::current();
    for (name, words) in
        [("8.0", "is of version 8.0"), ("odd", "a way that is not known"), ("hookless", "has no tracer hook")]
    {
        let mut program = Way::Late.command(&rocm.path("bin/job"));
        let mut job = Job::of(program.env("LD_LIBRARY_PATH", rocm.path(&format!("lib/standin/hip-{name}"))));
        assert_refused(&mut job, "hip_unsupported", words);
    }
}

const HSA: [&str; 1] = ["--hsa-trace"];

#[test]
fn an_sdk_that_is_running_already() {
    for way in [Way::Late, Way::Attach] {
        let mut job = Job::of(like_pytorch(&mut way.command(&Rocm::current().path("bin/job"))));
        assert_refused_with(&mut job, &HSA, "sdk_in_use", "rocinject launch --hsa-trace");
    }
}

#[test]
fn an_sdk_that_is_absent() {
    let directory = TempDir::private();
    let rocm = Rocm::current().copy_to(&directory);
    for name in directory.files().iter().filter(|name| name.starts_with("lib/librocprofiler-sdk.so")) {
        fs::remove_file(directory.path(name)).unwrap();
    }
    let mut job = Job::of(&mut Way::Late.command(&rocm.path("bin/job")));
    assert_refused_with(&mut job, &HSA, "no_sdk", "librocprofiler-sdk.so");
}

#[test]
fn an_sdk_that_lacks_a_function() {
    let program = Rocm::build("current", &[("CFLAGS", "-DWITHOUT_STOP")]).path("bin/job");
    let mut job = Job::of(&mut Way::Late.command(&program));
    assert_refused_with(&mut job, &HSA, "sdk_unsupported", "no rocprofiler_stop_context");
}

#[test]
fn an_sdk_with_other_layouts_leaves_the_hook() {
    let start = || {
        let mut launch = crate::support::rocinject(&["launch", "--hsa-trace", &Rocm::current().path("bin/job")]);
        Job::of(launch.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env("STANDIN_SDK_VERSION", "600"))
    };
    assert_refused_with(&mut start(), &HSA, "sdk_unsupported", "ROCm 7.0 or later");
    assert_eq!(start().record(&["--kernel-trace"], &["work 1"])["events"], 3);
}

#[test]
fn the_sdk_takes_one_tool() {
    let stock = ["--kernel-trace", "-d", "0", "--json"];
    let mut job = Job::start(Way::Attach);
    job.rocinject(&stock).run().succeeds();
    let refused = job.rocinject(&["record", "--hsa-trace", "--json"]).run().exits(1);
    assert_eq!(only(&refused.stderr_has("attached with another tool"))["cause"], "sdk_in_use");
    job.ends_well();

    for way in [Way::Attach, Way::Late] {
        let mut job = Job::start(way);
        job.record(&HSA, &[]);
        let refused = job.rocinject(&stock).run().exits(1).stderr_has("rocinject record");
        assert_eq!(only(&refused)["cause"], "recorder_loaded");
        job.ends_well();
    }
}

#[test]
fn doctor_and_a_dry_run_name_the_source_and_change_nothing() {
    let job = Job::start(Way::Late);
    let before = Snapshot::of(job.pid());
    job.rocinject(&["doctor", "--kernel-trace"]).run().stdout_has("can be recorded, through HIP's tracer hook");
    job.rocinject(&["record", "--dry-run", "--hsa-trace"]).run().succeeds().stdout_has("by loading rocprofiler-sdk");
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
