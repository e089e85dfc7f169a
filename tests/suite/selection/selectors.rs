//! The same selectors, on every command.

use super::{cli, host_with, task, test_tool, variables};
use crate::support::{Host, Launch, Outcome, in_pid_namespace};

const IN_JOB_42: &str = "SLURM_JOB_ID=42 SLURM_STEP_ID=9 SLURM_JOB_NUM_NODES=2 SLURM_STEP_NUM_NODES=2 SLURM_PROCID=0";

/// Each command, with the outcome that it reports. In this order they all succeed.
fn commands() -> [(String, &'static str); 5] {
    let tool = test_tool();
    [
        ("list".into(), "attachable"),
        (format!("doctor {tool}"), "attachable"),
        (format!("-d 0 {tool}"), "detached"),
        (format!("attach {tool}"), "attached"),
        ("detach".into(), "detached"),
    ]
}

fn on_every_command(selector: &str, environment: &str) -> [(Outcome, &'static str); 5] {
    commands().map(|(command, outcome)| {
        (cli(&format!("{command} --json {selector}")).envs(variables(environment)).run(), outcome)
    })
}

#[track_caller]
pub fn selects(selector: &str, environment: &str, expected: &[u32]) {
    for (outcome, word) in on_every_command(selector, environment) {
        let outcome = outcome.succeeds();
        let objects = outcome.json().into_iter().filter(|object| object["outcome"] == word);
        let mut pids: Vec<_> = objects.map(|object| object["pid"].as_u64().unwrap() as u32).collect();
        pids.sort();
        assert_eq!(pids, expected, "{outcome}");
    }
}

fn node() -> [Host; 5] {
    [
        task(42, 0, 0, "train a"),
        task(42, 0, 4, "train b"),
        task(42, 1, 5, "eval b"),
        task(43, 0, 4, "train c"),
        host_with("", &["--title", "serve"]),
    ]
}

#[test]
fn each_selector_reaches_its_processes_and_no_others() {
    in_pid_namespace(|| {
        let mut hosts = node();
        let pids = hosts.each_ref().map(|host| host.pid());
        let cases: &[(&str, &str, &[usize])] = &[
            (&format!("-p {}", pids[1]), "", &[1]),
            (&format!("-p {0},{1} -p {0}", pids[4], pids[0]), "", &[0, 4]),
            ("--all", "", &[0, 1, 2, 3, 4]),
            ("--match train", "", &[0, 1, 3]),
            ("--slurm-job 42", "", &[0, 1, 2]),
            ("--slurm-job=42.1", "", &[2]),
            ("--ranks 0,5-5", "", &[0, 2]),
            ("--ranks 4", "", &[1, 3]),
            ("--slurm-job 42 --ranks 4-5 --match train", "", &[1]),
            (&format!("-p {},{} --ranks 4", pids[0], pids[1]), "", &[1]),
            // Inside a job, that job is the default unless the selector says otherwise.
            ("--slurm-job", IN_JOB_42, &[0, 1, 2]),
            ("--slurm-job .0", IN_JOB_42, &[0, 1]),
            ("--ranks 4", IN_JOB_42, &[1]),
            ("--match train", IN_JOB_42, &[0, 1]),
            ("--slurm-job 43", IN_JOB_42, &[3]),
            ("--all --ranks 4", IN_JOB_42, &[1, 3]),
            (&format!("-p {}", pids[4]), IN_JOB_42, &[4]),
        ];
        let mut calls = [0; 5];
        for (selector, environment, chosen) in cases {
            selects(selector, environment, &chosen.iter().map(|&index| pids[index]).collect::<Vec<_>>());
            chosen.iter().for_each(|&index| calls[index] += 2);
        }
        for (host, calls) in hosts.iter_mut().zip(calls) {
            host.ping();
            assert_eq!([host.lines("attached").len(), host.lines("detached").len()], [calls; 2]);
        }
    });
}

#[test]
fn a_match_takes_in_workers_that_changed_their_titles() {
    in_pid_namespace(|| {
        let mut server = Host::with(&["--title", "vllm serve", "--worker", "RANK=1 --title Worker"]);
        let (worker, _other) = (server.child(), Host::with(&[]));
        selects("--match vllm", "", &[server.pid(), worker]);
        selects("--match vllm --attach-children false", "", &[server.pid()]);
        selects("--match vllm --ranks 1", "", &[worker]);
    });
}

#[test]
fn a_match_ignores_the_title_of_a_shell_that_started_several_programs() {
    in_pid_namespace(|| {
        let workers = ["--worker", "--title train", "--worker", "--title serve"];
        let mut shell = Host::with(&[&["--no-rocm", "--title", "sh -c train & serve"][..], &workers].concat());
        selects("--match train", "", &[shell.child()]);
    });
}

#[test]
fn matching_nothing_is_an_error_that_says_what_was_there() {
    in_pid_namespace(|| {
        for (outcome, _) in on_every_command("--all", "") {
            outcome.exits(1).stderr_has("no ROCm process is visible");
        }
        let mut hosts = node();
        let seen =
            [format!("PID {} \"eval b\" job 42.1 rank 5", hosts[2].pid()), format!("PID {} \"serve\"", hosts[4].pid())];
        for (selector, environment) in [
            ("--match absent", ""),
            ("--slurm-job 44", ""),
            ("--slurm-job 42.2", ""),
            ("--slurm-job 44 --ranks 0", IN_JOB_42),
            ("--match absent --ranks 0", IN_JOB_42),
            ("--match serve", IN_JOB_42),
            ("--ranks 9", ""),
        ] {
            for (outcome, _) in on_every_command(selector, environment) {
                let outcome = outcome.exits(1).stderr_has(&seen[0]).stderr_has(&seen[1]);
                assert_eq!(outcome.json().iter().map(|object| &object["cause"]).collect::<Vec<_>>(), ["no_match"]);
            }
        }
        for host in &mut hosts {
            host.ping();
            assert_eq!(host.lines("attach"), []);
        }
    });
}

#[test]
fn a_node_with_none_of_the_ranks_is_no_error() {
    in_pid_namespace(|| {
        let is_quiet = |selector, environment| {
            for (outcome, _) in on_every_command(selector, environment) {
                assert_eq!(outcome.succeeds().stderr_has("none of the wanted ranks").stdout, "");
            }
        };
        // The job's step may not use this node at all.
        is_quiet("--ranks 1-3", IN_JOB_42);
        let _hosts = node();
        is_quiet("--ranks 1-3", IN_JOB_42);
        is_quiet("--slurm-job 42.0 --ranks 5", "");
        is_quiet("--match train --ranks 5", IN_JOB_42);
    });
}

#[test]
fn a_step_on_too_few_nodes_is_a_warning() {
    in_pid_namespace(|| {
        let _host = task(42, 0, 0, "train");
        let on_nodes = |count| cli("doctor").envs(variables(IN_JOB_42)).env("SLURM_STEP_NUM_NODES", count).run();
        on_nodes("1").succeeds().stderr_has("runs on 1 of the job's 2 nodes");
        assert_eq!(on_nodes("2").succeeds().stderr, "");
    });
}

#[test]
fn bad_selectors_are_usage_errors() {
    in_pid_namespace(|| {
        let bad = "--ranks=3-1 --ranks=1,,2 --ranks=-1 --ranks= --slurm-job=x --slurm-job=1.x --slurm-job --match=";
        for selector in bad.split(' ') {
            for (outcome, _) in on_every_command(selector, "") {
                assert_eq!(outcome.exits(2).stdout, "");
            }
        }
        cli("list --slurm-job 1 --slurm-job 2").run().exits(2).stderr_has("only one job");
        cli("attach --kernel-trace").run().exits(2).stderr_has("no process is selected");
    });
}
