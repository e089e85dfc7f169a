//! Deleting files of a capture: only those that were listed, and only as they were then.

use rocinject_core::buffer::text::{Escaped, split_last};
use rocinject_core::error;
use rocinject_core::error::{Reason, Result};
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{AtFlags, OFlags, unlinkat};
use rustix::io::{self, Errno};

use super::collect::Collector;
use super::directory::descend;
use super::found::Found;
use super::location::Location;

/// What one capture has left, on the target's side and on ours.
pub struct CaptureFiles {
    pub location: Location,
    pub originals: Vec<Found>,
    pub copies: Vec<Found>,
}

impl CaptureFiles {
    pub fn remove(&self, collector: Option<&Collector>) -> Result<()> {
        let copies = match collector {
            Some(Collector::Directory(copies)) => remove(copies.open(false), &copies.path, &self.copies),
            _ => Ok(()),
        };
        originals(&self.location, &self.originals).and(copies)
    }
}

pub fn originals(location: &Location, files: &[Found]) -> Result<()> {
    let removed = remove(location.open(false), &location.ours, files);
    location.remove_own_directory();
    removed
}

/// Tries every file, and reports the first that stays.
fn remove(directory: io::Result<OwnedFd>, shown: &[u8], files: &[Found]) -> Result<()> {
    let remove = |found: &Found| match directory.as_ref().map_err(|errno| *errno).and_then(|top| unlink(top, found)) {
        // It has gone already, perhaps with its container.
        Ok(()) | Err(Errno::NOENT | Errno::SRCH) => Ok(()),
        Err(errno) => {
            let reason: &dyn std::fmt::Display = if errno == Errno::AGAIN { &"it has changed" } else { &Reason(errno) };
            Err(error!(RemoveFailed, "cannot delete {}/{}: {reason}", Escaped(shown), Escaped(&found.path)))
        }
    };
    files.iter().map(remove).fold(Ok(()), Result::and)
}

fn unlink(top: &OwnedFd, found: &Found) -> io::Result<()> {
    let (mut above, name) = split_last(&found.path, b'/');
    let directory = descend(top, above, false)?;
    if !found.is(&Metadata::of(&file::open(directory.as_fd(), name, OFlags::PATH | OFlags::NOFOLLOW)?)?) {
        return Err(Errno::AGAIN);
    }
    unlinkat(directory, name, AtFlags::empty())?;
    // Directories that bear the capture's name go with their last file.
    while above.len() > found.name_at {
        let (parent, name) = split_last(above, b'/');
        let _ = descend(top, parent, false).and_then(|parent| unlinkat(parent, name, AtFlags::REMOVEDIR));
        above = parent;
    }
    Ok(())
}
