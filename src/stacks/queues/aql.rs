//! AQL queues as ROCr lays them out: a descriptor, a ring of 64-byte packets, and signals.

use rocinject_core::memory::{Address, Source};

const PACKET_BYTES: u64 = 64;
/// ROCr's largest ring has an eighth as many packets.
const MAX_CAPACITY: u64 = 1 << 20;
/// How many packets are read on each side of the read index.
const MAX_PACKETS: u64 = 256;
/// How many kernels each list of a [`Backlog`] holds.
pub const MAX_KERNELS: usize = 64;

/// Fields of `amd_queue_t`, as indices of 64-bit words.
mod descriptor {
    pub const RING: usize = 1;
    pub const DOORBELL: usize = 2;
    pub const CAPACITY: usize = 3;
    pub const ID: usize = 4;
    pub const WRITE_INDEX: usize = 7;
    pub const READ_INDEX: usize = 16;
    /// Holds the offset of the read index in bytes, and so serves as a magic number.
    pub const READ_INDEX_OFFSET: usize = 17;
    pub const WORDS: usize = 18;
}

/// Fields of `amd_signal_t`, as indices of words, and its kinds.
mod signal {
    pub const KIND: usize = 0;
    pub const VALUE: usize = 1;
    pub const QUEUE: usize = 6;
    pub const WORDS: usize = 7;

    pub const USER: i64 = 1;
    pub const DOORBELL: i64 = -1;
    pub const LEGACY_DOORBELL: i64 = -2;
}

/// Fields of a packet, as indices of words, and its types.
mod packet {
    pub const HEADER: usize = 0;
    pub const KERNEL_OBJECT: usize = 4;
    pub const COMPLETION_SIGNAL: usize = 7;

    pub const VENDOR: u8 = 0;
    pub const INVALID: u8 = 1;
    pub const KERNEL: u8 = 2;
    /// The format of a vendor packet that launches a kernel, on gfx12.5.
    pub const VENDOR_KERNEL: u8 = 3;
}

/// One sample of a queue's descriptor.
#[derive(Debug, Clone, Copy)]
pub struct Descriptor {
    pub address: Address,
    pub id: u64,
    ring: Address,
    capacity: u64,
    read_index: u64,
    write_index: u64,
}

/// The work of a queue that has not ended. Kernels are the addresses of their kernel objects, oldest first.
#[derive(Debug, PartialEq, Eq)]
pub struct Backlog {
    /// The index of the oldest packet that has not ended.
    pub front: u64,
    pub packets: u64,
    pub waiting: Vec<Address>,
    pub unconfirmed: Vec<Address>,
}

struct Packet {
    kernel: Option<Address>,
    completion: Option<Address>,
}

impl Descriptor {
    /// `None` unless `address` holds a hardware queue whose doorbell signal points back at it.
    pub fn read(memory: &dyn Source, address: Address) -> Option<Self> {
        let words: [u64; descriptor::WORDS] = memory.words(address).ok()?;
        let capacity = u64::from(words[descriptor::CAPACITY] as u32);
        let has_shape = words[descriptor::READ_INDEX_OFFSET] as u32 == 8 * descriptor::READ_INDEX as u32
            && capacity.is_power_of_two()
            && capacity <= MAX_CAPACITY;
        if !has_shape {
            return None;
        }
        let doorbell: [u64; signal::WORDS] = memory.words(Address(words[descriptor::DOORBELL])).ok()?;
        let is_doorbell = matches!(doorbell[signal::KIND] as i64, signal::DOORBELL | signal::LEGACY_DOORBELL);
        (is_doorbell && doorbell[signal::QUEUE] == address.0).then_some(Self {
            address,
            id: words[descriptor::ID],
            ring: Address(words[descriptor::RING]),
            capacity,
            read_index: words[descriptor::READ_INDEX],
            write_index: words[descriptor::WRITE_INDEX],
        })
    }

    pub fn backlog(&self, memory: &dyn Source) -> Backlog {
        // A producer takes its index before it waits for room, so the indices can be more than a ring apart.
        let queued = self.write_index.saturating_sub(self.read_index).min(self.capacity);
        let ahead =
            (self.read_index..self.read_index + queued.min(MAX_PACKETS)).filter_map(|index| self.packet(memory, index));
        let ahead: Vec<Packet> = ahead.collect();
        let behind = self.taken_but_unfinished(memory, self.capacity - queued, &ahead);
        let kernels =
            |packets: &[Packet]| packets.iter().filter_map(|packet| packet.kernel).take(MAX_KERNELS).collect();
        Backlog {
            front: self.read_index - behind.len() as u64,
            packets: queued + behind.len() as u64,
            waiting: kernels(&ahead),
            unconfirmed: kernels(&behind),
        }
    }

    /// The packets behind the read index that a completion signal shows not to have ended, oldest first.
    ///
    /// A GPU that frees a slot marks it invalid, and then there are none. AMD's emulator instead moves
    /// the read index when it fetches a packet, and leaves the packet as it was.
    fn taken_but_unfinished(&self, memory: &dyn Source, free_slots: u64, ahead: &[Packet]) -> Vec<Packet> {
        let mut newer_signals: Vec<Address> = ahead.iter().filter_map(|packet| packet.completion).collect();
        let mut has_pending_signal = false;
        let mut packets = Vec::new();
        for index in (self.read_index.saturating_sub(free_slots.min(MAX_PACKETS))..self.read_index).rev() {
            let Some(packet) = self.packet(memory, index) else { break };
            if let Some(signal) = packet.completion {
                // HIP gives a signal to a new packet only once the old one has ended.
                if newer_signals.contains(&signal) || !is_pending(memory, signal) {
                    break;
                }
                newer_signals.push(signal);
                has_pending_signal = true;
            }
            packets.push(packet);
        }
        if !has_pending_signal {
            return Vec::new();
        }
        packets.reverse();
        packets
    }

    /// `None` for a slot that is free, not yet filled, or unreadable.
    fn packet(&self, memory: &dyn Source, index: u64) -> Option<Packet> {
        let words: [u64; 8] = memory.words(self.ring + index % self.capacity * PACKET_BYTES).ok()?;
        let [kind, _, vendor_format, ..] = words[packet::HEADER].to_le_bytes();
        let is_kernel = kind == packet::KERNEL || (kind == packet::VENDOR && vendor_format == packet::VENDOR_KERNEL);
        (kind != packet::INVALID).then_some(Packet {
            kernel: is_kernel.then_some(Address(words[packet::KERNEL_OBJECT])),
            completion: Address(words[packet::COMPLETION_SIGNAL]).non_null(),
        })
    }
}

/// Whether a completion signal has yet to count down to zero.
fn is_pending(memory: &dyn Source, at: Address) -> bool {
    let words = memory.words::<{ signal::WORDS }>(at);
    words.is_ok_and(|words| words[signal::KIND] as i64 == signal::USER && words[signal::VALUE] as i64 > 0)
}
