//! How a process ended, with assertions that show all of it when they fail.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// The assertions chain: `outcome.exits(1).stderr_has("no such process")`.
#[derive(Debug)]
pub struct Outcome {
    pub(super) title: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit code {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn dies_of(self, signal: i32) -> Self {
        assert!(self.status.signal() == Some(signal), "expected signal {signal}\n{self}");
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}\n{self}");
        self
    }

    /// Stdout as JSON Lines. Any other line on it is a failure.
    #[track_caller]
    pub fn json(&self) -> Vec<serde_json::Value> {
        match self.stdout.lines().map(serde_json::from_str).collect() {
            Ok(values) => values,
            Err(error) => panic!("stdout is not JSON Lines: {error}\n{self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { title, status, stdout, stderr } = self;
        write!(f, "`{title}` ended with {status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
