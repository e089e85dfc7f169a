//! Reading files and directories without an allocator.

use core::ffi::CStr;
use core::fmt::{self, Write};
use core::mem::MaybeUninit;

use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{Mode, OFlags, RawDir, openat, readlinkat_raw};
use rustix::io::{Errno, Result, read, retry_on_intr, write};

use super::pages::Bytes;

/// The size of the longest path that the kernel takes, with its terminator.
pub const PATH_MAX: usize = linux_raw_sys::general::PATH_MAX as usize;

/// A short path made from numbers and fixed words, such as `task/12/comm`.
pub fn name(path: fmt::Arguments) -> heapless::String<64> {
    let mut name = heapless::String::new();
    name.write_fmt(path).expect("two numbers and a few words fit");
    name
}

/// `openat`, always close-on-exec: another thread of the library's host may exec at any time.
pub fn open(dir: BorrowedFd, path: &[u8], flags: OFlags) -> Result<OwnedFd> {
    create(dir, path, flags, Mode::empty())
}

/// [`open`], with the mode that `O_CREAT` gives a new file.
pub fn create(dir: BorrowedFd, path: &[u8], flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOCTTY;
    let mut terminated = heapless::Vec::<u8, PATH_MAX>::new();
    for part in [path, b"\0"] {
        terminated.extend_from_slice(part).map_err(|_| Errno::NAMETOOLONG)?;
    }
    let path = CStr::from_bytes_with_nul(&terminated).map_err(|_| Errno::INVAL)?;
    retry_on_intr(|| openat(dir, path, flags, mode))
}

/// Where a symbolic link points.
pub fn link(dir: BorrowedFd, path: &CStr) -> Result<Bytes> {
    let mut target = [0; PATH_MAX];
    let len = readlinkat_raw(dir, path, &mut target[..])?;
    Bytes::concat(&[&target[..len]]).map_err(|_| Errno::NOMEM)
}

/// Reads until `buffer` is full or the file ends, and returns the count.
pub fn fill(file: BorrowedFd, buffer: &mut [u8]) -> Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match retry_on_intr(|| read(file, &mut buffer[filled..]))? {
            0 => break,
            count => filled += count,
        }
    }
    Ok(filled)
}

/// A whole file, in pages only if it is too large for the stack.
pub struct Contents {
    small: [u8; 2048],
    len: usize,
    large: Bytes,
}

impl Contents {
    /// Larger than any tool library or `/proc` file, yet a bound on a file that never ends.
    const LIMIT: usize = 1 << 30;

    pub fn read(dir: BorrowedFd, path: &[u8]) -> Result<Self> {
        Self::of(open(dir, path, OFlags::RDONLY)?.as_fd())
    }

    pub fn of(file: BorrowedFd) -> Result<Self> {
        let mut contents = Self { small: [0; _], len: 0, large: Bytes::new() };
        contents.len = fill(file, &mut contents.small)?;
        if contents.len == contents.small.len() {
            let large = &mut contents.large;
            large.append(&[&contents.small]).map_err(|_| Errno::NOMEM)?;
            while contents.len == large.len() {
                if contents.len >= Self::LIMIT {
                    return Err(Errno::FBIG);
                }
                let more = large.extend_zeroed(contents.len).map_err(|_| Errno::NOMEM)?;
                contents.len += fill(file, more)?;
            }
        }
        Ok(contents)
    }
}

impl core::ops::Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let all: &[u8] = if self.large.is_empty() { &self.small } else { &self.large };
        &all[..self.len]
    }
}

/// Streams the records of a file, each ended by `end`, until `wanted` returns true, and says
/// whether it did. A record over 8 KiB is passed over: it holds no path that could be opened.
pub fn any_record(file: BorrowedFd, end: u8, wanted: &mut dyn FnMut(&[u8]) -> bool) -> Result<bool> {
    let mut buffer = [0; 2 * PATH_MAX];
    let (mut kept, mut overlong) = (0, false);
    loop {
        let filled = kept + retry_on_intr(|| read(file, &mut buffer[kept..]))?;
        if filled == kept {
            return Ok(kept != 0 && !overlong && wanted(&buffer[..kept]));
        }
        let mut start = 0;
        while let Some(length) = buffer[start..filled].iter().position(|&byte| byte == end) {
            if !core::mem::take(&mut overlong) && wanted(&buffer[start..start + length]) {
                return Ok(true);
            }
            start += length + 1;
        }
        buffer.copy_within(start..filled, 0);
        kept = filled - start;
        if kept == buffer.len() {
            (kept, overlong) = (0, true);
        }
    }
}

/// Passes each name in a directory to `wanted` until it returns true, and says whether it did.
pub fn any_entry(dir: BorrowedFd, path: &[u8], wanted: &mut dyn FnMut(&[u8]) -> bool) -> Result<bool> {
    let dir = open(dir, path, OFlags::RDONLY | OFlags::DIRECTORY)?;
    // Small, because /proc does work for each entry that it returns and most searches end early.
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(dir, &mut buffer);
    while let Some(entry) = entries.next() {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name if wanted(name) => return Ok(true),
            _ => {}
        }
    }
    Ok(false)
}

pub fn write_all(file: BorrowedFd, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[retry_on_intr(|| write(file, bytes))?..];
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rustix::fs::{MemfdFlags, SeekFrom, memfd_create, seek};

    use super::*;

    fn holding(bytes: &[u8]) -> OwnedFd {
        let file = memfd_create(c"test", MemfdFlags::CLOEXEC).unwrap();
        write_all(file.as_fd(), bytes).unwrap();
        seek(&file, SeekFrom::Start(0)).unwrap();
        file
    }

    #[test]
    fn contents_are_whole_on_both_sides_of_each_growth() {
        for size in [0, 1, 2047, 2048, 2049, 4096, 100_000] {
            let bytes: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
            assert_eq!(*Contents::of(holding(&bytes).as_fd()).unwrap(), bytes);
        }
    }

    #[test]
    fn no_piece_of_an_overlong_record_is_taken_for_a_record() {
        let long = "b".repeat(8000);
        let text = format!("a\n{long}\n{}\n\nlast", "x".repeat(20_000));
        let mut seen = Vec::new();
        let found = any_record(holding(text.as_bytes()).as_fd(), b'\n', &mut |record| {
            seen.push(String::from_utf8_lossy(record).into_owned());
            false
        });
        assert_eq!(found, Ok(false));
        assert_eq!(seen, ["a", &long, "", "last"]);
    }
}
