//! What we ask of Slurm's own commands.

use rocinject_core::buffer::text::{Escaped, decimal, pieces, words};
use rocinject_core::error::{Attempt, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::file;
use rocinject_core::{bail, error};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{CWD, getxattr};
use rustix::process::{WaitOptions, waitpid};
use rustix::rand::{GetRandomFlags, getrandom};

use super::child::{self, Child};
use super::relay;

/// A step that shares the job's resources and takes none away, whatever the site's defaults are.
const STEP: &str = "--overlap --whole --nodes=1 --ntasks=1 --mem=0 --gres=none --mpi=none --immediate=60 --quiet \
    --chdir=/ --job-name=rocinject";
/// Of Slurm's variables, these say where the cluster is. The others describe a job, or change what `srun` does.
const KEPT: [&str; 4] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS"];

pub struct Slurm {
    pub job: u64,
    variables: Environment,
    program: Vec<u8>,
    /// Where a node gets its copy of the program, unless it runs the installed one.
    pub copy: Option<Vec<u8>>,
}

impl Slurm {
    pub fn new(job: u64, ours: &Environment) -> Result<Self> {
        let is_slurms = |name: &[u8]| ["SLURM_", "SRUN_", "SQUEUE_"].iter().any(|own| name.starts_with(own.as_bytes()));
        let variables = ours.filter(&|name| !is_slurms(name) || KEPT.iter().any(|kept| kept.as_bytes() == name))?;
        let program = file::link(CWD, c"/proc/self/exe").to("find our own program")?.to_vec();
        // A copy would lose the capability that an administrator gave to pass Yama.
        let is_installed = getxattr(c"/proc/self/exe", c"security.capability", &mut [0u8; 64]).is_ok();
        let mut random = [0u8; 8];
        getrandom(&mut random, GetRandomFlags::empty()).to("get a random number")?;
        let directory = ours.get("SLURM_BCAST").filter(|path| path.ends_with(b"/")).unwrap_or(b"/tmp/");
        let copy = [directory, format!("rocinject-{:016x}", u64::from_le_bytes(random)).as_bytes()].concat();
        Ok(Self { job, variables, program, copy: (!is_installed).then_some(copy) })
    }

    pub fn nodes(&self) -> Result<Vec<String>> {
        let job = self.job;
        let listing = self.ask(&split(&format!("squeue --noheader --states=all --jobs={job} --format=%A|%T|%N")))?;
        // The number of an array also lists its other tasks.
        let rows = pieces(&listing, b"\n").map(|line| pieces(line, b"| ").collect::<Vec<_>>());
        let list = match &rows.into_iter().find(|row| row.first().and_then(|id| decimal(id)) == Some(job)).as_deref() {
            Some([_, b"RUNNING", list]) => list.to_vec(),
            Some([_, state, ..]) => bail!(SlurmFailed, "job {job} is {}, not running", Escaped(state)),
            _ => bail!(SlurmFailed, "Slurm knows no job {job}"),
        };
        let names = self.ask(&[&split("scontrol show hostnames")[..], &[list]].concat())?;
        let names: Vec<_> = words(&names).map(|name| Escaped(name).to_string()).collect();
        if names.is_empty() { Err(error!(SlurmFailed, "job {job} has no nodes")) } else { Ok(names) }
    }

    /// The command that runs us with `arguments` on `node`.
    pub fn step(&self, node: &str, arguments: &[&[u8]]) -> Vec<Vec<u8>> {
        let mut words = self.srun(node);
        words.extend(self.copy_on(node).map(|copy| [b"--bcast=", &copy[..]].concat()));
        words.extend([self.program.clone(), if self.copy.is_some() { relay::COPY } else { relay::INSTALLED }.into()]);
        words.extend(arguments.iter().map(|word| word.to_vec()));
        words
    }

    /// The command that removes a copy which could not run, and so could not remove itself.
    pub fn removal(&self, node: &str) -> Option<Vec<Vec<u8>>> {
        Some([self.srun(node), split("/bin/rm -f --"), vec![self.copy_on(node)?]].concat())
    }

    /// Nodes may share the directory, and each removes its own.
    pub fn copy_on(&self, node: &str) -> Option<Vec<u8>> {
        Some([self.copy.as_deref()?, b"-", node.as_bytes()].concat())
    }

    pub fn start(&self, words: &[Vec<u8>]) -> Result<Child> {
        child::spawn(words, &self.variables)
    }

    fn srun(&self, node: &str) -> Vec<Vec<u8>> {
        split(&format!("srun --jobid={} --nodelist={node} {STEP}", self.job))
    }

    /// What the command prints. It has its own time limit, and Ctrl-C still ends us.
    fn ask(&self, words: &[Vec<u8>]) -> Result<Vec<u8>> {
        let (mut child, mut texts) = (self.start(words)?, [Vec::new(), Vec::new()]);
        while !child.has_closed() {
            let sources = child.outputs.iter().flatten().map(|source| PollFd::new(source, PollFlags::IN));
            let _ = poll(&mut sources.collect::<Vec<_>>(), None);
            texts.iter_mut().enumerate().for_each(|(output, text)| child.read(output, text));
        }
        let [answer, complaint] = texts;
        // There is no status to collect if our caller left SIGCHLD ignored.
        let status = waitpid(Some(child.pid), WaitOptions::empty()).ok().flatten();
        if status.map_or(answer.is_empty(), |(_, status)| status.exit_status() != Some(0)) {
            let complaint = pieces(&complaint, b"\n").collect::<Vec<_>>().join(&b"; "[..]);
            bail!(SlurmFailed, "cannot ask Slurm about job {}: {}", self.job, Escaped(&complaint));
        }
        Ok(answer)
    }
}

fn split(line: &str) -> Vec<Vec<u8>> {
    words(line.as_bytes()).map(<[u8]>::to_vec).collect()
}

/// The words as one would type them to a shell.
pub fn typed(words: &[Vec<u8>]) -> String {
    let quote = |word: &Vec<u8>| {
        let is_bare =
            !word.is_empty() && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_=./,:+".contains(byte));
        let shown = Escaped(word).to_string();
        if is_bare { shown } else { format!("'{}'", shown.replace('\'', r"'\''")) }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}
