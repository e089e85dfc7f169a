//! What copying to a directory and to a stream have in common.

use std::fmt;
use std::{format, vec};

use rocinject_core::error::Reason;
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::fdatasync;
use rustix::io::{self, Errno};

use super::found::Found;
use crate::ui::meter::Meter;

const BLOCK: usize = 256 << 10;

/// Shows what an error of a copy means.
pub struct Why(pub Errno);

impl fmt::Display for Why {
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

/// Passes the file to `take` in blocks. Fails with `EINTR` at an interrupt, and with `EAGAIN` if the file has
/// changed since it was found. The last block is then held back, so that no copy looks whole.
pub fn read_whole(
    source: &OwnedFd,
    found: &Found,
    meter: &Meter,
    take: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut buffer, mut left) = (vec![0; found.size.min(BLOCK as u64) as usize], found.size);
    loop {
        let block = &mut buffer[..left.min(BLOCK as u64) as usize];
        left -= block.len() as u64;
        if file::fill(source.as_fd(), block)? < block.len() || (left == 0 && !found.is(&Metadata::of(source)?)) {
            return Err(Errno::AGAIN);
        }
        take(block)?;
        meter.advance(block.len() as u64)?;
        if left == 0 {
            return Ok(());
        }
    }
}

/// A network file system reports a full disk only here.
pub fn sync(file: &OwnedFd) -> io::Result<()> {
    fdatasync(file).or_else(|errno| if errno == Errno::INVAL { Ok(()) } else { Err(errno) })
}
