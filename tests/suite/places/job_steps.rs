//! `--all-nodes` takes one Slurm step, whatever the job's shape and whatever becomes of a node.

use super::job::{Job, SLURM};
use super::slurm::{ALL, Cluster, assert_ranks};
use super::{install, sh, staged};
use crate::record::{recording, stop};
use crate::support::{Launch, Rocm, wait_until};

const RANK: &str = "env ROCP_TOOL_ATTACH=1 /run/rocm/bin/job";

#[test]
#[ignore = "needs Slurm"]
fn each_command_takes_one_step_and_gives_a_shared_error_once() {
    staged(&SLURM, || {
        install(&Rocm::current());
        // The job's ranks, three commands, and the job's own next step.
        let job = Job::on_cluster(Cluster::with("MAX_STEPS", 5), &format!("srun -N2 -n4 --label {RANK}"));
        let refused = job.run("record --last --json -o /dev/null").exits(1);
        let remedy = assert_ranks(&refused, &ALL, "failed")[0]["remedy"].as_str().unwrap().to_owned();
        assert_eq!(refused.stderr.matches(&remedy).count(), 1, "{refused}");
        assert!(refused.stderr.contains(" on n1") && refused.stderr.contains(" on n2"), "{refused}");
        assert_ranks(&job.run("record -d 10ms -o /dev/null --json").succeeds(), &ALL, "recorded");
        job.on("n2", "mount -o remount,noexec /tmp");
        job.run("list").exits(3);
        job.assert_no_copies();

        let next_step = || job.cluster.login("srun --jobid=1 --overlap true").run();
        next_step().succeeds();
        next_step().exits(1).stderr_has("Step limit reached");
        let spent = job.run("list").exits(1).stderr_has("Step limit reached");
        assert_eq!(spent.stderr.matches("srun could not run").count(), 1, "{spent}");
    });
}

#[test]
#[ignore = "needs Slurm"]
fn every_part_of_a_heterogeneous_job_is_covered_by_either_number() {
    staged(&SLURM, || {
        install(&Rocm::current());
        let srun = format!("srun --label -wn1 -n2 {RANK} : -wn2 -n2 {RANK}");
        let job = Job::on_cluster(Cluster::with("MAX_STEPS", 6), &srun);
        for number in [1, 2] {
            let run = |words: &str| {
                let line = format!("/run/local/rocinject {words} --json --all-nodes --slurm-job {number}");
                job.cluster.login(&line).run().succeeds()
            };
            assert_ranks(&run("record -d 10ms -o /dev/null"), &ALL, "recorded");
            assert_ranks(&run("record -d 10ms -o /dev/null --ranks 3"), &[3], "recorded");
        }
        job.cluster.login("srun --jobid=1 --het-group=0 --overlap true").run().succeeds();
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_part_that_uses_no_gpu_is_no_failure_unless_there_is_nothing_else() {
    staged(&SLURM, || {
        install(&Rocm::current());
        sh("echo 'echo ready; exec sleep 600' >/run/helper", &[]);
        let job =
            Job::on_cluster(Cluster::start(1), &format!("srun --label -wn1 -n2 {RANK} : -wn2 -n2 sh /run/helper"));
        assert_ranks(&job.run("record -d 10ms -o /dev/null --json").succeeds(), &[0, 1], "recorded");
        job.run("doctor --match absent").exits(1).stderr_has("nothing matches on any node");
    });
}

/// Left to itself, `srun` kills every task when its connection to one node is reset.
#[test]
#[ignore = "needs Slurm"]
fn the_window_goes_on_when_the_connection_to_a_node_breaks() {
    staged(&SLURM, || {
        let job = Job::start("job");
        let recorder = recording(&mut job.rocinject("record -o /dev/null --json"));
        // The node is a PID namespace, so this reaches nothing else. A socket that closes with data unread is reset.
        job.on("n2", "kill -STOP -1");
        let sockets = format!("nsenter --target {} --net ss --no-header --tcp --processes", job.cluster.node("n2"));
        // More than one ping, which could be on its way to n1.
        let is_backlog = |bytes: &str| bytes.parse().is_ok_and(|bytes: u32| bytes > 40);
        let has_unread =
            |line: &str| line.contains("slurmstepd") && line.split_whitespace().nth(1).is_some_and(is_backlog);
        wait_until("a ping waits for n2", || sh(&sockets, &[]).lines().any(has_unread));
        sh("kill -KILL \"$1\"", &[&job.cluster.node("n2")]);
        let ran = stop(recorder).exits(3).stderr_has("error: node n2: it stopped answering");
        let outcomes: Vec<_> = ran.json().iter().map(|object| object["outcome"].clone()).collect();
        assert_eq!(outcomes, ["recorded", "recorded", "failed"], "{ran}");
    });
}
