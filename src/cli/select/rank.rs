//! Which rank of its job a process is.
//!
//! Launchers say so in variables. But a server that starts its own workers passes its variables on to all of them, so
//! a variable counts only if it tells the process from the workers beside it.

use std::cell::LazyCell;

use rocinject_core::buffer::text::decimal;
use rocinject_core::process::environment::Environment;
use rocinject_core::process::{Process, tree};
use rocinject_core::rocm::target::detect::{holds_gpu, is_rocm};
use rocinject_core::symbols::LinkMap;
use rustix::process::Pid;

use super::title::Title;

/// The innermost launcher first: under `srun torchrun`, every worker of a node shares Slurm's rank.
/// Beside each is the variable that says how many ranks there are.
const VARIABLES: [[&str; 2]; 9] = [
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
/// Workers that differ in one of these belong to different jobs.
const JOB_VARIABLES: [&str; 3] = ["SLURM_JOB_ID", "SLURM_STEP_ID", "MASTER_PORT"];
/// If this many workers share a value, the rest do too.
const ENOUGH_PEERS: usize = 16;
pub const MAX_ANCESTORS: usize = 64;

#[derive(Clone, Copy)]
pub struct Rank {
    pub number: u64,
    /// How many ranks there are on all nodes together.
    pub world: Option<u64>,
}

impl Rank {
    pub fn of(process: &Process, environment: &Environment) -> Option<Self> {
        let number = |name| decimal(environment.get(name)?);
        let mut repeated = None;
        for [name, world] in VARIABLES {
            let Some(rank) = number(name).map(|rank| Self { number: rank, world: number(world) }) else { continue };
            match origin(process, environment, name) {
                Origin::Own => return Some(rank),
                Origin::Repeated => repeated = repeated.or(Some(rank)),
                Origin::Inherited => {}
            }
        }
        Title::of(process).rank().map(|number| Self { number, world: None }).or(repeated)
    }
}

/// How a process came by the value of a variable.
enum Origin {
    /// It tells the process from the workers beside it.
    Own,
    /// The parent gave the same value to each worker, as a shell does that starts several jobs.
    Repeated,
    /// An ancestor has the value too, and so have all the workers below that.
    Inherited,
}

pub fn rank_of(pid: Pid) -> Option<u64> {
    let process = Process::open(pid).ok()?;
    Some(Rank::of(&process, &environment_of(&process))?.number)
}

/// The live environment, or else the one that it started with, or else none.
pub fn environment_of(process: &Process) -> Environment {
    let libraries = process.auxv().and_then(|auxv| LinkMap::read(process, auxv.executable).ok());
    process.environment(libraries.as_ref()).or_else(|_| process.environment(None)).unwrap_or_default()
}

/// The parent of `process`, its parent, and so on.
pub fn ancestors(process: &Process) -> impl Iterator<Item = Pid> + use<> {
    std::iter::successors(process.stat.parent, |&pid| Process::open(pid).ok()?.stat.parent).take(MAX_ANCESTORS)
}

/// Compares the value of `name` with that of the nearest workers: the siblings, or else the cousins.
fn origin(process: &Process, environment: &Environment, name: &str) -> Origin {
    let value = environment.get(name);
    let has_gpu = LazyCell::new(|| holds_gpu(process));
    // Whether this is a worker of the same job, and if so whether it has the same value.
    let compare = |pid: Pid| {
        let peer = Process::open(pid).ok().filter(|peer| !peer.stat.is_fork_only || holds_gpu(peer))?;
        let theirs = Some(&peer).filter(|peer| is_rocm(peer)).map(|peer| environment_of(peer))?;
        let is_same_job = JOB_VARIABLES.iter().all(|name| theirs.get(name) == environment.get(name));
        let is_same = Some(theirs.get(name).filter(|_| is_same_job)?) == value;
        // A helper that has only loaded ROCm takes no rank from a process that uses a GPU.
        (!is_same || !*has_gpu || holds_gpu(&peer)).then_some(is_same)
    };
    let agree = |peers: &mut dyn Iterator<Item = Pid>| {
        let mut verdicts = peers.filter_map(compare).take(ENOUGH_PEERS).peekable();
        verdicts.peek().is_some().then(|| verdicts.all(|is_same| is_same))
    };
    let mut below = process.pid;
    for pid in ancestors(process) {
        let children = tree::children(pid).unwrap_or_default();
        let siblings = || children.iter().copied().filter(|&child| child != below);
        let siblings_agree = agree(&mut siblings());
        if siblings_agree == Some(false) {
            break;
        }
        let Some(ancestor) = Process::open(pid).ok().filter(|ancestor| environment_of(ancestor).get(name) == value)
        else {
            return if siblings_agree.is_some() { Origin::Repeated } else { Origin::Own };
        };
        let mut cousins = siblings().flat_map(|sibling| tree::family(sibling).unwrap_or_default().into_each().skip(1));
        match siblings_agree.or_else(|| holds_gpu(&ancestor).then_some(true)).or_else(|| agree(&mut cousins)) {
            Some(true) => return Origin::Inherited,
            Some(false) => break,
            None => below = pid,
        }
    }
    Origin::Own
}
