//! Passing a trace's text on in large pieces, each of which ends after a whole event.

use std::io::{self, ErrorKind, Write};

use crate::trace::json_text::JsonText;

const FLUSH_AT: usize = 256 << 10;

/// The output may answer a piece with [`ErrorKind::StorageFull`] if it has gone back to the end of an earlier piece,
/// and can take the trace's end there. The first piece is the opening alone.
pub struct Buffer<W: ?Sized> {
    /// Every event in it starts a line.
    pub text: JsonText,
    /// How many more bytes of events may be written.
    pub room: u64,
    pub is_full: bool,
    opening: Option<&'static str>,
    failure: Option<io::Error>,
    pub inner: W,
}

impl<W> Buffer<W> {
    pub fn new(inner: W, opening: &'static str) -> Self {
        Self { text: JsonText::default(), room: u64::MAX, is_full: false, opening: Some(opening), inner, failure: None }
    }
}

impl<W: Write + ?Sized> Buffer<W> {
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        !self.is_full && !self.has_failed()
    }

    #[inline]
    pub fn flush_if_full(&mut self) {
        if self.text.as_bytes().len() >= FLUSH_AT {
            self.flush();
        }
    }

    /// Writes the events that there is room for, and drops the rest.
    pub fn flush(&mut self) {
        if let Some(opening) = self.opening.take() {
            self.failure = self.inner.write_all(opening.as_bytes()).err();
        }
        if self.is_open() {
            let mut events = self.text.as_bytes();
            if events.len() as u64 > self.room {
                let line_end = events[..self.room as usize].iter().rposition(|&byte| byte == b'\n').unwrap_or(0);
                events = events[..line_end].strip_suffix(b",").unwrap_or_default();
                self.is_full = true;
            }
            self.room -= events.len() as u64;
            match self.inner.write_all(events) {
                Err(error) if error.kind() == ErrorKind::StorageFull => self.is_full = true,
                result => self.failure = result.err(),
            }
        }
        self.text.clear();
    }

    /// Writes what was added since the last flush, however little room there is.
    pub fn finish(&mut self) -> io::Result<()> {
        self.failure.take().map_or_else(|| self.inner.write_all(self.text.as_bytes()), Err)
    }
}
