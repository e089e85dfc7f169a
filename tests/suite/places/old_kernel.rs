//! Linux 4.18 and strict container profiles, imitated by denying system calls.

use libc::{ENOSYS, EPERM, SYS_pidfd_open, SYS_process_vm_readv, SYS_process_vm_writev, SYS_rseq};

use super::{
    Attacher, TOOL, WITH_PTRACE, aimed_at, assert_untouched, build_confine, host, install, line, sh, staged, user,
};
use crate::support::{Host, Launch, Rocm, fixture};

/// `rseq` is the last call that 4.18 has.
const FIRST_NEWER: i64 = SYS_rseq + 1;

fn with_confine(body: impl FnOnce()) {
    staged(&["setpriv"], || {
        build_confine();
        body();
    });
}

/// Lets the newer calls that have a fallback fail, and kills a process that tries any other.
fn only_old_calls(errno: i32) -> String {
    let [pidfd, quota] = [SYS_pidfd_open, libc::SYS_quotactl_fd].map(|call| format!("{call}-{call}={errno}"));
    format!("/run/confine {pidfd} {quota} {FIRST_NEWER}-9999=kill --")
}

/// Takes every command through the current ROCm and 7.2, with a sent tool and with the stock one.
fn exercise(attacher: &str, launcher: &str) {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        install(&rocm);
        let mut target = host(launcher);
        attacher.reports("list", "attachable");
        attacher.captures(&format!("--all -t {TOOL} --send-tool"), &mut target);
        attacher.reports("attach --all", "attached");
        attacher.reports("detach --all", "detached");
        target.finish().succeeds();

        let mut target = host(launcher);
        sh("rm -rf /run/out && mkdir -m 1777 /run/out", &[]);
        let capture = "--all --kernel-trace -d 1 --output-directory /run/out -o run --collect /run/out/copy";
        assert_eq!(attacher.reports(capture, "detached")["files"][0]["path"], "/run/out/copy/run_results.db");
        target.finish().succeeds();
    }
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn no_command_needs_a_call_newer_than_4_18() {
    with_confine(|| {
        let old_kernel = format!("/run/confine {FIRST_NEWER}-9999={ENOSYS} --");
        let target = format!("{} {old_kernel}", user(1000));
        // A filter stands for the old kernel, and under a filter of its own rocinject cannot read the target's.
        let forced = "env ROCINJECT_FORCE=1";
        exercise(&format!("{forced} {}", only_old_calls(ENOSYS)), &target);
        exercise(&format!("{forced} {} {WITH_PTRACE} {}", user(2000), only_old_calls(ENOSYS)), &target);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn an_exit_is_noticed_without_pidfd_open() {
    with_confine(|| {
        install(&Rocm::current());
        // Old seccomp profiles give EPERM for a call that they do not know.
        for errno in [ENOSYS, EPERM] {
            let mut target = host("");
            let mut run = only_old_calls(errno).command(&aimed_at(&target)).start();
            run.expect_stdout("Press Enter");
            target.expect("attached");
            target.send("quit 0");
            run.wait().succeeds().stderr_has("exited while attached");
        }
    });
}

/// Before 5.1, ptrace shows such a thread's passing mask, which we would then make its own for good.
#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn an_old_kernel_lends_no_thread_that_waits_under_another_signal_mask() {
    staged(&["setarch"], || {
        install(&Rocm::v7_2());
        let program = fixture("cc", "places/suspended.c", &[]);
        let mut target = Host::start(line(&program).arg(Rocm::v7_2().register()).env("ROCP_TOOL_ATTACH", "1"));
        "setarch --uname-2.6".is_refused(&aimed_at(&target), "no_safe_thread", "idle");
        "".captures(&aimed_at(&target), &mut target);
    });
}

fn without_process_vm() -> String {
    format!("/run/confine {SYS_process_vm_readv}-{SYS_process_vm_writev}={EPERM} --")
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn ptrace_and_the_mem_file_do_without_process_vm_readv_and_writev() {
    with_confine(|| exercise(&without_process_vm(), ""));
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_sidecar_with_no_way_to_memory_is_told_of_the_filter() {
    with_confine(|| {
        install(&Rocm::current());
        let mut target = host(&user(1000));
        let sidecar = format!("{} {WITH_PTRACE}", user(2000));
        for call in [SYS_process_vm_readv, SYS_process_vm_writev] {
            let filtered = format!("{sidecar} /run/confine {call}-{call}={EPERM} --");
            filtered.is_refused(&aimed_at(&target), "ptrace_filtered", "process_vm_");
        }
        assert_untouched(&mut target);
    });
}
