//! Names. An event holds the position of its name in the text. Each part of the text is a ring, so that a marker
//! with a new text at each step cannot use it up.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocinject_abi::ring::v2::{Layout, Text};
use rocinject_abi::ring::{Event, LONGEST_NAME, digest, mix, text_words};

use crate::recording::Recording;

const COUNT_MASK: u64 = (1 << Text::SHIFT) - 1;
/// A name starts with its seal and its length.
const NAME_HEADER: usize = 2;
const OPEN_NAME_BYTES: usize = (Layout::OPEN_NAME_WORDS - NAME_HEADER) * 8;
const CUT: &[u8] = b"... (cut)";

fn head(recording: Recording, part: Text) -> &'static AtomicU64 {
    &recording.tables().text_heads[part as usize % 2].0
}

/// Whether the name at `position` will outlast the events that are given it now.
#[inline(always)]
pub fn is_fresh(recording: Recording, part: Text, position: u64) -> bool {
    let age = head(recording, part).load(Relaxed).wrapping_sub(position) & COUNT_MASK;
    position != 0 && position >> Text::SHIFT == part as u64 && age < recording.text(part).len() as u64 / 2
}

/// The position of `name`, which is added unless it was added lately.
pub fn intern(recording: Recording, part: Text, name: &[u8]) -> u64 {
    let kept = name.get(..LONGEST_NAME).unwrap_or(name);
    let digest = digest(name.len() as u64, kept);
    let recent = &recording.tables().recent_names;
    let recent = &recent[(digest as usize ^ part as usize) % recent.len()];
    let known = recent.load(Acquire);
    let has_seal = |cell: &AtomicU64| cell.load(Relaxed) == mix(known, digest);
    if is_fresh(recording, part, known) && word(recording, part, known).is_some_and(has_seal) {
        return known;
    }
    let first = head(recording, part).fetch_add((NAME_HEADER + kept.len().div_ceil(8)) as u64, Relaxed) + 1;
    let position = (part as u64) << Text::SHIFT | first & COUNT_MASK;
    write(recording, part, position, [mix(position, digest), name.len() as u64], kept);
    recent.store(position, Release);
    position
}

/// The name that goes with a 16-bit number, and a byte that is remembered with it. `learn` gives both.
#[inline(always)]
pub fn numbered<'a>(recording: Recording, number: u16, learn: impl FnOnce() -> (&'a [u8], u8)) -> (u64, u8) {
    const NAME_MASK: u64 = (1 << Event::NAME_BITS) - 1;
    let table = &recording.tables().numbered_names;
    let cell = &table[usize::from(number ^ number >> 12 << 8) % table.len()];
    let mut entry = cell.load(Acquire);
    if entry >> 48 != u64::from(number) || !is_fresh(recording, Text::Symbols, entry & NAME_MASK) {
        let (name, byte) = learn();
        entry = u64::from(number) << 48 | u64::from(byte) << Event::NAME_BITS | intern(recording, Text::Symbols, name);
        cell.store(entry, Release);
    }
    (entry & NAME_MASK, (entry >> Event::NAME_BITS) as u8)
}

/// Copies the name of the range in open slot number `slot` to where no newer name can push it out.
pub fn pin(recording: Recording, slot: usize, name: &[u8]) -> u64 {
    let mut shortened = [0; OPEN_NAME_BYTES];
    let name = match name.first_chunk::<{ OPEN_NAME_BYTES - CUT.len() }>() {
        Some(start) if name.len() > OPEN_NAME_BYTES => {
            shortened.iter_mut().zip(start.iter().chain(CUT)).for_each(|(to, from)| *to = *from);
            &shortened
        }
        _ => name,
    };
    let digest = digest(name.len() as u64, name);
    // Readers cache names by position, so the bits above the index differ with the name.
    let above_index = digest & COUNT_MASK & !(recording.text(Text::OpenRanges).len() as u64 - 1);
    let position = (Text::OpenRanges as u64) << Text::SHIFT | above_index | (slot * Layout::OPEN_NAME_WORDS) as u64;
    write(recording, Text::OpenRanges, position, [mix(position, digest), name.len() as u64], name);
    position
}

/// Adds a name that was pinned at `position` to the markers' names again.
pub fn unpin(recording: Recording, position: u64) -> u64 {
    let read = |offset| word(recording, Text::OpenRanges, position + offset).map_or(0, |cell| cell.load(Relaxed));
    let words: [_; OPEN_NAME_BYTES / 8] =
        core::array::from_fn(|index| read((NAME_HEADER + index) as u64).to_le_bytes());
    intern(recording, Text::Markers, words.as_flattened().get(..read(1) as usize).unwrap_or_default())
}

fn write(recording: Recording, part: Text, position: u64, header: [u64; NAME_HEADER], name: &[u8]) {
    for (value, at) in header.into_iter().chain(text_words(name)).zip(position..) {
        word(recording, part, at).inspect(|cell| cell.store(value, Relaxed));
    }
}

fn word(recording: Recording, part: Text, position: u64) -> Option<&'static AtomicU64> {
    let text = recording.text(part);
    text.get(position as usize & text.len().wrapping_sub(1))
}
