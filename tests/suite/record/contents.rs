//! What a recording holds.

use serde_json::{Value, json};

use super::{Job, OFFSET, SCALE, Way, assert_counts, column, only, recording, stop};
use crate::support::{Launch, Rocm, rocinject};

#[track_caller]
fn assert_rounds(report: &Value, rounds: u64) {
    assert_counts(report, "kernels", &[(SCALE, rounds), (OFFSET, 2 * rounds)]);
    assert_counts(report, "copies", &[("HOST_TO_DEVICE", rounds), ("DEVICE_TO_HOST", rounds)]);
    assert_counts(report, "markers", &[("round", rounds)]);
    let calls = [("hipLaunchKernel", 2), ("hipModuleLaunchKernel", 1), ("hipMemcpyAsync", 2)];
    let calls = [&calls[..], &[("hipStreamSynchronize", 1), ("ncclAllReduce", 1)]].concat();
    assert_counts(report, "calls", &calls.iter().map(|&(name, count)| (name, count * rounds)).collect::<Vec<_>>());
    assert_eq!(json!([report["events"], report["dropped"], report["unfinished"]]), json!([13 * rounds, 0, []]));
}

#[test]
fn names_counts_and_sums_are_exact() {
    let mut job = Job::start(Way::Late);
    job.ask("work 3");
    let report = job.record(&[], &["work 100"]);
    assert_rounds(&report, 100);
    let numbers = ["total_ns", "mean_ns", "max_ns"].map(|field| column(&report, "kernels", field)[SCALE]);
    assert_eq!(numbers, [3_000_000, 30_000, 30_000]);
    assert_eq!(json!([report["kernels"][0]["share"], report["kernels"][1]["share"]]), json!([0.75, 0.25]));
    assert_eq!(column(&report, "copies", "bytes")["HOST_TO_DEVICE"], 409_600);
    assert_eq!(report["kernels_timed_by"], "hip");
    assert_eq!(json!([report["outcome"], report["gpus"][0]["gpu"]]), json!(["recorded", 1]));
    assert_eq!(report["gpus"][0]["busy_ns"], 4_000_000);
    job.ends_well();
}

#[test]
fn older_rocm_can_load_the_sdk_too() {
    for (rocm, way) in [(Rocm::v7_2(), Way::Attach), (Rocm::v7_2(), Way::Late), (Rocm::v7_0(), Way::Late)] {
        let mut job = Job::of(&mut way.command(&rocm.path("bin/job")));
        assert_counts(&job.record(&["--hsa-trace"], &["work 2"]), "calls", &[("hsa_signal_store_screlease", 6)]);
        assert_rounds(&job.record(&[], &["work 2"]), 2);
        job.ends_well();
    }
}

#[test]
fn each_recording_has_its_own_switches_and_only_its_own_events() {
    for way in [Way::Attach, Way::Late] {
        let mut job = Job::start(way);
        let kernels = job.record(&["--kernel-trace", "-M"], &["work 1"]);
        assert_counts(&kernels, "kernels", &[("_Z12scale_valuesPii", 1), ("_Z10add_offsetPii", 2)]);
        assert_eq!(kernels["events"], 3);
        job.ask("work 5");
        let hsa = job.record(&["--hsa-trace", "--ring-size", "64k"], &["work 2"]);
        assert_counts(&hsa, "calls", &[("hsa_signal_store_screlease", 6)]);
        assert_eq!(hsa["events"], 6);
        assert_eq!(job.record(&["--hip-trace=no"], &["work 1"])["events"], 7);
        assert_eq!(job.record(&["-s"], &["work 1"])["events"], 16);
        assert_rounds(&job.record(&[], &["work 4"]), 4);
        job.ends_well();
    }
}

#[test]
fn a_kernel_that_is_loaded_in_the_window_or_between_two_has_its_name() {
    let mut job = Job::start(Way::Late);
    let template = "kernel _ZN2at6native6reduceILi4EfEEvPT0_";
    let report = job.record(&["--kernel-trace"], &[template, "kernel f", "kernel _Znot_mangled"]);
    let expected = [("void at::native::reduce<4, float>(float*)", 1), ("f", 1), ("_Znot_mangled", 1)];
    assert_counts(&report, "kernels", &expected);
    job.ask("kernel between");
    assert_counts(&job.record(&["--kernel-trace"], &["kernel between"]), "kernels", &[("between", 1)]);
}

#[test]
fn the_table_gives_the_answer_and_names_the_trace() {
    let mut job = Job::start(Way::Late);
    let outcome = job.record_with(&[], &["work 100"]);
    let row = outcome.stdout.lines().find(|line| line.ends_with(SCALE)).unwrap_or_default();
    assert!(row.split_whitespace().take(4).eq(["75.0%", "3.00", "ms", "100"]), "{outcome}");
    let [file] = &job.directory.files()[..] else { panic!("{outcome}") };
    outcome.stdout_has(&format!("Wrote {file}"));
}

#[test]
fn a_graph_that_is_left_untimed_and_a_window_that_is_cut_short_are_warnings() {
    let rocm = Rocm::current();
    let mut program = Way::Late.command(&rocm.path("bin/job"));
    let mut job = Job::of(program.env("LD_LIBRARY_PATH", rocm.path("lib/standin/hip-6.4")));
    assert!(job.record(&[], &["graph"])["warnings"].to_string().contains("raph"));
    assert_eq!(job.record(&[], &["work 1"])["warnings"], json!([]));

    let mut recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    job.ask("work 1");
    job.ask("tracer on");
    let report = only(&recorder.wait().succeeds());
    assert!(
        column(&report, "markers", "count")["round"] == 1 && report["warnings"].to_string().contains("cut"),
        "{report}"
    );
}

#[test]
fn a_timed_window_has_its_length_and_starts_when_told() {
    let job = Job::of(Way::Attach.command(&Rocm::current().path("bin/job")).arg("--spin"));
    let start = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2;
    let options = ["record", "--json", "-o", "/dev/null", "-d", "0.3s", "--start-at", &start.to_string()];
    let report = only(&job.rocinject(&options).run().succeeds());
    let [from, to] = ["started_at", "ended_at"].map(|field| report[field].as_f64().unwrap());
    // A kernel that is under way at the end stretches the window, by half a second at most.
    assert!(
        from >= start as f64 && (0.299..0.9).contains(&(to - from)) && report["events"].as_u64() > Some(0),
        "{report}"
    );
}

#[test]
fn ranks_share_one_table_and_one_that_is_refused_costs_only_itself() {
    let program = Rocm::current().path("bin/job");
    let mut jobs =
        [(Way::Launch, "0"), (Way::Late, "1")].map(|(way, rank)| Job::of(way.command(&program).env("RANK", rank)));
    let refused =
        Job::of(Way::Late.command(&program).env("LD_LIBRARY_PATH", Rocm::current().path("lib/standin/hip-8.0")));
    let pids = [jobs[0].id(), jobs[1].id(), refused.id()].join(",");
    let recorder = recording(&mut rocinject(&["record", "-o", "/dev/null", "-p", &pids]));
    jobs.iter_mut().zip(["work 10", "work 30"]).for_each(|(job, work)| job.ask(work));
    let outcome = stop(recorder).exits(3);
    let row = outcome.stdout.lines().find(|line| line.ends_with(SCALE)).unwrap_or_default();
    assert!(row.split_whitespace().take(4).eq(["75.0%", "1.20", "ms", "40"]), "{outcome}");
}

#[test]
fn work_that_hip_has_not_reported_by_the_end_is_counted() {
    let mut job = Job::start(Way::Late);
    let recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    job.ask("hang");
    job.expect("waiting");
    assert_eq!(only(&stop(recorder).succeeds())["losses"]["unreported"], 2);
}
