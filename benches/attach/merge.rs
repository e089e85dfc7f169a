//! `record --all-nodes` on simulated nodes, which send their events as fast as it takes them.

use std::os::unix::fs::symlink;

use crate::measure;
use crate::report::{Goal, judge, median};
use crate::support::{TempDir, fixture, rocinject};

const NODES: u32 = 128;
const RANKS: u32 = 8 * NODES;

pub fn nodes() {
    println!("{NODES} nodes of 8 ranks, with the trace formatted and thrown away");
    let version = concat!("-DVERSION=\"", env!("CARGO_PKG_VERSION"), "\"");
    let (directory, program) = (TempDir::private(), fixture("cc", "record/cluster.c", &[version, "-O2"]));
    for name in ["srun", "squeue", "scontrol"] {
        symlink(&program, directory.path(name)).unwrap();
    }
    symlink("/dev/null", directory.path("sink")).unwrap();
    let record = |events: u32, file: &str| {
        let mut command = rocinject(&["record", "--slurm-job", "7", "--all-nodes", "-d", "1s", "-o", file]);
        command.env("PATH", directory.path("")).env("NODES", NODES.to_string()).env("EVENTS", events.to_string());
        command.env("SLOW", "777").current_dir(&directory);
        command
    };
    let measure = |label: &str, events, file| {
        let run = |_| {
            let run = measure::run(&mut record(events, file));
            assert!(run.output.contains("Straggler: rank 777"), "{}", run.output);
            run.milliseconds
        };
        let time = median(label, &[0; 3].map(run), "ms");
        let memory = measure::peak_memory(&mut record(events, file));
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
