//! The stock tool's files. It aborts the job when it cannot write one, so the agent tries first.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;

use rocinject_runtime::sys::file::{self, File};
use rocinject_runtime::sys::time::Clock;
use rocinject_runtime::sys::{self, Result, process};

/// What a capture takes of a directory.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// Each needs an inode and a descriptor.
    pub files: u64,
    pub bytes: u64,
}

pub fn path(parts: &[&[u8]]) -> CString {
    CString::new(parts.concat()).unwrap_or_default()
}

/// The directory of `file`, or the empty path.
pub fn parent(file: &CStr) -> CString {
    let file = file.to_bytes();
    path(&[&file[..file.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]])
}

/// Makes `directory` and those on the way to it, as the tool would.
fn make_all(directory: &CStr) -> Result<()> {
    // On a read-only or closed file system, the error need not say that it exists.
    let make = || file::make_directory(directory).or_else(|errno| file::size(directory).map(drop).or(Err(errno)));
    match make() {
        _ if directory.is_empty() => Ok(()),
        Err(sys::ENOENT) => make_all(&parent(directory)).and_then(|()| make()),
        made => made,
    }
}

/// Does in `directory` what the tool will do, and takes it back but for the directories.
pub fn try_writing(directory: &CStr, needs: Needs) -> Result<()> {
    if needs.bytes > process::file_size_limit() {
        return Err(sys::EFBIG);
    }
    make_all(directory)?;
    // Other ranks may be trying the same directory, from other nodes.
    let (thread, now) = (process::thread_id(), Clock::Monotonic.now());
    let name = |index: u64| path(&[directory.to_bytes(), format!("/.trial-{thread}-{now}-{index}").as_bytes()]);
    let mut files = Vec::new();
    let made =
        (0..needs.files).try_for_each(|index| File::open(&name(index), file::CREATE_NEW).map(|file| files.push(file)));
    let count = files.len() as u64;
    let filled = made.and_then(|()| files.pop().map_or(Ok(()), |file| fill(file, needs.bytes)));
    drop(files);
    for index in 0..count {
        let _ = file::remove(&name(index));
    }
    filled
}

fn fill(file: File, bytes: u64) -> Result<()> {
    match file.allocate(bytes) {
        // Where room cannot be set aside, or a signal came between, one block has to do.
        Err(errno) if ![sys::ENOSPC, sys::EDQUOT, sys::EFBIG, sys::EIO].contains(&errno) => file.write(&[0; 4096]),
        allocated => allocated,
    }?;
    file.close()
}

/// The paths of what is in `directory`.
pub fn entries(directory: &CStr) -> Vec<CString> {
    let mut paths = Vec::new();
    let add = |name: &[u8]| paths.push(path(&[directory.to_bytes(), b"/", name]));
    let _ = File::open(directory, file::READ).and_then(|file| file.for_each_entry(add));
    paths
}

/// The file in which the tool counts a process's captures, to number their names. It would
/// outlive the job, so between calls the agent has its contents instead.
pub struct Counter(Vec<u8>);

impl Counter {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    fn path() -> CString {
        path(&[format!("/tmp/rocprofv3_attach_{}.session", process::id()).as_bytes()])
    }

    pub fn put_back(&self) {
        if !self.0.is_empty() {
            let _ = File::open(&Self::path(), file::CREATE_NEW).and_then(|file| file.write(&self.0));
        }
    }

    pub fn take() -> Self {
        let (path, mut text) = (Self::path(), [0; 32]);
        let length = File::open(&path, file::READ).and_then(|file| file.read(&mut text));
        let _ = file::remove(&path);
        Self(length.ok().and_then(|length| text.get(..length)).unwrap_or_default().to_vec())
    }

    pub fn keep_later(&mut self, other: Self) {
        if (other.0.len(), &other.0) > (self.0.len(), &self.0) {
            *self = other;
        }
    }
}
