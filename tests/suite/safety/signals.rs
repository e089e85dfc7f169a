//! Signals and stops during a call lose nothing.

use std::time::Duration;

use super::canary::Canary;
use super::{assert_untraced, attach, blocked_attach, capture, detach, fails_with, program, state};
use crate::support::{Host, Launch, Process, Rocm, command, status_field, threads, wait_until};

/// The real-time signal that the canary counts. These are queued, so none can merge with another.
const COUNTED: i32 = 40;
/// How the end of a call is noticed, on a borrowed thread and on a helper.
const MODES: [&str; 4] = ["", "handlers", "named", "named handlers"];

fn await_stop(pid: u32) {
    wait_until("every thread has stopped", || threads(pid).iter().all(|thread| "Tt".contains(state(thread.tid))));
}

/// Starts an attach, and waits until a call on the canary's thread is at the gate.
fn gated(mode: &str, wait: &str) -> (Canary, Process) {
    let mut canary = Canary::start(wait, &format!("gated {mode}"));
    let injector = canary.attach().start();
    assert!(canary.called(if mode.contains("named") { "attach" } else { "pthread_create" }));
    (canary, injector)
}

#[test]
fn a_stopped_process_is_refused_and_stays_stopped() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(&mut rocm.host());
        host.signal(libc::SIGSTOP);
        await_stop(host.pid());
        fails_with(attach(host.pid(), "").run(), "stopped");
        assert!(threads(host.pid()).iter().all(|thread| state(thread.tid) == 'T'));
        host.signal(libc::SIGCONT);
        capture(&mut host);
    }
}

#[test]
fn a_stop_in_mid_call_holds_until_it_is_continued() {
    for mode in MODES {
        let (mut canary, mut injector) = gated(mode, "read");
        for _ in 0..3 {
            wait_until("the call sleeps", || state(canary.tid) == 'S');
            canary.host.signal(libc::SIGSTOP);
            await_stop(canary.pid());
            // Had the injector let the thread run on, it would be asleep once the injector is.
            wait_until("the injector sleeps", || state(injector.pid()) == 'S');
            assert_eq!(state(canary.tid), 't', "{mode}");
            canary.host.signal(libc::SIGCONT);
        }
        canary.open_gate();
        injector.wait().succeeds();
        canary.check();
    }
}

#[test]
fn a_process_stopped_in_mid_call_stays_stopped_when_the_injector_leaves() {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let mut host = Host::with(&[]);
        let mut injector = blocked_attach(&mut host, &[]);
        host.signal(libc::SIGSTOP);
        await_stop(host.pid());
        injector.signal(signal);
        assert!(!injector.wait().status.success());
        wait_until("it is stopped", || threads(host.pid()).iter().all(|thread| state(thread.tid) == 'T'));
        assert_untraced(host.pid());
        host.signal(libc::SIGCONT);
        host.ask("release");
        host.expect("attached");
    }
}

#[test]
fn signals_sent_in_mid_call_arrive_after_it() {
    for mode in MODES {
        for is_killed in [false, true] {
            let (mut canary, mut injector) = gated(mode, "read");
            (0..500).for_each(|_| canary.host.signal(COUNTED));
            [libc::SIGURG, libc::SIGWINCH].into_iter().for_each(|signal| canary.host.signal(signal));
            if is_killed {
                injector.signal(libc::SIGKILL);
                injector.wait();
            }
            canary.open_gate();
            assert_eq!(injector.wait().status.success(), !is_killed);
            assert_eq!(canary.host.expect("released").field::<u32>("counted"), 0, "{mode} {is_killed}");
            let woke = canary.check();
            let others = if mode.contains("handlers") { 2 } else { 0 };
            assert_eq!([woke.field::<u32>("counted"), woke.field("others")], [500, others], "{mode} {is_killed}");
        }
    }
}

#[test]
fn a_signal_sent_in_mid_call_still_ends_the_wait() {
    for wait in ["read", "pause", "sigsuspend", "ppoll", "nanosleep", "epoll", "futex-until"] {
        let (mut canary, mut injector) = gated("", wait);
        canary.host.signal(libc::SIGUSR1);
        canary.open_gate();
        injector.wait().succeeds();
        canary.host.expect("woke result=-4 damage=none wakers=1");
    }
}

#[test]
fn handlers_never_see_the_signal_that_ends_a_call() {
    for mode in ["handlers", "named handlers"] {
        let mut canary = Canary::start("read", mode);
        canary.capture();
        assert_eq!(canary.check().field::<u32>("others"), 0);

        // With no tracer to hold it back.
        let (mut canary, mut injector) = gated(mode, "read");
        injector.signal(libc::SIGKILL);
        injector.wait().dies_of(libc::SIGKILL);
        canary.open_gate();
        assert_eq!(canary.check().field::<u32>("others"), 0, "{mode}");
    }
}

#[test]
fn a_signal_that_comes_just_before_the_stop_is_passed_on() {
    let mut canary = Canary::start("read", "named");
    let (attach, mut holder) = (canary.attach(), command(program("cc", "killer.c", &[])));
    // The first effect seizes the thread, and the second asks it to stop.
    let mut injector = holder.args(["1", "hold"]).arg(attach.get_program()).args(attach.get_args()).start();
    injector.expect("held");
    canary.host.signal(COUNTED);
    wait_until("the signal has stopped the thread", || state(canary.tid) == 't');
    injector.send("");
    injector.wait().succeeds();
    assert_eq!(canary.check().field::<u32>("counted"), 1);
}

#[test]
fn a_storm_across_many_captures_loses_no_signal() {
    for mode in MODES {
        let mut canary = Canary::start("read", mode);
        let (pid, mut attach) = (canary.pid(), canary.attach());
        let mut sent = 0u32;
        let outcomes = std::thread::scope(|scope| {
            let captures = scope.spawn(|| (0..10).flat_map(|_| [attach.run(), detach(pid).run()]).collect::<Vec<_>>());
            // In bursts: a thread that is never idle would rightly be refused.
            while !captures.is_finished() {
                (0..5).for_each(|_| canary.host.signal(COUNTED));
                sent += 5;
                std::thread::sleep(Duration::from_micros(100));
            }
            captures.join().unwrap()
        });
        outcomes.into_iter().for_each(|outcome| drop(outcome.succeeds()));
        wait_until("no signal is pending", || status_field(pid, "ShdPnd").unwrap().trim_matches('0').is_empty());
        assert_eq!(canary.check().field::<u32>("counted"), sent, "{mode}");
        assert_eq!(canary.host.lines("called detach").len(), 10);
    }
}
