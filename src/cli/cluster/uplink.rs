//! On a node: how the command hands its results to the head, instead of showing them.

use std::cell::{Cell, RefCell};

use rocinject_core::buffer::text::{Escaped, split_last};
use rocinject_core::error::{Attempt, Reason, Result};
use rocinject_core::sys::clock::Time;
use rocinject_core::sys::file::{self, Metadata};
use rocinject_core::sys::stdio::STDIN;
use rocinject_core::{bail, error};
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{CWD, OFlags};
use rustix::io::{self, Errno};
use rustix::process::Pid;

use super::child;
use super::codec::Encoder;
use super::wire::{Fields, Frame, told};
use crate::options::Action;
use crate::record::span::{Span, Who};
use crate::record::totals::Summary;
use crate::ui::console::Console;
use crate::ui::meter::Meter;
use crate::ui::outcome::{Capture, File, Outcome};

const BLOCK: usize = 64 << 10;

pub struct Uplink {
    pipe: OwnedFd,
    encoder: RefCell<Encoder>,
    wants_spans: Cell<bool>,
    wants_files: Cell<bool>,
}

impl Uplink {
    pub fn new(pipe: OwnedFd) -> Self {
        Self { pipe, encoder: RefCell::default(), wants_spans: false.into(), wants_files: false.into() }
    }

    /// Turns the options that were typed into those of one node.
    pub fn adapt(&self, action: &mut Action, console: &Console) -> Result<()> {
        let files = match action {
            Action::Capture(options) => {
                // A recording waits later, once its recorders are loaded.
                if !options.only_checks() {
                    options.timing.start_at = Some(self.await_start(Time::ZERO, console)?);
                }
                &mut options.files
            }
            Action::Detach(options) => &mut options.files,
            _ => return Ok(()),
        };
        self.wants_files.set(files.collect.take().is_some());
        Ok(())
    }

    /// Says that this node is ready, with the time of its earliest event if it has any. Gives the common start.
    pub fn await_start(&self, earliest: Time, console: &Console) -> Result<Time> {
        self.send(told::READY, &[earliest.0], &[]);
        while console.io.signals.caught().is_none() {
            let (mut sources, mut order) = (vec![PollFd::from_borrowed_fd(STDIN, PollFlags::IN)], Vec::new());
            console.io.sleep(&mut sources, None).to("wait")?;
            if !sources[0].revents().is_empty() {
                child::read(STDIN, &mut order);
                let Ok([start, wants_spans]) = Fields(&order).numbers() else { break };
                self.wants_spans.set(wants_spans != 0);
                return Ok(Time(start));
            }
        }
        bail!(Interrupted, "interrupted before the start")
    }

    pub fn recording(&self, processes: usize) {
        self.send(told::RECORDING, &[processes as u64], &[]);
    }

    pub fn idle(&self) {
        self.send(told::IDLE, &[], &[]);
    }

    /// It goes with the next [`Self::flush`], or sooner.
    pub fn span(&self, who: &Who, span: &Span) {
        if self.wants_spans.get() {
            self.encoder.borrow_mut().span(who, span);
            if self.encoder.borrow().buffer.len() >= BLOCK {
                self.flush();
            }
        }
    }

    pub fn summaries(&self, summaries: &[&Summary]) {
        for summary in summaries {
            self.encoder.borrow_mut().summary(summary);
            self.flush();
        }
        self.send(told::ROUND, &[], &[]);
    }

    /// A row of `list`.
    pub fn cells(&self, cells: &[String]) {
        let add = |frame, cell: &String| Frame::text(frame, cell.as_bytes());
        cells.iter().fold(Frame::new(&mut self.encoder.borrow_mut().buffer, told::CELLS), add);
        self.flush();
    }

    /// Sends the files of a capture, if `--collect` was given. Its outcome is then a failure unless they all went.
    pub fn collect(&self, pid: Pid, outcome: Outcome, console: &Console) -> Outcome {
        let sent = match &outcome {
            _ if !self.wants_files.get() => Ok(()),
            Outcome::Detached(capture) | Outcome::Exited(capture) | Outcome::Failed(_, capture) => {
                self.files(capture, &Meter::new(console))
            }
            _ => Ok(()),
        };
        match (sent, outcome) {
            (Err(error), Outcome::Detached(capture) | Outcome::Exited(capture)) => {
                console.err(format_args!("error: PID {pid}: {error}"));
                Outcome::Failed(error, capture)
            }
            (_, outcome) => outcome,
        }
    }

    fn files(&self, capture: &Capture, meter: &Meter) -> Result<()> {
        // A recording that was ended has no files, and took no call.
        if capture.files.is_none() && (capture.detach_took.is_some() || capture.exited_at.is_some()) {
            bail!(CollectFailed, "its files could not be listed; attach with an --output-directory that you can read");
        }
        for File { path, .. } in capture.files.iter().flatten() {
            let below = capture.directory.as_deref().and_then(|directory| path.strip_prefix(directory));
            self.file(path, below.unwrap_or(split_last(path, b'/').1), meter)
                .map_err(|errno| error!(CollectFailed, "cannot send {}: {}", Escaped(path), Reason(errno)))?;
        }
        Ok(())
    }

    fn file(&self, path: &[u8], name: &[u8], meter: &Meter) -> io::Result<()> {
        let source = file::open(CWD, path, OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK)?;
        let (Metadata { size, mode, .. }, mut buffer) = (Metadata::of(&source)?, vec![0; BLOCK]);
        let mut names = Vec::new();
        Frame::new(&mut names, told::FILE).numbers(&[size, mode.into()]).text(path).text(name);
        file::write_all(self.pipe.as_fd(), &names)?;
        for done in (0..size).step_by(BLOCK) {
            meter.check()?;
            let block = &mut buffer[..BLOCK.min((size - done) as usize)];
            if file::fill(source.as_fd(), block)? < block.len() {
                return Err(Errno::NODATA);
            }
            self.send(told::CHUNK, &[], block);
        }
        Ok(())
    }

    fn send(&self, kind: u8, numbers: &[u64], bytes: &[u8]) {
        Frame::new(&mut self.encoder.borrow_mut().buffer, kind).numbers(numbers).rest(bytes);
        self.flush();
    }

    /// A write fails only if the relay has gone, and then a signal is on its way.
    pub fn flush(&self) {
        let buffer = &mut self.encoder.borrow_mut().buffer;
        let _ = file::write_all(self.pipe.as_fd(), buffer);
        buffer.clear();
    }
}
