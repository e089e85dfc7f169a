//! Text on its way to a standard stream, whose reader may be slow, stalled or gone.

use alloc::collections::VecDeque;
use alloc::format;
use alloc::vec::Vec;

use rocinject_core::sys::file;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use rustix::fs::{CWD, OFlags};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use rustix::termios::isatty;
use rustix::time::Timespec;

pub struct Outbox {
    pub stream: BorrowedFd<'static>,
    /// A terminal can block after it has said that there is room, so we open it again as non-blocking.
    terminal: Option<OwnedFd>,
    messages: VecDeque<Vec<u8>>,
}

impl Outbox {
    pub fn new(stream: BorrowedFd<'static>) -> Self {
        Self { stream, terminal: None, messages: VecDeque::new() }
    }

    /// Prepares for a time in which no write may block.
    pub fn avoid_blocking(&mut self) {
        if isatty(self.stream) {
            let path = format!("/proc/self/fd/{}", self.stream.as_raw_fd());
            self.terminal = file::open(CWD, path.as_bytes(), OFlags::WRONLY | OFlags::NONBLOCK).ok();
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
        let stream = self.terminal.as_ref().map_or(self.stream, AsFd::as_fd);
        while let Some(message) = self.messages.front_mut()
            && poll(&mut [PollFd::new(&stream, PollFlags::OUT)], Some(&Timespec::default())) != Ok(0)
        {
            let length = if may_block { message.len() } else { message.len().min(PIPE_BUF) };
            match rustix::io::write(stream, &message[..length]) {
                Ok(count) if count < message.len() => drop(message.drain(..count)),
                Err(Errno::AGAIN | Errno::INTR) => return,
                Ok(_) | Err(_) => drop(self.messages.pop_front()),
            }
        }
    }
}
