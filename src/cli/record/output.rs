//! Where the trace goes: a new file, a device or pipe, or standard output.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::sys::clock;
use rocinject_core::sys::file::{self, Metadata};
use rocinject_core::sys::stdio::STDOUT;
use rocinject_profile::format::trace::TraceWriter;
use rocinject_profile::model::{Item, Sink};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, unlinkat};
use rustix::io::{self, Errno};
use rustix::process::getpid;

use crate::os::time::Utc;
use crate::os::{hostname, stream};
use crate::ui::console::Console;

pub struct Output {
    pub path: Vec<u8>,
    file: OwnedFd,
    /// Whether we made the file.
    is_new: bool,
    may_block: bool,
    failure: Option<Errno>,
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

    fn at(path: &[u8]) -> Result<Self> {
        let exists = Metadata::at(CWD, path).is_ok_and(|metadata| !metadata.is_file());
        let opened = match path {
            b"-" => io::fcntl_dupfd_cloexec(STDOUT, 0),
            _ if exists => file::open(CWD, path, OFlags::WRONLY),
            _ => file::create(CWD, path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::from(0o666)),
        };
        let file = opened.map_err(|errno| failure(path, errno))?;
        let may_block = stream::may_block(&file);
        Ok(Self { path: path.into(), file, is_new: !exists && path != b"-", may_block, failure: None })
    }

    /// Whether a reader can keep a write waiting.
    pub fn may_block(&self) -> bool {
        self.may_block
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// After a failure nothing more is written, and [`Self::close`] reports it.
    pub fn write(&mut self, bytes: &[u8], console: &Console) {
        if self.failure.is_none() {
            let (file, may_block) = (self.file.as_fd(), self.may_block);
            self.failure =
                if may_block { stream::trickle(&self.file, bytes, &console.io) } else { file::write_all(file, bytes) }
                    .err();
        }
    }

    pub fn close(self) -> Result<Vec<u8>> {
        self.failure.map_or(Ok(()), |errno| Err(failure(&self.path, errno)))?;
        Ok(self.path)
    }

    /// For when nothing was recorded.
    pub fn discard(self) {
        if self.is_new {
            let _ = unlinkat(CWD, &self.path[..], AtFlags::empty());
        }
    }
}

fn failure(path: &[u8], errno: Errno) -> Error {
    let failed =
        |reason: &dyn std::fmt::Display| error!(TraceFailed, "cannot write the trace to {}: {reason}", Escaped(path));
    match errno {
        Errno::PIPE => failed(&"its reader has gone"),
        Errno::INTR => failed(&"its reader does not read"),
        Errno::ISDIR => failed(&"it is a directory"),
        errno => failed(&Reason(errno)),
    }
}

/// The sink that writes a trace.
pub struct TraceFile<'a>(TraceWriter<Stream<'a>>);

struct Stream<'a> {
    output: Output,
    console: &'a Console,
}

impl std::io::Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.output.write(bytes, self.console);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl<'a> TraceFile<'a> {
    pub fn new(output: Output, origin: u64, console: &'a Console) -> Self {
        Self(TraceWriter::new(Stream { output, console }, origin))
    }

    pub fn has_failed(&self) -> bool {
        self.0.get_ref().output.has_failed()
    }

    /// Gives the path, unless nothing was recorded.
    pub fn finish(self) -> Result<Option<Vec<u8>>> {
        if self.0.is_empty() {
            self.0.into_inner().output.discard();
            return Ok(None);
        }
        self.0.finish().0.output.close().map(Some)
    }
}

impl Sink for TraceFile<'_> {
    fn accept(&mut self, item: &Item) {
        self.0.accept(item);
    }
}
