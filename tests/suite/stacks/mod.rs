//! `dump`, and the stack samples of `record`.

pub mod command;
mod native;
mod python;
mod record;
mod safety;
mod versions;

use serde_json::Value;

use crate::support::{Launch, Process, command, fixture, rocinject, state, threads, wait_until};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stacks");
/// Debian's has its interpreter linked in, and is stripped.
pub const PYTHON: &str = "/usr/bin/python3";

/// The one object of a dump that must succeed.
#[track_caller]
fn dump(pid: u32) -> Value {
    let ran = rocinject(&["dump", "--json", "--attach-children=no", "-p", &pid.to_string()]).run().succeeds();
    let [object] = &ran.json()[..] else { panic!("expected one object\n{ran}") };
    object.clone()
}

#[track_caller]
pub fn thread<'d>(dump: &'d Value, field: &str, value: impl Into<Value>) -> &'d Value {
    let value = value.into();
    let found = dump["threads"].as_array().unwrap().iter().find(|thread| thread[field] == value);
    found.unwrap_or_else(|| panic!("no thread's {field} is {value}: {dump}"))
}

/// The functions of a thread's `python` or `native` frames that have a name, the innermost first.
pub fn functions<'t>(thread: &'t Value, kind: &str) -> Vec<&'t str> {
    thread[kind].as_array().unwrap().iter().filter_map(|frame| frame["function"].as_str()).collect()
}

/// `waits.c`, with each of these threads in its place.
fn waits(scenes: &[&str]) -> Process {
    start_waits(&fixture("cc", "stacks/waits.c", &[]), scenes)
}

fn start_waits(program: &str, scenes: &[&str]) -> Process {
    let mut target = command(program).args(scenes).start();
    target.expect("ready");
    wait_for_scenes(target.pid());
    target
}

/// Waits until each thread of `waits.c` has left the barrier and, unless it keeps running, is asleep again.
pub fn wait_for_scenes(pid: u32) {
    let is_in_place = |tid: u32, name: &str| match name {
        "spin" | "signals" | "long_writes" => true,
        "vfork" => state(tid) == 'D',
        _ => state(tid) == 'S',
    };
    wait_until("each thread is in its place", || {
        threads(pid).iter().all(|thread| is_in_place(thread.tid, &thread.name))
    });
}

#[track_caller]
fn assert_undisturbed(target: &mut Process) {
    target.send("");
    assert_eq!(target.expect("disturbances").value::<u32>(), 0);
}

/// A script among the fixtures, once it has printed `ready`.
fn script(python: &str, name: &str) -> Process {
    let mut target = command(python).arg(format!("{FIXTURES}/{name}")).start();
    target.expect("ready");
    target
}
