//! A job of four ranks on two nodes, and rocinject as further steps of it.

use std::fs;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{FIXTURES, ROCINJECT, TOOL, install, line, sh, staged, user};
use crate::support::{Launch, Outcome, Process, Rocm, command};

const CONFIGURATION: &str = "/run/slurm/slurm.conf";
/// Slurm wants a user with a name.
const NOBODY: u32 = 65534;
const EVERY_NODE: &str = "-N2 --ntasks-per-node=1";

pub struct Cluster(Process);

impl Cluster {
    pub fn start(first_job: u32) -> Self {
        Self::with("FIRST_JOB", first_job)
    }

    /// `setting` is one of the variables of `cluster.sh`.
    pub fn with(setting: &str, value: u32) -> Self {
        sh("mkdir /run/slurm /run/local && mkdir -m 1777 /run/out", &[]);
        let mut script = command("unshare");
        script.args(["--net", "--uts", "sh", &format!("{FIXTURES}/cluster.sh")]).env("SLURM_CONF", CONFIGURATION);
        let mut daemons = script.env(setting, value.to_string()).start();
        daemons.expect("ready");
        Self(daemons)
    }

    /// A command of the job's owner, on the login node.
    pub fn login(&self, words: &str) -> Command {
        let mut command = line(&format!("nsenter --target {} --net --uts {} {words}", self.0.pid(), user(NOBODY)));
        command.env("SLURM_CONF", CONFIGURATION).current_dir("/run/out");
        command
    }

    /// The PID of a node's first process, whose end is that of the node.
    pub fn node(&self, name: &str) -> String {
        let keeper = fs::read_to_string(format!("/run/slurm/{name}.keeper")).unwrap();
        fs::read_to_string(format!("/proc/{0}/task/{0}/children", keeper.trim())).unwrap().trim().into()
    }

    fn step(&self, placement: &str, arguments: &str) -> Command {
        self.login(&format!("srun --jobid=1 --overlap {placement} {ROCINJECT} {arguments}"))
    }

    #[track_caller]
    fn everywhere(&self, arguments: &str) -> Outcome {
        self.step(EVERY_NODE, &format!("{arguments} --json")).run().succeeds()
    }
}

/// Checks that the merged output has one object for each of these ranks, from the right node.
#[track_caller]
pub fn assert_ranks(ran: &Outcome, ranks: &[u64], outcome: &str) -> Vec<Value> {
    let mut objects = ran.json();
    objects.sort_by_key(|object| object["rank"].as_u64());
    let found: Vec<_> =
        objects.iter().map(|object| json!([object["rank"], object["host"], object["outcome"]])).collect();
    let expected: Vec<_> = ranks.iter().map(|rank| json!([rank, format!("n{}", 1 + rank / 2), outcome])).collect();
    assert_eq!(found, expected, "{ran}");
    objects
}

pub const ALL: [u64; 4] = [0, 1, 2, 3];

/// Waits until each of these ranks has printed a line that begins with `word`.
#[track_caller]
pub fn expect_each(job: &mut Process, ranks: &[u64], word: &str) {
    for rank in ranks {
        job.expect(&format!("{rank}: {word}"));
    }
}

#[track_caller]
fn expect_capture(job: &mut Process, ranks: &[u64]) {
    expect_each(job, ranks, "attached");
    expect_each(job, ranks, "detached");
}

/// One test, since starting the cluster takes longer than all of its parts.
#[test]
#[ignore = "needs Slurm"]
fn four_ranks_on_two_nodes() {
    staged(&["slurmctld", "slurmd", "srun", "munged", "ip", "setpriv"], || {
        install(&Rocm::current());
        let cluster = Cluster::start(1);
        let mut launch = cluster.login("srun -N2 -n4 --label /run/rocm/bin/host --title worker --no-stdin");
        let mut job = launch.env("ROCP_TOOL_ATTACH", "1").start();
        expect_each(&mut job, &ALL, "ready");
        for part in [lists, ships_itself, picks_ranks, warns_of_missing_nodes, starts_together, survives_scancel] {
            part(&cluster, &mut job);
        }
    });
}

fn lists(cluster: &Cluster, _: &mut Process) {
    for object in assert_ranks(&cluster.everywhere("list"), &ALL, "attachable") {
        assert_eq!(json!([object["job"], object["step"], object["title"]]), json!([1, "0", "worker"]));
    }
    assert_ranks(&cluster.everywhere(&format!("doctor --slurm-job 1.0 -t {TOOL}")), &ALL, "attachable");
    cluster.step(EVERY_NODE, "doctor --slurm-job 2").run().exits(1).stderr_has("job 1.0 rank 3");
}

fn ships_itself(cluster: &Cluster, job: &mut Process) {
    // Each node has a /run/local of its own.
    sh("cp \"$1\" /run/local", &[ROCINJECT]);
    let step = |options: &str| {
        let srun = format!("srun --jobid=1 --overlap {EVERY_NODE} {options}");
        cluster.login(&format!("{srun} /run/local/rocinject --slurm-job -t {TOOL} -d 0 --json")).run()
    };
    step("").stderr_has("No such file");
    let ran = step("--bcast=/run/local/shipped").succeeds();
    assert_ranks(&ran, &ALL, "detached");
    assert!(!ran.stderr.contains("warning"), "{ran}");
    expect_capture(job, &ALL);
}

fn picks_ranks(cluster: &Cluster, job: &mut Process) {
    assert_ranks(
        &cluster.everywhere("--slurm-job .0 --ranks 3 -d 0").stderr_has("none of the wanted ranks"),
        &[3],
        "detached",
    );
    expect_capture(job, &[3]);
}

fn warns_of_missing_nodes(cluster: &Cluster, _: &mut Process) {
    // The usual mistake: with no -N, this is one task in all.
    for placement in ["--ntasks-per-node=1", "-N1 -n1"] {
        let ran = cluster.step(placement, "doctor --slurm-job --json").run().succeeds();
        assert_eq!(ran.stderr_has("1 of the job's 2 nodes").json().len(), 2);
    }
}

fn starts_together(cluster: &Cluster, job: &mut Process) {
    let start = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 2;
    let ran = cluster.everywhere(&format!("attach --slurm-job --start-at {start}"));
    for object in assert_ranks(&ran, &ALL, "attached") {
        assert!(object["attached_at"].as_f64().unwrap() >= start as f64, "{ran}");
    }
    assert_ranks(&cluster.everywhere("detach --slurm-job"), &ALL, "detached");
    expect_capture(job, &ALL);
}

/// Slurm kills the step while every rank is inside the injected call.
fn survives_scancel(cluster: &Cluster, job: &mut Process) {
    sh("mkfifo -m 666 /run/gate", &[]);
    let mut step = cluster.step(EVERY_NODE, "--slurm-job --env ROCP_TEST_ATTACH=block:/run/gate").start();
    expect_each(job, &ALL, "blocked");
    let steps = cluster.login("squeue --steps --noheader --format=%j=%i").run().succeeds().stdout;
    let id = steps.lines().filter_map(|line| line.strip_prefix("rocinject=")).next_back().unwrap();
    cluster.login(&format!("scancel {id}")).run().succeeds();
    assert!(!step.wait().status.success());
    assert_ranks(&cluster.everywhere("list"), &ALL, "busy");

    let _open_gate = fs::File::options().read(true).write(true).open("/run/gate").unwrap();
    expect_each(job, &ALL, "attached");
    assert_ranks(&cluster.everywhere("detach --slurm-job"), &ALL, "detached");
    expect_each(job, &ALL, "detached");
    assert_ranks(&cluster.everywhere("--slurm-job -d 0 --env ROCP_TEST_ATTACH="), &ALL, "detached");
    expect_capture(job, &ALL);
}
