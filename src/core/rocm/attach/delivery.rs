//! Storing a library in a target, as a memfd or a temporary file.

use linux_raw_sys::general::{__NR_memfd_create, MFD_CLOEXEC, O_CLOEXEC, O_RDWR, O_TMPFILE};

use super::plan::Plan;
use super::step::Step;
use super::temp_file::{Stage, TempFile};
use crate::bail;
use crate::error::Result;
use crate::frontend::Frontend;
use crate::inject::{Argument, Held, Task};
use crate::process::Process;
use crate::rocm::agent;

impl Plan<'_> {
    /// Decides, with the thread held, what the next step stores its file in, if it has one.
    /// False if the step has been passed over instead.
    pub(super) fn choose_file(&mut self, held: &Held, process: &Process, frontend: &dyn Frontend) -> Result<bool> {
        let step = self.step();
        let is_tool = match step {
            Step::SendAgent | Step::ProbeDescriptors { .. } => false,
            Step::SendTool { .. } => true,
            _ => return Ok(true),
        };
        match (held.would_die_of(__NR_memfd_create, MFD_CLOEXEC), &mut self.temp_file) {
            (Some(true), _) if matches!(step, Step::SendAgent) => return self.skip_agent(frontend).map(|()| false),
            (Some(true), _) => bail!(System, "its seccomp filter would kill it for making a memfd"),
            // ROCm aborts on a tool that cannot be loaded, so a tool goes only the way that the agent has tried.
            (None, Some(TempFile { stage: stage @ Stage::Unused, .. }))
                if !is_tool || (self.route.is_some() && !has_agent_in_memfd(process)) =>
            {
                *stage = Stage::Opening;
            }
            _ => {}
        }
        Ok(true)
    }

    /// The next call towards a file that holds `contents`. Only a memfd has a `label`.
    pub(super) fn store<'a>(&self, label: &'a [u8], contents: &'a [u8]) -> Task<'a> {
        match self.temp_file {
            Some(TempFile { open, directory, stage: Stage::Opening }) => {
                let flags = Argument::Word((O_TMPFILE | O_RDWR | O_CLOEXEC).into());
                Task::new(open, [Argument::Bytes(directory), flags, Argument::Word(0o700)])
            }
            Some(TempFile { stage: Stage::Filling(descriptor), .. }) => {
                Task::fill_file(&self.site, descriptor, contents)
            }
            _ => Task::store_file(&self.site, label, contents),
        }
    }

    /// Takes in the result of any call. True if the same step has another call to make.
    pub(super) fn has_more_to_store(&mut self, result: i32) -> Result<bool> {
        let step = self.step();
        let Some(TempFile { stage, .. }) = &mut self.temp_file else { return Ok(false) };
        match (core::mem::replace(stage, Stage::Unused), step, result) {
            (Stage::Unused, ..) => return Ok(false),
            (Stage::Opening, _, 0..) => *stage = Stage::Filling(result),
            // Not every file system has unnamed files, or room. Most filters allow a memfd.
            (_, Step::SendAgent, ..0) => self.temp_file = None,
            (Stage::Opening, Step::SendTool { .. }, _) => bail!(System, "it cannot make a temporary file for the tool"),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn has_agent_in_memfd(process: &Process) -> bool {
    process.any_mapping(&mut |mapping| agent::is_its_memfd(mapping.path)) != Ok(false)
}
