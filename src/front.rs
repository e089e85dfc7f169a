//! What the core needs from the command or the library: somewhere to speak, and a way to wait.

use core::fmt;
use core::time::Duration;

use rustix::process::Pid;

use crate::sys::clock;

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
    fn pause(&self, duration: Duration) {
        clock::sleep(duration);
    }

    /// Whether the user has asked to stop waiting.
    fn is_interrupted(&self) -> bool {
        false
    }

    /// Called again and again while `calls` calls are running in targets.
    fn progress(&self, _calls: usize, _elapsed: Duration) {}
}

/// How long a passing obstacle, such as a runtime that is just starting, is waited for.
pub const GRACE: Duration = Duration::from_secs(2);

/// Paces a loop that polls: eagerly at first, then ever more slowly, up to a limit.
pub struct Patience<'f> {
    front: &'f dyn Front,
    started: Duration,
    limit: Duration,
}

impl<'f> Patience<'f> {
    /// Most stops come sooner than a sleeping CPU wakes.
    const EAGER: Duration = Duration::from_micros(200);
    const SLOWEST: Duration = Duration::from_millis(20);
    /// A wait ignores the user for this long, so that Ctrl-C does not keep a detach from starting.
    const INSIST: Duration = Duration::from_secs(1);

    pub fn new(front: &'f dyn Front, limit: Duration) -> Self {
        Self { front, started: clock::monotonic(), limit }
    }

    /// Waits a little. False means that it is time to give up.
    pub fn wait(&self) -> bool {
        let elapsed = clock::since(self.started);
        if elapsed < Self::EAGER {
            rustix::thread::sched_yield();
        } else {
            self.front.pause((elapsed / 8).min(Self::SLOWEST));
        }
        elapsed < self.limit && !(elapsed > Self::INSIST && self.front.is_interrupted())
    }
}
