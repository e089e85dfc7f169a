//! What the command asks of each process: which tool, and with which variables.

use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::agent::{AgentOptions, Window};
use rocinject_core::rocm::attach::Request;
use rocinject_core::rocm::settings::output::{FILE_NAME, PATH};
use rocinject_core::rocm::settings::{Effective, is_true, values};
use rocinject_core::rocm::stock::reattach::{follow_older_rocprofv3, traces_something, warn_of_late_changes};
use rocinject_core::rocm::target::Context;
use rocinject_core::rocm::tool::Tool;
use rocinject_core::rocm::tool::delivery::ToolFiles;
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::{bail, error};

use super::definitions;
use super::naming::{Naming, Policy};
use crate::options::capture::{CaptureMode, CaptureOptions};
use crate::options::variables::{FORMAT, Variables};
use crate::os::time::Utc;

/// While we stay, the target's timer is a little late: only a detach of our own can tell how it went wrong.
const MARGIN: Time = Time::from_millis(50);

/// The part of the request that is the same for every process.
pub struct AttachRequest<'a> {
    tool: Option<&'a [u8]>,
    tool_files: Option<ToolFiles<'a>>,
    settings: Environment,
    variables: &'a Variables,
    /// A bare `doctor` asks about the process, not about some particular capture.
    is_bare: bool,
    policy: Policy,
    agent: AgentOptions,
}

impl<'a> AttachRequest<'a> {
    /// `start` is when the windows are to open, if not at once.
    pub fn of(options: &'a CaptureOptions, start: Option<Time>, ours: &Environment, processes: usize) -> Result<Self> {
        let tool = options.tool.as_deref();
        let tool_files = tool.filter(|_| options.send_tool).map(ToolFiles::read).transpose()?;
        if let (Some(start), Some(duration)) = (start, options.timing.duration)
            && clock::wall() > start + duration
        {
            bail!(TooLate, "the window that began at {} is already over", Utc(start));
        }
        let is_bare = options.mode == CaptureMode::Doctor && options.variables.is_empty();
        let may_move = is_bare || options.files.collect.is_some();
        let is_alone = processes == 1 && options.rounds.every.is_none();
        let policy = Policy { is_alone, may_move, is_dry_run: options.only_checks() };
        Ok(Self {
            tool,
            tool_files,
            settings: options.variables.over(ours)?,
            variables: &options.variables,
            is_bare,
            policy,
            agent: agent_options(options, start, ours)?,
        })
    }

    pub fn is_forced(&self) -> bool {
        self.agent.is_forced
    }

    /// The request for one process, and the name of its files if it will write any that we know of.
    pub fn request(&self, context: &Context) -> Result<(Request<'_>, Option<Naming>)> {
        let tool = match &self.tool_files {
            Some(tool_files) => tool_files.choose(context)?,
            None => Tool::choose(context, self.tool)?,
        };
        let mut settings = self.settings.try_clone()?;
        // Leaving a switch out is not enough where the target has it on.
        for name in self.variables.turned_off().filter(|name| context.environment.get(name).is_some_and(is_true)) {
            settings.set(name, b"0")?;
        }
        if tool.is_stock && context.was_attached() {
            follow_older_rocprofv3(context, &mut settings)?;
            warn_of_late_changes(context, &settings);
        }
        if tool.is_stock {
            complete_for_stock(context, &mut settings, self.is_bare)?;
        }
        let writes_files = tool.is_stock || settings.get(PATH).or(settings.get(FILE_NAME)).is_some();
        let naming = writes_files.then(|| Naming::choose(context, &mut settings, self.policy)).transpose()?;
        Ok((Request { tool, settings, tool_files: self.tool_files.as_ref(), options: self.agent }, naming))
    }
}

fn agent_options(options: &CaptureOptions, start: Option<Time>, ours: &Environment) -> Result<AgentOptions> {
    let is_left_alone = options.mode == CaptureMode::Attach;
    let margin = if is_left_alone { Time::ZERO } else { MARGIN };
    let window = options.timing.duration.map(|duration| match start {
        Some(start) => Window::Until(start + duration + margin),
        None => Window::For(duration + margin),
    });
    let inherited = AgentOptions::of(ours);
    let agent = AgentOptions {
        window,
        needs_timer: is_left_alone && window.is_some(),
        keeps_handlers: options.keep_handlers || inherited.keeps_handlers,
        has_new_name: true,
        forbids_agent: options.no_agent || inherited.forbids_agent,
        is_forced: options.force || inherited.is_forced,
    };
    if agent.needs_timer && agent.forbids_agent {
        let error = error!(NoAgent, "`attach -d` needs the agent, which has been turned off");
        return Err(
            error.with_remedy("Leave out --no-agent, or leave out `attach` so that rocinject stays to end the window")
        );
    }
    Ok(agent)
}

/// Adds what rocprofv3 always sends.
fn complete_for_stock(context: &Context, settings: &mut Environment, is_bare: bool) -> Result<()> {
    // An empty switch is a bad value, not one that is off.
    settings.iter().try_for_each(|(name, value)| values::variable(name, value))?;
    if !is_bare && !traces_something(Effective { sent: settings, present: &context.environment }) {
        bail!(NothingToTrace, "the stock tool was given nothing to trace, and would capture nothing");
    }
    match settings.get_filled("ROCPROF_EXTRA_COUNTERS_CONTENTS").map(definitions::check) {
        Some(Err(problem)) => bail!(BadSetting, "the extra counters are malformed, at {problem}"),
        Some(Ok(false)) => {
            context.warn(format_args!("the extra counters define none under `rocprofiler-sdk: counters:`"))
        }
        Some(Ok(true)) | None => {}
    }
    for (name, default) in [(FORMAT, &b"rocpd"[..]), ("ROCPROFILER_LIBRARY_CTOR", b"1")] {
        if settings.get(name).is_none() {
            settings.set(name, default)?;
        }
    }
    Ok(())
}
