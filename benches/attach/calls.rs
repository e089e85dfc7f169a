//! What an attach looks like from inside the target.

use std::fs;

use crate::attachers::{Attacher, ROCM};
use crate::measure::{self, interleaved};
use crate::report::{Goal, judge, median};
use crate::support::{Host, Rocm, wait_until};

const RANKS: usize = 64;

/// When one run of the test tool's attach began and ended, in milliseconds.
struct Call {
    start: f64,
    end: f64,
}

/// Waits until the tool in process `pid` has been attached and detached once more.
fn next_call(host: &mut Host, pid: u32) -> Call {
    let mut time = |event| host.expect(&format!("{event} pid={pid}")).field::<f64>("time") / 1e6;
    let [start, end, _] = ["attach", "attached", "detached"].map(&mut time);
    Call { start, end }
}

pub fn ranks() {
    println!("{RANKS} fresh ranks, each with a 100 ms attach call");
    job("rocinject", Attacher::Rocinject, &ROCM, 5);
    job("rocinject on ROCm 7.2", Attacher::Rocinject, &Rocm::v7_2(), 5);
    // Once, since it takes the ranks one after another.
    Attacher::for_rocm().into_iter().skip(1).for_each(|attacher| job(attacher.name(), attacher, &ROCM, 1));
}

fn job(label: &str, attacher: Attacher, rocm: &Rocm, rounds: usize) {
    let (mut totals, mut lengths, mut spreads) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rounds {
        let workers = ["--worker", ""].repeat(RANKS - 1);
        let mut host = Host::start(rocm.host().args(workers).env("ROCP_TEST_ATTACH", "sleep:100"));
        let mut pids = vec![host.pid()];
        pids.extend((1..RANKS).map(|_| host.child()));
        totals.push(measure::run(&mut attacher.capture(&host, &rocm.test_tool(), 0)).milliseconds);
        let mut calls: Vec<_> = pids.into_iter().map(|pid| next_call(&mut host, pid)).collect();
        calls.sort_by(|one, other| one.start.total_cmp(&other.start));
        spreads.push(calls[RANKS - 1].start - calls[0].start);
        lengths.extend(calls.iter().map(|call| call.end - call.start));
    }
    let total = median(&format!("{label}, whole command"), &totals, "ms");
    median("  first start to last start", &spreads, "ms");
    let one = median("  one call", &lengths, "ms");
    let goal = if attacher == Attacher::Rocinject { Goal::AtMost(2.0) } else { Goal::None };
    judge("whole command over one call", total / one, "x", goal);
}

pub fn system_calls() {
    println!("An attach call that makes 200,000 system calls, by its own clock");
    let mut host = Host::start(ROCM.host().env("ROCP_TEST_ATTACH", "syscalls:200000"));
    let (pid, tool) = (host.pid(), ROCM.test_tool());
    let samples = interleaved(15, &[false, true], |&is_injected| {
        if is_injected {
            measure::run(&mut Attacher::Rocinject.capture(&host, &tool, 0));
        } else {
            host.ask(&format!("attach {tool}"));
            host.ask("detach");
        }
        let call = next_call(&mut host, pid);
        call.end - call.start
    });
    let untraced = median("called by the target itself", &samples[0], "ms");
    judge("over untraced", median("called by rocinject", &samples[1], "ms") / untraced, "x", Goal::AtMost(1.1));
}

pub fn held_thread() {
    println!("How long an application thread is held on ROCm 7.2, as rocinject -v reports it");
    let rocm = Rocm::v7_2();
    let waits =
        [("in read", libc::SYS_read, None), ("in a timed sleep", libc::SYS_clock_nanosleep, Some("sleep 3600"))];
    let samples = interleaved(21, &waits, |&(_, number, request)| {
        let mut host = Host::start(&mut rocm.host());
        let pid = host.pid();
        if let Some(request) = request {
            host.send(request);
        }
        let current_call = || fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap();
        wait_until("the host waits", || current_call().starts_with(&format!("{number} ")));
        let output = measure::run(Attacher::Rocinject.capture(&host, &rocm.test_tool(), 0).arg("-v")).output;
        next_call(&mut host, pid);
        let rest = output.split_once(&format!("borrowed thread {pid} for ")).expect("-v tells of the borrowing").1;
        rest.split_once(" us").unwrap().0.parse::<f64>().unwrap() / 1e3
    });
    for ((label, ..), samples) in waits.iter().zip(&samples) {
        judge("held", median(&format!("a thread {label}"), samples, "ms"), "ms", Goal::Under(0.5));
    }
}
