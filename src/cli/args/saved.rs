//! The options of `report` and `diff`.

use super::given::Given;
use super::view;
use crate::options::saved::{self, DiffOptions, ReportOptions};
use crate::options::table::Own;
use crate::options::values::{self, Usage};

pub fn report_options(given: &Given) -> Usage<ReportOptions> {
    let [file] = &given.operands[..] else {
        return Err("report takes one trace: rocinject report FILE".into());
    };
    let kineto = given.last(Own::Kineto, |path| values::path("kineto", "the directory for --kineto", path))?;
    Ok(ReportOptions { file: values::filled("the trace's name", file)?, view: view::options(given)?, kineto })
}

pub fn diff_options(given: &Given) -> Usage<DiffOptions> {
    let [old, new] = &given.operands[..] else {
        return Err("diff takes two traces: rocinject diff OLD NEW".into());
    };
    if old == b"-" && new == b"-" {
        return Err("only one of the two traces can come from standard input".into());
    }
    Ok(DiffOptions {
        old: values::filled("the old trace's name", old)?,
        new: values::filled("the new trace's name", new)?,
        view: view::options(given)?,
        fail_over: given.last(Own::FailOver, saved::percentage)?,
    })
}
