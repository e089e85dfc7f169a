//! Calls that are slow, or that end badly.

use super::canary::{Build, Canary};
use super::{
    TEST_TOOL, assert_untraced, attach, attach_with, blocked_attach, capture, detach, fails_with, listed, settled,
};
use crate::support::{Host, Launch, Outcome, Rocm, binary, command, fixture, has};

/// The call that `outcome` left behind is still running, and ends well.
fn finishes_alone(mut host: Host, outcome: Outcome, cause: &str) {
    fails_with(outcome, cause).stderr_has("will finish alone");
    assert_untraced(host.pid());
    assert_eq!(listed(host.pid()), "busy");
    host.ask("release");
    assert_eq!(settled(host.pid()), "attached");
    detach(host.pid()).run().succeeds();
    host.expect("detached");
    host.finish().succeeds();
}

#[test]
fn a_call_that_times_out_finishes_alone() {
    let mut host = Host::with(&[]);
    let outcome = blocked_attach(&mut host, &["--timeout", "0.05"]).wait();
    finishes_alone(host, outcome, "timeout");
}

#[test]
fn a_call_that_is_interrupted_finishes_alone() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut host = Host::with(&[]);
        let mut injector = blocked_attach(&mut host, &[]);
        injector.signal(signal);
        finishes_alone(host, injector.wait(), "interrupted");
    }
}

#[test]
fn a_borrowed_thread_that_times_out_finishes_alone() {
    let mut canary = Canary::start("read", "gated");
    fails_with(canary.attach().args(["--timeout", "0.05"]).run(), "timeout");
    assert!(canary.called("pthread_create"));
    assert_untraced(canary.pid());
    canary.open_gate();
    canary.check();
    canary.capture();
}

#[test]
fn a_slow_call_shows_its_time_on_a_terminal_only() {
    if !has(&["script"]) {
        return;
    }
    let (mut shown, mut piped) = (Host::with(&[]), Host::with(&[]));
    let mut quiet = blocked_attach(&mut piped, &[]);
    let line = format!("'{}' attach -p {} -t '{}'", binary().display(), shown.pid(), *TEST_TOOL);
    let mut terminal = command("script").args(["-qefc", &line, "/dev/null"]).env("ROCP_TEST_ATTACH", "block").start();
    terminal.expect_stdout("\rrocinject: waiting for ROCm in 1 process(es): 1");
    shown.ask("release");
    piped.ask("release");
    terminal.wait().succeeds().stdout_has("\r\x1b[KAttaching to PID");
    assert!(!quiet.wait().succeeds().stderr.contains("waiting"));
}

#[test]
fn a_call_that_ends_the_process_says_how() {
    let cases = [
        ("exit:0", "target_exited", "the process exited during the call", Ok(0)),
        ("exit:3", "target_exited", "with status 3", Ok(3)),
        ("crash", "target_crashed", "with SIGSEGV at address 0x0", Err(libc::SIGSEGV)),
        ("abort", "target_crashed", "with SIGABRT", Err(libc::SIGABRT)),
        ("stack:9000", "target_crashed", "with SIGSEGV at address 0x7", Err(libc::SIGSEGV)),
    ];
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        for (script, cause, words, end) in cases {
            let mut host = Host::start(&mut rocm.host());
            fails_with(attach(host.pid(), script).run(), cause).stderr_has(words);
            match end {
                Ok(status) => host.wait().exits(status),
                Err(signal) => host.wait().dies_of(signal),
            };
        }
    }
}

#[test]
fn an_exception_that_escapes_aborts_the_process() {
    if !has(&["c++"]) {
        return;
    }
    let mut host = Host::with(&[]);
    let tool = fixture("c++", "safety/thrower.cpp", &["-shared", "-fPIC"]);
    fails_with(attach_with(host.pid(), &tool).run(), "target_crashed").stderr_has("SIGABRT");
    host.wait().dies_of(libc::SIGABRT).stderr_has("thrown by the tool");
}

#[test]
fn an_end_from_elsewhere_in_mid_call_is_reported() {
    let mut host = Host::with(&[]);
    let mut injector = blocked_attach(&mut host, &[]);
    host.send("quit 5");
    fails_with(injector.wait(), "target_exited").stderr_has("with status 5");
    host.wait().exits(5);

    for (signal, name) in [(libc::SIGKILL, "SIGKILL"), (libc::SIGTERM, "SIGTERM")] {
        let mut host = Host::with(&[]);
        let mut injector = blocked_attach(&mut host, &[]);
        host.signal(signal);
        fails_with(injector.wait(), "target_crashed").stderr_has(name);
        host.wait().dies_of(signal);
    }
}

#[test]
fn an_exec_by_the_callee_is_reported_and_the_new_program_runs() {
    let mut host = Host::with(&[]);
    fails_with(attach(host.pid(), "exec").run(), "target_execed");
    host.expect("ready");
    assert_untraced(host.pid());
    host.ping();
}

#[test]
fn an_exec_by_another_thread_is_reported_and_the_new_program_runs() {
    let mut canary = Canary::start_from(&Build::new("cc", &Rocm::current()), &[], "read", "");
    let gate = canary.host.directory.fifo("gate");
    let mut injector = attach(canary.pid(), &format!("block:{gate}")).start();
    canary.host.expect("blocked");
    canary.host.send(" exec");
    fails_with(injector.wait(), "target_execed");
    canary.host.expect("replaced");
    canary.host.send("");
    canary.host.wait().succeeds();
}

#[test]
fn a_callee_may_fork_and_use_as_much_stack_as_a_main_thread() {
    let mut host = Host::with(&[]);
    attach(host.pid(), "fork,stack:8000").run().succeeds();
    host.expect("forked status=0");
    detach(host.pid()).run().succeeds();
    capture(&mut host);
}
