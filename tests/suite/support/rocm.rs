//! Installs of the stand-in ROCm, each built once for a given state of its sources.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Launch, command};

/// One install. Built ones are shared by all tests: change only a [`Rocm::copy_to`].
pub struct Rocm {
    pub root: PathBuf,
}

impl Rocm {
    /// Where the stand-in's sources are, `runtime.h` among them.
    pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/standin");

    /// ROCm 7.13 and later, with a helper thread.
    pub fn current() -> Self {
        Self::build("current", &[])
    }

    /// ROCm 7.1 and 7.2, without one.
    pub fn v7_2() -> Self {
        Self::build("7.2", &[])
    }

    /// ROCm before 7.1, which cannot be attached to.
    pub fn v7_0() -> Self {
        Self::build("7.0", &[])
    }

    /// A variant built with `CC`, `CFLAGS` or `LDFLAGS` set.
    pub fn build(variant: &str, variables: &[(&str, &str)]) -> Self {
        let mut hasher = DefaultHasher::new();
        variables.hash(&mut hasher);
        let mut sources: Vec<_> = fs::read_dir(Self::SOURCES).unwrap().map(|entry| entry.unwrap().path()).collect();
        sources.sort();
        for source in sources.iter().filter(|path| path.is_file()) {
            fs::read(source).unwrap().hash(&mut hasher);
        }
        let name = format!("standin-{variant}-{:016x}", hasher.finish());
        let cache = fs::canonicalize(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = cache.join(&name);

        // The lock keeps out other threads and processes; the rename hides a half-built install.
        if !root.exists() {
            let lock = File::create(cache.join(format!("{name}.lock"))).unwrap();
            lock.lock().unwrap();
            if !root.exists() {
                let partial = cache.join(format!("{name}.partial"));
                let mut build = command(Path::new(Self::SOURCES).join("build.sh"));
                build.arg(&partial).arg(variant).envs(variables.iter().copied()).run().succeeds();
                fs::rename(partial, &root).unwrap();
            }
            // Closing is not enough while another test's fork still holds the descriptor.
            lock.unlock().unwrap();
        }
        Self { root }
    }

    /// Copies the install into `root`, to be changed or to be reached by another user.
    pub fn copy_to(&self, root: impl AsRef<Path>) -> Self {
        let root = root.as_ref().to_owned();
        fs::create_dir_all(&root).unwrap();
        // Copying in this process could leave the host open for writing in another test's fork.
        command("cp").arg("-a").args([self.path("bin"), self.path("lib")]).arg(&root).run().succeeds();
        Self { root }
    }

    /// The host program with `ROCP_TOOL_ATTACH=1`, for [`super::Host::start`].
    pub fn host(&self) -> Command {
        let mut host = command(self.path("bin/host"));
        host.env("ROCP_TOOL_ATTACH", "1");
        host
    }

    pub fn register(&self) -> String {
        self.path("lib/librocprofiler-register.so.0")
    }

    pub fn stock_tool(&self) -> String {
        self.path("lib/rocprofiler-sdk/librocprofiler-sdk-tool.so")
    }

    pub fn test_tool(&self) -> String {
        self.path("lib/standin/libtest-tool.so")
    }

    pub fn noop_tool(&self) -> String {
        self.path("lib/standin/libnoop-tool.so")
    }

    /// A path inside the install, as text so that it fits in a list of arguments.
    pub fn path(&self, relative: &str) -> String {
        self.root.join(relative).to_str().unwrap().to_owned()
    }
}
