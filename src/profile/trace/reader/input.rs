//! The text of a file, a buffer at a time.

use std::cell::Cell;
use std::io::{self, BufReader, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;

use super::super::MAX_EVENT;
use super::error::{Problem, ReadError};
use super::scan::{Scanned, Scanner, Stop};
use super::utf16::Utf16;

const BUFFER: usize = 128 << 10;

/// Notes a failure of the file itself, which the decoders above it would pass off as theirs.
struct Watched<'a> {
    file: &'a mut dyn Read,
    has_failed: &'a Cell<bool>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect_err(|error| self.has_failed.set(error.kind() != ErrorKind::Interrupted))
    }
}

/// Gives the error that looking ahead met, when reading gets there.
struct Failed(Option<io::Error>);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// The first bytes, or zeros for those that are missing, and a reader that still has them.
fn look_ahead<'a>(mut reader: Box<dyn Read + 'a>) -> ([u8; 2], Box<dyn Read + 'a>) {
    let mut first = Vec::new();
    let failure = Failed((&mut reader).take(2).read_to_end(&mut first).err());
    let padded = [0, 1].map(|index| first.get(index).copied().unwrap_or(0));
    (padded, Box::new(io::Cursor::new(first).chain(failure).chain(reader)))
}

/// Why reading went no further.
pub enum Halt {
    /// The input ends too soon.
    Cut,
    Failed(ReadError),
}

pub struct Input<'a> {
    text: Box<dyn Read + 'a>,
    has_failed: &'a Cell<bool>,
    buffer: Vec<u8>,
    /// What of the buffer is not read yet.
    start: usize,
    end: usize,
    /// The offset in the text of the buffer's first byte.
    base: u64,
    is_at_end: bool,
    /// Whether the gzip data ended too soon.
    pub is_cut: bool,
}

impl<'a> Input<'a> {
    pub fn new(file: &'a mut dyn Read, has_failed: &'a Cell<bool>) -> Self {
        let bytes: Box<dyn Read> = match look_ahead(Box::new(Watched { file, has_failed })) {
            ([0x1f, 0x8b], whole) => Box::new(MultiGzDecoder::new(BufReader::with_capacity(BUFFER, whole))),
            (_, whole) => whole,
        };
        let text: Box<dyn Read> = match look_ahead(bytes) {
            ([0xff, 0xfe], whole) => Box::new(Utf16::new(whole, u16::from_le_bytes)),
            ([0xfe, 0xff], whole) => Box::new(Utf16::new(whole, u16::from_be_bytes)),
            (_, whole) => whole,
        };
        let buffer = vec![0; BUFFER];
        Self { text, has_failed, buffer, start: 0, end: 0, base: 0, is_at_end: false, is_cut: false }
    }

    pub fn unread(&self) -> &[u8] {
        self.buffer.get(self.start..self.end).unwrap_or_default()
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// An error at `position` in what is unread.
    pub fn error(&self, problem: Problem, position: usize) -> Halt {
        Halt::Failed(ReadError { problem, offset: self.base + (self.start + position) as u64 })
    }

    /// Runs `step`, with more text each time until it has enough, and consumes what it read.
    pub fn parse<T>(&mut self, mut step: impl FnMut(&mut Scanner) -> Scanned<T>) -> Result<T, Halt> {
        loop {
            let mut scanner = Scanner::new(self.unread());
            let result = step(&mut scanner);
            let position = scanner.position;
            match result {
                Ok(value) => {
                    self.consume(position);
                    return Ok(value);
                }
                Err(stop) => self.recover(stop, position)?,
            }
        }
    }

    /// Gets more text if that is why a scanner stopped at `position`, and otherwise gives the error.
    pub fn recover(&mut self, stop: Stop, position: usize) -> Result<(), Halt> {
        match stop {
            Stop::Syntax => Err(self.error(Problem::Syntax, position)),
            Stop::TooDeep => Err(self.error(Problem::TooDeep, position)),
            Stop::NeedsMore if self.is_at_end => Err(Halt::Cut),
            Stop::NeedsMore => self.refill(),
        }
    }

    /// It fills the whole buffer, so that a value is scanned only a few times however slowly it arrives.
    fn refill(&mut self) -> Result<(), Halt> {
        self.start = self.end - self.unread().trim_ascii_start().len();
        if self.end - self.start >= MAX_EVENT {
            return Err(self.error(Problem::TooLarge, 0));
        }
        self.buffer.copy_within(self.start..self.end, 0);
        self.base += self.start as u64;
        self.end -= self.start;
        self.start = 0;
        if 2 * self.end > self.buffer.len() {
            self.buffer.resize((2 * self.buffer.len()).min(MAX_EVENT), 0);
        }
        while self.end < self.buffer.len() && !self.is_at_end {
            match self.text.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.is_at_end = true,
                Ok(count) => self.end += count,
                Err(_) if self.has_failed.get() => return Err(self.error(Problem::Input, self.end)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.is_at_end = true;
                    self.is_cut = true;
                }
                Err(_) => return Err(self.error(Problem::DamagedGzip, self.end)),
            }
        }
        Ok(())
    }
}
