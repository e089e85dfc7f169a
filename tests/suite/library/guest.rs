//! The library runs on any thread of its host, and leaves nothing behind in it.

use std::fs;

use super::{Caller, ERROR, INVALID_ARGUMENT, NOT_FOUND, PTRACE_ERROR, SUCCESS, TOOL, counts};
use crate::support::{Host, Rocm, Snapshot, TempDir, threads};

#[test]
fn many_threads_attach_at_once_and_others_detach() {
    let mut caller = Caller::start();
    let mut hosts: Vec<_> = (0..8).flat_map(|_| [Host::with(&[]), Host::start(&mut Rocm::v7_2().host())]).collect();
    let pids: Vec<_> = hosts.iter().map(|host| host.pid()).collect();
    // No attach can end before every one has begun.
    caller.set("ROCP_TEST_ATTACH", "block");
    let list: Vec<_> = hosts.iter().map(Host::id).collect();
    caller.send(&format!("threads attach {}", list.join(" ")));
    hosts.iter_mut().for_each(|host| drop(host.expect("blocked")));
    hosts.iter_mut().for_each(|host| host.ask("release"));
    caller.expect("ok");
    pids.iter().for_each(|_| assert_eq!(caller.expect("status").value::<i32>(), SUCCESS));

    assert_eq!(caller.call_on_threads("detach", &pids), [SUCCESS; 16]);
    hosts.iter_mut().for_each(|host| assert_eq!(counts(host), [1, 1]));
}

#[test]
fn of_many_threads_with_one_target_exactly_one_wins() {
    let mut caller = Caller::start();
    let mut one_winner = [INVALID_ARGUMENT; 8];
    one_winner[0] = SUCCESS;
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(&mut rocm.host());
        for _ in 0..3 {
            assert_eq!(caller.call_on_threads("attach", &[host.pid(); 8]), one_winner, "{}", caller.finish());
            assert_eq!(caller.call_on_threads("detach", &[host.pid(); 8]), one_winner, "{}", caller.finish());
        }
        assert_eq!(counts(&mut host), [3, 3]);
    }
}

/// The stock tool is searched for, and then the SDK that it needs; a bare name tries every place.
#[test]
fn the_deepest_paths_fit_a_128_kib_stack() {
    let (mut caller, directory) = (Caller::start(), TempDir::private());
    caller.set("ROCATTACH_LOG_LEVEL", "trace");
    caller.set("ROCPROF_KERNEL_TRACE", "1");
    let stray_tool = directory.path("libstray.so");
    fs::copy(Rocm::current().stock_tool(), &stray_tool).unwrap();
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        for (tool, expected) in [
            ("librocprofiler-sdk-tool.so", SUCCESS),
            (&stray_tool, SUCCESS),
            ("libmissing.so", INVALID_ARGUMENT),
            ("/etc/passwd", INVALID_ARGUMENT),
        ] {
            let host = Host::start(rocm.host().args(["--worker", "", "--fork"]));
            caller.set(TOOL, tool);
            assert_eq!(caller.call_on_threads("attach_tree", &[host.pid()]), [expected], "{}", caller.finish());
            assert_eq!(caller.call_on_threads("detach_tree", &[host.pid()]), [expected], "{}", caller.finish());
        }
        let host = Host::start(rocm.host().env("ROCP_TEST_ATTACH", "crash"));
        caller.set(TOOL, &rocm.test_tool());
        assert_eq!(caller.call_on_threads("attach", &[host.pid()]), [NOT_FOUND]);
    }
}

#[test]
fn a_call_installs_no_handler_starts_no_thread_and_blocks_no_signal() {
    let (mut caller, mut host) = (Caller::start(), Host::start(&mut Rocm::v7_2().host()));
    let observe = |pid| {
        let snapshot = Snapshot::of(pid);
        (snapshot.threads, snapshot.caught_signals, snapshot.ignored_signals)
    };
    let before = observe(caller.pid());
    caller.set("ROCP_TEST_ATTACH", "block");
    caller.set("ROCP_TEST_DETACH", "block");
    for function in ["attach", "detach"] {
        caller.send(&format!("{function} {}", host.pid()));
        host.expect("blocked");
        assert_eq!(observe(caller.pid()), before);
        host.ask("release");
        assert_eq!(caller.status(), SUCCESS);
        assert_eq!(observe(caller.pid()), before);
        assert!(threads(host.pid()).iter().all(|thread| thread.tracer == 0));
    }
}

#[test]
fn no_descriptor_or_mapping_outlasts_a_call() {
    let mut caller = Caller::start();
    let observe = |pid| {
        let mut snapshot = Snapshot::of(pid);
        snapshot.maps.retain(|line| !line.ends_with("[stack]"));
        snapshot
    };
    caller.set("ROCATTACH_LOG_LEVEL", "trace");
    let before = observe(caller.pid());
    let (tree, old) = (Host::with(&["--worker", "", "--fork"]), Host::start(&mut Rocm::v7_2().host()));
    let failing = Host::with(&["--setenv", "ROCP_TEST_ATTACH_CODE=6"]);
    let (dying, plain) = (Host::with(&["--setenv", "ROCP_TEST_ATTACH=exit:1"]), Host::with(&["--no-rocm"]));
    for (function, host, expected) in [
        ("attach_tree", &tree, SUCCESS),
        ("attach", &tree, INVALID_ARGUMENT),
        ("legacy_attach", &old, SUCCESS),
        ("attach", &failing, ERROR),
        ("attach", &dying, NOT_FOUND),
        ("attach", &plain, ERROR),
        ("detach_tree", &tree, SUCCESS),
        ("legacy_detach", &old, SUCCESS),
    ] {
        assert_eq!(caller.call(function, host.pid()), expected, "{function}");
        assert_eq!(observe(caller.pid()), before, "{function}");
    }
}

#[test]
fn a_fork_of_the_host_does_not_own_its_attachments() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&[]));
    assert_eq!(caller.call("attach", host.pid()), SUCCESS);
    assert_eq!(
        [caller.call("forked detach", 0), caller.call("forked detach", host.pid())],
        [SUCCESS, INVALID_ARGUMENT]
    );
    assert_eq!(counts(&mut host), [1, 0]);
    assert_eq!(caller.call("detach", host.pid()), SUCCESS);
}

#[test]
fn a_host_that_is_out_of_descriptors_gets_an_error_and_can_retry() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let (mut caller, mut host) = (Caller::start(), Host::start(&mut rocm.host()));
        for function in ["attach", "detach"] {
            let fails_under = |limit: &u32| {
                caller.ask(&format!("descriptors {limit}"));
                let status = caller.call(function, host.pid());
                assert!([SUCCESS, PTRACE_ERROR].contains(&status), "{function} under {limit}: {}", caller.finish());
                status != SUCCESS
            };
            assert!((1..32).contains(&(3..64).take_while(fails_under).count()));
        }
        assert_eq!(counts(&mut host), [1, 1]);
        let outcome = caller.finish();
        assert!(outcome.stderr.lines().all(|line| line.contains("too many open files")), "{outcome}");
    }
}
