//! One file of a capture, as it was when it was listed.

use rocinject_core::buffer::text::{pieces, split_last};
use rocinject_core::process::user::path_of;
use rocinject_core::sys::clock::Time;
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{CWD, OFlags};
use rustix::io::{self, Errno};

use super::directory::descend;

#[derive(Clone, Default)]
pub struct Found {
    /// Below the capture's directory.
    pub path: Vec<u8>,
    /// Where in the path the capture's name starts.
    pub name_at: usize,
    pub size: u64,
    pub modified: Time,
    pub id: [u64; 2],
}

impl Found {
    pub fn new(path: Vec<u8>, name_at: usize, file: &Metadata) -> Self {
        Self { path, name_at, size: file.size, modified: file.modified, id: file.id }
    }

    /// Whether `file` is this one, unchanged.
    pub fn is(&self, file: &Metadata) -> bool {
        (file.id, file.size, file.modified) == (self.id, self.size, self.modified)
    }

    /// Its path, with `prefix` before the capture's name.
    pub fn path_with(&self, prefix: &[u8]) -> Vec<u8> {
        let (above, below) = self.path.split_at(self.name_at);
        [above, prefix, below].concat()
    }

    /// The same, but only as far as the file or directory that bears that name.
    pub fn top_with(&self, prefix: &[u8]) -> Vec<u8> {
        let (above, below) = self.path.split_at(self.name_at);
        [above, prefix, pieces(below, b"/").next().unwrap_or_default()].concat()
    }

    /// Opens it for reading, unless something else has taken its place: that could block, or act, when opened.
    pub fn open(&self, directory: &OwnedFd) -> io::Result<OwnedFd> {
        let (above, name) = split_last(&self.path, b'/');
        let file = file::open(descend(directory, above, false)?.as_fd(), name, OFlags::PATH | OFlags::NOFOLLOW)?;
        if !Metadata::of(&file).map(|now| now.is_file() && now.id == self.id)? {
            return Err(Errno::NOENT);
        }
        file::open(CWD, path_of(&file).as_bytes(), OFlags::RDONLY)
    }
}
