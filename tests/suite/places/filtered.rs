//! A target with a seccomp filter, and an attacher that may not read it.

use super::{Attacher, TOOL, assert_untouched, build_confine, host, install, line, only_object, sh, staged};
use crate::record::{OFFSET, SCALE, assert_counts, recording, stop};
use crate::support::{Host, Rocm, Snapshot};

const BLIND: &str = "setpriv --bounding-set -sys_admin";
/// Starts what follows as the first process of a container.
const CONTAINED: &str = "unshare --pid --fork --kill-child --mount-proc";

/// The words that launch a program which dies of these system calls.
fn dying_of(numbers: &[i64]) -> String {
    if !std::path::Path::new("/run/confine").exists() {
        install(&Rocm::current());
        build_confine();
    }
    let rules: Vec<_> = numbers.iter().map(|number| format!("{number}-{number}=kill")).collect();
    format!("/run/confine {} --", rules.join(" "))
}

fn mount_shared_memory(options: &str) {
    sh("mount -t tmpfs -o \"$1\" none /dev/shm", &[options]);
}

/// How many different files it has mapped whose paths hold `part`.
fn mapped(pid: u32, part: &str) -> usize {
    let maps = Snapshot::of(pid).maps;
    let paths = maps.iter().filter_map(|mapping| Some(&mapping[mapping.find(part)?..]));
    paths.collect::<std::collections::BTreeSet<_>>().len()
}

/// The one child of a host that is `unshare`.
fn first_process(container: &Host) -> u32 {
    std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", container.pid())).unwrap().trim().parse().unwrap()
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn the_sdk_is_refused_under_a_filter_of_the_jobs_own() {
    staged(&["setpriv"], || {
        let mut host = host(&dying_of(&[libc::SYS_fallocate]));
        BLIND.is_refused(&format!("-p {} -t {TOOL}", host.pid()), "seccomp_filter", "we may not read");
        assert_untouched(&mut host);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn with_force_it_gets_the_agent_and_a_tool_as_temporary_files() {
    staged(&["setpriv"], || {
        let places = [("exec", "/dev/shm/"), ("noexec", "/tmp/"), ("size=4k", "/tmp/"), ("nr_inodes=1", "/tmp/")];
        for (shared_memory, place) in places {
            mount_shared_memory(shared_memory);
            let mut host = host(&dying_of(&[libc::SYS_memfd_create]));
            let descriptors = Snapshot::of(host.pid()).fds.len();
            for _ in 0..2 {
                BLIND.captures(&format!("-p {} -t {TOOL} --send-tool --force", host.pid()), &mut host);
            }
            assert_eq!((mapped(host.pid(), place), Snapshot::of(host.pid()).fds.len()), (2, descriptors + 2));
            assert_eq!(sh("ls -A /dev/shm", &[]), "");
            host.finish().succeeds();
        }
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_containers_filter_needs_no_force_and_sees_no_memfd() {
    staged(&["setpriv"], || {
        mount_shared_memory("noexec");
        let mut container = host(&format!("{CONTAINED} {}", dying_of(&[libc::SYS_memfd_create])));
        let pid = first_process(&container);
        BLIND.captures(&format!("-p {pid} -t {TOOL}"), &mut container);
        assert_eq!(mapped(pid, "/tmp/"), 1);
        container.finish().succeeds();
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn with_no_directory_for_code_a_memfd_needs_force() {
    staged(&["setpriv"], || {
        let launcher = format!("{CONTAINED} {} {}", dying_of(&[libc::SYS_reboot]), super::user(1000));
        sh("for place in /dev/shm /tmp /var/tmp; do mount -t tmpfs -o noexec none $place; done", &[]);
        let mut container = host(&launcher);
        let pid = first_process(&container);
        BLIND.is_refused(&format!("-p {pid} -t {TOOL}"), "seccomp_filter", "could kill it for making a memfd");
        BLIND.captures(&format!("-p {pid} -t {TOOL} --force"), &mut container);
        assert_eq!(mapped(pid, "/memfd:"), 1);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_job_with_a_filter_of_its_own_is_recorded_with_no_unusual_call() {
    staged(&["setpriv"], || {
        mount_shared_memory("size=4k");
        let unusual =
            [libc::SYS_memfd_create, libc::SYS_tgkill, libc::SYS_unlink, libc::SYS_membarrier, libc::SYS_ftruncate];
        let mut job = Host::start(&mut line(&format!("{} /run/rocm/bin/job", dying_of(&unusual))));
        let recorder = recording(&mut BLIND.command(&format!("record -p {} --json -o /dev/null", job.pid())));
        job.ask("work 3");
        assert_counts(&only_object(&stop(recorder).succeeds()), "kernels", &[(SCALE, 3), (OFFSET, 6)]);
        job.finish().succeeds();
    });
}
