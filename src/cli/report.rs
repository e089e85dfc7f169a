//! Saying what became of each process, in words or in JSON, and the exit status that sums it up.

use alloc::string::String;
use alloc::vec::Vec;

use rocinject_core::error::Error;
use rocinject_core::rocm::Plan;
use rocinject_core::rocm::session::{Session, Stage};
use rocinject_core::text::Shown;
use rustix::process::Pid;

use crate::capture::Capture;
use crate::console::Console;
use crate::diagnosis;
use crate::exit::Exit;
use crate::json::Object;

/// What the command knows of a session beyond what the core does.
#[derive(Default)]
pub struct Details {
    pub rank: Option<u64>,
    pub capture: Option<Capture>,
    /// Each by a path that works from our side, with its size.
    pub files: Option<Vec<(Vec<u8>, u64)>>,
    /// Whether the process ended by itself while attached, which ends the capture too.
    pub has_exited: bool,
    /// Whether its detach failed, and the capture may be going on.
    pub is_left_attached: bool,
    is_told: bool,
}

impl Details {
    pub fn of_rank(rank: Option<u64>) -> Self {
        Self { rank, ..Self::default() }
    }

    /// The session has failed after all, and the user has been told.
    pub fn set_failed(&mut self) {
        (self.has_exited, self.is_told) = (false, true);
    }
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The fields that every object starts with.
pub fn object(pid: Option<Pid>, rank: Option<u64>, outcome: &str) -> Object {
    Object::default()
        .number("pid", pid)
        .text("host", Some(hostname()))
        .number("rank", rank)
        .text("outcome", Some(outcome))
}

/// An error that concerns no one process.
pub fn fatal(console: &Console, error: &Error) {
    console.err(format_args!("error: {error}"));
    if console.json {
        console.object(object(None, None, "failed").error(Some(error)).finish());
    }
}

/// Tells of the skips and failures that are new. `action` is "attach to" or "detach from".
pub fn problems(sessions: &mut [Session], details: &mut [Details], action: &str, console: &Console) {
    let is_all_skipped = sessions.iter().all(|session| matches!(session.stage, Stage::Skipped(_)) || session.is_named)
        && sessions.iter().all(|session| matches!(session.stage, Stage::Skipped(_) | Stage::Failed(_)));
    for (session, details) in
        sessions.iter_mut().zip(details).filter(|(_, details)| !details.is_told && !details.has_exited)
    {
        let pid = session.pid;
        if let Stage::Failed(error) = &mut session.stage {
            diagnosis::refine(pid, session.is_named, error);
            if details.is_left_attached {
                error.add(format_args!("; it may stay attached until `rocinject detach -p {pid}` succeeds"));
            }
        }
        match &session.stage {
            Stage::Failed(error) => console.err(format_args!("error: cannot {action} PID {pid}: {error}")),
            // With nothing else to go on, the user needs the remedy too.
            Stage::Skipped(error) if is_all_skipped => console.err(format_args!("skipping PID {pid}: {error}")),
            Stage::Skipped(error) => console.err(format_args!("skipping PID {pid}: {}", error.detail())),
            _ => continue,
        }
        details.is_told = true;
    }
}

/// What `-v` says of each call that is about to be made.
pub fn plans(sessions: &[Session], console: &Console) {
    for session in sessions {
        if let Stage::Ready(plan) = &session.stage {
            plan.describe(console);
        }
    }
}

/// What `doctor` and `--dry-run` say of a process that is ready.
pub fn rehearsal(pid: Pid, plan: &Plan, with_settings: bool, console: &Console) {
    let tool = plan.tool().map(|tool| &tool.string[..]).filter(|string| !string.is_empty());
    console
        .out(format_args!("PID {pid} can be attached, with the tool {}", Shown(tool.unwrap_or(b"that is to be sent"))));
    for (name, value) in plan.settings().filter(|_| with_settings) {
        console.out(format_args!("  {}={}", Shown(name), Shown(value)));
    }
}

pub fn finish(sessions: &[Session], details: &[Details], console: &Console) -> Exit {
    let (mut worked, mut failed) = (0, 0);
    for (session, details) in sessions.iter().zip(details) {
        let (outcome, error) = match &session.stage {
            _ if details.has_exited => ("exited", None),
            Stage::Selected | Stage::Ready(_) => ("attachable", None),
            Stage::Attached => ("attached", None),
            Stage::Detached => ("detached", None),
            Stage::Skipped(error) => ("skipped", Some(error)),
            Stage::Failed(error) => ("failed", Some(error)),
        };
        worked += usize::from(error.is_none());
        failed += usize::from(outcome == "failed");
        if console.json {
            console.object(json(session, details, outcome, error));
        }
    }
    match (worked, failed) {
        (0, 0) if !sessions.is_empty() => {
            console.err(format_args!("error: every selected process was skipped"));
            Exit::Failure
        }
        (_, 0) => Exit::Success,
        (0, _) => Exit::Failure,
        _ => Exit::Partial,
    }
}

fn json(session: &Session, details: &Details, outcome: &str, error: Option<&Error>) -> String {
    let file = |(path, size): &(Vec<u8>, u64)| Object::default().text("path", Some(path)).number("size", Some(size));
    let object = object(Some(session.pid), details.rank, outcome).error(error);
    let object = match &session.stage {
        Stage::Ready(plan) => {
            let add = |all: Object, (name, value)| all.text(&String::from_utf8_lossy(name), Some(value));
            let tool = plan.tool().map(|tool| &tool.string[..]).filter(|string| !string.is_empty());
            object.text("tool", tool).object("variables", Some(plan.settings().fold(Object::default(), add)))
        }
        _ => object,
    };
    object
        .seconds("attached_at", session.ticket.map(|ticket| ticket.since))
        .seconds("attach_seconds", session.attach_took)
        .seconds("detach_seconds", session.detach_took)
        .text("output_directory", details.capture.as_ref().map(|capture| &capture.ours))
        .array("files", details.files.as_ref().map(|files| files.iter().map(file)))
        .finish()
}
