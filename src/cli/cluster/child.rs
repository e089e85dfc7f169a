//! Starting a program with pipes for its streams.

use rocinject_core::buffer::text::pieces;
use rocinject_core::error::{Attempt, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::signal::SignalSet;
use rocinject_core::sys::stdio::STDERR;
use rocinject_core::sys::{exec, file};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{self, Errno, FdFlags, fcntl_setfd};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, WaitOptions, setsid, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::os::exec::exec_program;

/// All that a pipe holds.
const BLOCK: usize = 64 << 10;

pub struct Child {
    pub pid: Pid,
    /// Its standard output and its standard error. Each is `None` once it has ended.
    pub outputs: [Option<OwnedFd>; 2],
}

/// A pipe for a child's output: our end, which does not block, and the child's.
pub fn output_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    fcntl_setfl(&reader, OFlags::NONBLOCK).map(|()| (reader, writer))
}

/// A pipe for a child's input: the child's end, and ours, which does not block.
pub fn input_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    fcntl_setfl(&writer, OFlags::NONBLOCK).map(|()| (reader, writer))
}

/// An [`input_pipe`] that the next program gets under the same number.
pub fn inherited_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = input_pipe()?;
    fcntl_setfd(&reader, FdFlags::empty()).map(|()| (reader, writer))
}

/// Gives the child and its input. It has a session of its own, so Ctrl-C and a hangup reach only us.
pub fn spawn(words: &[Vec<u8>], variables: &Environment) -> Result<(Child, OwnedFd)> {
    let start = || {
        let (stdin, input) = input_pipe()?;
        let (output, stdout) = output_pipe()?;
        let (errors, stderr) = output_pipe()?;
        if let Some(pid) = exec::fork()? {
            return Ok((Child { pid, outputs: [Some(output), Some(errors)] }, input));
        }
        if dup2_stdin(stdin).and(dup2_stdout(stdout)).and(dup2_stderr(stderr)).is_ok() {
            let _ = setsid();
            let _ = SignalSet(u64::MAX).set_blocked(false);
            let _ = file::write_all(STDERR, format!("{}\n", exec_program(words, variables).detail()).as_bytes());
        }
        exec::exit(127)
    };
    start().to("start a process")
}

/// What a program prints or, if it fails, its complaint on one line. Ctrl-C still ends us meanwhile.
pub fn output(words: &[Vec<u8>], variables: &Environment) -> Result<Result<Vec<u8>, Vec<u8>>> {
    let (mut child, _) = spawn(words, variables)?;
    let (mut answer, mut complaint) = (Vec::new(), Vec::new());
    while !child.has_closed() {
        let _ = poll(&mut child.awaited().collect::<Vec<_>>(), None);
        child.read(0, &mut answer);
        child.read(1, &mut complaint);
    }
    // There is no status to collect if our caller left SIGCHLD ignored.
    let status = waitpid(Some(child.pid), WaitOptions::empty()).ok().flatten();
    let has_failed = status.map_or(answer.is_empty(), |(_, status)| status.exit_status() != Some(0));
    Ok(if has_failed { Err(pieces(&complaint, b"\n").collect::<Vec<_>>().join(&b"; "[..])) } else { Ok(answer) })
}

/// Adds what has come to `bytes`, and returns false at the end.
pub fn read(source: impl AsFd, bytes: &mut Vec<u8>) -> bool {
    let mut block = [const { std::mem::MaybeUninit::uninit() }; BLOCK];
    match io::read(source, &mut block) {
        Ok((came, _)) => {
            bytes.extend_from_slice(came);
            !came.is_empty()
        }
        Err(errno) => matches!(errno, Errno::AGAIN | Errno::INTR),
    }
}

impl Child {
    /// Adds what has come on one of its outputs to `bytes`.
    pub fn read(&mut self, output: usize, bytes: &mut Vec<u8>) {
        self.outputs[output].take_if(|source| !read(source, bytes));
    }

    pub fn awaited(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.outputs.iter().flatten().map(|output| PollFd::new(output, PollFlags::IN))
    }

    pub fn has_closed(&self) -> bool {
        self.outputs.iter().all(Option::is_none)
    }
}
