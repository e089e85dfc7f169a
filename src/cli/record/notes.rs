//! Saying what a recording lacks, and what would help.

use rocinject_abi::ring::v2::{Counter, Status};
use rocinject_abi::ring::{Domain, Ending, Phase};
use rocinject_core::ring::Header;
use rocinject_profile::model::{Kinds, Warning};

use super::lease::Lease;
use super::ring_reader::{RingReader, kind_of};
use super::ring_size::RingSize;

/// These are part of the recording, and so are saved with it.
pub fn warnings(reader: &RingReader, status: &Status, lacks_end: bool) -> Vec<Warning> {
    let has_untimed_graphs = reader.counted(Counter::UntimedGraphs) > 0 && status.domains & Domain::Kernel.bit() != 0;
    let all = [
        (Warning::GraphsUntimed, has_untimed_graphs),
        (Warning::WindowCutShort, status.ending == Ending::Displaced),
        (Warning::EndMissing, lacks_end),
    ];
    all.into_iter().filter_map(|(warning, applies)| applies.then_some(warning)).collect()
}

pub fn of_losses(reader: &RingReader, ring: &RingSize) -> Vec<String> {
    let mut notes = Vec::new();
    if let count @ 1.. = reader.expired() {
        notes.push(format!("{count} events were dropped; the ring holds only the latest"));
    }
    if let count @ 1.. = reader.overwritten() {
        let advice = ring.advice(reader.layout.order());
        notes.push(format!("{count} events were dropped, since rocinject read too slowly; {advice}"));
    }
    notes
}

pub fn of_hip(header: &Header) -> Option<String> {
    let note = "it has a copy of HIP whose version is not known here, and that copy was not recorded";
    (header.unknown_copies > 0).then(|| note.into())
}

/// `recorded` is what the window has, which may be less than was asked for.
pub fn of_window(lease: &Lease, status: &Status, recorded: Kinds) -> Vec<String> {
    // A process has these only with the library that they trace.
    let optional = Domain::Decode.bit() | Domain::Jpeg.bit();
    let asked: Kinds = Domain::among(lease.request.domains & !optional).map(kind_of).collect();
    let lacking = asked.iter().filter(|&kind| !recorded.contains(kind));
    let mut notes: Vec<_> = lacking.map(|kind| format!("its recorder has no {} trace", kind.name())).collect();
    let was_ended = status.ending == Ending::Stopped || (lease.is_guest() && status.phase == Phase::Idle);
    if was_ended && !lease.is_stopping {
        notes.push("another rocinject ended the recording early".into());
    }
    notes
}
