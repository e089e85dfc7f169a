//! `--every`, `--count` and `--keep-last`.

use std::fs;

use serde_json::Value;

use super::stream::unpacked;
use super::{capture, on};
use crate::support::{Host, Launch, Process, TempDir, in_pid_namespace, rocinject};

fn paths(reports: &[Value]) -> Vec<String> {
    let files = reports.iter().flat_map(|report| report["files"].as_array().unwrap());
    let mut paths: Vec<String> = files.map(|file| file["path"].as_str().unwrap().into()).collect();
    paths.sort();
    paths
}

fn present(directory: &TempDir) -> Vec<String> {
    directory.files().iter().map(|name| directory.path(name)).collect()
}

/// Ends a series that has no count, between two of its captures or in one.
fn stop(mut series: Process, status: i32) -> Vec<Value> {
    series.signal(libc::SIGTERM);
    let outcome = series.wait();
    // A capture whose call the signal cuts off has failed.
    let is_cut = outcome.stdout.contains(r#""interrupted""#);
    outcome.exits(if is_cut { 3 } else { status }).json()
}

#[test]
fn captures_start_whole_periods_after_the_start_time() {
    let host = Host::with(&[]);
    let start = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2;
    let reports = capture(&host, &format!("-o x --every 200ms --count 3 --start-at {start}")).run().succeeds().json();
    assert_eq!(reports.len(), 3);
    for (round, report) in reports.iter().enumerate() {
        assert!(report["attached_at"].as_f64().unwrap() >= start as f64 + 0.2 * round as f64, "{report}");
    }
    assert_eq!(paths(&reports), present(&host.directory));
}

#[test]
fn only_the_last_captures_stay_on_both_sides_with_all_that_was_there() {
    let (host, ours) = (Host::with(&[]), TempDir::shared());
    capture(&host, "-o x --collect").arg(&*ours).run().succeeds();
    let mut series = capture(&host, "-o x -f csv --manifest --every 10ms --count 5 --keep-last 2 --collect");
    let reports = series.arg(&*ours).run().succeeds().json();
    let kept = [paths(&reports[3..]), vec![ours.path("x_results.db")]].concat();
    assert_eq!((reports.len(), present(&ours)), (5, kept));
    let names = ours.files().into_iter().filter(|name| !name.ends_with("_manifest.json"));
    assert_eq!(host.directory.files(), names.collect::<Vec<_>>());
}

#[test]
fn a_file_that_has_changed_is_not_ours_to_delete() {
    let (mut host, gate) = (Host::with(&[]), TempDir::shared());
    let fifo = gate.fifo("gate");
    let arguments = format!("--every 10ms --count 2 --keep-last 1 --env STANDIN_OUTPUT_FIFO={fifo}");
    let mut series = capture(&host, &arguments).start();
    host.expect("blocked");
    fs::write(&fifo, "").unwrap();
    series.expect_stdout("_results.db");
    let first = present(&host.directory).into_iter().find(|path| path.ends_with("_results.db")).unwrap();
    fs::write(&first, "edited").unwrap();
    host.expect("blocked");
    fs::write(&fifo, "").unwrap();
    assert_eq!(series.wait().exits(3).stderr_has("it has changed").json()[2]["cause"], "remove_failed");
    assert_eq!(fs::read_to_string(first).unwrap(), "edited");
}

#[test]
fn workers_are_found_anew_and_an_empty_round_deletes_nothing() {
    in_pid_namespace(|| {
        let (mut first, ours) = (Host::with(&["--title", "worker"]), TempDir::shared());
        let mut series = rocinject(&["--match", "worker", "--json", "--kernel-trace", "-d", "0", "--every", "50ms"]);
        let series = series.args(["--keep-last", "1"]).current_dir(&ours).start();
        series.expect_stdout("_results.db");
        first.finish().succeeds();
        series.expect_stdout(r#""no_match""#);
        assert!(ours.files().iter().any(|name| name.contains(&format!("-{}-", first.pid()))));
        let second = Host::with(&["--title", "worker"]);
        series.expect_stderr(&format!("PID {} wrote", second.pid()));
        stop(series, 3);
        assert!(ours.files().iter().all(|name| name.contains(&format!("-{}-", second.pid()))), "{:?}", ours.files());
    });
}

#[test]
fn a_signal_in_the_pause_ends_it_well() {
    let host = Host::with(&[]);
    let series = capture(&host, "--every 1h").start();
    series.expect_stdout("_results.db");
    assert_eq!(stop(series, 0).len(), 1);
}

#[test]
fn it_ends_with_a_process_that_was_named_or_if_the_first_capture_fails() {
    let mut host = Host::with(&[]);
    assert_eq!(on(&host, "--json -d 0 --every 10ms").run().exits(1).json().len(), 1);
    let mut series = capture(&host, "--every 100ms").start();
    series.expect_stdout("_results.db");
    host.finish().succeeds();
    series.wait().exits(3).stderr_has("has exited, so the captures end");
}

#[test]
fn all_go_into_one_stream() {
    let host = Host::with(&[]);
    let arguments = "-d 0 --kernel-trace -o x --every 10ms --count 3 --collect - --remove-originals";
    let (outcome, ours) = unpacked(&mut on(&host, arguments));
    outcome.succeeds();
    assert_eq!((ours.files().len(), host.directory.files().len()), (3, 0));
}
