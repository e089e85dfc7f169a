//! Titles, ranks and jobs, as each launcher shows them.

use std::fs;

use super::selectors::selects;
use super::{about, cli, host_with, test_tool};
use crate::support::{Host, Launch, Rocm, binary, command, in_pid_namespace, skip};

#[test]
fn case_counts_only_if_the_text_has_a_capital() {
    in_pid_namespace(|| {
        let hosts = ["VLLM::Worker_TP0", "vllm serve"].map(|title| host_with("", &["--title", title]));
        selects("--match vllm", "", &[hosts[0].pid(), hosts[1].pid()]);
        selects("--match VLLM", "", &[hosts[0].pid()]);
        cli("list --match Vllm").run().exits(1);
    });
}

#[test]
fn a_launchers_title_selects_its_rocm_descendants() {
    in_pid_namespace(|| {
        for title in ["python3 /usr/bin/torchrun train.py", "/bin/sh -ec torchrun train.py"] {
            let workers = ["--worker", "--title worker", "--worker", "--title train.py"];
            let mut launcher = Host::with(&[&["--no-rocm", "--title", title][..], &workers].concat());
            let (workers, _other) = ([launcher.child(), launcher.child()], Host::with(&[]));
            selects("--match torchrun", "", &workers);
            cli("list --match torchrun --attach-children false").run().exits(1);
        }
    });
}

#[test]
fn the_shell_that_ran_us_selects_nothing() {
    in_pid_namespace(|| {
        // The subshell, which has the same title, is a launcher too.
        let script = r#"("$1" --title worker --no-stdin; exit) & read go; "$2" list --match needle; exit"#;
        let mut shell = command("sh");
        shell.args(["-c", script, "sh", &Rocm::current().path("bin/host")]).arg(binary());
        let mut shell = shell.env("ROCP_TOOL_ATTACH", "1").start();
        shell.expect("ready");
        shell.send("");
        shell.expect_stderr("nothing matches");
    });
}

#[test]
fn a_match_can_repeat() {
    in_pid_namespace(|| {
        let hosts = ["prefill", "decode", "other"].map(|title| host_with("", &["--title", title]));
        selects("--match prefill --match decode", "", &[hosts[0].pid(), hosts[1].pid()]);
        let outcome = cli(&format!("-d 0 {} --match prefil --match decodr", test_tool())).run().exits(3);
        outcome.stderr_has(r#"nothing matches "decodr""#).stdout_has(":: success");
    });
}

#[test]
fn a_launcher_that_has_only_just_started_is_waited_for() {
    in_pid_namespace(|| {
        let mut launcher = command("sh");
        launcher.args(["-c", r#"echo ready; sleep 0.3; "$1"; exit"#, "serve", &Rocm::current().path("bin/host")]);
        let mut launcher = Host::start(launcher.env("ROCP_TOOL_ATTACH", "1"));
        cli(&format!("-d 0 {} --match serve", test_tool())).run().succeeds();
        launcher.expect("detached");
    });
}

#[test]
fn each_launchers_rank_comes_before_slurms() {
    in_pid_namespace(|| {
        for name in ["MV2_COMM_WORLD_RANK", "PALS_RANKID", "ALPS_APP_PE", "FLUX_TASK_RANK"] {
            let host = host_with(&format!("{name}=5 SLURM_PROCID=1"), &[]);
            assert_eq!(
                about(&cli("list --json --ranks").arg(" 5 - 5").run().succeeds(), host.pid())["rank"],
                5,
                "{name}"
            );
        }
    });
}

/// Slurm 26.05 names a job's cgroup by an opaque id. This process has neither Slurm's variables nor a step daemon
/// among its ancestors, like one that came in by ssh.
#[test]
fn a_job_is_known_by_the_step_daemon_in_its_cgroup() {
    in_pid_namespace(|| {
        let daemon = |title| Host::with(&["--no-rocm", "--title", title]);
        let (other, ours, host) =
            (daemon("slurmstepd: [41.extern]"), daemon("slurmstepd: [42.extern]"), Host::with(&[]));
        for (process, job, part) in
            [(&other, "s5K1KK", "slurm"), (&ours, "sEKNKT", "slurm"), (&host, "sEKNKT", "user/task_0")]
        {
            let file = process.directory.path("cgroup");
            fs::write(&file, format!("0::/system.slice/slurmstepd.scope/{job}/step_extern/{part}\n")).unwrap();
            if !command("mount")
                .args(["--bind", &file, &format!("/proc/{}/cgroup", process.pid())])
                .run()
                .status
                .success()
            {
                return skip("cannot mount over a file in /proc");
            }
        }
        let report = about(&cli("list --json --slurm-job 42.EXTERN").run().succeeds(), host.pid());
        assert_eq!((&report["job"], &report["step"]), (&42.into(), &"extern".into()));
    });
}
