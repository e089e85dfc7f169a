//! What the core needs from the command or the library: somewhere to speak, and a way to wait.

use core::fmt;

use rustix::process::Pid;

use crate::sys::clock::{self, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// One step of the work.
    Step,
    /// Something that is likely, but not sure, to go wrong.
    Warning,
}

pub trait Front {
    /// Never called while a thread of the application is held, since output can block.
    fn say(&self, level: Level, pid: Pid, message: fmt::Arguments);

    /// Waits for at most `duration`. It may return early, best when a traced thread stops.
    fn pause(&self, duration: Time) {
        clock::sleep(duration);
    }

    /// Whether the user has asked to stop waiting.
    fn is_interrupted(&self) -> bool {
        false
    }

    /// Called again and again while `calls` calls are running in targets.
    fn progress(&self, _calls: usize, _elapsed: Time) {}
}

/// How long a passing obstacle, such as a runtime that is just starting, is waited for.
pub const GRACE: Time = Time::from_secs(2);

/// Paces a loop that polls: eagerly at first, then ever more slowly, up to a limit.
pub struct Patience<'f> {
    front: &'f dyn Front,
    started: Time,
    limit: Time,
}

impl<'f> Patience<'f> {
    /// Most stops come this soon, and waking a sleeping CPU for each would add a good part of it.
    const EAGER: Time = Time::from_millis(1);
    const SLOWEST: Time = Time::from_millis(20);
    /// A wait ignores the user for this long, so that Ctrl-C does not keep a detach from starting.
    const INSIST: Time = Time::from_secs(1);

    pub fn new(front: &'f dyn Front, limit: Time) -> Self {
        Self { front, started: clock::monotonic(), limit }
    }

    /// Waits a little. False means that it is time to give up.
    pub fn wait(&self) -> bool {
        let elapsed = clock::since(self.started);
        if elapsed < Self::EAGER {
            rustix::thread::sched_yield();
        } else {
            self.front.pause(Time(elapsed.0 / 8).min(Self::SLOWEST));
        }
        elapsed < self.limit && !(elapsed > Self::INSIST && self.front.is_interrupted())
    }
}
