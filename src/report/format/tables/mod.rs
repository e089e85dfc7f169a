//! A report as tables for people.

mod processes;
mod section;
mod totals;
mod verdict;
mod waits;
mod who;

pub use self::section::Layout;
pub(super) use self::section::{Line, first_rows, quote};
pub use self::who::{full_label, label};
use rocinject_profile::totals::Summary;

use super::text::{head, wrap};
use crate::analysis::Report;

/// The lines to print, with the verdict first. They hold nothing that a terminal would act on.
pub fn render(report: &Report, layout: &Layout) -> Vec<String> {
    if report.processes.is_empty() {
        return Vec::new();
    }
    let Some(height) = layout.height else { return join(sections(report, layout)) };
    // Shorter tables go before fewer tables, down to the length at which a table says little.
    let with_rows = |rows| sections(report, &Layout { rows, ..*layout });
    let most = layout.rows.min(height);
    let fitting = (FEWEST_ROWS + 1..=most).rev().map(with_rows).map(join).find(|lines| lines.len() <= height);
    let mut lines = fitting.unwrap_or_else(|| fill(with_rows(most.min(FEWEST_ROWS)), height));
    lines.truncate(height);
    for line in &mut lines {
        line.truncate(head(line, layout.width.unwrap_or(usize::MAX)).len());
    }
    lines
}

const FEWEST_ROWS: usize = 3;

/// In order of importance.
fn sections(report: &Report, layout: &Layout) -> Vec<Vec<String>> {
    let sentences = |sentences: Vec<String>| match layout.width {
        Some(width) => sentences.iter().flat_map(|sentence| wrap(sentence, width)).collect(),
        None => sentences,
    };
    let is_on_screen = layout.height.is_some();
    let gpus = processes::gpus(report, layout);
    // On a screen there is room for one row for each rank, and what is under way is no news unless it is stuck.
    let has_every_process = !gpus.is_empty() && report.summaries().all(|summary| !summary.gpus.is_empty());
    let processes = if is_on_screen && has_every_process { Vec::new() } else { processes::overview(report, layout) };
    let is_stuck = report.verdict.is_stalled() || report.summaries().any(Summary::has_failed);
    let unfinished = waits::unfinished(report, layout);
    let (stuck, under_way) = if is_stuck { (unfinished, Vec::new()) } else { (Vec::new(), unfinished) };
    vec![
        sentences([verdict::sentences(report, layout), verdict::caveats(report, layout)].concat()),
        waits::stall(report, layout),
        totals::slow_kernels(report, layout),
        processes,
        if is_on_screen && !has_every_process { Vec::new() } else { gpus },
        stuck,
        totals::kernels(report, layout),
        totals::idle(report, layout),
        totals::ranges(report, layout),
        processes::collectives(report, layout),
        totals::copies(report, layout),
        totals::calls(report, layout),
        under_way,
    ]
}

fn join(mut sections: Vec<Vec<String>>) -> Vec<String> {
    sections.retain(|lines| !lines.is_empty());
    sections.join(&String::new())
}

/// The first sections, for as long as there is room for a heading and a row.
fn fill(sections: Vec<Vec<String>>, height: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for section in sections.into_iter().filter(|section| !section.is_empty()) {
        if !lines.is_empty() {
            if lines.len() + 3 > height {
                break;
            }
            lines.push(String::new());
        }
        lines.extend(section);
    }
    lines
}
