//! The last stage: each outcome as JSON, and the exit status that sums them up.

use rocinject_core::error::Error;
use rocinject_core::process::ending::Ending;
use rustix::process::Pid;

use super::console::Console;
use super::exit::Exit;
use super::json::{self, Object};
use super::outcome::{Capture, File, Outcome, Row};
use crate::os::hostname;

/// The fields that every object starts with.
pub fn object(pid: Option<Pid>, rank: Option<u64>, outcome: &str) -> Object {
    object_on(&hostname(), pid, rank, outcome)
}

pub fn object_on(host: &str, pid: Option<Pid>, rank: Option<u64>, outcome: &str) -> Object {
    Object::default().number("pid", pid).text("host", Some(host)).number("rank", rank).text("outcome", Some(outcome))
}

/// Reports an error that concerns no one process.
pub fn fatal(console: &Console, error: &Error) -> Exit {
    console.err(format_args!("error: {error}"));
    if console.options.json {
        console.object(object(None, None, "failed").error(Some(error)).finish());
    }
    Exit::Failure
}

/// Reports that something was asked for, and no process answers to it.
pub fn missing(console: &Console, rank: Option<u64>, error: &Error) {
    console.err(format_args!("error: {error}"));
    if console.options.json {
        console.object(with_capture(object(None, rank, "failed").error(Some(error)), &Capture::default()).finish());
    }
}

pub fn finish(rows: impl IntoIterator<Item = Row<Outcome>>, console: &Console) -> Exit {
    finish_with(rows, console, |_| Object::default())
}

/// `more` is called for each process, and gives further fields for its object.
pub fn finish_with(
    rows: impl IntoIterator<Item = Row<Outcome>>,
    console: &Console,
    more: impl Fn(Pid) -> Object,
) -> Exit {
    tally(rows, console, more).unwrap_or_else(|| {
        console.err(format_args!("error: every selected process was skipped"));
        Exit::Failure
    })
}

/// The same, but `None` if there were processes and all were skipped.
pub fn tally(
    rows: impl IntoIterator<Item = Row<Outcome>>,
    console: &Console,
    more: impl Fn(Pid) -> Object,
) -> Option<Exit> {
    let mut outcomes = Vec::new();
    for Row { pid, rank, state } in rows {
        let (outcome, more) = (state.unwrap_or_else(|early| *early), more(pid));
        if console.options.json {
            let object = json(object(Some(pid), rank, outcome.name()), &outcome).and(&more);
            console.object(object.texts("warnings", console.warnings(pid)).finish());
        }
        outcomes.push(outcome);
    }
    console.forget_warnings();
    exit_status(&outcomes)
}

fn exit_status(outcomes: &[Outcome]) -> Option<Exit> {
    let has_worked = outcomes.iter().any(|outcome| outcome.error().is_none());
    let has_failed =
        outcomes.iter().any(|outcome| matches!(outcome, Outcome::Failed(..) | Outcome::Recorder(.., Some(_))));
    match (has_worked, has_failed) {
        (false, false) if !outcomes.is_empty() => None,
        (_, false) => Some(Exit::Success),
        (false, true) => Some(Exit::Failure),
        (true, true) => Some(Exit::Partial),
    }
}

fn json(object: Object, outcome: &Outcome) -> Object {
    let object = object.error(outcome.error());
    match outcome {
        Outcome::Skipped(_) => with_capture(object, &Capture::default()),
        Outcome::Recorder(_, fields, _) => object.and(fields),
        Outcome::Attachable(rehearsal) => {
            let variables = json::variables(&rehearsal.variables);
            let object = object.text("tool", rehearsal.tool.as_ref()).object("variables", Some(variables));
            with_capture(object, &Capture { directory: rehearsal.directory.clone(), ..Capture::default() })
        }
        Outcome::Attached(capture)
        | Outcome::Detached(capture)
        | Outcome::Exited(capture)
        | Outcome::Failed(_, capture) => with_capture(object, capture),
    }
}

pub fn file(file: &File) -> Object {
    Object::default().text("path", Some(&file.path)).number("size", Some(file.size))
}

fn with_capture(object: Object, capture: &Capture) -> Object {
    object
        .seconds("attached_at", capture.attached_at)
        .seconds("ended_at", capture.ended_at)
        .seconds("attach_seconds", capture.attach_took)
        .seconds("detach_seconds", capture.detach_took)
        .seconds("exited_at", capture.exited_at)
        .number("exit_status", if let Some(Ending::Exited(status)) = capture.ending { Some(status) } else { None })
        .number("signal", if let Some(Ending::Killed(signal)) = capture.ending { Some(signal) } else { None })
        .text("output_directory", capture.directory.as_ref())
        .array("files", capture.files.as_ref().map(|files| files.iter().map(file)))
}

#[cfg(test)]
mod tests {
    use rocinject_core::error;

    use super::*;

    #[test]
    fn a_skip_counts_for_nothing_unless_there_is_nothing_else() {
        let outcome = |letter| match letter {
            's' => Outcome::Skipped(error!(NotRocm, "a shell")),
            'f' => *Outcome::refused(error!(Stopped, "stopped")),
            _ => Outcome::Exited(Capture::default()),
        };
        let cases = [
            ("", Some(Exit::Success)),
            ("ss", None),
            ("sw", Some(Exit::Success)),
            ("sf", Some(Exit::Failure)),
            ("wsf", Some(Exit::Partial)),
        ];
        for (letters, expected) in cases {
            assert_eq!(exit_status(&letters.chars().map(outcome).collect::<Vec<_>>()), expected, "{letters}");
        }
    }
}
