//! `record --all-nodes` on simulated nodes, which send their events as fast as it takes them.

use std::os::unix::fs::symlink;

use crate::measure;
use crate::report::{Goal, judge, median};
use crate::support::rocinject;

#[path = "../../tests/suite/record/simulated_job.rs"]
mod simulated_job;

use simulated_job::{Scenario, SimulatedJob};

const NODES: u32 = 128;
const RANKS: u32 = simulated_job::RANKS * NODES;

pub fn nodes() {
    println!("{NODES} nodes of 8 ranks, with the trace formatted and thrown away");
    let measure = |label: &str, events: u32, file| {
        let job = SimulatedJob::new(Scenario {
            nodes: NODES as usize,
            events: events.into(),
            slow_rank: Some(777),
            fault: None,
        });
        symlink("/dev/null", job.0.path("sink")).unwrap();
        let record = || job.reach(rocinject(&["record", "--slurm-job", "7", "--all-nodes", "-d", "1s", "-o", file]));
        let run = |_| {
            let run = measure::run(&mut record());
            assert!(run.output.contains("Straggler: rank 777"), "{}", run.output);
            run.milliseconds
        };
        let time = median(label, &[0; 3].map(run), "ms");
        let memory = measure::peak_memory(&mut record());
        judge("peak memory", memory, "MiB", Goal::None);
        (time, memory)
    };
    let (base, _) = measure("tables alone", 16_000, "/dev/null");
    let sizes = [1000, 4000, 16_000].map(|events| {
        let (time, memory) = measure(&format!("{} events", events * RANKS), events, "sink");
        let each = (time - base) * 1e6 / f64::from(events * RANKS);
        judge("each event, over the tables alone", each, "ns", Goal::None);
        (each, memory)
    });
    judge("time of an event, last size over the middle", sizes[2].0 / sizes[1].0, "x", Goal::AtMost(1.25));
    judge("memory, last size over the middle", sizes[2].1 / sizes[1].1, "x", Goal::AtMost(1.25));
}
