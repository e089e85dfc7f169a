//! One process on its way from being selected to being detached.

use rustix::process::{Pid, getpid};

use super::{Inspection, Plan, Ticket, sighting};
use crate::cause::Cause;
use crate::error::{Error, Result};
use crate::front::{Front, GRACE, Patience};
use crate::process::Process;
use crate::process::tree::{MAX_PROCESSES, family};
use crate::sys::clock::Time;
use crate::sys::pages::{PageBox, PageVec};
use crate::{bail, error};

pub struct Session {
    pub pid: Pid,
    /// The top of the tree in which it was found.
    pub root: Pid,
    /// Whether the user asked for this very process.
    pub is_named: bool,
    pub stage: Stage,
    /// The attachment that we made.
    pub ticket: Option<Ticket>,
    pub attach_took: Option<Time>,
    pub detach_took: Option<Time>,
}

pub enum Stage {
    Selected,
    Ready(PageBox<Plan>),
    Attached,
    Detached,
    /// It was no candidate, like a launcher in a tree.
    Skipped(Error),
    Failed(Error),
}

impl Session {
    pub fn new(pid: Pid, root: Pid, is_named: bool) -> Self {
        Self { pid, root, is_named, stage: Stage::Selected, ticket: None, attach_took: None, detach_took: None }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.stage, Stage::Ready(_))
    }

    /// Runs a step on the plan, if there is one, and fails the session if that fails.
    pub fn with_plan(&mut self, step: impl FnOnce(&mut Plan) -> Result<()>) {
        if let Stage::Ready(plan) = &mut self.stage
            && let Err(error) = step(plan)
        {
            self.stage = Stage::Failed(error);
        }
    }
}

/// Adds `pid`, and its descendants if `with_children`, each unless it is there already.
pub fn add_tree(sessions: &mut PageVec<Session>, pid: Pid, is_named: bool, with_children: bool) -> Result<()> {
    let (earlier, ours) = (sessions.len(), getpid());
    let family = if with_children && pid != ours { Some(family(pid)?) } else { None };
    for &member in family.as_deref().unwrap_or(&[pid]) {
        match sessions[..earlier].iter_mut().find(|session| session.pid == member) {
            Some(session) if member == pid => session.is_named |= is_named,
            Some(session) => session.root = pid,
            None if member == ours && member != pid => {}
            None => sessions.push(Session::new(member, pid, is_named && member == pid))?,
        }
    }
    if sessions.len() > MAX_PROCESSES {
        bail!(Limit, "more than {} processes are selected", MAX_PROCESSES);
    }
    Ok(())
}

/// Inspects each selected process and asks `plan` what to do with it, given its index.
/// An obstacle that may pass is waited for, once for all of them.
pub fn prepare(
    sessions: &mut [Session],
    front: &dyn Front,
    plan: &mut dyn FnMut(usize, &Inspection) -> Result<PageBox<Plan>>,
) {
    let patience = Patience::new(front, GRACE);
    let (mut is_last_try, mut any_ready) = (false, false);
    loop {
        let mut is_waiting = false;
        for (index, session) in
            sessions.iter_mut().enumerate().filter(|(_, session)| matches!(session.stage, Stage::Selected))
        {
            match inspect(session).and_then(|target| plan(index, &target)) {
                Ok(plan) => {
                    session.stage = Stage::Ready(plan);
                    any_ready = true;
                }
                // A launcher never starts the runtime, so it is not waited for if there are workers.
                Err(error)
                    if !is_last_try
                        && (error.cause().is_passing()
                            || (error.cause() == Cause::RuntimeNotStarted && !any_ready)) =>
                {
                    is_waiting = true;
                }
                Err(error) => session.stage = classify(session, error),
            }
        }
        if !is_waiting {
            return excuse_launchers(sessions);
        }
        is_last_try = !patience.wait();
    }
}

/// Plans the detach of each selected process, and of each that we attached.
pub fn prepare_detach(sessions: &mut [Session], front: &dyn Front, observe: &mut dyn FnMut(usize, &Inspection)) {
    for session in sessions.iter_mut().filter(|session| matches!(session.stage, Stage::Attached)) {
        session.stage = Stage::Selected;
    }
    prepare(sessions, front, &mut |index, target| Plan::detach(target).inspect(|_| observe(index, target)));
}

/// A session with a ticket may end only that attachment.
fn inspect(session: &Session) -> Result<Inspection> {
    let Some(ticket) = session.ticket else { return Inspection::of(Process::open(session.pid)?) };
    let target = Inspection::of(Process::reopen(ticket.identity)?)?;
    if target.state.attached_since.is_some_and(|since| since != ticket.since) {
        bail!(NotAttached, "somebody else has detached it and attached again; their capture goes on");
    }
    Ok(target)
}

fn classify(session: &Session, error: Error) -> Stage {
    match error.cause() {
        // The ROCm that we attached to can only have gone with the program.
        Cause::NotRocm if session.ticket.is_some() => {
            Stage::Failed(error!(TargetExeced, "the process has run another program (exec) since the attach"))
        }
        Cause::NoSuchProcess if session.ticket.is_some() => {
            Stage::Failed(error!(TargetExited, "the process has exited"))
        }
        _ if session.ticket.is_some() => Stage::Failed(error),
        _ if !session.is_named && is_bystander(session.pid, &error) => Stage::Skipped(error),
        _ => Stage::Failed(error),
    }
}

fn is_bystander(pid: Pid, error: &Error) -> bool {
    error.cause().is_bystander()
        || (error.cause() == Cause::Denied && !Process::open(pid).is_ok_and(|process| sighting::is_rocm(&process)))
}

/// A named process need not be a candidate itself if one of its descendants is.
fn excuse_launchers(sessions: &mut [Session]) {
    for index in 0..sessions.len() {
        let session = &sessions[index];
        let is_candidate = |other: &Session| {
            other.root == session.root && other.pid != session.pid && !matches!(other.stage, Stage::Skipped(_))
        };
        if session.is_named
            && session.ticket.is_none()
            && sessions.iter().any(is_candidate)
            && matches!(&session.stage, Stage::Failed(error) if is_bystander(session.pid, error))
            && let Stage::Failed(error) = core::mem::replace(&mut sessions[index].stage, Stage::Selected)
        {
            sessions[index].stage = Stage::Skipped(error);
        }
    }
}
