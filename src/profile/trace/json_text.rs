//! Building JSON piece by piece. serde_json takes several times as long for an event, and there are millions.

use serde::Serialize;

use super::digits::{self, Digits};
use crate::model::Name;

/// The most bytes that one [`Line`] may take. It is a power of two, so that a remainder stands in for a bounds check.
const LINE: usize = 512;
/// The most bytes that one step writes.
const STEP: usize = 64;

#[derive(Default)]
pub struct JsonText {
    /// What lies beyond `length` is room.
    bytes: Vec<u8>,
    length: usize,
}

impl JsonText {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    #[inline(always)]
    fn room(&mut self, size: usize) -> &mut [u8] {
        if self.bytes.len() - self.length < size {
            self.grow(size);
        }
        &mut self.bytes[self.length..][..size]
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        self.bytes.resize(self.length + size + self.length / 8, 0);
    }

    /// For what every event has: short pieces, with one check for room.
    #[inline(always)]
    pub fn line(&mut self, write: impl FnOnce(&mut Line)) -> &mut Self {
        let bytes = self.room(LINE + STEP).first_chunk_mut().expect("that much room was made");
        let mut line = Line { bytes, length: 0 };
        write(&mut line);
        assert!(line.length <= LINE);
        self.length += line.length;
        self
    }

    #[inline(never)]
    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.room(json.len()).copy_from_slice(json.as_bytes());
        self.length += json.len();
        self
    }

    #[inline(never)]
    pub fn number(&mut self, value: u64) -> &mut Self {
        self.line(|line| line.number("", value).end())
    }

    pub fn sizes(&mut self, sizes: [u32; 3]) -> &mut Self {
        self.line(|line| line.sizes("", sizes).end())
    }

    /// Starts a member of the object that is open.
    #[inline(never)]
    pub fn key(&mut self, key: &str) -> &mut Self {
        let comma = if self.as_bytes().ends_with(b"{") { "" } else { "," };
        self.raw(comma).raw("\"").raw(key).raw("\":")
    }

    /// For what is rare. Characters that a terminal would act on are escaped, as in a name.
    pub fn value(&mut self, value: &impl Serialize) -> &mut Self {
        self.escaped(&serde_json::to_string(value).unwrap_or_default())
    }

    #[inline(never)]
    fn escaped(&mut self, mut json: &str) -> &mut Self {
        while let Some((start, special)) = json.match_indices(|it: char| !matches!(it, ' '..='~')).next() {
            self.raw(&json[..start]).raw(Name::new(special).json().trim_matches('"'));
            json = &json[start + special.len()..];
        }
        self.raw(json)
    }
}

/// A part of a line, to be written again.
pub struct Fragment {
    bytes: [u8; STEP],
    length: usize,
}

impl Default for Fragment {
    fn default() -> Self {
        Self { bytes: [0; _], length: 0 }
    }
}

/// Each method writes the text `before`, and then a value.
pub struct Line<'a> {
    bytes: &'a mut [u8; LINE + STEP],
    length: usize,
}

impl Line<'_> {
    #[inline(always)]
    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.bytes[self.length % LINE..][..json.len()].copy_from_slice(json.as_bytes());
        self.length += json.len();
        self
    }

    #[inline(always)]
    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.bytes[self.length % LINE] = byte;
        self.length += 1;
        self
    }

    #[inline(always)]
    fn with(&mut self, before: &str, write: fn(u64, &mut Digits) -> usize, value: u64) -> &mut Self {
        self.raw(before);
        self.length += self.bytes[self.length % LINE..].first_chunk_mut().map_or(0, |out| write(value, out));
        self
    }

    #[inline(always)]
    pub fn number(&mut self, before: &str, value: impl Into<u64>) -> &mut Self {
        self.with(before, digits::integer, value.into())
    }

    /// As microseconds, which is the format's unit.
    #[inline(always)]
    pub fn micros(&mut self, before: &str, nanoseconds: u64) -> &mut Self {
        self.with(before, digits::thousandths, nanoseconds)
    }

    /// The microseconds from `origin` to `time`, which may be negative.
    #[inline(always)]
    pub fn offset(&mut self, before: &str, time: u64, origin: u64) -> &mut Self {
        self.raw(before).raw("-").length -= usize::from(time >= origin);
        self.micros("", time.abs_diff(origin))
    }

    #[inline(always)]
    pub fn sizes(&mut self, before: &str, [x, y, z]: [u32; 3]) -> &mut Self {
        self.raw(before).number("[", x).number(",", y).number(",", z).raw("]")
    }

    /// Returns what `write` adds, which must be no more than a step.
    #[inline(always)]
    pub fn keep(&mut self, write: impl FnOnce(&mut Self)) -> Fragment {
        let start = self.length;
        write(self);
        Fragment { bytes: std::array::from_fn(|index| self.bytes[start % LINE + index]), length: self.length - start }
    }

    #[inline(always)]
    pub fn repeat(&mut self, fragment: &Fragment) {
        self.bytes[self.length % LINE..][..STEP].copy_from_slice(&fragment.bytes);
        self.length += fragment.length;
    }

    /// Ends an object, each of whose members was written with a comma after it.
    #[inline(always)]
    pub fn close(&mut self) -> &mut Self {
        self.length -= usize::from(self.bytes[self.length.wrapping_sub(1) % LINE] == b',');
        self.raw("}")
    }

    /// Ends a chain of calls.
    #[inline(always)]
    pub fn end(&mut self) {}
}
