//! Putting the tables of `record` and `top` on the screen.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::sys::clock;

use super::compare::Comparison;
use super::tables;
use super::totals::Summary;
use crate::options::record::RecordOptions;
use crate::os::io::screen;
use crate::os::time::Utc;
use crate::ui::console::Console;

/// The rows of each table where there is no screen to fit. `--json` has them all.
const ROWS: usize = 10;

/// Prints the tables, then `note`, then where the trace is.
pub fn present(
    all: &[&Summary],
    note: Option<String>,
    trace: Option<&[u8]>,
    options: &RecordOptions,
    console: &Console,
) {
    let mut lines = tables::lines(all, &Comparison::of(all), ROWS);
    let file = trace.filter(|path| !matches!(*path, b"-" | b"/dev/null"));
    let wrote = file.map(|path| format!("Wrote {}, which ui.perfetto.dev opens", Escaped(path)));
    lines.extend((note.is_some() || wrote.is_some()).then(String::new).into_iter().chain(note).chain(wrote));
    let text: String = lines.into_iter().map(|line| line + "\n").collect();
    if options.file.as_deref() == Some(b"-") { console.aside(&text) } else { console.prompt(&text) }
}

pub fn show_last(summaries: &[&Summary], console: &Console) {
    // After Ctrl-C, the screen that the user stopped at is the one that they want.
    if console.io.signals.caught().is_none() || screen().is_none() {
        show(summaries, console);
    }
}

pub fn show(summaries: &[&Summary], console: &Console) {
    if console.options.json || summaries.is_empty() {
        return;
    }
    let (now, comparison) = (format!("{}", Utc(clock::wall())), Comparison::of(summaries));
    let lines = |rows| [vec![now.clone()], tables::lines(summaries, &comparison, rows)].concat();
    let Some((height, width)) = screen() else {
        return console.prompt(&(lines(ROWS).join("\n") + "\n\n"));
    };
    // The last row and column stay empty, so that nothing scrolls or wraps.
    let fitting = (2..height.min(100)).rev().map(lines).find(|lines| lines.len() < height).unwrap_or_else(|| lines(1));
    let draw = |line: &String| line.chars().take(width - 1).chain("\x1b[K\n".chars()).collect::<String>();
    console.prompt(&format!("\x1b[H{}\x1b[J", fitting.iter().take(height - 1).map(draw).collect::<String>()));
}
