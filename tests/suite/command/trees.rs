//! A process with its descendants, and lists in which only some can be attached.

use super::{assert_profiled, assert_profiled_once, attach_success, cycle, detach_success, finished, through_shell};
use crate::support::{Host, Launch, Outcome, Rocm, TempDir, rocinject};

#[track_caller]
fn skips(outcome: Outcome, pid: u32, why: &str) -> Outcome {
    let note = outcome.stderr.lines().find(|line| line.starts_with(&format!("rocinject: skipping PID {pid}: ")));
    assert!(note.is_some_and(|note| note.contains(why)), "PID {pid} is not skipped as {why:?}\n{outcome}");
    outcome
}

#[test]
fn children_and_grandchildren_are_attached_by_default() {
    let mut host = Host::with(&["--worker", "", "--worker", "--worker --ping"]);
    let pids = [host.pid(), host.child(), host.child(), host.child()];
    let outcome = cycle(&host.id()).run().succeeds();
    assert_eq!(outcome.stderr, "");
    pids.iter()
        .fold(outcome, |outcome, &pid| outcome.stdout_has(&attach_success(pid)).stdout_has(&detach_success(pid)));
    assert_profiled(&mut host, &pids);
}

#[test]
fn a_child_that_is_also_named_is_attached_once_and_its_siblings_not_at_all() {
    let mut host = Host::with(&["--worker", "", "--worker", ""]);
    let (parent, first, second) = (host.pid(), host.child(), host.child());
    cycle(&first.to_string()).run().succeeds();
    assert_profiled(&mut host, &[first]);
    cycle(&format!("{first},{parent},{second}")).run().succeeds();
    assert_profiled(&mut host, &[first, first, parent, second]);
}

#[test]
fn a_launcher_is_skipped_with_a_note() {
    for (option, why) in [("--no-rocm", "not a ROCm process"), ("--late", "has not started the GPU runtime")] {
        let mut host = Host::with(&[option, "--worker", "", "--worker", ""]);
        let workers = [host.child(), host.child()];
        skips(cycle(&host.id()).run().succeeds(), host.pid(), why);
        assert_profiled(&mut host, &workers);
    }
}

#[test]
fn shells_are_skipped_with_a_note() {
    let script = r#"sh -c '"$@"; exit' sh "$@"; exit"#;
    let mut shell = Host::start(through_shell(script, &Rocm::current().host()).env("ROCP_TOOL_ATTACH", "1"));
    let worker = shell.lines("ready")[0].field("pid");
    let outcome = skips(cycle(&shell.id()).run().succeeds(), shell.pid(), "not a ROCm process");
    assert_eq!(outcome.stderr.matches("skipping").count(), 2, "{outcome}");
    assert_profiled(&mut shell, &[worker]);
}

#[test]
fn fork_only_workers_are_skipped_with_a_note_and_refused_by_name() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(&mut rocm.host());
        host.ask("fork");
        let worker = host.child();
        skips(cycle(&host.id()).run().succeeds(), worker, "fork-only");
        cycle(&worker.to_string()).run().exits(1).stderr_has("Attach to its parent");
        assert_profiled_once(&mut host);
    }
}

#[test]
fn a_tree_with_nothing_to_attach_fails_with_the_advice() {
    let host = Host::start(Rocm::current().host().args(["--no-rocm", "--worker", ""]).env_remove("ROCP_TOOL_ATTACH"));
    let outcome = cycle(&host.id()).run().exits(1).stderr_has("Restart it with ROCP_TOOL_ATTACH=1");
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_failed_attach_among_good_ones_exits_3_and_the_rest_are_detached() {
    let mut host = Host::with(&["--worker", "ROCP_TEST_ATTACH_CODE=6", "--worker", ""]);
    let (bad, good) = (host.child(), host.child());
    let outcome = cycle(&host.id()).run().exits(3).stderr_has(&format!("cannot attach to PID {bad}"));
    assert!(!outcome.stdout.contains(&attach_success(bad)), "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    let expected = [host.pid(), good];
    assert_profiled(&mut host, &expected);
}

#[test]
fn a_failed_detach_among_good_ones_exits_3() {
    let mut host = Host::with(&["--no-rocm", "--worker", "ROCP_TEST_DETACH_CODE=6", "--worker", ""]);
    let (bad, good) = (host.child(), host.child());
    cycle(&host.id()).run().exits(3).stderr_has(&format!("cannot detach from PID {bad}"));
    assert_eq!(finished(&mut host, "detached"), [good]);
}

#[test]
fn a_tree_in_which_every_attach_fails_exits_1() {
    let host = Host::with(&["--no-rocm", "--worker", "", "--worker", ""]);
    let outcome = cycle(&host.id()).env("ROCP_TEST_ATTACH_CODE", "6").run().exits(1);
    assert_eq!(outcome.stderr.matches("cannot attach").count(), 2, "{outcome}");
}

#[test]
fn a_named_process_that_cannot_be_attached_is_a_failure_and_not_a_skip() {
    let (mut host, plain) = (Host::with(&[]), Host::with(&["--no-rocm"]));
    for other in [&plain.id(), "2147483647"] {
        cycle(&format!("{other},{}", host.id())).run().exits(3).stderr_has(&format!("cannot attach to PID {other}"));
    }
    let expected = [host.pid(); 2];
    assert_profiled(&mut host, &expected);
}

/// The tree of the shell that it was typed in holds rocinject itself.
#[test]
fn our_own_process_is_left_out_of_a_tree() {
    let script = format!(
        r#"mkfifo ready; exec 3<&0
        ROCP_TOOL_ATTACH=1 '{}' <&3 >ready & exec 4<ready; read -r _ <&4
        "$@" -p $$ -d 0 && read -r line <&4 && echo "$line""#,
        Rocm::current().path("bin/host")
    );
    let directory = TempDir::private();
    let command = rocinject(&["-t", &Rocm::current().test_tool()]);
    let mut shell = through_shell(&script, &command).current_dir(&directory).start();
    shell.expect("attach");
    let outcome = shell.finish().succeeds();
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}
