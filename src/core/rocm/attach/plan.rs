//! The checks on a request, and the queue of steps that carries it out.

use super::step::Step;
use crate::buffer::pages::{Bytes, PageBox, PageVec};
use crate::buffer::text::Shown;
use crate::error::{Cause, Result};
use crate::frontend::{Frontend, Level};
use crate::inject::Site;
use crate::process::environment::Environment;
use crate::process::{Identity, Process};
use crate::rocm::settings::{self, ATTACH_TOOL, Effective, TOOL_LIBRARIES, output, reattach, values};
use crate::rocm::target::attachment::Purpose;
use crate::rocm::target::{Helper, Inspection};
use crate::rocm::tool::delivery::Parcel;
use crate::rocm::tool::{Context, Tool};
use crate::sys::clock::Time;
use crate::{bail, error};

/// What a front end asks of one process.
pub struct Request<'p> {
    pub tool: Tool,
    pub settings: Environment,
    /// The tool's files, if they are on our side.
    pub parcel: Option<&'p Parcel<'p>>,
}

/// A plan holds no descriptor, so that there can be thousands.
pub struct Plan<'p> {
    pub identity: Identity,
    pub(super) site: Site,
    pub(super) helper: Helper,
    /// How many attaches there had been when the checks were made.
    pub(super) attaches: u64,
    steps: PageVec<Step<'p>>,
    /// How many of the steps are done.
    taken: usize,
    /// Empty in the plan of a detach.
    pub tool: Tool,
    pub settings: Environment,
    /// The settings, as the attach passes them.
    pub(super) encoded: Bytes,
}

/// Names one attachment, so that its owner never ends somebody else's.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub identity: Identity,
    /// When it began, by the wall clock.
    pub since: Time,
}

impl<'p> Plan<'p> {
    /// Checks that the target would survive `request`, and plans the attach.
    pub fn attach(context: &Context, helper: Helper, request: Request<'p>) -> Result<PageBox<Self>> {
        let Request { tool, mut settings, parcel } = request;
        let effective = Effective { sent: &settings, present: &context.environment };
        values::all(effective)?;
        if context.was_attached()
            && let Some(sets) = reattach::check(effective)?
        {
            context.warn(format_args!("the trace options of its earlier attach stay on ({sets})"));
        }
        if tool.is_stock || settings.get(output::PATH).is_some() {
            output::prepare(&context.root, &mut settings, &context.environment)?;
        }
        if let Some(loaded) = &tool.loaded {
            settings.set(TOOL_LIBRARIES, loaded)?;
        }
        let mut plan = Self::new(context.target, helper)?;
        for (path, contents) in parcel.iter().filter(|_| tool.string.is_empty()).flat_map(|parcel| parcel.files()) {
            plan.steps.push(Step::SendTool { path, contents })?;
        }
        plan.steps.push(Step::Attach(context.target.register.attach))?;
        (plan.tool, plan.settings) = (tool, settings);
        plan.encode()?;
        Ok(plan)
    }

    /// Plans the end of whatever capture is running.
    pub fn detach(target: &Inspection) -> Result<PageBox<Self>> {
        let mut plan = Self::new(target, target.ready_for(Purpose::Detach)?)?;
        plan.steps.push(Step::Detach(target.register.detach))?;
        Ok(plan)
    }

    /// Plans the end of the capture that `ticket` names, and of no other.
    pub(super) fn end(ticket: Ticket) -> Result<PageBox<Self>> {
        let target = Inspection::of(Process::reopen(ticket.identity)?).map_err(|error| match error.cause() {
            // The ROCm that we attached to can only have gone with the program.
            Cause::NotRocm => error!(TargetExeced, "the process has run another program (exec) since the attach"),
            Cause::NoSuchProcess | Cause::Zombie => error!(TargetExited, "the process has exited"),
            _ => error,
        })?;
        if target.state.attached_since.is_some_and(|since| since != ticket.since) {
            bail!(NotAttached, "somebody else has detached it and attached again; their capture goes on");
        }
        Self::detach(&target)
    }

    fn new(target: &Inspection, helper: Helper) -> Result<PageBox<Self>> {
        let mut steps = PageVec::new();
        if let Helper::Missing { pthread_create } = helper {
            steps.push(Step::StartHelper { pthread_create })?;
        }
        Ok(PageBox::new(Self {
            identity: target.process.identity(),
            site: target.site,
            helper,
            attaches: target.state.attaches,
            steps,
            taken: 0,
            tool: Tool::default(),
            settings: Environment::default(),
            encoded: Bytes::new(),
        })?)
    }

    /// The step that is next. The last one stays, since the plan ends with it.
    pub(super) fn step(&self) -> Step<'p> {
        self.steps[self.taken]
    }

    /// What the whole plan is for.
    pub(super) fn goal(&self) -> Purpose {
        self.steps[self.steps.len() - 1].purpose()
    }

    pub(super) fn advance(&mut self) {
        self.taken += 1;
    }

    /// Brings `encoded` up to date with the tool and the settings.
    pub(super) fn encode(&mut self) -> Result<()> {
        // A later attach, ours or AMD's, learns the string from this.
        if !self.tool.string.is_empty() {
            self.settings.set(ATTACH_TOOL, &self.tool.string)?;
        }
        self.encoded = settings::encode(&self.settings)?;
        Ok(())
    }

    /// Says what will be done.
    pub fn describe(&self, frontend: &dyn Frontend) {
        let say = |message: core::fmt::Arguments| frontend.say(Level::Step, self.identity.pid, message);
        match (self.helper, self.steps.last()) {
            (Helper::Running { tid, .. }, Some(Step::Attach(function) | Step::Detach(function))) => {
                say(format_args!("{} will run at {function} on thread {tid}", self.goal().noun()))
            }
            _ => say(format_args!("it has no helper thread (ROCm 7.1 or 7.2), and will get one")),
        }
        self.settings.iter().for_each(|(name, value)| say(format_args!("sending {}={}", Shown(name), Shown(value))));
    }
}
