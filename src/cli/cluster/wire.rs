//! Frames: a kind, a length of four bytes, and numbers and bytes.
//!
//! Both ends are the same program, so the format is no promise. [`GREETING`] tells if they are not.

use rocinject_core::error;
use rocinject_core::error::{Error, Result};

/// The line after which a relay's output is frames. A site's task prolog may print others before it.
pub const GREETING: &str = concat!("rocinject relay ", env!("CARGO_PKG_VERSION"), "\n");
/// Slurm holds output back until a line ends, so one of these follows each batch of frames.
pub const PAD: u8 = b'\n';
/// Above the longest command line.
const LONGEST: usize = 8 << 20;
const HEADER: usize = 5;

/// From the head to a relay.
pub mod order {
    /// The head's time.
    pub const PING: u8 = b'p';
    /// The node's time at which to begin, and whether spans are wanted. The command gets it too.
    pub const START: u8 = b'g';
    pub const STOP: u8 = b'q';
}

/// From a relay to the head.
pub mod relayed {
    /// A ping's time, and the node's.
    pub const PONG: u8 = b'P';
    /// A piece of the command's standard output.
    pub const TEXT: u8 = b'T';
    /// A piece of what it sent to its uplink.
    pub const DATA: u8 = b'D';
    /// Its exit status, or 128 and the signal.
    pub const EXIT: u8 = b'X';
}

/// From the command to the head, inside [`relayed::DATA`].
pub mod told {
    /// It waits for the start. With the time of its earliest event, or 0.
    pub const READY: u8 = b'r';
    /// How many of its processes are being recorded.
    pub const RECORDING: u8 = b'c';
    /// None of the wanted ranks is here, so its success says nothing.
    pub const IDLE: u8 = b'z';
    pub const PROCESS: u8 = b'w';
    /// A name, which takes the next number.
    pub const NAME: u8 = b'n';
    /// The names are numbered from 0 again.
    pub const FORGET: u8 = b'f';
    pub const SPAN: u8 = b's';
    /// The next three add to the latest of these.
    pub const SUMMARY: u8 = b'u';
    pub const TOTAL: u8 = b't';
    pub const UNFINISHED: u8 = b'o';
    pub const LAST: u8 = b'l';
    /// The summaries since the last of these are whole.
    pub const ROUND: u8 = b'e';
    /// A row of `list`.
    pub const CELLS: u8 = b'i';
    /// A file's size, mode, path and name. Its chunks follow.
    pub const FILE: u8 = b'a';
    pub const CHUNK: u8 = b'b';
}

pub fn damaged() -> Error {
    error!(NodeFailed, "what it sent is damaged")
}

/// A frame that is being added to a buffer. It is whole when this is dropped.
pub struct Frame<'b> {
    buffer: &'b mut Vec<u8>,
    start: usize,
}

impl<'b> Frame<'b> {
    pub fn new(buffer: &'b mut Vec<u8>, kind: u8) -> Self {
        buffer.extend_from_slice(&[kind, 0, 0, 0, 0]);
        Self { start: buffer.len(), buffer }
    }

    /// Seven bits to a byte, the lowest first.
    pub fn numbers(self, numbers: &[u64]) -> Self {
        for mut number in numbers.iter().copied() {
            while number >= 0x80 {
                self.buffer.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.buffer.push(number as u8);
        }
        self
    }

    pub fn text(self, text: &[u8]) -> Self {
        self.numbers(&[text.len() as u64]).rest(text)
    }

    pub fn rest(self, bytes: &[u8]) -> Self {
        self.buffer.extend_from_slice(bytes);
        self
    }
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        let length = (self.buffer.len() - self.start) as u32;
        self.buffer[self.start - size_of::<u32>()..self.start].copy_from_slice(&length.to_le_bytes());
    }
}

/// What is left to read of a frame.
pub struct Fields<'b>(pub &'b [u8]);

impl<'b> Fields<'b> {
    pub fn numbers<const N: usize>(&mut self) -> Result<[u64; N]> {
        let mut numbers = [0; N];
        self.fill(&mut numbers).map(|()| numbers).ok_or_else(damaged)
    }

    fn fill(&mut self, numbers: &mut [u64]) -> Option<()> {
        for number in numbers {
            let mut shift = 0;
            while {
                let byte = *self.0.split_off_first()?;
                *number |= u64::from(byte & 0x7f).checked_shl(shift)?;
                byte >= 0x80
            } {
                shift += 7;
            }
        }
        Some(())
    }

    pub fn text(&mut self) -> Result<&'b [u8]> {
        let [length] = self.numbers()?;
        self.0.split_off(..length as usize).ok_or_else(damaged)
    }
}

/// Passes on each whole frame in `bytes`, and leaves only the start of the next.
pub fn drain(bytes: &mut Vec<u8>, each: &mut dyn FnMut(u8, Fields) -> Result<()>) -> Result<()> {
    let mut rest = &bytes[..];
    loop {
        while let [PAD, after @ ..] = rest {
            rest = after;
        }
        let Some((&[kind, ref length @ ..], after)) = rest.split_first_chunk::<HEADER>() else { break };
        let length = Some(u32::from_le_bytes(*length) as usize).filter(|&length| length <= LONGEST);
        let Some((fields, after)) = after.split_at_checked(length.ok_or_else(damaged)?) else { break };
        each(kind, Fields(fields))?;
        rest = after;
    }
    bytes.drain(..bytes.len() - rest.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let (numbers, mut sent) = ([0, 127, 128, u64::from(PAD), u64::MAX], Vec::new());
        for kind in [b'a', b'b'] {
            Frame::new(&mut sent, kind).numbers(&numbers).text(b"\n\0").rest(b"end");
            sent.push(PAD);
        }
        for size in 1..sent.len() {
            let (mut bytes, mut kinds) = (Vec::new(), Vec::new());
            for piece in sent.chunks(size) {
                bytes.extend(piece);
                let mut check = |kind, mut fields: Fields| {
                    assert_eq!((fields.numbers()?, fields.text()?, fields.0), (numbers, &b"\n\0"[..], &b"end"[..]));
                    kinds.push(kind);
                    Ok(())
                };
                drain(&mut bytes, &mut check).unwrap();
            }
            assert_eq!((kinds, bytes), (b"ab".into(), Vec::new()));
        }
    }
}
