//! Building and rewriting paths.

use rustix::fs::CWD;
use rustix::io::{self, Errno};

use crate::buffer::pages::Bytes;
use crate::error::Result;
use crate::sys::file;

/// `path` below `directory`, without a needless `./`.
pub fn join(directory: &[u8], path: &[u8]) -> Result<Bytes> {
    let directory = directory.strip_suffix(b"/").unwrap_or(directory);
    Ok(match path.strip_prefix(b"./").unwrap_or(path) {
        b"" | b"." if !directory.is_empty() => Bytes::concat(&[directory]),
        path => Bytes::concat(&[directory, b"/", path]),
    }?)
}

/// The relative `path`, taken from our own working directory.
pub fn from_our_directory(path: &[u8]) -> io::Result<Bytes> {
    join(&file::link(CWD, c"/proc/self/cwd")?, path).map_err(|_| Errno::NOMEM)
}

/// Undoes the one escape in `/proc/<pid>/maps`.
pub fn unescape(path: &[u8]) -> Option<Bytes> {
    replace(path, br"\012", b"\n").ok()
}

pub fn replace(mut path: &[u8], old: &[u8], new: &[u8]) -> Result<Bytes> {
    let mut replaced = Bytes::new();
    while let Some(at) = path.windows(old.len()).position(|window| window == old) {
        replaced.append(&[&path[..at], new])?;
        path = &path[at + old.len()..];
    }
    replaced.append(&[path])?;
    Ok(replaced)
}
