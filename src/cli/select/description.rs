//! How a user knows a process: by its title, its rank and its Slurm job.

use std::fmt;

use rocinject_core::buffer::text::{Escaped, decimal, pieces, split_once};
use rocinject_core::process::Process;
use rocinject_core::process::environment::Environment;
use rocinject_core::process::tree::for_each_process;
use rocinject_core::symbols::LinkMap;
use rustix::process::Pid;

/// The innermost launcher first: under `srun torchrun`, every worker of a node shares Slurm's rank.
/// Beside each is the variable that says how many ranks there are.
const RANK_VARIABLES: [[&str; 2]; 9] = [
    ["RANK", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"],
    ["PMIX_RANK", "SLURM_STEP_NUM_TASKS"],
    ["PMI_RANK", "PMI_SIZE"],
    ["PALS_RANKID", "PMI_SIZE"],
    ["ALPS_APP_PE", "PMI_SIZE"],
    ["FLUX_TASK_RANK", "FLUX_JOB_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];
pub const MAX_ANCESTORS: usize = 64;

#[derive(Default)]
pub struct Description {
    pub title: Vec<u8>,
    pub rank: Option<u64>,
    /// How many ranks there are on all nodes together.
    pub world: Option<u64>,
    pub job: Option<u64>,
    pub step: Option<Vec<u8>>,
    pub job_nodes: Option<u64>,
    /// Whether we may not read its live environment, so that it may have a rank that we miss.
    pub is_opaque: bool,
}

impl Description {
    pub fn of(process: &Process) -> Self {
        let is_opaque = !process.is_traceable();
        let environment = environment_of(process);
        let number = |name| decimal(environment.get(name)?);
        let place = from_environment(&environment).or_else(|| from_cgroup(process));
        let place = place.or_else(|| from_step_daemon(process)).or_else(|| from_daemon_beside(process));
        let (job, step) = place.map_or((None, None), |(job, step)| (Some(job), step));
        let rank = rank(&environment);
        let world = RANK_VARIABLES.iter().find(|[rank, _]| number(rank).is_some()).and_then(|[_, size]| number(size));
        Self { title: title(process), rank, world, job, step, job_nodes: number("SLURM_JOB_NUM_NODES"), is_opaque }
    }

    pub fn of_pid(pid: Pid) -> Self {
        Process::open(pid).map(|process| Self::of(&process)).unwrap_or_default()
    }
}

/// The title in quotes, with the job and the rank if there are any.
impl fmt::Display for Description {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "\"{}\"", Escaped(&self.title))?;
        self.job.iter().try_for_each(|job| write!(out, " job {job}"))?;
        self.step.iter().try_for_each(|step| write!(out, ".{}", Escaped(step)))?;
        self.rank.iter().try_for_each(|rank| write!(out, " rank {rank}"))
    }
}

/// The live environment, or else the one that it started with, or else none.
fn environment_of(process: &Process) -> Environment {
    let libraries = process.auxv().and_then(|auxv| LinkMap::read(process, auxv.executable).ok());
    process.environment(libraries.as_ref()).or_else(|_| process.environment(None)).unwrap_or_default()
}

pub fn rank_of(pid: Pid) -> Option<u64> {
    rank(&environment_of(&*Process::open(pid).ok()?))
}

pub fn rank(environment: &Environment) -> Option<u64> {
    RANK_VARIABLES.into_iter().find_map(|[name, _]| decimal(environment.get(name)?))
}

/// The whole command line: `comm` is cut to 15 bytes, which loses a worker's rank.
pub fn title(process: &Process) -> Vec<u8> {
    let joined =
        |name| process.file(name).map(|text| pieces(&text, b"\0").collect::<Vec<_>>().join(&b' ')).unwrap_or_default();
    let title = Some(joined("cmdline")).filter(|title| !title.is_empty()).unwrap_or_else(|| joined("comm"));
    title.trim_ascii_end().to_vec()
}

type Place = (u64, Option<Vec<u8>>);

fn from_environment(environment: &Environment) -> Option<Place> {
    let job = decimal(environment.get("SLURM_JOB_ID")?)?;
    // Slurm sets no step for the batch script itself.
    let is_batch = environment.get("ENVIRONMENT") == Some(b"BATCH");
    Some((job, environment.get("SLURM_STEP_ID").or(is_batch.then_some(b"batch")).map(<[u8]>::to_vec)))
}

fn from_cgroup(process: &Process) -> Option<Place> {
    let groups = process.file("cgroup").ok()?;
    let after = |prefix: &'static [u8]| pieces(&groups, b"/\n").find_map(move |part| part.strip_prefix(prefix));
    Some((decimal(after(b"job_")?)?, after(b"step_").map(<[u8]>::to_vec)))
}

/// Each task descends from a process with the title `slurmstepd: [JOB.STEP]`.
fn from_step_daemon(process: &Process) -> Option<Place> {
    let parent = |process: &Process| Process::open(process.stat.parent?).ok();
    let mut ancestors = std::iter::successors(parent(process), |ancestor| parent(ancestor)).take(MAX_ANCESTORS);
    ancestors.find_map(|ancestor| of_step_daemon(&ancestor))
}

fn of_step_daemon(daemon: &Process) -> Option<Place> {
    let title = title(daemon);
    let (job, step) = split_once(pieces(title.strip_prefix(b"slurmstepd: [")?, b"] ").next()?, b'.')?;
    Some((decimal(job)?, Some(step.to_vec())))
}

/// From Slurm 26.05, a job's cgroup has an opaque name. The step's daemon is in the same one, and has the number.
fn from_daemon_beside(process: &Process) -> Option<Place> {
    let (group, mut place) = (step_group(process)?, None);
    let _ = for_each_process(&mut |other| {
        if place.is_none() {
            place = of_step_daemon(other).filter(|_| step_group(other).as_ref() == Some(&group));
        }
        Ok(())
    });
    place
}

/// The two names that follow `slurmstepd.scope` in its cgroup: those of the job and the step.
fn step_group(process: &Process) -> Option<[Vec<u8>; 2]> {
    let groups = process.file("cgroup").ok()?;
    let mut names = pieces(&groups, b"/\n").skip_while(|name| !name.ends_with(b"slurmstepd.scope")).skip(1);
    Some([names.next()?.to_vec(), names.next().filter(|name| name.starts_with(b"step_"))?.to_vec()])
}
