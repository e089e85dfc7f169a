//! Opening the output and writing to it.

use std::fmt;

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::sys::clock;
use rocinject_core::sys::file::{self, Metadata};
use rocinject_core::sys::stdio::STDOUT;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, unlinkat};
use rustix::io::{self, Errno};
use rustix::process::getpid;

use crate::os::time::Utc;
use crate::os::{hostname, stream};
use crate::ui::console::Console;

/// Names of ranges, hosts and source files are nobody else's business until the owner shares them.
pub(super) const MODE: Mode = Mode::RUSR.union(Mode::WUSR);

pub struct Output {
    /// As the user gave it.
    pub(super) path: Vec<u8>,
    pub(super) file: OwnedFd,
    pub(super) is_standard_output: bool,
    /// Whether we made the file.
    pub(super) is_new: bool,
    may_block: bool,
}

impl Output {
    /// With no `wanted` path it is a new file here, or `None` where nothing can be written.
    pub fn open(wanted: Option<&[u8]>, console: &Console) -> Result<Option<Self>> {
        let Some(path) = wanted else {
            let name = format!("rocinject-{}-{:#}-{}.json", hostname().replace('/', "_"), Utc(clock::wall()), getpid());
            let warn = |error: &Error| console.err(format_args!("warning: {}; -o - streams it", error.detail()));
            return Ok(Self::at(name.as_bytes()).inspect_err(warn).ok());
        };
        Self::at(path).map(Some)
    }

    /// A regular file is never written over.
    pub fn at(path: &[u8]) -> Result<Self> {
        let is_standard_output = stream::is_standard_output(path);
        let is_special = Metadata::at(CWD, path).is_ok_and(|metadata| !metadata.is_file());
        let opened = if is_standard_output {
            io::fcntl_dupfd_cloexec(STDOUT, 0)
        } else if is_special {
            file::open(CWD, path, OFlags::WRONLY)
        } else {
            file::create(CWD, path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, MODE)
        };
        let file = opened.map_err(|errno| failure(path, errno))?;
        let may_block = stream::may_block(&file);
        let is_new = !is_standard_output && !is_special;
        Ok(Self { path: path.into(), file, is_standard_output, is_new, may_block })
    }

    /// Whether a reader can keep a write waiting.
    pub fn may_block(&self) -> bool {
        self.may_block
    }

    pub(super) fn write(&self, bytes: &[u8], console: &Console) -> io::Result<()> {
        if self.may_block {
            stream::trickle(&self.file, bytes, &console.io)
        } else {
            file::write_all(self.file.as_fd(), bytes)
        }
    }

    /// For when nothing was recorded.
    pub fn discard(self) {
        if self.is_new {
            let _ = unlinkat(CWD, &self.path[..], AtFlags::empty());
        }
    }
}

pub(super) fn failure(path: &[u8], errno: Errno) -> Error {
    let failed =
        |reason: &dyn fmt::Display| error!(TraceFailed, "cannot write the trace to {}: {reason}", Escaped(path));
    match errno {
        Errno::PIPE => failed(&"its reader has gone"),
        Errno::INTR => failed(&"its reader does not read"),
        Errno::ISDIR => failed(&"it is a directory"),
        errno => failed(&Reason(errno)),
    }
}
