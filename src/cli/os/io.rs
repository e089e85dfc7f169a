//! The command's one way to wait. While it waits it also hears signals and feeds the standard streams.

use std::cell::{Cell, RefCell};

use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::file;
use rocinject_core::sys::stdio::{STDERR, STDIN, STDOUT};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{CWD, OFlags};
use rustix::io::{self, Errno};
use rustix::termios::tcgetwinsize;

use super::outbox::Outbox;
use super::signals::Signals;

/// How long a reader may hold us up once a signal has asked us to finish.
pub(super) const READER_GRACE: Time = Time::from_secs(2);

#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Err,
}

pub struct Io {
    pub signals: Signals,
    outboxes: [RefCell<Outbox>; 2],
    /// False while a target depends on us. Messages are then kept until their reader has room.
    may_wait: Cell<bool>,
    /// Set once a reader has used up its grace.
    has_given_up: Cell<bool>,
}

/// Otherwise the next file that we open, a target's memory perhaps, would receive our messages.
pub fn fill_standard_descriptors() {
    for _ in [STDIN, STDOUT, STDERR].into_iter().filter(|&stream| io::fcntl_getfd(stream).is_err()) {
        std::mem::forget(file::open(CWD, b"/", OFlags::PATH));
    }
}

/// The rows and columns of standard output, if it is a terminal.
pub fn screen() -> Option<(usize, usize)> {
    screen_of(Stream::Out)
}

pub fn screen_of(stream: Stream) -> Option<(usize, usize)> {
    let size = tcgetwinsize(if matches!(stream, Stream::Out) { STDOUT } else { STDERR }).ok()?;
    Some(if size.ws_row == 0 || size.ws_col == 0 { (24, 80) } else { (size.ws_row.into(), size.ws_col.into()) })
}

/// Whether standard output is a pipe that nobody reads any more.
pub fn has_lost_reader() -> bool {
    let mut sources = [PollFd::from_borrowed_fd(STDOUT, PollFlags::empty())];
    poll(&mut sources, Some(&Default::default())) == Ok(1)
}

impl Io {
    pub fn new() -> Self {
        Self {
            signals: Signals::default(),
            outboxes: [STDOUT, STDERR].map(|stream| Outbox::new(stream).into()),
            may_wait: Cell::new(true),
            has_given_up: Cell::new(false),
        }
    }

    pub fn write(&self, stream: Stream, text: &str) {
        let outbox = self.outbox(stream);
        outbox.borrow_mut().push(text);
        outbox.borrow_mut().deliver(self.may_wait.get());
        self.flush();
    }

    /// Runs `work` with no message ever making it wait, and delivers the rest afterwards.
    pub fn without_waiting<T>(&self, work: impl FnOnce() -> T) -> T {
        self.outboxes.iter().for_each(|outbox| outbox.borrow_mut().avoid_blocking());
        self.may_wait.set(false);
        let result = work();
        self.may_wait.set(true);
        self.flush();
        result
    }

    /// Sleeps until one of `sources` is ready, a signal comes, a waiting message can go or `limit` passes.
    pub fn sleep<'a>(&'a self, sources: &mut Vec<PollFd<'a>>, limit: Option<Time>) -> io::Result<usize> {
        let (given, signals) = (sources.len(), self.signals.descriptor());
        sources.extend(signals.map(|signals| PollFd::new(signals, PollFlags::IN)));
        let waiting = self.outboxes.iter().map(RefCell::borrow).filter(|outbox| !outbox.is_empty());
        sources.extend(waiting.map(|outbox| PollFd::from_borrowed_fd(outbox.stream, PollFlags::OUT)));
        let ready = io::retry_on_intr(|| poll(sources, limit.map(clock::timespec).as_ref()))?;
        if signals.is_some() && !sources[given].revents().is_empty() {
            self.signals.receive();
        }
        sources.truncate(given);
        self.outboxes.iter().for_each(|outbox| outbox.borrow_mut().deliver(self.may_wait.get()));
        Ok(ready)
    }

    /// Whether the readers have taken every message.
    pub fn is_drained(&self) -> bool {
        !self.has_backlog(Stream::Out) && !self.has_backlog(Stream::Err)
    }

    pub fn has_backlog(&self, stream: Stream) -> bool {
        !self.outbox(stream).borrow().is_empty()
    }

    /// Why a message to `stream` was lost, if one was.
    pub fn failure(&self, stream: Stream) -> Option<Errno> {
        self.outbox(stream).borrow().failure
    }

    fn outbox(&self, stream: Stream) -> &RefCell<Outbox> {
        &self.outboxes[stream as usize]
    }

    /// Waits for the readers, if we may: for ever, until a signal has asked us to finish.
    fn flush(&self) {
        while self.may_wait.get() && !self.is_drained() {
            let limit = if self.has_given_up.get() {
                Some(Time::ZERO)
            } else {
                self.signals.has_caught().then_some(READER_GRACE)
            };
            if !matches!(self.sleep(&mut Vec::new(), limit), Ok(1..)) {
                return self.has_given_up.set(true);
            }
        }
    }
}
