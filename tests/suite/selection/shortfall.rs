//! Exit status 0 means that everything asked for is there.

use std::fs::File;

use serde_json::json;

use super::{about, cli, host_with, test_tool};
use crate::support::{Host, Launch, Rocm, in_pid_namespace};

fn capture(selector: &str) -> std::process::Command {
    cli(&format!("--json -d 0 {} {selector}", test_tool()))
}

#[test]
fn a_report_that_cannot_be_written_is_a_failure() {
    in_pid_namespace(|| {
        let mut host = Host::with(&[]);
        for mut command in [capture("--all"), cli("list"), cli("doctor --all"), cli("--help")] {
            let outcome = command.stdout(File::create("/dev/full").unwrap()).run().exits(1);
            outcome.stderr_has("cannot write to standard output: no space left");
        }
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        capture("--all").stdout(writer).run().exits(1).stderr_has("the reader has gone");
        host.ping();
        assert_eq!(host.lines("detached").len(), 2);
    });
}

#[test]
fn a_rank_that_is_not_there_is_a_partial_failure() {
    in_pid_namespace(|| {
        let mut hosts = [0, 3].map(|rank| host_with(&format!("RANK={rank}"), &[]));
        let outcome = capture("--ranks 0,9").run().exits(3).stderr_has("there is no rank 9");
        let missing = &outcome.json()[0];
        assert_eq!(json!([missing["pid"], missing["rank"], missing["cause"]]), json!([null, 9, "no_match"]));
        hosts[0].expect("detached");
        assert_eq!(cli("list --json --ranks 0-9").run().succeeds().json().len(), 2);
        let outcome = capture("--ranks 0-18446744073709551615").run().exits(3);
        outcome.stderr_has("there are no ranks 1-2").stderr_has("there are no ranks 4-18446744073709551615");
    });
}

#[test]
fn in_slurm_a_rank_is_missing_only_if_no_other_node_can_have_it() {
    in_pid_namespace(|| {
        let task = |job, nodes| {
            host_with(
                &format!("SLURM_JOB_ID={job} SLURM_JOB_NUM_NODES={nodes} SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=8"),
                &[],
            )
        };
        let _hosts = [task(1, 1), task(2, 2)];
        capture("--slurm-job 1 --ranks 0,7").run().exits(3).stderr_has("there is no rank 7");
        capture("--slurm-job 1 --ranks 7").run().exits(1).stderr_has("there is no rank 7");
        capture("--slurm-job 2 --ranks 0,7").run().succeeds();
        capture("--slurm-job 2 --ranks 0,4-9").run().exits(3).stderr_has("there are no ranks 8-9");
    });
}

#[test]
fn a_worker_that_cannot_be_attached_is_a_failure_under_every_selector() {
    in_pid_namespace(|| {
        let _fit = host_with("RANK=0", &["--title", "worker"]);
        let (current, old) = (Rocm::current(), Rocm::v7_0());
        for (unfit, cause) in [
            (current.host().env_remove("ROCP_TOOL_ATTACH"), "attach_not_enabled"),
            (current.host().env("ROCPROFILER_REGISTER_ENABLED", "0"), "attach_suppressed"),
            (current.host().arg("--late"), "runtime_not_started"),
            (&mut old.host(), "rocm_too_old"),
        ] {
            let unfit = Host::start(unfit.env("RANK", "1").args(["--title", "worker"]));
            for selector in ["--match worker", "--all", "--ranks 0-1", &format!("-p {}", std::process::id())] {
                let outcome =
                    capture(selector).run().exits(3).stderr_has(&format!("cannot attach to PID {}", unfit.pid()));
                assert_eq!(about(&outcome, unfit.pid())["cause"], cause, "{outcome}");
            }
        }
    });
}

#[test]
fn launchers_and_helpers_are_still_only_skipped() {
    in_pid_namespace(|| {
        // The launcher did not opt in. Beside the worker are a fork of it, and a helper that shares the worker's rank.
        let mut launcher = Rocm::current().host();
        launcher.env_remove("ROCP_TOOL_ATTACH").env("RANK", "0").args(["--title", "serve"]);
        launcher.args(["--worker", "ROCP_TOOL_ATTACH=1", "--worker", "ROCP_TOOL_ATTACH=1 --late"]);
        let mut launcher = Host::start(&mut launcher);
        launcher.ask("fork");
        let mut outcomes: Vec<_> = capture("--match serve")
            .run()
            .succeeds()
            .json()
            .iter()
            .map(|report| report["outcome"].to_string())
            .collect();
        outcomes.retain(|outcome| outcome != r#""skipped""#);
        assert_eq!(outcomes, [r#""detached""#]);
    });
}
