//! `--collect`: copying a capture's files to our side.

use alloc::format;
use alloc::vec::Vec;

use rocinject_core::buffer::text::{Shown, split_last};
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::process::path::{from_our_directory, join};
use rocinject_core::process::user::path_of;
use rocinject_core::sys::file;
use rocinject_core::{bail, error};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags, access, mkdir, stat, unlinkat};
use rustix::io::{self, Errno};

use super::location::{Found, descend, leads_to};

/// A directory of ours.
pub struct Collector {
    directory: OwnedFd,
    path: Vec<u8>,
}

impl Collector {
    /// Makes the directory before the capture, so that a bad one does not waste it.
    pub fn new(given: &[u8]) -> Result<Self> {
        let path = Self::check(given)?;
        Ok(Self { directory: make_directories(&path).map_err(|errno| unusable(given, errno))?, path })
    }

    /// Checks that the directory could be made and written, and returns its absolute path.
    pub fn check(given: &[u8]) -> Result<Vec<u8>> {
        let path = match given {
            [b'/', ..] => given.to_vec(),
            _ => from_our_directory(given).map_err(|errno| unusable(given, errno))?.to_vec(),
        };
        let mut existing = &path[..];
        loop {
            match access(&[existing, b"/"].concat()[..], Access::WRITE_OK | Access::EXEC_OK) {
                Err(Errno::NOENT) if !existing.is_empty() => existing = split_last(existing, b'/').0,
                Err(errno) => return Err(unusable(given, errno)),
                Ok(()) => return Ok(path),
            }
        }
    }

    /// Copies one file, never over another, and returns the path of the copy.
    pub fn copy(&self, found: &Found) -> Result<Vec<u8>> {
        let wanted = join(&self.path, &found.path)?.to_vec();
        if leads_to(&wanted, &found.file) {
            return Ok(wanted);
        }
        match copy(found, &self.directory) {
            Ok(name) => Ok(join(split_last(&wanted, b'/').0, &name)?.to_vec()),
            Err(errno) => {
                bail!(CollectFailed, "cannot copy {} to {}: {}", Shown(&found.path), Shown(&wanted), Reason(errno))
            }
        }
    }
}

fn unusable(directory: &[u8], errno: Errno) -> Error {
    error!(CollectFailed, "cannot collect into {}: {}", Shown(directory), Reason(errno))
}

/// Returns the name that the copy got.
fn copy(found: &Found, top: &OwnedFd) -> io::Result<Vec<u8>> {
    let source = file::open(CWD, path_of(&found.file).as_bytes(), OFlags::RDONLY)?;
    let (above, name) = split_last(&found.path, b'/');
    let directory = descend(top, above, true)?;
    let (name, copy) = create_beside(&directory, name)?;
    if let Err(errno) = transfer(&source, &copy, found.size) {
        // Half a file would pass for a whole one.
        let _ = unlinkat(&directory, &name[..], AtFlags::empty());
        return Err(errno);
    }
    Ok(name)
}

/// Creates `wanted`, or else `1-wanted`, `2-wanted` and so on, which keeps the extension.
fn create_beside(directory: &OwnedFd, wanted: &[u8]) -> io::Result<(Vec<u8>, OwnedFd)> {
    let mut name = wanted.to_vec();
    for attempt in 1.. {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        match file::create(directory.as_fd(), &name, flags, Mode::from(0o666)) {
            Err(Errno::EXIST) => name = [format!("{attempt}-").as_bytes(), wanted].concat(),
            result => return result.map(|copy| (name, copy)),
        }
    }
    Err(Errno::EXIST)
}

/// Exactly the size that was reported, even if the target keeps writing.
fn transfer(source: &OwnedFd, copy: &OwnedFd, mut left: u64) -> io::Result<()> {
    let mut buffer = alloc::vec![0; 64 << 10];
    while left > 0 {
        let block = left.min(buffer.len() as u64) as usize;
        if file::fill(source.as_fd(), &mut buffer[..block])? < block {
            return Err(Errno::IO);
        }
        file::write_all(copy.as_fd(), &buffer[..block])?;
        left -= block as u64;
    }
    Ok(())
}

fn make_directories(path: &[u8]) -> io::Result<OwnedFd> {
    for end in (1..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/')) {
        match mkdir(&path[..end], Mode::from(0o777)) {
            Err(errno) if stat(&path[..end]).is_err() => return Err(errno),
            _ => {}
        }
    }
    file::open(CWD, &[path, b"/"].concat(), OFlags::PATH | OFlags::DIRECTORY)
}
