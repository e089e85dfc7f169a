//! Reading files and directories without an allocator.

use core::ffi::CStr;
use core::fmt::{self, Write};
use core::mem::MaybeUninit;

use rustix::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use rustix::fs::{CWD, FileType, Mode, OFlags, RawDir, fstat, openat, readlinkat_raw};
use rustix::io::{Errno, Result, read, retry_on_intr, write};
use rustix::process::{Resource, getrlimit};

use super::clock::Time;
use crate::buffer::pages::Bytes;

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

/// As many descriptors as one step of the work has open at once. Many reads take a failure to mean
/// that the process has gone, so running out must be noticed beforehand.
pub fn spare_descriptors() -> Result<[Option<OwnedFd>; 8]> {
    let mut spare = [const { None }; _];
    for slot in &mut spare {
        *slot = Some(open(CWD, b"/", OFlags::PATH)?);
    }
    Ok(spare)
}

/// Whether `file` may be kept open for long. Such files together take at most one in `share` of our descriptors.
pub fn is_within_share(file: &OwnedFd, share: u64) -> bool {
    // The kernel gives out the lowest free number.
    getrlimit(Resource::Nofile).current.is_none_or(|limit| (file.as_raw_fd() as u64) < limit / share)
}

/// The few fields of `stat` that we use.
#[derive(Clone, Copy)]
pub struct Metadata {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub modified: Time,
    /// The device and the inode, which together say which file it is.
    pub id: [u64; 2],
}

impl Metadata {
    pub fn of(file: &OwnedFd) -> Result<Self> {
        let stat = fstat(file)?;
        let (size, id) = (stat.st_size as u64, [stat.st_dev, stat.st_ino]);
        let modified = Time::from_secs(stat.st_mtime as u64) + Time(stat.st_mtime_nsec);
        Ok(Self { mode: stat.st_mode, uid: stat.st_uid, gid: stat.st_gid, size, modified, id })
    }

    /// Of the file at `path`, following links.
    pub fn at(dir: BorrowedFd, path: &[u8]) -> Result<Self> {
        Self::of(&open(dir, path, OFlags::PATH)?)
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub fn is_file(&self) -> bool {
        self.kind() == FileType::RegularFile
    }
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

/// The whole of the file at `path`.
pub fn read_at(dir: BorrowedFd, path: &[u8]) -> Result<Bytes> {
    read_all(open(dir, path, OFlags::RDONLY)?.as_fd())
}

pub fn read_all(file: BorrowedFd) -> Result<Bytes> {
    // Larger than any tool library or `/proc` file, yet a bound on a file that never ends.
    const LIMIT: usize = 1 << 30;
    let mut bytes = Bytes::new();
    while bytes.len() < LIMIT {
        let had = bytes.len();
        let room = bytes.extend_zeroed(had.max(2048))?;
        let (asked, count) = (room.len(), fill(file, room)?);
        if count < asked {
            bytes.truncate(had + count);
            return Ok(bytes);
        }
    }
    Err(Errno::FBIG)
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
            assert_eq!(*read_all(holding(&bytes).as_fd()).unwrap(), bytes);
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
