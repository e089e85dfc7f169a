//! What is waiting in a process's GPU queues, read from outside while the process runs.
//!
//! ROCr publishes no list of its queues, so they are found by their shape in memory. Two samples
//! tell a queue that moves from one that does not.

pub mod aql;
pub mod code_objects;
mod memory;

use rocinject_core::memory::Address;
use rocinject_core::process::Process;
use rocinject_core::symbols::LinkMap;
use rocinject_core::sys::clock::Time;
use rocinject_profile::order::Order;
use serde::{Deserialize, Serialize};

use self::aql::Descriptor;
use self::code_objects::KernelNames;
use self::memory::{AddressSpace, ResidentMemory};

/// How long a queue must stand still to count as not moving. One long kernel also does that.
pub const WATCH_TIME: Time = Time::from_millis(200);

/// The hardware runs a few dozen queues for each GPU.
const MAX_QUEUES: usize = 1024;

/// A queue that had work when it was first sampled. Kernel names are mangled, and the oldest is first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    /// ROCr's number for the queue, which is unique in the process.
    pub id: u64,
    #[serde(rename = "moving")]
    pub is_moving: bool,
    /// How many packets have not ended, barriers included.
    pub packets: u64,
    /// The first kernels that are still in the queue. Some of them may be running.
    pub waiting: Vec<String>,
    /// Kernels that the GPU has taken from the queue, and whose end it has not signalled.
    pub unconfirmed: Vec<String>,
}

struct Watched {
    descriptor: Address,
    /// The index of its oldest unfinished packet at the first sample.
    front: u64,
    queue: Queue,
}

/// The busy queues of one process, between their first sample and their last.
pub struct Watch {
    space: AddressSpace,
    queues: Vec<Watched>,
}

impl Watch {
    /// Takes the first sample. `None` if the process has not loaded ROCr.
    pub fn start(process: &Process, libraries: &LinkMap) -> Option<Self> {
        let lists = code_objects::lists(process, libraries);
        if lists.is_empty() {
            return None;
        }
        let space = AddressSpace::parse(&process.file("maps").ok()?);
        let memory = ResidentMemory::new(process, &space);
        let mut names = KernelNames::new(process, libraries, &memory, lists);
        let descriptors = memory.descriptor_pages().filter_map(|page| Descriptor::read(&memory, page));
        let mut queues = Vec::new();
        for descriptor in descriptors.take(MAX_QUEUES) {
            let backlog = descriptor.backlog(&memory);
            if backlog.packets == 0 {
                continue;
            }
            let queue = Queue {
                id: descriptor.id,
                is_moving: false,
                packets: backlog.packets,
                waiting: backlog.waiting.iter().map(|&kernel| names.get(kernel)).collect(),
                unconfirmed: backlog.unconfirmed.iter().map(|&kernel| names.get(kernel)).collect(),
            };
            queues.push(Watched { descriptor: descriptor.address, front: backlog.front, queue });
        }
        queues.order_by_key(|watched| watched.queue.id);
        Some(Self { space, queues })
    }

    /// Samples again, and says whether every queue has moved, so that more samples would add nothing.
    pub fn is_settled(&mut self, process: &Process) -> bool {
        let memory = ResidentMemory::new(process, &self.space);
        for watched in self.queues.iter_mut().filter(|watched| !watched.queue.is_moving) {
            let front = Descriptor::read(&memory, watched.descriptor).map(|now| now.backlog(&memory).front);
            // A queue that has been destroyed since is not stuck either.
            watched.queue.is_moving = front != Some(watched.front);
        }
        self.queues.iter().all(|watched| watched.queue.is_moving)
    }

    pub fn finish(self) -> Vec<Queue> {
        self.queues.into_iter().map(|watched| watched.queue).collect()
    }
}
