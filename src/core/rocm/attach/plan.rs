//! The checks on a request, and the queue of steps that carries it out.

use super::carrier::Unnamed;
use super::route::Route;
use super::step::Step;
use crate::bail;
use crate::buffer::pages::{Bytes, PageBox, PageVec};
use crate::buffer::text::Escaped;
use crate::error::Result;
use crate::frontend::{Frontend, Level};
use crate::inject::Site;
use crate::process::environment::Environment;
use crate::process::{Identity, Process};
use crate::rocm::agent::interface::{Operation, flag};
use crate::rocm::agent::{Care, Order};
use crate::rocm::settings::places::Places;
use crate::rocm::settings::{self, ATTACH_TOOL, Effective, TOOL_LIBRARIES, output, reattach, values};
use crate::rocm::target::attachment::{Purpose, State};
use crate::rocm::target::{ForeignAttach, Helper, Inspection};
use crate::rocm::tool::delivery::Parcel;
use crate::rocm::tool::{Context, Tool};

/// What a front end asks of one process.
pub struct Request<'p> {
    pub tool: Tool,
    pub settings: Environment,
    /// The tool's files, if they are on our side.
    pub parcel: Option<&'p Parcel<'p>>,
    pub care: Care,
}

/// A plan holds no descriptor, so that there can be thousands.
pub struct Plan<'p> {
    pub identity: Identity,
    pub(super) site: Site,
    pub(super) helper: Helper,
    /// How many attaches there had been when the checks were made.
    pub(super) attaches: u64,
    pub(super) stranger: ForeignAttach,
    /// What the whole plan is for.
    pub(super) goal: Purpose,
    pub(super) steps: PageVec<Step<'p>>,
    /// How many of the steps are done.
    taken: usize,
    /// Empty in the plan of a detach.
    pub tool: Tool,
    pub settings: Environment,
    /// The settings, as the attach passes them.
    pub(super) encoded: Bytes,
    /// `None` if the last call goes straight to ROCm.
    pub(super) route: Option<Route>,
    /// That of the agent's file, while it is being loaded.
    pub(super) descriptor: i32,
    /// Set if a library may have to go as an unnamed file.
    pub(super) unnamed: Option<Unnamed>,
}

impl<'p> Plan<'p> {
    /// Checks that the target would survive `request`, and plans the attach.
    pub fn attach(context: &Context, helper: Helper, request: Request<'p>) -> Result<PageBox<Self>> {
        let Request { tool, mut settings, parcel, care } = request;
        let effective = Effective { sent: &settings, present: &context.environment };
        values::all(effective)?;
        if !care.forbids_agent {
            values::spm_beside_agent(context.target, effective)?;
        }
        if context.was_attached() {
            reattach::check(context, effective)?;
        }
        tool.prepare(context, &mut settings)?;
        if tool.is_stock && !context.was_attached() {
            reattach::prepare_first(context, &mut settings)?;
        }
        if tool.is_stock || settings.get(output::PATH).is_some() {
            output::prepare(&context.root, &mut settings, &context.environment, tool.is_stock)?;
        }
        if let Some(loaded) = &tool.loaded {
            settings.set(TOOL_LIBRARIES, loaded)?;
        }
        let target = context.target;
        let mut order = Order::new(target, Operation::Attach, target.register.attach);
        order.take_care(care);
        if tool.is_stock {
            let sampling =
                Effective { sent: &settings, present: &context.environment }.get_filled("ROCPROF_PC_SAMPLING_METHOD");
            order.add_flag(flag::DECODES, sampling.is_some_and(|method| method != b"none"));
            order.set_places(Places::choose(context, &mut settings)?);
        }
        let mut plan = Self::new(target, helper, Purpose::Attach)?;
        // An agent that is there holds the variables of the earlier attaches.
        if !care.forbids_agent || target.state.agent.is_some() {
            plan.route(context, order, care.needs_timer)?;
        }
        for (path, contents) in parcel.iter().filter(|_| tool.string.is_empty()).flat_map(|parcel| parcel.files()) {
            plan.steps.push(Step::SendTool { path, contents })?;
        }
        plan.steps.push(Step::Attach(target.register.attach))?;
        (plan.tool, plan.settings) = (tool, settings);
        // This checks their size. They are encoded again for the call, and until then take no memory twice.
        plan.encode()?;
        plan.encoded = Bytes::new();
        Ok(plan)
    }

    /// Plans the end of whatever capture is running.
    pub fn detach(target: &Inspection, frontend: &dyn Frontend) -> Result<PageBox<Self>> {
        let mut plan = Self::new(target, target.ready_for(Purpose::Detach)?, Purpose::Detach)?;
        let mut order = Order::new(target, Operation::Detach, target.register.attach);
        if target.stranger.has_been_here() {
            // The agent knows none of what an attach of ours would have told it.
            let context = Context::of(target, frontend)?;
            plan.tool = Tool::earlier(&context)?.unwrap_or_default();
            if plan.tool.is_stock {
                order.set_places(Places::default());
            }
            plan.route(&context, order, false)?;
        } else if target.state.agent.is_some() {
            plan.route_again(target, order)?;
        }
        plan.steps.push(Step::Detach(target.register.detach))?;
        Ok(plan)
    }

    pub(super) fn new(target: &Inspection, helper: Helper, goal: Purpose) -> Result<PageBox<Self>> {
        Self::at(target.process.identity(), target.site, helper, &target.state, target.stranger, goal)
    }

    pub(super) fn at(
        identity: Identity,
        site: Site,
        helper: Helper,
        state: &State,
        stranger: ForeignAttach,
        goal: Purpose,
    ) -> Result<PageBox<Self>> {
        let mut steps = PageVec::new();
        if let Helper::Missing { pthread_create } = helper {
            steps.push(Step::StartHelper { pthread_create })?;
        }
        Ok(PageBox::new(Self {
            identity,
            site,
            helper,
            attaches: state.attaches,
            stranger,
            goal,
            steps,
            taken: 0,
            tool: Tool::default(),
            settings: Environment::default(),
            encoded: Bytes::new(),
            route: None,
            descriptor: -1,
            unnamed: None,
        })?)
    }

    /// Opens the target again, and fails unless it still runs the program that was checked.
    pub fn reopen(&self) -> Result<PageBox<Process>> {
        let process = Process::reopen(self.identity)?;
        if !self.site.is_current(&process) {
            Process::reopen(self.identity)?;
            bail!(TargetExeced, "the process has run another program (exec) since the checks");
        }
        Ok(process)
    }

    /// The step that is next. The last one stays, since the plan ends with it.
    pub(super) fn step(&self) -> Step<'p> {
        self.steps[self.taken]
    }

    pub(super) fn replace_step(&mut self, step: Step<'p>) {
        self.steps[self.taken] = step;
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
        if self.goal == Purpose::Load {
            self.settings.set(TOOL_LIBRARIES, &self.tool.string)?;
        }
        self.encoded = settings::encode(&self.settings)?;
        if let Some(Route { agent: Some(agent), order, paths, .. }) = &mut self.route {
            *paths = order.paths(&agent.path)?;
        }
        Ok(())
    }

    /// Gives the files another name, in the same directory.
    pub fn rename(&mut self, name: &[u8]) -> Result<()> {
        self.settings.set(output::FILE_NAME, name)?;
        self.route.iter_mut().try_for_each(|route| route.order.places.rename(name, self.site.owner))
    }

    /// Says what will be done.
    pub fn describe(&self, frontend: &dyn Frontend) {
        let say = |message: core::fmt::Arguments| frontend.say(Level::Step, self.identity.pid, message);
        match (self.helper, self.steps.last()) {
            (Helper::Running { tid, .. }, Some(Step::Attach(function) | Step::Detach(function))) => {
                say(format_args!("{} will run at {function} on thread {tid}", self.goal.noun()))
            }
            _ => say(format_args!("it has no helper thread (ROCm 7.1 or 7.2), and will get one")),
        }
        self.settings
            .iter()
            .for_each(|(name, value)| say(format_args!("sending {}={}", Escaped(name), Escaped(value))));
    }
}
