//! Which situation gives which status, and what each call sends.

use super::{Caller, ERROR, INVALID_ARGUMENT, NOT_FOUND, NOT_PERMITTED, NOT_SUPPORTED, SUCCESS, TOOL, counts};
use crate::support::{Host, Launch, Rocm, Snapshot, command, fixture, rocinject, skip, threads};

#[test]
fn several_processes_are_attached_at_once_and_detached_one_by_one() {
    let mut caller = Caller::start();
    let (mut first, mut second) = (Host::with(&["--worker", ""]), Host::start(&mut Rocm::v7_2().host()));
    assert_eq!([caller.call("attach", first.pid()), caller.call("attach", second.pid())], [SUCCESS; 2]);
    assert_eq!(caller.call("detach", first.pid()), SUCCESS);
    assert_eq!([counts(&mut first), counts(&mut second)], [[1, 1], [1, 0]]);
    assert_eq!(caller.call("detach", second.pid()), SUCCESS);
    assert_eq!(counts(&mut second), [1, 1]);
    assert_eq!(caller.finish().succeeds().stderr, "");
}

#[test]
fn a_bad_tool_is_an_invalid_argument_whatever_the_process() {
    let (mut host, plain) = (Host::with(&[]), Host::with(&["--no-rocm"]));
    let before = Snapshot::of(host.pid());
    for (tool, words) in [
        ("", "the tool path is empty"),
        ("/missing/tool.so", "is absolute but is not visible"),
        ("/usr", "does not refer to a regular file"),
    ] {
        let mut caller = Caller::start();
        caller.set(TOOL, tool);
        for pid in [host.pid(), plain.pid(), caller.pid()] {
            assert_eq!([caller.call("attach", pid), caller.call("attach_tree", pid)], [INVALID_ARGUMENT; 2], "{tool}");
        }
        let outcome = caller.finish();
        assert_eq!(outcome.stderr.matches(words).count(), 6, "{outcome}");
    }
    host.ping();
    assert_eq!(Snapshot::of(host.pid()), before);
}

#[test]
fn a_bad_pid_is_an_invalid_argument_and_an_absent_one_is_not_found() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&["--worker", ""]));
    let (thread, own) = (threads(host.pid())[1].tid, caller.pid());
    for function in ["attach", "attach_tree"] {
        for pid in [0, -1, i32::MIN.into(), i64::from(thread), own.into()] {
            assert_eq!(caller.call(function, pid), INVALID_ARGUMENT, "{function} {pid}");
        }
        assert_eq!(caller.call(function, i32::MAX), NOT_FOUND);
    }
    for function in ["detach", "detach_tree"] {
        for pid in [-1, i32::MAX.into(), i64::from(host.pid())] {
            assert_eq!(caller.call(function, pid), INVALID_ARGUMENT, "{function} {pid}");
        }
    }
    assert_eq!(counts(&mut host), [0, 0]);
}

#[test]
fn a_process_without_attach_support_is_a_general_error() {
    let mut caller = Caller::start();
    let unprepared = Host::start(Rocm::current().host().env_remove("ROCP_TOOL_ATTACH"));
    for mut host in [unprepared, Host::with(&["--no-rocm"]), Host::start(&mut Rocm::v7_0().host())] {
        let before = Snapshot::of(host.pid());
        let statuses = ["attach", "attach_tree", "legacy_attach"].map(|function| caller.call(function, host.pid()));
        assert_eq!(statuses, [ERROR; 3]);
        host.ping();
        assert_eq!(Snapshot::of(host.pid()), before);
    }
    caller.finish().stderr_has("without ROCP_TOOL_ATTACH=1").stderr_has("Restart it with");
}

#[test]
fn a_32_bit_process_is_not_supported() {
    let mut program = command(fixture("cc", "safety/i386.S", &["-m32", "-nostdlib", "-static"]));
    // Not `command`, which hands a file that the kernel refuses to the shell.
    if std::process::Command::new(program.get_program()).output().is_err() {
        return skip("this kernel runs no 32-bit programs");
    }
    let host = Host::start(&mut program);
    assert_eq!(Caller::start().call("attach", host.pid()), NOT_SUPPORTED);
}

#[test]
fn a_process_that_another_traces_is_not_permitted() {
    let (mut caller, mut debugger, mut host) = (Caller::start(), Caller::start(), Host::with(&[]));
    debugger.ask(&format!("seize {}", host.pid()));
    assert_eq!([caller.call("attach", host.pid()), caller.call("legacy_attach", host.pid())], [NOT_PERMITTED, 19]);
    debugger.finish().succeeds();
    caller.cycle(host.pid());
    assert_eq!(counts(&mut host), [1, 1]);
}

#[test]
fn a_second_attach_or_detach_is_an_invalid_argument_and_reaches_no_tool() {
    let (mut caller, mut other, mut host) = (Caller::start(), Caller::start(), Host::with(&[]));
    assert_eq!([caller.call("attach", host.pid()), caller.call("attach", host.pid())], [SUCCESS, INVALID_ARGUMENT]);
    assert_eq!([other.call("attach", host.pid()), other.call("detach", host.pid())], [INVALID_ARGUMENT; 2]);
    assert_eq!([caller.call("detach", host.pid()), caller.call("detach", host.pid())], [SUCCESS, INVALID_ARGUMENT]);
    assert_eq!(counts(&mut host), [1, 1]);
}

#[test]
fn a_failed_attach_leaves_nothing_to_detach_and_can_be_retried() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&[]));
    caller.set("ROCP_TEST_ATTACH_CODE", "6");
    let statuses = ["attach", "detach", "attach"].map(|function| caller.call(function, host.pid()));
    assert_eq!(statuses, [ERROR, INVALID_ARGUMENT, ERROR]);
    caller.set("ROCP_TEST_ATTACH_CODE", "0");
    caller.cycle(host.pid());
    assert_eq!(counts(&mut host), [1, 1]);
    caller.finish().stderr_has("ROCP_REG_ROCPROFILER_ERROR");
}

#[test]
fn a_failed_detach_is_an_error_and_can_be_retried() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&["--setenv", "ROCP_TEST_DETACH_CODE=6"]));
    assert_eq!(caller.call("attach", host.pid()), SUCCESS);
    assert_eq!([caller.call("detach", host.pid()), caller.call("detach", 0)], [ERROR; 2]);
    host.ask("setenv ROCP_TEST_DETACH_CODE=0");
    assert_eq!(caller.call("detach", host.pid()), SUCCESS);
    assert_eq!(counts(&mut host), [1, 1]);
}

#[test]
fn a_target_that_died_before_the_detach_is_not_found_and_then_forgotten() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&[]));
    assert_eq!(caller.call("attach", host.pid()), SUCCESS);
    host.finish().succeeds();
    assert_eq!([caller.call("detach", host.pid()), caller.call("detach", host.pid())], [NOT_FOUND, INVALID_ARGUMENT]);
}

#[test]
fn a_target_that_the_command_detached_can_be_attached_again() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&[]));
    assert_eq!(caller.call("attach", host.pid()), SUCCESS);
    rocinject(&["detach", "-p", &host.id()]).run().succeeds();
    caller.cycle(host.pid());
    assert_eq!(counts(&mut host), [2, 2]);
}

#[test]
fn detaching_pid_zero_ends_everything() {
    let mut caller = Caller::start();
    assert_eq!(caller.call("detach", 0), SUCCESS);
    let mut hosts = [Host::with(&[]), Host::with(&["--worker", ""]), Host::with(&[])];
    let mut doomed = Host::with(&[]);
    assert_eq!(caller.call("attach", doomed.pid()), SUCCESS);
    for (function, host) in ["attach", "attach_tree", "legacy_attach"].into_iter().zip(&hosts) {
        assert_eq!(caller.call(function, host.pid()), SUCCESS);
    }
    doomed.finish();
    assert_eq!(caller.call("detach", 0), SUCCESS);
    assert_eq!(hosts.each_mut().map(counts), [[1, 1], [2, 2], [1, 1]]);
    assert_eq!(caller.call("detach", hosts[0].pid()), INVALID_ARGUMENT);
}

#[test]
fn the_legacy_functions_take_the_tool_from_rocp_tool_libraries() {
    let (mut caller, mut host, mut other) = (Caller::start(), Host::start(&mut Rocm::v7_2().host()), Host::with(&[]));
    assert_eq!([caller.call("legacy_detach", 0), caller.call("attach", other.pid())], [SUCCESS; 2]);
    caller.set(TOOL, "/opt/rocm/lib/rocprofiler-sdk/librocprofv3-attach.so");
    caller.set("ROCP_TOOL_LIBRARIES", &Rocm::v7_2().test_tool());
    assert_eq!(caller.call("legacy_attach", i32::MAX), 19);
    assert_eq!([caller.call("legacy_attach", host.pid()), caller.call("legacy_detach", 0)], [SUCCESS; 2]);
    assert_eq!([counts(&mut host), counts(&mut other)], [[1, 1], [1, 0]]);
}

#[test]
fn each_call_reads_the_live_environment() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&["--setenv", "ROCP_TEST_ATTACH=env"]));
    for name in ["ROCP_TOOL_LIBRARIES", "ROCPROFILER_REGISTER_LIBRARY"] {
        caller.set(name, "/would/abort/the/target.so");
    }
    for round in ["first", "second"] {
        caller.set("ROCPROFSYS_ROUND", round);
        caller.cycle(host.pid());
        host.expect(&format!("env ROCPROFSYS_ROUND={round}"));
    }
}

#[test]
fn with_no_tool_named_the_targets_stock_tool_writes_its_files() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&[]));
    caller.ask("clearenv");
    assert_eq!(caller.call("detach", 0), SUCCESS, "with no environment at all");
    for (name, value) in [("KERNEL_TRACE", "1"), ("OUTPUT_FORMAT", "csv"), ("OUTPUT_FILE_NAME", "out")] {
        caller.set(&format!("ROCPROF_{name}"), value);
    }
    caller.cycle(host.pid());
    host.finish().succeeds();
    assert!(host.directory.files().contains(&"out_kernel_trace.csv".into()), "{:?}", host.directory.files());
}

#[test]
fn the_variables_may_take_fifteen_mebibytes_but_not_seventeen() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&[]));
    caller.ask("fill 17");
    assert_eq!(caller.call("attach", host.pid()), ERROR);
    caller.expect_stderr("the limit is 16 MiB");
    caller.ask("unsetenv ROCP_BIG_17");
    caller.ask("unsetenv ROCP_BIG_16");
    caller.cycle(host.pid());
    // Now that the target has them too.
    caller.cycle(host.pid());
    assert_eq!(counts(&mut host), [2, 2]);
}

#[test]
fn the_log_level_decides_what_is_said() {
    let host = Host::with(&["--fork"]);
    for (name, level, expected) in [
        ("ROCATTACH_LOG_LEVEL", "trace", [true, true, true]),
        ("ROCPROF_LOG_LEVEL", "info", [true, true, true]),
        ("ROCATTACH_LOG_LEVEL", "", [false, true, true]),
        ("ROCATTACH_LOG_LEVEL", "error", [false, false, true]),
        ("ROCATTACH_LOG_LEVEL", "fatal", [false, false, false]),
    ] {
        let mut caller = Caller::start();
        caller.set(name, level);
        let statuses = ["attach_tree", "detach_tree", "detach"].map(|function| caller.call(function, host.pid()));
        assert_eq!(statuses, [SUCCESS, SUCCESS, INVALID_ARGUMENT]);
        let outcome = caller.finish();
        assert_eq!(
            ["returned 0", "warning:", "error:"].map(|text| outcome.stderr.contains(text)),
            expected,
            "{outcome}"
        );
    }
}
