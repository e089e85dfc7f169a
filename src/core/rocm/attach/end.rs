//! Ending the one capture that we began, and no other.

use super::agent_request::AgentRequest;
use super::outcome::{AgentAddresses, CaptureId};
use super::plan::{Plan, Route};
use super::step::Step;
use crate::buffer::pages::{Bytes, PageBox};
use crate::error::{Cause, Result};
use crate::frontend::Frontend;
use crate::inject::Held;
use crate::process::{Process, freezer};
use crate::rocm::agent::Agent;
use crate::rocm::target::attachment::{Purpose, State};
use crate::rocm::target::{ForeignAttach, Helper, Inspection};
use crate::sys::clock::Time;
use crate::{bail, error};

impl Plan<'_> {
    /// The ticket of this plan's attach, which was admitted at `since`.
    pub(super) fn capture(&self, since: Time) -> CaptureId {
        let agent = self.route.as_ref().and_then(|route| route.agent.as_ref());
        let known = agent.map(|agent| AgentAddresses {
            site: self.site,
            entry: agent.entry,
            state_address: agent.state_address,
        });
        CaptureId { identity: self.identity, since, known }
    }

    /// Also gives the process that it has just checked.
    pub(super) fn end(capture: CaptureId, frontend: &dyn Frontend) -> Result<(PageBox<Self>, PageBox<Process>)> {
        let process = Process::reopen(capture.identity)?;
        if let Some(plan) = capture.known.and_then(|known| Self::end_as_expected(&process, capture, known)) {
            return Ok((plan, process));
        }
        let target = Inspection::of(process).map_err(|error| match error.cause() {
            // The ROCm that we attached to can only have gone with the program.
            Cause::NotRocm => error!(TargetExeced, "the process has run another program (exec) since the attach"),
            Cause::NoSuchProcess | Cause::Zombie => error!(TargetExited, "the process has exited"),
            _ => error,
        })?;
        let latest =
            target.state.attached_since.or(target.state.unreported().and_then(|state_address| state_address.since));
        if latest.is_some_and(|since| since != capture.since) {
            bail!(NotAttached, "somebody else has detached it and attached again; their capture goes on");
        }
        target.state.permits(Purpose::Detach)?;
        let plan = Self::detach(&target, frontend)?;
        // The inspection's memory is from before the call.
        target.process.memory().refresh();
        Ok((plan, target.process))
    }

    /// Makes the checks of an inspection. `None` if one fails: the inspection then says why.
    fn end_as_expected(process: &Process, capture: CaptureId, known: AgentAddresses) -> Option<PageBox<Self>> {
        let AgentAddresses { site, entry, state_address } = known;
        let state = site.is_current(process).then(|| State::read(process, &site).ok())??;
        let (helper, helper_status) = Helper::find(process, state.helper)?;
        let checks = state.permits(Purpose::Detach).and(Held::check(&helper_status));
        checks.and_then(|()| Held::check(&*process.status()?)).ok()?;
        if state.attached_since != Some(capture.since) || freezer::is_frozen(process) {
            return None;
        }
        let mut plan = Self::at(capture.identity, site, helper, &state, ForeignAttach::None, Purpose::Detach).ok()?;
        let agent = Some(Agent { entry, state_address, path: Bytes::new() });
        plan.route = Some(Route { request: AgentRequest::detach(), agent, paths: Bytes::new(), is_needed: true });
        plan.steps.push(Step::Detach(entry)).ok()?;
        Some(plan)
    }
}
