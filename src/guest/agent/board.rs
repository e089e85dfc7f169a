//! The agent's state, where rocinject can read it without a call.

#![allow(unsafe_code)]

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use rocinject_abi::agent::{Phase, Post};

// SAFETY: nothing else has a name with this prefix.
#[unsafe(export_name = "rocinject_agent_board")]
static BOARD: [AtomicU64; Post::COUNT] = [const { AtomicU64::new(0) }; _];

pub fn post(word: Post, value: u64) {
    BOARD[word as usize].store(value, SeqCst);
}

pub fn read(word: Post) -> u64 {
    BOARD[word as usize].load(SeqCst)
}

/// The phase is posted last, so that the words which go with it are there.
pub fn enter(phase: Phase) {
    post(Post::Phase, phase as u64);
}

pub fn clear() {
    BOARD.iter().for_each(|word| word.store(0, SeqCst));
}
