//! PID namespaces, in which selecting every process finds only the test's own.

use std::process::Command;
use std::sync::LazyLock;

use super::product::{NESTED, RELEASE};
use super::{DEADLINE, Launch, SKIPPED, command, is_root, print_uncaptured, skip, test_name};

/// A shell that runs `script` as PID 1 of a new PID namespace with its own `/proc`; further
/// arguments become `$1` and so on. Gives `None`, having skipped the test, where that is denied.
#[track_caller]
pub fn pid_namespace_shell(script: &str) -> Option<Command> {
    let probe = unshared("true").output();
    if !probe.as_ref().is_ok_and(|probe| probe.status.success()) {
        skip(&format!("cannot make a PID namespace: {probe:?}"));
        return None;
    }
    Some(unshared(script))
}

fn unshared(script: &str) -> Command {
    let mut unshare = command("unshare");
    if !is_root() {
        unshare.arg("--map-root-user");
    }
    unshare.args(["--pid", "--mount-proc", "--kill-child", "sh", "-c", script, "sh"]);
    unshare
}

/// Runs `body` in a new PID namespace, by running the current test again in there. It must
/// therefore be the test's only statement.
#[track_caller]
pub fn in_pid_namespace(body: impl FnOnce()) {
    if std::env::var_os(NESTED).is_some() {
        return body();
    }
    // The `exit` keeps the shell there as PID 1, to reap orphans.
    let Some(mut shell) = pid_namespace_shell(r#""$@"; exit $?"#) else {
        return;
    };
    LazyLock::force(&RELEASE);
    let outcome = shell
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &test_name(), "--include-ignored", "--color=never"])
        .env(NESTED, "1")
        .start()
        // Longer than the inner deadline, so that the inner failure is the one reported.
        .wait_within(10 * DEADLINE)
        .succeeds()
        .stdout_has(" 1 passed");
    outcome.stderr.lines().filter(|line| line.starts_with(SKIPPED)).for_each(print_uncaptured);
}
