//! The programs that are compared. Each makes the target call ROCm's attach function and then its detach function.

use std::env;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::measure;
use crate::support::{Host, Launch, Rocm, command, rocinject};

const PYINJECTOR: &str = "1.4.0";

pub static ROCM: LazyLock<Rocm> = LazyLock::new(Rocm::current);

static AMD: LazyLock<Option<PathBuf>> = LazyLock::new(|| env::var_os("ROCPROF_ATTACH").map(PathBuf::from));

/// Another build of rocinject, such as the last release.
static BASELINE: LazyLock<Option<PathBuf>> = LazyLock::new(|| env::var_os("ROCINJECT_BASELINE").map(PathBuf::from));

/// A virtual environment with pyinjector. Its interpreter runs AMD's script too, which keeps the start-up time of a
/// version manager's shim or of site packages out of both figures.
static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("pyinjector-{PYINJECTOR}"));
    if !root.join("bin/inject").exists() {
        measure::run(command("python3").args(["-m", "venv"]).arg(&root));
        measure::run(command(root.join("bin/pip")).args(["uninstall", "--yes", "setuptools"]));
        measure::run(command(root.join("bin/pip")).args(["install", &format!("pyinjector=={PYINJECTOR}")]));
    }
    root.join("bin/python")
});

/// pyinjector can only load a library, so this one makes the two calls as it is loaded.
static PAYLOAD: LazyLock<PathBuf> = LazyLock::new(|| {
    let payload = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libpayload.so");
    let mut cc = command("cc");
    cc.args(["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&payload);
    cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/attach/payload.c")).arg(ROCM.register());
    cc.run().succeeds();
    payload
});

/// AMD's attacher must find the target's register library, and no other library of the stand-in's.
static REGISTER_ONLY: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("register-only");
    let _ = std::fs::remove_dir_all(&directory);
    std::fs::create_dir(&directory).unwrap();
    for name in ["librocprofiler-register.so", "librocprofiler-register.so.0"] {
        symlink(ROCM.register(), directory.join(name)).unwrap();
    }
    directory
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attacher {
    Rocinject,
    Baseline,
    Amd,
    Pyinjector,
    Gdb,
}

impl Attacher {
    /// rocinject first.
    pub fn all() -> Vec<Self> {
        [Self::for_rocm(), vec![Self::Pyinjector, Self::Gdb]].concat()
    }

    /// Those that take a duration, a tool and a process tree. rocinject first.
    pub fn for_rocm() -> Vec<Self> {
        let others = [BASELINE.is_some().then_some(Self::Baseline), AMD.is_some().then_some(Self::Amd)];
        [Self::Rocinject].into_iter().chain(others.into_iter().flatten()).collect()
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Self::Rocinject | Self::Baseline)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Rocinject => "rocinject",
            Self::Baseline => "the baseline",
            Self::Amd => "rocprof-attach",
            Self::Pyinjector => "pyinjector",
            Self::Gdb => "gdb",
        }
    }

    /// Attaches `tool` for so many milliseconds. Only for [`Self::for_rocm`].
    pub fn capture(self, host: &Host, tool: &str, milliseconds: u32) -> Command {
        let arguments = ["-p", &host.id(), "-t", tool, "-d", &milliseconds.to_string()];
        match self {
            Self::Rocinject => rocinject(&arguments),
            Self::Baseline => {
                let mut baseline = command(BASELINE.as_ref().unwrap());
                baseline.args(arguments);
                baseline
            }
            Self::Amd => {
                let mut amd = command(&*PYTHON);
                amd.arg(AMD.as_ref().unwrap()).args(arguments).env("LD_LIBRARY_PATH", &*REGISTER_ONLY);
                amd
            }
            Self::Pyinjector | Self::Gdb => unreachable!("{} takes no duration", self.name()),
        }
    }

    /// Attaches the no-op tool and detaches at once.
    fn cycle(self, host: &Host) -> Command {
        match self {
            Self::Rocinject | Self::Baseline | Self::Amd => self.capture(host, &ROCM.noop_tool(), 0),
            Self::Pyinjector => {
                let mut inject = command(&*PYTHON);
                inject.args(["-m", "pyinjector", "--uninject", &host.id()]).arg(&*PAYLOAD);
                inject
            }
            Self::Gdb => {
                let mut gdb = command("gdb");
                gdb.args(["-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", &host.id()]);
                gdb.args(["-ex", &format!("call (int) rocprofiler_register_attach(0L, {:?})", ROCM.noop_tool())]);
                gdb.args(["-ex", "call (int) rocprofiler_register_detach()"]);
                gdb
            }
        }
    }
}

/// A host for the no-op tool. Dropping it proves that each cycle reached the tool, and that the host survived.
pub struct Target {
    pub host: Host,
    cycles: u32,
}

impl Target {
    pub fn with(options: &[&str]) -> Self {
        let mut host = ROCM.host();
        host.args(options).env("STANDIN_COUNT_CALLS", "1").env("PAYLOAD_TOOL", ROCM.noop_tool());
        Self { host: Host::start(&mut host), cycles: 0 }
    }

    /// One attach and detach, which the caller must run.
    pub fn cycle(&mut self, attacher: Attacher) -> Command {
        self.cycles += 1;
        attacher.cycle(&self.host)
    }

    /// The milliseconds that one attach and detach takes.
    pub fn time(&mut self, attacher: Attacher) -> f64 {
        measure::run(&mut self.cycle(attacher)).milliseconds
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        if self.cycles > 0 && !std::thread::panicking() {
            self.host.finish().succeeds().stdout_has(&format!("counted attaches={0} detaches={0}\n", self.cycles));
        }
    }
}
