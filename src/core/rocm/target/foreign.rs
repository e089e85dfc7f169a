//! Captures by another attacher, such as AMD's. ROCm keeps no state of them that can be read.

use rustix::fd::AsFd;

use super::Inspection;
use super::attachment::Purpose;
use crate::buffer::text::contains;
use crate::process::environment::Environment;
use crate::process::path::join;
use crate::process::root::Root;
use crate::rocm::SDK_LIBRARY;
use crate::rocm::settings::{WAS_ATTACHED, output};
use crate::sys::file;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ForeignAttach {
    None,
    /// The process was attached without the agent. Only a call can tell whether it still is.
    Possible,
    /// And its last attach is newer than the last spill file. A capture of nothing looks the same.
    Likely,
    /// And it has spill files now, which the stock tool removes when it detaches.
    Capturing,
}

impl ForeignAttach {
    pub(super) fn find(target: &Inspection) -> Self {
        let has_sdk = || target.libraries.modules().any(|module| module.is_named(SDK_LIBRARY));
        let environment = (target.state.attached_since.is_none() && has_sdk()).then(|| target.environment().ok());
        match environment.flatten().filter(|environment| environment.get(WAS_ATTACHED).is_some()) {
            Some(environment) => Self::by_files(target, environment).unwrap_or(Self::Possible),
            None => Self::None,
        }
    }

    fn by_files(target: &Inspection, environment: &Environment) -> Option<Self> {
        let (root, pid) = (Root::of(&target.process, &target.status).ok()?, target.status.inner_pid);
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
        let our_detach = target.state.last.filter(|last| last.purpose == Purpose::Detach).map(|last| last.started);
        let detached = spill.map(|spill| spill.metadata.modified).max(our_detach);
        (Some(attached) > detached).then_some(Self::Likely)
    }

    pub fn has_been_here(self) -> bool {
        self != Self::None
    }
}
