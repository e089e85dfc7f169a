//! `--collect`: copying a capture's files to our side.

use alloc::format;
use alloc::vec::Vec;

use rocinject_core::error;
use rocinject_core::error::{Reason, Result};
use rocinject_core::process::root::join;
use rocinject_core::process::user::path_of;
use rocinject_core::sys::file;
use rocinject_core::text::{Shown, split_last};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{Access, CWD, Mode, OFlags, access, fstat, mkdir, stat, unlink};
use rustix::io::{self, Errno};

use crate::capture::Found;

/// A directory of ours, by its absolute path.
pub struct Collector(Vec<u8>);

impl Collector {
    /// Makes the directory before the capture, so that a bad one does not waste it.
    pub fn new(directory: &[u8]) -> Result<Self> {
        let failed = |errno| error!(CollectFailed, "cannot collect into {}: {}", Shown(directory), Reason(errno));
        let absolute = match directory {
            [b'/', ..] => directory.to_vec(),
            _ => join(&file::link(CWD, c"/proc/self/cwd").map_err(failed)?, directory)?.to_vec(),
        };
        make_directories(&absolute).and_then(|()| access(&absolute[..], Access::WRITE_OK)).map_err(failed)?;
        Ok(Self(absolute))
    }

    /// Copies one file, never over another, and returns the path of the copy.
    pub fn copy(&self, found: &Found) -> Result<Vec<u8>> {
        let wanted = join(&self.0, &found.path)?.to_vec();
        copy(found, &wanted).map_err(|errno| {
            error!(CollectFailed, "cannot copy {} to {}: {}", Shown(&found.path), Shown(&wanted), Reason(errno))
        })
    }
}

fn copy(found: &Found, wanted: &[u8]) -> io::Result<Vec<u8>> {
    let original = fstat(&found.file)?;
    if stat(wanted).is_ok_and(|there| (there.st_dev, there.st_ino) == (original.st_dev, original.st_ino)) {
        return Ok(wanted.to_vec());
    }
    let source = file::open(CWD, path_of(&found.file).as_bytes(), OFlags::RDONLY)?;
    make_directories(split_last(wanted, b'/').0)?;
    let (path, copy) = create_beside(wanted)?;
    if let Err(errno) = transfer(&source, &copy, found.size) {
        // Half a file would pass for a whole one.
        let _ = unlink(&path[..]);
        return Err(errno);
    }
    Ok(path)
}

/// Creates `wanted`, or else `1-name`, `2-name` and so on, which keeps the extension.
fn create_beside(wanted: &[u8]) -> io::Result<(Vec<u8>, OwnedFd)> {
    let (directory, name) = split_last(wanted, b'/');
    let mut path = wanted.to_vec();
    for attempt in 1.. {
        match file::create(CWD, &path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::from(0o666)) {
            Err(Errno::EXIST) => path = [directory, format!("/{attempt}-").as_bytes(), name].concat(),
            result => return result.map(|copy| (path, copy)),
        }
    }
    Err(Errno::EXIST)
}

/// Exactly the size that was reported, even if the target keeps writing.
fn transfer(source: &OwnedFd, copy: &OwnedFd, mut left: u64) -> io::Result<()> {
    let mut buffer = [0; 64 << 10];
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

fn make_directories(path: &[u8]) -> io::Result<()> {
    for end in (1..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/')) {
        match mkdir(&path[..end], Mode::from(0o777)) {
            Err(errno) if stat(&path[..end]).is_err() => return Err(errno),
            _ => {}
        }
    }
    file::open(CWD, &[path, b"/"].concat(), OFlags::PATH | OFlags::DIRECTORY).map(drop)
}
