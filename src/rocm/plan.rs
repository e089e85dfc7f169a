//! One call into ROCm that has passed every check, and is ready to be made.

use super::helper::Helper;
use super::settings::{self, ATTACH_TOOL, Effective, TOOL_LIBRARIES};
use super::state::{State, Step};
use super::tool::Tool;
use super::{Inspection, Scene, invariants, output, validate};
use crate::error::Result;
use crate::front::{Front, Level};
use crate::inject::{Call, Held, Site, Task};
use crate::process::environment::Environment;
use crate::process::{Identity, Process};
use crate::source::Address;
use crate::sys::clock::{self, Time};
use crate::sys::pages::{Bytes, PageBox};
use crate::text::Shown;
use crate::{bail, lean};

/// A plan holds no descriptor, so that there can be thousands.
pub struct Plan {
    pub identity: Identity,
    site: Site,
    helper: Helper,
    function: Address,
    /// How many attaches there had been when the checks were made.
    attaches: u64,
    request: Option<Request>,
}

/// The arguments of an attach.
struct Request {
    tool: Tool,
    settings: Environment,
    encoded: Bytes,
}

/// Names one attachment, so that its owner never ends somebody else's.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub identity: Identity,
    /// When it began, by the wall clock.
    pub since: Time,
}

impl Plan {
    /// `choose` gives the tool and the variables, once the process is known to be attachable.
    pub fn attach(
        target: &Inspection,
        front: &dyn Front,
        choose: &mut dyn FnMut(&Scene) -> Result<(Tool, Environment)>,
    ) -> Result<PageBox<Self>> {
        let mut plan = Self::new(target, Step::Attach, target.register.attach)?;
        let scene = Scene::of(target, front)?;
        let (tool, mut settings) = choose(&scene)?;
        let effective = Effective { sent: &settings, present: &scene.environment };
        validate::all(effective)?;
        if scene.was_attached()
            && let Some(sets) = invariants::check(effective)?
        {
            let message = format_args!("the trace options of its earlier attach stay on ({sets})");
            scene.warn(message);
        }
        if tool.is_stock || settings.get(output::PATH).is_some() {
            output::prepare(&scene.root, &mut settings, &scene.environment)?;
        }
        if let Some(loaded) = &tool.loaded {
            settings.set(TOOL_LIBRARIES, loaded)?;
        }
        plan.request = Some(Request::new(tool, settings)?);
        Ok(plan)
    }

    pub(super) fn detach(target: &Inspection) -> Result<PageBox<Self>> {
        Self::new(target, Step::Detach, target.register.detach)
    }

    fn new(target: &Inspection, step: Step, function: Address) -> Result<PageBox<Self>> {
        let (helper, attaches) = (target.thread_for(step)?, target.state.attaches);
        Ok(PageBox::new(Self {
            identity: target.process.identity(),
            site: target.site,
            helper,
            function,
            attaches,
            request: None,
        })?)
    }

    pub(super) fn step(&self) -> Step {
        if self.request.is_some() { Step::Attach } else { Step::Detach }
    }

    pub fn tool(&self) -> Option<&Tool> {
        self.request.as_ref().map(|request| &request.tool)
    }

    /// The variables that will be set in the target.
    pub fn settings(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.request.iter().flat_map(|request| request.settings.iter())
    }

    pub(super) fn set_tool_string(&mut self, string: Bytes) -> Result<()> {
        if let Some(Request { tool, settings, .. }) = self.request.take() {
            self.request = Some(Request::new(Tool { string, ..tool }, settings)?);
        }
        Ok(())
    }

    /// Says what the call will be.
    pub fn describe(&self, front: &dyn Front) {
        let say = |message: core::fmt::Arguments| front.say(Level::Step, self.identity.pid, message);
        match self.helper {
            Helper::Running { tid, .. } => {
                say(lean!("{} will run at {} on thread {}", self.step().noun(), self.function, tid))
            }
            Helper::Missing { .. } => say(format_args!("it has no helper thread (ROCm 7.1 or 7.2), and will get one")),
        }
        self.settings().for_each(|(name, value)| say(lean!("sending {}={}", Shown(name), Shown(value))));
    }

    /// Gives the process a helper thread if it has none.
    pub fn ensure_helper(&mut self, timeout: Time, front: &dyn Front) -> Result<()> {
        if let Helper::Missing { pthread_create } = self.helper {
            self.helper = Helper::start(&*Process::reopen(self.identity)?, &self.site, pthread_create, timeout, front)?;
        }
        Ok(())
    }

    /// Starts the call into ROCm, and returns it with its time.
    pub(super) fn start<'f>(&self, process: &Process, front: &'f dyn Front) -> Result<(Call<'f>, Time)> {
        let arguments =
            self.request.as_ref().map_or([&[][..], &[]], |request| [&request.encoded, &request.tool.string]);
        self.start_task(process, self.step(), Task::Function { function: self.function, arguments }, front)
    }

    pub(super) fn start_task<'f>(
        &self,
        process: &Process,
        step: Step,
        task: Task,
        front: &'f dyn Front,
    ) -> Result<(Call<'f>, Time)> {
        let Helper::Running { tid, inner_id } = self.helper else { bail!(NoSafeThread, "it has no helper thread") };
        // The record counts only while we hold the thread. If we cannot, it may still say why.
        let held = Held::take(process, &self.site, tid, front);
        let mut state = match State::read(process, &self.site) {
            Ok(state) => state,
            Err(error) => return Err(held.err().unwrap_or(error)),
        };
        state.permits(step)?;
        let held = held?;
        if state.attaches != self.attaches {
            bail!(SettingsChanged, "somebody else attached to it after our checks, which may no longer hold");
        }
        state.helper = inner_id;
        if let Some(request) = self.request.as_ref().filter(|_| step == Step::Attach) {
            state.sent = request.tool.sent;
        }
        let now = clock::wall();
        Ok((held.start(process, task, &state.notes(step, now))?, now))
    }
}

impl Request {
    fn new(tool: Tool, mut settings: Environment) -> Result<Self> {
        // A later attach, ours or AMD's, learns the string from this.
        if !tool.string.is_empty() {
            settings.set(ATTACH_TOOL, &tool.string)?;
        }
        Ok(Self { encoded: settings::encode(&settings)?, tool, settings })
    }
}
