//! ROCm 7.1 and 7.2, where a thread is borrowed to start the helper.

use std::fs;

use super::canary::{Build, Canary, GLIBC};
use super::{HELPER, attach, capture, detach, fails_with, helpers, sleeps_in};
use crate::support::{Host, Launch, Rocm, TempDir, has, pid_namespace_shell, status_field, threads, wait_until};

fn old_host(options: &[&str]) -> Host {
    Host::start(Rocm::v7_2().host().args(options))
}

#[test]
fn every_call_runs_on_one_new_thread_with_signals_blocked() {
    let mut host = old_host(&[]);
    assert_eq!(threads(host.pid()).len(), 1);
    for _ in 0..3 {
        capture(&mut host);
    }
    let [helper] = helpers(host.pid())[..] else { panic!("{:?}", threads(host.pid())) };
    for call in [host.lines("attach"), host.lines("detach")].concat() {
        assert_eq!((call.field("tid"), &*call.field::<String>("name")), (helper, HELPER));
    }
    let open = [libc::SIGKILL, libc::SIGSTOP, 32, 33].map(|signal| 1u64 << (signal - 1));
    assert_eq!(threads(host.pid())[1].blocked_signals, !open.iter().sum::<u64>());
    host.ping();
    assert_eq!(host.lines("interrupted"), []);
    host.finish().succeeds();
}

#[test]
fn a_sleeping_thread_is_found_among_busy_ones() {
    let mut host = old_host(&["--busy", "1", "--threads", "1", "--spin"]);
    let sleeper = threads(host.pid())[2].tid;
    attach(host.pid(), "").arg("-v").run().succeeds().stderr_has(&format!("borrowed thread {sleeper} "));
    detach(host.pid()).run().succeeds();
    host.expect("detached");
    assert_eq!(host.lines("interrupted"), []);
}

#[test]
fn a_process_that_never_waits_is_refused() {
    let host = old_host(&["--spin"]);
    fails_with(attach(host.pid(), "").run(), "no_safe_thread");
    assert_eq!(threads(host.pid()).len(), 1);
}

#[test]
fn list_does_not_refuse_a_process_that_it_catches_at_work() {
    let host = old_host(&["--spin"]);
    assert_eq!(super::listed(host.pid()), "attachable");
}

#[test]
fn a_thread_that_waits_for_a_lock_or_in_mid_write_is_not_even_stopped() {
    let canaries = ["lock", "write"].map(|wait| Canary::start(wait, ""));
    let switches = |canary: &Canary| status_field(canary.tid, "voluntary_ctxt_switches");
    let before = canaries.each_ref().map(switches);
    for mut injector in canaries.each_ref().map(|canary| canary.attach().start()) {
        fails_with(injector.wait(), "no_safe_thread");
    }
    assert_eq!(canaries.each_ref().map(switches), before);
}

#[test]
fn a_thread_that_waits_in_a_signal_handler_or_on_a_stack_from_the_heap_is_left_alone() {
    let cases =
        [("interrupted", "in a signal handler"), ("faulted", "in a signal handler"), ("coroutine", "own stack")];
    let mut canaries = cases.map(|(option, _)| Canary::start("read", option));
    let injectors = canaries.each_ref().map(|canary| canary.attach().start());
    for ((canary, mut injector), (_, message)) in canaries.iter_mut().zip(injectors).zip(cases) {
        fails_with(injector.wait(), "no_safe_thread").stderr_has(message);
        canary.check();
        assert_eq!(canary.host.lines("called"), []);
    }
    canaries[0].attach().arg("--force").run().succeeds();
    for option in ["signalled", "deep"] {
        Canary::start("read", option).capture();
    }
}

#[test]
fn a_failure_to_start_the_thread_is_reported() {
    let mut canary = Canary::start("read", "barren");
    fails_with(canary.attach().run(), "system").stderr_has("start a helper thread");
    assert!(canary.called("pthread_create"));
    canary.check();
}

fn setuid_still_returns(build: &Build) {
    let mut canary = Canary::start_from(build, &[], "read", "");
    canary.capture();
    assert!(canary.called("pthread_create"));
    canary.check();
    canary.host.send(" setuid");
    canary.host.expect("setuid 0");
    canary.capture();
}

#[test]
fn setuid_still_returns_on_glibc() {
    setuid_still_returns(&GLIBC);
}

#[test]
fn setuid_still_returns_on_musl() {
    if !has(&["musl-gcc"]) {
        return;
    }
    setuid_still_returns(&Build::new("musl-gcc", &Rocm::build("7.2", &[("CC", "musl-gcc")])));
}

#[test]
fn a_process_whose_first_thread_has_exited_works() {
    for options in ["leaderless", "leaderless named"] {
        let mut canary = Canary::start("read", options);
        wait_until("the first thread has exited", || super::state(canary.pid()) == 'Z');
        // Its `/proc/self` lists no descriptor, so it cannot load the agent.
        for _ in 0..2 {
            canary.attach().arg("--force").run().succeeds();
            canary.called("attach");
            super::detach(canary.pid()).run().succeeds();
            canary.called("detach");
        }
        canary.check();
    }
}

#[test]
fn a_fork_only_child_is_refused_on_both_generations() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(&mut rocm.host());
        // Before the parent has had a call, and after.
        for _ in 0..2 {
            host.ask("fork");
            let child = host.child();
            fails_with(attach(child, "").run(), "fork_only");
            assert_eq!(threads(child).len(), 1);
            capture(&mut host);
        }
    }
}

#[test]
fn a_fork_only_child_is_refused_when_its_parent_has_gone() {
    for build in [&*GLIBC, &Build::new("cc", &Rocm::current())] {
        let mut canary = Canary::start_from(build, &[], "read", "");
        canary.host.send(" orphan");
        canary.host.expect("orphaned");
        fails_with(attach(canary.host.child(), "").run(), "fork_only");
    }
}

#[test]
fn a_child_that_maps_the_driver_has_a_runtime_of_its_own() {
    // A file on a private /dev stands for the driver. Unlike the driver's, its mapping is inherited.
    let script = r#"mount -t tmpfs none /dev && echo > /dev/kfd && exec "$1" --map /dev/kfd"#;
    let Some(mut shell) = pid_namespace_shell(script) else { return };
    let mut host = Host::start(shell.arg(Rocm::v7_2().path("bin/host")).env("ROCP_TOOL_ATTACH", "1"));
    host.ask("fork");
    let only_child =
        |pid| fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap().trim().parse().unwrap();
    attach(only_child(only_child(host.pid())), "").run().succeeds();
    assert_eq!(host.expect("attached").field::<u32>("pid"), host.child());
}

#[test]
fn a_slow_start_in_one_process_holds_up_no_other() {
    let mut slow = Canary::start("read", "gated");
    let mut injector = slow.attach().start();
    assert!(slow.called("pthread_create"));
    capture(&mut old_host(&[]));
    slow.open_gate();
    injector.wait().succeeds();
}

#[test]
fn a_runtime_that_is_just_starting_is_waited_for() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let directory = TempDir::private();
        let gate = directory.fifo("gate");
        let mut host = Host::start(rocm.host().args(["--late", "--threads", "1"]).env("STANDIN_START_FIFO", &gate));
        host.send("start");
        host.expect("blocked");
        let mut injector = attach(host.pid(), "").arg("-v").start();
        injector.expect_stderr("rocprofiler_register_attach returned 9");
        fs::write(&gate, "").unwrap();
        injector.wait().succeeds();
        assert_eq!(helpers(host.pid()), [host.expect("attach").field::<u32>("tid")]);
    }
}

#[test]
fn a_runtime_that_has_yet_to_start_is_waited_for() {
    let mut host = old_host(&["--late"]);
    let mut injector = attach(host.pid(), "").start();
    wait_until("the injector waits", || sleeps_in(injector.pid()).is_some());
    host.ask("start");
    injector.wait().succeeds();
    host.expect("attached");
}

#[test]
fn a_deadlocked_process_is_not_called_busy() {
    let outcome = fails_with(Canary::start("lock", "").attach().run(), "no_safe_thread").stderr_has("looks deadlocked");
    assert!(!outcome.stderr.contains("less busy"), "{outcome}");
}
