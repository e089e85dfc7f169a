//! The stock tool takes no room that the job does not have.

use std::fs::{self, File};

use super::{busy, ended, everything_in};
use crate::capture::{capture, contained, files_of, listed, on, only};
use crate::support::{Host, Launch, Rocm, Snapshot, command, in_pid_namespace, status_field};

const MIB: u64 = 1 << 20;

fn limit(host: &Host, option: &str) {
    command("prlimit").args([&format!("--pid={}", host.pid()), option]).run().succeeds();
}

fn leave_address_space(host: &Host, bytes: u64) {
    let size: u64 = status_field(host.pid(), "VmSize").unwrap().trim_end_matches(" kB").parse().unwrap();
    limit(host, &format!("--as={}:", size * 1024 + bytes));
}

/// Stands for records that the tool has spilled.
fn spill(host: &Host, bytes: u64) {
    let directory = fs::read_dir(format!("/proc/{}/cwd", host.pid())).unwrap().map(|entry| entry.unwrap().path());
    let mut directory = directory.filter(|path| path.join(".rocprofv3").is_dir());
    File::create(directory.next().unwrap().join(".rocprofv3/1-2-more.dat")).unwrap().set_len(bytes).unwrap();
}

#[test]
fn too_little_address_space_is_refused_until_the_limit_is_lifted() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(&mut rocm.host());
        let before = Snapshot::of(host.pid()).maps;
        for left in [1, 12, 20, 44, 100] {
            leave_address_space(&host, left * MIB);
            for arguments in ["", "--dry-run"] {
                let refusal = capture(&host, arguments).run().exits(1).stderr_has("ulimit -v");
                assert_eq!(only(&refusal)["cause"], "no_room");
            }
        }
        assert_eq!(Snapshot::of(host.pid()).maps, before);
        limit(&host, "--as=unlimited:");
        assert_eq!(files_of(&mut capture(&host, "")).len(), 1);
        host.finish().succeeds();
    }
}

#[test]
fn a_forced_attach_that_runs_out_of_address_space_can_be_repeated() {
    for (rocm, left) in [(Rocm::current(), 4), (Rocm::current(), 10), (Rocm::v7_2(), 10), (Rocm::v7_2(), 18)] {
        let mut host = Host::start(&mut rocm.host());
        leave_address_space(&host, left * MIB);
        capture(&host, "--force").run().exits(1);
        limit(&host, "--as=unlimited:");
        assert_eq!(files_of(&mut capture(&host, "")).len(), 1);
        host.finish().succeeds();
    }
}

#[test]
fn a_capture_ends_before_its_records_outgrow_the_jobs_memory() {
    let mut host = busy(&Rocm::current(), &[]);
    leave_address_space(&host, 400 * MIB);
    on(&host, "attach --kernel-trace -o x").run().succeeds();
    spill(&host, 60 * MIB);
    ended(&host);
    on(&host, "detach").run().succeeds().stderr_has("ended early").stderr_has("its memory");
    host.finish().succeeds();
    assert_eq!(everything_in(&host.directory), ["x_results.db"]);
}

#[test]
fn a_capture_ends_before_its_records_fill_the_disk() {
    in_pid_namespace(|| {
        let mut host = contained("mount -t tmpfs -o size=32m none /mnt; cd /mnt", &[]);
        on(&host, "attach --kernel-trace --output-directory /mnt").run().succeeds();
        spill(&host, 9 * MIB);
        ended(&host);
        let detached = on(&host, "detach --json").run().succeeds().stderr_has("the free disk space");
        assert_eq!(listed(&only(&detached)).len(), 1);
        host.finish().succeeds();
    });
}
