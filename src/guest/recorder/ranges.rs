//! ROCTx's marks and ranges, from whichever source.

use core::sync::atomic::Ordering::{Acquire, Relaxed};

use rocinject_abi::ring::v2::{Counter, Text, Total};
use rocinject_abi::ring::{Domain, Event, Shape, mix};

use crate::recording::Recording;
use crate::threads::{KEY_BIT, OpenSlot, Thread};
use crate::{clock, ring, text};

/// The calls of ROCTx. Its hook and the SDK number them alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Mark,
    Push,
    Pop,
    Start,
    Stop,
}

impl Call {
    pub const ALL: [Self; 5] = [Self::Mark, Self::Push, Self::Pop, Self::Start, Self::Stop];

    pub fn has_message(self) -> bool {
        matches!(self, Self::Mark | Self::Push | Self::Start)
    }
}

/// `library` tells apart the libraries that each count their ids from 1.
pub fn record(call: Call, message: &[u8], library: u64, id: u64) {
    let Some(recording) = Recording::current() else { return };
    let Some(thread) = Thread::current(recording) else { return };
    let is_wanted = recording.wants(Domain::Marker);
    let event = |shape: Shape| {
        let name = text::intern(recording, Text::Markers, message);
        Event { detail: [shape as u64, 0], ..Event::new(Domain::Marker, thread.id(), name, clock::now()) }
    };
    // Pushed ranges have the key 0.
    let key = mix(library, id) | 1;
    match call {
        Call::Mark if is_wanted => ring::push(recording, &event(Shape::Instant)),
        // The depth is kept even for a range that is not wanted, so that its pop ends no other.
        Call::Push => match thread.range_slots.get(thread.range_depth.replace(thread.range_depth.get() + 1)) {
            Some(slot) if is_wanted => slot.set(begin(recording, &event(Shape::Nested), message, 0)),
            None if is_wanted => recording.count(Counter::Dropped, 1),
            _ => {}
        },
        // With no push, the range began before the recording.
        Call::Pop => {
            if let Some(depth) = thread.range_depth.get().checked_sub(1) {
                thread.range_depth.set(depth);
                thread.range_slots.get(depth).inspect(|slot| end(recording, slot.take()));
            }
        }
        Call::Start if is_wanted => _ = begin(recording, &event(Shape::Free), message, key),
        Call::Stop => {
            let used = recording.host_open().iter().take(recording.total(Total::HostOpenUsed).load(Relaxed) as usize);
            let found = used.map(|cells| cells[Event::KEY].load(Acquire)).position(|found| found == key | KEY_BIT);
            found.inspect(|&index| end(recording, OpenSlot::at(index)));
        }
        Call::Mark | Call::Start => {}
    }
}

fn begin(recording: Recording, event: &Event, message: &[u8], key: u64) -> OpenSlot {
    let slot = OpenSlot::claim(recording);
    match slot.index().and_then(|index| Some((index, recording.tables().range_names.get(index)?))) {
        Some((index, whole_name)) => {
            whole_name.store(event.name, Relaxed);
            slot.show(recording, &Event { name: text::pin(recording, index, message), ..*event }, key);
        }
        None => recording.count(Counter::Dropped, 1),
    }
    slot
}

fn end(recording: Recording, slot: OpenSlot) {
    let whole_name = slot.index().and_then(|index| recording.tables().range_names.get(index));
    let Some((begun, whole_name)) = slot.event(recording).zip(whole_name) else { return };
    let end = clock::now().max(begun.start);
    let name = Some(whole_name.load(Relaxed)).filter(|&name| text::is_fresh(recording, Text::Markers, name));
    let name = name.unwrap_or_else(|| text::unpin(recording, begun.name));
    ring::push(recording, &Event { name, end, ..begun });
    slot.release(recording);
}
