//! The stock tool's CSV files.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

/// One of the files, as rows by the names of their columns.
pub struct Trace(pub Vec<BTreeMap<String, String>>);

impl Trace {
    /// The file of this kind, such as `kernel_trace`, among those that a detach reported.
    #[track_caller]
    pub fn of(report: &Value, kind: &str) -> Self {
        let mut paths = report["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap());
        let Some(path) = paths.find(|path| path.ends_with(&format!("_{kind}.csv"))) else {
            panic!("there is no {kind} in {report}")
        };
        Self::read(path)
    }

    pub fn read(path: &str) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let mut lines = text.lines().map(cells);
        let names = lines.next().unwrap();
        Self(lines.map(|cells| names.iter().cloned().zip(cells).collect()).collect())
    }

    /// How many rows have `part` in this column.
    pub fn count(&self, column: &str, part: &str) -> usize {
        self.0.iter().filter(|row| row[column].contains(part)).count()
    }

    /// The launches of `scale_values` and of `add_offset`.
    pub fn launches(&self) -> [usize; 2] {
        ["scale_values(int*, int)", "add_offset(int*, int)"].map(|name| self.count("Kernel_Name", name))
    }

    /// The workload launches each kernel after the last on one stream, so they run in that order.
    #[track_caller]
    pub fn assert_in_order(&self) {
        let columns = ["Dispatch_Id", "Start_Timestamp", "End_Timestamp"];
        let mut rows: Vec<_> = self.0.iter().map(|row| columns.map(|name| row[name].parse::<u64>().unwrap())).collect();
        rows.sort();
        assert!(rows.iter().all(|[_, start, end]| 0 < *start && start <= end), "{rows:?}");
        assert!(rows.is_sorted_by_key(|[_, start, _]| *start), "{rows:?}");
    }
}

/// Splits a line at the commas that are outside quotes.
fn cells(line: &str) -> Vec<String> {
    let mut is_quoted = false;
    let separates = |character| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    };
    line.split(separates).map(|cell| cell.trim_matches('"').to_owned()).collect()
}
