//! The directory of `report --kineto`.

use std::cell::Cell;
use std::io::{self, ErrorKind, Write};

use linux_raw_sys::general::SIGXFSZ;
use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::sys::{file, signal};
use rocinject_report::format::kineto::KinetoFile;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, mkdirat, unlinkat};
use rustix::io::Errno;

use super::file::MODE;
use crate::os::raise_file_limit;
use crate::os::room::{SHARE, SharedRoom};

const REMEDY: &str = "Give --kineto a new or empty directory where there is room";
/// Stands for the end of our share of the room.
const FULL: Errno = Errno::CANCELED;

pub struct KinetoDirectory {
    path: Vec<u8>,
    directory: OwnedFd,
    is_new: bool,
    failure: Cell<Option<Errno>>,
    /// All the files together take what one trace may. `ulimit -f` is for each, and the kernel sees to that.
    room: SharedRoom,
}

pub struct RankFile<'d> {
    file: OwnedFd,
    directory: &'d KinetoDirectory,
}

impl KinetoDirectory {
    /// Makes it and its parents if need be.
    pub fn open(path: &[u8]) -> Result<Self> {
        raise_file_limit();
        // So that a write past `ulimit -f` fails instead of ending us.
        let _ = signal::set_ignored(SIGXFSZ, true);
        // If one of these fails for a reason that matters, the last fails too.
        for (end, _) in path.iter().enumerate().filter(|&(_, &byte)| byte == b'/') {
            let _ = mkdirat(CWD, &path[..end], Mode::from(0o777));
        }
        let made = mkdirat(CWD, path, Mode::from(0o777));
        let opened = file::open(CWD, path, OFlags::RDONLY | OFlags::DIRECTORY);
        let directory =
            opened.map_err(|errno| failure(path, made.err().filter(|&it| it != Errno::EXIST).unwrap_or(errno)))?;
        // HolisticTraceAnalysis takes every such file for a rank.
        let has_traces = file::any_entry(CWD, path, &mut |name| name.ends_with(b".json") || name.ends_with(b".gz"));
        if has_traces.map_err(|errno| failure(path, errno))? {
            let error =
                error!(TraceFailed, "{} already has .json or .gz files, which would be taken for ranks", Escaped(path));
            return Err(error.with_remedy(REMEDY));
        }
        let (failure, room) = (Cell::new(None), SharedRoom::new(SHARE));
        Ok(Self { path: path.into(), directory, is_new: made.is_ok(), failure, room })
    }

    pub fn create(&self, name: &str) -> io::Result<RankFile<'_>> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let file = self.note(file::create(self.directory.as_fd(), name.as_bytes(), flags, MODE))?;
        Ok(RankFile { file, directory: self })
    }

    /// Removes the files of processes with no work on a GPU, or all if one failed, and counts the rest.
    pub fn keep(&self, files: &[KinetoFile]) -> Result<usize> {
        let kept = files.iter().filter(|file| file.has_gpu_work).count();
        let error = match self.failure.get() {
            Some(FULL) => {
                let (path, reason) = (Escaped(&self.path), self.room.bound().reason());
                error!(TraceFailed, "nothing was written to {path}, {reason}").with_remedy(REMEDY)
            }
            Some(errno) => failure(&self.path, errno),
            None if kept == 0 => error!(TraceFailed, "the trace has no kernel or copy for --kineto to write")
                .with_remedy("Record while the job uses its GPU"),
            None => {
                files.iter().filter(|file| !file.has_gpu_work).for_each(|file| self.remove(file));
                return Ok(kept);
            }
        };
        self.discard(files);
        Err(error)
    }

    pub fn discard(&self, files: &[KinetoFile]) {
        files.iter().for_each(|file| self.remove(file));
        if self.is_new {
            let _ = unlinkat(CWD, &self.path[..], AtFlags::REMOVEDIR);
        }
    }

    fn remove(&self, file: &KinetoFile) {
        let _ = unlinkat(&self.directory, &file.name[..], AtFlags::empty());
    }

    fn note<T>(&self, result: rustix::io::Result<T>) -> io::Result<T> {
        result.inspect_err(|&errno| self.failure.set(Some(errno))).map_err(|_| ErrorKind::Other.into())
    }
}

impl Write for RankFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let fits = self.directory.room.take(&self.file, bytes.len() as u64);
        let result = if fits { file::write_all(self.file.as_fd(), bytes) } else { Err(FULL) };
        self.directory.note(result).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn failure(path: &[u8], errno: Errno) -> Error {
    error!(TraceFailed, "cannot write to {}: {}", Escaped(path), Reason(errno)).with_remedy(REMEDY)
}
