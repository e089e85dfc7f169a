//! Holding back a graph's kernels until their names can be trusted.
//!
//! From 7.2, HIP can lose some names of a graph, and then pairs the rest with the times of other kernels. That shows
//! only as fewer records than packets. So the records wait here, and the recorder's thread moves them to the ring:
//! as they are once all have come, and otherwise with no kernel's name.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocinject_abi::ring::v2::{Counter, Text};
use rocinject_abi::ring::{Event, seal, unseal};
use rocinject_runtime::sys::time::MILLISECOND;

use crate::launches::Launch;
use crate::recording::Recording;
use crate::{header, ring, text};

pub const UNNAMED: &[u8] = b"(unnamed kernel of a graph)";
/// A batch's records come in one loop, so a launch that has had none for this long will have no more.
const QUIET: u64 = 30 * MILLISECOND;

/// A graph's kernel has no grid, so its launch's id is kept there.
pub fn stage(recording: Recording, event: &Event, launch_id: u64) {
    let tables = recording.tables();
    let has_room = |added: u64| added.wrapping_sub(tables.staged_removed.0.load(Acquire)) < tables.staged.len() as u64;
    match tables.staged_added.0.fetch_update(Relaxed, Relaxed, |added| has_room(added).then_some(added + 1)) {
        Ok(position) => {
            let words = Event { detail: [launch_id, 0], ..*event }.encode();
            header::put(&tables.staged[position as usize % tables.staged.len()], seal(position, words));
            recording.count(Counter::Staged, 1);
        }
        Err(_) => ring::push_alone(recording, event),
    }
}

pub fn is_any_staged(recording: Recording) -> bool {
    recording.tables().staged_added.0.load(Relaxed) != recording.tables().staged_removed.0.load(Relaxed)
}

#[derive(Default)]
pub struct Publisher {
    /// The launch that is short of records, by how many, and since when.
    waiting: (u64, u64),
    since: u64,
}

impl Publisher {
    pub fn publish(&mut self, recording: Recording, now: u64) {
        let tables = recording.tables();
        for position in tables.staged_removed.0.load(Relaxed)..tables.staged_added.0.load(Relaxed) {
            let slot = header::load(&tables.staged[position as usize % tables.staged.len()]);
            let Some(event) = unseal(position, slot).and_then(Event::decode) else { return };
            let Some(name) = self.name(recording, &event, now) else { return };
            ring::push_alone(recording, &Event { name, detail: [0; 2], ..event });
            recording.count(Counter::Published, 1);
            tables.staged_removed.0.store(position + 1, Release);
        }
    }

    /// `None` if it is too early to tell.
    fn name(&mut self, recording: Recording, event: &Event, now: u64) -> Option<u64> {
        let id = event.detail[0];
        let is_short = |launch: &Launch| launch.progress().is_batch() && !launch.progress().is_complete();
        let Some(launch) = Launch::find(recording, id).filter(is_short) else { return Some(event.name) };
        let state = (id, launch.progress().missing());
        if self.waiting != state {
            (self.waiting, self.since) = (state, now);
        }
        (now.saturating_sub(self.since) >= QUIET).then(|| {
            // A launch that has not returned is blocked, and its count is not known yet.
            if launch.progress().has_returned() {
                launch.give_up();
            }
            text::intern(recording, Text::Symbols, UNNAMED)
        })
    }
}
