//! What the SDK calls, on the job's own threads. Each turns a record into an event, and does no more.

#![allow(unsafe_code)]

use core::sync::atomic::Ordering::Relaxed;

use rocinject_abi::ring::v2::{Counter, RCCL_CALLS, Total};
use rocinject_abi::ring::{Domain, Event, Grid};
use rocinject_runtime::once::Once;

use super::api::{self, ENTER, EXIT, Record, SDK};
use super::kernels;
use crate::launches::Launch;
use crate::recording::Recording;
use crate::threads::Thread;
use crate::{clock, os, ranges, ring, text};

pub static ON_RUNTIME: Once<fn()> = Once::new();

/// Where the first argument of a call is in its payload.
const ARGUMENTS: usize = 8;
/// An operation's name is cached under this, its domain, and ten bits of its number.
const FIRST_NAME: u16 = 0x8000;
/// The byte that is cached with the name of a call that is not one of RCCL's.
const NOT_COUNTED: u8 = u8::MAX;

/// The position of an operation's name, and its index in [`RCCL_CALLS`].
fn describe(recording: Recording, domain: Domain, operation: u32) -> (u64, u8) {
    text::numbered(recording, FIRST_NAME | (domain as u16) << 10 | operation as u16 & 1023, || {
        let name = SDK.get().and_then(|sdk| sdk.name(domain, operation)).unwrap_or_default();
        (name, RCCL_CALLS.iter().position(|known| known.to_bytes() == name).map_or(NOT_COUNTED, |index| index as u8))
    })
}

/// Any API call. `domain` is the number of its [`Domain`].
pub extern "C" fn call(record: Record, start: &mut u64, domain: usize) {
    let (recording, Some(domain)) = (Recording::current(), Domain::of(domain as u64)) else { return };
    let described = recording.map(|recording| describe(recording, domain, record.operation));
    let event = |start| Event::new(domain, record.thread as u32, described.map_or(0, |(name, _)| name), start);
    if record.phase == ENTER {
        let Some(recording) = recording.filter(|recording| recording.wants(domain)) else { return };
        let Some(thread) = Thread::current(recording).filter(|thread| !thread.is_ours.get()) else { return };
        if let Some((_, index)) = described.filter(|&(_, index)| index != NOT_COUNTED) {
            recording.total_at(Total::RcclCounts, index.into()).fetch_add(1, Relaxed);
        }
        *start = clock::now();
        thread.begin_call(recording, &event(*start));
    } else if record.phase == EXIT && *start != 0 {
        Thread::known().inspect(|thread| thread.end_call(&event(*start), clock::now()));
    }
}

/// A ROCTx call, once it has returned the id that pairs a range's two ends.
pub extern "C" fn marker(record: Record, _: &mut u64, _: usize) {
    let Some(&call) = ranges::Call::ALL.get(record.operation as usize).filter(|_| record.phase == EXIT) else { return };
    let argument = record.get(ARGUMENTS).unwrap_or(0);
    // SAFETY: in these calls the first argument is the job's message, and the call has not yet returned.
    let message = call.has_message().then(|| unsafe { os::text(argument) }).flatten();
    let id = if call == ranges::Call::Start { record.result(8).unwrap_or(0) } else { argument };
    ranges::record(call, message.unwrap_or_default(), 0, id);
}

/// A kernel, as it is queued and once it has run.
pub extern "C" fn dispatch(record: Record, _: &mut u64, _: usize) {
    const ENQUEUE: u32 = 1;
    const COMPLETE: u32 = 2;
    let Some(recording) = Recording::current() else { return };
    let read = || {
        let [start, end, _, agent, queue, kernel, dispatch] = words(&record)?;
        let grid = Grid { group: record.get(72)?, whole: record.get(84)? };
        let event = Event::new(Domain::Kernel, record.thread as u32, 0, start);
        let gpu = api::gpu(agent).unwrap_or(Event::UNKNOWN_GPU);
        Some((Event { end, gpu, queue: queue as u32, detail: grid.encode(), ..event }, kernel, dispatch))
    };
    match (record.operation, record.phase, read()) {
        (ENQUEUE, ENTER, Some((event, kernel, dispatch))) if recording.wants(Domain::Kernel) => {
            // SAFETY: it is being launched.
            let name = unsafe { kernels::name_of_launched(recording, kernel) };
            begin(recording, &Event { name, ..event }, Some(dispatch));
        }
        (COMPLETE, _, Some((event, kernel, dispatch))) => {
            end(recording, &Event { name: kernels::name_of_finished(recording, kernel), ..event }, dispatch);
        }
        (COMPLETE, _, None) => recording.count(Counter::Dropped, 1),
        _ => {}
    }
}

/// A copy, as it is queued and once it is done.
pub extern "C" fn copy(record: Record, id: &mut u64, _: usize) {
    let Some(recording) = Recording::current() else { return };
    let Some([start, finish, destination, source, bytes]) = words(&record) else {
        return recording.count(Counter::Dropped, 1);
    };
    let (name, _) = describe(recording, Domain::Copy, record.operation);
    let gpu = api::gpu(destination).or_else(|| api::gpu(source)).unwrap_or(Event::UNKNOWN_GPU);
    let event =
        Event { gpu, end: finish, detail: [bytes, 0], ..Event::new(Domain::Copy, record.thread as u32, name, start) };
    if record.phase != ENTER {
        end(recording, &event, *id);
    } else if recording.wants(Domain::Copy) {
        *id = begin(recording, &event, None).unwrap_or(0);
    }
}

fn begin(recording: Recording, event: &Event, given: Option<u64>) -> Option<u64> {
    let (id, now) = (Launch::reserve(recording, given)?, clock::now());
    let launch = Launch::find(recording, id)?;
    launch.show(&Event { start: now, launched: now, ..*event });
    launch.expect(1);
    Some(id)
}

fn end(recording: Recording, event: &Event, id: u64) {
    let launch = Launch::find(recording, id);
    if event.start == 0 || event.end < event.start {
        recording.count(Counter::BadTimes, 1);
    } else if launch.is_some() || recording.wants(event.domain) {
        let launched = launch.and_then(Launch::event).map_or(0, |begun| begun.launched);
        ring::push_alone(recording, &Event { launched, ..*event });
    }
    launch.inspect(|launch| launch.receive());
}

/// The first words of a payload, after its size.
#[inline(always)]
fn words<const N: usize>(record: &Record) -> Option<[u64; N]> {
    record.get::<u64>(8 * N)?;
    Some(core::array::from_fn(|index| record.get(8 + 8 * index).unwrap_or(0)))
}

/// A kernel is loaded. This one runs whether or not anything is recorded.
pub extern "C" fn kernel_symbol(record: Record, _: &mut u64, _: usize) {
    if let (api::KERNEL_SYMBOL, ENTER, Some([id, _, name])) = (record.operation, record.phase, words(&record)) {
        // SAFETY: the SDK keeps the name at least until the kernel is unloaded.
        unsafe { kernels::add(id, name) };
    }
}

/// The GPU runtime starts. A launcher never gets here, and a worker that was forked from one does.
pub extern "C" fn runtime(record: Record, _: &mut u64, _: usize) {
    ON_RUNTIME.get().filter(|_| record.operation == api::HSA_RUNTIME).inspect(|start| start());
}
