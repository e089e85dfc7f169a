//! Finding out how a process exited, crashed or ran another program during a call.

use linux_raw_sys::general::{SIGKILL, SIGSYS};

use super::Site;
use super::tracee::{End, release_after_exec};
use crate::error;
use crate::error::Error;
use crate::frontend::{Backoff, Frontend, GRACE};
use crate::memory::Address;
use crate::process::{Identity, Process};
use crate::sys::signal::SignalName;

/// The last fault that we passed on to the thread.
#[derive(Clone, Copy)]
pub struct Fault {
    pub signal: u32,
    pub address: Address,
}

pub fn explain(frontend: &dyn Frontend, identity: Identity, site: &Site, end: End, fault: Option<Fault>) -> Error {
    let execed = || error!(TargetExeced, "the process ran another program (exec) during the call");
    match end {
        End::Execed => execed(),
        End::Killed(signal) => {
            let verb = if signal == SIGKILL { "was killed" } else { "crashed or was killed" };
            let mut error = error!(TargetCrashed, "the process {} during the call, with {}", verb, SignalName(signal));
            match fault {
                _ if signal == SIGSYS => error.add(format_args!(": its seccomp filter forbids a system call")),
                Some(fault) if fault.signal == signal => error.add(format_args!(" at address {}", fault.address)),
                _ => {}
            }
            error
        }
        End::Exited(status @ 1..) => error!(TargetExited, "the process exited during the call, with status {}", status),
        // An exec ends every other thread in just this way, so see what the process does next.
        End::Exited(_) | End::Vanished => {
            let backoff = Backoff::new(frontend, GRACE);
            loop {
                release_after_exec(identity.pid);
                match Process::reopen(identity) {
                    Err(_) => return error!(TargetExited, "the process exited during the call"),
                    Ok(process) if has_new_program(&process, site) && !is_held(&process) => return execed(),
                    Ok(_) if backoff.wait() => {}
                    Ok(_) => return error!(TargetExited, "the thread that ran the call exited"),
                }
            }
        }
    }
}

/// An exiting process has no memory either, but then it has no stack and no auxiliary vector.
fn has_new_program(process: &Process, site: &Site) -> bool {
    !site.is_current(process) && process.auxv().is_some()
}

fn is_held(process: &Process) -> bool {
    process.status().is_ok_and(|status| status.tracer == Some(rustix::thread::gettid()))
}
