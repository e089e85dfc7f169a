//! The kernel gives one error for all of these. Each must get its own diagnosis.

use libc::{EPERM, SYS_ptrace};

use super::{Attacher, TOOL, WITH_PTRACE, aimed_at, assert_untouched, build_confine, host, install, sh, staged, user};
use crate::support::{Host, Rocm, command};

/// Checks the diagnosis that `attacher` gets, and then that the remedy, `entitled`, works.
#[track_caller]
fn assert_diagnosis(mut target: Host, attacher: &str, cause: &str, words: &str, entitled: &str) {
    attacher.is_refused(&aimed_at(&target), cause, words);
    assert_eq!(attacher.reports("list", "refused")["cause"], cause);
    assert_untouched(&mut target);
    entitled.captures(&aimed_at(&target), &mut target);
}

fn with_rocm(body: impl FnOnce()) {
    staged(&["setpriv"], || {
        install(&Rocm::current());
        body();
    });
}

fn tracer(id: u32) -> String {
    format!("{} {WITH_PTRACE}", user(id))
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn root_without_the_capability() {
    with_rocm(|| {
        let root = "setpriv --bounding-set -sys_ptrace";
        assert_diagnosis(host(&user(1000)), root, "capability_missing", "--cap-add SYS_PTRACE", "");
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_target_with_capabilities_that_we_lack() {
    with_rocm(|| {
        let target = host(&format!("{} --inh-caps +ipc_lock --ambient-caps +ipc_lock", user(1000)));
        assert_diagnosis(target, &user(1000), "capability_missing", "capabilities that we lack", &tracer(1000));
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_capability_lost_at_exec() {
    with_rocm(|| {
        let granted = format!("{} --inh-caps +sys_ptrace", user(2000));
        assert_diagnosis(host(&user(1000)), &granted, "capability_lost", "runAsUser: 0", &tracer(2000));
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn another_uid() {
    with_rocm(|| assert_diagnosis(host(&user(1000)), &user(2000), "uid_mismatch", "as uid 1000", &tracer(2000)));
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn another_gid() {
    with_rocm(|| {
        let attacher = "setpriv --reuid 1000 --regid 2000 --groups 1000";
        assert_diagnosis(host(&user(1000)), attacher, "gid_mismatch", "with gid 1000", &tracer(2000));
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_target_that_is_not_dumpable() {
    with_rocm(|| {
        // A program that its user cannot read is not dumpable. `env` is that user already.
        sh("chmod 711 /run/rocm/bin/host", &[]);
        let target = host(&format!("{} env", user(1000)));
        assert_diagnosis(target, &user(1000), "not_dumpable", "PR_SET_DUMPABLE", &tracer(1000));
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn ptrace_blocked_by_seccomp() {
    with_rocm(|| {
        build_confine();
        let filtered = format!("/run/confine {SYS_ptrace}-{SYS_ptrace}={EPERM} --");
        assert_diagnosis(host(""), &filtered, "ptrace_filtered", "seccomp", "/run/confine --");
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_pid_from_a_namespace_below_ours() {
    with_rocm(|| {
        let script = "echo 4999 >/proc/sys/kernel/ns_last_pid; ROCP_TOOL_ATTACH=1 /run/rocm/bin/host; exit";
        let mut target =
            Host::start(command("unshare").args(["--pid", "--kill-child", "--mount-proc", "sh", "-c", script]));
        let listed = "".reports("list", "attachable");
        assert_eq!(listed["inner_pid"], 5000);
        "".is_refused("-p 5000", "pid_namespace", &format!("PID {} has that number", listed["pid"]));
        assert_untouched(&mut target);
        "".captures(&format!("-p {} -t {TOOL}", listed["pid"]), &mut target);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn an_inner_pid_that_some_other_process_has_here() {
    with_rocm(|| {
        let mut target = host("unshare --pid --kill-child --mount-proc");
        let hint = format!("PID {} has that number", "".reports("list", "attachable")["pid"]);
        "".is_refused("-p 1 --attach-children no", "not_rocm", &hint);
        assert_untouched(&mut target);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_pid_from_the_host_given_inside_a_container() {
    with_rocm(|| {
        let target = host("");
        let inside = "unshare --pid --kill-child --mount-proc";
        inside.is_refused(&aimed_at(&target), "no_such_process", "a PID from the host");
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn no_proc() {
    with_rocm(|| {
        let mut target = host("");
        let bare = "unshare --mount sh /run/hide-proc";
        std::fs::write("/run/hide-proc", "mount -t tmpfs none /proc && exec \"$@\"").unwrap();
        bare.is_refused(&aimed_at(&target), "no_proc", "mount -t proc");
        assert_untouched(&mut target);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn the_proc_of_a_namespace_above_or_below_ours() {
    with_rocm(|| {
        let mut target = host("unshare --pid --kill-child --mount-proc");
        let pid = "".reports("list", "attachable")["pid"].clone();
        for entered in ["--pid", "--mount"] {
            format!("nsenter --target {pid} {entered}").is_refused("-p 1", "foreign_proc", "another PID namespace");
        }
        assert_untouched(&mut target);
        format!("nsenter --target {pid} --pid --mount").captures(&format!("-p 1 -t {TOOL}"), &mut target);
    });
}
