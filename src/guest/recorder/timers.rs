//! Timing kernels where the SDK cannot: a HIP event before each launch and one after, read later
//! by the recorder's thread.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocinject_abi::ring::{Domain, Event, Field};

use crate::callbacks::{IS_OURS, recording};
use crate::hip::{Elapsed, HIP, Hip, Launch, Timer};
use crate::sdk::{ENTER, Record, Sdk};
use crate::store::{self, Cells, Place, Ring};

const DEVICES: usize = 64;
/// How many launches a device may have under way. Any more count as dropped.
const PAIRS: usize = 2048;
/// HIP gives a time as 24 bits of milliseconds, so the event that it is measured from must be recent.
const REBASE: i64 = 100_000_000;
/// A kernel that is seen this soon after it could have ended did not wait in a queue.
const PROMPT: u64 = 5_000_000;

struct Pair {
    timers: [AtomicU64; 2],
    /// The event, but for its times.
    event: Cells,
}

struct Pool {
    /// A bit for each pair that a launch has.
    taken: [AtomicU64; PAIRS / 64],
    /// A bit for each that is the collector's to read.
    armed: [AtomicU64; PAIRS / 64],
    pairs: [Pair; PAIRS],
}

const fn zeros<const N: usize>() -> [AtomicU64; N] {
    [const { AtomicU64::new(0) }; N]
}

static POOLS: [Pool; DEVICES] = [const {
    Pool { taken: zeros(), armed: zeros(), pairs: [const { Pair { timers: zeros(), event: zeros() } }; PAIRS] }
}; DEVICES];

/// One pair, by its device and its number, as one word.
#[derive(Clone, Copy)]
struct Index(usize);

impl Index {
    /// The lowest that is free, so that no more events are made than are under way at once.
    fn take(device: usize) -> Option<Self> {
        POOLS.get(device)?.taken.iter().enumerate().find_map(|(word, bits)| {
            let before = bits.fetch_update(Acquire, Relaxed, |bits| Some(bits | bits.checked_add(1)?)).ok()?;
            Some(Self(device * PAIRS + word * 64 + before.trailing_ones() as usize))
        })
    }

    fn pool(self) -> &'static Pool {
        &POOLS[self.0 / PAIRS % DEVICES]
    }

    fn pair(self) -> &'static Pair {
        &self.pool().pairs[self.0 % PAIRS]
    }

    fn bit(self) -> (usize, u64) {
        (self.0 % PAIRS / 64, 1 << (self.0 % 64))
    }

    fn timers(self) -> [Timer; 2] {
        self.pair().timers.each_ref().map(|timer| timer.load(Relaxed))
    }

    fn event(self) -> Option<Event> {
        let [words @ .., _] = store::load(&self.pair().event);
        Event::decode(words)
    }

    fn set_event(self, event: &Event) {
        self.pair().event.iter().zip(event.encode()).for_each(|(cell, word)| cell.store(word, Relaxed));
    }

    /// Keys of copies are random, so they do not meet these.
    fn place(self) -> Place {
        Place::on_gpu(self.0 as u64)
    }

    fn arm(self) {
        let (word, bit) = self.bit();
        self.pool().armed[word].fetch_or(bit, Release);
    }

    fn free(self) {
        let (word, bit) = self.bit();
        self.pool().armed[word].fetch_and(!bit, Relaxed);
        self.pool().taken[word].fetch_and(!bit, Release);
    }
}

/// The SDK's callback around each launch. `held` is one more than the index of its pair, or 0.
pub extern "C" fn launch(record: Record, held: &mut u64, _: usize) {
    let Some((hip, launch)) = HIP.get().zip(Launch::of(&record)) else { return };
    IS_OURS.set(true);
    if record.phase == ENTER {
        let index = recording().and_then(|(_, sdk)| before(hip, &launch, record.thread as u32, sdk.now()));
        *held = index.map_or(0, |index| index.0 as u64 + 1);
    } else if let Some(index) = held.checked_sub(1) {
        after(hip, &launch, Index(index as usize));
    }
    IS_OURS.set(false);
}

fn before(hip: &Hip, launch: &Launch, thread: u32, now: u64) -> Option<Index> {
    let gpu = hip.device_of(launch.stream).filter(|_| hip.runs_work(launch.stream))?;
    let is_made = |timer: &AtomicU64| {
        // An event belongs to the device that is current when it is made, and that is the job's to set.
        let make = || (hip.device_of(0) == Some(gpu)).then(|| hip.create())?;
        timer.load(Relaxed) != 0 || make().map(|made| timer.store(made, Relaxed)).is_some()
    };
    match Index::take(gpu.into()) {
        Some(index) if index.pair().timers.iter().all(is_made) && hip.record(index.timers()[0], launch.stream) => {
            let event = Event::new(Domain::Kernel, thread, 0, now);
            index.set_event(&Event {
                gpu,
                queue: launch.queue(),
                launched: now,
                detail: launch.grid.encode(),
                ..event
            });
            return Some(index);
        }
        Some(index) => index.free(),
        None => {}
    }
    store::count(Field::Dropped);
    None
}

fn after(hip: &Hip, launch: &Launch, index: Index) {
    // After a launch that failed, a call of ours would change what `hipExtGetLastError` tells the job.
    let Some(event) = index.event().filter(|_| launch.has_succeeded() && Ring::current().is_some()) else {
        return index.free();
    };
    if !hip.record(index.timers()[1], launch.stream) {
        store::count(Field::Dropped);
        return index.free();
    }
    let event = Event { name: hip.name(launch).map_or(0, store::intern), ..event };
    index.set_event(&event);
    index.place().begin(&event, Field::Untracked);
    index.arm();
}

/// An event that has happened on a device, and when that was by the SDK's clock.
#[derive(Clone, Copy)]
struct Base {
    timer: Timer,
    time: u64,
}

pub struct Collector {
    hip: &'static Hip,
    bases: [Option<Base>; DEVICES],
}

impl Collector {
    /// `None` if the process does not use HIP.
    pub fn new() -> Option<Self> {
        if HIP.get().is_none() {
            HIP.set(Hip::find()?);
            HIP.get()?.relax_capture_mode();
        }
        Some(Self { hip: HIP.get()?, bases: [None; DEVICES] })
    }

    /// Puts the kernels that have finished into the ring, in the order of their launches.
    pub fn collect(&mut self, sdk: &Sdk, ring: Ring) {
        let mut room = [(0, 0); PAIRS];
        for device in 0..DEVICES {
            let launches = armed(device).filter_map(|index| Some((index.event()?.launched, index.0)));
            let count = room.iter_mut().zip(launches).map(|(place, launch)| *place = launch).count();
            let (launches, _) = room.split_at_mut(count.min(PAIRS));
            launches.sort_unstable();
            // Nothing overtakes an unfinished kernel on its stream, so HIP need not be asked.
            let mut blocked = [None; 64];
            for (index, event) in launches.iter().filter_map(|&(_, index)| Some((Index(index), Index(index).event()?)))
            {
                let queue = &mut blocked[event.queue as usize % 64];
                if *queue != Some(event.queue) && !self.read(index, event, sdk, ring) {
                    *queue = Some(event.queue);
                }
            }
        }
    }

    /// False if the kernel has not finished.
    fn read(&mut self, index: Index, event: Event, sdk: &Sdk, ring: Ring) -> bool {
        let [before, after] = index.timers();
        match self.hip.elapsed(before, after) {
            Elapsed::NotYet => return false,
            Elapsed::Never => store::count(Field::Dropped),
            Elapsed::Nanoseconds(took) => {
                let took = took.max(0) as u64;
                let start = self.start(index, event.launched, sdk.now().saturating_sub(took));
                ring.push(&Event { start, end: start + took, ..event });
            }
        }
        index.place().end();
        index.free();
        true
    }

    /// HIP gives only the time between two events. But a kernel starts between `earliest` and `latest`,
    /// and each that seems not to moves the base closer to the truth.
    fn start(&mut self, index: Index, earliest: u64, latest: u64) -> u64 {
        let (hip, base, [before, _]) = (self.hip, &mut self.bases[index.0 / PAIRS % DEVICES], index.timers());
        let known = base.and_then(|base| match hip.elapsed(base.timer, before) {
            Elapsed::Nanoseconds(since) => Some((base, since)),
            Elapsed::NotYet | Elapsed::Never => None,
        });
        let guess = if latest < earliest + PROMPT { earliest } else { latest };
        let start =
            known.map_or(guess, |(base, since)| base.time.saturating_add_signed(since)).min(latest).max(earliest);
        match known {
            Some((old, since)) if since < REBASE => {
                *base = Some(Base { time: start.saturating_add_signed(-since), ..old })
            }
            _ => {
                let old = base.replace(Base { timer: before, time: start });
                index.pair().timers[0].store(old.map_or(0, |old| old.timer), Relaxed);
            }
        }
        start
    }

    /// Gives HIP its events back, but for those of a launch that is in progress.
    pub fn finish(self) {
        self.bases.iter().flatten().for_each(|base| self.hip.destroy(base.timer));
        for (device, pool) in POOLS.iter().enumerate() {
            armed(device).for_each(Index::free);
            let all = (0..PAIRS).map(|number| Index(device * PAIRS + number));
            for index in all.filter(|index| index.timers() != [0; 2]) {
                let (word, bit) = index.bit();
                if pool.taken[word].fetch_or(bit, Acquire) & bit == 0 {
                    index.pair().timers.iter().for_each(|timer| self.hip.destroy(timer.swap(0, Relaxed)));
                    index.free();
                }
            }
        }
    }
}

fn armed(device: usize) -> impl Iterator<Item = Index> {
    POOLS[device % DEVICES].armed.iter().enumerate().flat_map(move |(word, bits)| {
        let without_lowest = |bits: &u64| Some(bits & (bits - 1)).filter(|&rest| rest != 0);
        let remainders = core::iter::successors(Some(bits.load(Acquire)).filter(|&bits| bits != 0), without_lowest);
        remainders.map(move |bits| Index(device * PAIRS + word * 64 + bits.trailing_zeros() as usize))
    })
}
