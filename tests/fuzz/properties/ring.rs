//! What the recorder keeps in a target, which a stray write of the job can turn into anything.

use rocinject_abi::ring::{self as format, Domain, Event, Field, HEADER_WORDS, MAGIC, OPEN_SLOTS, Phase, Status};
use rocinject_core::memory::Address;
use rocinject_core::ring::{Cursor, Store};

use super::{BASE, Draw, Memory, bytes_of};

const OWNER: u32 = 7;
const ORDER: u64 = 10;
const CAPACITY: u64 = 1 << ORDER;
/// In words. The ring lies over the unused end of the text.
const TEXT: usize = HEADER_WORDS + 8 * OPEN_SLOTS;
const RING: usize = TEXT + 1024;
const NAME: &[u8] = b"a name of some length";

fn event(position: u64) -> Event {
    Event::new(Domain::ALL[position as usize % Domain::ALL.len()], position as u32, 1, position)
}

fn status(first: u64) -> Status {
    Status { ticket: 1, phase: Phase::Recording, ring: (BASE + 8 * RING as u64) | ORDER, first, ..Status::BLANK }
}

fn put(memory: &mut Memory, word: usize, bytes: &[u8]) {
    memory.bytes[8 * word..][..bytes.len()].copy_from_slice(bytes);
}

fn blank() -> Memory {
    Memory { start: BASE, bytes: vec![0; 8 * RING + 64 * CAPACITY as usize] }
}

/// An input is the start of each part in turn: the header, the open events, the text and the ring.
const PARTS: [(usize, usize); 4] = [(0, 24), (HEADER_WORDS, 8), (TEXT, 8), (RING, 64)];

pub fn stores() -> Vec<Vec<u8>> {
    let mut header = [0; PARTS[0].1];
    header[..3].copy_from_slice(&[MAGIC, OWNER.into(), 1]);
    header[Field::Status as usize..][..8].copy_from_slice(&status(0).encode());
    header[Field::Head as usize] = 8;
    let open = format::seal(format::NOWHERE, Event { end: 1, ..event(0) }.encode());
    let seal = format::mix(1, format::digest(NAME.len() as u64, NAME));
    let text = [0, seal, NAME.len() as u64].into_iter().chain(format::text_words(NAME)).chain([0; 2]);
    let ring = (0..8).flat_map(|position| format::seal(position, event(position).encode()));
    vec![bytes_of(&header.into_iter().chain(open).chain(text).chain(ring).collect::<Vec<_>>())]
}

/// The reader fails or ends, and nothing that it passes on is made up.
pub fn damaged(mut input: &[u8]) -> bool {
    let mut memory = blank();
    for (word, length) in PARTS {
        put(&mut memory, word, input.split_off(..input.len().min(8 * length)).unwrap());
    }
    let store = Store { memory: &memory, at: Address(BASE) };
    let Ok(header) = store.header(OWNER) else { return false };
    let Some(Ok(mut cursor)) = header.status.as_ref().map(Cursor::new) else { return false };
    let (head, mut count) = (header.get(Field::Head), 0);
    let mut take = |found: Event| {
        assert_eq!(found, event(found.start));
        assert!(store.name(found.name).is_none_or(|(name, is_cut)| *name == *NAME && !is_cut));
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
    let (mut draw, mut memory) = (Draw(input), blank());
    let first = draw.word() >> 1;
    let (mut head, mut cursor, mut stalled, mut read) =
        (first, Cursor::new(&status(first)).unwrap(), Vec::new(), Vec::new());
    let slot_of = |position: u64| RING + 8 * (position % CAPACITY) as usize;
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
                put(&mut memory, Field::Head as usize, &head.to_le_bytes());
                let store = Store { memory: &memory, at: Address(BASE) };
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
