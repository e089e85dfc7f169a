//! A thread that has run a call finds all its state as it was, in every kind of wait.

use super::canary::{Canary, WAITS};
use super::{detach, settled};
use crate::support::{Launch, Snapshot};

/// Without `sleepy` a timed wait goes on from its restart block. With `handlers` no signal is free
/// to announce the end of the call.
const VARIANTS: [(&str, &str); 5] =
    [("read", "blank"), ("read", "handlers"), ("ppoll", "handlers"), ("nanosleep", ""), ("futex-timed", "blank")];

fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    WAITS.split(' ').map(|wait| (wait, "sleepy")).chain(VARIANTS)
}

#[test]
fn the_helper_thread_is_restored_by_the_tracer() {
    for (wait, options) in cases() {
        let mut canary = Canary::start(wait, &format!("named {options}"));
        let mask = |canary: &Canary| Snapshot::of(canary.pid()).threads.remove(1);
        let before = mask(&canary);
        for _ in 0..2 {
            canary.attach().run().succeeds();
            assert!(canary.called("attach"));
            detach(canary.pid()).run().succeeds();
            assert!(canary.called("detach"));
        }
        canary.await_sleep();
        assert_eq!(mask(&canary), before, "{wait}");
        canary.check();
    }
}

#[test]
fn the_helper_thread_restores_itself() {
    for (wait, options) in cases() {
        let mut canary = Canary::start(wait, &format!("named gated {options}"));
        for (mut command, call, after) in
            [(canary.attach(), "attach", "attached"), (detach(canary.pid()), "detach", "attachable")]
        {
            let mut injector = command.start();
            assert!(canary.called(call));
            injector.signal(libc::SIGKILL);
            injector.wait().dies_of(libc::SIGKILL);
            canary.open_gate();
            assert_eq!(settled(canary.pid()), after, "{wait}");
        }
        canary.check();
    }
}

#[test]
fn a_borrowed_thread_is_restored_by_the_tracer() {
    for (wait, options) in cases() {
        let mut canary = Canary::start(wait, options);
        canary.capture();
        assert!(canary.called("pthread_create"));
        canary.capture();
        canary.check();
    }
}

#[test]
fn a_borrowed_thread_restores_itself() {
    for (wait, options) in cases() {
        let mut canary = Canary::start(wait, &format!("gated {options}"));
        let mut injector = canary.attach().start();
        assert!(canary.called("pthread_create"));
        injector.signal(libc::SIGKILL);
        injector.wait().dies_of(libc::SIGKILL);
        canary.open_gate();
        canary.check();
        canary.capture();
    }
}

#[test]
fn a_relative_timeout_goes_on_unless_the_callee_slept() {
    for wait in ["nanosleep", "poll-timed", "futex-timed"] {
        for (options, goes_on) in [("", true), ("sleepy", false)] {
            let mut canary = Canary::start(wait, options);
            canary.capture();
            assert_eq!(canary.await_sleep(), goes_on, "{wait} {options}");
            canary.check();
        }
    }
}

#[test]
fn a_thread_with_no_room_for_the_frame_is_left_alone() {
    let mut canary = Canary::start("read", "cramped named");
    super::fails_with(canary.attach().run(), "no_safe_thread").stderr_has("no room for a signal frame");
    canary.check();
    assert_eq!(canary.host.lines("called"), []);
}
