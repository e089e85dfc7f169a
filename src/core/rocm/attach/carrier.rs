//! What carries a library into a target: a memfd, or an unnamed file where a memfd could be fatal.
//!
//! A seccomp filter may kill on `memfd_create`, and only `CAP_SYS_ADMIN` can read a filter. An
//! unnamed file takes no call but `open` and `write`, which every ROCm process makes.

use linux_raw_sys::general::{__NR_memfd_create, MFD_CLOEXEC, O_CLOEXEC, O_RDWR, O_TMPFILE};
use rustix::fs::{Access, FileType, StatVfsMountFlags};

use super::Plan;
use super::step::Step;
use crate::bail;
use crate::error::Result;
use crate::inject::{Argument, Held, Task};
use crate::memory::Address;
use crate::process::{Process, own_status};
use crate::rocm::agent;
use crate::rocm::tool::Context;

const DIRECTORIES: [&[u8]; 2] = [b"/dev/shm", b"/tmp"];

/// A way to make unnamed files in one target.
#[derive(Clone, Copy)]
pub(super) struct Unnamed {
    open: Address,
    directory: &'static [u8],
    stage: Stage,
}

/// A step that stores a file this way makes two calls.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unused,
    Opening,
    Filling(i32),
}

impl Unnamed {
    /// `None` if the target has no filter beyond those of a container that we share, or no directory for code.
    pub(super) fn find(context: &Context) -> Option<Self> {
        let Context { target, root, .. } = context;
        if target.status.filters == 0 || target.status.filters <= own_status()?.filters {
            return None;
        }
        let directory = DIRECTORIES.into_iter().find(|directory| {
            root.walk(directory).is_ok_and(|node| {
                (node.obstacle, node.kind()) == (None, FileType::Directory)
                    && node.allows(root, Access::WRITE_OK | Access::EXEC_OK)
                    && !node.is_mounted(StatVfsMountFlags::RDONLY)
                    && !node.is_mounted(StatVfsMountFlags::NOEXEC)
            })
        })?;
        let open = target.libraries.libc()?.image(target.process.memory())?.function("open")?;
        Some(Self { open, directory, stage: Stage::Unused })
    }
}

impl Held<'_> {
    /// `None` if its filters cannot be read.
    pub(super) fn would_die_of_memfd(&self) -> Option<bool> {
        self.would_die_of(__NR_memfd_create, MFD_CLOEXEC)
    }
}

impl Plan<'_> {
    /// Decides, with the thread held, what the next step stores its file in, if it has one.
    pub(super) fn choose_carrier(&mut self, held: &Held, process: &Process) -> Result<()> {
        let is_tool = match self.step() {
            Step::SendAgent | Step::ProbeDescriptors { .. } => false,
            Step::SendTool { .. } => true,
            _ => return Ok(()),
        };
        match (held.would_die_of_memfd(), &mut self.unnamed) {
            (Some(true), _) => bail!(System, "its seccomp filter would kill it for making a memfd"),
            // ROCm aborts on a tool that cannot be loaded, so a tool goes only the way that the agent has tried.
            (None, Some(Unnamed { stage: stage @ Stage::Unused, .. }))
                if !is_tool || (self.route.is_some() && !has_agent_in_memfd(process)) =>
            {
                *stage = Stage::Opening;
            }
            _ => {}
        }
        Ok(())
    }

    /// The next call towards a file that holds `contents`. Only a memfd has a `label`.
    pub(super) fn store<'a>(&self, label: &'a [u8], contents: &'a [u8]) -> Task<'a> {
        match self.unnamed {
            Some(Unnamed { open, directory, stage: Stage::Opening }) => {
                let flags = Argument::Word((O_TMPFILE | O_RDWR | O_CLOEXEC).into());
                Task::new(open, [Argument::Bytes(directory), flags, Argument::Word(0o700)])
            }
            Some(Unnamed { stage: Stage::Filling(descriptor), .. }) => {
                Task::fill_file(&self.site, descriptor, contents)
            }
            _ => Task::store_file(&self.site, label, contents),
        }
    }

    /// Takes in the result of any call. True if the same step has another call to make.
    pub(super) fn goes_on_storing(&mut self, result: i32) -> Result<bool> {
        let step = self.step();
        let Some(Unnamed { stage, .. }) = &mut self.unnamed else { return Ok(false) };
        match (core::mem::replace(stage, Stage::Unused), step, result) {
            (Stage::Unused, ..) => return Ok(false),
            (Stage::Opening, _, 0..) => *stage = Stage::Filling(result),
            // Not every file system has unnamed files, or room. Most filters allow a memfd.
            (_, Step::SendAgent, ..0) => self.unnamed = None,
            (Stage::Opening, Step::SendTool { .. }, _) => bail!(System, "it cannot make a temporary file for the tool"),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn has_agent_in_memfd(process: &Process) -> bool {
    process.any_mapping(&mut |mapping| agent::is_its_memfd(mapping.path)) != Ok(false)
}
