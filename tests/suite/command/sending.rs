//! The variables and the tool string that reach the target.

use std::fs;
use std::process::Command;

use super::{assert_profiled, assert_profiled_once, cycle};
use crate::support::{Host, Launch, Rocm, TempDir, rocinject, threads};

/// The `ROCP*` variables that the tool sees during this attach.
#[track_caller]
fn seen_by_tool(host: &mut Host, command: &mut Command) -> Vec<String> {
    command.env("ROCP_TEST_ATTACH", "env").run().succeeds();
    host.ping();
    host.lines("env").iter().map(|line| line.value()).collect()
}

#[track_caller]
fn assert_holds(variables: &[String], name: &str, value: &str) {
    assert!(variables.contains(&format!("{name}={value}")), "no {name}={value} in {variables:#?}");
}

#[test]
fn every_rocp_variable_is_forwarded_exactly_and_no_other() {
    let forwarded = [
        ("ROCP", "bare"),
        ("ROCP_EMPTY", ""),
        ("ROCPROF_X", "a=b c"),
        ("ROCPROFILER_X", "é\t\"'"),
        ("ROCPROFSYS_X", "1"),
    ];
    let others = ["ROCTX_X", "ROC_X", "ROCATTACH_X", "HSA_X", "rocp_x", "XROCP"];
    let mut host = Host::with(&["--setenv", "ROCPROF_X=old"]);
    let mut command = cycle(&host.id());
    let seen = seen_by_tool(&mut host, command.envs(forwarded).envs(others.map(|name| (name, "1"))));
    forwarded.iter().for_each(|(name, value)| assert_holds(&seen, name, value));

    // The tool prints only `ROCP*`, so the target becomes a program that prints everything.
    command
        .env("ROCP_TEST_ATTACH", concat!("exec:", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/command/env.sh"))
        .run();
    let everything = host.wait().stdout_has("\nROCPROFSYS_X=1\n");
    others.iter().for_each(|name| assert!(!everything.stdout.contains(&format!("\n{name}=")), "{everything}"));
}

#[test]
fn the_variables_that_would_abort_the_target_are_withheld() {
    let withheld = ["ROCP_TOOL_LIBRARIES", "ROCPROFILER_REGISTER_LIBRARY", "ROCPROFILER_REGISTER_TOOL_ATTACHED"];
    let mut host = Host::with(&[]);
    let mut command = cycle(&host.id());
    let seen = seen_by_tool(&mut host, command.envs(withheld.map(|name| (name, "/only/on/our/side.so"))));
    assert!(!seen.iter().any(|variable| variable.contains("/only/on/our/side.so")), "{seen:#?}");
    assert_holds(&seen, "ROCP_TOOL_LIBRARIES", &Rocm::current().test_tool());
}

#[test]
fn a_colon_list_loads_every_tool_on_every_rocm() {
    let directory = TempDir::private();
    let [a, b, c] = ["a.so", "b.so", "c.so"].map(|name| directory.path(name));
    for copy in [&a, &b, &c] {
        fs::copy(Rocm::current().test_tool(), copy).unwrap();
    }
    for (rocm, loads_last) in [(Rocm::v7_2(), "0"), (Rocm::current(), "0"), (Rocm::current(), "1")] {
        for (list, tools) in [(format!("{a}:{b}"), 2), (format!(":{a}::{b}:{c}:"), 3), (format!("{a}:"), 1)] {
            let mut host = Host::start(rocm.host().env("STANDIN_WHOLE_TOOL_LIST", loads_last));
            for round in 1..=2 {
                rocinject(&["-p", &host.id(), "-t", &list]).run().succeeds();
                let expected = vec![host.pid(); round * tools];
                assert_profiled(&mut host, &expected);
            }
        }
    }
}

#[test]
fn a_relative_tool_is_made_absolute() {
    let rocm = Rocm::current();
    for (directory, tool) in [("lib/standin", "libtest-tool.so"), ("lib", "standin/libtest-tool.so")] {
        let mut host = Host::with(&[]);
        let mut command = rocinject(&["-p", &host.id(), "-t", tool]);
        let seen = seen_by_tool(&mut host, command.current_dir(rocm.path(directory)));
        assert_holds(&seen, "ROCP_TOOL_LIBRARIES", &rocm.test_tool());
    }
}

#[test]
fn a_relative_tool_may_be_in_the_targets_directory() {
    let mut host = Host::with(&[]);
    let tool = host.directory.path("theirs.so");
    fs::copy(Rocm::current().test_tool(), &tool).unwrap();
    let mut command = rocinject(&["-p", &host.id(), "-t", "theirs.so"]);
    assert_holds(&seen_by_tool(&mut host, &mut command), "ROCP_TOOL_LIBRARIES", &tool);
}

#[test]
fn a_bare_name_is_left_to_the_targets_loader() {
    let rocm = Rocm::current();
    let mut host = Host::start(rocm.host().env("LD_LIBRARY_PATH", rocm.path("lib/standin")));
    let mut command = rocinject(&["-p", &host.id(), "-t", "libtest-tool.so"]);
    assert_holds(&seen_by_tool(&mut host, &mut command), "ROCP_TOOL_LIBRARIES", "libtest-tool.so");
}

#[test]
fn verbose_shows_what_is_sent_and_each_step_on_stderr() {
    let mut host = Host::with(&[]);
    let helper = threads(host.pid())[1].tid;
    let outcome = cycle(&host.id()).arg("-v").env("ROCPROF_X", "a\x1bb").run().succeeds();
    assert_profiled_once(&mut host);
    let steps = [
        "an attach will run at 0x",
        &format!("on thread {helper}"),
        "sending ROCPROF_X=a",
        &format!("sending ROCPROF_ATTACH_TOOL_LIBRARY={}", Rocm::current().test_tool()),
        "rocprofiler_register_attach returned 0",
        "a detach will run at 0x",
        "rocprofiler_register_detach returned 0",
    ];
    steps.iter().fold(&outcome.stderr[..], |rest, step| match rest.split_once(step) {
        Some((_, rest)) => rest,
        None => panic!("{step:?} is missing or out of order\n{outcome}"),
    });
    assert!(!outcome.stderr.contains('\x1b'), "{outcome}");
    assert_eq!(outcome.stdout, cycle(&host.id()).run().stdout);
}
