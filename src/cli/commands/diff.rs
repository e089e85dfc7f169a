//! `rocinject diff`.

use rocinject_core::error;
use rocinject_core::error::Result;
use rocinject_profile::totals::Settings;
use rocinject_report::analysis;
use rocinject_report::format;
use rocinject_report::format::tables::Layout;

use crate::options::saved::DiffOptions;
use crate::record::saved::SavedTrace;
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::{json, results};

pub fn diff(options: &DiffOptions, console: &Console) -> Result<Exit> {
    let (old, new) = (SavedTrace::open(&options.old)?, SavedTrace::open(&options.new)?);
    let settings = Settings { by_grid: true, ..options.view.settings.clone() };
    let (old, new) = (old.load(&settings, console)?, new.load(&settings, console)?);
    let diff = analysis::diff::diff(&old.report, &new.report);

    let layout =
        Layout { rows: options.view.rows.unwrap_or(Layout::default().rows), width: console.width(), height: None };
    let lines = format::diff::render(&diff, &layout);
    console.prompt(&lines.into_iter().map(|line| line + "\n").collect::<String>());
    if console.options.json {
        console.object(&json::line(&format::diff::Fields::new(&diff)));
    }

    let mut exit = Exit::Success;
    for error in [old.shortfall, new.shortfall].iter().flatten() {
        exit = results::fatal(console, error);
    }
    let Some(limit) = options.fail_over else { return Ok(exit) };
    let Some(is_slower) = diff.is_slower_than(limit) else {
        return Err(match diff.slowdown() {
            Some(_) => error!(IncompleteTrace, "--fail-over cannot judge: the kernels disagree on what a step is")
                .with_remedy("Put a ROCTx range around each step, and record both again"),
            None => error!(
                IncompleteTrace,
                "--fail-over has nothing to judge: the traces share no step and no kernel times"
            )
            .with_remedy("Record both in the same way, while the job uses its GPU"),
        });
    };
    if is_slower {
        console.err(format_args!("the new recording is slower than --fail-over allows"));
    }
    Ok(exit.or_verdict(is_slower))
}
