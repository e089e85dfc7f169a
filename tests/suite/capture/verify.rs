//! A capture with a file that is cut short or missing is no success.

use std::fs;

use super::{listed, on, only};
use crate::support::{Host, Launch, Outcome, TempDir, command, has, wait_until};

/// Ends a capture among whose files is one with this ending and these contents.
fn detach_with(host: &Host, ending: &str, contents: &[u8]) -> Outcome {
    let directory = TempDir::shared();
    on(host, "attach --kernel-trace -o x --output-directory").arg(&*directory).run().succeeds();
    fs::write(directory.join(format!("x_1{ending}")), contents).unwrap();
    let outcome = on(host, "detach --json").run();
    assert_eq!(listed(&only(&outcome)).len(), 2, "{outcome}");
    outcome
}

#[track_caller]
fn assert_only_whole_passes(ending: &str, whole: &[u8], cuts: &[usize]) {
    let host = Host::with(&[]);
    detach_with(&host, ending, whole).succeeds();
    for &cut in [0, 1, whole.len() - 1].iter().chain(cuts) {
        let outcome = detach_with(&host, ending, &whole[..cut]).exits(1).stderr_has(&format!("x_1{ending} is "));
        assert_eq!(only(&outcome)["cause"], "incomplete", "{cut}");
    }
}

#[test]
fn a_table_must_end_its_last_line() {
    assert_only_whole_passes("_kernel_trace.csv", b"Name,Start\ngemm,12\n", &[14]);
}

#[test]
fn json_must_close_every_bracket() {
    assert_only_whole_passes("_results.json", br#"{"a":[{"b":"}]\"}"},{}]}"#, &[13, 19, 22]);
}

#[test]
fn a_perfetto_trace_must_end_with_a_packet() {
    // Packets of 3 and of 300,000 bytes, in turn.
    let pair = [&[0x0a, 3, 1, 2, 3, 0x0a, 0xe0, 0xa7, 0x12][..], &[7; 300_000]].concat();
    assert_only_whole_passes("_results.pftrace", &pair.repeat(3), &[4, 7, 4096, pair.len() + 6]);
}

#[test]
fn a_database_must_have_all_its_pages_and_no_journal() {
    if !has(&["python3"]) {
        return;
    }
    let (host, directory) = (Host::with(&[]), TempDir::private());
    let script = "import sqlite3; sqlite3.connect('db').executescript('create table t as select zeroblob(50000)')";
    command("python3").args(["-c", script]).current_dir(&directory).run().succeeds();
    let database = fs::read(directory.join("db")).unwrap();
    assert_only_whole_passes("_results.db", &database, &[20, 100, 8192]);
    detach_with(&host, "_results.db", &[&[0; 4096], &database[4096..]].concat()).exits(1);
    detach_with(&host, "_results.db-journal", b"pages").exits(1).stderr_has("left unfinished");
}

#[test]
fn a_target_that_is_killed_while_it_writes_at_its_exit_is_a_failure() {
    // The tool waits at the FIFO, with the files before it written.
    for (options, next) in [
        ("-f csv json", "x_results.json"),
        ("-f csv --stats", "x_domain_stats.csv"),
        ("-f csv --stats --no-agent", "x_domain_stats.csv"),
    ] {
        let mut host = Host::with(&[]);
        let mut capturing = on(&host, &format!("--json --kernel-trace -o x {options}")).start();
        capturing.expect_stderr("Press Enter");
        host.directory.fifo(next);
        host.close_stdin();
        let last = host.directory.join("x_agent_info.csv");
        wait_until("it has begun to write", || fs::metadata(&last).is_ok_and(|file| file.len() > 0));
        host.signal(libc::SIGKILL);
        let report = only(&capturing.wait().exits(1));
        assert_eq!([&report["outcome"], &report["cause"]], ["failed", "incomplete"]);
        assert!(listed(&report).contains(&host.directory.path("x_kernel_trace.csv")));
    }
}
