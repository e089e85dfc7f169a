//! `--all-nodes` against simulated nodes: many of them, with wrong clocks, or sending what they should not.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use rocinject_cli::protocol::ARRIVED;
use rocinject_profile::model::{Item, Warning};
use rocinject_profile::trace::reader;

use super::simulated_job::{Fault, Scenario, SimulatedJob};
use super::trace::{events, named};
use crate::support::{Launch, Outcome, TempDir, binary, command, in_pid_namespace, rocinject};

const RECORD: &str = "record --slurm-job 7 --all-nodes -d 1s";

impl SimulatedJob {
    fn small(nodes: usize, fault: Option<Fault>) -> Self {
        Self::new(Scenario { nodes, events: 50, slow_rank: None, fault })
    }

    fn command(&self, arguments: &str) -> Command {
        self.reach(rocinject(&arguments.split(' ').collect::<Vec<_>>()))
    }

    fn record(&self, options: &str) -> Outcome {
        self.command(&format!("{RECORD} {options}")).run()
    }
}

#[test]
fn one_rank_in_1024_is_named_and_the_tables_stay_short() {
    let ran = SimulatedJob::new(Scenario { nodes: 128, events: 5000, slow_rank: Some(777), fault: None })
        .record("-o /dev/null")
        .succeeds();
    let ran = ran.stderr_has("recording 1024 processes on 128 of 128 nodes").stdout_has("and 1014 more");
    let ran = ran.stdout_has("rank 777  40.0 ms  500 us  100 us  kernel_3\n").stdout_has("n127, was 12");
    assert!(ran.stdout.starts_with("Straggler: rank 777 (PID 101 on n97)"), "{ran}");
    assert!(ran.stdout.lines().count() < 40, "{ran}");
    assert_eq!(ran.stdout.matches("\nrank ").count(), 1, "{ran}");
}

#[test]
fn ranks_whose_clocks_differ_by_seconds_line_up_in_the_trace() {
    let simulation = SimulatedJob::small(4, None);
    let ran = simulation.record("-o trace.json").succeeds().stdout_has("No straggler");
    let events = events(&fs::read_to_string(simulation.0.path("trace.json")).unwrap());
    let first = named(&events, "kernel_0");
    let starts: BTreeMap<_, _> = first.iter().map(|event| (event["pid"].as_u64(), event["ts"].as_f64())).collect();
    // The nodes have the same PIDs, and each began at the time that it was given.
    assert_eq!(starts.into_values().collect::<Vec<_>>(), [Some(400_000.0); 32], "{ran}");

    let clocks = ran.stdout.lines().find(|line| line.starts_with("Clocks")).unwrap();
    let words: Vec<_> = clocks.split([' ', ',']).collect();
    let amount = |after: &str| {
        let at = words.iter().position(|word| *word == after).unwrap();
        let unit = ["s", "ms", "us", "ns"].iter().position(|unit| *unit == words[at + 2].trim_end_matches('.'));
        words[at + 1].parse::<f64>().unwrap() / 1000f64.powi(unit.unwrap() as i32)
    };
    // It is shown to three digits.
    assert!((amount("was") - 3.0).abs() <= amount("within") + 0.011 && clocks.ends_with("ahead."), "{ran}");
}

#[test]
fn memory_does_not_grow_with_the_events() {
    // The spans alone would take twice the limit.
    let simulation = SimulatedJob::new(Scenario { nodes: 2, events: 80_000, ..Scenario::default() });
    std::os::unix::fs::symlink("/dev/null", simulation.0.path("sink")).unwrap();
    let mut limited = command("prlimit");
    limited.arg("--data=40000000").arg(binary()).args(RECORD.split(' ')).args(["-o", "sink"]);
    simulation.reach(limited).run().succeeds().stdout_has("Wrote sink").stdout_has("80000");
}

#[test]
fn a_node_that_sends_nonsense_costs_only_its_own_ranks() {
    for (fault, words) in [(Fault::Cut, "its step ended early"), (Fault::Huge, "what it sent is damaged")] {
        let simulation = SimulatedJob::small(3, Some(fault));
        let ran = simulation.record("-o trace.json").exits(3);
        let ran = ran.stderr_has(&format!("error: node n1: {words}"));
        assert_eq!(
            ["n0", "n1", "n2"].map(|node| ran.stdout.matches(&format!(" {node}  ")).count()),
            [8, 0, 8],
            "{ran}"
        );
        assert!(named(&events(&fs::read_to_string(simulation.0.path("trace.json")).unwrap()), "kernel_0").len() >= 16);
    }
    let simulation = SimulatedJob::small(2, Some(Fault::Cut));
    let (trace, mut items) = (simulation.record("-o -").exits(3).stdout, Vec::new());
    reader::read(&mut trace.as_bytes(), &mut items).unwrap();
    let is_cut = |item: &&Item| matches!(item, Item::End(end) if end.warnings == [Warning::TraceCutShort]);
    assert_eq!(items.iter().filter(is_cut).count(), 8);

    for seed in 0..40 {
        let ran = SimulatedJob::small(2, Some(Fault::Noise { seed })).record("-o -");
        assert!(
            matches!(ran.status.code(), Some(0 | 3)) && named(&events(&ran.stdout), "kernel_0").len() >= 8,
            "{ran}"
        );
    }
}

#[test]
#[ignore = "it waits ten seconds for the node"]
fn a_node_that_goes_silent_is_given_up() {
    let ran = SimulatedJob::small(2, Some(Fault::Mute)).record("-o /dev/null").exits(3);
    ran.stderr_has("error: node n1: it stopped answering").stdout_has("n0  107");
}

/// A task that has input makes a file, and Slurm kills the late task of such a step as soon as it has started.
#[test]
#[ignore = "it waits ten seconds for the node"]
fn a_step_that_lacks_a_node_is_given_no_input() {
    let simulation = SimulatedJob::small(2, None);
    let script = format!("#!/bin/sh\ntest -e input && exit\necho '0: {ARRIVED}n0'\nexec cat 3>&1 >input\n");
    fs::write(simulation.0.path("srun"), script).unwrap();
    simulation.record("-o /dev/null").exits(1).stderr_has("node n1: its step did not start within 10");
    assert_eq!(fs::metadata(simulation.0.path("input")).unwrap().len(), 0);
}

#[test]
fn a_nodes_text_stays_text_and_its_files_stay_in_the_directory() {
    let simulation =
        SimulatedJob::new(Scenario { nodes: 2, events: 500, slow_rank: Some(8), fault: Some(Fault::Escapes) });
    let ran = simulation.record("-o /dev/null").succeeds();
    let ran = ran.stdout_has("n1: \\x1b[2Jline").stdout_has("\\x1b[2Jkernel").stderr_has("n1: \\x1b[2Jcomplaint");
    assert!(!format!("{ran}").contains('\x1b'), "{ran}");

    let simulation = SimulatedJob::small(2, Some(Fault::Path));
    let ran = simulation.command("--slurm-job 7 --all-nodes -d 1 --collect a/b/c").run();
    ran.exits(3).stderr_has("n1: what it sent is damaged");
    assert!(!fs::exists(simulation.0.path("a/escape")).unwrap());
}

#[test]
fn the_nodes_files_leave_half_of_the_disk() {
    in_pid_namespace(|| {
        for (size, is_copied) in [("size=4m", false), ("size=8m", true)] {
            let (simulation, disk) = (SimulatedJob::small(2, Some(Fault::Large)), TempDir::private());
            command("mount").args(["-t", "tmpfs", "-o", size, "none"]).arg(&*disk).run().succeeds();
            let ran = simulation.command("--slurm-job 7 --all-nodes -d 1 --collect").arg(&*disk).run();
            assert_eq!(disk.join("n1/x").exists(), is_copied, "{ran}");
            assert_eq!(ran.stderr.contains("to leave room on its disk"), !is_copied, "{ran}");
            assert_eq!(ran.status.success(), is_copied, "{ran}");
            command("umount").arg(&*disk).run().succeeds();
        }
    });
}

#[test]
fn what_cannot_work_on_many_nodes_is_refused() {
    let simulation = SimulatedJob::small(2, None);
    let cases = [
        ("list --all-nodes", 2, "needs a job"),
        ("record --all-nodes --slurm-job 7 -p 1", 2, "a PID does not go with --all-nodes"),
        ("--all-nodes --slurm-job 7 --kernel-trace", 2, "needs -d"),
        ("detach --all-nodes --slurm-job 7 --collect -", 2, "give it a directory"),
        ("detach --all-nodes --slurm-job 7 --collect d --remove-originals", 2, "--remove-originals does not go"),
        ("--all-nodes --slurm-job 7 -d 1s --every 1m", 2, "--every does not go"),
        ("list --all-nodes --slurm-job 7 --match :", 1, "write --match=:"),
        ("list --all-nodes --slurm-job 8", 1, "job 8 is PENDING, not running"),
        ("list --all-nodes --slurm-job 9", 1, "Slurm knows no job 9"),
        ("record --all-nodes --slurm-job 7 -o srun", 1, "cannot write the trace to srun"),
        ("detach --all-nodes --slurm-job 7 --collect srun/x", 1, "cannot collect into srun/x: not a directory"),
    ];
    for (arguments, status, words) in cases {
        simulation.command(arguments).run().exits(status).stderr_has(words);
    }
    let mut without_slurm = simulation.command(RECORD);
    without_slurm.env("PATH", "/nowhere").run().exits(1).stderr_has("cannot run \"squeue\"");
}
