//! Our own recorder, against the stand-in's `job`, which does a known amount of work.

mod arguments;
mod contents;
mod endings;
mod finding;
mod hook;
mod keep;
mod launch;
mod program;
mod ranks;
mod refusals;
mod room;
mod safety;
mod sharing;
mod simulated_job;
mod simulation;
mod top;
pub mod trace;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::process::Command;

use serde_json::Value;

use crate::support::{Host, Launch, Outcome, Process, Rocm, command, fixture, rocinject};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Launch,
    Attach,
    Late,
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Launch, Self::Attach, Self::Late];

    /// The command that starts `program` for this way.
    pub fn command(self, program: &str) -> Command {
        let mut command = if self == Self::Launch { rocinject(&["launch", "--", program]) } else { command(program) };
        command.envs((self == Self::Attach).then_some(("ROCP_TOOL_ATTACH", "1")));
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command
    }
}

pub const SCALE: &str = "scale_values(int*, int)";
pub const OFFSET: &str = "add_offset(int*, int)";

struct Job(Host);

impl Job {
    #[track_caller]
    fn start(way: Way) -> Self {
        Self::of(&mut way.command(&Rocm::current().path("bin/job")))
    }

    #[track_caller]
    fn of(command: &mut Command) -> Self {
        Self(Host::start(command))
    }

    /// rocinject, aimed at the job and in its directory.
    fn rocinject(&self, arguments: &[&str]) -> Command {
        let mut rocinject = rocinject(arguments);
        rocinject.args(["-p", &self.id()]).current_dir(&self.directory);
        rocinject
    }

    /// Starts `record` with these options, and waits until the window is open.
    #[track_caller]
    fn recorder(&self, options: &[&str]) -> Process {
        recording(self.rocinject(&["record"]).args(options))
    }

    /// Records while the job carries out `commands`.
    #[track_caller]
    fn record_with(&mut self, options: &[&str], commands: &[&str]) -> Outcome {
        let recorder = self.recorder(options);
        commands.iter().for_each(|command| self.ask(command));
        stop(recorder).succeeds()
    }

    /// The same, for the one object of `--json`.
    #[track_caller]
    fn record(&mut self, options: &[&str], commands: &[&str]) -> Value {
        only(&self.record_with(&[options, &["--json", "-o", "/dev/null"]].concat(), commands))
    }

    #[track_caller]
    fn listed(&self) -> Value {
        only(&self.rocinject(&["list", "--json", "--attach-children=0"]).run().succeeds())
    }

    #[track_caller]
    fn ends_well(&mut self) -> Outcome {
        self.finish().succeeds().stdout_has("done\n")
    }
}

impl Deref for Job {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.0
    }
}

impl DerefMut for Job {
    fn deref_mut(&mut self) -> &mut Host {
        &mut self.0
    }
}

/// Starts a `record` or a `top`, and waits until its window is open.
#[track_caller]
pub fn recording(command: &mut Command) -> Process {
    let recorder = command.start();
    recorder.expect_stderr("rocinject: recording ");
    recorder
}

#[track_caller]
pub fn stop(mut recorder: Process) -> Outcome {
    recorder.signal(libc::SIGINT);
    recorder.wait()
}

#[track_caller]
pub fn only(outcome: &Outcome) -> Value {
    let [object] = &outcome.json()[..] else { panic!("expected one object\n{outcome}") };
    object.clone()
}

/// One number of each row of a table, by the row's name.
#[track_caller]
pub fn column<'v>(report: &'v Value, table: &str, field: &str) -> BTreeMap<&'v str, u64> {
    let rows = report[table].as_array().unwrap_or_else(|| panic!("no {table} in {report}"));
    rows.iter().map(|row| (row["name"].as_str().unwrap(), row[field].as_u64().unwrap())).collect()
}

#[track_caller]
pub fn assert_counts(report: &Value, table: &str, expected: &[(&str, u64)]) {
    assert_eq!(column(report, table, "count"), expected.iter().copied().collect(), "{table}");
}

/// A library that is a tool of its own and brings the SDK of `root` with it, as PyTorch's does.
pub fn other_tool(root: &str) -> String {
    let (search, path) = (format!("-L{root}/lib"), format!("-Wl,-rpath,{root}/lib"));
    fixture("cc", "record/other_tool.c", &["-shared", "-fPIC", &search, &path, "-lrocprofiler-sdk"])
}

/// The job, as an application with a profiler of its own.
fn like_pytorch(command: &mut Command) -> &mut Command {
    command.env("LD_PRELOAD", other_tool(&Rocm::current().path("")))
}
