//! What the core needs from the command or the library: somewhere to speak, and a way to wait.

use core::fmt;

use rustix::process::Pid;

use crate::buffer::text::Escaped;
use crate::process::environment::Environment;
use crate::sys::clock::{self, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// One step of the work.
    Step,
    /// Something to know that is the same for every process.
    Note,
    /// Something that is likely, but not sure, to go wrong.
    Warning,
}

pub trait Frontend {
    /// Tells the user something about one process.
    fn say(&self, level: Level, pid: Pid, message: fmt::Arguments);

    /// Writes the `wanted` ones of `variables` in the way that its user would give them.
    fn spell(&self, variables: &Environment, wanted: &dyn Fn(&[u8]) -> bool, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, (name, value)) in variables.iter().filter(|(name, _)| wanted(name)).enumerate() {
            // Counter definitions are whole files.
            let (start, more) = value.get(..200).map_or((value, ""), |start| (start, "..."));
            write!(out, "{}{}={}{more}", if index == 0 { "" } else { " " }, Escaped(name), Escaped(start))?;
        }
        Ok(())
    }

    /// Waits for at most `duration`. It may return early, best when a traced thread stops.
    fn pause(&self, duration: Time) {
        clock::sleep(duration);
    }

    /// How many times the user has asked to stop waiting.
    fn interrupts(&self) -> u32 {
        0
    }

    /// Called again and again while `calls` calls are running in targets.
    fn progress(&self, _calls: usize, _elapsed: Time) {}
}

/// How long a passing obstacle, such as a runtime that is just starting, is waited for.
pub const GRACE: Time = Time::from_secs(2);

/// Paces a loop that polls: eagerly at first, then ever more slowly, up to a limit.
pub struct Backoff<'f> {
    frontend: &'f dyn Frontend,
    started: Time,
    limit: Time,
}

impl<'f> Backoff<'f> {
    /// Most stops come within this time. Sleeping for them would cost more than it saves.
    const EAGER: Time = Time::from_millis(1);
    const SLOWEST: Time = Time::from_millis(20);
    /// Ctrl-C does not end a wait that is younger than this, so that clean-up still gets its chance.
    const INSIST: Time = Time::from_secs(1);

    pub fn new(frontend: &'f dyn Frontend, limit: Time) -> Self {
        Self { frontend, started: clock::monotonic(), limit }
    }

    /// Waits a little. False means that it is time to give up.
    pub fn wait(&self) -> bool {
        let elapsed = clock::since(self.started);
        if elapsed < Self::EAGER {
            rustix::thread::sched_yield();
        } else {
            self.frontend.pause(Time(elapsed.0 / 8).min(Self::SLOWEST));
        }
        elapsed < self.limit && !(elapsed > Self::INSIST && self.frontend.interrupts() > 0)
    }
}
