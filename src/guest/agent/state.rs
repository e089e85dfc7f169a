//! The agent's state, where rocinject can read it without a call.

#![allow(unsafe_code)]

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use rocinject_abi::agent::{Phase, StateWord, VERSION};
use rocinject_runtime::sys::process;

// SAFETY: nothing else has a name with this prefix.
#[unsafe(export_name = "rocinject_agent_board")]
static STATE: [AtomicU64; StateWord::COUNT] = [const { AtomicU64::new(0) }; _];

// SAFETY: nor this one.
#[unsafe(export_name = "rocinject_agent_version")]
static INTERFACE_VERSION: u64 = VERSION;

pub fn set(word: StateWord, value: u64) {
    STATE[word as usize].store(value, SeqCst);
}

pub fn read(word: StateWord) -> u64 {
    STATE[word as usize].load(SeqCst)
}

/// The phase is set last, so that the words which go with it are there.
pub fn enter(phase: Phase) {
    set(StateWord::Phase, phase as u64);
}

pub fn clear() {
    STATE.iter().for_each(|word| word.store(0, SeqCst));
}

/// False in a forked child, until it gets a call of its own.
pub fn is_owner() -> bool {
    read(StateWord::Owner) == process::id().into()
}
