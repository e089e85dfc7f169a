//! Learning how a recorded process ended.

use rocinject_core::error;
use rocinject_core::error::Error;
use rocinject_core::process::ending::Ending;
use rocinject_core::process::{Identity, Process};
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::signal::SignalName;
use rocinject_profile::model::Exit;
use rustix::fd::OwnedFd;
use rustix::process::{PidfdFlags, pidfd_open};

/// How long a process that has begun to exit gets to finish, or a new program to show that it stays.
const LIMIT: Time = Time::from_millis(300);
/// How often a failed read is put down to a thread that exited alone.
const RETRIES: u32 = 64;

pub struct ExitWatch {
    identity: Identity,
    /// From Linux 6.15, this gives the status even after the parent has collected it.
    handle: Option<OwnedFd>,
    /// By the monotonic clock.
    first_poll: Option<Time>,
    retries: u32,
}

#[derive(Clone, Copy)]
pub enum Fate {
    Ended(Ending),
    /// It has run another program, or is still in its exit handlers.
    Alive,
    /// Its parent collected it before we could read its status.
    Collected,
}

impl ExitWatch {
    pub fn new(process: &Process) -> Self {
        let handle = pidfd_open(process.pid, PidfdFlags::empty()).ok();
        Self { identity: process.identity(), handle, first_poll: None, retries: 0 }
    }

    pub fn may_retry(&mut self) -> bool {
        self.retries += 1;
        self.retries <= RETRIES
    }

    /// `None` while it is too early to say.
    pub fn poll(&mut self) -> Option<Fate> {
        let is_late = clock::since(*self.first_poll.get_or_insert_with(clock::monotonic)) > LIMIT;
        if Process::reopen(self.identity).is_ok() {
            return is_late.then_some(Fate::Alive);
        }
        match Ending::of(self.identity, self.handle.as_ref()) {
            Some(ending) => Some(Fate::Ended(ending)),
            None => is_late.then_some(Fate::Collected),
        }
    }
}

/// The exit to report, and the failure that it is, if it is one.
pub fn judge(fate: Fate, ran_exit_handlers: bool) -> (Exit, Option<Error>) {
    match fate {
        Fate::Ended(Ending::Exited(status)) => (Exit::Status(status as i32), None),
        Fate::Ended(Ending::Killed(signal)) => {
            let failure = error!(TargetCrashed, "it was killed by {} during the recording", SignalName(signal));
            (Exit::Signal(signal as i32), Some(failure))
        }
        Fate::Collected if !ran_exit_handlers => {
            let failure = error!(TargetCrashed, "it ended abruptly during the recording, by a signal or by _exit");
            (Exit::Unknown, Some(failure.with_remedy("Only its parent has its status; see the job's log")))
        }
        Fate::Alive | Fate::Collected => (Exit::Unknown, None),
    }
}
