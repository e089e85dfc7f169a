//! `report --kineto`, and the real HolisticTraceAnalysis (HTA) as a witness.

use serde_json::Value;

use super::training::Training;
use super::{shell, traces};
use crate::support::{Launch, command, in_pid_namespace};

const JOB: Training = Training { ranks: 3, steps: 6, straggling: 400_000, ..Training::USUAL };

#[test]
fn each_rank_gets_a_file_and_nothing_is_mixed_in_or_left_behind() {
    let directory = traces(&[("t.json", JOB), ("idle.json", Training { steps: 0, ..JOB })]);
    let run = |script: &str| shell(script, &directory).run();
    run("rocinject report t.json --kineto a/b/").succeeds().stdout_has("Wrote 3 files");
    run("rocinject report t.json --kineto a/b").exits(1).stderr_has("already has .json or .gz files");
    run("rocinject report idle.json --kineto c").exits(1).stderr_has("no kernel or copy");
    run("cat t.json t.json | rocinject report - --kineto d").exits(1).stderr_has("more follows");
    run("ulimit -f 64; rocinject report t.json --kineto e").exits(1).stderr_has("cannot write to e");
    assert_eq!(directory.files(), ["a/b/rank-0.json", "a/b/rank-1.json", "a/b/rank-2.json", "idle.json", "t.json"]);
}

#[test]
#[ignore = "needs HolisticTraceAnalysis, which .ci/install provides"]
fn hta_loads_the_files_and_agrees_on_compute_and_idle_time() {
    let directory = traces(&[("t.json", JOB)]);
    let ours = shell("rocinject report t.json --json --kineto hta", &directory).run().succeeds().json();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/report/breakdown.py");
    let outcome =
        command("/var/cache/rocinject/hta/bin/python").args([script, &directory.path("hta"), "--all"]).run().succeeds();
    let theirs: Value = serde_json::from_str(outcome.stdout.lines().last().unwrap()).unwrap();

    assert_eq!(theirs["temporal"].as_array().unwrap().len(), 3);
    for breakdown in theirs["temporal"].as_array().unwrap() {
        let gpu = &ours.iter().find(|process| process["rank"] == breakdown["rank"]).unwrap()["gpus"][0];
        let micros = |field: &str| gpu[field].as_f64().unwrap() / 1e3;
        // HTA's window starts with the first work on the GPU, after the first batch has been loaded.
        let before = JOB.load as f64 / 1e3 + 10.0;
        let pairs = [
            ("compute_time(us)", micros("compute_ns")),
            ("idle_time(us)", micros("idle_ns") - before),
            ("non_compute_time(us)", micros("communication_ns") + micros("copy_ns")),
        ];
        for (field, ours) in pairs {
            assert!(
                (breakdown[field].as_f64().unwrap() - ours).abs() <= JOB.steps as f64,
                "{field}: {ours} {breakdown}"
            );
        }
    }
    let has = |table: &str, field: &str, value: &str| {
        let rows = theirs[table].as_array().unwrap();
        rows.iter().any(|row| row[field] == value)
    };
    assert!(
        has("kernel_types", "kernel_type", "COMMUNICATION") && has("idle", "idle_category", "host_wait"),
        "{theirs}"
    );
    assert!(theirs["queue"].as_array().unwrap().iter().any(|stream| stream["max"].as_f64() > Some(60.0)), "{theirs}");
    assert!((theirs["bandwidth"][0]["max"].as_f64().unwrap() - 33.55).abs() < 0.01, "{theirs}");
}

#[test]
fn the_files_leave_most_of_a_small_disk_free() {
    in_pid_namespace(|| {
        let directory = traces(&[("t.json", JOB)]);
        let script = "rocinject report t.json --kineto all >/dev/null; size=$(cat all/* | wc -c); mkdir disk
            mount -t tmpfs -o size=$((size * 3)) none disk; rocinject report t.json --kineto disk/some; echo $?
            ls disk; umount disk";
        assert_eq!(shell(script, &directory).run().stderr_has("to leave room on its disk").stdout, "1\n");
    });
}
