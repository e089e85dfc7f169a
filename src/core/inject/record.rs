//! The record: one page that stays in the target, and says what was last done to it.
//!
//! It is also how a call is requested. One write fills it in and sets `Running`, the stub acts
//! only on seeing that, and the stub itself stores the result. So the record is true at every
//! instant, whenever we die.

use crate::bail;
use crate::error::Result;
use crate::memory::Address;

const FAMILY: u64 = u64::from_le_bytes(*b"rocinje\0");
const VERSION: u8 = 2;
/// Seven letters and the format version. It starts the record and ends the stub's slot.
pub const MAGIC: u64 = FAMILY | (VERSION as u64) << 56;
/// Version 1 has the same stub and record, but a process in which it is spoken has no agent.
pub(super) const FIRST_MAGIC: u64 = FAMILY | 1 << 56;

/// What the layer above keeps in the record.
pub type Notes = [u64; 8];

/// The index of each field, in 64-bit words.
#[derive(Clone, Copy)]
pub enum Word {
    Magic = 0,
    /// The PID in the target's own namespace, which a forked child's copy will not match.
    Owner = 1,
    /// The address of the running call's mapping, or 0.
    Running = 2,
    Result = 3,
    Function = 4,
    /// Four words.
    Arguments = 5,
    ErrnoLocation = 9,
    Stack = 10,
    /// What the stub raises when it is done, or 0.
    Signal = 11,
    /// Three words for a new thread, which outlives the mapping: its name and its signal mask.
    Thread = 12,
    Notes = 15,
}

pub const WORDS: usize = Word::Notes as usize + size_of::<Notes>() / 8;

impl Word {
    pub const fn offset(self) -> u64 {
        self as u64 * 8
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Record([u64; WORDS]);

/// Whether `word` is a magic number of ours. That of a version that we do not know is an error.
pub fn is_magic(word: u64) -> Result<bool> {
    let is_known = word == MAGIC || word == FIRST_MAGIC;
    if !is_known && word << 8 == FAMILY << 8 {
        bail!(NewerFormat, "it holds a record of format {}, and this rocinject knows up to {}", word >> 56, VERSION);
    }
    Ok(is_known)
}

impl Record {
    /// `None` if the words are not a record of the process with the inner PID `owner`.
    pub fn decode(words: [u64; WORDS], owner: u32) -> Result<Option<Self>> {
        let record = Self(words);
        Ok((is_magic(record.get(Word::Magic))? && record.get(Word::Owner) == owner.into()).then_some(record))
    }

    /// A request to the stub that has just made the mapping at `mapping`.
    pub(super) fn request(magic: u64, owner: u32, mapping: Address, notes: &Notes) -> Self {
        let mut record = Self::default();
        record.set(Word::Magic, &[magic]);
        record.set(Word::Owner, &[owner.into()]);
        record.set(Word::Running, &[mapping.0]);
        record.set(Word::Notes, notes);
        record
    }

    fn get(&self, word: Word) -> u64 {
        self.0[word as usize]
    }

    pub(super) fn set(&mut self, first: Word, values: &[u64]) {
        self.0[first as usize..][..values.len()].copy_from_slice(values);
    }

    pub(super) fn encode(&self) -> [[u8; 8]; WORDS] {
        self.0.map(u64::to_ne_bytes)
    }

    /// What the last call returned, or `None` while it runs.
    pub fn result(&self) -> Option<i32> {
        (self.get(Word::Running) == 0).then(|| self.get(Word::Result) as i32)
    }

    pub fn notes(&self) -> Notes {
        self.0.last_chunk().copied().unwrap_or_default()
    }
}
