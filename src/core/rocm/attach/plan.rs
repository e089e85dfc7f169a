//! The checks on a request, and the queue of steps that carries it out.

use rocinject_abi::agent::{Field, Operation, flag};

use super::agent_request::AgentRequest;
use super::sandbox::Sandbox;
use super::step::Step;
use super::storage::Storage;
use crate::bail;
use crate::buffer::pages::{Bytes, PageBox, PageVec};
use crate::buffer::text::Escaped;
use crate::error::Result;
use crate::frontend::{Frontend, Level};
use crate::inject::Site;
use crate::process::environment::Environment;
use crate::process::{Identity, Process, room};
use crate::rocm::agent::{Agent, AgentOptions};
use crate::rocm::settings::{self, ATTACH_TOOL, Effective, TOOL_LIBRARIES, output, values};
use crate::rocm::stock::paths::CapturePaths;
use crate::rocm::stock::room::Budget;
use crate::rocm::stock::{leftovers, needs, reattach, risks};
use crate::rocm::target::attachment::{Purpose, State};
use crate::rocm::target::{Context, ForeignAttach, Helper, Inspection};
use crate::rocm::tool::Tool;
use crate::rocm::tool::delivery::ToolFiles;

/// What a front end asks of one process.
pub struct Request<'p> {
    pub tool: Tool,
    pub settings: Environment,
    /// The tool's files, if they are on our side.
    pub tool_files: Option<&'p ToolFiles<'p>>,
    pub options: AgentOptions,
}

/// A call through the agent.
pub(super) struct Route {
    pub request: AgentRequest,
    /// `None` until it is loaded.
    pub agent: Option<Agent>,
    /// Where it is being loaded from; then the last argument of the call.
    pub paths: Bytes,
    /// Whether the plan must fail rather than go on without it.
    pub is_needed: bool,
}

/// A plan holds no descriptor, so that there can be thousands.
pub struct Plan<'p> {
    pub identity: Identity,
    pub(super) site: Site,
    pub(super) helper: Helper,
    /// How many attaches there had been when the checks were made.
    pub(super) attaches: u64,
    pub(super) foreign: ForeignAttach,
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
    /// `None` in the plan of a detach that loads nothing, which makes no call that the attach did not.
    pub(super) sandbox: Option<Sandbox>,
    pub(super) storage: Storage,
}

impl<'p> Plan<'p> {
    /// Checks that the target would survive `request`, and plans the attach.
    pub fn attach(context: &Context, helper: Helper, request: Request<'p>, budget: &Budget) -> Result<PageBox<Self>> {
        let Request { tool, mut settings, tool_files, options } = request;
        let effective = Effective { sent: &settings, present: &context.environment };
        values::all(effective)?;
        if !options.forbids_agent {
            needs::spm_beside_agent(context.target, effective)?;
        }
        if context.was_attached() {
            reattach::check(context, effective)?;
        }
        if tool.is_stock {
            needs::check(context, effective)?;
        }
        tool.prepare(&mut settings)?;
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
        let mut request = AgentRequest::new(target, Operation::Attach, target.register.attach);
        request.set_options(options);
        if tool.is_stock {
            let sampling =
                Effective { sent: &settings, present: &context.environment }.get_filled("ROCPROF_PC_SAMPLING_METHOD");
            request.add_flag(flag::DECODES, sampling.is_some_and(|method| method != b"none"));
            request.set_paths(CapturePaths::choose(context, &mut settings)?);
        }
        let mut plan = Self::new(target, helper, Purpose::Attach)?;
        plan.sandbox = Some(Sandbox::for_sdk(&target.process, &target.status, context.is_forced)?);
        // What is sure to fail has been refused by now, so that nobody is sent to --force in vain.
        let effective = Effective { sent: &settings, present: &context.environment };
        if tool.is_stock {
            let file_size_limit = room::file_size_limit(&target.process);
            leftovers::check(context, effective, options.has_new_name)?;
            risks::check(context, effective, file_size_limit)?;
            // A file takes up to twice the room of the spilled records.
            let limit = budget.take(context, effective)?.min(file_size_limit.map_or(u64::MAX, |bytes| bytes / 4));
            request.set(Field::SpillLimit, limit.max(1));
        } else if !context.was_attached() {
            budget.take(context, effective)?;
        }
        // Whoever forces a lesser risk, such as that of counters, has not asked for a crash that is all but certain.
        request.add_flag(flag::FORCE, context.is_forced && !context.has_taken_risk.get());
        // An agent that is there holds the variables of the earlier attaches.
        if !options.forbids_agent || target.state.agent.is_some() {
            plan.route(context, request, options.needs_timer || !context.is_forced)?;
        }
        for (path, contents) in
            tool_files.iter().filter(|_| tool.string.is_empty()).flat_map(|tool_files| tool_files.files())
        {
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
        let mut request = AgentRequest::new(target, Operation::Detach, target.register.attach);
        if target.foreign.has_been_here() {
            // The agent knows none of what an attach of ours would have told it.
            let context = Context::of(target, frontend)?;
            plan.tool = Tool::earlier(&context)?.unwrap_or_default();
            if plan.tool.is_stock {
                request.set_paths(CapturePaths::default());
            }
            plan.route(&context, request, false)?;
        } else if target.state.agent.is_some() {
            plan.route_again(target, request)?;
        }
        plan.steps.push(Step::Detach(target.register.detach))?;
        Ok(plan)
    }

    pub(super) fn new(target: &Inspection, helper: Helper, goal: Purpose) -> Result<PageBox<Self>> {
        Self::at(target.process.identity(), target.site, helper, &target.state, target.foreign, goal)
    }

    pub(super) fn at(
        identity: Identity,
        site: Site,
        helper: Helper,
        state: &State,
        foreign: ForeignAttach,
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
            foreign,
            goal,
            steps,
            taken: 0,
            tool: Tool::default(),
            settings: Environment::default(),
            encoded: Bytes::new(),
            route: None,
            descriptor: -1,
            sandbox: None,
            storage: Storage::default(),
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
        if let Some(Route { agent: Some(agent), request, paths, .. }) = &mut self.route {
            *paths = request.path_strings(&agent.path)?;
        }
        Ok(())
    }

    /// Gives the files another name, in the same directory.
    pub fn rename(&mut self, name: &[u8]) -> Result<()> {
        self.settings.set(output::FILE_NAME, name)?;
        self.route.iter_mut().try_for_each(|route| route.request.paths.rename(name, self.site.owner))
    }

    /// Has the agent reserve the file name, as the target's user. False if there is to be no agent.
    pub fn claim_name(&mut self) -> bool {
        let route = self.route.as_mut().filter(|_| self.tool.is_stock);
        route.map(|route| route.request.add_flag(flag::CLAIM, true)).is_some()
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
