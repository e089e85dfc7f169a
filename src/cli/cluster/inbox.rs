//! `--collect` from many nodes: each one's files go into a directory with its name.

use rocinject_core::buffer::text::{Escaped, pieces, split_last};
use rocinject_core::error;
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::process::path::from_our_directory;
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{CWD, Mode, OFlags, SeekFrom, fchmod, fdatasync, ftruncate, mkdirat, seek};
use rustix::io::{self, Errno};

use super::message::FileHeader;
use super::wire::damaged;
use crate::os::room::{COPIES_SHARE, SharedRoom};
use crate::stock::copies::{no_room, unusable};
use crate::stock::directory::descend;
use crate::stock::draft::Draft;

pub struct Inbox {
    directory: OwnedFd,
    path: Vec<u8>,
    /// For the files of all nodes together. The job may need the same disk.
    room: SharedRoom,
}

/// A file that is on its way. It leaves nothing behind unless it comes whole.
pub struct IncomingFile<'i> {
    inbox: &'i Inbox,
    draft: Draft<'i>,
    /// Its path on the node.
    pub original: Vec<u8>,
    /// Its path in the inbox.
    name: Vec<u8>,
    size: u64,
    left: u64,
    /// How much of the disk it takes until it has its name.
    unpublished: u64,
    mode: u32,
}

impl Inbox {
    /// Tries a write, so that a bad directory does not waste the capture.
    pub fn new(given: &[u8]) -> Result<Self> {
        let open = || {
            let path = if given.starts_with(b"/") { given.to_vec() } else { from_our_directory(given)?.to_vec() };
            for end in (1..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/')) {
                if Metadata::at(CWD, &path[..end]).is_err() {
                    mkdirat(CWD, &path[..end], Mode::from(0o777))?;
                }
            }
            let directory = file::open(CWD, &path, OFlags::PATH | OFlags::DIRECTORY)?;
            file::write_all(Draft::new(&directory)?.file.as_fd(), b"?")?;
            Ok(Self { directory, path, room: SharedRoom::new(COPIES_SHARE) })
        };
        open().map_err(|errno| unusable(given, errno))
    }

    pub fn expect(&self, node: &str, header: FileHeader) -> Result<IncomingFile<'_>> {
        let FileHeader { path: original, name, size, mode } = header;
        let names: Vec<_> = pieces(&name, b"/").collect();
        if names.is_empty() || names.iter().any(|&name| matches!(name, b"." | b"..")) {
            return Err(damaged());
        }
        let name = [node.as_bytes(), b"/", &names.join(&b'/')].concat();
        let draft = Draft::new(&self.directory).map_err(|errno| failure(&self.path, errno))?;
        Ok(IncomingFile { inbox: self, draft, original, name, size, left: size, unpublished: 0, mode: mode & 0o666 })
    }
}

impl Drop for IncomingFile<'_> {
    fn drop(&mut self) {
        self.inbox.room.give_back(self.unpublished);
    }
}

impl IncomingFile<'_> {
    /// Gives the path of the copy, once it is whole.
    pub fn add(&mut self, chunk: &[u8]) -> Result<Option<Vec<u8>>> {
        self.left = self.left.checked_sub(chunk.len() as u64).ok_or_else(damaged)?;
        let (copy, inbox) = (&self.draft.file, self.inbox);
        // Zeros become a hole, as they may have been on the node.
        let written = if chunk.iter().all(|&byte| byte == 0) {
            seek(copy, SeekFrom::Current(chunk.len() as i64)).and_then(|end| ftruncate(copy, end))
        } else if inbox.room.take(copy, chunk.len() as u64) {
            self.unpublished += chunk.len() as u64;
            file::write_all(copy.as_fd(), chunk)
        } else {
            return Err(no_room(self.size, &inbox.path, inbox.room.bound()));
        };
        let path = written.and_then(|()| (self.left == 0).then(|| self.publish()).transpose());
        path.map_err(|errno| failure(&inbox.path, errno))
    }

    fn publish(&mut self) -> io::Result<Vec<u8>> {
        // A network file system reports a full disk only here.
        fdatasync(&self.draft.file).or_else(|errno| if errno == Errno::INVAL { Ok(()) } else { Err(errno) })?;
        let _ = fchmod(&self.draft.file, Mode::from(self.mode));
        let (above, name) = split_last(&self.name, b'/');
        descend(&self.inbox.directory, above, true)?;
        for number in 0u64.. {
            let prefix = if number == 0 { "/".into() } else { format!("/{number}-") };
            let name = [above, prefix.as_bytes(), name].concat();
            match self.draft.publish(&name) {
                Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno),
                Ok(_) => {
                    self.unpublished = 0;
                    return Ok([&self.inbox.path[..], b"/", &name].concat());
                }
            }
        }
        Err(Errno::EXIST)
    }
}

fn failure(directory: &[u8], errno: Errno) -> Error {
    error!(CollectFailed, "cannot collect into {}: {}", Escaped(directory), Reason(errno))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn zeros_take_no_room_wherever_they_are() {
        let directory = std::env::temp_dir().join(format!("rocinject-inbox-{}", std::process::id()));
        let inbox = Inbox::new(directory.as_os_str().as_encoded_bytes()).unwrap();
        let chunks = [0, 7, 0].map(|byte| vec![byte; 1 << 20]);
        let header = FileHeader { path: b"x".into(), name: b"x".into(), size: 3 << 20, mode: 0o600 };
        let mut incoming = inbox.expect("n1", header).unwrap();
        assert_eq!(chunks.each_ref().map(|chunk| incoming.add(chunk).unwrap().is_some()), [false, false, true]);
        let copy = directory.join("n1/x");
        let (contents, blocks) = (std::fs::read(&copy).unwrap(), copy.metadata().unwrap().blocks());
        std::fs::remove_dir_all(directory).unwrap();
        assert!(contents == chunks.concat() && blocks * 512 < 2 << 20, "{blocks} blocks");
    }
}
