//! Many captures leave a process as the first one did.

use std::process::Stdio;

use super::{TEST_TOOL, helpers};
use crate::agent::window::await_no_timer;
use crate::support::{Host, Rocm, Snapshot, rocinject, status_field};

fn cycles(rocm: &Rocm, count: usize) {
    let mut host = Host::start(&mut rocm.host());
    let mut command = rocinject(&["-p", &host.id(), "-t", &TEST_TOOL, "-d", "0"]);
    command.stdout(Stdio::null());
    let mut first = None;
    for cycle in 1..=count {
        let output = command.output().unwrap();
        assert!(output.status.success(), "cycle {cycle}: {output:?}");
        if cycle == 1 || cycle == count {
            await_no_timer(host.pid());
            assert_eq!(helpers(host.pid()).len(), 1);
            host.ping();
            let now = (Snapshot::of(host.pid()), status_field(host.pid(), "VmSize"));
            match &first {
                Some(first) => assert_eq!(&now, first),
                None => first = Some(now),
            }
        }
    }
    assert_eq!(["attached", "detached", "interrupted"].map(|line| host.lines(line).len()), [count, count, 0]);
    host.finish().succeeds();
}

#[test]
#[ignore = "slow"]
fn a_thousand_cycles_leave_nothing_behind() {
    cycles(&Rocm::current(), 1000);
}

#[test]
#[ignore = "slow"]
fn a_thousand_cycles_on_our_own_helper_leave_nothing_behind() {
    cycles(&Rocm::v7_2(), 1000);
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_thousand_cycles_leave_nothing_behind() {
    cycles(&Rocm::current(), 100_000);
}
