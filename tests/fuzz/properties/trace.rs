//! The reader of saved traces, and everything that `report` and `diff` do with what it reads.

use rocinject_profile::model::{
    Detail, End, Frame, Grid, Item, Kind, Name, Process, ProcessId, Sample, Shape, Sink, Span, Stack, Window,
};
use rocinject_profile::totals::{Settings, Totals};
use rocinject_profile::trace::gzip::Gzip;
use rocinject_profile::trace::{TraceWriter, reader};
use rocinject_report::analysis::diff::diff;
use rocinject_report::analysis::{Report, analyze};
use rocinject_report::format::kineto::KinetoWriter;
use rocinject_report::format::tables::{self, Layout};
use rocinject_report::format::{self, json};
use rocinject_stacks::model::{Dump, NativeFrame, Thread};
use rocinject_stacks::saved;
use rocinject_stacks::text::{self, Entry};

use super::{Draw, noise};

const ORIGIN: u64 = 1_790_000_000_000_000_000;

pub fn files() -> Vec<Vec<u8>> {
    let mut files: Vec<_> = noise().iter().map(|bytes| write(&recording(&mut Draw(bytes)))).collect();
    let mut gzip = Gzip::default();
    files.push([gzip.piece(&files[0]).to_vec(), gzip.end()].concat());
    let format1 = br#"{"traceEvents":[
        {"ph":"M","pid":7,"tid":0,"ts":0.000,"name":"process_name","args":{"name":"rank 3: job on node"}},
        {"ph":"X","pid":7,"tid":8388609,"ts":20.000,"dur":30.000,"cat":"kernel","name":"k","args":{"gpu":1}},
        {"ph":"s","pid":7,"tid":7,"ts":11.000,"name":"launch","cat":"launch","bp":"e","id":1},
        {"ph":"f","pid":7,"tid":8388609,"ts":20.000,"name":"launch","cat":"launch","bp":"e","id":1}
        ],"otherData":{"origin_unix_ns":"1790000000000000000","dropped":0}}"#;
    files.push(format1.into());
    let mut writer = TraceWriter::new(Vec::new(), ORIGIN);
    recording(&mut Draw(&[])).iter().for_each(|item| writer.accept(item));
    let python = vec![Frame { function: "main".into(), file: "a.py".into(), line: 1 }];
    let dump = Dump {
        threads: vec![Thread { python, native: vec![NativeFrame::default()], ..Thread::default() }],
        ..Dump::default()
    };
    assert!(saved::split(&dump).all(|part| writer.add_dump(ProcessId(0), ORIGIN, &part)));
    files.push(writer.finish().0);
    files
}

/// Whatever is read has an end for each process, and can be shown, compared and exported.
pub fn any_file(mut input: &[u8]) -> bool {
    let mut items = Vec::new();
    let Ok(about) = reader::read(&mut input, &mut items) else { return false };
    if let Some(dump) = saved::join(about.dumps.iter().filter_map(reader::DumpPart::parse).collect()) {
        let shown = text::grouped(&[Entry { pid: 1, host: "", rank: None, dump: &dump }], Some(80));
        assert!(!shown.replace('\n', "").contains(char::is_control));
    }
    let report = report(&items);
    assert!(items.iter().all(|item| report.process(item.process()).is_some()));
    for process in &report.processes {
        serde_json::to_string(&json::Fields::new(&report, process)).unwrap();
    }
    let unchanged = diff(&report, &report);
    assert_eq!(unchanged.changes, []);
    let layout = Layout { width: Some(80), ..Layout::default() };
    let lines = [tables::render(&report, &layout), format::diff::render(&unchanged, &layout)].concat();
    assert!(!lines.concat().contains(char::is_control));

    let mut export = KinetoWriter::new(&Settings::default(), |_| Ok(std::io::sink()));
    items.iter().for_each(|item| export.accept(item));
    export.finish().1.is_ok()
}

pub fn file_round_trip(input: &[u8]) -> bool {
    let items = recording(&mut Draw(input));
    let file = write(&items);
    serde_json::from_slice::<serde_json::Value>(&file).unwrap();
    let mut found = Vec::new();
    assert_eq!(reader::read(&mut &file[..], &mut found).map(|about| about.gap), Ok(None));
    assert_eq!(found, items);
    any_file(&file)
}

fn report(items: &[Item]) -> Report {
    let mut totals = Totals::new(&Settings { by_grid: true, ..Settings::default() });
    items.iter().for_each(|item| totals.accept(item));
    analyze(totals.take_summaries())
}

fn write(items: &[Item]) -> Vec<u8> {
    let mut writer = TraceWriter::new(Vec::new(), ORIGIN);
    items.iter().for_each(|item| writer.accept(item));
    writer.finish().0
}

fn recording(draw: &mut Draw) -> Vec<Item> {
    let id = ProcessId(0);
    let title = String::from_utf8_lossy(&draw.text(8)).into();
    let kinds = Kind::ALL.into_iter().collect();
    let process = Process { id, title, kinds, is_remote: draw.flag(), started_at: ORIGIN, ..Process::default() };
    let mut items = vec![Item::Process(Box::new(process))];
    items.extend(draw.list(16, |draw| item(id, draw)));
    let window = Window { start: ORIGIN, end: ORIGIN + (draw.word() >> 24) };
    items.push(Item::End(Box::new(End { process: id, window, ..End::default() })));
    items
}

fn item(process: ProcessId, draw: &mut Draw) -> Item {
    // Of any size, and now and then before the origin.
    let length = |draw: &mut Draw| u64::from(draw.byte()) << (draw.byte() % 50);
    let (start, thread) = (ORIGIN - 100 + length(draw), length(draw) as u32);
    let name = Name::from_bytes(&draw.text(4));
    let Some(&kind) = Kind::ALL.get(usize::from(draw.byte() % 9)) else {
        let stack = Stack::new(&[Frame { function: name.clone(), file: name, line: thread }]);
        return Item::Sample(Sample { process, thread, time: start, stack });
    };
    let mut span =
        Span { thread, correlation: length(draw), ..Span::new(process, kind, name, start, start + length(draw)) };
    if kind.is_on_gpu() {
        span = Span { gpu: draw.byte().into(), queue: draw.byte().into(), launched: start - length(draw), ..span };
    }
    span.detail = match kind {
        Kind::Kernel => Detail::Grid(Grid { whole: [thread; 3], group: [draw.byte().into(); 3] }),
        Kind::Copy => Detail::Bytes(draw.word()),
        Kind::Marker => Detail::Shape(if draw.flag() { Shape::Free } else { Shape::Nested }),
        _ => Detail::None,
    };
    Item::Span(span)
}
