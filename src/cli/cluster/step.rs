//! The one Slurm step of a command: an `srun` with a task on each node, and its streams.
//!
//! Each task is a shell, which reads a copy of this program from its standard input and runs it. `srun --bcast` would
//! fail on every node when it fails on one, and leave copies behind that only a further step could remove.

use rocinject_core::buffer::text::{Escaped, words};
use rocinject_core::error;
use rocinject_core::error::{Attempt, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::file::{self, Metadata};
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsFd, AsRawFd, OwnedFd};
use rustix::fs::{CWD, OFlags, getxattr};
use rustix::io::{self, Errno};
use rustix::pipe::fcntl_setpipe_size;
use rustix::process::{Signal, kill_process};
use rustix::rand::{GetRandomFlags, getrandom};

use super::child::{self, Child};
use super::message::{Instruction, Order};
use super::slurm::{Job, Part};
use super::{relay, wire};

/// What a task prints first, before its node's name.
pub const ARRIVED: &str = "rocinject arrived on ";
/// What it prints if it cannot run the program.
pub const FAILED: &str = "rocinject cannot run";

/// The step shares the job's resources and takes none away, and it outlives any of its tasks, whatever the site's
/// defaults are.
const OPTIONS: &str = "--overlap --whole --mem=0 --gres=none --mpi=none --immediate=60 --quiet --chdir=/ \
    --job-name=rocinject --label --no-kill --kill-on-bad-exit=0 --wait=0";
/// Despite `--no-kill`, `srun` kills every task when its connection to one node breaks, unless this is set.
const SURVIVE_LOST_NODE: &str = "SLURM_PTY_PORT";
/// Slurm cuts lines at 1024 bytes, so only a broken `srun` makes longer ones.
const LONGEST_LINE: usize = 64 << 10;
/// The most that Linux gives an ordinary user by default.
const OUTPUT_PIPE: usize = 1 << 20;

/// How this program gets onto the nodes.
pub struct Program {
    /// What each task's shell runs.
    script: String,
    /// The script's `$0`: the path of the installed program, or the start of the copy's.
    path: Vec<u8>,
    /// An empty line and the program, or nothing if the nodes run the installed one.
    contents: Vec<u8>,
    arguments: Vec<Vec<u8>>,
}

impl Program {
    pub fn new(job: &Job, arguments: &[&[u8]], ours: &Environment) -> Result<Self> {
        if arguments.contains(&&b":"[..]) {
            let error = error!(SlurmFailed, "srun would take the argument \":\" for its own");
            return Err(error.with_remedy("Join it to its option: for example, write --match=:"));
        }
        let ids: Vec<_> = job.parts.iter().map(|part| part.id.to_string()).collect();
        let relay = format!("{}{}", relay::OPTION, ids.join(",")).into_bytes();
        let arguments = [relay].into_iter().chain(arguments.iter().map(|word| word.to_vec())).collect();
        let script = |prepare: &str, program: &str| {
            let run = format!(r#"{program} --version >/dev/null && exec {program} "$@""#);
            format!(r#"echo "{ARRIVED}$SLURMD_NODENAME"; {prepare}{run}; echo "{FAILED}""#)
        };
        // A copy would lose the capability that an administrator gave to pass Yama.
        if getxattr(c"/proc/self/exe", c"security.capability", &mut [0u8; 64]).is_ok() {
            let path = file::link(CWD, c"/proc/self/exe").to("find our own program")?.to_vec();
            return Ok(Self { script: script("", r#""$0""#), path, contents: Vec::new(), arguments });
        }
        let program = own_contents().to("read our own program")?;
        let mut random = [0u8; 8];
        getrandom(&mut random, GetRandomFlags::empty()).to("get a random number")?;
        let directory = ours.get("SLURM_BCAST").filter(|path| path.ends_with(b"/")).unwrap_or(b"/tmp/");
        let path = [directory, format!("rocinject-{:016x}", u64::from_le_bytes(random)).as_bytes()].concat();
        // Slurm can kill a step at any time, so the copy loses its name before it is filled, and is not made until our
        // first line has come. Nodes may share the directory. Unlike `head`, `dd` never reads past the program
        // into the orders that follow it.
        let receive = format!(
            r#"f="$0-$SLURMD_NODENAME"; read -r _ && (umask 077; set -C; : >"$f") && exec 3>"$f" 4<"$f" && \
            command -p rm "$f" && command -p chmod 700 /proc/self/fd/4 && \
            command -p dd bs={} count=1 iflag=fullblock status=none >&3 && exec 3>&- && "#,
            program.len()
        );
        let contents = [b"\n", &program[..]].concat();
        let receive = receive.split("\\\n").map(str::trim_start).collect::<String>();
        Ok(Self { script: script(&receive, "/proc/self/fd/4"), path, contents, arguments })
    }

    /// The `srun` line, as one would type it to a shell.
    pub fn shown(&self, job: &Job) -> String {
        let quote = |word: &Vec<u8>| {
            let is_bare = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_=./,:+".contains(byte);
            let shown = Escaped(word).to_string();
            if !word.is_empty() && word.iter().all(is_bare) {
                shown
            } else {
                format!("'{}'", shown.replace('\'', r"'\''"))
            }
        };
        self.command(job, &[]).iter().map(quote).collect::<Vec<_>>().join(" ")
    }

    /// `inputs` has the input of each part after the first.
    fn command(&self, job: &Job, inputs: &[OwnedFd]) -> Vec<Vec<u8>> {
        let mut command = vec![b"srun".to_vec(), format!("--jobid={}", job.parts[0].id).into_bytes()];
        for (index, Part { group, nodes, .. }) in used_parts(job).enumerate() {
            let count = nodes.len();
            let mut options = format!("--nodelist={} --nodes={count} --ntasks={count} {OPTIONS}", nodes.join(","));
            options.push_str(" --ntasks-per-node=1");
            options.extend(group.map(|group| format!(" --het-group={group}")));
            if index > 0 {
                command.push(b":".into());
                // Parts that shared one input would each get only some of it.
                options.extend(inputs.get(index - 1).map(|input| format!(" --input=/dev/fd/{}", input.as_raw_fd())));
            }
            command.extend(words(options.as_bytes()).map(<[u8]>::to_vec));
            command.extend([b"/bin/sh".into(), b"-c".into(), self.script.clone().into_bytes(), self.path.clone()]);
            command.extend(self.arguments.iter().cloned());
        }
        command
    }
}

fn own_contents() -> io::Result<Vec<u8>> {
    let program = file::open(CWD, b"/proc/self/exe", OFlags::RDONLY)?;
    let mut contents = vec![0; Metadata::of(&program)?.size as usize];
    let count = file::fill(program.as_fd(), &mut contents)?;
    if count == contents.len() { Ok(contents) } else { Err(Errno::NODATA) }
}

fn used_parts(job: &Job) -> impl Iterator<Item = &Part> {
    job.parts.iter().filter(|part| !part.nodes.is_empty())
}

pub struct Step {
    srun: Child,
    /// One for each part of the job. Every task of that part gets all of it.
    inputs: Vec<Input>,
    /// Whether [`Self::open_input`] has been called.
    is_open: bool,
    /// What has come on standard output and standard error, and is not yet a whole line.
    unread: [Vec<u8>; 2],
}

struct Input {
    pipe: OwnedFd,
    unsent: Vec<u8>,
}

/// A line from the step.
pub struct Line<'l> {
    pub is_error: bool,
    /// What `srun` put before it to tell the tasks apart. Its own messages have its name there.
    pub label: &'l [u8],
    pub text: &'l [u8],
}

impl Step {
    pub fn start(job: &Job, program: &Program) -> Result<Self> {
        let (mut readers, mut writers) = (Vec::new(), Vec::new());
        for _ in used_parts(job).skip(1) {
            let (reader, writer) = child::inherited_pipe().to("make a pipe")?;
            readers.push(reader);
            writers.push(writer);
        }
        let mut variables = job.variables.try_clone()?;
        variables.set(SURVIVE_LOST_NODE, b"0")?;
        let (srun, first) = child::spawn(&program.command(job, &readers), &variables)?;
        // With a larger pipe, `srun` goes on receiving while we write the trace.
        let _ = srun.outputs[0].as_ref().map(|output| fcntl_setpipe_size(output, OUTPUT_PIPE));
        let input = |pipe| Input { pipe, unsent: program.contents.clone() };
        let inputs = [first].into_iter().chain(writers).map(input).collect();
        Ok(Self { srun, inputs, is_open: false, unread: Default::default() })
    }

    /// Lets the program and the orders go out, once every task has arrived. A step that lacks one may be killed, and a
    /// late task that found input then could die with its file made and not yet deleted.
    pub fn open_input(&mut self) {
        self.is_open = true;
    }

    /// `node` is `None` for an order to every node. It goes with the next [`Self::flush`].
    pub fn order(&mut self, node: Option<&str>, instruction: Instruction) {
        let order = Order { node: node.map(String::from), instruction };
        self.inputs.iter_mut().for_each(|input| wire::push_frame(&mut input.unsent, &order));
    }

    pub fn flush(&mut self) {
        for Input { pipe, unsent } in self.inputs.iter_mut().filter(|input| self.is_open && !input.unsent.is_empty()) {
            match io::write(pipe, unsent) {
                Ok(count) if count < unsent.len() => drop(unsent.drain(..count)),
                Err(Errno::AGAIN | Errno::INTR) => {}
                // If `srun` has gone, its outputs end too.
                _ => *unsent = Vec::new(),
            }
        }
    }

    /// What to wait for before the next [`Self::read`] and [`Self::flush`].
    pub fn awaited(&self) -> Vec<PollFd<'_>> {
        let waiting = self.inputs.iter().filter(|input| self.is_open && !input.unsent.is_empty());
        self.srun.awaited().chain(waiting.map(|input| PollFd::new(&input.pipe, PollFlags::OUT))).collect()
    }

    /// Passes on the lines that have come.
    pub fn read(&mut self, each: &mut dyn FnMut(Line)) {
        for (output, unread) in self.unread.iter_mut().enumerate() {
            self.srun.read(output, unread);
            let is_last = self.srun.outputs[output].is_none();
            let mut start = 0;
            let mut pass_on = |line: &[u8]| {
                let colon = memchr::memchr(b':', line).filter(|&colon| line.get(colon + 1) == Some(&b' '));
                let (label, text) = colon.map_or((&[][..], line), |colon| (&line[..colon], &line[colon + 2..]));
                each(Line { is_error: output == 1, label, text });
            };
            for end in memchr::memchr_iter(b'\n', unread) {
                pass_on(&unread[start..end]);
                start = end + 1;
            }
            if unread.len() - start > if is_last { 0 } else { LONGEST_LINE } {
                pass_on(&unread[start..]);
                start = unread.len();
            }
            unread.drain(..start);
        }
    }

    pub fn has_ended(&self) -> bool {
        self.srun.has_closed()
    }

    /// Slurm then kills the tasks with no warning. Merely dropping the step asks them to finish.
    pub fn kill(self) {
        let _ = kill_process(self.srun.pid, Signal::TERM);
    }
}
