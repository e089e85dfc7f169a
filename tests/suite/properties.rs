//! The fuzzer's properties, on seeded mutations of their seeds.

#[path = "../fuzz/properties/mod.rs"]
mod shared;

use std::sync::mpsc::{RecvTimeoutError, channel};

use shared::{ALL, Property};

use crate::support::DEADLINE;

const ROUNDS: usize = 500;

/// SplitMix64.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: usize) -> usize {
        self.next() as usize % limit
    }

    fn mutate(&mut self, input: &mut Vec<u8>) {
        if input.is_empty() {
            return;
        }
        let (at, other) = (self.below(input.len()), self.below(input.len()));
        let word = |at: usize| at & !7..input.len().min((at & !7) + 8);
        let (here, there) = (word(at), word(other));
        match self.below(16) {
            0 => input.truncate(at),
            1 => drop(input.splice(at..at, input[there].to_vec())),
            2..5 => input[here].fill([0, 0xff, 0x7f][other % 3]),
            // This is what makes a pointer lead back into its own list.
            5..8 => drop(input.splice(here, input[there].to_vec())),
            8..12 => input[at] ^= 1 << (other % 8),
            _ => input[at] = self.next() as u8,
        }
    }
}

fn exercise(property: &Property) {
    let (seeds, mut random) = ((property.seeds)(), Random(0));
    assert!(seeds.iter().all(|seed| (property.check)(seed)), "a seed is not accepted");
    let mut checked = 0;
    for seed in seeds.iter().cycle().take(ROUNDS) {
        let mut input = seed.clone();
        (0..=random.below(4)).for_each(|_| random.mutate(&mut input));
        let result = std::panic::catch_unwind(|| (property.check)(&input));
        checked += usize::from(result.unwrap_or_else(|_| panic!("the input was b\"{}\"", input.escape_ascii())));
    }
    assert!(checked > ROUNDS / 50, "only {checked} inputs got far enough to be checked");
}

#[test]
fn every_parser_keeps_its_properties() {
    for property in ALL {
        let (sender, receiver) = channel();
        std::thread::spawn(move || {
            exercise(property);
            sender.send(())
        });
        match receiver.recv_timeout(DEADLINE) {
            Ok(()) => {}
            Err(RecvTimeoutError::Timeout) => panic!("{} hangs", property.name),
            Err(RecvTimeoutError::Disconnected) => panic!("{} does not hold", property.name),
        }
    }
}
