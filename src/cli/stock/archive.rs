//! `--collect -`: a tar stream on standard output.

use std::cell::{Cell, RefCell};

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::{Error, Result};
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::file::{self, Metadata};
use rocinject_core::sys::stdio::STDOUT;
use rocinject_profile::model::Set;
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{FileType, OFlags, fcntl_getfl};
use rustix::io::{self, Errno};
use rustix::termios::isatty;

use super::found::Found;
use super::tar;
use super::transfer::{CopyError, extents, free_prefix, read_extents, sync};
use crate::os::stream;
use crate::ui::console::Console;
use crate::ui::meter::Meter;

/// Nothing wakes the writer of a pipe when it runs empty.
const LOOK_EVERY: Time = Time::from_millis(5);

pub struct Archive {
    out: OwnedFd,
    may_block: bool,
    /// Unpacking would put a second file of one name over the first.
    names: RefCell<Set<Vec<u8>>>,
    /// Whether it stops inside a file. Nothing more is written then, so that tar sees the cut.
    is_broken: Cell<bool>,
}

impl Archive {
    pub fn new() -> Result<Self> {
        let out = io::fcntl_dupfd_cloexec(STDOUT, 0).map_err(failure)?;
        if isatty(&out) {
            return Err(error!(CollectFailed, "standard output is a terminal, which would garble the tar stream")
                .with_remedy("Send it to a file or a pipe, and give kubectl or docker no -t"));
        }
        if !fcntl_getfl(&out).is_ok_and(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR)) {
            return Err(failure(Errno::BADF).with_remedy("Send standard output to a file or a pipe"));
        }
        Ok(Self { may_block: stream::may_block(&out), out, names: RefCell::default(), is_broken: Cell::new(false) })
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.get()
    }

    pub fn copy(&self, from: &OwnedFd, files: &[Found], meter: &Meter, copies: &mut Vec<Found>) -> Result<()> {
        let prefix = free_prefix(files.iter(), |top| self.names.borrow().contains(top));
        for found in files {
            let path = found.path_with(&prefix);
            let sent = found.open(from).and_then(|source| {
                let mode = Metadata::of(&source)?.mode;
                let extents = extents(&source, found.size);
                let header = tar::header(&path, found.size, &extents, mode, found.modified.as_secs());
                self.entry(&header, meter.console, || {
                    read_extents(&source, found, &extents, meter, &mut |_, block| self.write(block, meter.console))?;
                    self.write(tar::padding(tar::stored_size(&extents)), meter.console)
                })
            });
            sent.map_err(|errno| {
                error!(CollectFailed, "cannot stream {}: {}", Escaped(&found.path), CopyError(errno))
            })?;
            self.names.borrow_mut().insert(found.top_with(&prefix));
            copies.push(Found { path, ..*found });
        }
        Ok(())
    }

    /// Adds a file of our own.
    pub fn add(&self, path: &[u8], contents: &[u8], mode: u32, console: &Console) -> io::Result<()> {
        let size = contents.len() as u64;
        self.entry(
            &tar::header(path, size, std::slice::from_ref(&(0..size)), mode, clock::wall().as_secs()),
            console,
            || self.write(&[contents, tar::padding(size)].concat(), console),
        )
    }

    /// Waits until the disk has what was written, or the reader of the pipe has taken it.
    pub fn make_durable(&self, meter: &Meter) -> Result<()> {
        let is_pipe = Metadata::of(&self.out).is_ok_and(|out| out.kind() == FileType::Fifo);
        while is_pipe && io::ioctl_fionread(&self.out).map_err(failure)? > 0 {
            meter.check().map_err(failure)?;
            let mut sources = vec![PollFd::new(&self.out, PollFlags::empty())];
            meter.console.io.sleep(&mut sources, Some(LOOK_EVERY)).map_err(failure)?;
            if !sources[0].revents().is_empty() && io::ioctl_fionread(&self.out) != Ok(0) {
                self.is_broken.set(true);
                return Err(failure(Errno::PIPE));
            }
        }
        sync(&self.out).map_err(failure)
    }

    /// Ends the archive, unless it is broken, which has been reported.
    pub fn close(&self, console: &Console) -> Result<()> {
        if self.is_broken() {
            return Ok(());
        }
        self.write(&tar::END, console).and_then(|()| sync(&self.out)).map_err(failure)
    }

    fn entry(&self, header: &[u8], console: &Console, body: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if self.is_broken.replace(true) {
            return Err(Errno::CANCELED);
        }
        self.write(header, console).and_then(|()| body()).map(|()| self.is_broken.set(false))
    }

    fn write(&self, bytes: &[u8], console: &Console) -> io::Result<()> {
        if self.may_block {
            stream::trickle(&self.out, bytes, &console.io)
        } else {
            file::write_all(self.out.as_fd(), bytes)
        }
    }
}

fn failure(errno: Errno) -> Error {
    error!(CollectFailed, "cannot write the tar stream: {}", CopyError(errno))
}
