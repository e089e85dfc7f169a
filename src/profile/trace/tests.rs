use std::io::Write;

use serde_json::{Value, json};

use super::reader::{self, About, Gap, MAX_DEPTH, Problem};
use super::{MAX_EVENT, TraceWriter};
use crate::model::{
    ClockOffset, Detail, End, Exit, Failure, Frame, Grid, Item, Kind, Loss, LossKind, Process, ProcessId, Sample,
    Shape, Sink, Source, Span, Stack, Warning, Window,
};
use crate::totals::{Settings, Summary, Totals};
use crate::trace::gzip::Gzip;

const ORIGIN: u64 = 1_790_000_000_123_456_789;

/// Two processes with one PID, and every kind of item and detail.
fn recording(steps: u64) -> Vec<Item> {
    let process = |id: u32| Process {
        id: ProcessId(id),
        pid: 41,
        host: format!("node{id}"),
        is_remote: id == 5,
        rank: Some(id.into()),
        title: "python \u{202e}träin.py".into(),
        source: if id == 5 { Source::HipEvents } else { Source::Hip },
        kinds: Kind::ALL.into_iter().collect(),
        rocm_version: Some("7.2.0".into()),
        started_at: ORIGIN + 7,
        is_from_start: id == 5,
    };
    let mut items = vec![Item::Process(Box::new(process(2))), Item::Process(Box::new(process(5)))];
    let mut ends = Vec::new();
    for id in [2, 5].map(ProcessId) {
        let span = |kind, name: &str, start: u64, length: u64| Span {
            thread: 43,
            ..Span::new(id, kind, name.into(), start, start + length)
        };
        for step in 0..steps {
            // The first step begins before the origin.
            let time = ORIGIN - 2000 + 1_000_003 * step;
            let work = |kind, name, offset, detail| Span {
                gpu: 1,
                queue: 9,
                launched: time + 1500,
                correlation: step + 1,
                detail,
                ..span(kind, name, time + offset, 30_001)
            };
            let marker = |name: &str, length, shape| Span {
                detail: Detail::Shape(shape),
                ..span(Kind::Marker, name, time, length)
            };
            let grid = Detail::Grid(Grid { whole: [256, 2, 1], group: [64, 1, 1] });
            let spans = [
                Span { correlation: step + 1, ..span(Kind::Hip, "hipLaunchKernel", time + 1000, 999) },
                span(Kind::Rccl, "ncclAllReduce", time + 3000, 10),
                work(Kind::Kernel, "gemm<\"a\\b/\u{1b}\u{1f600}\">", 5000, grid),
                work(Kind::Kernel, "(graph)", 20_000, Detail::Graph),
                work(Kind::Copy, "HOST_TO_DEVICE", 90_000, Detail::Bytes(1 << 40)),
                marker(&format!("step {step}"), 900_000, Shape::Nested),
                marker("request", 1_500_000, Shape::Free),
                marker("here", 0, Shape::Instant),
            ];
            items.extend(spans.map(Item::Span));
            let frame = |function: &str, line| Frame { function: function.into(), file: "/src/data.py".into(), line };
            let stack = Stack::new(&[frame("load", step as u32 % 3), frame("main", 9)]);
            items.push(Item::Sample(Sample { process: id, thread: 43, time: time + 400, stack }));
        }
        items.push(Item::Loss(Loss { process: id, kind: LossKind::LateSamples, count: 3 }));
        let end = ORIGIN + 1_000_003 * (steps + 1);
        let unfinished = vec![
            Span { detail: Detail::Shape(Shape::Nested), ..span(Kind::Marker, "save", end - 900, 900) },
            Span { gpu: 1, queue: 9, ..span(Kind::Kernel, "stuck", end - 500, 0) },
        ];
        ends.push(Item::End(Box::new(End {
            process: id,
            window: Window { start: ORIGIN + 7, end },
            unfinished,
            exit: Some(Exit::Signal(9)),
            rccl_counts: vec![("ncclAllReduce".into(), 70)],
            warnings: vec![Warning::WindowCutShort],
            notes: vec!["its ROCm offers no hsa trace".into()],
            failure: Some(Failure { cause: "target_crashed".into(), message: "it died".into(), remedy: "See".into() }),
            clock: Some(ClockOffset { ahead: -12, error: 4 }),
        })));
    }
    [items, ends].concat()
}

fn write_within(items: &[Item], room: u64) -> Vec<u8> {
    let mut text = Vec::new();
    let mut writer = TraceWriter::new(&mut text, ORIGIN);
    writer.set_room(room);
    items.iter().for_each(|item| writer.accept(item));
    writer.finish().1.unwrap();
    text
}

fn write(items: &[Item]) -> Vec<u8> {
    write_within(items, u64::MAX)
}

fn read(mut file: &[u8]) -> Result<(Vec<Item>, About), Problem> {
    let mut items = Vec::new();
    let about = reader::read(&mut file, &mut items).map_err(|error| error.problem)?;
    Ok((items, about))
}

fn summaries(items: &[Item]) -> Vec<Summary> {
    let mut totals = Totals::new(&Settings { by_grid: true, ..Settings::default() });
    items.iter().for_each(|item| totals.accept(item));
    let mut summaries = totals.take_summaries();
    summaries.sort_by_key(|summary| summary.process.id);
    summaries
}

fn gzipped(text: &[u8]) -> Vec<u8> {
    let mut gzip = Gzip::default();
    [gzip.piece(text).to_vec(), gzip.end()].concat()
}

/// The trace of `items` after `edit` has had its events.
fn edited(items: &[Item], edit: impl FnOnce(&mut Vec<Value>)) -> Vec<u8> {
    let mut trace: Value = serde_json::from_slice(&write(items)).unwrap();
    edit(trace["traceEvents"].as_array_mut().unwrap());
    serde_json::to_vec(&trace).unwrap()
}

#[test]
fn every_item_comes_back_as_it_was() {
    // Long enough for events to cross the ends of buffers.
    let items = recording(300);
    let text = write(&items);
    assert!(!String::from_utf8_lossy(&text).contains(['\u{1b}', '\u{202e}']));
    assert!(read(&text) == Ok((items.clone(), About::default())));
    assert!(read(&gzipped(&text)) == Ok((items, About::default())));
}

/// With every number as a float in exponent form, and every character of a string as an escape.
fn respelled(value: &Value) -> String {
    let escaped =
        |text: &str| format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect::<String>());
    let list = |parts: Vec<String>| parts.join("\t, ");
    match value {
        Value::Number(number) => format!("{:.16E}", number.as_f64().unwrap()),
        Value::String(text) => escaped(text),
        Value::Array(elements) => format!("[ {} ]", list(elements.iter().map(respelled).collect())),
        Value::Object(members) => {
            format!(
                "{{{}}}",
                list(members.iter().map(|(key, value)| format!("{} : {}", escaped(key), respelled(value))).collect())
            )
        }
        other => other.to_string(),
    }
}

#[test]
fn a_trace_that_was_saved_again_gives_the_same_report() {
    let items = recording(40);
    let text = write(&items);
    let value: Value = serde_json::from_slice(&text).unwrap();
    let pretty = serde_json::to_string_pretty(&value).unwrap();
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{pretty}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let by_time = |left: &Value, right: &Value| left["ts"].as_f64().partial_cmp(&right["ts"].as_f64()).unwrap();
    let note = json!({"ph": "X", "pid": "notes", "ts": 1, "dur": -1, "cat": "note", "args": {"grid": "no"}});
    let variants = [
        ("sorted keys, pretty, CRLF", pretty.replace('\n', "\r\n").into_bytes()),
        ("a byte order mark", [b"\xef\xbb\xbf", &text[..]].concat()),
        ("UTF-16 LE", utf16(u16::to_le_bytes)),
        ("UTF-16 BE, gzipped", gzipped(&utf16(u16::to_be_bytes))),
        ("respelled", respelled(&value).into_bytes()),
        ("the array alone", value["traceEvents"].to_string().into_bytes()),
        ("more members", format!(r#"{{"a":[{{"traceEvents":1}}],{}"#, &pretty[1..]).into_bytes()),
        ("several gzip members", text.chunks(1001).flat_map(gzipped).collect()),
        ("sorted by time", edited(&items, |events| events.sort_by(by_time))),
        ("sorted by name", edited(&items, |events| events.sort_by_key(|event| event["name"].to_string()))),
        ("reversed", edited(&items, |events| events.reverse())),
        ("no arrows", edited(&items, |events| events.retain(|event| event["cat"] != "launch"))),
        ("with a note", edited(&items, |events| events.push(note))),
    ];
    let expected = summaries(&items);
    for (name, variant) in variants {
        let (items, about) = read(&variant).unwrap_or_else(|problem| panic!("{name}: {problem:?}"));
        assert!(summaries(&items) == expected && about == About::default(), "{name}");
    }
}

fn spans(items: &[Item]) -> Vec<&Item> {
    items.iter().filter(|item| matches!(item, Item::Span(_))).collect()
}

#[test]
fn a_trace_that_is_cut_anywhere_is_read_that_far() {
    let items = recording(1);
    let text = write(&items);
    for file in [text.trim_ascii_end().to_vec(), gzipped(&text)] {
        let mut longest = 0;
        for length in (2..file.len()).rev().step_by(7).rev() {
            let Ok((found, about)) = read(&file[..length]) else {
                assert_eq!((read(&file[..length]), longest), (Err(Problem::CutAtStart), 0), "{length}");
                continue;
            };
            assert_eq!(about.gap, Some(Gap::Cut), "{length}");
            assert!(spans(&items).starts_with(&spans(&found)) && spans(&found).len() >= longest, "{length}");
            assert!(matches!(found.last(), Some(Item::End(_))), "{length}");
            longest = spans(&found).len();
        }
        assert_eq!(longest, spans(&items).len());
    }
}

#[test]
fn a_writer_with_no_more_room_leaves_a_valid_trace_that_says_so() {
    let items = recording(300);
    for room in [0, 10, 2000, 100_000, 400_000] {
        let text = write_within(&items, room);
        assert!((room.saturating_sub(700)..room + 200).contains(&(text.len() as u64)), "{room}: {}", text.len());
        assert_eq!(serde_json::from_slice::<Value>(&text).unwrap()["otherData"]["stopped_early"], true);
        if room >= 2000 {
            let (found, about) = read(&text).unwrap();
            assert_eq!(about.gap, Some(Gap::StoppedEarly));
            assert!(summaries(&found).iter().all(|summary| summary.warnings == [Warning::TraceCutShort]));
        }
    }
}

#[test]
fn times_from_hip_events_are_labelled() {
    let text = String::from_utf8(write(&recording(1))).unwrap();
    assert!(text.contains("GPU 1 stream 1, timed by HIP events") && text.contains(r#""GPU 1 queue 1""#));
    // The two kernels that ended and the one that did not, of one of the two processes.
    assert_eq!(text.matches(r#""timed_by":"hip_events""#).count(), 3);
}

#[test]
fn missing_events_are_noticed() {
    let items = recording(2);
    let without = |field: &'static str, value: &'static str| {
        read(&edited(&items, |events| events.retain(|event| event[field] != value)))
    };
    assert_eq!(without("cat", "copy").unwrap().1.gap, Some(Gap::Edited { written: 20, found: 18 }));
    assert_eq!(without("name", "rocinject_end").unwrap().1.gap, Some(Gap::NoEnding));
    assert_eq!(without("name", "process_name"), Err(Problem::NoMetadata));
    assert_eq!(without("name", "rocinject_stack"), Err(Problem::NoMetadata));
}

#[test]
fn anything_else_is_refused_with_its_cause() {
    let text = String::from_utf8(write(&recording(1))).unwrap();
    let with_member = |value: String| text.replacen(r#""cat":"hip""#, &format!(r#""cat":"hip","x":{value}"#), 1);
    let nested = |depth| with_member("[".repeat(depth - 3) + &"]".repeat(depth - 3));
    let long = |length| with_member(format!("\"{}\"", "x".repeat(length)));
    let kineto =
        r#"{"traceEvents":[{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":1,"dur":2,"args":{"stream":7}}]}"#;
    let cases = [
        (" \n".into(), Problem::Empty),
        ("name,count\n".into(), Problem::NotJson),
        ("\0\0".into(), Problem::NotJson),
        ("SQLite format 3\0".into(), Problem::OtherFormat("an SQLite database")),
        ("{}".into(), Problem::NotOurs),
        ("[1]".into(), Problem::NotOurs),
        (r#"{"traceEvents":null}"#.into(), Problem::NotOurs),
        ("{\"pid\":1}\n{\"pid\":2}\n".into(), Problem::NotOurs),
        (kineto.into(), Problem::NotOurs),
        (text.repeat(2), Problem::TrailingText),
        (text.replacen("},\n", "}\n", 1), Problem::Syntax),
        (text.replacen(r#""dur":0.999"#, r#""dur":-1"#, 1), Problem::BadEvent),
        (text.replacen("hipLaunch", r"\ud800", 1), Problem::BadText),
        (text.replace(r#""format":2"#, r#""format":3"#), Problem::NewerFormat(3)),
        (nested(MAX_DEPTH + 1), Problem::TooDeep),
        ("[".repeat(1 << 20), Problem::TooDeep),
        (long(MAX_EVENT), Problem::TooLarge),
    ];
    for (file, problem) in cases {
        assert_eq!(read(file.as_bytes()).err().as_ref(), Some(&problem));
        assert_eq!(read(&gzipped(file.as_bytes())).err(), Some(problem));
    }
    assert!(read(nested(MAX_DEPTH).as_bytes()).is_ok() && read(long(MAX_EVENT - 1000).as_bytes()).is_ok());

    let mut damaged = gzipped(text.as_bytes());
    *damaged.iter_mut().nth_back(5).unwrap() ^= 1;
    assert_eq!(read(&damaged), Err(Problem::DamagedGzip));
}

#[test]
fn stacks_that_the_writer_has_forgotten_are_written_again() {
    let mut items = recording(0);
    let frames = |line| vec![Frame { function: "f".into(), file: "a.py".into(), line }; 500];
    let sample =
        |index: u32| Sample { process: ProcessId(2), thread: 1, time: ORIGIN, stack: Stack::new(&frames(index % 135)) };
    items.splice(2..2, (0..138).map(|index| Item::Sample(sample(index))));
    assert!(read(&write(&items)).unwrap().0 == items);
}

#[test]
fn format_1_gives_up_its_ranks_launches_and_losses() {
    let mut text = Vec::new();
    let events = [
        r#""ph":"M","tid":0,"ts":0.000,"name":"process_name","args":{"name":"rank 3: python a.py --key SECRET on node7, PID 41"}"#,
        r#""ph":"M","tid":8388609,"ts":0.000,"name":"thread_name","args":{"name":"thread 43"}"#,
        r#""ph":"X","tid":8388609,"ts":10.000,"dur":2.000,"cat":"hip","name":"hipLaunchKernel""#,
        r#""ph":"X","tid":8388610,"ts":20.000,"dur":30.000,"cat":"kernel","name":"k","args":{"gpu":1,"timed_by":"hip_events"}"#,
        r#""ph":"s","tid":8388609,"ts":11.000,"name":"launch","cat":"launch","bp":"e","id":1"#,
        r#""ph":"f","tid":8388610,"ts":20.000,"name":"launch","cat":"launch","bp":"e","id":1"#,
        r#""ph":"i","tid":0,"ts":5.000,"s":"p","cat":"dropped","name":"12 events dropped""#,
    ];
    let events = events.map(|event| format!(r#"{{"pid":1,{event}}}"#)).join(",\n");
    write!(text, r#"{{"traceEvents":[{events}],"otherData":{{"origin_unix_ns":"{ORIGIN}","dropped":12}}}}"#).unwrap();

    let (items, about) = read(&text).unwrap();
    let since_origin = |time: u64| time.saturating_add_signed(about.time_shift) - ORIGIN;
    let [_, Item::Span(kernel)] = spans(&items)[..] else { panic!("{items:?}") };
    assert_eq!((kernel.thread, since_origin(kernel.launched), kernel.duration()), (43, 11_000, 30_000));
    let summary = &summaries(&items)[0];
    let Process { pid, host, rank, title, source, .. } = &summary.process;
    assert_eq!((*pid, &host[..], *rank, &title[..], *source), (41, "node7", Some(3), "python a.py", Source::HipEvents));
    assert_eq!([summary.window.start, summary.window.end].map(since_origin), [5000, 50_000]);
    assert_eq!((summary.dropped(), about.gap, about.has_estimated_windows), (12, None, true));
}

#[test]
fn no_part_of_a_dump_is_written_that_the_reader_would_refuse() {
    let mut writer = TraceWriter::new(Vec::new(), 1);
    writer.accept(&Item::Process(Box::default()));
    let part = |size| json!({ "name": "é".repeat(size) });
    assert_eq!([MAX_EVENT / 6, 100].map(|size| writer.add_dump(ProcessId(0), 2, &part(size))), [false, true]);
    let about = reader::read(&mut &writer.finish().0[..], &mut Vec::new()).unwrap();
    assert_eq!(about.dumps.iter().map(|found| found.parse()).collect::<Vec<_>>(), [Some(part(100))]);
}
