//! A target with a seccomp filter of its own, and an attacher that may not read it.

use super::{Attacher, TOOL, build_confine, host, install, line, only_object, sh, staged};
use crate::record::{OFFSET, SCALE, assert_counts, recording, stop};
use crate::support::{Host, Launch, Rocm, Snapshot};

const BLIND: &str = "setpriv --bounding-set -sys_admin";

/// The words that launch a program which dies of system call `number`, with `/dev/shm` mounted so.
fn dying_of(number: i64, shared_memory: &str) -> String {
    install(&Rocm::current());
    build_confine();
    sh("mount -t tmpfs -o \"$1\" none /dev/shm", &[shared_memory]);
    format!("/run/confine {number}-{number}=kill --")
}

/// How many different files it has mapped whose paths hold `part`.
fn mapped(host: &Host, part: &str) -> usize {
    let maps = Snapshot::of(host.pid()).maps;
    let paths = maps.iter().filter_map(|mapping| Some(&mapping[mapping.find(part)?..]));
    paths.collect::<std::collections::BTreeSet<_>>().len()
}

#[test]
fn one_that_would_die_of_a_memfd_gets_the_agent_and_a_tool_as_unnamed_files() {
    staged(&["setpriv"], || {
        for (shared_memory, place) in [("exec", "/dev/shm/#"), ("noexec", "/tmp/#"), ("ro", "/tmp/#")] {
            let mut host = host(&dying_of(libc::SYS_memfd_create, shared_memory));
            for _ in 0..2 {
                BLIND.captures(&format!("-p {} -t {TOOL} --send-tool", host.pid()), &mut host);
            }
            BLIND.reports(&format!("attach -p {} -t {TOOL} --send-tool -d 1", host.pid()), "attached");
            host.expect("detached");
            assert_eq!((mapped(&host, place), sh("ls -A /dev/shm", &[])), (2, String::new()));
            host.finish().succeeds();
        }
    });
}

#[test]
fn such_a_job_is_recorded() {
    staged(&["setpriv"], || {
        let launcher = dying_of(libc::SYS_memfd_create, "exec");
        let mut job = Host::start(&mut line(&format!("{launcher} /run/rocm/bin/job")));
        let recorder = recording(&mut BLIND.command(&format!("record -p {} --json -o /dev/null", job.pid())));
        job.ask("work 3");
        assert_counts(&only_object(&stop(recorder).succeeds()), "kernels", &[(SCALE, 3), (OFFSET, 6)]);
        job.finish().succeeds();
    });
}

#[test]
fn with_no_room_for_a_file_both_go_as_memfds() {
    staged(&["setpriv"], || {
        for shared_memory in ["size=4k", "nr_inodes=1"] {
            let mut host = host(&dying_of(libc::SYS_reboot, shared_memory));
            let descriptors = Snapshot::of(host.pid()).fds.len();
            BLIND.captures(&format!("-p {} -t {TOOL} --send-tool", host.pid()), &mut host);
            assert_eq!((mapped(&host, "/memfd:"), Snapshot::of(host.pid()).fds.len()), (2, descriptors + 2));
            host.finish().succeeds();
        }
    });
}

#[test]
fn a_tool_is_not_sent_where_the_filter_is_known_to_kill() {
    staged(&["setpriv"], || {
        let mut host = host(&dying_of(libc::SYS_memfd_create, "exec"));
        let arguments = format!("-p {} -t {TOOL}", host.pid());
        "".command(&format!("{arguments} -d 0 --send-tool")).run().exits(1).stderr_has("filter would kill it");
        "".captures(&arguments, &mut host);
        host.finish().succeeds();
    });
}
