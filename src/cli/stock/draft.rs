//! A new file that gets its name only once it is whole.

use rocinject_core::process::user::path_of;
use rocinject_core::sys::clock;
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, linkat, renameat_with, unlinkat};
use rustix::io::{self, Errno};
use rustix::process::getpid;

pub struct Draft<'d> {
    pub file: OwnedFd,
    directory: &'d OwnedFd,
    /// A hidden name, where the file system cannot make a file with none, as NFS cannot.
    interim: Option<String>,
}

impl<'d> Draft<'d> {
    /// Only we can read it, until it is given a mode.
    pub fn new(directory: &'d OwnedFd) -> io::Result<Self> {
        let create = |name: &str, flags| {
            file::create(directory.as_fd(), name.as_bytes(), OFlags::WRONLY | flags, Mode::from(0o600))
        };
        match create(".", OFlags::TMPFILE) {
            Err(Errno::OPNOTSUPP | Errno::ISDIR | Errno::INVAL) => {
                let name = format!(".rocinject-{}-{:x}.partial", getpid(), clock::wall().0);
                Ok(Self { file: create(&name, OFlags::CREATE | OFlags::EXCL)?, directory, interim: Some(name) })
            }
            file => Ok(Self { file: file?, directory, interim: None }),
        }
    }

    /// Gives it its name, unless something else has that.
    pub fn publish(&self, name: &[u8]) -> io::Result<Metadata> {
        self.link(name).and_then(|()| Metadata::of(&self.file))
    }

    fn link(&self, name: &[u8]) -> io::Result<()> {
        let Self { file, directory, interim } = self;
        let Some(interim) = interim.as_deref() else {
            return linkat(CWD, path_of(file).as_str(), directory, name, AtFlags::SYMLINK_FOLLOW);
        };
        // NFS has only the second way, and FAT only the first. Object stores have neither.
        match renameat_with(directory, interim, directory, name, RenameFlags::NOREPLACE) {
            Err(Errno::INVAL | Errno::NOSYS) => match linkat(directory, interim, directory, name, AtFlags::empty()) {
                // Both have just found the name free.
                Err(Errno::PERM | Errno::OPNOTSUPP | Errno::NOSYS) => {
                    renameat_with(directory, interim, directory, name, RenameFlags::empty())
                }
                linked => linked,
            },
            renamed => renamed,
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(interim) = self.interim.as_deref() {
            let _ = unlinkat(self.directory, interim, AtFlags::empty());
        }
    }
}
