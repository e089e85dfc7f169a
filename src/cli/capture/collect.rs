//! `--collect`: copying a capture's files to our side.

use alloc::vec::Vec;
use alloc::{format, vec};

use rocinject_core::buffer::text::{Shown, pieces, split_last};
use rocinject_core::error;
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::process::path::from_our_directory;
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{Access, AtFlags, CWD, Gid, Mode, OFlags, Stat, Timespec, Timestamps};
use rustix::fs::{accessat, fchmod, fchown, fdatasync, fstat, futimens, statat};
use rustix::io::{self, Errno};

use super::directory::{descend, enter, leads_to, make};
use super::draft::Draft;
use super::location::Found;
use crate::report::meter::Meter;

const NAME_MAX: usize = linux_raw_sys::general::NAME_MAX as usize;
const BLOCK: usize = 256 << 10;
/// Waiting for the disk cannot be interrupted, so it never gets more than this to catch up on.
const SYNC_EVERY: u64 = 32 << 20;

/// A directory of ours. It is made only when there is something to copy: if the target is to write in the
/// same place, it must be the one to make it.
pub struct Collector {
    /// As much of it as existed, and the names that lead on from there.
    base: OwnedFd,
    rest: Vec<u8>,
    path: Vec<u8>,
}

impl Collector {
    /// Tries a write before the capture, so that a bad directory does not waste it.
    pub fn new(given: &[u8]) -> Result<Self> {
        let collector = Self::check(given)?;
        let written = Draft::new(&collector.base).and_then(|draft| file::write_all(draft.file.as_fd(), b"?"));
        written.map_err(|errno| unusable(given, errno))?;
        Ok(collector)
    }

    /// Checks as much as can be checked without a write.
    pub fn check(given: &[u8]) -> Result<Self> {
        Self::find(given).map_err(|errno| unusable(given, errno))
    }

    fn find(given: &[u8]) -> io::Result<Self> {
        let whole = if given.starts_with(b"/") { given.to_vec() } else { from_our_directory(given)?.to_vec() };
        let (mut base, mut path) = (file::open(CWD, b"/", OFlags::PATH)?, Vec::new());
        let mut missing = Vec::new();
        for name in pieces(&whole, b"/").filter(|name| name != b".") {
            if name.len() > NAME_MAX {
                return Err(Errno::NAMETOOLONG);
            } else if name == b".." && missing.pop().is_some() {
                continue;
            } else if !missing.is_empty() || is_absent(&base, name) {
                missing.push(name);
            } else {
                base = file::open(base.as_fd(), name, OFlags::PATH | OFlags::DIRECTORY)?;
                path.extend(b"/".iter().chain(name));
            }
        }
        accessat(&base, c".", Access::WRITE_OK | Access::EXEC_OK, AtFlags::empty())?;
        path.extend(missing.iter().flat_map(|name| b"/".iter().chain(*name)));
        Ok(Self { base, rest: missing.join(&b'/'), path })
    }

    /// Copies the files of one capture from `from`, never over others, and passes on the path of each copy.
    pub fn copy(&self, from: &OwnedFd, files: &[Found], meter: &Meter, mut copied: impl FnMut(Vec<u8>)) -> Result<()> {
        let to = descend(&self.base, &self.rest, true)
            .map_err(|errno| error!(CollectFailed, "cannot make {}: {}", Shown(&self.path), Reason(errno)))?;
        let is_in_place = |found: &Found| leads_to(&self.path_of(&found.path), found.id);
        let prefix = free_prefix(&to, files.iter().filter(|found| !is_in_place(found)));
        for found in files {
            if is_in_place(found) {
                copied(self.path_of(&found.path));
                continue;
            }
            let path = [&found.path[..found.name_at], &prefix, &found.path[found.name_at..]].concat();
            let name = copy(from, found, &to, &path, meter).map_err(|errno| {
                let reason: &dyn core::fmt::Display = match errno {
                    Errno::INTR => &"interrupted",
                    Errno::AGAIN => &"it is still being written",
                    _ => &Reason(errno),
                };
                error!(CollectFailed, "cannot copy {} to {}: {reason}", Shown(&found.path), Shown(&self.path_of(&path)))
            })?;
            copied(self.path_of(&[&path[..path.len() - split_last(&path, b'/').1.len()], &name].concat()));
        }
        Ok(())
    }

    fn path_of(&self, below: &[u8]) -> Vec<u8> {
        [&self.path[..], b"/", below].concat()
    }
}

fn unusable(directory: &[u8], errno: Errno) -> Error {
    error!(CollectFailed, "cannot collect into {}: {}", Shown(directory), Reason(errno))
        .with_remedy("Give --collect a directory that you can write")
}

/// A broken link is not absent: nothing can be made in its place.
fn is_absent(directory: &OwnedFd, name: &[u8]) -> bool {
    statat(directory, name, AtFlags::SYMLINK_NOFOLLOW).is_err_and(|errno| errno == Errno::NOENT)
}

/// Nothing, then `1-`, `2-` and so on, which keep a file's extension.
fn prefixes() -> impl Iterator<Item = Vec<u8>> {
    [Vec::new()].into_iter().chain((1u64..).map(|number| format!("{number}-").into_bytes()))
}

/// One prefix for all, since the files of a capture refer to each other by name.
fn free_prefix<'f>(directory: &OwnedFd, files: impl Iterator<Item = &'f Found> + Clone) -> Vec<u8> {
    let is_taken = |prefix: &[u8], found: &Found| {
        let (above, below) = found.path.split_at(found.name_at);
        let path = [above, prefix, pieces(below, b"/").next().unwrap_or_default()].concat();
        statat(directory, &path[..], AtFlags::SYMLINK_NOFOLLOW).is_ok()
    };
    prefixes().find(|prefix| !files.clone().any(|found| is_taken(prefix, found))).unwrap_or_default()
}

/// Returns the name that the copy got, which differs from that in `path` if somebody else was faster.
fn copy(from: &OwnedFd, found: &Found, to: &OwnedFd, path: &[u8], meter: &Meter) -> io::Result<Vec<u8>> {
    let (above, name) = split_last(path, b'/');
    let directory = mirror(from, &found.path, to, above)?;
    let (source, draft) = (found.open(from)?, Draft::new(&directory)?);
    let original = fstat(&source)?;
    transfer(&source, &draft.file, found.size, meter)?;
    if Metadata::of(&source)?.size != found.size || modified(&fstat(&source)?) != modified(&original) {
        return Err(Errno::AGAIN);
    }
    imitate(&draft.file, &original);
    for name in prefixes().map(|prefix| [&prefix, name].concat()) {
        match draft.publish(&name) {
            Err(Errno::EXIST) => {}
            published => return published.map(|()| name),
        }
    }
    Err(Errno::EXIST)
}

/// Makes the directories `path` below `to`, none more open than its counterpart on the way to `model`.
fn mirror(from: &OwnedFd, model: &[u8], to: &OwnedFd, path: &[u8]) -> io::Result<OwnedFd> {
    let (mut original, mut directory) = (enter(from, b".")?, enter(to, b".")?);
    for (old, new) in pieces(model, b"/").zip(pieces(path, b"/")) {
        original = enter(&original, old)?;
        directory = make(&directory, new, Metadata::of(&original)?.mode & 0o777 | 0o700)?;
    }
    Ok(directory)
}

/// Fails with `EINTR` at an interrupt, and with `EAGAIN` if the source has shrunk.
fn transfer(source: &OwnedFd, copy: &OwnedFd, mut left: u64, meter: &Meter) -> io::Result<()> {
    let mut buffer = vec![0; left.min(BLOCK as u64) as usize];
    loop {
        let block = &mut buffer[..left.min(BLOCK as u64) as usize];
        if file::fill(source.as_fd(), block)? < block.len() {
            return Err(Errno::AGAIN);
        }
        file::write_all(copy.as_fd(), block)?;
        left -= block.len() as u64;
        meter.advance(block.len() as u64)?;
        // A network file system reports a full disk only here.
        if left == 0 || left % SYNC_EVERY >= SYNC_EVERY - BLOCK as u64 {
            fdatasync(copy).or_else(|errno| if errno == Errno::INVAL { Ok(()) } else { Err(errno) })?;
        }
        if left == 0 {
            return Ok(());
        }
    }
}

fn modified(file: &Stat) -> Timespec {
    Timespec { tv_sec: file.st_mtime, tv_nsec: file.st_mtime_nsec as i64 }
}

/// Gives the copy the group, permissions and time of the original, as far as its file system has them.
fn imitate(copy: &OwnedFd, original: &Stat) {
    let mut mode = original.st_mode & 0o777;
    if fchown(copy, None, Some(Gid::from_raw_unchecked(original.st_gid))).is_err() {
        // To the original, the members of our group were others.
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    let _ = fchmod(copy, Mode::from(mode));
    let _ = futimens(copy, &Timestamps { last_access: modified(original), last_modification: modified(original) });
}
