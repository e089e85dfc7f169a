//! Which processes can be recorded, and through what.

use std::fs;

use serde_json::json;

use super::{Job, OFFSET, SCALE, Way, assert_counts, column, like_pytorch, only, recording, stop};
use crate::support::{Launch, Rocm, Snapshot, TempDir, command, fixture, in_pid_namespace, rocinject};

fn has_sdk(job: &Job) -> bool {
    Snapshot::of(job.pid()).maps.iter().any(|line| line.contains("librocprofiler-sdk.so"))
}

#[test]
fn the_hook_is_the_default_and_loads_no_sdk_on_any_rocm() {
    for (rocm, way) in [(Rocm::current(), Way::Attach), (Rocm::v7_2(), Way::Attach), (Rocm::v7_0(), Way::Late)] {
        let mut job = Job::of(&mut way.command(&rocm.path("bin/job")));
        let listed = job.listed();
        assert_eq!([&listed["record_way"], &listed["record_source"]], ["late", "hip"]);
        // Both switches stand for some traces that only the SDK has.
        for switch in ["--hip-trace", "-r"] {
            assert_eq!(column(&job.record(&[switch], &["work 2"]), "calls", "count")["hipLaunchKernel"], 4);
        }
        assert!(!has_sdk(&job));
        job.ends_well();
    }
}

#[test]
fn a_process_that_has_started_the_sdk_itself_is_recorded_and_keeps_its_profiler() {
    let mut job = Job::of(like_pytorch(&mut Way::Late.command(&Rocm::current().path("bin/job"))));
    job.ask("work 1");
    assert_counts(&job.record(&[], &["work 2"]), "kernels", &[(SCALE, 2), (OFFSET, 4)]);
    job.ask("work 1");
    job.ends_well().stdout_has("counted kernels=12\n");
}

#[test]
fn the_stock_tool_works_before_during_and_after() {
    let mut job = Job::start(Way::Attach);
    let capture = |job: &Job| {
        let report = only(&job.rocinject(&["--kernel-trace", "-f", "csv", "-d", "0", "--json"]).run().succeeds());
        assert!(report["files"].to_string().contains("kernel_trace.csv"), "{report}");
    };
    let recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    capture(&job);
    job.ask("work 1");
    assert_eq!(only(&stop(recorder).succeeds())["events"], 13);
    capture(&job);

    job.rocinject(&["attach", "--kernel-trace", "-f", "csv"]).run().succeeds();
    assert_eq!(job.record(&[], &["work 1"])["events"], 13);
    job.rocinject(&["record", "--keep"]).run().succeeds();
    job.rocinject(&["detach"]).run().succeeds();
    let listed = job.listed();
    assert_eq!(json!([listed["outcome"], listed["recording_since"]]), json!(["attachable", null]));
    job.ends_well();
}

#[test]
fn a_second_copy_of_hip_is_found_under_any_name_even_once_its_file_is_deleted() {
    let (directory, mut job) = (TempDir::private(), Job::start(Way::Late));
    let load = |job: &mut Job, version: &str| {
        let path = directory.path(&format!("backend-{version}.so"));
        fs::copy(Rocm::current().path(&format!("lib/standin/hip-{version}/libamdhip64.so.7")), &path).unwrap();
        job.ask(&format!("second-hip {path} 0"));
        fs::remove_file(&path).unwrap();
        format!("second-hip {path} 5")
    };
    let call = load(&mut job, "5.7");
    assert_counts(&job.record(&[], &[&call]), "calls", &[("hipRuntimeGetVersion", 5)]);

    // Without one copy's events, every figure could be wrong.
    load(&mut job, "8.0");
    job.rocinject(&["record"]).run().exits(1).stderr_has("backend-8.0.so, is of version 8.0").stderr_has("--force");
    job.record_with(&["--force", "-o", "/dev/null"], &["work 1"])
        .stdout_has(SCALE)
        .stderr_has("that copy was not recorded");
}

#[test]
fn with_no_gpu_open_only_a_process_that_is_named_is_recorded() {
    in_pid_namespace(|| {
        let program = Rocm::current().path("bin/job");
        let (mut idle, worker) = (Job::of(command(&program).arg("--late")), Job::start(Way::Late));
        assert_counts(&idle.record(&[], &["calls 7"]), "calls", &[("hipGetLastError", 7)]);
        let all = stop(recording(&mut rocinject(&["record", "--all", "--json", "-o", "/dev/null"]))).succeeds().json();
        let outcomes: Vec<_> = all.iter().map(|report| json!([report["pid"], report["outcome"]])).collect();
        assert_eq!(outcomes, [json!([idle.pid(), "skipped"]), json!([worker.pid(), "recorded"])]);
    });
}

#[test]
fn a_launcher_that_has_loaded_hip_is_skipped_for_its_worker() {
    let mut job = Job::of(command(Rocm::current().path("bin/job")).arg("--fork"));
    let before = Snapshot::of(job.pid());
    let [launcher, worker] = &job.record_with(&["--json", "-o", "/dev/null"], &["work 2"]).json()[..] else { panic!() };
    assert_eq!([&launcher["outcome"], &worker["outcome"]], ["skipped", "recorded"]);
    assert_counts(worker, "kernels", &[(SCALE, 2), (OFFSET, 4)]);
    assert_eq!(Snapshot::of(job.pid()), before);
    job.rocinject(&["record", "--keep"]).run().succeeds();
    job.rocinject(&["detach"]).run().succeeds();
    job.ends_well();
}

#[test]
fn a_process_that_opted_in_and_has_no_hook_is_recorded_through_the_sdk() {
    let hookless = |rocm: Rocm| {
        Job::of(
            Way::Attach.command(&rocm.path("bin/job")).env("LD_LIBRARY_PATH", rocm.path("lib/standin/hip-hookless")),
        )
    };
    let mut job = hookless(Rocm::current());
    let listed = job.listed();
    assert_eq!([&listed["record_way"], &listed["record_source"]], ["attach", "sdk"]);
    for _ in 0..2 {
        let report = job.record(&[], &["work 2"]);
        assert_counts(&report, "kernels", &[(SCALE, 2), (OFFSET, 4)]);
        assert_eq!(report["kernels_timed_by"], "sdk");
    }
    job.ends_well();

    let mut job = hookless(Rocm::v7_2());
    assert_eq!(only(&job.rocinject(&["record", "--json"]).run().exits(1))["cause"], "sdk_unsafe");
    assert!(!has_sdk(&job));
    assert_counts(&job.record(&["--force"], &["work 1"]), "kernels", &[(SCALE, 1), (OFFSET, 2)]);
}

fn busy(place: &str) -> Job {
    let lib = Rocm::current().path("lib");
    let flags =
        [&format!("{}/common.c", Rocm::SOURCES), &format!("-L{lib}"), &format!("-Wl,-rpath,{lib}"), "-lamdhip64"];
    Job::of(command(fixture("cc", "record/busy.c", &flags)).arg(place))
}

#[test]
fn a_thread_that_never_sleeps_is_borrowed_where_that_is_safe() {
    let mut job = busy("own");
    for _ in 0..3 {
        assert_eq!(job.listed()["record_way"], "late");
        let report = only(&job.rocinject(&["record", "--json", "-o", "/dev/null", "-d", "100ms"]).run().succeeds());
        assert!(column(&report, "calls", "count")["hipGetLastError"] > 0);
    }
    job.signal(libc::SIGTERM);
    job.wait().succeeds();
}

#[test]
fn a_thread_that_may_hold_a_lock_of_the_c_library_is_left_alone() {
    let jobs = ["handler", "loader", "asleep"].map(busy);
    let before = jobs.each_ref().map(|job| Snapshot::of(job.pid()));
    let recorders = jobs.each_ref().map(|job| job.rocinject(&["record", "--json", "-d", "1ms"]).start());
    let causes = recorders.map(|mut recorder| only(&recorder.wait().exits(1))["cause"].clone());
    assert_eq!(causes, ["no_safe_thread", "no_safe_thread", "runtime_starting"]);
    for (mut job, before) in jobs.into_iter().zip(before) {
        assert_eq!(Snapshot::of(job.pid()), before);
        job.signal(libc::SIGTERM);
        job.wait().succeeds();
    }
}
