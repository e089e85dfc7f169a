//! Writing data to a reader that may stall, without going deaf to signals.

use rocinject_core::sys::file::Metadata;
use rocinject_core::sys::stdio::STDOUT;
use rustix::event::{PollFd, PollFlags};
use rustix::fd::OwnedFd;
use rustix::fs::{FileType, fstat, stat};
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

/// Whether `path` is `-` or any other name for our standard output. Writing to `/dev/null` twice mixes nothing up.
pub fn is_standard_output(path: &[u8]) -> bool {
    let id = |path: &[u8]| stat(path).ok().map(|file| (file.st_dev, file.st_ino));
    let ours = fstat(STDOUT).ok().map(|file| (file.st_dev, file.st_ino));
    path == b"-" || (ours.is_some() && id(path) == ours && id(b"/dev/null") != ours)
}
