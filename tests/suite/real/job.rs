//! The workload of `tests/fixtures/real`, running on the install that `ROCINJECT_TEST_ROCM` names.

use std::env;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::record::{Way, only, recording, stop};
use crate::support::{DEADLINE, Launch, Line, Process, TempDir, binary, command, rocinject};

const ROCM: &str = "ROCINJECT_TEST_ROCM";

pub static WORKLOAD: LazyLock<String> = LazyLock::new(|| {
    let has_sdk = Path::new(&path("lib/librocprofiler-sdk-roctx.so")).exists();
    compile(
        "workload",
        &["-L", &path("lib"), if has_sdk { "-lrocprofiler-sdk-roctx" } else { "-lroctx64" }, "-pthread"],
    )
});

/// A path in the install.
pub fn path(relative: &str) -> String {
    let install = env::var(ROCM).unwrap_or_else(|_| panic!("set {ROCM} to a ROCm install, such as /opt/rocm"));
    format!("{install}/{relative}")
}

/// The words of a variable that holds a command.
fn words(name: &str) -> Vec<String> {
    env::var(name).unwrap_or_default().split_whitespace().map(String::from).collect()
}

/// A code object with `late_kernel`.
pub static LATE: LazyLock<String> = LazyLock::new(|| compile("late", &["--genco"]));

pub fn compile(name: &str, flags: &[&str]) -> String {
    let compiler = Some(words("ROCINJECT_TEST_HIPCC")).filter(|words| !words.is_empty());
    let compiler = compiler.unwrap_or_else(|| vec![path("bin/hipcc")]);
    let output = format!("{}/real-{name}", env!("CARGO_TARGET_TMPDIR"));
    let source = format!("{}/tests/fixtures/real/{name}.hip", env!("CARGO_MANIFEST_DIR"));
    let mut compile = command(&compiler[0]);
    compile.args(&compiler[1..]).args(["-I", &path("include"), "-o", &output, &source]).args(flags);
    compile.start().wait_within(5 * DEADLINE).succeeds();
    output
}

pub struct Job {
    process: Process,
    pub pid: String,
    /// Its working directory, which starts empty.
    pub directory: TempDir,
    /// An emulator takes gigabytes and most of the machine, so jobs take turns.
    _turn: MutexGuard<'static, ()>,
}

impl Job {
    /// Starts it with `ROCP_TOOL_ATTACH`, for the stock tool.
    pub fn start() -> Self {
        Self::start_as(|program| Way::Attach.command(program))
    }

    pub fn unprepared() -> Self {
        Self::start_as(|program| command(program))
    }

    /// `launch` makes the command for a program.
    pub fn start_as(launch: impl FnOnce(&str) -> Command) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // Nothing is built while the job runs.
        let _ = (binary(), &*LATE);
        let words = [words("ROCINJECT_TEST_PREFIX"), vec![WORKLOAD.clone()]].concat();
        let (directory, mut job) = (TempDir::shared(), launch(&words[0]));
        job.args(&words[1..]).current_dir(&directory).env("LD_LIBRARY_PATH", path("lib"));
        // Otherwise small copies are made by a kernel, and leave no copy record.
        let mut process = job.env("GPU_FORCE_BLIT_COPY_SIZE", "0").start();
        let pid = process.expect("ready").field("pid");
        Self { process, pid, directory, _turn: turn }
    }

    /// Sends a command and waits until it is done.
    #[track_caller]
    pub fn ask(&mut self, command: &str) {
        self.send(command);
        self.expect("ok");
    }

    /// Runs some rounds, and returns the job's own totals.
    #[track_caller]
    pub fn work(&mut self, rounds: usize) -> Line {
        self.ask(&format!("work {rounds}"));
        self.expect("counts")
    }

    /// rocinject, aimed at the job alone and in its directory.
    pub fn rocinject(&self, arguments: &[&str]) -> Command {
        let mut rocinject = rocinject(arguments);
        rocinject.args(["--attach-children=false", "-p", &self.pid]).current_dir(&self.directory);
        rocinject.envs(env::var("ROCINJECT_NO_AGENT").map(|value| ("ROCINJECT_NO_AGENT", value)));
        rocinject
    }

    /// Records with these options while the job carries out `commands`, and returns the report.
    #[track_caller]
    pub fn record(&mut self, options: &[&str], commands: &[&str]) -> Value {
        let trace = if options.contains(&"-o") { &[][..] } else { &["-o", "/dev/null"] };
        let recorder = recording(self.rocinject(&["record", "--json"]).args(options).args(trace));
        commands.iter().for_each(|command| self.ask(command));
        only(&stop(recorder).succeeds())
    }

    /// Attaches with these options, does `work`, and returns what the detach reports.
    #[track_caller]
    pub fn capture(&mut self, options: &[&str], work: impl FnOnce(&mut Self)) -> Value {
        self.rocinject(&["attach"]).args(options).run().succeeds();
        work(self);
        self.detach()
    }

    #[track_caller]
    pub fn detach(&self) -> Value {
        self.rocinject(&["detach", "--json"]).run().succeeds().json().remove(0)
    }

    /// The job must end normally, with every result right.
    #[track_caller]
    pub fn ends_well(&mut self) {
        self.finish().succeeds().stdout_has("done wrong=0");
    }
}

impl Deref for Job {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Job {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
