//! Showing a report, whether it is of this machine, of a whole job or of a saved trace.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::sys::clock;
use rocinject_profile::model::Process;
use rocinject_report::analysis::Report;
use rocinject_report::format::json::Fields;
use rocinject_report::format::tables::{self, Layout};
use rocinject_report::format::text;
use serde::Serialize;

use crate::options::view::ViewOptions;
use crate::os::io::screen;
use crate::os::time::Utc;
use crate::ui::console::Console;
use crate::ui::json::Text;
use crate::ui::process_result::{Details, ProcessResult, Status};

/// The rows of each table where there is no screen to fit. `--json` has them all.
const ROWS: usize = 10;

/// The tables as lines that each end in a newline. With a `width`, names are shortened to fit it.
pub fn tables(report: &Report, view: &ViewOptions, width: Option<usize>) -> String {
    let layout = Layout { rows: view.rows.unwrap_or(ROWS), width, height: None };
    tables::render(report, &layout).into_iter().map(|line| line + "\n").collect()
}

/// What to say after the tables about how the nodes were brought onto one time axis.
pub fn clock_line(report: &Report) -> String {
    let clocks = || report.summaries().filter_map(|summary| Some((&summary.process.host, summary.clock?)));
    let Some((host, farthest)) = clocks().max_by_key(|(_, clock)| clock.ahead.unsigned_abs()) else {
        return String::new();
    };
    let error = text::time(clocks().map(|(_, clock)| clock.error).fold(0, u64::max));
    let (host, distance) = (Escaped(host.as_bytes()), text::time(farthest.ahead.unsigned_abs()));
    let way = if farthest.ahead < 0 { "behind" } else { "ahead" };
    format!("\nClocks: each node is corrected to ours within {error}. The farthest, {host}, was {distance} {way}.\n")
}

/// What to say after the tables about the trace at `path`.
pub fn trace_line(path: Option<&[u8]>) -> String {
    let file = path.filter(|path| !matches!(*path, b"-" | b"/dev/null"));
    file.map(|path| format!("\nWrote {}, which ui.perfetto.dev opens\n", Escaped(path))).unwrap_or_default()
}

/// One picture of `top`. On a terminal it replaces the last.
pub fn draw(report: &Report, view: &ViewOptions, console: &Console) {
    if console.options.json || report.processes.is_empty() {
        return;
    }
    let now = Utc(clock::wall()).to_string();
    let Some((height, width)) = screen() else {
        return console.prompt(&format!("{now}\n{}\n", tables(report, view, None)));
    };
    // The last row and column stay empty, so that nothing scrolls or wraps.
    let (height, width) = (height.saturating_sub(1), width.saturating_sub(1));
    let layout =
        Layout { rows: view.rows.unwrap_or(height), width: Some(width), height: Some(height.saturating_sub(1)) };
    let lines = [now].into_iter().chain(tables::render(report, &layout)).take(height);
    let picture: String = lines.map(|line| line.chars().take(width).collect::<String>() + "\x1b[K\n").collect();
    console.prompt(&format!("\x1b[H{picture}\x1b[J"));
}

/// A result for each process of a report, where no more is known of them.
pub fn results(report: &Report, status: Status) -> Vec<ProcessResult> {
    let result = |Process { id, pid, host, rank, .. }: &Process| ProcessResult {
        pid: Some(*pid),
        host: host.clone(),
        details: Details::Recorded(*id),
        ..ProcessResult::new(None, *rank, status)
    };
    report.processes.iter().map(|process| result(&process.summary.process)).collect()
}

/// With `--json`, prints each result with the report's fields for its process. `trace` is where the trace is.
pub fn print_objects(results: Vec<ProcessResult>, report: &Report, trace: Option<&[u8]>, console: &Console) {
    #[derive(Serialize)]
    struct Recorded<'r> {
        #[serde(flatten)]
        fields: Fields<'r>,
        trace: Option<Text>,
    }

    for mut result in results.into_iter().filter(|_| console.options.json) {
        let process = if let Details::Recorded(id) = result.details { report.process(id) } else { None };
        if let Some(process) = process {
            result.rank = process.summary.process.rank;
        }
        let recorded = process.map(|process| {
            let mut fields = Fields::new(report, process);
            fields.warnings.extend(result.warnings.iter().map(String::as_str));
            Recorded { fields, trace: trace.map(Text::from) }
        });
        console.object(&result.json_with(recorded));
    }
}
