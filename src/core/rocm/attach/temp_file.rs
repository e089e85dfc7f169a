//! A temporary file in a target, to hold a library where a memfd could be fatal.
//!
//! A seccomp filter may kill on `memfd_create`, and only `CAP_SYS_ADMIN` can read a filter. An
//! unnamed file takes no call but `open` and `write`, which every ROCm process makes.

use rustix::fs::{Access, FileType, StatVfsMountFlags};

use crate::memory::Address;
use crate::process::own_status;
use crate::process::root::Root;
use crate::rocm::target::Context;

pub(super) const DIRECTORIES: [&[u8]; 2] = [b"/dev/shm", b"/tmp"];

/// A way to make unnamed files in one target.
#[derive(Clone, Copy)]
pub(super) struct TempFile {
    pub open: Address,
    pub directory: &'static [u8],
    pub stage: Stage,
}

/// A step that stores a file this way makes two calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Unused,
    Opening,
    Filling(i32),
}

impl TempFile {
    /// `None` if the target has no filter beyond those of a container that we share, or no directory for code.
    pub(super) fn find(context: &Context) -> Option<Self> {
        let Context { target, root, .. } = context;
        if target.status.filters == 0 || target.status.filters <= own_status()?.filters {
            return None;
        }
        let directory = directories(root).next()?;
        let open = target.libraries.libc()?.image(target.process.memory())?.function("open")?;
        Some(Self { open, directory, stage: Stage::Unused })
    }
}

/// Where the target can make a file, and run code from it.
pub(super) fn directories(root: &Root) -> impl Iterator<Item = &'static [u8]> {
    DIRECTORIES.into_iter().filter(|directory| {
        root.walk(directory).is_ok_and(|node| {
            (node.obstacle, node.kind()) == (None, FileType::Directory)
                && node.allows(root, Access::WRITE_OK | Access::EXEC_OK)
                && !node.is_mounted(StatVfsMountFlags::RDONLY)
                && !node.is_mounted(StatVfsMountFlags::NOEXEC)
        })
    })
}
