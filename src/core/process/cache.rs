//! The lines of a process's memory that were read last. Walks over ELF tables take a few bytes at
//! a time, and a system call for each would be a quarter of an attach.

use rustix::io::Result;

use crate::buffer::pages::PageVec;
use crate::memory::{Address, Source};

/// It divides a page, so a line can be read whenever one of its bytes can.
const LINE: usize = 1024;
/// As many as fit one pooled block.
const LINES: usize = 15;

#[derive(Default)]
pub struct Cache {
    lines: PageVec<(Address, [u8; LINE])>,
    misses: usize,
}

impl Cache {
    pub fn read(&mut self, memory: &dyn Source, mut at: Address, mut buffer: &mut [u8]) -> Result<()> {
        if buffer.len() > LINE {
            return memory.read(at, buffer);
        }
        while !buffer.is_empty() {
            let rest = &self.line(memory, at.align_down(LINE as u64))?[at.0 as usize % LINE..];
            let count = rest.len().min(buffer.len());
            buffer[..count].copy_from_slice(&rest[..count]);
            (at, buffer) = (at + count as u64, &mut buffer[count..]);
        }
        Ok(())
    }

    fn line(&mut self, memory: &dyn Source, start: Address) -> Result<&[u8; LINE]> {
        if let Some(index) = self.lines.iter().position(|line| line.0 == start) {
            return Ok(&self.lines[index].1);
        }
        let mut line = (start, [0; LINE]);
        memory.read(start, &mut line.1)?;
        let oldest = self.misses % LINES;
        match self.lines.get_mut(oldest) {
            Some(slot) => *slot = line,
            None => self.lines.push(line)?,
        }
        self.misses += 1;
        Ok(&self.lines[oldest].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::buffer::pages::Bytes;

    #[test]
    fn gives_what_the_memory_would_across_lines_and_evictions() {
        let bytes: Vec<u8> = (0..40 * LINE).map(|index| (index % 251) as u8).collect();
        let (memory, mut cache) = (Bytes::concat(&[&bytes]).unwrap(), Cache::default());
        for step in 0..5000 {
            let (at, mut buffer) = (step * 7919 % (42 * LINE), vec![0; 1 + step * 31 % (LINE + 50)]);
            let read = cache.read(&memory, Address(at as u64), &mut buffer).ok().map(|()| &buffer[..]);
            assert_eq!(read, bytes.get(at..at + buffer.len()), "step {step}");
        }
    }

    #[test]
    fn reads_a_line_once() {
        let mut cache = Cache::default();
        cache.read(&Bytes::concat(&[&[7; LINE]]).unwrap(), Address(0), &mut [0]).unwrap();
        let mut last = [0];
        assert_eq!((cache.read(&Bytes::new(), Address(LINE as u64 - 1), &mut last), last), (Ok(()), [7]));
    }
}
