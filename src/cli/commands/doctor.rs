//! `rocinject doctor` and `--dry-run`: the stages up to the checks, which change nothing.

use alloc::vec::Vec;

use rocinject_core::buffer::text::Shown;
use rocinject_core::error::{Cause, Result};
use rocinject_core::process::Process;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::target::Inspection;

use crate::args::Arguments;
use crate::capture::check::{self, Checked};
use crate::capture::collect::Collector;
use crate::capture::request::Wish;
use crate::record::reach::{self, Approach};
use crate::report::console::Console;
use crate::report::exit::Exit;
use crate::report::outcome::{Outcome, Rehearsal};
use crate::{report, select};

pub fn doctor(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    let selected = select::rows(&arguments.selectors, ours, console)?;
    let wish = Wish::of(arguments, arguments.start_at, ours, selected.len())?;
    arguments.collect.as_deref().map(Collector::check).transpose()?;
    let rows = check::attaches(selected, &wish, console)?.into_iter().map(|row| {
        row.then(|pid, Checked { mut plan, naming, .. }| {
            let tool = Some(plan.tool.string.to_vec()).filter(|string| !string.is_empty());
            if !console.json {
                let shown = Shown(tool.as_deref().unwrap_or(b"that is to be sent"));
                console.out(format_args!("PID {pid} can be attached, with the tool {shown}"));
                for (name, value) in plan.settings.iter().filter(|_| arguments.dry_run) {
                    console.out(format_args!("  {}={}", Shown(name), Shown(value)));
                }
            }
            let directory = naming.map(|naming| naming.location.ours);
            Ok(Outcome::Attachable(Rehearsal { tool, variables: core::mem::take(&mut plan.settings), directory }))
        })
    });
    let rows: Vec<_> = rows.collect();
    let recorder = |pid| {
        let approach = Approach::seen(&Process::open(pid).and_then(Inspection::of));
        match &approach {
            _ if console.json || arguments.dry_run => {}
            Ok(approach) => console.out(format_args!("PID {pid} can be recorded, {}", reach::describe(approach.way))),
            Err(error) if error.cause() == Cause::NotRocm => {}
            Err(error) => console.out(format_args!("PID {pid} cannot be recorded: {}", error.cause().code())),
        }
        reach::fields(&approach)
    };
    Ok(report::finish_with(rows, console, recorder))
}
