//! The options of the commands that drive ROCm's stock tool.

use rocinject_core::sys::clock::Time;

use super::selectors::Selectors;
use super::values::Timing;
use super::variables::Variables;

/// What `--collect` takes for standard output.
pub const STREAM: &[u8] = b"-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CaptureMode {
    /// Attach, wait, detach.
    Run,
    Attach,
    Doctor,
}

pub struct CaptureOptions {
    pub mode: CaptureMode,
    pub selectors: Selectors,
    pub timing: Timing,
    pub dry_run: bool,
    pub tool: Option<Vec<u8>>,
    pub send_tool: bool,
    pub keep_handlers: bool,
    pub no_agent: bool,
    pub force: bool,
    pub variables: Variables,
    pub files: FileOptions,
    pub rounds: Rounds,
}

pub struct DetachOptions {
    pub selectors: Selectors,
    pub timing: Timing,
    pub files: FileOptions,
    pub if_attached: bool,
}

/// What the user wants done with the files of a capture.
pub struct FileOptions {
    pub collect: Option<Vec<u8>>,
    pub removes_originals: bool,
    pub writes_manifest: bool,
    /// How many of the latest rounds keep their files.
    pub keep_last: Option<u64>,
}

/// `--every` and `--count`.
pub struct Rounds {
    pub every: Option<Time>,
    pub count: Option<u64>,
}

impl CaptureOptions {
    /// Whether nothing may be changed.
    pub fn only_checks(&self) -> bool {
        self.mode == CaptureMode::Doctor || self.dry_run
    }
}

impl FileOptions {
    /// Whether standard output carries a tar stream.
    pub fn streams(&self) -> bool {
        self.collect.as_deref() == Some(STREAM)
    }
}
