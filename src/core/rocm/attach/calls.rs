//! The steps of a plan: the call that each one makes, and what its result means.

use rocinject_abi::agent::Field;
use rocinject_abi::slot::Notes;
use rustix::io::Errno;

use super::plan::{Plan, Route};
use super::route;
use super::step::Step;
use crate::bail;
use crate::buffer::text::{Escaped, split_last};
use crate::error::{Error, Result};
use crate::frontend::{Frontend, Level};
use crate::inject::{Argument, Task};
use crate::process::Process;
use crate::rocm::target::attachment::{Purpose, State};
use crate::rocm::target::{Helper, register};
use crate::rocm::tool::add_element;
use crate::rocm::{HELPER_THREAD, agent};
use crate::sys::clock::Time;
use crate::sys::file;

/// The longest name that `memfd_create` takes. It is only a label, shown in `maps`.
const MAX_LABEL: usize = 249;
const RTLD_NOW: u64 = 2;

impl Plan<'_> {
    /// The call that the next step makes.
    pub(super) fn task(&self) -> Task<'_> {
        let (settings, tool) = (Argument::Bytes(&self.encoded), Argument::Bytes(&self.tool.string));
        let paths = Argument::Bytes(self.route.as_ref().map_or(&[], |route| &route.paths));
        match self.step() {
            Step::StartHelper { pthread_create } => Task::start_thread(&self.site, pthread_create, HELPER_THREAD),
            Step::SendAgent => self.storage.task(&self.site, agent::LABEL, agent::IMAGE),
            Step::LoadAgent { dlopen } => Task::new(dlopen, [paths, Argument::Word(RTLD_NOW)]),
            Step::ProbeDescriptors { .. } => self.storage.task(&self.site, agent::LABEL, b""),
            Step::DropProbe { close, descriptor } => Task::new(close, [Argument::Word(descriptor as u64)]),
            Step::DropAgent { close, .. } => Task::new(close, [Argument::Word(self.descriptor as u64)]),
            Step::SendTool { path, contents } => {
                let name = split_last(path, b'/').1;
                self.storage.task(&self.site, &name[..name.len().min(MAX_LABEL)], contents)
            }
            Step::Attach(function) | Step::Detach(function) | Step::Load(function) => match &self.route {
                Some(Route { agent: Some(agent), request, .. }) => {
                    Task::new(agent.entry, [Argument::Bytes(request.words()), settings, tool, paths])
                }
                _ => Task::new(function, [settings, tool]),
            },
        }
    }

    /// Checks that the next step may be taken, and returns what to note in the call page for it.
    /// The answer holds only while we hold the thread.
    pub(super) fn admit(&mut self, process: &Process, now: Time) -> Result<Notes> {
        let (mut state, purpose) = (State::read(process, &self.site)?, self.step().purpose());
        state.permits_beside(self.foreign, purpose)?;
        if state.attaches != self.attaches {
            bail!(SettingsChanged, "somebody else attached to it after our checks, which may no longer hold");
        }
        if let Helper::Running { inner_id, .. } = self.helper {
            state.helper = inner_id;
        }
        if purpose == Purpose::Attach {
            state.sent = self.tool.sent;
        }
        if let Some(Route { agent: Some(agent), request, .. }) = self.route.as_mut().filter(|_| purpose == self.goal) {
            request.set(Field::Since, now.0);
            state.agent_address = agent.state_address;
        }
        Ok(state.notes(purpose, now))
    }

    /// Acts on the result of the step's call. Returns true if the plan is complete.
    pub(super) fn conclude(
        &mut self,
        process: &Process,
        result: i32,
        took: Time,
        frontend: &dyn Frontend,
    ) -> Result<bool> {
        let Some(result) = self.step_result(result) else { return Ok(false) };
        let pid = self.identity.pid;
        let say = |message: core::fmt::Arguments| frontend.say(Level::Step, pid, message);
        match (self.step(), result) {
            // The step stays until the new thread has been found.
            (Step::StartHelper { .. }, 0) => Ok(false),
            (Step::StartHelper { .. }, errno @ 1..4096) => {
                Err(Error::system("start a helper thread in it", Errno::from_raw_os_error(errno)))
            }
            (Step::StartHelper { .. }, other) => bail!(System, "pthread_create failed in it with {other}"),
            (Step::SendAgent, _) => self.agent_sent(result, frontend).map(|()| false),
            (Step::LoadAgent { .. }, _) => self.agent_loaded(process).map(|()| false),
            (Step::ProbeDescriptors { close }, descriptor @ 0..) => {
                self.replace_step(Step::DropProbe { close, descriptor });
                Ok(false)
            }
            (Step::ProbeDescriptors { close }, probed) | (Step::DropProbe { close, descriptor: probed }, _) => {
                self.replace_step(Step::DropAgent { close, probed });
                Ok(false)
            }
            (Step::DropAgent { probed, .. }, _) => self.agent_dropped(probed, frontend).map(|()| false),
            (Step::SendTool { .. }, error @ -4095..0) => {
                Err(Error::system("store the tool in it", Errno::from_raw_os_error(-error)))
            }
            (Step::SendTool { path, .. }, descriptor) => {
                // Not /proc/self: children inherit the string, and abort if it means nothing to them.
                let inner_path = file::name(format_args!("/proc/{}/fd/{descriptor}", self.site.owner));
                say(format_args!("sent {} as {inner_path}", Escaped(path)));
                add_element(&mut self.tool.string, inner_path.as_bytes())?;
                self.advance();
                Ok(false)
            }
            (step @ (Step::Attach(_) | Step::Detach(_) | Step::Load(_)), code) => {
                if let Some((obstacle, errno)) = agent::obstacle(code).filter(|_| self.route.is_some()) {
                    return Err(route::refusal(obstacle, errno, self.goal));
                }
                let name = match step {
                    Step::Detach(_) => "detach",
                    Step::Load(_) if self.is_late() => "invoke_nonpropagated_registrations",
                    _ => "attach",
                };
                say(format_args!("rocprofiler_register_{name} returned {code} after {} us", took.as_micros()));
                if code == 0 { Ok(true) } else { Err(register::failure(name, code)) }
            }
        }
    }
}
