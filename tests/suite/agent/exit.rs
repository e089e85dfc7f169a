//! The job exits normally, and its exit changes no finished capture.

use std::fs;

use super::{PLAIN, busy, everything_in, session_file};
use crate::capture::{author, capture, files_of, listed, on, only};
use crate::support::{Host, Launch, Rocm, TempDir};

#[test]
fn a_late_record_neither_aborts_the_job_nor_overwrites_the_capture() {
    for format in ["csv", "rocpd"] {
        let contents = |files: &[String]| files.iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
        let mut host = busy(&Rocm::current(), &[]);
        let files: Vec<_> = (0..3).flat_map(|_| files_of(&mut capture(&host, &format!("-f {format}")))).collect();
        let before = contents(&files);
        host.finish().succeeds();
        assert_eq!((contents(&files), everything_in(&host.directory).len()), (before, files.len()));

        let mut host = busy(&Rocm::current(), &[]);
        let files = files_of(&mut capture(&host, &format!("-f {format} {PLAIN}")));
        let (before, outcome) = (contents(&files), host.finish());
        fs::remove_file(session_file(&host)).unwrap();
        if format == "rocpd" {
            outcome.dies_of(libc::SIGABRT);
        } else {
            assert_ne!(contents(&files), before);
        }
    }
}

#[test]
fn a_job_that_exits_in_its_second_capture_writes_it() {
    for option in ["", PLAIN] {
        let mut host = Host::with(&[]);
        files_of(&mut capture(&host, option));
        let mut capturing = on(&host, &format!("--json --kernel-trace -o second {option}")).start();
        capturing.expect_stderr("Press Enter");
        let (outcome, captured) = (host.finish(), capturing.wait());
        if option == PLAIN {
            outcome.dies_of(libc::SIGABRT);
            captured.exits(1);
        } else {
            outcome.succeeds();
            let report = only(&captured.succeeds());
            assert_eq!((&report["outcome"], author(&listed(&report)[0])), (&"exited".into(), host.pid()));
        }
    }
}

#[test]
fn an_exit_waits_for_the_files_that_the_timer_is_writing() {
    exits_while_writing("rocpd", "x_results.db");
}

/// That writer builds a static after our exit hook has been registered.
#[test]
fn an_exit_waits_for_a_first_otf2_capture() {
    exits_while_writing("otf2", "x_results.otf2");
}

fn exits_while_writing(format: &str, file: &str) {
    let gates = TempDir::shared();
    let gate = gates.fifo("gate");
    let mut host = Host::start(Rocm::v7_2().host().env("STANDIN_OUTPUT_FIFO", &gate));
    on(&host, &format!("attach --kernel-trace -o x -d 0 -f {format}")).run().succeeds();
    host.expect("blocked");
    host.close_stdin();
    crate::support::wait_until("the exit waits", || {
        fs::read_to_string(format!("/proc/{}/syscall", host.pid()))
            .unwrap()
            .starts_with(&format!("{} ", libc::SYS_futex))
    });
    fs::write(&gate, "").unwrap();
    host.wait().succeeds();
    assert_eq!(everything_in(&host.directory), [file]);
}

#[test]
fn a_job_that_is_killed_before_its_files_are_complete_is_no_success() {
    let mut host = Host::with(&[]);
    let mut capturing = on(&host, "--json --kernel-trace -f json -o x").start();
    capturing.expect_stderr("Press Enter");
    // It is whole, as far as anybody can tell from the file.
    fs::write(host.directory.path("x_results.json"), "{}\n").unwrap();
    host.signal(libc::SIGKILL);
    host.wait().dies_of(libc::SIGKILL);
    let report = only(&capturing.wait().exits(1).stderr_has("before its tool had finished"));
    assert_eq!(listed(&report).len(), 1);
}

#[test]
fn a_tool_beside_the_stock_one_sees_each_capture_once() {
    let (rocm, mut host) = (Rocm::current(), Host::with(&[]));
    for _ in 0..2 {
        files_of(&mut capture(&host, &format!("-t {}:{}", rocm.stock_tool(), rocm.test_tool())));
    }
    host.ping();
    assert_eq!(["attached", "detached"].map(|line| host.lines(line).len()), [2, 2]);
}
