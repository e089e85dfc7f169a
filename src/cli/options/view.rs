//! How `record`, `top` and `report` sum a recording up, and which verdicts make them fail.

use rocinject_profile::totals::Settings;
use rocinject_report::analysis::{Report, Status};

use super::values::{Usage, bad};

#[derive(Default)]
pub struct ViewOptions {
    /// How many rows each table has, if the user chose.
    pub rows: Option<usize>,
    pub settings: Settings,
    pub fail_on: Vec<Status>,
}

impl ViewOptions {
    /// Whether a process has one of the verdicts of `--fail-on`. With no process, the verdict is unknown.
    pub fn fails(&self, report: &Report) -> bool {
        let statuses = report.processes.iter().map(|process| process.status);
        statuses.chain(report.processes.is_empty().then_some(Status::Unknown)).any(|it| self.fail_on.contains(&it))
    }
}

/// `straggler,stalled`.
pub fn verdicts(text: &[u8]) -> Usage<Vec<Status>> {
    let verdict = |word: &[u8]| match &word.trim_ascii().to_ascii_lowercase()[..] {
        b"straggler" => Ok(Status::Straggler),
        b"stalled" => Ok(Status::Stalled),
        b"unknown" => Ok(Status::Unknown),
        _ => Err(bad("verdict", word, "straggler, stalled or unknown, with commas between them")),
    };
    text.split(|&byte| byte == b',').map(verdict).collect()
}

/// Whether `--by` splits kernels by their grid.
pub fn is_by_grid(text: &[u8]) -> Usage<bool> {
    match &text.trim_ascii().to_ascii_lowercase()[..] {
        b"name" => Ok(false),
        b"grid" => Ok(true),
        _ => Err(bad("grouping", text, "name or grid")),
    }
}

pub fn collective(text: &[u8]) -> Usage<String> {
    // A pattern of nothing but these would match every kernel.
    let says_something = |pattern: &&str| !pattern.trim_matches(['*', '_', ' ']).is_empty();
    let pattern = str::from_utf8(text).ok().map(str::trim).filter(says_something);
    pattern.map(String::from).ok_or_else(|| bad("pattern", text, "a part of a kernel's name, such as my_all_reduce"))
}
