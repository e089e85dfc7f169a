//! Captures by another attacher, such as AMD's. ROCm keeps no state of them that can be read.

use rustix::fd::AsFd;

use super::attachment::{Purpose, State};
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
    /// And its last attach is newer than the last spill file. A capture of nothing looks the same.
    Likely,
    /// And it has spill files now, which the stock tool removes when it detaches.
    Capturing,
}

impl Stranger {
    pub fn find(process: &Process, status: &Status, libraries: &LinkMap, state: &State) -> Self {
        let has_sdk = state.attached_since.is_none() && libraries.modules().any(|module| module.is_named(SDK_LIBRARY));
        let environment = has_sdk.then(|| process.environment(Some(libraries)).ok()).flatten();
        match environment.filter(|environment| environment.get(WAS_ATTACHED).is_some()) {
            Some(environment) => Self::by_files(process, status, &environment, state).unwrap_or(Self::Possible),
            None => Self::None,
        }
    }

    fn by_files(process: &Process, status: &Status, environment: &Environment, state: &State) -> Option<Self> {
        let (root, pid) = (Root::of(process, status).ok()?, status.inner_pid);
        let find = |path: &[u8]| root.walk(path).ok().filter(|node| node.obstacle.is_none());
        let above = output::absolute(&root, environment.get_filled(output::TEMPORARY).unwrap_or(b".")).ok()?;
        let spill = find(&join(&above, b".rocprofv3").ok()?);
        // They are named `PPID-PID-KIND.dat`.
        let middle = file::name(format_args!("-{pid}-"));
        if let Some(spill) = &spill
            && file::any_entry(spill.file.as_fd(), b".", &mut |name| contains(name, middle.as_bytes())) == Ok(true)
        {
            return Some(Self::Capturing);
        }
        // The tool writes this at each attach.
        let attached =
            find(file::name(format_args!("/tmp/rocprofv3_attach_{pid}.session")).as_bytes())?.metadata.modified;
        let our_detach = state.last.filter(|last| last.purpose == Purpose::Detach).map(|last| last.started);
        let detached = spill.map(|spill| spill.metadata.modified).max(our_detach);
        (Some(attached) > detached).then_some(Self::Likely)
    }

    pub fn has_been_here(self) -> bool {
        self != Self::None
    }
}
