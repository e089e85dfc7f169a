//! What copying to a directory and to a stream have in common.

use std::fmt;
use std::ops::Range;

use rocinject_core::error::Reason;
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{SeekFrom, fdatasync, seek};
use rustix::io::{self, Errno};

use super::found::Found;
use crate::ui::meter::Meter;

const BLOCK: usize = 256 << 10;
const LONG_HOLE: u64 = 1 << 20;

/// Shows what an error of a copy means.
pub struct CopyError(pub Errno);

impl fmt::Display for CopyError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Errno::INTR => out.write_str("interrupted"),
            Errno::AGAIN => out.write_str("it is still being written"),
            Errno::PIPE => out.write_str("the reader has gone"),
            Errno::CANCELED => out.write_str("the stream broke off in an earlier file"),
            errno => Reason(errno).fmt(out),
        }
    }
}

/// Nothing, then `1-`, `2-` and so on, which keep a file's extension.
pub fn prefixes() -> impl Iterator<Item = Vec<u8>> {
    [Vec::new()].into_iter().chain((1u64..).map(|number| format!("{number}-").into_bytes()))
}

/// One prefix for all, since the files of a capture refer to each other by name.
pub fn free_prefix<'f>(files: impl Iterator<Item = &'f Found> + Clone, is_taken: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    prefixes().find(|prefix| !files.clone().any(|found| is_taken(&found.top_with(prefix)))).unwrap_or_default()
}

/// The parts of a file that hold data. Only long holes are left out.
pub fn extents(source: &OwnedFd, size: u64) -> Vec<Range<u64>> {
    let (mut extents, mut next): (Vec<Range<u64>>, _) = (Vec::new(), 0);
    while next < size {
        let start = match seek(source, SeekFrom::Data(next)) {
            Err(Errno::NXIO) => size,
            found => found.unwrap_or(next).clamp(next, size),
        };
        let end = seek(source, SeekFrom::Hole(start)).ok().filter(|&end| end > start).unwrap_or(size).min(size);
        let start = if start - next < LONG_HOLE { next } else { start };
        match extents.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ => extents.push(start..end),
        }
        next = end;
    }
    extents
}

/// Passes the `extents` of the file to `take` in blocks, each with its offset. Fails with `EINTR` at an interrupt, and
/// with `EAGAIN` if the file has changed since it was found. The last block is then held back, so that no copy looks
/// complete.
pub fn read_extents(
    source: &OwnedFd,
    found: &Found,
    extents: &[Range<u64>],
    meter: &Meter,
    take: &mut dyn FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let check_unchanged = || if found.is(&Metadata::of(source)?) { Ok(()) } else { Err(Errno::AGAIN) };
    let (mut buffer, mut done) = (vec![0; found.size.min(BLOCK as u64) as usize], 0);
    let blocks = |extent: &Range<u64>| {
        let end = extent.end;
        extent.clone().step_by(BLOCK).map(move |start| start..end.min(start + BLOCK as u64))
    };
    let mut blocks = extents.iter().flat_map(blocks).peekable();
    if blocks.peek().is_none() {
        check_unchanged()?;
    }
    while let Some(Range { start, end }) = blocks.next() {
        let block = &mut buffer[..(end - start) as usize];
        seek(source, SeekFrom::Start(start))?;
        if file::fill(source.as_fd(), block)? < block.len() {
            return Err(Errno::AGAIN);
        }
        if blocks.peek().is_none() {
            check_unchanged()?;
        }
        take(start, block)?;
        meter.advance(end - std::mem::replace(&mut done, end))?;
    }
    meter.advance(found.size - done)
}

/// A network file system reports a full disk only here.
pub fn sync(file: &OwnedFd) -> io::Result<()> {
    fdatasync(file).or_else(|errno| if errno == Errno::INVAL { Ok(()) } else { Err(errno) })
}
