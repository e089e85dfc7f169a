//! `rocinject report`.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::Result;
use rocinject_report::format::kineto::KinetoWriter;

use crate::options::saved::ReportOptions;
use crate::record::output::KinetoDirectory;
use crate::record::saved::{Loaded, SavedTrace};
use crate::record::{display, dumps};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::results;

pub fn report(options: &ReportOptions, console: &Console) -> Result<Exit> {
    let trace = SavedTrace::open(&options.file)?;
    let (loaded, last_line) = match &options.kineto {
        None => (trace.load(&options.view.settings, console)?, String::new()),
        Some(path) => export(trace, path, options, console)?,
    };
    let report = &loaded.report;
    let tables = display::tables(report, &options.view, console.width()) + &display::clock_line(report);
    console.prompt(&(tables + &dumps::section(&loaded.results, console) + &last_line));
    for result in &loaded.results {
        let failure = result.failure.iter().map(|failure| format!("the recording failed: {failure}"));
        for note in result.warnings.iter().map(|note| Escaped(note.as_bytes()).to_string()).chain(failure) {
            console.err(format_args!("warning: PID {}: {note}", result.pid.unwrap_or(0)));
        }
    }
    display::print_objects(loaded.results, report, Some(&options.file), console);
    Ok(match &loaded.shortfall {
        Some(error) => results::fatal(console, error),
        None => Exit::Success.or_verdict(options.view.fails(report)),
    })
}

/// Also returns the line that says where the files are.
fn export(trace: SavedTrace, path: &[u8], options: &ReportOptions, console: &Console) -> Result<(Loaded, String)> {
    let directory = KinetoDirectory::open(path)?;
    let mut writer = KinetoWriter::new(&options.view.settings, |name| directory.create(name));
    let loaded = trace.load_into(&options.view.settings, &mut writer, console);
    // The directory knows why a write failed.
    let (files, _) = writer.finish();
    let loaded = loaded.inspect_err(|_| directory.discard(&files))?;
    let count = directory.keep(&files)?;
    let ending = if count == 1 { "" } else { "s" };
    Ok((loaded, format!("\nWrote {count} file{ending} for HolisticTraceAnalysis to {}\n", Escaped(path))))
}
