//! Attach now, detach later: the record in the target decides who may make which call.

use std::fs;
use std::process::Command;

use super::{TEST_TOOL, canary::Canary, confined::confine};
use super::{assert_untraced, attach, blocked_attach, capture, detach, fails_with, helpers, listed, settled, state};
use crate::support::{Host, Launch, Outcome, Rocm, command, in_pid_namespace, rocinject, wait_until};

#[test]
fn nothing_is_traced_between_attach_and_detach() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(&mut rocm.host());
        let mut injector = rocinject(&["-p", &host.id(), "-t", &TEST_TOOL]).start();
        injector.expect_stdout("Press Enter");
        host.expect("attached");
        assert_untraced(host.pid());
        injector.signal(libc::SIGKILL);
        injector.wait().dies_of(libc::SIGKILL);
        detach(host.pid()).run().succeeds();
        host.expect("detached");
        assert_untraced(host.pid());
    }
}

/// Eight at once, of which seven must lose with `cause`.
fn race(injector: impl Fn() -> Command, cause: &str) {
    // Each waits for a line, or the first would finish before the last has started.
    let held = |_| {
        let mut shell = command("sh");
        let injector = injector();
        shell.args(["-c", r#"echo ready >&2; read go; exec "$@""#, "sh"]).arg(injector.get_program());
        let racer = shell.args(injector.get_args()).start();
        racer.expect_stderr("ready");
        racer
    };
    let mut racers: Vec<_> = (0..8).map(held).collect();
    racers.iter_mut().for_each(|racer| racer.send(""));
    let outcomes = racers.iter_mut().map(|racer| racer.wait());
    let losers: Vec<Outcome> = outcomes.filter(|outcome| !outcome.status.success()).collect();
    assert_eq!(losers.len(), 7, "{losers:?}");
    for loser in losers {
        fails_with(loser, cause);
    }
}

#[test]
fn of_eight_racers_one_wins() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        for _ in 0..10 {
            let mut host = Host::start(rocm.host().args(["--threads", "8"]));
            let pid = host.pid();
            race(|| attach(pid, ""), "already_attached");
            race(|| detach(pid), "not_attached");
            host.ping();
            assert_eq!(["attach", "detach", "interrupted"].map(|line| host.lines(line).len()), [1, 1, 0]);
            assert_eq!(helpers(pid).len(), 1);
        }
    }
}

#[test]
fn a_repeated_step_is_refused_with_the_state_and_its_age() {
    let mut host = Host::with(&[]);
    let pid = host.pid();
    let has_age = |outcome: Outcome, state: &str| {
        let rest = outcome.stderr.split_once(state).map(|(_, rest)| rest.split_once(" ago"));
        assert!(rest.flatten().is_some_and(|(age, _)| age.starts_with(|c: char| c.is_ascii_digit())), "{outcome}");
    };
    fails_with(detach(pid).run(), "not_attached").stderr_has("not attached by rocinject");
    attach(pid, "").run().succeeds();
    has_age(fails_with(attach(pid, "").run(), "already_attached"), "already attached, since ");
    detach(pid).run().succeeds();
    has_age(fails_with(detach(pid).run(), "not_attached"), "it was detached ");
    host.ping();
    assert_eq!(["attach", "detach"].map(|line| host.lines(line).len()), [1, 1]);
}

#[test]
fn no_call_is_nested_in_one_that_outlives_its_injector() {
    let mut host = Host::with(&[]);
    let pid = host.pid();
    let mut injector = blocked_attach(&mut host, &[]);
    assert_eq!(listed(pid), "busy");
    injector.signal(libc::SIGKILL);
    injector.wait().dies_of(libc::SIGKILL);
    // The thread is now untraced and asleep in a futex, just like an idle one.
    for mut intruder in [attach(pid, "").start(), detach(pid).start()] {
        fails_with(intruder.wait(), "busy").stderr_has("an attach has been running in it for ");
    }
    host.ask("release");
    assert_eq!(settled(pid), "attached");
    detach(pid).run().succeeds();
    host.ping();
    assert_eq!(["attach", "detach"].map(|line| host.lines(line).len()), [1, 1]);
}

#[test]
fn a_call_that_fails_changes_no_state() {
    let mut host = Host::with(&[]);
    let pid = host.pid();
    fails_with(attach(pid, "").env("ROCP_TEST_ATTACH_CODE", "6").run(), "rocm_error");
    assert_eq!(listed(pid), "attachable");
    attach(pid, "").env("ROCP_TEST_ATTACH_CODE", "0").run().succeeds();
    host.ask("setenv ROCP_TEST_DETACH_CODE=6");
    fails_with(detach(pid).run(), "rocm_error");
    assert_eq!(listed(pid), "attached");
    host.ask("setenv ROCP_TEST_DETACH_CODE=0");
    detach(pid).run().succeeds();
    host.expect("detached");
}

#[test]
fn a_forked_child_is_not_taken_for_its_attached_parent() {
    // Where madvise is denied, the child has a copy of the record.
    let Some(confine) = confine("deny:28") else { return };
    let rocm = Rocm::current();
    let mut confined = command(confine);
    confined.args(["deny:28", &rocm.path("bin/host")]).env("ROCP_TOOL_ATTACH", "1");
    for mut command in [rocm.host(), confined] {
        let mut host = Host::start(&mut command);
        attach(host.pid(), "").run().succeeds();
        host.ask("fork");
        let child = host.child();
        fails_with(detach(child).run(), "not_attached");
        fails_with(attach(child, "").run(), "fork_only");
        detach(host.pid()).run().succeeds();
        assert_eq!(host.expect("detached").field::<u32>("pid"), host.pid());
    }
}

#[test]
fn a_reused_pid_is_not_taken_for_the_original() {
    in_pid_namespace(|| {
        let mut original = Host::with(&[]);
        let pid = original.pid();
        let mut owner = rocinject(&["--json", "-p", &original.id(), "-t", &TEST_TOOL]).start();
        owner.expect_stderr("Press Enter");
        owner.signal(libc::SIGSTOP);
        wait_until("the owner has stopped", || state(owner.pid()) == 'T');
        original.finish().succeeds();
        // Start times are in clock ticks, as this is.
        let tick = || fs::read_to_string("/proc/uptime").unwrap().split(' ').next().map(String::from);
        let ended = tick();
        wait_until("the clock has ticked", || tick() != ended);

        let mut command = Rocm::current().host();
        fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).unwrap();
        let mut heir = Host::start(&mut command);
        assert_eq!(heir.pid(), pid);
        fails_with(detach(pid).run(), "not_attached");
        attach(pid, "").run().succeeds();

        owner.signal(libc::SIGCONT);
        assert_eq!(owner.finish().succeeds().json()[0]["outcome"], "exited");
        assert_eq!(listed(pid), "attached");
        detach(pid).run().succeeds();
        assert_eq!(heir.expect("detach").field::<u32>("count"), 1);
    });
}

#[test]
fn an_owner_never_ends_a_later_capture() {
    let mut host = Host::with(&[]);
    let mut owner = rocinject(&["--json", "-p", &host.id(), "-t", &TEST_TOOL]).start();
    owner.expect_stderr("Press Enter");
    detach(host.pid()).run().succeeds();
    attach(host.pid(), "").run().succeeds();
    fails_with(owner.finish(), "not_attached").stderr_has("their capture goes on");
    detach(host.pid()).run().succeeds();
    capture(&mut host);
}

#[test]
fn an_exec_ends_the_attachment() {
    let mut canary = Canary::start("read", "");
    canary.attach().run().succeeds();
    canary.called("attach");
    canary.host.send(" exec");
    canary.host.expect("replaced");
    fails_with(detach(canary.pid()).run(), "not_rocm");
}
