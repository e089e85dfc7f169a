//! The stand-in's host program, running and ready.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use super::{Launch, Process, Rocm, TempDir};

/// A [`Process`] that speaks the host's line protocol.
pub struct Host {
    process: Process,
    /// The working directory, since tools write there. It starts empty.
    pub directory: TempDir,
}

impl Host {
    /// An attachable host of the current ROCm, with these options.
    #[track_caller]
    pub fn with(options: &[&str]) -> Self {
        Self::start(Rocm::current().host().args(options))
    }

    /// Starts a host, or a command that leads to one, in a directory of its own, and waits until it
    /// is ready.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let directory = TempDir::shared();
        let mut process = command.current_dir(&directory).start();
        process.expect("ready");
        Self { process, directory }
    }

    /// The PID as a command-line argument.
    pub fn id(&self) -> String {
        self.pid().to_string()
    }

    /// Sends a command and waits until it is done.
    #[track_caller]
    pub fn ask(&mut self, command: &str) {
        self.send(command);
        self.expect("ok");
    }

    /// Proves that the host still works. Whatever it printed before has then arrived.
    #[track_caller]
    pub fn ping(&mut self) {
        self.ask("ping");
        self.expect("pong");
    }

    /// The PID of the next child that `fork` or `worker` made.
    #[track_caller]
    pub fn child(&mut self) -> u32 {
        self.expect("child").value()
    }
}

impl Deref for Host {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Host {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
