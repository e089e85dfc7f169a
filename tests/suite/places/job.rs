//! `--all-nodes`: one command on the login node, for a job of four ranks on two nodes.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::json;

use super::slurm::{ALL, Cluster, assert_ranks, expect_each};
use super::{ROCINJECT, install, sh, staged};
use crate::record::trace::{ERRORS, events, named, perfetto};
use crate::record::{OFFSET, SCALE, assert_counts, recording, stop};
use crate::support::{Launch, Outcome, Process, Rocm, wait_until};

pub const SLURM: [&str; 7] = ["slurmctld", "slurmd", "srun", "munged", "ip", "setpriv", "setcap"];

pub struct Job {
    pub cluster: Cluster,
    pub ranks: Process,
}

impl Job {
    pub fn start(program: &str) -> Self {
        install(&Rocm::current());
        Self::of(&format!("env ROCP_TOOL_ATTACH=1 /run/rocm/bin/{program}"))
    }

    pub fn of(words: &str) -> Self {
        Self::on_cluster(Cluster::start(1), &format!("srun -N2 -n4 --no-kill --label {words}"))
    }

    /// `srun` starts four ranks, with labels.
    pub fn on_cluster(cluster: Cluster, srun: &str) -> Self {
        // Each node has a /run/local of its own, so the nodes see neither the program nor the results.
        sh("cp \"$1\" /run/local && chmod 777 /run/local", &[ROCINJECT]);
        let mut ranks = cluster.login(srun).start();
        expect_each(&mut ranks, &ALL, "ready");
        Self { cluster, ranks }
    }

    pub fn rocinject(&self, arguments: &str) -> Command {
        let mut command = self.cluster.login(&format!("/run/local/rocinject {arguments} --slurm-job 1 --all-nodes"));
        command.current_dir("/run/local");
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.rocinject(arguments).run()
    }

    pub fn ask(&mut self, commands: &[&str]) {
        for command in commands {
            self.ranks.send(command);
            expect_each(&mut self.ranks, &ALL, "ok");
        }
    }

    pub fn recording_ranks(&self) -> usize {
        self.run("list --json").json().iter().filter(|object| !object["recording_since"].is_null()).count()
    }

    /// Runs a script among a node's processes and mounts.
    pub fn on(&self, node: &str, script: &str) -> String {
        sh(r#"nsenter --target "$1" --mount --pid sh -ec "$2""#, &[&self.cluster.node(node), script])
    }

    #[track_caller]
    pub fn assert_no_copies(&self) {
        assert_eq!(["n1", "n2"].map(|node| self.on(node, "ls -A /tmp")), ["", ""]);
    }
}

/// One test for each cluster, since starting it takes longer than most parts.
#[test]
#[ignore = "needs Slurm"]
fn the_recorder_on_every_node() {
    staged(&SLURM, || {
        let mut job = Job::start("job");
        for part in [
            lists,
            rehearses,
            keeps_its_capability,
            names_the_straggler,
            shows_top,
            ends_with_the_login,
            names_the_odd_one,
        ] {
            part(&mut job);
            job.assert_no_copies();
        }
    });
}

fn lists(job: &mut Job) {
    let table = job.run("list").succeeds().stdout;
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    let found: BTreeSet<_> = rows.iter().map(|row| [row[0], row[4]]).collect();
    assert_eq!(found, [["HOST", "RANK"], ["n1", "0"], ["n1", "1"], ["n2", "2"], ["n2", "3"]].into());
    assert_ranks(&job.run("list --json").succeeds(), &ALL, "attachable");
    assert_ranks(&job.run("doctor --json --ranks 3").succeeds(), &[3], "attachable");
    job.run("doctor").succeeds().stdout_has("n2: PID ");
    job.cluster
        .login(&format!("{ROCINJECT} list --all-nodes --slurm-job 9"))
        .run()
        .exits(1)
        .stderr_has("Invalid job id");
}

fn rehearses(job: &mut Job) {
    let line = job.run("record -d 1s --dry-run").succeeds().stdout;
    assert!(line.starts_with("srun --jobid=1 --nodelist=n1,n2 ") && line.contains(" /tmp/rocinject-"), "{line}");
    assert!(line.ends_with(" record -d 1s --slurm-job 1 --all-nodes\n") && line.lines().count() == 1, "{line}");
}

fn keeps_its_capability(job: &mut Job) {
    sh("cp \"$1\" /run/capable && setcap cap_sys_ptrace=ep /run/capable", &[ROCINJECT]);
    let run =
        |words: &str| job.cluster.login(&format!("/run/capable {words} --slurm-job 1 --all-nodes")).run().succeeds();
    assert!(!run("record --dry-run").stdout_has(" /run/capable ").stdout.contains(" dd "));
    assert_ranks(&run("doctor --json"), &ALL, "attachable");
    assert!(fs::exists("/run/capable").unwrap());
}

fn names_the_straggler(job: &mut Job) {
    job.ask(&["on 2 takes 90000"]);
    let recorder = recording(&mut job.rocinject("record -o trace.json --json"));
    job.ask(&["work 1000"]);
    let ran = stop(recorder).succeeds().stderr_has("Straggler: rank 2 (PID ").stderr_has(" on n2) lost 60.0 ms");
    let ran = ran.stderr_has(&format!("most of it in {SCALE}\n")).stderr_has("Clocks: ");
    for object in assert_ranks(&ran, &ALL, "recorded") {
        let found = json!([object["events"], object["straggler"], object["trace"]]);
        assert_eq!(found, json!([13_000, object["rank"] == 2, "trace.json"]), "{ran}");
        // The nodes share one clock here, so the whole offset is error.
        assert!(
            object["clock_offset_ns"].as_i64().unwrap().unsigned_abs() <= object["clock_error_ns"].as_u64().unwrap()
        );
    }
    let events = events(&fs::read_to_string("/run/local/trace.json").unwrap());
    // An arrow has two ends, and each of a round's three kernels and two copies has one.
    assert_eq!([SCALE, "launch"].map(|name| named(&events, name).len()), [4000, 40_000]);
    let each_rank = "select substr(p.name, 1, 6) || ' ' || count(*) || ' ' || max(dur) from slice s \
        join thread_track k on s.track_id = k.id join thread using (utid) join process p using (upid) \
        where s.name like 'scale%' group by upid order by 1";
    if let Some(answers) = perfetto("/run/local/trace.json", &[ERRORS, each_rank]) {
        assert_eq!(answers, ["rank 0 1000 30000", "rank 1 1000 30000", "rank 2 1000 90000", "rank 3 1000 30000",]);
    }
}

fn shows_top(job: &mut Job) {
    job.ask(&["spin"]);
    let top = recording(&mut job.rocinject("top"));
    top.expect_stdout("Straggler: rank 2");
    stop(top).succeeds();
    job.run("record -d 200ms -o /dev/null --ranks 1-3 --fail-on straggler").exits(4).stdout_has("Straggler: rank 2");
    let periods = job.run("top -d 1500ms --json --fail-on straggler --by grid").exits(4).json();
    for (rank, object) in periods[..4].iter().enumerate() {
        let found = json!([object["rank"], object["outcome"], object["verdict"], object["kernels"][0]["grid"]]);
        assert_eq!(found, json!([rank, "recording", if rank == 2 { "straggler" } else { "ok" }, [256, 2, 1]]));
    }
    job.ask(&["rest"]);
}

fn ends_with_the_login(job: &mut Job) {
    for signal in [libc::SIGHUP, libc::SIGKILL] {
        let mut recorder = recording(&mut job.rocinject("record -o /dev/null"));
        assert_eq!(job.recording_ranks(), 4);
        recorder.signal(signal);
        recorder.wait();
        wait_until("every window has ended", || job.recording_ranks() == 0);
        wait_until("the recorders take a request", || job.run("record -d 1 -o /dev/null").status.success());
    }
}

fn names_the_odd_one(job: &mut Job) {
    assert_ranks(&job.run("record --keep --json").succeeds(), &ALL, "recording");
    job.ask(&["work 2", "on 023 hang"]);
    wait_until("the hang is seen", || job.run("record --last -o /dev/null").succeeds().stdout.contains("  0,2-3  "));
    let ran = job.run("record --last -o -").succeeds().stderr_has(": the odd one is rank 1 (PID ");
    let events = events(&ran.stdout);
    let times: BTreeSet<_> = named(&events, "round").iter().map(|event| event["ts"].to_string()).collect();
    assert_eq!(times.len(), 8, "{ran}");
    assert_ranks(&job.run("detach --json").succeeds(), &ALL, "detached");
    assert_eq!(job.recording_ranks(), 0);
    // The hook has loaded no SDK, so the stock tool is not locked out.
    assert!(!job.run("list").succeeds().stdout.contains("recorder_loaded"));
}

#[test]
#[ignore = "needs Slurm"]
fn a_node_that_refuses_dies_or_is_down_costs_only_its_ranks() {
    staged(&SLURM, || {
        let mut job = Job::start("job");
        let assert_lost = |ran: Outcome, words: &str| {
            let ran = ran.exits(3).stderr_has(&format!("error: node n2: {words}"));
            let found: Vec<_> =
                ran.json().iter().map(|one| json!([one["host"], one["outcome"], one["cause"]])).collect();
            let recorded = json!(["n1", "recorded", null]);
            assert_eq!(found, [recorded.clone(), recorded, json!(["n2", "failed", "node_failed"])], "{ran}");
            ran
        };
        job.on("n2", "mount -o remount,noexec /tmp");
        assert_lost(job.run("record -d 1 -o /dev/null --json"), "srun could not run").stderr_has("Permission denied");
        job.assert_no_copies();
        let mut elsewhere = job.rocinject("list --json");
        assert_eq!(elsewhere.env("SLURM_BCAST", "/run/out/").run().succeeds().json().len(), 4);
        // Nothing worked, although one node had nothing to complain of.
        job.run("doctor --ranks 3").exits(1);
        job.on("n2", "mount -o remount,exec /tmp");

        let recorder = recording(&mut job.rocinject("record -o trace.json --json"));
        job.ask(&["work 10"]);
        sh("kill -KILL \"$1\"", &[&job.cluster.node("n2")]);
        assert_eq!(assert_lost(stop(recorder), "").json()[0]["events"], 130);
        assert!(named(&events(&fs::read_to_string("/run/local/trace.json").unwrap()), SCALE).len() >= 20);
        assert_lost(job.run("record -d 1 -o /dev/null --json"), "");
    });
}

#[test]
#[ignore = "needs Slurm"]
fn the_stock_tools_files_come_back_from_every_node() {
    staged(&SLURM, || {
        let job = Job::start("host --no-stdin");
        let capture = "--kernel-trace --output-directory /tmp/out --json";
        let once = job.run(&format!("{capture} -d 100 --collect all/files")).succeeds();
        assert_ranks(&job.run(&format!("attach {capture}")).succeeds(), &ALL, "attached");
        let again = job.run("detach --json --manifest --collect all/files").succeeds();
        assert!(again.stdout.contains("_manifest.json") && !again.stdout.contains(r#""path":"/tmp"#), "{again}");
        let mut copies = BTreeSet::new();
        for object in [once, again].iter().flat_map(|ran| assert_ranks(ran, &ALL, "detached")) {
            let (host, path) = (object["host"].as_str().unwrap(), object["files"][0]["path"].as_str().unwrap());
            let name = path.strip_prefix(&format!("/run/local/all/files/{host}/")).unwrap();
            assert_eq!(sh("cksum <\"$1\"", &[path]), job.on(host, &format!("cksum </tmp/out/{name}")));
            copies.insert(path.to_owned());
        }
        assert_eq!(copies.len(), 8);

        let has_all = |outcome: &str| job.run("list --json").json().iter().all(|object| object["outcome"] == outcome);
        for signal in [libc::SIGINT, libc::SIGKILL] {
            let mut long = job.rocinject(&format!("{capture} -d 1h")).start();
            wait_until("every rank is attached", || has_all("attached"));
            long.signal(signal);
            assert_eq!(long.wait().status.success(), signal == libc::SIGINT);
            wait_until("every rank is detached", || has_all("attachable"));
        }
    });
}

/// Named so that the filter `real::` selects it with the other tests of a real ROCm install.
mod real {
    use super::*;
    use crate::real::job::{WORKLOAD, path};

    #[test]
    #[ignore = "needs a ROCm install"]
    fn an_unprepared_job_shows_the_slow_rank_and_its_kernel() {
        staged(&SLURM, || {
            let rank = "[ $SLURM_PROCID != 2 ] || export WASTE=100000; exec $ROCINJECT_TEST_PREFIX /run/workload";
            sh("cp \"$1\" /run/workload && echo \"$2\" >/run/rank", &[&WORKLOAD, rank]);
            let mut job = Job::of(&format!("env LD_LIBRARY_PATH={} sh /run/rank", path("lib")));
            let recorder = recording(&mut job.rocinject("record -o trace.json --json"));
            job.ask(&["work 5"]);
            let ran = stop(recorder).succeeds().stderr_has("Straggler: rank 2 (PID ");
            for object in assert_ranks(&ran.stderr_has(&format!("most of it in {SCALE}\n")), &ALL, "recorded") {
                assert_counts(&object, "kernels", &[(SCALE, 5), (OFFSET, 10)]);
            }
            assert_eq!(named(&events(&fs::read_to_string("/run/local/trace.json").unwrap()), SCALE).len(), 20);
            assert_eq!(job.ranks.finish().succeeds().stdout.matches("done wrong=0").count(), 4);
        });
    }
}
