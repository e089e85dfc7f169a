//! Work that has been handed to a GPU and not yet reported. Launches take the GPU's open slots in turn.
//!
//! A slot keeps its event after it is closed, so that a launch's later records still find their thread and time.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use rocinject_abi::ring::v2::{Counter, Total};
use rocinject_abi::ring::{Event, NOWHERE, seal};
use rocinject_runtime::sys::time::SECOND;

use crate::header::{self, Cells};
use crate::recording::Recording;
use crate::streams::Stream;
use crate::threads::KEY_BIT;

/// Set in the ids that we choose. Other tools count theirs from 1.
pub const OUR_ID: u64 = 1 << 62;
/// Work that later work on its stream has overtaken gets this long for its record, from its launch.
const GRACE: u64 = 2 * SECOND;

/// How far the reports of a launch have come. It is one word, since any thread may add to it.
#[derive(Clone, Copy)]
pub struct Progress(u64);

impl Progress {
    const COUNT_MASK: u64 = (1 << 24) - 1;
    const EXPECTED_SHIFT: u32 = 24;
    const STREAM_SHIFT: u32 = 48;
    const IS_BATCH: u64 = 1 << 63;

    fn received(self) -> u64 {
        self.0 & Self::COUNT_MASK
    }

    pub fn is_untouched(self) -> bool {
        self.received() == 0
    }

    /// It is 0 until the launching call returns.
    fn expected(self) -> u64 {
        self.0 >> Self::EXPECTED_SHIFT & Self::COUNT_MASK
    }

    pub fn has_returned(self) -> bool {
        self.expected() != 0
    }

    pub fn is_complete(self) -> bool {
        self.has_returned() && self.missing() == 0
    }

    pub fn missing(self) -> u64 {
        self.expected().saturating_sub(self.received())
    }

    /// Whether one command of HIP's reports all of a graph's kernels. See `graphs`.
    pub fn is_batch(self) -> bool {
        self.0 & Self::IS_BATCH != 0
    }

    fn stream(self) -> Option<usize> {
        ((self.0 & !Self::IS_BATCH) >> Self::STREAM_SHIFT).checked_sub(1).map(|index| index as usize)
    }
}

#[derive(Clone, Copy)]
pub struct Launch {
    recording: Recording,
    cells: &'static Cells,
    id: &'static AtomicU64,
    progress: &'static AtomicU64,
}

impl Launch {
    /// Takes the next slot, and returns the launch's id: `given`, if another tool or the SDK has chosen one.
    pub fn reserve(recording: Recording, given: Option<u64>) -> Option<u64> {
        let number = recording.total(Total::GpuOpenNext).fetch_add(1, Relaxed);
        let launch = Self::at(recording, number)?;
        // In a hang the oldest matter most, so they are not pushed out.
        if launch.cells[Event::KEY].compare_exchange(0, number | KEY_BIT, Acquire, Relaxed).is_err() {
            recording.count(Counter::Untracked, 1);
            return None;
        }
        let id = given.unwrap_or(number | OUR_ID);
        launch.progress.store(0, Relaxed);
        launch.id.store(id, Release);
        if id & OUR_ID == 0 {
            alias(recording, id).store(number, Release);
        }
        Some(id)
    }

    pub fn find(recording: Recording, id: u64) -> Option<Self> {
        let number = if id & OUR_ID == 0 { alias(recording, id).load(Acquire) } else { id };
        Self::at(recording, number).filter(|launch| id != 0 && launch.id.load(Acquire) == id)
    }

    fn at(recording: Recording, number: u64) -> Option<Self> {
        let index = number as usize & recording.gpu_open().len().wrapping_sub(1);
        let [id, progress] = recording.tables().launches.get(index)?;
        Some(Self { recording, cells: recording.gpu_open().get(index)?, id, progress })
    }

    /// Shows it as open. This must come before the work can be reported.
    pub fn show(self, event: &Event) {
        header::put(self.cells, seal(NOWHERE, Event { end: self.key(), ..*event }.encode()));
    }

    pub fn event(self) -> Option<Event> {
        let [words @ .., _] = header::load(self.cells);
        Event::decode(words)
    }

    pub fn set_stream(self, stream: Stream) {
        self.progress.fetch_or((stream.index as u64 + 1) << Progress::STREAM_SHIFT, Relaxed);
    }

    pub fn stream(self) -> Option<Stream> {
        self.progress().stream().map(|index| Stream::at(self.recording, index))
    }

    pub fn set_batch(self, is_batch: bool) {
        if is_batch {
            self.progress.fetch_or(Progress::IS_BATCH, Relaxed);
        } else {
            self.progress.fetch_and(!Progress::IS_BATCH, Relaxed);
        }
    }

    pub fn progress(self) -> Progress {
        Progress(self.progress.load(Acquire))
    }

    /// Says how many records the launch is to have, which is at least one.
    pub fn expect(self, records: u64) {
        self.advance(records.clamp(1, Progress::COUNT_MASK) << Progress::EXPECTED_SHIFT);
    }

    /// Counts a record.
    pub fn receive(self) {
        self.advance(1);
    }

    fn advance(self, step: u64) {
        if Progress(self.progress.fetch_add(step, AcqRel).wrapping_add(step)).is_complete() {
            self.close();
        }
    }

    /// Returns whether it was open.
    pub fn close(self) -> bool {
        self.cells[Event::KEY].swap(0, Release) != 0
    }

    /// Closes it, and counts the records that did not come.
    pub fn give_up(self) {
        if self.close() {
            self.recording.count(Counter::Unreported, self.progress().missing());
        }
    }

    fn key(self) -> u64 {
        self.cells[Event::KEY].load(Acquire)
    }
}

fn alias(recording: Recording, id: u64) -> &'static AtomicU64 {
    let aliases = &recording.tables().aliases;
    &aliases[id as usize % aliases.len()]
}

/// Those that are open and whose launching call has returned.
fn each_open(recording: Recording) -> impl Iterator<Item = (Launch, Event)> {
    let [oldest, next] = [Total::GpuOpenOldest, Total::GpuOpenNext].map(|total| recording.total(total).load(Relaxed));
    let launches =
        (oldest..next).take(recording.gpu_open().len()).filter_map(move |number| Launch::at(recording, number));
    let open = launches.filter(|launch| launch.key() != 0 && launch.progress().has_returned());
    open.filter_map(|launch| Some((launch, launch.event()?)))
}

/// Whether any work of these domains that was launched in `window` has yet to be reported.
pub fn is_any_open(recording: Recording, domains: u64, window: Range<u64>) -> bool {
    each_open(recording).any(|(_, event)| domains & event.domain.bit() != 0 && window.contains(&event.launched))
}

/// Gives up on work that HIP has passed over.
pub fn sweep(recording: Recording, now: u64) {
    for (launch, event) in each_open(recording) {
        let is_overtaken = launch.stream().is_some_and(|stream| stream.last_reported() > event.launched);
        if is_overtaken && now.saturating_sub(event.launched) > GRACE {
            launch.give_up();
        }
    }
}

/// Moves the mark of the oldest open slot, no further than `limit`, and returns the limit for the next call.
/// A launch with a newer number may not have claimed its slot yet.
pub fn advance_oldest(recording: Recording, limit: u64) -> u64 {
    let oldest = recording.total(Total::GpuOpenOldest);
    let is_open = |&number: &u64| Launch::at(recording, number).is_some_and(|launch| launch.key() == number | KEY_BIT);
    let first = oldest.load(Relaxed);
    oldest.store((first..limit).find(is_open).unwrap_or(limit.max(first)), Relaxed);
    recording.total(Total::GpuOpenNext).load(Relaxed)
}
