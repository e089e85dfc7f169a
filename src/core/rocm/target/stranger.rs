//! Captures by another attacher, such as AMD's. ROCm keeps no state of them that can be read.

use rustix::fd::AsFd;

use crate::buffer::text::contains;
use crate::process::Process;
use crate::process::environment::Environment;
use crate::process::path::join;
use crate::process::root::Root;
use crate::process::status::Status;
use crate::rocm::SDK_LIBRARY;
use crate::rocm::settings::{WAS_ATTACHED, output};
use crate::symbols::LinkMap;
use crate::sys::file;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stranger {
    None,
    /// The process was attached without the agent. Only a call can tell whether it still is.
    Possible,
    /// And it has spill files, which the stock tool removes when it detaches.
    Capturing,
}

impl Stranger {
    pub fn find(process: &Process, status: &Status, libraries: &LinkMap) -> Self {
        let has_sdk = libraries.modules().any(|module| module.is_named(SDK_LIBRARY));
        let environment = has_sdk.then(|| process.environment(Some(libraries)).ok()).flatten();
        match environment.filter(|environment| environment.get(WAS_ATTACHED).is_some()) {
            Some(environment) if has_spill_files(process, status, &environment) == Some(true) => Self::Capturing,
            Some(_) => Self::Possible,
            None => Self::None,
        }
    }

    pub fn has_been_here(self) -> bool {
        self != Self::None
    }
}

/// They are named `PPID-PID-KIND.dat`.
fn has_spill_files(process: &Process, status: &Status, environment: &Environment) -> Option<bool> {
    let root = Root::of(process, status).ok()?;
    let above = output::absolute(&root, environment.get_filled(output::TEMPORARY).unwrap_or(b".")).ok()?;
    let directory = root.walk(&join(&above, b".rocprofv3").ok()?).ok().filter(|node| node.obstacle.is_none())?;
    let middle = file::name(format_args!("-{}-", status.inner_pid));
    file::any_entry(directory.file.as_fd(), b".", &mut |name| contains(name, middle.as_bytes())).ok()
}
