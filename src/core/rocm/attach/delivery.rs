//! The steps of a plan that store a library in the target.

use super::plan::Plan;
use super::step::Step;
use super::storage::{Progress, Storage};
use crate::error;
use crate::error::{Error, Result};
use crate::frontend::Frontend;
use crate::inject::Held;
use crate::process::Process;

impl Plan<'_> {
    /// Decides, with the thread held, whether its filter allows the next step, and what that stores its file in.
    /// False if the step has been passed over instead.
    pub(super) fn prepare_call(&mut self, held: &mut Held, process: &Process, frontend: &dyn Frontend) -> Result<bool> {
        let stores_file = self.stores_file();
        let Some(sandbox) = &mut self.sandbox else { return Ok(true) };
        sandbox.admit(held, process)?;
        if !stores_file || self.storage.choose(process, sandbox)? {
            return Ok(true);
        }
        let (refusal, errno) = (Storage::refusal(sandbox), self.storage.errno);
        match (self.step(), refusal) {
            (Step::SendAgent, Some(refusal)) if !self.may_lack_agent() => Err(refusal),
            (Step::SendAgent, _) => self.skip_agent(errno, frontend).map(|()| false),
            (_, Some(refusal)) => Err(refusal),
            (_, None) => Err(errno.map_or_else(
                || error!(System, "it has no place for the tool"),
                |errno| Error::system("store the tool in it", errno),
            )),
        }
    }

    /// The result of the step, given that of a call. `None` if the step has another call to make.
    pub(super) fn step_result(&mut self, result: i32) -> Option<i32> {
        if !self.stores_file() {
            return Some(result);
        }
        match self.storage.advance(result) {
            Progress::Stored(descriptor) => Some(descriptor),
            Progress::Failed(errno) => Some(-errno.raw_os_error()),
            Progress::Unfinished => None,
        }
    }

    fn stores_file(&self) -> bool {
        matches!(self.step(), Step::SendAgent | Step::ProbeDescriptors { .. } | Step::SendTool { .. })
    }
}
