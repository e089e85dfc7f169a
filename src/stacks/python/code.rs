//! Naming frames: the function, the file and the line of a place in a code object.

use std::collections::hash_map::Entry;

use rocinject_core::memory::{Address, Source};
use rocinject_core::sys::vm::Range;
use rocinject_profile::model::{Frame, Map, Name};

use super::chain::{Chain, Place};
use super::{Layout, Runtime, lines};
use crate::memory::{Memory, field, read_array, read_vec, word};

/// Of a longer name or path, this many characters are kept.
const MAX_TEXT: u64 = 1024;
/// That of a module with a million lines is smaller.
const MAX_LINE_TABLE: u64 = 16 << 20;
/// How many places are remembered.
const MAX_KNOWN: usize = 4096;
/// How many of the innermost frames have their names compared again, wherever their code came from.
const CHECKED_FRAMES: usize = 4;

/// The bytes from which a frame was named. While they are unchanged, its code object has not been replaced.
#[derive(Default)]
struct Evidence {
    ranges: Vec<Range>,
    bytes: Vec<u8>,
}

impl Evidence {
    fn add(&mut self, at: Address, bytes: &[u8]) {
        self.ranges.push(Range { start: at.0, len: bytes.len() });
        self.bytes.extend_from_slice(bytes);
    }

    fn extend(&mut self, other: &Self) {
        self.ranges.extend_from_slice(&other.ranges);
        self.bytes.extend_from_slice(&other.bytes);
    }
}

struct Known {
    frame: Frame,
    /// The code object's first line, its sizes, and the addresses of its names and tables.
    header: Evidence,
    texts: Evidence,
}

/// Names the frames of one process, and remembers them.
#[derive(Default)]
pub struct FrameNames {
    known: Map<Place, Known>,
}

impl FrameNames {
    /// Appends the frames, the innermost first. Fails if one has no code object, as when that has just been freed.
    pub fn append(
        &mut self,
        runtime: &Runtime,
        memory: &dyn Memory,
        chain: &Chain,
        frames: &mut Vec<Frame>,
    ) -> Option<()> {
        if self.known.len() > MAX_KNOWN || !self.is_current(memory, chain) {
            self.known.clear();
        }
        for link in chain.0.iter().rev() {
            let Known { frame, .. } = match self.known.entry(link.place) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(read_frame(runtime, memory, link.place)?),
            };
            // From 3.13, the interpreter puts a frame of its own between `__init__` and its caller.
            if frame.file.as_str() != "__init__" {
                frames.push(frame.clone());
            }
        }
        Some(())
    }

    /// A program that compiles code as it runs gets new code objects at the addresses of old ones.
    fn is_current(&self, memory: &dyn Memory, chain: &Chain) -> bool {
        let mut all = Evidence::default();
        for (depth, link) in chain.0.iter().rev().enumerate() {
            let Some(known) = self.known.get(&link.place) else { continue };
            all.extend(&known.header);
            // Even the names of such code can be at the old addresses. Reading every name would triple the cost.
            if depth < CHECKED_FRAMES || known.frame.file.as_str().starts_with('<') {
                all.extend(&known.texts);
            }
        }
        let mut now = vec![0; all.bytes.len()];
        memory.gather(&all.ranges, &mut now).is_ok() && now == all.bytes
    }
}

fn read_frame(runtime: &Runtime, memory: &dyn Source, place: Place) -> Option<Known> {
    let layout = &runtime.layout;
    let code = Address(place.code);
    // The line table is the last of the fields that we need.
    let header = read_vec(memory, code, layout.code_lines + 8)?;
    let pointer = |offset| word(&header, offset).map(Address);
    pointer(layout.object_type).filter(|&kind| kind == runtime.code_type)?;

    let (mut fields, mut texts) = (Evidence::default(), Evidence::default());
    // The reference count, which changes, comes before these fields.
    fields.add(code + layout.code_first_line as u64, header.get(layout.code_first_line..)?);
    let function = read_text(layout, memory, pointer(layout.code_name)?, &mut texts)?;
    let file = read_text(layout, memory, pointer(layout.code_file)?, &mut texts)?;

    let first_line = i32::from_le_bytes(field(&header, layout.code_first_line)?);
    let table = read_line_table(layout, memory, pointer(layout.code_lines)?)?;
    let line = lines::line_at(layout.minor, &table, first_line, bytecode_offset(layout, memory, place)?);
    let frame = Frame { function, file, line: line.unwrap_or(0) };
    Some(Known { frame, header: fields, texts })
}

/// In bytes. It is negative before the first instruction.
fn bytecode_offset(layout: &Layout, memory: &dyn Source, place: Place) -> Option<i64> {
    let code = Address(place.code);
    let start = match (layout.code_instructions, layout.code_copies) {
        (None, _) if layout.minor == 9 => return Some(place.instruction as i64),
        (None, _) => return Some(place.instruction as i64 * 2),
        (Some(_), Some(copies)) if place.copy != 0 => {
            // The array starts with its length.
            let array = memory.pointer(code + copies as u64).ok()?;
            memory.pointer(array + 8 + 8 * u64::from(place.copy)).ok()?
        }
        (Some(instructions), _) => code + instructions as u64,
    };
    Some(place.instruction.wrapping_sub(start.0) as i64)
}

fn read_line_table(layout: &Layout, memory: &dyn Source, table: Address) -> Option<Vec<u8>> {
    let length = u64::from_le_bytes(read_array(memory, table + layout.bytes_length as u64)?);
    read_vec(memory, table + layout.bytes_data as u64, (length <= MAX_LINE_TABLE).then_some(length as usize)?)
}

fn read_text(layout: &Layout, memory: &dyn Source, text: Address, evidence: &mut Evidence) -> Option<Name> {
    let header = read_vec(memory, text, layout.ascii_data)?;
    let length = word(&header, layout.text_length)?.min(MAX_TEXT) as usize;
    let state = u32::from_le_bytes(field(&header, layout.text_state)?) >> layout.text_kind_bit;
    let width = Some(state as usize & 7).filter(|width| matches!(width, 1 | 2 | 4))?;
    let (is_compact, is_ascii) = (state & 8 != 0, state & 16 != 0);
    let data = match (is_compact, is_ascii) {
        (true, true) => text + layout.ascii_data as u64,
        (true, false) => text + layout.wide_data as u64,
        // An instance of a subclass of `str` has its characters elsewhere.
        (false, _) => memory.pointer(text + layout.wide_data as u64).ok()?,
    };
    // With the terminator, so that the evidence does not also fit a longer text.
    let bytes = read_vec(memory, data, (length + 1) * width)?;
    evidence.add(data, &bytes);
    let character = |unit: &[u8]| {
        let number = unit.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(Name::new(&bytes.chunks(width).take(length).map(character).collect::<String>()))
}
