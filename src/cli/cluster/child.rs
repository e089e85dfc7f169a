//! Starting a program with pipes for its streams.

use rocinject_core::error::{Attempt, Result};
use rocinject_core::frontend::Frontend;
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::signal::SignalSet;
use rocinject_core::sys::stdio::STDERR;
use rocinject_core::sys::{exec, file};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{self, Errno};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, setsid, waitpid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::os::exec::exec_program;
use crate::ui::console::Console;

/// The most that one read takes, which is all that a pipe holds.
const BLOCK: usize = 64 << 10;

pub struct Child {
    pub pid: Pid,
    pub input: OwnedFd,
    /// Its standard output and one more stream. Each is `None` once it has ended.
    pub outputs: [Option<OwnedFd>; 2],
}

pub enum Side {
    Parent(Child),
    /// With its end of the third pipe. The other two are its standard input and output.
    Child(OwnedFd),
}

/// Only the parent's ends are non-blocking.
pub fn fork() -> io::Result<Side> {
    let pipe = || pipe_with(PipeFlags::CLOEXEC);
    let ((stdin, input), (first, stdout), (second, third)) = (pipe()?, pipe()?, pipe()?);
    [&input, &first, &second].into_iter().try_for_each(|end| fcntl_setfl(end, OFlags::NONBLOCK))?;
    let Some(pid) = exec::fork()? else {
        dup2_stdin(stdin).and_then(|()| dup2_stdout(stdout)).unwrap_or_else(|_| exec::exit(126));
        return Ok(Side::Child(third));
    };
    Ok(Side::Parent(Child { pid, input, outputs: [Some(first), Some(second)] }))
}

/// The second output is its standard error. It has a session of its own, so Ctrl-C and a hangup reach only us.
pub fn spawn(words: &[Vec<u8>], variables: &Environment) -> Result<Child> {
    match fork().to("start a process")? {
        Side::Parent(child) => Ok(child),
        Side::Child(errors) => {
            let _ = (dup2_stderr(errors), setsid(), SignalSet(u64::MAX).set_blocked(false));
            let _ = file::write_all(STDERR, format!("{}\n", exec_program(words, variables).detail()).as_bytes());
            exec::exit(127)
        }
    }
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

    pub fn has_closed(&self) -> bool {
        self.outputs.iter().all(Option::is_none)
    }

    /// Waits for it until `deadline`, by the monotonic clock, and then ends it.
    pub fn succeeds_by(self, deadline: Time, console: &Console) -> bool {
        loop {
            match waitpid(Some(self.pid), WaitOptions::NOHANG) {
                // SIGCHLD ends the pause.
                Ok(None) if clock::monotonic() < deadline => console.pause(deadline - clock::monotonic()),
                Ok(None) => {
                    let _ = kill_process(self.pid, Signal::TERM);
                    return false;
                }
                ended => return matches!(ended, Ok(Some((_, status))) if status.exit_status() == Some(0)),
            }
        }
    }
}
