//! What we ask of Slurm's own commands: where a job runs.

use rocinject_core::buffer::text::{Escaped, decimal, pieces, split_once, words};
use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;
use rocinject_core::{bail, error};
use rocinject_profile::order::Order;

use super::child;

/// Of Slurm's variables, these say where the cluster is. The others describe a job, or change what a command does.
const KEPT: [&str; 4] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS"];
const PREFIXES: [&str; 4] = ["SLURM_", "SRUN_", "SQUEUE_", "SINFO_"];

/// A running job.
pub struct Job {
    /// An ordinary job has one. The first of a heterogeneous job is its leader.
    pub parts: Vec<Part>,
    /// The nodes that Slurm knows not to respond. They are in no part.
    pub dead: Vec<String>,
    /// The environment for Slurm's commands.
    pub variables: Environment,
}

pub struct Part {
    pub id: u64,
    /// Its place in a heterogeneous job.
    pub group: Option<u64>,
    /// A node that two parts share is only in the first.
    pub nodes: Vec<String>,
}

/// A line of `squeue`.
struct Listed {
    id: u64,
    /// Its leader's number and its own place, if it is a part of a heterogeneous job.
    heterogeneous: Option<(u64, u64)>,
    state: String,
    node_list: String,
}

impl Job {
    /// The number of any part of a heterogeneous job stands for all of it.
    pub fn find(id: u64, ours: &Environment) -> Result<Self> {
        let is_slurms = |name: &[u8]| PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        let variables = ours.filter(&|name| !is_slurms(name) || KEPT.iter().any(|kept| kept.as_bytes() == name))?;
        let ask = |line: &str| {
            let command: Vec<_> = words(line.as_bytes()).map(<[u8]>::to_vec).collect();
            child::output(&command, &variables)?
                .map_err(|complaint| error!(SlurmFailed, "cannot ask Slurm about job {id}: {}", Escaped(&complaint)))
        };
        let list = |id| {
            let listing = ask(&format!("squeue --noheader --states=all --jobs={id} --format=%A|%i|%T|%N"));
            listing.map(|listing| pieces(&listing, b"\n").filter_map(Listed::parse).collect::<Vec<_>>())
        };
        let names = |text: Vec<u8>| words(&text).map(|name| Escaped(name).to_string()).collect::<Vec<_>>();

        // The number of an array also lists its other tasks.
        let Some(named) = list(id)?.into_iter().find(|listed| listed.id == id) else {
            bail!(SlurmFailed, "Slurm knows no job {id}");
        };
        if named.state != "RUNNING" {
            bail!(SlurmFailed, "job {id} is {}, not running", named.state);
        }
        let mut listed = match named.heterogeneous {
            Some((leader, _)) => list(leader)?,
            None => vec![named],
        };
        listed.retain(|part| part.state == "RUNNING" && !part.node_list.is_empty());
        listed.order_by_key(|part| part.heterogeneous);

        let (mut parts, mut dead) = (Vec::<Part>::new(), Vec::new());
        for Listed { id, heterogeneous, node_list, .. } in listed {
            let mut nodes = names(ask(&format!("scontrol show hostnames {node_list}"))?);
            nodes.retain(|node| !dead.contains(node) && !parts.iter().any(|part| part.nodes.contains(node)));
            // A site can hide its nodes' states. A dead one is then found when the step does not start on it.
            let silent = ask(&format!("sinfo --noheader --all --dead --Node --format=%N --nodes={node_list}"));
            let silent = silent.map(names).unwrap_or_default();
            dead.extend(nodes.extract_if(.., |node| silent.contains(node)));
            parts.push(Part { id, group: heterogeneous.map(|(_, group)| group), nodes });
        }
        if parts.is_empty() {
            bail!(SlurmFailed, "job {id} has no nodes");
        }
        Ok(Self { parts, dead, variables })
    }

    pub fn nodes(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().flat_map(|part| &part.nodes)
    }
}

impl Listed {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b'|').map(<[u8]>::trim_ascii);
        let id = decimal(fields.next()?)?;
        let place = split_once(fields.next()?, b'+');
        let heterogeneous = place.and_then(|(leader, group)| decimal(leader).zip(decimal(group)));
        let state = Escaped(fields.next()?).to_string();
        Some(Self { id, heterogeneous, state, node_list: Escaped(fields.next()?).to_string() })
    }
}
