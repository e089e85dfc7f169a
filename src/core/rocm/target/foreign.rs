//! Captures by another attacher, such as AMD's. ROCm keeps no state of them that can be read.

use rustix::fd::AsFd;

use super::attachment::{ForeignAttach, Purpose, State};
use crate::buffer::text::contains;
use crate::process::Process;
use crate::process::environment::Environment;
use crate::process::path::join;
use crate::process::root::Root;
use crate::process::status::Status;
use crate::rocm::settings::{WAS_ATTACHED, output};
use crate::sys::file;

impl ForeignAttach {
    /// For a process that has the SDK, and that we have not attached. `environment` is its own.
    pub(super) fn find(process: &Process, status: &Status, state: &State, environment: &Environment) -> Self {
        if environment.get(WAS_ATTACHED).is_none() {
            return Self::None;
        }
        Self::by_files(process, status, state, environment).unwrap_or(Self::Possible)
    }

    fn by_files(process: &Process, status: &Status, state: &State, environment: &Environment) -> Option<Self> {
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
}
