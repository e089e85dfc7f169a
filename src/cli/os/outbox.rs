//! Text on its way to a standard stream, whose reader may be slow, stalled or gone.

use std::collections::VecDeque;

use rocinject_core::sys::file;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use rustix::fs::{CWD, FileType, OFlags, fstat};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use rustix::termios::isatty;
use rustix::time::Timespec;

pub struct Outbox {
    pub stream: BorrowedFd<'static>,
    /// A terminal, or a pipe with other writers, can block after it has said that there is room. So we
    /// open it again as non-blocking, which the others who share it must not become.
    reopened: Option<OwnedFd>,
    messages: VecDeque<Vec<u8>>,
    /// Why a message was lost, if one was.
    pub failure: Option<Errno>,
}

impl Outbox {
    pub fn new(stream: BorrowedFd<'static>) -> Self {
        Self { stream, reopened: None, messages: VecDeque::new(), failure: None }
    }

    /// Prepares for a time in which no write may block.
    pub fn avoid_blocking(&mut self) {
        if isatty(self.stream) || fstat(self.stream).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo()) {
            let path = format!("/proc/self/fd/{}", self.stream.as_raw_fd());
            self.reopened = file::open(CWD, path.as_bytes(), OFlags::WRONLY | OFlags::NONBLOCK).ok();
        }
    }

    pub fn push(&mut self, text: &str) {
        self.messages.push_back(text.into());
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Writes while the stream has room. A message goes in one write, so that the lines of many nodes do
    /// not mix, unless it is so long that this could block and `may_block` is false.
    pub fn deliver(&mut self, may_block: bool) {
        let stream = self.reopened.as_ref().map_or(self.stream, AsFd::as_fd);
        while let Some(message) = self.messages.front_mut()
            && poll(&mut [PollFd::new(&stream, PollFlags::OUT)], Some(&Timespec::default())) != Ok(0)
        {
            let length = if may_block { message.len() } else { message.len().min(PIPE_BUF) };
            match rustix::io::write(stream, &message[..length]) {
                Ok(count) if count < message.len() => drop(message.drain(..count)),
                Err(Errno::AGAIN | Errno::INTR) => return,
                written => {
                    self.failure = self.failure.or(written.err());
                    self.messages.pop_front();
                }
            }
        }
    }
}
