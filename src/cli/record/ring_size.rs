//! Fitting a recording into what a job's limits leave. It takes at most half of that.

use rocinject_abi::ring::v2::Layout;
use rocinject_abi::ring::{RING_ORDERS, Slot};
use rocinject_core::error::Result;
use rocinject_core::process::Process;
use rocinject_core::process::cgroup::Groups;
use rocinject_core::process::room::{Limit, Room, Rooms};
use rocinject_core::{bail, error};

const MIB: u64 = 1 << 20;
/// The first `malloc` on a thread reserves this much address space for an arena, where twice as much is free.
const ARENA: u64 = 64 * MIB;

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
        Self { resident, mapped, threads }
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
            let Some(largest) = RING_ORDERS.rev().find(|&order| mapping_bytes(order) + overhead <= allowed) else {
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
