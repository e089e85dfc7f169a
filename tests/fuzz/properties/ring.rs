//! What a recorder of either version keeps in a target, which a stray write of the job can turn into anything.

use rocinject_abi::ring::v2::{Text, Total};
use rocinject_abi::ring::{self as format, Domain, Event, v1, v2};
use rocinject_core::memory::Address;
use rocinject_core::ring::{Cursor, Header, Layout, Store, Version};

use super::{BASE, Draw, Memory, bytes_of};

const OWNER: u32 = 7;
const ORDER: u64 = 10;
const CAPACITY: u64 = 1 << ORDER;
const NAME: &[u8] = b"a name of some length";

/// Where a version's parts are, in words from [`BASE`].
struct Parts {
    version: Version,
    /// What a status says of the ring.
    ring_word: u64,
    head: usize,
    open: usize,
    text: usize,
    ring: usize,
}

impl Parts {
    fn of(version: Version) -> Self {
        let ring_word = |word: usize| (BASE + 8 * word as u64) | ORDER;
        match version {
            Version::V1 => {
                let (open, text) = (v1::HEADER_WORDS, v1::HEADER_WORDS + 8 * v1::OPEN_SLOTS);
                // The ring lies over the unused end of the text.
                let ring = text + 1024;
                Self { version, ring_word: ring_word(ring), head: v1::Field::Head as usize, open, text, ring }
            }
            Version::V2 => {
                // The mapping follows the first sixteen words of the header.
                let (at, layout) = (16, v2::Layout::new(ORDER).unwrap());
                let [open, text, ring] =
                    [layout.host_open(), layout.text(Text::Symbols), layout.ring()].map(|part| at + part.start);
                Self { version, ring_word: ring_word(at), head: at + Total::Head as usize, open, text, ring }
            }
        }
    }

    fn layout(&self) -> Layout {
        Layout::new(self.version, Address(BASE), self.ring_word).unwrap()
    }

    fn blank(&self) -> Memory {
        Memory { start: BASE, bytes: vec![0; 8 * self.text + (1 << 17)] }
    }

    /// An input is a word for the version, and then the start of each part in turn.
    fn in_input(&self) -> [(usize, usize); 4] {
        [(0, 72), (self.open, 8), (self.text, 8), (self.ring, 64)]
    }
}

fn event(position: u64) -> Event {
    Event::new(Domain::ALL[position as usize % Domain::ALL.len()], position as u32, 1, position)
}

fn put(memory: &mut Memory, word: usize, bytes: &[u8]) {
    memory.bytes[8 * word..][..bytes.len()].copy_from_slice(bytes);
}

fn version_of(word: u64) -> Version {
    if word % 2 == 1 { Version::V1 } else { Version::V2 }
}

pub fn stores() -> Vec<Vec<u8>> {
    let store = |version: Version| {
        let mut header = [0; 72];
        header[..3].copy_from_slice(&[format::magic(version as u8), OWNER.into(), 1]);
        header[Parts::of(version).head] = 8;
        header[16 + Total::HostOpenUsed as usize] = 1;
        let open = format::seal(format::NOWHERE, Event { end: 1, ..event(0) }.encode());
        let seal = format::mix(1, format::digest(NAME.len() as u64, NAME));
        let text = [0, seal, NAME.len() as u64].into_iter().chain(format::text_words(NAME)).chain([0; 2]);
        let ring = (0..8).flat_map(|position| format::seal(position, event(position).encode()));
        bytes_of(&[version as u64].into_iter().chain(header).chain(open).chain(text).chain(ring).collect::<Vec<_>>())
    };
    [Version::V1, Version::V2].map(store).into()
}

/// The reader fails or ends, and nothing that it passes on is made up.
pub fn damaged(mut input: &[u8]) -> bool {
    let parts = Parts::of(version_of(input.split_off(..8).map_or(0, |word| word[0].into())));
    let mut memory = parts.blank();
    for (word, length) in parts.in_input() {
        put(&mut memory, word, input.split_off(..input.len().min(8 * length)).unwrap());
    }
    if Header::read(&memory, Address(BASE), parts.version, OWNER).is_err() {
        return false;
    }
    let store = Store { memory: &memory, layout: parts.layout() };
    let (head, mut cursor, mut count) = (store.totals().unwrap().head, Cursor::new(0).unwrap(), 0);
    let mut buffer = Box::new([0; _]);
    let mut take = |found: Event| {
        assert_eq!(found, event(found.start));
        assert!(store.name(found.name, &mut buffer).is_none_or(|(name, is_cut)| name == NAME && !is_cut));
        count += 1;
    };
    while cursor.read(&store, head, &mut take).is_ok_and(|has_more| has_more) {}
    cursor.abandon(head);
    assert!(cursor.lost(0) >= head - count, "an event is neither read nor counted");
    store.each_open(&mut |found| assert_eq!(found, event(0))).unwrap();
    true
}

/// However writers and the reader take turns, each event is read once or counted once.
pub fn round_trip(input: &[u8]) -> bool {
    let mut draw = Draw(input);
    let first = draw.word() >> 1;
    let parts = Parts::of(version_of(first));
    let (mut memory, mut cursor) = (parts.blank(), Cursor::new(first).unwrap());
    let (mut head, mut stalled, mut read) = (first, Vec::new(), Vec::new());
    let slot_of = |position: u64| parts.ring + 8 * (position % CAPACITY) as usize;
    let fill = |memory: &mut Memory, position| {
        let slot = format::seal(position, event(position).encode());
        put(memory, slot_of(position), &bytes_of(&slot));
    };
    let (mut must_be_whole, mut read_up_to, mut blanks) = (true, first, 0);
    let steps = draw.list(24, |draw| (draw.byte() % 5, u64::from(draw.byte())));
    for (step, amount) in steps.into_iter().chain([(3, 0), (4, 0)]) {
        match step {
            0 | 1 => {
                let count = amount * if step == 0 { 1 } else { 5 };
                (head..head + count).for_each(|position| fill(&mut memory, position));
                head += count;
            }
            // A writer takes a slot, and is descheduled.
            2 => {
                stalled.push(head);
                head += 1;
            }
            3 if amount % 2 == 1 => {
                for position in stalled.drain(..) {
                    put(&mut memory, slot_of(position), &bytes_of(&format::seal(position, format::BLANK)));
                    blanks += 1;
                }
            }
            3 => stalled.drain(..).for_each(|position| fill(&mut memory, position)),
            _ => {
                put(&mut memory, parts.head, &head.to_le_bytes());
                let store = Store { memory: &memory, layout: parts.layout() };
                while cursor.read(&store, head, &mut |found| read.push(found)).unwrap() {}
                read_up_to = stalled.first().copied().unwrap_or(head);
            }
        }
        must_be_whole &= head - read_up_to <= CAPACITY;
    }
    cursor.abandon(head);
    assert_eq!(read.len() as u64 + cursor.lost(blanks) + blanks, head - first);
    assert!(!must_be_whole || cursor.lost(0) == 0, "an event was lost though the ring had room");
    read.sort_by_key(|found| found.start);
    assert!(read.iter().all(|found| *found == event(found.start)));
    assert!(read.windows(2).all(|pair| pair[0] != pair[1]));
    true
}
