//! `rocinject doctor` and `--dry-run`: the stages up to the checks, which change nothing.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::{Cause, Error, Result};
use rocinject_core::process::Process;
use rocinject_core::rocm::stock::room::Budget;
use rocinject_core::rocm::target::Inspection;
use rocinject_core::rocm::target::attachment::Purpose;
use rustix::process::Pid;

use super::context::Context;
use crate::options::capture::CaptureOptions;
use crate::record::load;
use crate::select;
use crate::stock::check;
use crate::stock::collect::Collector;
use crate::stock::request::AttachRequest;
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::outcome::{DryRun, Outcome};
use crate::ui::process_result::{ProcessResult, RecorderState};
use crate::ui::results;

/// These say that somebody else is at work in the process or that it is just starting, not that the stock tool does
/// not suit it.
const PASSING: [Cause; 3] = [Cause::AlreadyAttached, Cause::Busy, Cause::RuntimeStarting];

pub fn doctor(options: &CaptureOptions, context: &Context) -> Result<Exit> {
    let &Context { ours, console, .. } = context;
    let selected = context.select(&options.selectors)?;
    let request = AttachRequest::of(options, options.timing.start_at, ours, selected.len())?;
    options.files.collect.as_deref().map(Collector::check).transpose()?;

    // With no option of the stock tool, the question is whether the process can be profiled at all.
    let is_general = options.variables.is_empty()
        && options.variables.over(ours)?.iter().all(|(name, _)| !name.starts_with(b"ROCPROF_"))
        && options.tool.is_none()
        && !options.dry_run;
    let is_alone = selected.len() == 1;
    let is_only_recordable = |target: &Inspection, error: &Error| {
        let is_worker = is_alone || target.check_gpu_open().is_ok();
        is_general && is_worker && !PASSING.contains(&error.cause()) && recorder_state(target.process.pid).1.is_some()
    };
    let budget = Budget::new(selected.len());
    let checked = select::check::each(selected, Purpose::Attach, console, |target| {
        match check::attach(target, &request, &budget, console) {
            Err(error) if !is_only_recordable(target, &error) => Err(error),
            attach => Ok(attach),
        }
    })?;

    let mut states = Vec::new();
    let rows = checked.into_iter().map(|row| {
        let (state, how) = recorder_state(row.pid);
        if !options.dry_run {
            tell_of_recorder(row.pid, &state, how, console);
        }
        states.push(state);
        row.then(|pid, (_, attach)| match attach {
            Ok((mut plan, naming)) => {
                let tool = Some(plan.tool.string.to_vec()).filter(|string| !string.is_empty());
                let directory = naming.map(|naming| naming.location.ours);
                let attach = DryRun { tool, variables: std::mem::take(&mut plan.settings), directory };
                tell_of_attach(pid, &attach, options.dry_run, console);
                Ok(Outcome::Attachable(attach))
            }
            Err(error) => {
                tell(console, format_args!("PID {pid} cannot take the stock tool: {error}"));
                Ok(Outcome::OnlyRecordable(error))
            }
        })
    });
    let (all, exit) = results::sum_up(rows, console);
    for (result, state) in all.into_iter().zip(states) {
        results::publish(ProcessResult { recorder: Some(state), ..result }, console);
    }
    Ok(exit)
}

/// With how it would be recorded, if it can be.
fn recorder_state(pid: Pid) -> (RecorderState, Option<&'static str>) {
    load::state(&Process::open(pid).and_then(Inspection::of))
}

fn tell_of_recorder(pid: Pid, state: &RecorderState, how: Option<&str>, console: &Console) {
    match (how, state.obstacle.as_ref().filter(|obstacle| obstacle.cause != Cause::NotRocm)) {
        (Some(how), _) => tell(console, format_args!("PID {pid} can be recorded, {how}")),
        (None, None) => {}
        (None, Some(obstacle)) => {
            tell(
                console,
                format_args!("PID {pid} cannot be recorded: {} ({})", obstacle.message, obstacle.cause.code()),
            );
        }
    }
}

fn tell_of_attach(pid: Pid, attach: &DryRun, shows_variables: bool, console: &Console) {
    let tool = Escaped(attach.tool.as_deref().unwrap_or(b"that is to be sent"));
    tell(console, format_args!("PID {pid} can be attached, with the tool {tool}"));
    for (name, value) in attach.variables.iter().filter(|_| shows_variables) {
        tell(console, format_args!("  {}={}", Escaped(name), Escaped(value)));
    }
}

/// The objects of `--json` say the same.
fn tell(console: &Console, line: std::fmt::Arguments) {
    if !console.options.json {
        console.out(line);
    }
}
