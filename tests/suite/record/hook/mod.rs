//! What the recorder does inside the job, through the hooks of HIP and ROCTx and through GOT entries.

mod events;
mod imports;
mod packaged;
mod slot;

use std::process::Command;

use super::{Job, Way};
use crate::support::{Rocm, threads, wait_until};

impl Job {
    /// The job on another of the stand-in's builds of HIP.
    fn on_hip(name: &str) -> Self {
        Self::of(&mut with_hip(Way::Late.command(&Rocm::current().path("bin/job")), name))
    }

    /// `empty`, `tracer` or `other`.
    fn slot(&mut self) -> String {
        self.slot_by("slot")
    }

    fn slot_by(&mut self, command: &str) -> String {
        self.ask(command);
        self.expect("slot").value()
    }

    /// How many calls the other tool has seen begin and end, and how many records, since the last time.
    fn traced(&mut self) -> [u64; 3] {
        self.ask("tracer count");
        let line = self.expect("traced");
        ["entered", "exited", "records"].map(|field| line.field(field))
    }

    /// It ends only after it has put everything back.
    fn wait_for_the_recorders_thread_to_end(&self) {
        wait_until("the recorder's thread has ended", || {
            threads(self.pid()).iter().all(|thread| thread.name != "rocinject-rec")
        });
    }
}

fn with_hip(mut command: Command, name: &str) -> Command {
    command.env("LD_LIBRARY_PATH", Rocm::current().path(&format!("lib/standin/hip-{name}")));
    command
}

/// The job under `launch --keep`, which preloads the recorder.
fn preloaded() -> Command {
    let mut launch = crate::support::rocinject(&["launch", "--keep", "--", &Rocm::current().path("bin/job")]);
    launch.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    launch
}
