//! Writing a small recording by hand. Times are microseconds from the window's start.

use rocinject_profile::model::{
    Detail, End, Frame, Item, Kind, Loss, LossKind, Process, ProcessId, Sample, Shape, Sink, Source, Span, Stack,
    Window,
};
use rocinject_profile::totals::{Settings, Summary, Totals};
use rocinject_report::analysis::{Report, analyze};
use rocinject_report::format::json::Fields;
use rocinject_report::format::tables::{Layout, render};
use serde_json::Value;

pub const MILLISECOND: u64 = 1000;
pub const SECOND: u64 = 1_000_000;
pub const RCCL: &str = "ncclDevKernel_Generic_1";

pub fn unix(time: u64) -> u64 {
    1_700_000_000_000_000_000 + time * 1000
}

#[derive(Clone)]
pub struct Rank {
    pub process: Process,
    pub items: Vec<Item>,
    pub end: End,
}

impl Rank {
    pub fn new(rank: u32, length: u64) -> Self {
        let id = ProcessId(rank);
        let process = Process {
            id,
            pid: 100 + rank,
            rank: Some(rank.into()),
            source: Source::Sdk,
            kinds: Kind::ALL.into_iter().collect(),
            started_at: unix(0),
            ..Process::default()
        };
        let end = End { process: id, window: Window { start: unix(0), end: unix(length) }, ..End::default() };
        Self { process, items: Vec::new(), end }
    }

    fn span(&self, kind: Kind, name: &str, start: u64, end: u64) -> Span {
        let launched = if kind.is_on_gpu() { unix(start) } else { 0 };
        let detail = if kind == Kind::Marker { Detail::Shape(Shape::Nested) } else { Detail::None };
        Span { thread: 1, launched, detail, ..Span::new(self.process.id, kind, name.into(), unix(start), unix(end)) }
    }

    /// Work on a GPU is launched as it starts, unless the caller changes that.
    pub fn add(&mut self, kind: Kind, name: &str, start: u64, end: u64) -> &mut Span {
        self.items.push(Item::Span(self.span(kind, name, start, end)));
        let Some(Item::Span(span)) = self.items.last_mut() else { unreachable!() };
        span
    }

    pub fn kernel(&mut self, name: &str, start: u64, end: u64) -> &mut Span {
        self.add(Kind::Kernel, name, start, end)
    }

    pub fn range(&mut self, name: &str, start: u64, end: u64) -> &mut Span {
        self.add(Kind::Marker, name, start, end)
    }

    pub fn open(&mut self, kind: Kind, name: &str, start: u64) -> &mut Span {
        self.end.unfinished.push(self.span(kind, name, start, start));
        self.end.unfinished.last_mut().unwrap()
    }

    /// The innermost frame first.
    pub fn sample(&mut self, time: u64, frames: &[(&str, &str, u32)]) {
        let frame =
            |&(function, file, line): &(&str, &str, u32)| Frame { function: function.into(), file: file.into(), line };
        let stack = Stack::new(&frames.iter().map(frame).collect::<Vec<_>>());
        self.items.push(Item::Sample(Sample { process: self.process.id, thread: 1, time: unix(time), stack }));
    }

    pub fn lose(&mut self, kind: LossKind, count: u64) {
        self.items.push(Item::Loss(Loss { process: self.process.id, kind, count }));
    }

    pub fn begin(&self, totals: &mut Totals) {
        totals.accept(&Item::Process(Box::new(self.process.clone())));
    }

    pub fn finish(&self, totals: &mut Totals) -> Summary {
        self.items.iter().for_each(|item| totals.accept(item));
        totals.accept(&Item::End(Box::new(self.end.clone())));
        totals.take_summaries().remove(0)
    }

    pub fn summary(&self) -> Summary {
        let mut totals = Totals::new(&Settings::default());
        self.begin(&mut totals);
        self.finish(&mut totals)
    }

    pub fn json(&self) -> Value {
        json(&analyze(vec![self.summary()])).remove(0)
    }
}

pub fn report_with(ranks: &[Rank], settings: &Settings) -> Report {
    let mut totals = Totals::new(settings);
    ranks.iter().for_each(|rank| rank.begin(&mut totals));
    analyze(ranks.iter().map(|rank| rank.finish(&mut totals)).collect())
}

pub fn report(ranks: &[Rank]) -> Report {
    report_with(ranks, &Settings::default())
}

pub fn json(report: &Report) -> Vec<Value> {
    report.processes.iter().map(|process| serde_json::to_value(Fields::new(report, process)).unwrap()).collect()
}

pub fn text(report: &Report) -> String {
    render(report, &Layout::default()).join("\n") + "\n"
}

/// These fields of each of `rows`.
pub fn columns(rows: &Value, fields: &[&str]) -> Value {
    let row = |row: &Value| fields.iter().map(|&field| row[field].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(row).collect()
}

/// One field of each process.
pub fn each(report: &Report, field: &str) -> Value {
    json(report).iter().map(|object| object[field].clone()).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
