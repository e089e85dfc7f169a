//! The proof that a target comes to no harm. `docs/safety.md` says which test shows what.

mod borrowing;
mod canary;
pub mod confined;
mod faults;
mod format;
mod killed;
mod record;
mod registers;
mod signals;
mod soak;

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Host, Launch, Outcome, Process, Rocm, fixture, rocinject, state, threads, wait_until};

const HELPER: &str = "rocp-bg-attach";

static TEST_TOOL: LazyLock<String> = LazyLock::new(|| Rocm::current().test_tool());

/// `rocinject attach` with the stand-in's test tool, which runs `script`.
fn attach(pid: u32, script: &str) -> Command {
    let mut attach = attach_with(pid, &TEST_TOOL);
    attach.env("ROCP_TEST_ATTACH", script);
    attach
}

fn attach_with(pid: u32, tool: &str) -> Command {
    rocinject(&["attach", "--json", "--attach-children=false", "-p", &pid.to_string(), "-t", tool])
}

fn detach(pid: u32) -> Command {
    rocinject(&["detach", "--json", "--attach-children=false", "-p", &pid.to_string()])
}

/// Attaches and detaches, and sees both calls return in the host.
#[track_caller]
fn capture(host: &mut Host) {
    attach(host.pid(), "").run().succeeds();
    host.expect("attached");
    detach(host.pid()).run().succeeds();
    host.expect("detached");
}

/// Starts an attach, and waits until its call is blocked in the host, until `release`.
#[track_caller]
fn blocked_attach(host: &mut Host, options: &[&str]) -> Process {
    let injector = attach(host.pid(), "block").args(options).start();
    host.expect("blocked");
    injector
}

#[track_caller]
fn fails_with(outcome: Outcome, cause: &str) -> Outcome {
    assert_eq!(outcome.json()[0]["cause"], cause, "{outcome}");
    outcome.exits(1)
}

/// What `rocinject list` says of the process.
#[track_caller]
fn listed(pid: u32) -> String {
    let outcome = rocinject(&["list", "--json", "--attach-children=false", "-p", &pid.to_string()]).run().succeeds();
    outcome.json()[0]["outcome"].as_str().unwrap().to_owned()
}

/// The same, once no call is running in it and a thread is there to take the next.
#[track_caller]
fn settled(pid: u32) -> String {
    let mut outcome = String::new();
    wait_until("the process is attached or attachable", || {
        outcome = listed(pid);
        outcome.starts_with("attach")
    });
    outcome
}

/// The number of the system call that the thread sleeps in.
fn sleeps_in(tid: u32) -> Option<i64> {
    let line = fs::read_to_string(format!("/proc/{tid}/syscall")).ok()?;
    line.split(' ').next()?.parse().ok().filter(|_| state(tid) == 'S')
}

/// Threads that are parked as a helper is. The one that the SDK starts has only the name.
fn helpers(pid: u32) -> Vec<u32> {
    let named = || threads(pid).into_iter().filter(|thread| thread.name == HELPER).map(|thread| thread.tid);
    let waits = [Some(libc::SYS_futex), Some(libc::SYS_pause)];
    wait_until("its helper threads sleep", || named().all(|tid| waits.contains(&sleeps_in(tid))));
    named().filter(|&tid| sleeps_in(tid) == Some(libc::SYS_futex)).collect()
}

#[track_caller]
fn assert_untraced(pid: u32) {
    let threads = threads(pid);
    assert!(threads.iter().all(|thread| thread.tracer == 0), "{threads:?}");
}

/// Builds a program of `tests/fixtures/safety`, with the stand-in's common code and these `parts`.
fn program(compiler: &str, main: &str, parts: &[&str]) -> String {
    let path = |part| format!("{}/tests/fixtures/safety/{part}", env!("CARGO_MANIFEST_DIR"));
    let mut flags: Vec<String> = parts.iter().map(path).collect();
    flags.extend([format!("{}/common.c", Rocm::SOURCES), "-rdynamic".into()]);
    fixture(compiler, &format!("safety/{main}"), &flags.iter().map(String::as_str).collect::<Vec<_>>())
}
