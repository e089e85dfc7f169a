//! The last stage: the result of each process, and the exit status that sums them up.

use rocinject_core::error::Error;

use super::console::Console;
use super::exit::Exit;
use super::outcome::{Capture, Outcome, Row};
use super::process_result::{ProcessResult, Status};

/// Sends a result to the head if this is a node, and otherwise prints it if `--json` was given.
pub fn publish(result: ProcessResult, console: &Console) {
    match &console.outlet {
        Some(outlet) => outlet.result(result),
        None if console.options.json => console.object(&result.json()),
        None => {}
    }
}

/// Reports an error that concerns no one process.
pub fn fatal(console: &Console, error: &Error) -> Exit {
    console.problem("error:", None, format_args!("{error}"));
    publish(ProcessResult::failed(None, None, error), console);
    Exit::Failure
}

/// Reports that something was asked for, and no process answers to it.
pub fn missing(console: &Console, rank: Option<u64>, error: &Error) {
    console.problem("error:", None, format_args!("{error}"));
    publish(ProcessResult { details: Capture::default().into(), ..ProcessResult::failed(None, rank, error) }, console);
}

/// Publishes the result of each process.
pub fn finish(rows: impl IntoIterator<Item = Row<Outcome>>, console: &Console) -> Exit {
    let (results, exit) = sum_up(rows, console);
    results.into_iter().for_each(|result| publish(result, console));
    exit
}

/// The results, for the caller to publish. It is a failure if every process was skipped.
pub fn sum_up(rows: impl IntoIterator<Item = Row<Outcome>>, console: &Console) -> (Vec<ProcessResult>, Exit) {
    let results = of(rows, console);
    let exit = exit_status(&results).unwrap_or_else(|| {
        console.problem("error:", None, format_args!("every selected process was skipped"));
        Exit::Failure
    });
    (results, exit)
}

/// Each result takes the warnings that have been given about its process.
pub fn of(rows: impl IntoIterator<Item = Row<Outcome>>, console: &Console) -> Vec<ProcessResult> {
    let result = |Row { pid, rank, state }: Row<Outcome>| {
        let outcome = state.unwrap_or_else(|early| *early);
        ProcessResult { warnings: console.warnings(pid), ..outcome.into_result(pid, rank) }
    };
    let results = rows.into_iter().map(result).collect();
    console.forget_warnings();
    results
}

/// `None` if there were processes and all were skipped.
pub fn exit_status(results: &[ProcessResult]) -> Option<Exit> {
    let has_worked = results.iter().any(|result| !matches!(result.status, Status::Skipped | Status::Failed));
    let has_failed = results.iter().any(|result| result.status == Status::Failed);
    match (has_worked, has_failed) {
        (false, false) if !results.is_empty() => None,
        (_, false) => Some(Exit::Success),
        (false, true) => Some(Exit::Failure),
        (true, true) => Some(Exit::Partial),
    }
}

#[cfg(test)]
mod tests {
    use rocinject_core::error;
    use rustix::process::Pid;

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
            let results: Vec<_> = letters.chars().map(|letter| outcome(letter).into_result(Pid::INIT, None)).collect();
            assert_eq!(exit_status(&results), expected, "{letters}");
        }
    }
}
