//! Whether a target has room for the SDK and a tool. They abort on a failed allocation or thread, and the kernel
//! kills a job whose cgroup runs out of memory.

use core::cell::RefCell;

use crate::buffer::pages::{Bytes, PageVec};
use crate::buffer::text::{contains, decimal};
use crate::error::{Cause, Result};
use crate::process::cgroup::Groups;
use crate::process::room::{Limit, Room, Rooms};
use crate::rocm::settings::Effective;
use crate::rocm::target::Context;

const MIB: u64 = 1 << 20;
/// For loading the libraries, their threads' stacks and a first capture.
const FIRST: Needs = Needs { resident: 128 * MIB, mapped: 256 * MIB, threads: 8 };
const LATER: Needs = Needs { resident: 32 * MIB, mapped: 64 * MIB, threads: 2 };
const DEFAULT_PERFETTO_BUFFER: u64 = 1024 * MIB;
/// The writers hold a capture's records in memory, some of them several times over.
const BYTES_PER_SPILLED_BYTE: u64 = 8;

struct Needs {
    resident: u64,
    mapped: u64,
    threads: u64,
}

/// What the attaches of one command have been granted so far, under limits that processes share.
pub struct Budget {
    processes: u64,
    granted: RefCell<PageVec<(Limit, u64)>>,
    /// The cgroups of the last process, which the next mostly shares, and the memory that they had left.
    last: RefCell<(Bytes, Rooms)>,
}

impl Budget {
    pub fn new(processes: usize) -> Self {
        Self { processes: processes.max(1) as u64, granted: RefCell::default(), last: RefCell::default() }
    }

    /// Grants the room for an attach. Returns how many bytes of records the process could write out.
    pub(in crate::rocm) fn take(&self, context: &Context, settings: Effective) -> Result<u64> {
        let process = &*context.target.process;
        let needs = if context.was_attached() { LATER } else { FIRST };
        let (groups, mapped, mut last) = (Groups::of(process), Rooms::mapped(process), self.last.borrow_mut());
        if last.0.is_empty() || *last.0 != *groups.memberships {
            *last = (Bytes::concat(&[&groups.memberships])?, Rooms::resident(&groups));
        }
        let (resident, uid) = (&last.1, context.target.status.uid.real);
        // A thread that cannot start is fatal only while the SDK loads.
        let threads = if context.was_attached() { Rooms::default() } else { Rooms::threads(process, uid, &groups) };
        let mapped_bytes = needs.mapped.saturating_add(perfetto_buffer(settings));
        let demands = [(resident, needs.resident), (&mapped, mapped_bytes), (&threads, needs.threads)];
        let demands = || demands.iter().flat_map(|&(rooms, amount)| rooms.iter().map(move |room| (room, amount)));
        if let Some((room, amount)) = demands().find(|&(room, amount)| self.left(room) < amount) {
            let (unit, name) = match room.limit {
                Limit::PidsCgroup(_) | Limit::UserThreads(_) => (1, "threads"),
                _ => (MIB, "MiB"),
            };
            let (limit, left, amount) = (room.limit, self.left(room) / unit, amount / unit);
            let message = format_args!("{limit} leaves it {left} {name}, and ROCm's profiler may need {amount}");
            context.risk(Cause::NoRoom, message).map_err(|error| {
                error.with_remedy(
                    "Raise that limit, or use `rocinject record`, which needs far less. --force accepts the risk",
                )
            })?;
        }
        // The machine can also reclaim and swap, so it only has to have room for each process by itself.
        for (room, amount) in demands().filter(|(room, _)| room.limit.is_shared() && room.limit != Limit::MachineMemory)
        {
            self.granted.borrow_mut().push((room.limit, amount))?;
        }
        let share = |room: Room| if room.limit.is_shared() { room.left / self.processes } else { room.left };
        Ok(resident.iter().chain(mapped.iter()).map(share).min().unwrap_or(u64::MAX) / BYTES_PER_SPILLED_BYTE)
    }

    fn left(&self, room: Room) -> u64 {
        let granted = self.granted.borrow();
        let taken = granted.iter().filter(|(limit, _)| *limit == room.limit).map(|(_, amount)| amount);
        room.left.saturating_sub(taken.sum())
    }
}

/// It is mapped whole, and filled only as far as the records go.
fn perfetto_buffer(settings: Effective) -> u64 {
    let formats = settings.get("ROCPROF_OUTPUT_FORMAT").unwrap_or_default();
    let given = settings.get("ROCPROF_PERFETTO_BUFFER_SIZE_KB").and_then(decimal).map(|size| size.saturating_mul(1024));
    let is_used = contains(formats, b"pftrace") || contains(formats, b"PFTRACE");
    if is_used { given.unwrap_or(DEFAULT_PERFETTO_BUFFER) } else { 0 }
}
