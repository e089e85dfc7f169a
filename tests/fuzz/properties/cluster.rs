//! What a node of `--all-nodes` sends to the head.

use rocinject_cli::protocol::wire::{self, FrameReader};
use rocinject_cli::protocol::{Decoder, Encoder, NodeMessage, Shared};
use rocinject_profile::model::{End, Frame, Item, Kind, Name, Process, ProcessId, Sample, Sink, Span, Stack, Window};
use rocinject_profile::totals::{Settings, Totals};
use rocinject_profile::trace::TraceWriter;
use rocinject_report::analysis::analyze;
use rocinject_report::format::json::Fields;
use rocinject_report::format::tables::{self, Layout};

use super::Draw;

/// Whatever the head accepts, it can write to a trace, analyze and print, with nothing that a terminal would act on.
pub fn node_stream(input: &[u8]) -> bool {
    let (mut reader, mut decoder, mut shared) = (FrameReader::default(), Decoder::new("n1"), Shared::default());
    let (mut trace, mut summaries) = (TraceWriter::new(std::io::sink(), 0), Vec::new());
    decoder.clock.ahead = -1000;
    reader.buffer().extend(input);
    while let Ok(Some(frame)) = reader.next_frame() {
        match frame.message() {
            Ok(NodeMessage::Item(item)) => match decoder.decode(item, &mut shared, &mut trace) {
                Ok(()) => {}
                Err(_) => break,
            },
            Ok(NodeMessage::Summary(mut summary)) => match decoder.adopt_summary(&mut summary, &mut shared) {
                Ok(()) => summaries.push(*summary),
                Err(_) => break,
            },
            Ok(NodeMessage::Result(result)) => assert!(result.json().starts_with("{\"pid\":")),
            Ok(_) => {}
            Err(_) => break,
        }
    }
    trace.finish().1.unwrap();
    let report = analyze(summaries);
    let lines = tables::render(&report, &Layout { rows: 10, width: Some(80), height: None });
    assert!(!lines.concat().contains(char::is_control));
    for process in &report.processes {
        assert_eq!(process.summary.process.host, "n1");
        serde_json::to_string(&Fields::new(&report, process)).unwrap();
    }
    !report.processes.is_empty()
}

/// Items come out as they went in, wherever Slurm cuts the lines.
pub fn node_round_trip(input: &[u8]) -> bool {
    let draw = &mut Draw(input);
    let (size, sent) = (1 + usize::from(draw.byte()), items(draw, 0, u64::MAX));
    let (mut encoder, mut lines) = (Encoder::default(), Vec::new());
    sent.iter().for_each(|item| encoder.accept(item));
    wire::push_lines(&mut lines, encoder.frames());

    let (mut reader, mut decoder, mut shared) = (FrameReader::default(), Decoder::new("n1"), Shared::default());
    let mut received = Vec::new();
    for part in lines.split(|&byte| byte == b'\n').flat_map(|line| line.chunks(size)) {
        reader.push_line(part);
        while let Some(frame) = reader.next_frame().unwrap() {
            let Ok(NodeMessage::Item(item)) = frame.message() else { panic!("only items were sent") };
            decoder.decode(item, &mut shared, &mut received).unwrap();
        }
    }
    assert_eq!(received, sent);
    sent.len() > 1
}

pub fn streams() -> Vec<Vec<u8>> {
    let stream = |noise: Vec<u8>| {
        let (draw, mut sinks) = (&mut Draw(&noise), (Totals::new(&Settings::default()), Encoder::default()));
        for id in 0..2 {
            items(draw, id, 1 << 32).iter().for_each(|item| sinks.accept(item));
            let window = Window { start: 1, end: 1 << 33 };
            sinks.accept(&Item::End(Box::new(End { process: ProcessId(id), window, ..End::default() })));
        }
        let (mut totals, mut frames) = (sinks.0, std::mem::take(sinks.1.frames()));
        for summary in totals.take_summaries() {
            wire::push_frame(&mut frames, &NodeMessage::Summary(Box::new(summary)));
        }
        frames
    };
    super::noise().into_iter().map(stream).collect()
}

/// A process, then its spans and samples, which begin before `limit`.
fn items(draw: &mut Draw, id: u32, limit: u64) -> Vec<Item> {
    let (id, kinds) = (ProcessId(id), Kind::ALL.into_iter().collect());
    let process = Process { id, host: "n1".into(), is_remote: true, kinds, ..Process::default() };
    let item = |draw: &mut Draw| {
        let (name, start) = (Name::new(&draw.name()), draw.word() % limit);
        let Some(&kind) = Kind::ALL.get(usize::from(draw.byte() % 10)) else {
            let stack = Stack::new(&[Frame { function: name.clone(), file: name, line: draw.byte().into() }]);
            return Item::Sample(Sample { process: id, thread: 1, time: start, stack });
        };
        let span = Span::new(id, kind, name, start, start.saturating_add(draw.byte().into()));
        Item::Span(Span { launched: if draw.flag() { draw.word() % limit } else { 0 }, ..span })
    };
    let count = 2 + draw.byte() % 12;
    let events = (0..count).map(|_| item(draw));
    [Item::Process(Box::new(process))].into_iter().chain(events).collect()
}
