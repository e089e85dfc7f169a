//! The command as a replacement for `rocprof-attach`, against the stand-in ROCm.

mod bad_input;
mod ending;
mod failures;
mod limits;
mod options;
mod passing;
mod sending;
mod threads;
mod trees;
mod typing;
mod windows;

use std::process::Command;

use crate::support::{Host, Launch, Process, Rocm, command, rocinject};
pub use limits::forest;

const PROMPT: &str = "Press Enter to detach...";
const NONE: [u32; 0] = [];

/// Attaches the test tool until Enter.
fn attach(pids: &str) -> Command {
    rocinject(&["-p", pids, "-t", &Rocm::current().test_tool()])
}

/// Attaches the test tool, and detaches at once.
fn cycle(pids: &str) -> Command {
    let mut command = attach(pids);
    command.args(["-d", "0"]);
    command
}

#[track_caller]
fn at_prompt(command: &mut Command) -> Process {
    let process = command.start();
    process.expect_stdout(PROMPT);
    process
}

/// A shell script in which `"$@"` is the program and arguments of `inner`.
fn through_shell(script: &str, inner: &Command) -> Command {
    let mut shell = command("sh");
    shell.args(["-c", script, "sh"]).arg(inner.get_program()).args(inner.get_args());
    shell
}

/// The processes in which the test tool has finished this kind of call so far, sorted.
#[track_caller]
fn finished(host: &mut Host, call: &str) -> Vec<u32> {
    host.ping();
    sorted(host.lines(call).iter().map(|line| line.field("pid")))
}

/// Asserts that exactly these processes were attached and detached, once for each mention.
#[track_caller]
fn assert_profiled(host: &mut Host, pids: &[u32]) {
    let expected = sorted(pids.iter().copied());
    assert_eq!(finished(host, "attached"), expected, "attached");
    assert_eq!(finished(host, "detached"), expected, "detached");
}

#[track_caller]
fn assert_profiled_once(host: &mut Host) {
    assert_profiled(host, &[host.pid()]);
}

fn sorted(pids: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut pids: Vec<_> = pids.collect();
    pids.sort_unstable();
    pids
}

fn attach_success(pid: u32) -> String {
    format!("Attaching to PID {pid} using library rocinject :: success\n")
}

fn detach_success(pid: u32) -> String {
    format!("Detaching from PID {pid} using library rocinject :: success\n")
}
