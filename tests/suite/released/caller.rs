//! C programs that were built against a release, run with its library or with ours.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::Release;
use crate::library::SONAME;
use crate::support::{Host, Launch, TempDir, command};

/// A program compiled with a release's headers, and linked with its library.
pub struct Program(TempDir);

impl Program {
    pub fn build(old: &Release, source: &Path) -> Self {
        let directory = TempDir::private();
        let mut cc = command("cc");
        cc.args(["-D_GNU_SOURCE", "-pthread", "-o", &directory.path("program"), "-I"]);
        cc.arg(old.path("src/capi/include")).arg(source).arg(old.library()).run().succeeds();
        Self(directory)
    }

    /// The release's own test caller, whose source lists what it can be told.
    pub fn caller(old: &Release) -> Self {
        Self::build(old, &old.path("tests/fixtures/library/caller.c"))
    }

    /// The program, after `library` has been installed in place of the last.
    pub fn with(&self, library: &Path) -> Command {
        let _ = fs::remove_file(self.0.join(SONAME));
        symlink(library, self.0.join(SONAME)).unwrap();
        let mut program = command(self.0.path("program"));
        program.env("LD_LIBRARY_PATH", &*self.0);
        program
    }
}

/// Has a running [`Program::caller`] call a function, and gives the result.
#[track_caller]
pub fn call(caller: &mut Host, function: &str, pid: u32) -> i32 {
    caller.ask(&format!("{function} {pid}"));
    caller.expect("status").value()
}
