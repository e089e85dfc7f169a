//! What the attacher itself uses: CPU while it waits, and memory.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use crate::attachers::{Attacher, ROCM, Target};
use crate::measure::{interleaved, peak_memory};
use crate::report::{Goal, judge, median};
use crate::support::{Host, Launch, status_field, threads};

pub fn idle() {
    for attacher in Attacher::for_rocm() {
        println!("{}, during 2 s of a capture", attacher.name());
        let mut host = Host::with(&[]);
        let mut process = attacher.capture(&host, &ROCM.test_tool(), 2600).start();
        host.expect("attached");
        // The attacher has yet to see the call return, and to say so.
        sleep(Duration::from_millis(300));
        let read = || [switches(process.pid()), switches(host.pid()), cpu_milliseconds(process.pid())];
        let before = read();
        sleep(Duration::from_secs(2));
        let after = read();
        assert!(host.lines("detach").is_empty(), "the capture ended before the measurement");
        process.wait().succeeds();
        host.expect("detached");

        let goal = if attacher == Attacher::Rocinject { Goal::AtMost(0.0) } else { Goal::None };
        judge("its context switches", after[0] - before[0], "", goal);
        judge("the target's context switches", after[1] - before[1], "", goal);
        judge("its CPU time", after[2] - before[2], "ms", goal);
    }
}

fn switches(pid: u32) -> f64 {
    let kinds = ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"];
    let counts = threads(pid).into_iter().flat_map(|thread| kinds.map(|kind| status_field(thread.tid, kind)));
    counts.map(|count| count.unwrap().parse::<f64>().unwrap()).sum()
}

/// A thread that spins on a core of its own is never switched out, so switches alone prove nothing.
fn cpu_milliseconds(pid: u32) -> f64 {
    const MILLISECONDS_PER_TICK: f64 = 10.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() * MILLISECONDS_PER_TICK
}

pub fn memory() {
    println!("Peak resident memory for one fresh target");
    let attachers = Attacher::all();
    let samples = interleaved(3, &attachers, |&attacher| peak_memory(&mut Target::with(&[]).cycle(attacher)));
    let medians = attachers.iter().zip(&samples).map(|(attacher, samples)| median(attacher.name(), samples, "MiB"));
    judge("rocinject", medians.collect::<Vec<_>>()[0], "MiB", Goal::Under(1.0));
}
