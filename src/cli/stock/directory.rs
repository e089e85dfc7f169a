//! Opening directories without following a link that a target may have put on the way.

use std::rc::Rc;

use rocinject_core::buffer::text::pieces;
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{CWD, Mode, OFlags, mkdirat};
use rustix::io::{self, Errno};

/// Whether `path`, on our side, is the file with this device and inode.
pub fn leads_to(path: &[u8], id: [u64; 2]) -> bool {
    Metadata::at(CWD, path).is_ok_and(|there| there.id == id)
}

pub fn enter(directory: &OwnedFd, name: &[u8]) -> io::Result<OwnedFd> {
    if name == b".." {
        return Err(Errno::ACCESS);
    }
    file::open(directory.as_fd(), name, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW)
}

/// Enters `name`, first making it if it is not there.
pub fn make(directory: &OwnedFd, name: &[u8], mode: u32) -> io::Result<OwnedFd> {
    let made = mkdirat(directory, name, Mode::from(mode));
    enter(directory, name).map_err(|errno| made.err().filter(|_| errno == Errno::NOENT).unwrap_or(errno))
}

/// Opens the directory `path` below `base`, first making it if `create`.
pub fn descend(base: &OwnedFd, path: &[u8], create: bool) -> io::Result<OwnedFd> {
    pieces(path, b"/").try_fold(enter(base, b".")?, |directory, name| {
        if create { make(&directory, name, 0o777) } else { enter(&directory, name) }
    })
}

/// Directories that are kept open, each once however many targets write there.
#[derive(Default)]
pub struct OpenDirectories(Vec<([u64; 2], Rc<OwnedFd>)>);

impl OpenDirectories {
    /// `None` if descriptors are short: the calls need them more.
    pub fn keep(&mut self, directory: OwnedFd) -> Option<Rc<OwnedFd>> {
        let id = Metadata::of(&directory).ok()?.id;
        if !self.0.iter().any(|(held, _)| *held == id) && file::is_within_share(&directory, 4) {
            self.0.push((id, Rc::new(directory)));
        }
        self.0.iter().find(|(held, _)| *held == id).map(|(_, directory)| Rc::clone(directory))
    }
}
