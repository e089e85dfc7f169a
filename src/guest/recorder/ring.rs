//! Adding events to the ring. Nothing here locks, allocates, makes a system call or waits for a reader.
//!
//! Moving the head's cache line between cores can cost several times as much as the rest of an event. So a thread
//! that makes many events takes a run of slots at once, and keeps it in its lane. What it has not used by the next
//! turn of the recorder's thread is filled with blanks.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use rocinject_abi::ring::v2::{Counter, Total};
use rocinject_abi::ring::{BLANK, Event, LANES, LONGEST_RUN, Words, seal};

use crate::header::{self, Cells};
use crate::os;
use crate::recording::Recording;

/// A run is at most one part in this many of the lane's events since the last turn, and so are the blanks.
const EVENTS_FOR_EACH_SPARE: u64 = 16;

/// Threads that share one only slow each other. The alignment keeps the CPU from fetching its neighbour.
#[repr(align(128))]
struct Lane {
    /// The next position, above a byte that holds how many are left.
    run: AtomicU64,
    taken: AtomicU64,
}

static ALL: [Lane; LANES] = [const { Lane { run: AtomicU64::new(0), taken: AtomicU64::new(0) } }; LANES];

/// For an event of the calling thread.
#[inline(always)]
pub fn push(recording: Recording, event: &Event) {
    let lane = &ALL[event.thread as usize % LANES];
    let run = lane.run.fetch_update(Relaxed, Relaxed, |run| (run & 0xff != 0).then(|| run + 0x100 - 1));
    fill(recording, run.map_or_else(|_| refill(recording, lane), |run| run >> 8), event.encode());
}

/// For the GPU's events, which come from any thread.
pub fn push_alone(recording: Recording, event: &Event) {
    fill(recording, take(recording, 1), event.encode());
}

/// Returns the first position of a new run.
#[inline(never)]
fn refill(recording: Recording, lane: &Lane) -> u64 {
    let taken = lane.taken.load(Relaxed);
    let length = (taken / EVENTS_FOR_EACH_SPARE).clamp(1, LONGEST_RUN);
    lane.taken.store(taken + length, Relaxed);
    let first = take(recording, length);
    if length > 1 {
        blank(recording, lane.run.swap((first + 1) << 8 | (length - 1), Relaxed));
    }
    first
}

/// Ends every run. With no recording, they are an earlier one's.
pub fn end_runs(recording: Option<Recording>) {
    for lane in ALL.iter().filter(|lane| lane.taken.load(Relaxed) | lane.run.load(Relaxed) != 0) {
        lane.taken.store(0, Relaxed);
        let run = lane.run.swap(0, Relaxed);
        if let Some(recording) = recording {
            blank(recording, run);
        }
    }
}

/// A position that divides the events before this call from those after it.
pub fn boundary(recording: Recording) -> u64 {
    let head = recording.total(Total::Head).load(Relaxed);
    end_runs(Some(recording));
    head
}

fn blank(recording: Recording, run: u64) {
    if run & 0xff != 0 {
        recording.count(Counter::Blanks, run & 0xff);
        // If the ring has come round since, newer events have those slots.
        let is_ours =
            |position: &u64| recording.total(Total::Head).load(Relaxed) <= position + recording.ring().len() as u64;
        (run >> 8..).take(run as usize & 0xff).filter(is_ours).for_each(|position| fill(recording, position, BLANK));
    }
}

/// The first of `count` positions. A full ring loses its oldest events, which a reader can tell from the head.
#[inline(always)]
fn take(recording: Recording, count: u64) -> u64 {
    let first = recording.total(Total::Head).fetch_add(count, Relaxed);
    // The ring is larger than the cache, and the locked instruction after each event would wait for its miss.
    (first + 1..first + count).filter_map(|position| slot(recording, position)).for_each(os::prefetch);
    first
}

#[inline(always)]
fn fill(recording: Recording, position: u64, words: Words) {
    if let Some(cells) = slot(recording, position) {
        header::put(cells, seal(position, words));
    }
}

#[inline(always)]
fn slot(recording: Recording, position: u64) -> Option<&'static Cells> {
    let ring = recording.ring();
    ring.get(position as usize & ring.len().wrapping_sub(1))
}
