//! The signals that ask the command to finish.

use std::cell::{Cell, OnceCell};

use linux_raw_sys::general::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
use rocinject_core::error::{Attempt, Result};
use rocinject_core::sys::signal::{SignalSet, is_ignored};
use rustix::fd::OwnedFd;
use rustix::process::getpid;

/// These only wake a sleep.
const WAKERS: [u32; 3] = [SIGCHLD, SIGPIPE, SIGXFSZ];

#[derive(Default)]
pub struct Signals {
    descriptor: OnceCell<OwnedFd>,
    /// The caught signals that would end us if they were not blocked.
    fatal: Cell<SignalSet>,
    count: Cell<u32>,
    last: Cell<Option<u32>>,
}

impl Signals {
    /// From now on, signals that would end us only ask us to finish.
    pub fn catch(&self) -> Result<()> {
        let hangup = if is_ignored(SIGHUP) { SIGTERM } else { SIGHUP };
        let signals = SignalSet::of(&[[SIGINT, SIGTERM, hangup], WAKERS].concat());
        let descriptor = signals.descriptor().to("watch for signals")?;
        self.descriptor.get_or_init(|| descriptor);
        // The first process of a container, like one that ignores them, would only lose them.
        let fatal = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal) && !getpid().is_init());
        self.fatal.set(SignalSet::of(&fatal.collect::<Vec<_>>()));
        signals.set_blocked(true).to("block signals")
    }

    /// Runs `work`, which changes nothing and may hang on a file system, with signals ending us as they would any
    /// program. Nothing less ends such a wait.
    pub fn killably<T>(&self, work: impl FnOnce() -> T) -> T {
        let fatal = self.fatal.get();
        // A signal that has already come only asks us to finish.
        self.receive();
        let _ = fatal.set_blocked(false);
        let result = work();
        let _ = fatal.set_blocked(true);
        result
    }

    /// How many signals have asked us to finish.
    pub fn count(&self) -> u32 {
        self.receive();
        self.count.get()
    }

    /// The last signal that asked us to finish.
    pub fn caught(&self) -> Option<u32> {
        self.receive();
        self.last.get()
    }

    /// The same as far as is known, with no system call.
    pub(super) fn has_caught(&self) -> bool {
        self.last.get().is_some()
    }

    pub(super) fn descriptor(&self) -> Option<&OwnedFd> {
        self.descriptor.get()
    }

    pub(super) fn receive(&self) {
        // Each is a `signalfd_siginfo`, which starts with the number.
        let mut records = [[0u8; 128]; 8];
        let read = self.descriptor().and_then(|signals| rustix::io::read(signals, records.as_flattened_mut()).ok());
        let numbers = records[..read.unwrap_or(0) / 128].iter().map(|record| u32::from(record[0]));
        for signal in numbers.filter(|signal| !WAKERS.contains(signal)) {
            self.count.update(|count| count + 1);
            self.last.set(Some(signal));
        }
    }
}
