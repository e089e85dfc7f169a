//! `--collect DIR`: copies in a directory of ours.

use rocinject_core::buffer::text::{Escaped, pieces, split_last};
use rocinject_core::error;
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::process::path::from_our_directory;
use rocinject_core::sys::clock::timespec;
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{
    Access, AtFlags, CWD, Gid, Mode, OFlags, SeekFrom, Timestamps, accessat, fchmod, fchown, ftruncate, futimens, seek,
    statat,
};
use rustix::io::{self, Errno};

use super::directory::{descend, enter, leads_to, make};
use super::draft::Draft;
use super::found::Found;
use super::transfer::{CopyError, extents, free_prefix, prefixes, read_extents, sync};
use crate::os::room::{self, Bound};
use crate::ui::meter::Meter;

const NAME_MAX: usize = linux_raw_sys::general::NAME_MAX as usize;
/// Waiting for the disk cannot be interrupted, so it never gets more than this to catch up on.
const SYNC_EVERY: usize = 32 << 20;

/// A directory of ours. It is made only when there is something to copy: if the target is to write in the
/// same place, it must be the one to make it.
pub struct Copies {
    /// As much of it as existed, and the names that lead on from there.
    base: OwnedFd,
    rest: Vec<u8>,
    pub path: Vec<u8>,
}

impl Copies {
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

    /// Opens it, first making it if `create`.
    pub fn open(&self, create: bool) -> io::Result<OwnedFd> {
        descend(&self.base, &self.rest, create)
    }

    pub fn copy(&self, from: &OwnedFd, files: &[Found], meter: &Meter, copies: &mut Vec<Found>) -> Result<()> {
        let to = self
            .open(true)
            .map_err(|errno| error!(CollectFailed, "cannot make {}: {}", Escaped(&self.path), Reason(errno)))?;
        let is_taken = |top: &[u8]| statat(&to, top, AtFlags::SYMLINK_NOFOLLOW).is_ok();
        let prefix = free_prefix(files.iter().filter(|found| !self.is_in_place(found)), is_taken);
        for found in files {
            let path = found.path_with(&prefix);
            let copy = if self.is_in_place(found) { Ok(found.clone()) } else { copy(from, found, &to, &path, meter) };
            copies.push(copy.map_err(|errno| {
                let (original, copy) = (Escaped(&found.path), self.path_of(&path));
                error!(CollectFailed, "cannot copy {original} to {}: {}", Escaped(&copy), CopyError(errno))
            })?);
        }
        Ok(())
    }

    fn is_in_place(&self, found: &Found) -> bool {
        leads_to(&self.path_of(&found.path), found.id)
    }

    /// The job may need the same disk, so the copies of a capture leave it half of what is free.
    pub fn check_room(&self, from: &OwnedFd, files: &[Found]) -> Result<()> {
        let files = files.iter().filter(|found| !self.is_in_place(found));
        let data = |found: &Found| Some(extents(&found.open(from).ok()?, found.size));
        let size: u64 = files.filter_map(data).flatten().map(|extent| extent.end - extent.start).sum();
        let Ok(directory) = file::open(self.base.as_fd(), b".", OFlags::RDONLY) else { return Ok(()) };
        match room::free(&directory)
            .into_iter()
            .find(|(_, free)| free.is_some_and(|free| size > free / room::COPIES_SHARE))
        {
            None => Ok(()),
            Some((bound, _)) => Err(no_room(size, &self.path, bound)),
        }
    }

    /// The contents of a copy reach the disk before it gets its name. This sends the names after them.
    pub fn make_durable(&self, copies: &[Found]) -> Result<()> {
        let make_durable = |copy: &Found| {
            let directory = descend(&self.open(false)?, split_last(&copy.path, b'/').0, false)?;
            sync(&file::open(directory.as_fd(), b".", OFlags::RDONLY)?)
        };
        let failure =
            |errno| error!(CollectFailed, "cannot write {} to its disk: {}", Escaped(&self.path), Reason(errno));
        copies.iter().try_for_each(make_durable).map_err(failure)
    }

    pub fn path_of(&self, below: &[u8]) -> Vec<u8> {
        [&self.path[..], b"/", below].concat()
    }
}

/// Puts a file of our own at `path` below `top`, as open as `model` is.
pub fn add(top: &OwnedFd, path: &[u8], name_at: usize, text: &[u8], model: Option<&Metadata>) -> io::Result<Found> {
    let directory = descend(top, split_last(path, b'/').0, false)?;
    let draft = Draft::new(&directory)?;
    file::write_all(draft.file.as_fd(), text).and_then(|()| sync(&draft.file))?;
    model.inspect(|model| copy_metadata(&draft.file, model));
    publish(&draft, path, name_at)
}

pub fn no_room(size: u64, directory: &[u8], bound: Bound) -> Error {
    let (size, directory) = (size.div_ceil(1 << 10), Escaped(directory));
    error!(CollectFailed, "{size} KiB were not copied to {directory}, {}", bound.reason())
        .with_remedy("Give --collect a directory with twice as much room")
}

pub fn unusable(directory: &[u8], errno: Errno) -> Error {
    error!(CollectFailed, "cannot collect into {}: {}", Escaped(directory), Reason(errno))
        .with_remedy("Give --collect a directory that you can write")
}

/// A broken link is not absent: nothing can be made in its place.
fn is_absent(directory: &OwnedFd, name: &[u8]) -> bool {
    statat(directory, name, AtFlags::SYMLINK_NOFOLLOW).is_err_and(|errno| errno == Errno::NOENT)
}

fn copy(from: &OwnedFd, found: &Found, to: &OwnedFd, path: &[u8], meter: &Meter) -> io::Result<Found> {
    let directory = mirror(from, &found.path, to, split_last(path, b'/').0)?;
    let (source, draft) = (found.open(from)?, Draft::new(&directory)?);
    let (mut written, mut unsynced) = (0, 0);
    read_extents(&source, found, &extents(&source, found.size), meter, &mut |offset, block| {
        if std::mem::replace(&mut written, offset + block.len() as u64) != offset {
            seek(&draft.file, SeekFrom::Start(offset))?;
        }
        file::write_all(draft.file.as_fd(), block)?;
        unsynced = (unsynced + block.len()) % SYNC_EVERY;
        if unsynced < block.len() { sync(&draft.file) } else { Ok(()) }
    })?;
    if written < found.size {
        ftruncate(&draft.file, found.size)?;
    }
    sync(&draft.file)?;
    copy_metadata(&draft.file, &Metadata::of(&source)?);
    publish(&draft, path, found.name_at)
}

/// Gives the draft the name in `path`, or another if somebody else was faster.
fn publish(draft: &Draft, path: &[u8], name_at: usize) -> io::Result<Found> {
    let (above, name) = path.split_at(path.len() - split_last(path, b'/').1.len());
    for name in prefixes().map(|prefix| [&prefix, name].concat()) {
        match draft.publish(&name) {
            Err(Errno::EXIST) => {}
            published => return Ok(Found::new([above, &name].concat(), name_at, &published?)),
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

/// Gives the copy the group, permissions and time of the original, as far as its file system has them.
fn copy_metadata(copy: &OwnedFd, original: &Metadata) {
    let mut mode = original.mode & 0o777;
    if fchown(copy, None, Some(Gid::from_raw_unchecked(original.gid))).is_err() {
        // To the original, the members of our group were others.
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    let _ = fchmod(copy, Mode::from(mode));
    let modified = timespec(original.modified);
    let _ = futimens(copy, &Timestamps { last_access: modified, last_modification: modified });
}
