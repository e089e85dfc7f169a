//! A running process's memory, read in few system calls.

use std::cell::{Cell, RefCell};

use rocinject_core::memory::{Address, Source};
use rocinject_core::process::Process;
use rocinject_core::sys::vm::{self, Range};
use rustix::io::{Errno, Result};

/// Memory that can give many ranges at once.
pub trait Memory: Source {
    /// Fills `buffer` with one range after another. It must be as long as all of them together.
    fn gather(&self, ranges: &[Range], buffer: &mut [u8]) -> Result<()> {
        read_each(self, ranges, buffer)
    }
}

fn read_each(memory: &(impl Source + ?Sized), ranges: &[Range], mut buffer: &mut [u8]) -> Result<()> {
    for range in ranges {
        memory.read(Address(range.start), buffer.split_off_mut(..range.len).ok_or(Errno::INVAL)?)?;
    }
    Ok(())
}

/// A process's memory as it is now.
pub struct Live<'p>(pub &'p Process);

impl Source for Live<'_> {
    fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
        match vm::read(self.0.view, at.0, buffer) {
            // Some seccomp profiles deny this call, and leave `/proc/<pid>/mem` open.
            Err(Errno::PERM | Errno::NOSYS) => self.0.read_live(at, buffer),
            result => result,
        }
    }
}

impl Memory for Live<'_> {
    fn gather(&self, ranges: &[Range], buffer: &mut [u8]) -> Result<()> {
        match vm::read_ranges(self.0.view, ranges, buffer) {
            Err(Errno::PERM | Errno::NOSYS) => read_each(self, ranges, buffer),
            result => result,
        }
    }
}

/// The `N` bytes at offset `at`.
pub fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

pub fn word(bytes: &[u8], at: usize) -> Option<u64> {
    field(bytes, at).map(u64::from_le_bytes)
}

pub fn read_array<const N: usize>(memory: &dyn Source, at: Address) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    memory.read(at, &mut bytes).ok()?;
    Some(bytes)
}

/// The caller bounds `len`.
pub fn read_vec(memory: &dyn Source, at: Address, len: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len];
    memory.read(at, &mut bytes).ok()?;
    Some(bytes)
}

/// It divides a page, so a block can be read whenever one of its bytes can.
const BLOCK: u64 = 256;

/// A block is fetched until so many passes have not used it. A walk that fails early must not lose the others.
const PATIENCE: u8 = 32;

/// Makes a walk that is repeated cheap: each pass starts by fetching, in one call, what the last ones read.
#[derive(Default)]
pub struct Prefetch {
    /// The numbers of the blocks in `bytes`, in ascending order, each with whether it has been used lately.
    blocks: Vec<(u64, Cell<bool>)>,
    bytes: Vec<u8>,
    ranges: Vec<Range>,
    missed: RefCell<Vec<u64>>,
    passes: u8,
}

pub struct Pass<'a> {
    fetched: &'a Prefetch,
    memory: &'a dyn Memory,
}

impl Prefetch {
    pub fn begin<'a>(&'a mut self, memory: &'a dyn Memory) -> Pass<'a> {
        self.passes = (self.passes + 1) % PATIENCE;
        if self.passes == 0 {
            self.blocks.retain(|(_, is_used)| is_used.take());
        }
        if self.passes == 0 || !self.missed.get_mut().is_empty() {
            self.plan();
        }
        if memory.gather(&self.ranges, &mut self.bytes).is_err() {
            self.blocks.clear();
            self.plan();
        }
        Pass { fetched: self, memory }
    }

    fn plan(&mut self) {
        for block in self.missed.get_mut().drain(..) {
            if let Err(place) = self.blocks.binary_search_by_key(&block, |&(number, _)| number) {
                self.blocks.insert(place, (block, Cell::new(true)));
            }
        }
        let runs = self.blocks.chunk_by(|block, next| block.0 + 1 == next.0);
        self.ranges = runs.map(|run| Range { start: run[0].0 * BLOCK, len: run.len() * BLOCK as usize }).collect();
        self.bytes.resize(self.blocks.len() * BLOCK as usize, 0);
    }

    fn get(&self, at: Address, len: usize) -> Option<&[u8]> {
        let (first, inside) = (at.0 / BLOCK, at.0 % BLOCK);
        let further = (inside + len.saturating_sub(1) as u64) / BLOCK;
        let index = self.blocks.binary_search_by_key(&first, |&(number, _)| number).ok()?;
        let blocks = self.blocks.get(index..=index + further as usize)?;
        blocks.last().filter(|last| last.0 == first + further)?;
        blocks.iter().for_each(|(_, is_used)| is_used.set(true));
        self.bytes.get(index * BLOCK as usize + inside as usize..)?.get(..len)
    }
}

impl Source for Pass<'_> {
    fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
        if let Some(bytes) = self.fetched.get(at, buffer.len()) {
            buffer.copy_from_slice(bytes);
            return Ok(());
        }
        self.memory.read(at, buffer)?;
        let last = at + buffer.len().saturating_sub(1) as u64;
        self.fetched.missed.borrow_mut().extend(at.0 / BLOCK..=last.0 / BLOCK);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each byte depends on its address and on `age`.
    #[derive(Default)]
    struct Counted {
        age: Cell<u64>,
        calls: Cell<u32>,
    }

    impl Source for Counted {
        fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
            self.calls.set(self.calls.get() + 1);
            buffer.iter_mut().zip(at.0..).for_each(|(byte, address)| *byte = ((address + self.age.get()) % 251) as u8);
            Ok(())
        }
    }

    impl Memory for Counted {
        fn gather(&self, ranges: &[Range], buffer: &mut [u8]) -> Result<()> {
            read_each(&Self { age: self.age.clone(), calls: Cell::new(0) }, ranges, buffer)
        }
    }

    #[test]
    fn a_repeated_walk_is_fresh_and_needs_no_read_of_its_own() {
        let (memory, mut prefetch) = (Counted::default(), Prefetch::default());
        let walk = |memory: &dyn Source, places: &[u64]| -> Vec<_> {
            places.iter().map(|&at| read_vec(memory, Address(at), 100)).collect()
        };
        walk(&prefetch.begin(&memory), &[5000, 200, 1024]);
        walk(&prefetch.begin(&memory), &[200]);
        // The last of these starts in a block that was fetched, and ends in one that was not.
        for (places, expected_calls) in [([5000, 200, 1024], 0), ([5000, 210, 1250], 1)] {
            memory.age.set(memory.age.get() + 1);
            let expected = walk(&memory, &places);
            memory.calls.set(0);
            assert_eq!(walk(&prefetch.begin(&memory), &places), expected);
            assert_eq!(memory.calls.get(), expected_calls);
        }
    }
}
