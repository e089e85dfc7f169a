//! What the SDK calls, on the job's own threads. Each turns a record into an event, and does no more.

#![allow(unsafe_code)]

use rocinject_abi::ring::{Domain, Event, Field, Grid, Shape, mix};
use rocinject_runtime::thread::ThreadFlag;

use crate::sdk::{self, ENTER, EXIT, Record, SDK, Sdk};
use crate::store::{self, Place, Ring};
use crate::{control, lanes, names};

/// Set while a thread makes HIP calls for the recorder, which are not the job's.
pub static IS_OURS: ThreadFlag = ThreadFlag::new();

/// Where the first argument of a call is in its payload.
pub const ARGUMENTS: usize = 8;

#[inline(always)]
pub fn recording() -> Option<(Ring, &'static Sdk)> {
    Ring::current().zip(SDK.get())
}

/// Any API call. `domain` is the number of its [`Domain`].
pub extern "C" fn call(record: Record, start: &mut u64, domain: usize) {
    let (Some((ring, sdk)), Some(domain)) = (recording(), Domain::of(domain as u64)) else { return };
    let event =
        |start| Event::new(domain, record.thread as u32, names::of_operation(sdk, domain, record.operation), start);
    let place = |start: u64| Place::on_host(record.thread, start ^ record.thread << 40);
    if record.phase == ENTER && !IS_OURS.is_set() {
        *start = sdk.now();
        place(*start).begin(&event(*start), Field::Untracked);
    } else if record.phase == EXIT && *start != 0 {
        let end = sdk.now();
        place(*start).end();
        lanes::push(ring, &Event { end, ..event(*start) });
    }
}

/// A ROCTx call, once it has returned the depth or the id that pairs a range's two ends.
pub extern "C" fn marker(record: Record, _: &mut u64, _: usize) {
    const MARK: u32 = 0;
    const PUSH: u32 = 1;
    const POP: u32 = 2;
    const START: u32 = 3;
    const STOP: u32 = 4;
    let Some((ring, sdk)) = recording().filter(|_| record.phase == EXIT) else { return };
    let event = |shape: Shape| {
        // SAFETY: in these calls the first argument is the job's message, and the call has not yet returned.
        let message = record.get(ARGUMENTS).and_then(|message| unsafe { sdk::text(message) });
        let name = store::intern(message.unwrap_or_default());
        Event { detail: [shape as u64, 0], ..Event::new(Domain::Marker, record.thread as u32, name, sdk.now()) }
    };
    let place = |key| Place::on_host(key, key);
    let nested = || record.result::<i32>(8).map(|depth| place(mix(record.thread, depth as u64)));
    let free = |id: Option<u64>| id.map(|id| place(mix(0, id)));
    let (place, shape) = match record.operation {
        MARK => return ring.push(&event(Shape::Instant)),
        PUSH => (nested(), Some(Shape::Nested)),
        POP => (nested(), None),
        START => (free(record.result(8)), Some(Shape::Free)),
        STOP => (free(record.get(ARGUMENTS)), None),
        _ => return,
    };
    match (place, shape) {
        (Some(place), Some(shape)) => place.begin(&event(shape), Field::Dropped),
        (Some(place), None) => place.end().into_iter().for_each(|begun| ring.push(&Event { end: sdk.now(), ..begun })),
        (None, _) => store::count(Field::Dropped),
    }
}

/// A kernel, as it is queued and once it has run.
pub extern "C" fn dispatch(record: Record, _: &mut u64, _: usize) {
    const ENQUEUE: u32 = 1;
    const COMPLETE: u32 = 2;
    let Some((ring, sdk)) = recording() else { return };
    let read = || {
        let [start, end, _, agent, queue, kernel, dispatch] = words(&record)?;
        let grid = Grid { group: record.get(72)?, whole: record.get(84)? };
        let event = Event::new(Domain::Kernel, record.thread as u32, 0, start);
        let gpu = sdk::gpu(agent).unwrap_or(0);
        Some((Event { end, gpu, queue: queue as u32, detail: grid.encode(), ..event }, kernel, Place::on_gpu(dispatch)))
    };
    match (record.operation, record.phase, read()) {
        (ENQUEUE, ENTER, Some((event, kernel, place))) => {
            // SAFETY: it is being launched.
            let (name, now) = (unsafe { names::of_launched_kernel(kernel) }, sdk.now());
            place.begin(&Event { name, start: now, launched: now, ..event }, Field::Untracked);
        }
        (COMPLETE, _, Some((event, kernel, place))) => {
            let launched = place.end().map_or(0, |begun| begun.launched);
            ring.push(&Event { name: names::of_finished_kernel(kernel), launched, ..event });
        }
        (COMPLETE, _, None) => store::count(Field::Dropped),
        _ => {}
    }
}

/// A copy, as it is queued and once it is done.
pub extern "C" fn copy(record: Record, launched: &mut u64, _: usize) {
    let Some((ring, sdk)) = recording() else { return };
    let Some([start, end, destination, source, bytes]) = words(&record) else { return store::count(Field::Dropped) };
    if record.phase == ENTER {
        *launched = sdk.now();
    }
    let name = names::of_operation(sdk, Domain::Copy, record.operation);
    let gpu = sdk::gpu(destination).or_else(|| sdk::gpu(source)).unwrap_or(0);
    let event = Event::new(Domain::Copy, record.thread as u32, name, *launched);
    let event = Event { gpu, launched: *launched, detail: [bytes, 0], ..event };
    let place = Place::on_gpu(mix(*launched, record.thread));
    if record.phase == ENTER {
        place.begin(&event, Field::Untracked);
    } else {
        place.end();
        ring.push(&Event { start, end, ..event });
    }
}

/// The first words of a payload, after its size.
#[inline(always)]
fn words<const N: usize>(record: &Record) -> Option<[u64; N]> {
    record.get::<u64>(8 * N)?;
    Some(core::array::from_fn(|index| record.get(8 + 8 * index).unwrap_or(0)))
}

/// A kernel is loaded. This one runs whether or not anything is recorded.
pub extern "C" fn kernel_symbol(record: Record, _: &mut u64, _: usize) {
    if let (sdk::KERNEL_SYMBOL, ENTER, Some([id, _, name])) = (record.operation, record.phase, words(&record)) {
        // SAFETY: the SDK keeps the name at least until the kernel is unloaded.
        unsafe { names::add_kernel(id, name) };
    }
}

/// The GPU runtime starts. A launcher never gets here, and a worker that was forked from one does.
pub extern "C" fn runtime(record: Record, _: &mut u64, _: usize) {
    if record.operation == sdk::HSA_RUNTIME {
        control::start();
    }
}
