//! How a user knows a process: by its title, its rank and its Slurm job.

use std::fmt;

use rocinject_core::buffer::text::{Escaped, decimal, pieces, split_once};
use rocinject_core::process::Process;
use rocinject_core::process::environment::Environment;
use rocinject_core::process::tree::for_each_process;
use rustix::process::Pid;

use super::rank::{Rank, ancestors, environment_of};
use super::title::Title;

#[derive(Default)]
pub struct Description {
    /// The whole command line, which can hold secrets.
    pub title: Vec<u8>,
    /// What names the process in a file that may be shared.
    pub public_title: Vec<u8>,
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
        let (title, rank) = (Title::of(process), Rank::of(process, &environment));
        Self {
            title: title.whole(),
            public_title: title.public(),
            rank: rank.map(|rank| rank.number),
            world: rank.and_then(|rank| rank.world),
            job,
            step,
            job_nodes: number("SLURM_JOB_NUM_NODES"),
            is_opaque,
        }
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
    ancestors(process).find_map(|pid| of_step_daemon(&*Process::open(pid).ok()?))
}

fn of_step_daemon(daemon: &Process) -> Option<Place> {
    let title = Title::of(daemon).whole();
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
