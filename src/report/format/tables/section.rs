//! One table: figures, and then a name that takes the rest of the line.

use crate::format::shorten::shorten;
use crate::format::text::{align, column_widths, width};

/// With more processes than this, a table that has rows for each is cut like the others.
pub const MANY_PROCESSES: usize = 32;
/// A sentence stays readable even where lines have no limit. The tables have the whole name.
const WIDEST_QUOTE: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// The most rows of each table.
    pub rows: usize,
    /// The columns that a line may take. With none, names stay whole.
    pub width: Option<usize>,
    /// The lines that everything may take.
    pub height: Option<usize>,
}

impl Default for Layout {
    fn default() -> Self {
        Self { rows: 10, width: None, height: None }
    }
}

pub struct Line {
    pub figures: Vec<String>,
    /// Our own text before and after the name. It is never shortened.
    pub before: String,
    /// As the target gave it.
    pub name: String,
    pub after: String,
}

impl Line {
    pub fn new(figures: Vec<String>, name: &str) -> Self {
        Self { figures, before: String::new(), name: name.into(), after: String::new() }
    }
}

/// `left_out` is how many more lines there would be.
pub fn table(heading: &[&str], lines: Vec<Line>, left_out: usize, layout: &Layout) -> Vec<String> {
    let mut rows: Vec<_> = lines.iter().map(|line| line.figures.clone()).collect();
    let figures: usize = column_widths(heading, &rows).iter().map(|columns| columns + 2).sum();
    let around = lines.iter().map(|line| width(&line.before) + width(&line.after)).max().unwrap_or(0);
    let names: Vec<_> = lines.iter().map(|line| line.name.as_str()).collect();
    let names = shorten(&names, layout.width.map(|width| width.saturating_sub(figures + around)));
    for ((row, line), name) in rows.iter_mut().zip(&lines).zip(names) {
        row.push(format!("{}{name}{}", line.before, line.after));
    }
    let mut table = align(heading, rows);
    table.extend((left_out > 0).then(|| format!("and {left_out} more")));
    table
}

/// A table of the first of `rows`.
pub fn first_rows<T>(heading: &[&str], rows: &[T], layout: &Layout, line: impl Fn(&T) -> Line) -> Vec<String> {
    let lines = rows.iter().take(layout.rows).map(line).collect();
    table(heading, lines, rows.len().saturating_sub(layout.rows), layout)
}

/// A name within a sentence.
pub fn quote(name: &str, layout: &Layout) -> String {
    shorten(&[name], Some(layout.width.map_or(WIDEST_QUOTE, |width| width * 2 / 3))).concat()
}
