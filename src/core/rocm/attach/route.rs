//! Whether a plan's last call goes through the agent, and how the agent gets there.

use core::fmt;

use rocinject_abi::agent::{Field, Obstacle};
use rustix::io::Errno;

use super::agent_request::AgentRequest;
use super::outcome::Done;
use super::plan::{Plan, Route};
use super::sandbox::Sandbox;
use super::step::Step;
use super::storage::Storage;
use crate::buffer::pages::Bytes;
use crate::buffer::text::Escaped;
use crate::error::{Error, Reason, Result};
use crate::frontend::{Frontend, Level};
use crate::memory::{Address, Source};
use crate::process::Process;
use crate::rocm::agent::{self, Agent, AgentState};
use crate::rocm::target::Context;
use crate::rocm::target::attachment::{Purpose, attached_by_another};
use crate::rocm::target::{ForeignAttach, Inspection};
use crate::rocm::tool::delivery::check_proc;
use crate::symbols::LinkMap;
use crate::sys::clock::{self, Time};
use crate::sys::file;
use crate::{bail, error};

const WITHOUT_AGENT: &str = "so the job keeps the tool's signal handlers and variables, the stock tool may abort it \
    later, and only rocinject can end the window";

impl Plan<'_> {
    /// Plans to go through the agent, with the steps that load it if the target has none yet.
    pub(super) fn route(&mut self, context: &Context, mut request: AgentRequest, is_needed: bool) -> Result<()> {
        let Context { target, frontend, .. } = *context;
        let (memory, libraries) = (target.process.memory(), &target.libraries);
        let loader = target.state.agent.is_none().then(|| loader(memory, libraries)).flatten();
        if let Some([dlopen, dlsym]) = loader {
            request.set(Field::Dlopen, dlopen.0);
            request.set(Field::Dlsym, dlsym.0);
        }
        let (process, status) = (&target.process, &target.status);
        self.sandbox = Some(match self.sandbox {
            Some(sandbox) => sandbox,
            // Whoever attached has run the SDK in it already.
            None if self.goal == Purpose::Detach => Sandbox::for_library(process, status, context.is_forced),
            None => Sandbox::for_sdk(process, status, context.is_forced)?,
        });
        let route = Route { request, agent: Agent::find(memory, libraries)?, paths: Bytes::new(), is_needed };
        if self.route.insert(route).agent.is_some() {
            return Ok(());
        }
        let Some([dlopen, _]) = loader else {
            return self.go_without_agent(format_args!("it has no dlopen"), frontend);
        };
        if check_proc(target, &context.root).is_err() {
            return self.go_without_agent(format_args!("it has no /proc of its own"), frontend);
        }
        if let Some(sandbox) = &self.sandbox
            && !self.may_lack_agent()
        {
            Storage::check(&target.process, sandbox)?;
        }
        match abandoned_copy(target) {
            Some(descriptor) => self.locate_agent(descriptor)?,
            None => self.steps.push(Step::SendAgent)?,
        }
        Ok(self.steps.push(Step::LoadAgent { dlopen })?)
    }

    /// The same, for a target whose agent has been called before.
    pub(super) fn route_again(&mut self, target: &Inspection, request: AgentRequest) -> Result<()> {
        let agent = Agent::find(target.process.memory(), &target.libraries)?;
        let agent = agent.ok_or_else(|| error!(MalformedTarget, "its agent is not among its libraries"))?;
        self.route = Some(Route { request, agent: Some(agent), paths: Bytes::new(), is_needed: true });
        Ok(())
    }

    /// Takes in the result of `Step::SendAgent`.
    pub(super) fn agent_sent(&mut self, result: i32, frontend: &dyn Frontend) -> Result<()> {
        self.advance();
        let error @ -4095..0 = result else { return self.locate_agent(result) };
        match Errno::from_raw_os_error(-error) {
            // The tool would run into these too, and abort.
            errno @ (Errno::MFILE | Errno::NFILE) => Err(refusal(Obstacle::Output, errno, self.goal)),
            Errno::FBIG if self.tool.is_stock => Err(refusal(Obstacle::Spill, Errno::FBIG, self.goal)),
            Errno::NOMEM => Err(Error::system("make a file in it", Errno::NOMEM)),
            errno => {
                self.advance();
                self.go_without_agent(format_args!("it can make no file for it ({})", Reason(errno)), frontend)
            }
        }
    }

    /// Passes over both steps of the loading.
    pub(super) fn skip_agent(&mut self, errno: Option<Errno>, frontend: &dyn Frontend) -> Result<()> {
        self.advance();
        self.advance();
        match errno {
            Some(errno) => {
                self.go_without_agent(format_args!("it can make no file for it ({})", Reason(errno)), frontend)
            }
            None => self.go_without_agent(format_args!("its seccomp filter forbids a memfd"), frontend),
        }
    }

    pub(super) fn may_lack_agent(&self) -> bool {
        self.route.as_ref().is_none_or(|route| !route.is_needed)
    }

    /// Follows `Step::DropAgent`, with the result of the probe before it.
    pub(super) fn agent_dropped(&mut self, probed: i32, frontend: &dyn Frontend) -> Result<()> {
        if probed < 0 {
            return Err(refusal(Obstacle::Output, Errno::MFILE, self.goal));
        }
        self.advance();
        self.go_without_agent(format_args!("it may not run code from a memfd"), frontend)
    }

    /// Follows `Step::LoadAgent`. Only the loader's list tells its outcome: the result is half a pointer.
    pub(super) fn agent_loaded(&mut self, process: &Process) -> Result<()> {
        let auxv = process.auxv().ok_or_else(|| error!(MalformedTarget, "its auxiliary vector cannot be read"))?;
        process.memory().refresh();
        let libraries = LinkMap::read(process.memory(), auxv.executable)?;
        match (&mut self.route, Agent::find(process.memory(), &libraries)?) {
            (Some(route), agent @ Some(_)) => {
                route.agent = agent;
                self.advance();
            }
            _ => {
                let close = libraries.function(process.memory(), "close");
                let (_, close) = close.ok_or_else(|| error!(MalformedTarget, "its C library cannot be found"))?;
                self.replace_step(Step::ProbeDescriptors { close });
            }
        }
        Ok(())
    }

    /// Goes on with a plain call, if that is allowed.
    pub(super) fn go_without_agent(&mut self, reason: fmt::Arguments, frontend: &dyn Frontend) -> Result<()> {
        let is_needed = self.route.take().is_some_and(|route| route.is_needed);
        match self.goal {
            Purpose::Detach if self.foreign == ForeignAttach::Capturing => {}
            Purpose::Detach => {
                bail!(NotAttached, "it is not attached by rocinject, and shows no sign of another attacher")
            }
            _ if is_needed => {
                bail!(NoAgent, "it cannot load rocinject's agent, which keeps the tool from harming it: {reason}")
            }
            _ => frontend.say(
                Level::Warning,
                self.identity.pid,
                format_args!("it gets no agent, as {reason}; {WITHOUT_AGENT}"),
            ),
        }
        Ok(())
    }

    fn locate_agent(&mut self, descriptor: i32) -> Result<()> {
        self.descriptor = descriptor;
        // Not /proc/self, which a debugger would take for its own.
        let path = file::name(format_args!("/proc/{}/fd/{descriptor}", self.site.owner));
        if let Some(route) = &mut self.route {
            route.paths = Bytes::concat(&[path.as_bytes()])?;
        }
        Ok(())
    }

    /// Whether the next call follows at once on the same thread, which then need not be let go in between.
    pub(super) fn is_loading_agent(&self) -> bool {
        matches!(self.step(), Step::SendAgent | Step::LoadAgent { .. })
    }

    /// Marks the detach as reported, so that it is not reported twice.
    pub(super) fn acknowledge(&self, process: &Process, result: i32) {
        if let (Step::Detach(_), 0, Some(Route { agent: Some(agent), .. })) = (self.step(), result, &self.route) {
            AgentState::acknowledge(process, agent.state_address);
        }
    }

    /// What has come of a detach that `took` so long. An error if the agent knows that the files are not whole.
    pub(super) fn detached(&self, process: &Process, took: Time, frontend: &dyn Frontend) -> Result<Done> {
        let agent = self.route.as_ref().and_then(|route| route.agent.as_ref());
        let state = agent.and_then(|agent| AgentState::read(process, agent.state_address, self.site.owner).ok()?);
        let ended_at = state.and_then(|state| state.until).unwrap_or_else(|| clock::wall() - took);
        let Some((state, (obstacle, errno))) = state.and_then(|state| Some((state, state.failure?))) else {
            return Ok(Done::Detached { took, ended_at, used_fallback: false });
        };
        let reason = Reason(errno);
        match (obstacle, state.fallback_dir(process)) {
            (Obstacle::EndedEarly, _) => {
                let what =
                    if errno == Errno::NOSPC { "the free disk space" } else { "its memory or its limit on file size" };
                let message = format_args!("its capture ended early, before the records could outgrow {what}");
                frontend.say(Level::Warning, self.identity.pid, message);
                Ok(Done::Detached { took, ended_at, used_fallback: false })
            }
            (Obstacle::Filled, _) => {
                bail!(OutputLost, "its output directory filled up, so the files may be cut: {reason}")
            }
            (_, None) => {
                bail!(OutputLost, "when its window ended it could write nowhere, so the capture was dropped: {reason}")
            }
            (_, Some(fallback_dir)) => {
                let message =
                    format_args!("its output directory failed ({reason}), so it wrote to {}/", Escaped(&fallback_dir));
                frontend.say(Level::Warning, self.identity.pid, message);
                Ok(Done::Detached { took, ended_at, used_fallback: true })
            }
        }
    }
}

/// `dlopen` and `dlsym`. Before glibc 2.34 they are in libdl.
pub(super) fn loader(memory: &dyn Source, libraries: &LinkMap) -> Option<[Address; 2]> {
    let mut candidates =
        libraries.libc().into_iter().chain(libraries.modules().filter(|module| module.is_named("libdl")));
    candidates.find_map(|module| {
        let image = module.image(memory)?;
        Some([image.function("dlopen")?, image.function("dlsym")?])
    })
}

/// The descriptor of an agent whose sender died before it could have it loaded.
fn abandoned_copy(target: &Inspection) -> Option<i32> {
    let descriptor = target.state.result_of(Purpose::SendAgent)?;
    let link = file::name(format_args!("fd/{descriptor}\0"));
    let name = target.process.link(core::ffi::CStr::from_bytes_with_nul(link.as_bytes()).ok()?).ok()?;
    agent::is_its_memfd(&name).then_some(descriptor)
}

/// Puts a refusal by the agent into words.
pub(super) fn refusal(obstacle: Obstacle, errno: Errno, goal: Purpose) -> Error {
    let stays = if goal == Purpose::Detach { "; the capture goes on" } else { "" };
    match (obstacle, errno) {
        (Obstacle::Attached, _) => attached_by_another(),
        (Obstacle::NameTaken, _) => error!(BadOutput, "another capture has just taken its file name")
            .with_remedy("Give another --output-file, or none"),
        (Obstacle::NotAttached, _) => error!(NotAttached, "it is not attached"),
        (Obstacle::Exiting, _) => error!(TargetExited, "the process is exiting"),
        (Obstacle::CwdDeleted, _) => error!(BadOutput, "its working directory has been deleted{stays}")
            .with_remedy("Have it change directory; the tool would abort the target"),
        (Obstacle::ImageGone, _) => {
            error!(CodeUnmapped, "it has freed the image of GPU code that it loaded from memory, which ROCm would read")
        }
        (Obstacle::NoTimer, _) => Error::system("start a timer thread in it", errno),
        (_, Errno::MFILE | Errno::NFILE) => {
            error!(NoDescriptors, "it has too few free descriptors for the tool's files: {}{stays}", Reason(errno))
        }
        (Obstacle::Spill, _) => {
            error!(BadSpill, "it cannot write the tool's temporary files: {}{stays}", Reason(errno))
        }
        _ => error!(BadOutput, "it cannot write in its output directory: {}{stays}", Reason(errno)),
    }
}
