//! HIP's record of a command that has ended. It comes on a thread that synchronises, or on one of the runtime's.

#![allow(unsafe_code)]

use core::ffi::c_int;

use rocinject_abi::ring::v2::{Counter, Text};
use rocinject_abi::ring::{Domain, Event, flag};
use rocinject_runtime::sys::time::MILLISECOND;

use super::context::{COPY, Context, KERNEL, WORK};
use super::gpus;
use crate::launches::{Launch, OUR_ID};
use crate::{graphs, os, ring, text};

const SINGLE_KERNEL: u32 = 0x11f0;
const GRAPH_KERNEL: u32 = 0x11f1;
/// The GPU's clock is only matched to the host's, so work may seem to start a little before its launch.
const CLOCK_ERROR: u64 = 100 * MILLISECOND;

/// The same from 5.7 to 7.15.
#[derive(Clone, Copy)]
#[repr(C)]
struct Record {
    domain: u32,
    kind: u32,
    operation: u32,
    id: u64,
    start: u64,
    end: u64,
    node: u32,
    stream: u64,
    name_or_bytes: u64,
}

/// # Safety
/// `address` must be that of a record that HIP is giving to the hook.
pub unsafe fn take(context: &Context, operation: u32, address: usize) -> c_int {
    // SAFETY: passed on to the caller.
    let record = unsafe { &*(address as *const Record) };
    // Work that was timed only for us is not the other tool's, unless it wants such work now.
    let is_theirs = record.id != 0 && record.id & OUR_ID == 0;
    if is_theirs || context.other_tool_wants(operation) || context.other_tool_wants(KERNEL) {
        let theirs = Record { id: if is_theirs { record.id } else { 0 }, ..*record };
        // SAFETY: it is HIP's record, with the id that it would have had without us.
        unsafe { context.site.pass_on(WORK, operation, (&raw const theirs).expose_provenance()) };
    }
    match (operation, record.kind) {
        (KERNEL, SINGLE_KERNEL | GRAPH_KERNEL) => {
            // SAFETY: a kernel's record has a name, which lasts at least for this call.
            let name = unsafe { os::text(record.name_or_bytes) }.filter(|name| !name.is_empty());
            add(context, record, Domain::Kernel, name.unwrap_or(graphs::UNNAMED));
        }
        (COPY, kind) => add(context, record, Domain::Copy, copy_name(kind)),
        // Markers and stream waits come unasked.
        _ => {}
    }
    0
}

fn add(context: &Context, record: &Record, domain: Domain, name: &[u8]) {
    let recording = context.recording;
    let launch = Launch::find(recording, record.id);
    let begun = launch.and_then(Launch::event);
    if !(recording.wants(domain) || launch.is_some() && recording.awaits(domain.bit())) {
        // A graph's copy is one of its records, even if copies are not wanted.
        launch.inspect(|launch| launch.receive());
        return;
    }
    let is_in_graph = record.kind == GRAPH_KERNEL || begun.is_some_and(|begun| begun.flags & flag::GRAPH != 0);
    let is_first = launch.is_some_and(|launch| launch.progress().is_untouched());
    let given = begun.filter(|begun| begun.domain == domain && !is_in_graph).map(|begun| begun.detail);
    let detail = match (domain, record.name_or_bytes) {
        (Domain::Kernel, _) => given.unwrap_or_default(),
        // The record of a copy to or from pinned memory lacks its size.
        (_, 0) => given.filter(|_| is_first).unwrap_or_default(),
        (_, bytes) => [bytes, 0],
    };
    let event = Event {
        domain,
        flags: if is_in_graph { flag::IN_GRAPH } else { 0 },
        thread: begun.map_or(0, |begun| begun.thread),
        gpu: gpus::index_of(record.node),
        queue: record.stream as u32 & 0x7f_ffff,
        name: text::intern(recording, Text::Symbols, name),
        start: record.start,
        end: record.end,
        launched: begun.map_or(0, |begun| begun.launched),
        detail,
    };
    if event.start == 0 || event.end < event.start || event.start + CLOCK_ERROR < event.launched {
        recording.count(Counter::BadTimes, 1);
    } else if domain == Domain::Kernel && launch.is_some_and(|launch| launch.progress().is_batch()) {
        graphs::stage(recording, &event, record.id);
    } else {
        ring::push_alone(recording, &event);
    }
    if let Some(launch) = launch {
        launch.stream().inspect(|stream| stream.note_record(&event, !is_in_graph));
        launch.receive();
    }
}

/// These are the SDK's names, so that a copy has one name whatever the source.
fn copy_name(kind: u32) -> &'static [u8] {
    match kind {
        0x11f3 | 0x1201 => b"MEMORY_COPY_DEVICE_TO_HOST",
        0x11f4 | 0x1202 => b"MEMORY_COPY_HOST_TO_DEVICE",
        0x11f5 | 0x1203 => b"MEMORY_COPY_DEVICE_TO_DEVICE",
        0x1207 => b"MEMORY_FILL",
        _ => b"MEMORY_COPY",
    }
}
