//! Targets that are children of the library's host, whose exit status is the host's to take.

use super::{Caller, NOT_FOUND, SUCCESS};
use crate::support::{Rocm, fixture, status_field, wait_until};

/// ROCm 7.2 has no helper thread, so the thread that is borrowed is the one that its parent waits for.
fn each_child(test: impl Fn(Caller, u32)) {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut caller = Caller::start();
        caller.ask(&format!("spawn {}", rocm.path("bin/host")));
        let child = caller.expect("ready").field("pid");
        test(caller, child);
    }
}

#[track_caller]
fn assert_reaped(caller: &mut Caller, child: u32, wait_status: i32) {
    let line = caller.expect("reaped");
    // Less the bit that says whether there is a core dump.
    assert_eq!((line.field::<i64>("pid"), line.field::<i32>("status") & !0x80), (child.into(), wait_status));
}

#[test]
fn a_child_that_was_profiled_reports_its_exit_and_nothing_else() {
    each_child(|mut caller, child| {
        caller.cycle(child);
        caller.expect("detached");
        caller.ask("tell quit 7");
        caller.ask("wait");
        assert_reaped(&mut caller, child, 7 << 8);
    });
}

#[test]
fn a_child_that_exits_while_attached_keeps_its_status() {
    each_child(|mut caller, child| {
        assert_eq!(caller.call("attach", child), SUCCESS);
        caller.ask("tell quit 7");
        wait_until("it has exited", || {
            ["State", "Threads"].map(|name| status_field(child, name).unwrap()) == ["Z (zombie)", "1"]
        });
        assert_eq!(caller.call("detach", child), NOT_FOUND);
        caller.ask("wait");
        assert_reaped(&mut caller, child, 7 << 8);
    });
}

#[test]
fn a_child_that_dies_in_mid_call_keeps_its_status() {
    for (script, wait_status) in [("exit:9", 9 << 8), ("exit:0", 0), ("abort", libc::SIGABRT)] {
        for (variable, expected) in [("ROCP_TEST_ATTACH", NOT_FOUND), ("ROCP_TEST_DETACH", SUCCESS)] {
            each_child(|mut caller, child| {
                caller.set(variable, script);
                assert_eq!(caller.call("attach", child), expected);
                if expected == SUCCESS {
                    assert_eq!(caller.call("detach", child), NOT_FOUND);
                }
                caller.ask("wait");
                assert_reaped(&mut caller, child, wait_status);
            });
        }
    }
}

#[test]
fn a_child_that_dies_while_its_main_thread_is_borrowed_keeps_its_status() {
    let preload = fixture("cc", "library/fatal_thread.c", &["-shared", "-fPIC"]);
    let mut caller = Caller::start();
    caller.ask(&format!("spawn {} LD_PRELOAD={preload}", Rocm::v7_2().path("bin/host")));
    let child = caller.expect("ready").field("pid");
    assert_eq!(caller.call("attach", child), NOT_FOUND);
    caller.ask("wait");
    assert_reaped(&mut caller, child, 9 << 8);
}

#[test]
fn a_host_may_wait_for_any_child_on_another_thread() {
    each_child(|mut caller, child| {
        caller.ask("reaper");
        for _ in 0..20 {
            caller.cycle(child);
            caller.expect("detached");
        }
        caller.ask("tell quit 7");
        assert_reaped(&mut caller, child, 7 << 8);
    });
}
