//! Reading a trace back into items, in memory that does not grow with its length.
//!
//! Another program may have saved the file again, so nothing here depends on white space, on how a number or a string
//! is spelled, or on the order of members. The file is untrusted.

mod as_written;
mod error;
mod event;
mod format1;
mod input;
mod metadata;
mod process;
mod replay;
mod scan;
mod utf16;

use std::cell::Cell;
use std::io::Read;

use serde::de::DeserializeOwned;

pub use self::error::{Problem, ReadError};
use self::event::Event;
use self::input::{Halt, Input};
use self::replay::Replay;
use self::scan::{Scanned, Scanner, Stop};
use crate::model::{ProcessId, Sink};

/// How deep arrays and objects may nest. We write 7 levels.
pub const MAX_DEPTH: usize = 64;
/// The bytes of events that may wait for the metadata of their process or stack.
const MAX_HELD: usize = 16 << 20;
const MAX_PROCESSES: usize = 1 << 17;
/// Of one process.
const MAX_UNFINISHED: usize = 1 << 16;

const BYTE_ORDER_MARK: &[u8; 3] = b"\xef\xbb\xbf";
/// Files that people may take for a trace, by how they start.
const OTHER_FORMATS: [(&[u8], &str); 8] = [
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh", "compressed with bzip2"),
    (b"\x1f\x8b", "gzipped twice"),
    (b"PK\x03\x04", "a zip archive"),
    (b"SQLite format 3", "an SQLite database"),
    (b"version https://git-lfs", "a Git LFS pointer"),
    (b"{\0", "UTF-16 with no byte order mark"),
];

/// Why a trace does not hold its whole recording.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    /// The file ends in the middle.
    Cut,
    /// The writer stopped early, for lack of room.
    StoppedEarly,
    /// A process has no ending.
    NoEnding,
    /// Events were removed or added.
    Edited { written: u64, found: u64 },
}

/// What is known of a trace once it is read.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct About {
    pub gap: Option<Gap>,
    /// Whether the windows were taken from the events, because the trace has format 1.
    pub has_estimated_windows: bool,
    /// What to add to the items' times to get Unix times. It is 0 but for format 1, whose origin comes last.
    pub time_shift: i64,
    pub dumps: Vec<DumpPart>,
}

/// A part of the dump with which a stalled recording ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DumpPart {
    pub process: ProcessId,
    json: Box<[u8]>,
}

impl DumpPart {
    /// What [`TraceWriter::add_dump`](super::TraceWriter::add_dump) was given.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        metadata::parse(&self.json).and_then(metadata::convert).ok()
    }
}

/// Gives `sink` the items of the trace in `file`, which may be gzipped. Every process gets an ending.
pub fn read(file: &mut dyn Read, sink: &mut dyn Sink) -> Result<About, ReadError> {
    let has_failed = Cell::new(false);
    let mut input = Input::new(file, &has_failed);
    let mut replay = Replay::new(sink);
    let is_cut = match document(&mut input, &mut replay) {
        Ok(()) => input.is_cut,
        Err(Halt::Cut) => true,
        Err(Halt::Failed(error)) => return Err(error),
    };
    replay.finish(is_cut).map_err(|problem| ReadError { problem, offset: 0 })
}

fn document(input: &mut Input, replay: &mut Replay) -> Result<(), Halt> {
    let first = match input.parse(first_byte) {
        Err(Halt::Cut) if !input.is_cut => return Err(input.error(Problem::Empty, 0)),
        first => first?,
    };
    if let Some((_, name)) = OTHER_FORMATS.iter().find(|(magic, _)| input.unread().starts_with(magic)) {
        return Err(input.error(Problem::OtherFormat(name), 0));
    }
    match first {
        b'{' => members(input, replay)?,
        // Trace Event JSON may also be the array alone.
        b'[' => events(input, replay)?,
        _ => return Err(input.error(Problem::NotJson, 0)),
    }
    match input.parse(|scanner| scanner.peek()) {
        Err(Halt::Cut) => Ok(()),
        Err(halt) => Err(halt),
        Ok(_) if replay.is_empty() => Err(input.error(Problem::NotOurs, 0)),
        Ok(_) => Err(input.error(Problem::TrailingText, 0)),
    }
}

/// 0 for a control character.
fn first_byte(scanner: &mut Scanner) -> Scanned<u8> {
    scanner.accept_exactly(BYTE_ORDER_MARK);
    scanner.peek().or_else(|stop| if stop == Stop::Syntax { Ok(0) } else { Err(stop) })
}

fn members(input: &mut Input, replay: &mut Replay) -> Result<(), Halt> {
    input.parse(|scanner| scanner.expect(b'{'))?;
    let mut has_next = !input.parse(|scanner| scanner.accept(b'}'))?;
    while has_next {
        match &input.parse(|scanner| scanner.key().map(Vec::from))?[..] {
            b"traceEvents" => events(input, replay)?,
            b"otherData" => {
                let json = input.parse(|scanner| scanner.value(1).map(Vec::from))?;
                replay.other_data(&json).map_err(|problem| input.error(problem, 0))?;
            }
            _ => input.parse(|scanner| scanner.value(1).map(drop))?,
        }
        has_next = input.parse(|scanner| scanner.has_next(b'}'))?;
    }
    Ok(())
}

fn events(input: &mut Input, replay: &mut Replay) -> Result<(), Halt> {
    if !input.parse(|scanner| scanner.accept(b'['))? {
        input.parse(|scanner| scanner.value(1).map(drop))?;
        return Err(input.error(Problem::NotOurs, 0));
    }
    let mut has_next = !input.parse(|scanner| scanner.accept(b']'))?;
    while has_next {
        if !replay.needs_arrows()
            && let Some(length) = as_written::arrow(input.unread())
        {
            input.consume(length);
            continue;
        }
        let mut event = Event::blank();
        if let Some(length) = as_written::span(input.unread(), &mut event) {
            replay.event(&event).map_err(|problem| input.error(problem, 1))?;
            input.consume(length);
            continue;
        }
        let (mut scanner, mut event) = (Scanner::new(input.unread()), Event::blank());
        match event.read(&mut scanner) {
            Ok(()) => {
                let start = scanner.position - event.json.len();
                replay.event(&event).map_err(|problem| input.error(problem, start))?;
                // Nearly always the comma is in the buffer too.
                let has_comma = scanner.accept(b',') == Ok(true);
                input.consume(scanner.position);
                has_next = has_comma || input.parse(|scanner| scanner.has_next(b']'))?;
            }
            Err(Stop::Syntax) if replay.is_empty() && !input.unread().trim_ascii_start().starts_with(b"{") => {
                input.parse(|scanner| scanner.value(2).map(drop))?;
                return Err(input.error(Problem::NotOurs, 0));
            }
            Err(stop) => input.recover(stop, scanner.position)?,
        }
    }
    Ok(())
}
