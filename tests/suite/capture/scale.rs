//! Many targets and many files, with few descriptors.

use std::fs;

use super::{after, contained, listed, on, only};
use crate::command::forest;
use crate::support::{DEADLINE, Host, Launch, TempDir, in_pid_namespace, rocinject, status_field, wait_until};

const FEW: &str = "ulimit -n 64";

#[test]
#[ignore = "slow"]
fn a_thousand_targets_are_captured_and_collected() {
    let (forest, ours) = (forest(1000), TempDir::shared());
    let mut capture = on(&forest, "--json -d 0 --kernel-trace --force --output-directory out --collect");
    let reports = after(FEW, capture.arg(&*ours)).start().wait_within(5 * DEADLINE).succeeds().json();
    let captured = reports.iter().filter(|report| report["outcome"] == "detached");
    assert_eq!(captured.flat_map(listed).count(), 1000);
    assert_eq!(ours.files().len(), 1000);
}

#[test]
#[ignore = "slow"]
fn ten_thousand_files_are_listed_and_collected() {
    in_pid_namespace(|| {
        // In memory, since each copy waits for its disk.
        let (host, ours) = (contained("mount -t tmpfs none $PWD; cd $PWD", &[]), TempDir::shared());
        on(&host, "attach --kernel-trace -o x").run().succeeds();
        for index in 0..9999 {
            let directory = format!("/proc/{}/cwd/x_{}{}", host.pid(), index % 200, "/deep".repeat(index % 12));
            fs::create_dir_all(&directory).unwrap();
            fs::write(format!("{directory}/{index}"), index.to_string()).unwrap();
        }
        let setup = format!("{FEW}; mount -t tmpfs none {}", ours.display());
        let mut detach = after(&setup, on(&host, "detach --json --collect").arg(&*ours));
        assert_eq!(listed(&only(&detach.run().succeeds())).len(), 10_000);
        crate::support::command("umount").arg(&*ours).run().succeeds();
    });
}

#[test]
#[ignore = "slow"]
fn each_of_a_hundred_containers_has_its_files_collected() {
    in_pid_namespace(|| {
        let hosts: Vec<Host> = (0..100).map(|_| contained("mount -t tmpfs none $PWD; cd $PWD", &[])).collect();
        let ours = TempDir::shared();
        after(FEW, rocinject(&["--all", "-d", "0", "--kernel-trace", "--collect"]).arg(&*ours)).run().succeeds();
        assert_eq!(ours.files().len(), hosts.len());
    });
}

#[test]
#[ignore = "slow"]
fn a_target_takes_only_a_few_kibibytes() {
    let forest = forest(1000);
    let mut run = after(FEW, &on(&forest, "--kernel-trace --start-at 2499-01-01T00:00:00Z")).start();
    run.expect_stdout("Waiting until");
    let peak = status_field(run.pid(), "VmHWM").unwrap();
    assert!(peak.trim_end_matches(" kB").parse::<u64>().unwrap() < 12_000, "{peak}");
    run.signal(libc::SIGINT);
    run.wait().exits(1);
}

/// Most targets have no descriptor, so the run wakes again and again to look at them.
#[test]
#[ignore = "slow"]
fn memory_does_not_grow_while_the_window_is_open() {
    let forest = forest(300);
    let mut run = after(FEW, &on(&forest, "--kernel-trace --force")).start();
    run.expect_stdout("Press Enter");
    let number = |name| status_field(run.pid(), name).unwrap().trim_end_matches(" kB").parse::<u64>().unwrap();
    let size_after = |wakes| {
        let until = number("voluntary_ctxt_switches") + wakes;
        wait_until("it has woken", || number("voluntary_ctxt_switches") >= until);
        number("RssAnon")
    };
    assert_eq!(size_after(3), size_after(10));
    run.finish().succeeds();
}
