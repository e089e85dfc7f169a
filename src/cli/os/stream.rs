//! Writing data to a reader that may stall, without going deaf to signals.

use rocinject_core::sys::file::Metadata;
use rustix::event::{PollFd, PollFlags};
use rustix::fd::OwnedFd;
use rustix::fs::FileType;
use rustix::io::{self, Errno};
use rustix::pipe::PIPE_BUF;

use super::io::{Io, READER_GRACE};

/// Whether a write to `file` waits for a reader.
pub fn may_block(file: &OwnedFd) -> bool {
    let is_stream = |metadata: Metadata| matches!(metadata.kind(), FileType::Fifo | FileType::Socket);
    Metadata::of(file).is_ok_and(is_stream) || rustix::termios::isatty(file)
}

/// Never blocks in a write, where no signal of ours would be heard. `EINTR` means that we gave up on the reader.
pub fn trickle(file: &OwnedFd, mut bytes: &[u8], waiter: &Io) -> io::Result<()> {
    while !bytes.is_empty() {
        let limit = waiter.signals.caught().map(|_| READER_GRACE);
        let mut sources = vec![PollFd::new(file, PollFlags::OUT)];
        if waiter.sleep(&mut sources, limit)? == 0 {
            return Err(Errno::INTR);
        }
        if !sources[0].revents().is_empty() {
            match io::write(file, &bytes[..bytes.len().min(PIPE_BUF)]) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                count => bytes = &bytes[count?..],
            }
        }
    }
    Ok(())
}
