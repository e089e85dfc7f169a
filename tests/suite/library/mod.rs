//! The library as a replacement for ROCm's, from a linked C program and from Python.

mod calls;
mod children;
mod guest;
mod interface;
mod trees;
mod users;

use std::ops::{Deref, DerefMut};
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{Host, Rocm, TempDir, command, fixture, library};

pub const SONAME: &str = "librocprofiler-sdk-rocattach.so.1";
const INCLUDE: &str = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/src/capi/include");
const TOOL: &str = "ROCPROF_ATTACH_TOOL_LIBRARY";

const SUCCESS: i32 = 0;
const ERROR: i32 = 1;
const INVALID_ARGUMENT: i32 = 2;
const NOT_SUPPORTED: i32 = 3;
const PTRACE_ERROR: i32 = 4;
const NOT_PERMITTED: i32 = 5;
const NOT_FOUND: i32 = 6;

/// A fixture linked with the library. The loader finds that, by its SONAME, in the directory.
fn linked(compiler: &str, source: &str, flags: &[&str]) -> (Command, TempDir) {
    let (directory, library) = (TempDir::private(), library());
    symlink(&library, directory.join(SONAME)).unwrap();
    let flags = [flags, &[INCLUDE, library.to_str().unwrap()]].concat();
    let mut program = command(fixture(compiler, source, &flags));
    program.env("LD_LIBRARY_PATH", &*directory);
    (program, directory)
}

/// `tests/fixtures/library/caller.c`, running, with the test tool named in its environment.
pub struct Caller(Host);

impl Caller {
    fn start() -> Self {
        Self::built_by("cc")
    }

    pub fn built_by(compiler: &str) -> Self {
        let (mut program, _directory) = linked(compiler, "library/caller.c", &[]);
        Self(Host::start(program.env(TOOL, Rocm::current().test_tool())))
    }

    /// Calls a function, named as in `caller.c`, on the main thread.
    #[track_caller]
    pub fn call(&mut self, function: &str, pid: impl Into<i64>) -> i32 {
        self.send(&format!("{function} {}", pid.into()));
        self.status()
    }

    /// The result of a call that has been sent.
    #[track_caller]
    fn status(&mut self) -> i32 {
        self.expect("ok");
        self.expect("status").value()
    }

    /// Makes the calls all at once, each on a new thread with a 128 KiB stack. The results are sorted.
    #[track_caller]
    fn call_on_threads(&mut self, function: &str, pids: &[u32]) -> Vec<i32> {
        let list: Vec<_> = pids.iter().map(u32::to_string).collect();
        self.ask(&format!("threads {function} {}", list.join(" ")));
        let mut statuses: Vec<_> = pids.iter().map(|_| self.expect("status").value()).collect();
        statuses.sort_unstable();
        statuses
    }

    #[track_caller]
    pub fn cycle(&mut self, pid: u32) {
        let statuses = [self.call("attach", pid), self.call("detach", pid)];
        assert_eq!(statuses, [SUCCESS; 2], "{}", self.finish());
    }

    #[track_caller]
    fn set(&mut self, name: &str, value: &str) {
        self.ask(&format!("setenv {name}={value}"));
    }
}

impl Deref for Caller {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.0
    }
}

impl DerefMut for Caller {
    fn deref_mut(&mut self) -> &mut Host {
        &mut self.0
    }
}

/// How many attaches and detaches the test tool has finished in a host and its children.
#[track_caller]
fn counts(host: &mut Host) -> [usize; 2] {
    host.ping();
    ["attached", "detached"].map(|call| host.lines(call).len())
}
