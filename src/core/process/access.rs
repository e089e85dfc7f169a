//! Whether we may trace a process. `denial` finds out why not.

use super::status::Status;
use super::{Process, denial};
use crate::buffer::text::Escaped;
use crate::error::{Error, Result};
use crate::sys::ptrace;
use crate::{bail, error};

/// Checks that we may trace the process, without touching it.
pub fn check(process: &Process) -> Result<()> {
    // A seccomp filter may deny ptrace alone.
    if process.is_traceable() && !ptrace::is_filtered() {
        return Ok(());
    }
    // A process that is exiting has no memory to let us at.
    Process::open(process.pid)?;
    Err(denial::explain(process).unwrap_or_else(|| error!(Denied, "the kernel does not let us trace it")))
}

/// Fails if another tracer has the thread.
pub fn check_untraced(status: &Status) -> Result<()> {
    match status.tracer {
        Some(tracer) => {
            let comm = Process::open(tracer).ok().and_then(|tracer| tracer.file("comm").ok());
            let name = comm.as_deref().unwrap_or(b"name unknown").trim_ascii_end();
            bail!(AlreadyTraced, "it is already traced by PID {} ({})", tracer, Escaped(name))
        }
        None if status.state == b't' => Err(traced_from_outside()),
        None => Ok(()),
    }
}

pub fn traced_from_outside() -> Error {
    error!(AlreadyTraced, "it is already traced from another PID namespace, or a security module denies ptrace")
}
