//! Fitting a recording into what a job's limits leave. It takes at most half of that.

use rocinject_abi::ring::v2::{Autostart, Layout};
use rocinject_abi::ring::{RING_ORDERS, Slot};
use rocinject_core::error::Result;
use rocinject_core::process::Process;
use rocinject_core::process::cgroup::Groups;
use rocinject_core::process::room::{self, Limit, Room, Rooms};
use rocinject_core::{bail, error};
use rustix::process::getpid;

const MIB: u64 = 1 << 20;
/// The first `malloc` on a thread reserves this much address space for an arena, where twice as much is free.
const ARENA: u64 = 64 * MIB;
/// What rocinject itself usually takes to read a recording. With very many names it takes nearly twice as much, which
/// the half that is left to the job covers.
const READER: u64 = 24 * MIB;

/// What a recording takes beside its own mapping.
#[derive(Clone, Copy)]
pub struct Overhead {
    resident: u64,
    mapped: u64,
    threads: u64,
}

impl Overhead {
    /// The library, its thread, and the stack that a call in the process runs on.
    pub const HOOK: Self = Self { resident: MIB, mapped: 9 * MIB, threads: 1 };
    /// The same with rocprofiler-sdk and the libraries that it needs.
    pub const SDK: Self = Self { resident: 64 * MIB, mapped: 256 * MIB, threads: 4 };
}

/// What one process has left under each of its limits.
pub struct Headroom {
    resident: Vec<Room>,
    mapped: Vec<Room>,
    threads: Vec<Room>,
    /// A larger ring cannot be in a memfd, and so would go with a process that crashes.
    file_size: Option<u64>,
}

/// The ring that a process can have.
#[derive(Clone, Copy)]
pub struct RingSize {
    pub order: u64,
    pub wanted: u64,
    /// The largest order that would fit, and what keeps out a larger one.
    largest: u64,
    limit: Option<Limit>,
}

impl Headroom {
    pub fn of(process: &Process) -> Self {
        let (groups, uid) = (Groups::of(process), process.status().map_or(0, |status| status.uid.real));
        let all = [Rooms::resident(&groups), Rooms::mapped(process), Rooms::threads(process, uid, &groups)];
        let [resident, mapped, threads] = all.map(|rooms| rooms.iter().collect());
        Self { resident, mapped, threads, file_size: room::file_size_limit(process) }
    }

    /// Less what rocinject takes, where it shares a memory cgroup with the process, as under `docker exec` or `srun`.
    pub fn beside_reader(process: &Process) -> Result<Self> {
        let mut headroom = Self::of(process);
        if headroom.cgroups().next().is_none() {
            return Ok(headroom);
        }
        let ours = Rooms::resident(&Groups::of(&*Process::open(getpid())?));
        let is_shared = |limit| limit != Limit::MachineMemory && ours.iter().any(|room| room.limit == limit);
        for room in headroom.resident.iter_mut().filter(|room| is_shared(room.limit)) {
            let needed = 2 * (READER + mapping_bytes(*RING_ORDERS.start()) + Overhead::HOOK.resident);
            if room.left < needed {
                let (left, needed) = (room.left / MIB, needed.div_ceil(MIB));
                let error = error!(
                    NoRoom,
                    "its memory cgroup has {left} MiB left, and a recording from inside it needs {needed} MiB to be free"
                );
                return Err(error.with_remedy("Raise that limit, or run rocinject outside that cgroup"));
            }
            room.left -= 2 * READER;
        }
        Ok(headroom)
    }

    fn cgroups(&self) -> impl Iterator<Item = &Room> {
        self.resident.iter().filter(|room| room.limit != Limit::MachineMemory)
    }

    /// What the first process of a launched program will choose for itself.
    pub fn at_start(&self, wanted: Autostart) -> RingSize {
        let Some(room) = self.cgroups().min_by_key(|room| room.left) else {
            return RingSize::unlimited(wanted.ring_order);
        };
        let order = wanted.order_within(room.left).unwrap_or(*RING_ORDERS.start());
        RingSize { order, wanted: wanted.ring_order, largest: order, limit: Some(room.limit) }
    }

    /// The limits that other processes can draw on too.
    pub fn shared_limits(&self) -> impl Iterator<Item = Limit> {
        self.resident.iter().chain(&self.threads).map(|room| room.limit)
    }

    /// `shared` has the [`Self::shared_limits`] of every process that is about to get a ring, this one included.
    pub fn fit(&self, wanted: u64, overhead: Overhead, shared: &[Limit]) -> Result<RingSize> {
        let sharers = |room: &Room| shared.iter().filter(|&&limit| limit == room.limit).count().max(1) as u64;
        if let Some(room) = self.threads.iter().find(|room| room.left / 2 / sharers(room) < overhead.threads) {
            let error = error!(NoRoom, "{} leaves room for only {} more threads", room.limit, room.left);
            return Err(error.with_remedy("Raise that limit; the job may need those threads itself"));
        }
        let resident = self.resident.iter().map(|room| (room, room.left / 2 / sharers(room), overhead.resident));
        let without_arena = |room: &Room| match room.limit {
            Limit::AddressSpace if room.left >= 2 * ARENA => room.left - ARENA,
            _ => room.left,
        };
        let mapped = self.mapped.iter().map(|room| (room, without_arena(room) / 2, overhead.mapped));
        let mut size = RingSize::unlimited(wanted);
        for (room, allowed, overhead) in resident.chain(mapped) {
            let Some(largest) = Layout::largest_order(allowed.saturating_sub(overhead)) else {
                let needed = (2 * sharers(room) * (mapping_bytes(*RING_ORDERS.start()) + overhead)).div_ceil(MIB);
                bail!(
                    NoRoom,
                    "{} has {} MiB left, and a recording needs {needed} MiB to be free",
                    room.limit,
                    room.left / MIB
                );
            };
            if largest < size.largest {
                size = RingSize { order: wanted.min(largest), wanted, largest, limit: Some(room.limit) };
            }
        }
        let in_file = self.file_size.and_then(Layout::largest_order);
        if let Some(largest) = in_file.filter(|&largest| largest < size.largest) {
            size = RingSize { order: wanted.min(largest), wanted, largest, limit: Some(Limit::FileSize) };
        }
        Ok(size)
    }
}

impl RingSize {
    pub fn unlimited(order: u64) -> Self {
        Self { order, wanted: order, largest: *RING_ORDERS.end(), limit: None }
    }

    /// Takes in a later look at the limits.
    pub fn shrink_to(&mut self, later: Self) {
        if later.order < self.order {
            *self = Self { wanted: self.wanted, ..later };
        }
    }

    /// Says that it was made smaller than was asked for, if it was.
    pub fn shrinkage(&self) -> Option<String> {
        let limit = self.limit.filter(|_| self.order < self.wanted)?;
        Some(format!("its ring is {}, since {limit} has no room for {}", size_name(self.order), size_name(self.wanted)))
    }

    /// Says that a ring which was running already has another size, `actual`.
    pub fn difference(&self, actual: u64) -> Option<String> {
        let (there, wanted) = (size_name(actual), size_name(self.wanted));
        (actual < self.order).then(|| format!("its ring stays at {there}, not {wanted}, until `rocinject detach`"))
    }

    /// What would help a reader that has lost events of a ring whose order is `actual`.
    pub fn advice(&self, actual: u64) -> String {
        let fewer = "record fewer kinds of events, as with --hip-trace=no";
        match self.limit {
            _ if actual != self.order => format!("the ring is that of an earlier recording, so end that or {fewer}"),
            _ if actual < self.largest => format!("--ring-size {} may help", size_name(self.largest.min(actual + 2))),
            Some(limit) => format!("{limit} has no room for a larger ring, so {fewer}"),
            None => fewer.into(),
        }
    }
}

fn mapping_bytes(order: u64) -> u64 {
    Layout::new(order).map_or(u64::MAX / 2, |layout| layout.bytes() as u64)
}

/// As `--ring-size` takes it.
fn size_name(order: u64) -> String {
    match (size_of::<Slot>() as u64) << order >> 10 {
        kibibytes @ ..1024 => format!("{kibibytes}K"),
        kibibytes => format!("{}M", kibibytes >> 10),
    }
}
