//! Attach and detach, through the same steps as the command.

use rocinject_core::error::{Error, Result};
use rocinject_core::front::{Front, Level};
use rocinject_core::process::environment::Environment;
use rocinject_core::process::root::Root;
use rocinject_core::process::tree::MAX_PROCESSES;
use rocinject_core::process::{Process, check_proc};
use rocinject_core::rocm::session::{self, Session, Stage};
use rocinject_core::rocm::tool::{self, Tool};
use rocinject_core::rocm::{DEFAULT_TIMEOUT, Plan, batch, settings};
use rocinject_core::sys::pages::PageVec;
use rocinject_core::text::contains;
use rocinject_core::{bail, error, lean};
use rustix::process::{Pid, getpid};

use crate::host;
use crate::log::Log;
use crate::status::Status;
use crate::table::{self, Group};

/// `group` makes the group of a valid PID.
pub fn attach(pid: i32, group: fn(Pid) -> Group) -> Status {
    logged("attach to", pid, &|environment, log| {
        let pid = valid(pid)?;
        let group = group(pid);
        let (wanted, forwarded) = (wanted_tool(environment, group), settings::forwarded(environment)?);
        tool::check_filled(wanted)?;
        let (mut sessions, mut claims) = (PageVec::new(), PageVec::new());
        session::add_tree(&mut sessions, pid, true, matches!(group, Group::Tree(_)))?;
        for _ in sessions.iter() {
            claims.push(
                table::reserve()
                    .ok_or_else(|| error!(Limit, "more than {} processes would be attached", MAX_PROCESSES))?,
            )?;
        }
        session::prepare(&mut sessions, &log, &mut |_, target| {
            Plan::attach(target, &log, &mut |scene| Ok((Tool::choose(scene, wanted)?, forwarded.try_clone()?)))
        });
        if let [Session { stage: Stage::Failed(error), .. }, ..] = &mut sessions[..] {
            prefer_tool_error(error, pid, wanted);
        }
        batch::run(&mut sessions, DEFAULT_TIMEOUT, &log)?;
        let failure = report(&sessions, "attach to", log);
        let mut status = failure.unwrap_or(Status::Error);
        // A caller detaches only after a success, so one attached process makes it that.
        for ticket in sessions.iter().filter_map(|session| session.ticket) {
            claims.pop().into_iter().for_each(|claim| claim.fill(ticket, group));
            status = Status::Success;
        }
        Ok(status)
    })
}

/// Detaches what `wanted` accepts. With nothing to detach, it succeeds only if `may_be_none`.
pub fn detach(pid: i32, may_be_none: bool, wanted: &dyn Fn(Pid, Group) -> bool) -> Status {
    logged("detach from", pid, &|_, log| {
        let (mut sessions, mut claims) = (PageVec::new(), PageVec::new());
        for (claim, ticket) in table::take(wanted) {
            claims.push(claim)?;
            sessions.push(Session {
                ticket: Some(ticket),
                ..Session::new(ticket.identity.pid, ticket.identity.pid, true)
            })?;
        }
        if sessions.is_empty() && !may_be_none {
            bail!(NotAttached, "it was not attached through this library");
        }
        session::prepare_detach(&mut sessions, &log, &mut |_, _| {});
        batch::run(&mut sessions, DEFAULT_TIMEOUT, &log)?;
        let mut is_unfinished = false;
        for session in sessions.iter().rev() {
            // A detach that failed can be tried again.
            if let (Some(claim), Stage::Failed(error)) = (claims.pop(), &session.stage)
                && !error.cause().ends_capture()
            {
                claim.keep();
                is_unfinished = true;
            }
        }
        let failure = report(&sessions, "detach from", log);
        // Among several, one that has exited or that somebody else has detached leaves nothing undone.
        let is_excused = may_be_none || sessions.iter().any(|session| matches!(session.stage, Stage::Detached));
        Ok(failure.filter(|_| is_unfinished || !is_excused).unwrap_or(Status::Success))
    })
}

fn logged(action: &str, pid: i32, call: &dyn Fn(&Environment, Log) -> Result<Status>) -> Status {
    let environment = host::environment();
    let log = environment.as_ref().map_or(Log::Warnings, Log::of);
    environment.and_then(|environment| check_proc().and_then(|()| call(&environment, log))).unwrap_or_else(|error| {
        log.failure(action, pid, &error);
        error.cause().into()
    })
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
fn prefer_tool_error(error: &mut Error, pid: Pid, wanted: Option<&[u8]>) {
    if let Some(path) =
        wanted.filter(|path| path.starts_with(b"/") && !contains(path, b":") && error.cause().is_bystander())
        && let Ok(process) = Process::open(pid)
        && let Ok(status) = process.status()
        && let Ok(root) = Root::of(&process, &status)
        && let Err(tool_error) = tool::check_exists(&root, path)
    {
        *error = tool_error;
    }
}

/// Logs each skip and failure, and returns the most telling status among the failures.
fn report(sessions: &[Session], action: &str, log: Log) -> Option<Status> {
    let mut status = None;
    for session in sessions {
        match &session.stage {
            Stage::Skipped(error) => log.say(Level::Warning, session.pid, lean!("skipped: {}", error.detail())),
            Stage::Failed(error) => {
                log.failure(action, session.pid.as_raw_pid(), error);
                status = status.filter(|&status| status != Status::ProcessNotFound).or(Some(error.cause().into()));
            }
            _ => {}
        }
    }
    status
}
