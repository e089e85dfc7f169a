//! `--all-nodes` when a node is late or silent, or the login node is.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::job::{Job, SLURM};
use super::slurm::{ALL, assert_ranks, expect_each};
use super::{install, staged};
use crate::record::{recording, stop};
use crate::support::{Rocm, wait_until};

fn starts(objects: &[Value]) -> Vec<f64> {
    objects.iter().map(|object| object["started_at"].as_f64().unwrap()).collect()
}

#[test]
#[ignore = "needs Slurm"]
fn a_node_that_is_not_ready_joins_the_window_late() {
    staged(&SLURM, || {
        install(&Rocm::current());
        let mut job = Job::of("env STANDIN_SDK_FIFO=/run/local/gate /run/rocm/bin/job");
        job.on("n1", "touch /run/local/gate");
        job.on("n2", "mkfifo -m 666 /run/local/gate");
        // This trace loads the SDK, which the gate holds up.
        let recorder = recording(&mut job.rocinject("record --kernel-trace --hsa-trace -o /dev/null --json"));
        recorder.expect_stderr("2 processes on 1 of 2 nodes");
        job.ask(&["work 1"]);
        expect_each(&mut job.ranks, &[2, 3], "blocked");
        job.on("n2", ": >/run/local/gate");
        wait_until("it has joined", || job.recording_ranks() == 4);
        job.ask(&["work 1"]);
        let objects = assert_ranks(&stop(recorder).succeeds(), &ALL, "recorded");
        let kernels = |object: &Value| -> u64 {
            object["kernels"].as_array().unwrap().iter().map(|row| row["count"].as_u64().unwrap()).sum()
        };
        assert_eq!(objects.iter().map(kernels).collect::<Vec<_>>(), [6, 6, 3, 3]);
        let starts = starts(&objects);
        assert!(starts[0] < starts[2], "{starts:?}");
    });
}

#[test]
#[ignore = "needs Slurm"]
fn a_start_time_a_step_that_never_starts_and_a_second_interrupt() {
    staged(&SLURM, || {
        let job = Job::start("job");
        let start = UNIX_EPOCH.elapsed().unwrap().as_secs() + 5;
        let ran = job.run(&format!("record -o /dev/null --json -d 3s --start-at {start}")).succeeds();
        // The nodes share one clock here, so each correction is an error of less than a round trip.
        assert!(starts(&assert_ranks(&ran, &ALL, "recorded")).iter().all(|&time| time > start as f64 - 0.5), "{ran}");

        let signal_daemon = |name: &str| job.on("n2", &format!("kill -{name} $(cat /run/slurm/n2.pid)"));
        signal_daemon("STOP");
        let ran = job.run("list --json").exits(3);
        signal_daemon("CONT");
        let ran = ran.stderr_has("node n2: its step did not start within");
        let found: Vec<_> = ran.json().iter().map(|object| json!([object["host"], object["pid"].is_u64()])).collect();
        assert_eq!(found, [json!(["n1", true]), json!(["n1", true]), json!(["n2", false])]);

        let mut recorder = recording(&mut job.rocinject("record -o /dev/null"));
        // The node is a PID namespace, so this reaches nothing else.
        let signal_n2 = |name: &str| job.on("n2", &format!("kill -{name} -1"));
        signal_n2("STOP");
        recorder.signal(libc::SIGINT);
        recorder.signal(libc::SIGTERM);
        let ended = recorder.wait().stderr_has("node n2: interrupted before it had finished");
        assert!(matches!(ended.status.code(), Some(1 | 3)), "{ended}");
        signal_n2("CONT");
        wait_until("every window has ended", || job.recording_ranks() == 0);
        job.assert_no_copies();
    });
}

/// A login node that dies closes no connection, and neither does one that is stopped.
#[test]
#[ignore = "needs Slurm"]
fn windows_end_when_the_login_node_falls_silent() {
    staged(&SLURM, || {
        let job = Job::start("job");
        let mut recorder = recording(&mut job.rocinject("record -o /dev/null"));
        recorder.signal(libc::SIGSTOP);
        assert_eq!(job.recording_ranks(), 4);
        let nodes_are_done =
            || ["n1", "n2"].iter().all(|node| !job.on(node, "cat /proc/[0-9]*/comm || true").contains("rocinject"));
        wait_until("the steps have gone", nodes_are_done);
        assert_eq!(job.recording_ranks(), 0);
        recorder.signal(libc::SIGCONT);
        recorder.wait().exits(1).stderr_has("its step ended early");
    });
}
