//! The call page: one page that stays in the target, and says what was last done to it.
//!
//! It is also how a call is requested. One write fills it in and sets `Running`, the stub acts
//! only on seeing that, and the stub itself stores the result. So the call page is true at every
//! instant, whenever we die.

use rocinject_abi::slot::{self, MAGIC, Notes, VERSION, WORDS, Word};

use crate::bail;
use crate::error::Result;
use crate::memory::Address;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct CallPage([u64; WORDS]);

/// Whether `word` is a magic number of ours. That of a version that we do not know is an error.
pub fn is_magic(word: u64) -> Result<bool> {
    match slot::version_of(word) {
        Some(newer) if newer > VERSION => {
            bail!(NewerFormat, "it holds a call page of format {newer}, and this rocinject knows up to {VERSION}")
        }
        version => Ok(version.is_some()),
    }
}

impl CallPage {
    /// `None` if the words are not a call page of the process with the inner PID `owner`.
    pub fn decode(words: [u64; WORDS], owner: u32) -> Result<Option<Self>> {
        let page = Self(words);
        Ok((is_magic(page.get(Word::Magic))? && page.get(Word::Owner) == owner.into()).then_some(page))
    }

    /// A request to the stub that has just made the mapping at `mapping`.
    pub(super) fn request(owner: u32, mapping: Address, notes: &Notes) -> Self {
        let mut page = Self::default();
        page.set(Word::Magic, &[MAGIC]);
        page.set(Word::Owner, &[owner.into()]);
        page.set(Word::Running, &[mapping.0]);
        page.set(Word::Notes, notes);
        page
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
