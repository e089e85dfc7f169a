//! What the recorder adds to one of the cheapest calls of real HIP.

use std::process::Command;

use crate::report::{Goal, judge, median};
use crate::support::{Host, Launch, PackagedHip, command, rocinject, threads, wait_until};

const CALLS: u64 = 100_000;
/// The machine's speed drifts, so the states take turns, in one process.
const ROUNDS: usize = 9;

/// The least CPU time of one call in a few batches, in nanoseconds.
fn cost(job: &mut Host, threads: u64) -> f64 {
    let batch = |_| {
        job.ask(&format!("calls {CALLS} {threads}"));
        job.expect("called").field::<f64>("cpu_ns") / (CALLS * threads) as f64
    };
    (0..5).map(batch).fold(f64::INFINITY, f64::min)
}

fn at(job: &Host, arguments: &[&str]) -> Command {
    let mut rocinject = rocinject(arguments);
    rocinject.args(["--attach-children=0", "-p", &job.id()]);
    rocinject
}

/// One call with an empty hook, in a kept ring, and with a reader.
fn round(job: &mut Host, thread_count: u64) -> [f64; 3] {
    let wait_for_the_end = |job: &Host| wait_until("the recorder's thread has ended", || threads(job.pid()).len() == 1);
    job.ask("tracer empty");
    let empty = cost(job, thread_count);
    job.ask("tracer off");

    at(job, &["record", "--keep"]).run().succeeds();
    let kept = cost(job, thread_count);
    at(job, &["detach"]).run().succeeds();
    wait_for_the_end(job);

    let mut reader = at(job, &["record", "--json", "-o", "/dev/null"]).start();
    reader.expect_stderr("rocinject: recording ");
    let read = cost(job, thread_count);
    reader.signal(libc::SIGINT);
    let report = reader.wait().succeeds().json().remove(0);
    assert_eq!(report["events"].as_u64().unwrap() + report["dropped"].as_u64().unwrap(), 5 * CALLS * thread_count);
    wait_for_the_end(job);
    [empty, kept, read]
}

pub fn call() {
    for hip in PackagedHip::ALL {
        let Some(program) = hip.program() else { continue };
        let mut recorded = Host::start(&mut command(&program));
        for thread_count in [1, 4] {
            let rounds = [(); ROUNDS].map(|()| round(&mut recorded, thread_count));
            let label = |state| format!("{hip:?}, {thread_count} thread(s), {state}");
            let empty = median(&label("an empty hook"), &rounds.map(|costs| costs[0]), "ns");
            for (index, state) in [(1, "a kept ring"), (2, "a reader")] {
                let ours = median(&label(state), &rounds.map(|costs| costs[index]), "ns");
                judge("more for each call", ours - empty, "ns", Goal::AtMost(50.0));
            }
        }

        let mut launch = rocinject(&["launch", "--", &program]);
        let launched = Host::start(launch.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")));
        let mut jobs = [Host::start(&mut command(&program)), recorded, launched];
        let rounds = [(); 3 * ROUNDS].map(|()| jobs.each_mut().map(|job| cost(job, 1)));
        let untouched = median(&format!("{hip:?}, untouched"), &rounds.map(|costs| costs[0]), "ns");
        for (index, state) in [(1, "after a window"), (2, "after launch")] {
            let ours = median(&format!("{hip:?}, {state}"), &rounds.map(|costs| costs[index]), "ns");
            judge("over untouched", ours / untouched, "x", Goal::AtMost(1.02));
        }
    }
}
