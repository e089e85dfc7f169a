//! The exported variable that holds the header and the seats. A reader writes to it, so nothing here is trusted.

#![allow(unsafe_code)]

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use rocinject_abi::ring::Slot;
use rocinject_abi::ring::v2::{Field, HEADER_WORDS, MAGIC, SEAT_WORDS, SEATS, Seat};

pub type Cells = [AtomicU64; 8];

#[repr(C, align(64))]
pub struct Header {
    fields: [AtomicU64; HEADER_WORDS],
    seats: [[Cells; SEAT_WORDS / 8]; SEATS],
}

#[unsafe(export_name = "rocinject_ring")]
// SAFETY: zero is a valid atomic integer.
pub static HEADER: Header = unsafe { core::mem::zeroed() };

pub fn get(field: Field) -> u64 {
    HEADER.fields[field as usize].load(Acquire)
}

pub fn set(field: Field, value: u64) {
    HEADER.fields[field as usize].store(value, Release);
}

pub fn mark_valid() {
    set(Field::Magic, MAGIC);
}

/// The slot of seat number `seat` that holds `word`.
pub fn seat_slot(seat: usize, word: Seat) -> &'static Cells {
    &HEADER.seats[seat % SEATS][word as usize / 8]
}

pub fn seat_word(seat: usize, word: Seat) -> u64 {
    seat_slot(seat, word)[word as usize % 8].load(Acquire)
}

/// For a forked child, in which the parent's readers have no place.
pub fn free_seats() {
    clear(HEADER.seats.as_flattened().as_flattened());
}

/// Writes only to words that are not 0 already, so that untouched pages take no memory.
pub fn clear(words: &[AtomicU64]) {
    words.iter().filter(|word| word.load(Acquire) != 0).for_each(|word| word.store(0, Release));
}

#[inline(always)]
pub fn load(cells: &Cells) -> Slot {
    core::array::from_fn(|index| cells[index].load(Acquire))
}

#[inline(always)]
pub fn put(cells: &Cells, slot: Slot) {
    for (index, cell) in cells.iter().enumerate() {
        cell.store(slot[index], Release);
    }
}
