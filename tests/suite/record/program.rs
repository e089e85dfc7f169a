//! `rocinject record -- PROGRAM`.

use std::process::Command;

use serde_json::{Value, json};

use super::trace::{events, named};
use super::{OFFSET, SCALE, assert_counts};
use crate::stacks::PYTHON;
use crate::support::{Launch, Outcome, Rocm, TempDir, rocinject};

/// Runs `script` in a shell, where `$0` is the stand-in's job.
fn record(options: &[&str], script: &str) -> Command {
    let mut record = rocinject(&["record"]);
    record.args(options).args(["--", "sh", "-c", script, &Rocm::current().path("bin/job")]);
    record.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    record
}

const JSON: [&str; 3] = ["--json", "-o", "/dev/null"];

fn reports(outcome: &Outcome) -> Vec<Value> {
    outcome
        .stdout
        .lines()
        .filter(|line| line.starts_with('{'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn every_process_that_uses_hip_is_recorded_from_its_start_to_its_end() {
    let script =
        r#"echo work 1 | RANK=0 "$0"; (echo work 2 | RANK=1 "$0" &) | cat; printf 'work 3\nquit 0\n' | RANK=2 "$0""#;
    let outcome = record(&JSON, script).run().succeeds().stdout_has("done\n");
    let reports = reports(&outcome);
    assert_eq!(reports.len(), 3, "{outcome}");
    for (report, rounds) in reports.iter().zip(1..) {
        assert_eq!(json!([report["rank"], report["outcome"], report["dropped"]]), json!([rounds - 1, "recorded", 0]));
        assert_counts(report, "kernels", &[(SCALE, rounds), (OFFSET, 2 * rounds)]);
    }
}

#[test]
fn the_exit_status_is_the_programs() {
    record(&JSON, r#"echo work 1 | "$0"; exit 7"#).run().exits(7).stdout_has(SCALE);
    record(&JSON, "exit 0").run().succeeds().stderr_has("no process of the program used HIP");
    record(&JSON, "kill -TERM $$").run().dies_of(libc::SIGTERM);
    rocinject(&["record", "-o", "/dev/null", "--", "no such program"]).run().exits(127).stderr_has("no such file");

    let mut crashing = record(&JSON, r#"exec "$0""#).start();
    crashing.send("crash");
    let outcome = crashing.wait().dies_of(libc::SIGABRT).stderr_has("killed by SIGABRT");
    assert_eq!(reports(&outcome)[0]["unfinished"][0]["name"], "about to crash");
}

#[test]
fn a_signal_is_passed_on_and_the_recording_lasts_until_the_program_ends() {
    let mut recorder = record(&["-o", "/dev/null"], r#"exec "$0""#).start();
    recorder.send("work 1");
    recorder.expect("ok");
    recorder.signal(libc::SIGTERM);
    recorder.wait().succeeds().stdout_has("checkpoint\n").stdout_has(SCALE);
}

#[test]
fn the_program_starts_with_our_callers_signals_and_limits() {
    let script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; ls /proc/self/fd";
    let plain = crate::support::command("sh").args(["-c", script]).run().succeeds();
    assert_eq!(record(&["-o", "/dev/null"], script).run().succeeds().stdout, plain.stdout);
}

#[test]
fn a_streamed_trace_has_standard_output_to_itself() {
    let outcome = record(&["-o", "-"], r#"echo work 2 | "$0""#).run().succeeds().stderr_has("done\n");
    assert_eq!(named(&events(&outcome.stdout), OFFSET).len(), 4);
}

#[test]
fn options_that_choose_other_processes_or_another_window_are_refused() {
    for option in [&["-p", "1"][..], &["--all"], &["-d", "1s"], &["--keep"], &["--last"]] {
        record(option, "echo ran").run().exits(2).stderr_has("does not go with a program");
    }
}

#[test]
fn a_worker_without_the_recorder_is_named_whatever_its_hip_is_called() {
    let (rocm, directory) = (Rocm::current(), TempDir::private());
    let copy = directory.path("libvendored.so");
    std::fs::copy(rocm.path("lib/libamdhip64.so.7"), &copy).unwrap();
    let worker = format!(
        "import ctypes; h = ctypes.CDLL('{copy}'); h.standin_load_hip(); h.standin_start_gpu(); open(0).read()"
    );
    let mut recorder = record(&JSON, &format!(r#"LD_PRELOAD= {PYTHON} -c "{worker}""#));
    let mut recorder = recorder.env("LD_LIBRARY_PATH", rocm.path("lib")).start();
    recorder.expect_stderr("its LD_PRELOAD was replaced");
    recorder.finish().exits(1);
}

#[test]
fn a_worker_that_has_lost_the_preloaded_recorder_is_named() {
    let mut recorder = record(&JSON, r#"echo work 1 | "$0"; LD_PRELOAD= "$0""#).start();
    recorder.expect_stderr("its LD_PRELOAD was replaced");
    let outcome = recorder.finish();
    assert!(!outcome.status.success(), "{outcome}");
    let outcomes: Vec<_> = reports(&outcome).iter().map(|report| report["outcome"].clone()).collect();
    assert!(outcomes.len() == 2 && outcomes.contains(&json!("recorded")), "{outcome}");
}
