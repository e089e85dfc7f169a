//! The slot and the call page, which every call into a target goes through. `docs/internals.md` draws them.
//!
//! | Version | Change |
//! |---|---|
//! | 1 | The first |
//! | 2 | The same stub and layout. The process may have an agent, which [`Note::Agent`] points to |
//!
//! The version of a slot is raised in place before the next call through it.

/// The size of the slot. Every version keeps it, so that every rocinject picks the same place.
pub const SIZE: u64 = 512;
/// Where in the slot the address of the call page is. The stub's code comes before it.
pub const PAGE_ADDRESS_AT: u64 = 496;
pub const MAGIC_AT: u64 = 504;

pub const VERSION: u8 = 2;
/// Seven letters and the version. It ends the slot and starts the call page.
pub const MAGIC: u64 = magic(VERSION);

pub const fn magic(version: u8) -> u64 {
    u64::from_le_bytes([b'r', b'o', b'c', b'i', b'n', b'j', b'e', version])
}

/// The version in a magic number, or `None` if `word` is not one of ours.
pub fn version_of(word: u64) -> Option<u8> {
    let [.., version] = word.to_le_bytes();
    (version != 0 && word == magic(version)).then_some(version)
}

/// The index of each field of the call page, in 64-bit words.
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
    /// The signal that the stub raises when it is done, or 0.
    Signal = 11,
    /// Three words for a new thread, which outlives the mapping: its name and its signal mask.
    Thread = 12,
    /// The first of the [`Notes`].
    Notes = 15,
}

impl Word {
    pub const fn offset(self) -> u64 {
        self as u64 * 8
    }
}

/// What rocinject stores with each call: the call itself, and the state from before it.
pub type Notes = [u64; 8];

pub const WORDS: usize = Word::Notes as usize + size_of::<Notes>() / 8;

/// The index of each of the [`Notes`]. The last word is unused, and 0.
#[derive(Clone, Copy)]
pub enum Note {
    /// What the call is for. The numbers are those of [`purpose`].
    Purpose = 0,
    /// When it started, in nanoseconds of Unix time.
    Started = 1,
    /// When the process was attached, or 0.
    AttachedSince = 2,
    /// How many attaches had succeeded.
    Attaches = 3,
    /// The helper thread's id in the target's namespace, or 0.
    Helper = 4,
    /// A hash of the tools that were sent into the target, or 0.
    SentTools = 5,
    /// The address of the agent's state, once a call has gone through the agent, or 0.
    Agent = 6,
}

/// The values of [`Note::Purpose`]. Version 1 has the first four.
pub mod purpose {
    pub const ATTACH: u8 = 1;
    pub const DETACH: u8 = 2;
    pub const START_HELPER: u8 = 3;
    pub const SEND_TOOL: u8 = 4;
    pub const SEND_AGENT: u8 = 5;
    pub const LOAD_AGENT: u8 = 6;
    pub const DROP_AGENT: u8 = 7;
    pub const LOAD_THROUGH_SDK: u8 = 8;
    pub const SEND_RECORDER: u8 = 9;
    pub const START_RECORDER: u8 = 10;
}
