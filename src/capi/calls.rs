//! Attach and detach, through the same steps as the command.

use rocinject_core::buffer::pages::PageVec;
use rocinject_core::buffer::text::{contains, decimal};
use rocinject_core::error::{Error, Result};
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::inject::Tracer;
use rocinject_core::process::environment::Environment;
use rocinject_core::process::root::Root;
use rocinject_core::process::tree::MAX_PROCESSES;
use rocinject_core::process::{Process, check_proc};
use rocinject_core::rocm::agent::{AgentOptions, Window};
use rocinject_core::rocm::attach::targets::add_tree;
use rocinject_core::rocm::attach::verdict::{Verdict, check_all};
use rocinject_core::rocm::attach::{Batch, Done, Plan, Request, Work};
use rocinject_core::rocm::stock::room::Budget;
use rocinject_core::rocm::target::Context;
use rocinject_core::rocm::target::attachment::Purpose;
use rocinject_core::rocm::tool::{self, Tool};
use rocinject_core::rocm::{DEFAULT_TIMEOUT, settings};
use rocinject_core::sys::clock::Time;
use rocinject_core::{bail, error};
use rustix::process::{Pid, getpid};

use crate::host;
use crate::log::Log;
use crate::status::Status;
use crate::table::{self, Group};

const ATTACH: &str = "attach to";
const DETACH: &str = "detach from";

/// Logs failures, and keeps the most telling status among them.
struct Failures<'l> {
    action: &'static str,
    log: &'l Log,
    status: Option<Status>,
}

impl Failures<'_> {
    fn add(&mut self, pid: Pid, error: &Error) {
        self.log.failure(self.action, pid.as_raw_pid(), error);
        self.status = self.status.filter(|&status| status != Status::ProcessNotFound).or(Some(error.cause().into()));
    }
}

/// `group` makes the group of a valid PID.
pub fn attach(pid: i32, group: fn(Pid) -> Group) -> Status {
    logged(ATTACH, pid, &|environment, log| {
        let pid = valid(pid)?;
        let group = group(pid);
        let (wanted, forwarded) = (wanted_tool(environment, group), settings::forwarded(environment)?);
        tool::check_filled(wanted)?;
        let (mut targets, mut claims) = (PageVec::new(), PageVec::new());
        add_tree(&mut targets, pid, true, matches!(group, Group::Tree(_)))?;
        for _ in targets.iter() {
            let full = || error!(Limit, "more than {MAX_PROCESSES} processes would be attached");
            claims.push(table::reserve().ok_or_else(full)?)?;
        }
        let options = AgentOptions { window: backstop(environment), ..AgentOptions::of(environment) };
        let budget = Budget::new(targets.len());
        let verdicts = check_all(&targets, log, |target| {
            let helper = target.ready_for(Purpose::Attach)?;
            let context = Context::of(target, log)?.with_force(options.is_forced);
            let request = Request {
                tool: Tool::choose(&context, wanted)?,
                settings: forwarded.try_clone()?,
                tool_files: None,
                options,
            };
            Plan::attach(&context, helper, request, &budget)
        })?;

        let (tracer, mut failures) = (Tracer::new(log), Failures { action: ATTACH, log, status: None });
        let mut batch = Batch::new(&tracer, DEFAULT_TIMEOUT);
        for ((index, target), verdict) in targets.iter().enumerate().zip(verdicts.into_each()) {
            match verdict {
                Verdict::Ready(plan) => batch.add(index, Work::Planned(plan))?,
                Verdict::Skipped(error) => {
                    log.say(Level::Warning, target.pid, format_args!("skipped: {}", error.detail()))
                }
                Verdict::Failed(error) if target.is_named => failures.add(pid, &prefer_tool_error(error, pid, wanted)),
                Verdict::Failed(error) => failures.add(target.pid, &error),
            }
        }
        let mut is_attached = false;
        batch.finish(&mut |index, result| match result {
            Ok(Done::Attached { capture, .. }) => {
                claims.pop().into_iter().for_each(|claim| claim.fill(capture, group));
                is_attached = true;
            }
            Ok(_) => unreachable!("only attaches were planned"),
            Err(error) => failures.add(targets[index].pid, &error),
        });
        // A caller detaches only after a success, so one attached process makes it that.
        Ok(if is_attached { Status::Success } else { failures.status.unwrap_or(Status::Error) })
    })
}

/// Detaches what `wanted` accepts. With nothing to detach, it succeeds only if `may_be_none`.
pub fn detach(pid: i32, may_be_none: bool, wanted: &dyn Fn(Pid, Group) -> bool) -> Status {
    logged(DETACH, pid, &|_, log| {
        let (tracer, mut claims) = (Tracer::new(log), PageVec::new());
        let mut batch = Batch::new(&tracer, DEFAULT_TIMEOUT);
        for (claim, capture) in table::take(wanted) {
            claims.push((capture.identity.pid, Some(claim)))?;
            batch.add(claims.len() - 1, Work::End(capture))?;
        }
        if claims.is_empty() && !may_be_none {
            bail!(NotAttached, "it was not attached through this library");
        }
        let mut failures = Failures { action: DETACH, log, status: None };
        let (mut is_unfinished, mut is_detached) = (false, false);
        batch.finish(&mut |index, result| {
            let (pid, claim) = &mut claims[index];
            let error = match result {
                Ok(Done::Exited) => error!(TargetExited, "the process has exited"),
                Ok(_) => return is_detached = true,
                Err(error) => error,
            };
            failures.add(*pid, &error);
            // A detach that failed can be tried again.
            if let Some(claim) = claim.take_if(|_| !error.cause().ends_capture()) {
                claim.keep();
                is_unfinished = true;
            }
        });
        // Among several, one that has exited or that somebody else has detached leaves nothing undone.
        let is_excused = !is_unfinished && (may_be_none || is_detached);
        Ok(failures.status.filter(|_| !is_excused).unwrap_or(Status::Success))
    })
}

fn logged(action: &str, pid: i32, call: &dyn Fn(&Environment, &Log) -> Result<Status>) -> Status {
    let environment = host::environment();
    let log = Log::of(environment.as_ref().unwrap_or(&Environment::default()));
    environment.and_then(|environment| check_proc().and_then(|()| call(&environment, &log))).unwrap_or_else(|error| {
        log.failure(action, pid, &error);
        error.cause().into()
    })
}

/// AMD's front ends keep the window themselves, but say in a variable how long it is. Should they
/// die, the target ends it a little after they would have.
fn backstop(environment: &Environment) -> Option<Window> {
    let millis = environment.get("ROCPROF_ATTACH_DURATION").and_then(decimal)?;
    Some(Window::For(Time::from_millis(millis) + Time::from_secs(1)))
}

fn valid(pid: i32) -> Result<Pid> {
    Pid::from_raw(pid.max(0)).ok_or_else(|| error!(NotAProcess, "a PID is a positive number"))
}

fn wanted_tool(environment: &Environment, group: Group) -> Option<&[u8]> {
    let legacy = environment.get_filled(settings::TOOL_LIBRARIES).filter(|_| group == Group::Legacy);
    // A setuid host must not let its caller choose the code that runs in the target.
    let is_secure = || Process::open(getpid()).ok().and_then(|us| us.auxv()).is_none_or(|auxv| auxv.is_secure);
    legacy.or(tool::requested(environment)).filter(|_| !is_secure())
}

/// AMD's library checks the tool before the process, and its callers' tests rely on that.
fn prefer_tool_error(error: Error, pid: Pid, wanted: Option<&[u8]>) -> Error {
    if let Some(path) =
        wanted.filter(|path| path.starts_with(b"/") && !contains(path, b":") && error.cause().is_non_candidate())
        && let Ok(process) = Process::open(pid)
        && let Ok(status) = process.status()
        && let Ok(root) = Root::of(&process, &status)
        && let Err(tool_error) = tool::check_exists(&root, path)
    {
        return tool_error;
    }
    error
}
