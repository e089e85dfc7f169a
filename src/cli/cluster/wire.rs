//! How messages become bytes, and how those bytes pass through Slurm.
//!
//! A frame is a length of four bytes and a message in postcard's format. `srun` merges the output of all nodes line by
//! line, puts a label before each line, and may cut a line anywhere. So a node escapes the newlines in its frames and
//! adds newlines of its own, which the head ignores.
//!
//! Both ends are the same program, so the format is no promise. [`GREETING`] tells if they are not.

use memchr::{memchr, memchr2};
use rocinject_core::error;
use rocinject_core::error::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The line after which a node's output is frames. A site's task prolog may print others before it.
pub const GREETING: &str = concat!("rocinject node ", env!("CARGO_PKG_VERSION"));
/// The largest message is the totals of a process, which take about half of this with every table full.
const LONGEST_MESSAGE: usize = 64 << 20;
const HEADER: usize = size_of::<u32>();
/// Slurm sends 1024 bytes at a time, and waits for the end of a line.
const LINE: usize = 1020;
const ESCAPE: u8 = 0xf5;
/// The byte after [`ESCAPE`] has this bit flipped.
const FLIP: u8 = 0x20;

pub fn damaged() -> Error {
    error!(NodeFailed, "what it sent is damaged")
}

pub fn push_frame(buffer: &mut Vec<u8>, message: &impl Serialize) {
    let start = buffer.len();
    buffer.extend_from_slice(&[0; HEADER]);
    postcard::to_io(message, &mut *buffer).expect("postcard can write every message, and a vector takes any length");
    let length = u32::try_from(buffer.len() - start - HEADER).unwrap_or(u32::MAX);
    buffer[start..start + HEADER].copy_from_slice(&length.to_le_bytes());
}

/// Adds `bytes` to `out` as whole lines.
pub fn push_lines(out: &mut Vec<u8>, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let line_end = out.len() + LINE;
        while out.len() < line_end && !bytes.is_empty() {
            let fitting = &bytes[..bytes.len().min(line_end - out.len())];
            let plain = memchr2(b'\n', ESCAPE, fitting).unwrap_or(fitting.len());
            out.extend_from_slice(&fitting[..plain]);
            bytes = &bytes[plain..];
            if let Some(special) = fitting.get(plain) {
                out.extend_from_slice(&[ESCAPE, special ^ FLIP]);
                bytes = &bytes[1..];
            }
        }
        out.push(b'\n');
    }
}

/// Takes bytes in pieces of any size, and gives whole frames.
#[derive(Default)]
pub struct FrameReader {
    bytes: Vec<u8>,
    /// How many of `bytes` have been given out.
    taken: usize,
    /// Whether the last line was cut straight after an escape.
    is_escaping: bool,
}

/// One frame, with its length.
pub struct Frame<'b>(pub &'b [u8]);

impl Frame<'_> {
    #[inline]
    pub fn message<T: DeserializeOwned>(&self) -> Result<T> {
        match postcard::take_from_bytes(&self.0[HEADER..]) {
            Ok((message, [])) => Ok(message),
            _ => Err(damaged()),
        }
    }
}

impl FrameReader {
    /// Where to add bytes that did not travel as lines.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        if self.bytes.len() < LINE {
            // Or each of a thousand nodes would keep room for its largest message.
            self.bytes.shrink_to(4 * LINE);
        }
        &mut self.bytes
    }

    /// Adds a line that [`push_lines`] made, or a part of one, without its newline.
    pub fn push_line(&mut self, mut line: &[u8]) {
        self.buffer();
        while let Some((&first, rest)) = line.split_first() {
            if std::mem::take(&mut self.is_escaping) {
                self.bytes.push(first ^ FLIP);
                line = rest;
            } else if let Some(escape) = memchr(ESCAPE, line) {
                self.bytes.extend_from_slice(&line[..escape]);
                self.is_escaping = true;
                line = &line[escape + 1..];
            } else {
                return self.bytes.extend_from_slice(line);
            }
        }
    }

    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>> {
        let rest = &self.bytes[self.taken..];
        let Some(&header) = rest.first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(header) as usize;
        if length > LONGEST_MESSAGE {
            return Err(damaged());
        }
        let frame = rest.get(..HEADER + length);
        self.taken += frame.map_or(0, <[u8]>::len);
        Ok(frame.map(Frame))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_lines_that_are_cut_anywhere() {
        let messages = [vec![b'\n'; 1500], (0..=255).collect(), vec![], vec![ESCAPE; 10]];
        let (mut frames, mut lines) = (Vec::new(), Vec::new());
        messages.iter().for_each(|message| push_frame(&mut frames, message));
        push_lines(&mut lines, &frames);
        assert!(lines.ends_with(b"\n") && lines.split(|&byte| byte == b'\n').all(|line| line.len() < 1023));
        for size in [1, 2, 3, 7, 1024] {
            let (mut reader, mut received) = (FrameReader::default(), Vec::<Vec<u8>>::new());
            for part in lines.split(|&byte| byte == b'\n').flat_map(|line| line.chunks(size)) {
                reader.push_line(part);
                while let Some(frame) = reader.next_frame().unwrap() {
                    received.push(frame.message().unwrap());
                }
            }
            assert_eq!(received, messages);
        }
    }
}
