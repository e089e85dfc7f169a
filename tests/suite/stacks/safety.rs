//! A dump leaves the process as it was.

use super::{assert_undisturbed, dump, functions, thread, waits};
use crate::support::{Launch, Rocm, Snapshot, binary, command, fixture, state, status_field, threads, wait_until};

#[test]
fn no_call_is_interrupted_and_no_signal_is_lost() {
    let mut target = waits(&["epoll", "sized_epoll", "sized_pause", "read", "write", "handler", "spin"]);
    let mut signalled = waits(&["signals"]);
    let before = Snapshot::of(target.pid());
    for _ in 0..20 {
        dump(target.pid());
        dump(signalled.pid());
    }
    assert_eq!(Snapshot::of(target.pid()), before);
    assert_undisturbed(&mut target);
    assert_undisturbed(&mut signalled);
}

#[test]
fn a_thread_that_keeps_making_long_writes_has_none_cut_short() {
    let mut target = waits(&["long_writes"]);
    for _ in 0..8 {
        dump(target.pid());
    }
    assert_undisturbed(&mut target);
}

#[test]
fn a_sleeping_thread_is_not_even_woken() {
    let target = waits(&["epoll", "sized_epoll", "read", "write", "lock"]);
    let sleeps = || -> Vec<_> {
        threads(target.pid()).iter().map(|thread| status_field(thread.tid, "voluntary_ctxt_switches")).collect()
    };
    let before = sleeps();
    let dump = dump(target.pid());
    assert_eq!(sleeps(), before);
    // Only a stop would show more of this one, and `epoll_wait` does not survive that.
    let cut = thread(&dump, "name", "sized_epoll");
    assert_eq!((functions(cut, "native"), &cut["truncated"]), (vec!["wait_in_sized_frame"], &true.into()));
}

#[test]
fn a_stopped_process_stays_stopped() {
    let mut target = waits(&["sized_pause", "spin"]);
    let pid = target.pid();
    let is_stopped = || threads(pid).iter().all(|thread| state(thread.tid) == 'T' && thread.tracer == 0);
    target.signal(libc::SIGSTOP);
    wait_until("it has stopped", is_stopped);
    let dump = dump(pid);
    for name in ["sized_pause", "spin"] {
        let thread = thread(&dump, "name", name);
        assert_eq!((functions(thread, "native").last(), &thread["state"]), (Some(&"run_scene"), &"stopped".into()));
    }
    wait_until("it is still stopped", is_stopped);
    target.signal(libc::SIGCONT);
    assert_undisturbed(&mut target);
}

#[test]
fn a_traced_process_gives_what_needs_no_stop() {
    let target = waits(&["read", "spin"]);
    let tracer = fixture("cc", "selection/tracer.c", &[]);
    let trace = |thread: &crate::support::Thread| {
        let mut tracer = command(&tracer).args([&thread.tid.to_string(), "debugger"]).start();
        tracer.expect("tracing");
        tracer
    };
    let _tracers: Vec<_> = threads(target.pid()).iter().map(trace).collect();
    let dump = dump(target.pid());
    assert_eq!(functions(thread(&dump, "name", "read"), "native"), ["read", "in_read", "run_scene"]);
    assert_eq!(thread(&dump, "name", "spin")["native"].as_array().unwrap().len(), 0);
    let warning = dump["warnings"][0].as_str().unwrap();
    assert!(warning.contains("1 of its threads") && warning.contains("(debugger)"), "{dump}");
}

#[test]
#[ignore = "slow"]
fn we_may_be_killed_before_any_request() {
    let (mut target, killer) = (
        waits(&["sized_pause", "spin", "epoll"]),
        fixture("cc", "safety/killer.c", &[&format!("{}/common.c", Rocm::SOURCES)]),
    );
    let pid = target.pid();
    let is_killed = |requests: &u32| {
        let mut killer = command(&killer);
        killer.args([requests.to_string(), i32::MAX.to_string()]).arg(binary());
        let ended = killer.args(["dump", "-p", &pid.to_string()]).run().succeeds();
        wait_until("it runs freely", || {
            threads(pid).iter().all(|thread| thread.tracer == 0 && state(thread.tid) != 't')
        });
        assert_undisturbed(&mut target);
        !ended.stdout.contains("end before=nothing")
    };
    // Each of two threads is seized, interrupted, read and let go.
    assert!((0..).take_while(is_killed).count() >= 8);
}
