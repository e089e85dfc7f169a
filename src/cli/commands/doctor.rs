//! `rocinject doctor` and `--dry-run`: the stages up to the checks, which change nothing.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::{Cause, Result};
use rocinject_core::process::Process;
use rocinject_core::rocm::target::Inspection;

use super::context::Context;
use crate::options::capture::CaptureOptions;
use crate::record::load;
use crate::stock::check::{self, Checked};
use crate::stock::collect::Collector;
use crate::stock::request::AttachRequest;
use crate::ui::exit::Exit;
use crate::ui::outcome::{DryRun, Outcome};
use crate::ui::process_result::ProcessResult;
use crate::ui::results;

pub fn doctor(options: &CaptureOptions, context: &Context) -> Result<Exit> {
    let &Context { ours, console, .. } = context;
    let selected = context.select(&options.selectors)?;
    let wish = AttachRequest::of(options, options.timing.start_at, ours, selected.len())?;
    options.files.collect.as_deref().map(Collector::check).transpose()?;
    let rows = check::attaches(selected, &wish, console)?.into_iter().map(|row| {
        row.then(|pid, Checked { mut plan, naming, .. }| {
            let tool = Some(plan.tool.string.to_vec()).filter(|string| !string.is_empty());
            if !console.options.json {
                let shown = Escaped(tool.as_deref().unwrap_or(b"that is to be sent"));
                console.out(format_args!("PID {pid} can be attached, with the tool {shown}"));
                for (name, value) in plan.settings.iter().filter(|_| options.dry_run) {
                    console.out(format_args!("  {}={}", Escaped(name), Escaped(value)));
                }
            }
            let directory = naming.map(|naming| naming.location.ours);
            Ok(Outcome::Attachable(DryRun { tool, variables: std::mem::take(&mut plan.settings), directory }))
        })
    });
    let rows: Vec<_> = rows.collect();
    let recorder = |pid| {
        let (state, how) = load::state(&Process::open(pid).and_then(Inspection::of));
        match (how, state.obstacle.as_ref().map(|obstacle| obstacle.cause)) {
            _ if console.options.json || options.dry_run => {}
            (Some(how), _) => console.out(format_args!("PID {pid} can be recorded, {how}")),
            (None, None | Some(Cause::NotRocm)) => {}
            (None, Some(cause)) => console.out(format_args!("PID {pid} cannot be recorded: {}", cause.code())),
        }
        state
    };
    let states: Vec<_> = rows.iter().map(|row| recorder(row.pid)).collect();
    let (all, exit) = results::sum_up(rows, console);
    for (result, state) in all.into_iter().zip(states) {
        results::publish(ProcessResult { recorder: Some(state), ..result }, console);
    }
    Ok(exit)
}
