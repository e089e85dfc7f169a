//! Reading the recorder's header, its names and its open events.

use crate::buffer::pages::Bytes;
use crate::error::{Error, Result};
use crate::memory::{Address, Source};
use crate::{bail, error};
use rocinject_abi::ring::{
    self as format, Event, Field, Flaw, HEADER_WORDS, LONGEST_NAME, MAGIC, NOWHERE, OPEN_SLOTS, Slot, Status,
};
use rocinject_abi::ring::{LoadMethod, TEXT_WORDS, VERSION};

const OPEN: u64 = HEADER_WORDS as u64 * 8;
const TEXT: u64 = OPEN + (OPEN_SLOTS * size_of::<Slot>()) as u64;

#[derive(Clone, Copy)]
pub struct Store<'m> {
    /// It must not be cached.
    pub memory: &'m dyn Source,
    pub at: Address,
}

/// What the recorder had written at one moment.
#[derive(Clone, Copy)]
pub struct Header {
    pub way: LoadMethod,
    /// `None` while it is being written.
    pub status: Option<Status>,
    words: [u64; Field::Request as usize],
}

impl Header {
    pub fn get(&self, field: Field) -> u64 {
        self.words.get(field as usize).copied().unwrap_or(0)
    }
}

pub(super) fn damaged(what: &str) -> Error {
    error!(RecorderDamaged, "something has overwritten its recorder: {}", what)
}

pub(super) fn gone() -> Error {
    error!(TargetExited, "the process has exited, or has run another program")
}

pub(super) fn slot(bytes: &[u8; size_of::<Slot>()]) -> Slot {
    let words = bytes.as_chunks().0;
    core::array::from_fn(|index| u64::from_le_bytes(words[index]))
}

impl Store<'_> {
    /// Fails unless the recorder is at work in the process whose inner PID is `owner`.
    pub fn header(&self, owner: u32) -> Result<Header> {
        let words: [u64; Field::Request as usize] = self.memory.words(self.at).map_err(|_| gone())?;
        let (magic, get) = (words[Field::Magic as usize], |field| words[field as usize]);
        if magic != MAGIC && magic << 8 == MAGIC << 8 {
            bail!(NewerFormat, "its recorder has format {}, and this rocinject knows {}", magic >> 56, VERSION);
        }
        if magic != MAGIC && magic != 0 {
            return Err(damaged("the magic number is wrong"));
        }
        match Flaw::of(get(Field::Flaw)) {
            Some(Flaw::SdkVersion) => bail!(SdkUnsupported, "its rocprofiler-sdk is not of a version 1"),
            Some(Flaw::SdkFunction) => bail!(SdkUnsupported, "its rocprofiler-sdk lacks what the recorder needs"),
            Some(Flaw::NoThread) => bail!(Limit, "its recorder could not start a thread"),
            None if magic == 0 || get(Field::Owner) != owner.into() => {
                bail!(RuntimeNotStarted, "it has the recorder, but has not started a GPU runtime of its own")
            }
            None => {}
        }
        let way = LoadMethod::of(get(Field::Method)).ok_or_else(|| damaged("the header is wrong"))?;
        let status = words[Field::Status as usize..].first_chunk().copied().and_then(Status::decode);
        Ok(Header { way, status, words })
    }

    /// The name at `position`, and whether it was cut. `None` if it has been overwritten.
    pub fn name(&self, position: u64) -> Option<(Bytes, bool)> {
        let mut start = [[0; 8]; 2];
        self.read_text(position, start.as_flattened_mut())?;
        let [seal, length] = start.map(u64::from_le_bytes);
        let mut name = Bytes::new();
        self.read_text(position.wrapping_add(2), name.extend_zeroed(length.min(LONGEST_NAME as u64) as usize).ok()?)?;
        let is_cut = length > name.len() as u64;
        (seal == format::mix(position, format::digest(length, &name))).then_some((name, is_cut))
    }

    fn read_text(&self, position: u64, buffer: &mut [u8]) -> Option<()> {
        let offset = position as usize % TEXT_WORDS * 8;
        let (first, wrapped) = buffer.split_at_mut(buffer.len().min(TEXT_WORDS * 8 - offset));
        let mut parts = [(offset, first), (0, wrapped)].into_iter().filter(|(_, part)| !part.is_empty());
        parts.try_for_each(|(offset, part)| self.memory.read(self.at + TEXT + offset as u64, part).ok())
    }

    /// Passes on what has begun and not ended. Each has its start for an end.
    pub fn each_open(&self, each: &mut dyn FnMut(Event)) -> Result<()> {
        let mut block = [[0; size_of::<Slot>()]; 1024];
        for offset in (OPEN..TEXT).step_by(size_of_val(&block)) {
            self.memory.read(self.at + offset, block.as_flattened_mut()).map_err(|_| gone())?;
            let taken = block.iter().map(slot).filter(|slot| slot[Event::KEY] != 0);
            let events = taken.filter_map(|slot| Event::decode(format::unseal(NOWHERE, slot)?));
            events.for_each(|event| each(Event { end: event.start, ..event }));
        }
        Ok(())
    }
}
