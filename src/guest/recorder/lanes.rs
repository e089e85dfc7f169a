//! Runs of slots, so that busy threads do not fight over the ring's head.
//!
//! Moving its cache line between cores can cost several times as much as the rest of an event. So a
//! thread that makes many calls takes several slots at once. What it has not used by the next turn of
//! the recorder's thread is filled with blanks.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use rocinject_abi::ring::{BLANK, Event, Field, LANES, LONGEST_RUN};

use crate::store::{Ring, field};

/// A run is at most this fraction of the events since the last turn, and so are the blanks.
const THRIFT: u64 = 16;

/// Threads that share one only slow each other. The alignment keeps the CPU from fetching its neighbour.
#[repr(align(128))]
struct Lane {
    /// The next position, above a byte that holds how many are left.
    run: AtomicU64,
    taken: AtomicU64,
}

static ALL: [Lane; LANES] = [const { Lane { run: AtomicU64::new(0), taken: AtomicU64::new(0) } }; LANES];

#[inline(always)]
pub fn push(ring: Ring, event: &Event) {
    let lane = &ALL[event.thread as usize % LANES];
    let run = lane.run.fetch_update(Relaxed, Relaxed, |run| (run & 0xff != 0).then(|| run + 0x100 - 1));
    ring.fill(run.map_or_else(|_| refill(ring, lane), |run| run >> 8), event.encode());
}

/// Returns the first position of a new run.
fn refill(ring: Ring, lane: &Lane) -> u64 {
    let taken = lane.taken.load(Relaxed);
    let length = (taken / THRIFT).clamp(1, LONGEST_RUN);
    lane.taken.store(taken + length, Relaxed);
    let first = ring.take(length);
    if length > 1 {
        blank(ring, lane.run.swap((first + 1) << 8 | (length - 1), Relaxed));
    }
    first
}

/// Ends every run. With no ring, they are an earlier recording's.
pub fn end_runs(ring: Option<Ring>) {
    for lane in ALL.iter().filter(|lane| lane.taken.load(Relaxed) | lane.run.load(Relaxed) != 0) {
        lane.taken.store(0, Relaxed);
        let run = lane.run.swap(0, Relaxed);
        ring.into_iter().for_each(|ring| blank(ring, run));
    }
}

fn blank(ring: Ring, run: u64) {
    if run & 0xff != 0 {
        field(Field::Blanks).fetch_add(run & 0xff, Relaxed);
        (run >> 8..).take(run as usize & 0xff).for_each(|position| ring.fill(position, BLANK));
    }
}
