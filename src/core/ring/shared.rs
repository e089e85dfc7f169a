//! The memfd that holds a recording. With a descriptor of our own, we can read it after the process has died.

use rustix::fd::{AsFd, AsRawFd, OwnedFd};
use rustix::fs::{CWD, OFlags};
use rustix::io;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::store::Layout;
use crate::memory::{Address, Source};
use crate::process::Process;
use crate::sys::file::{self, Metadata};

/// Reads by the addresses that the target has mapped it at.
pub struct SharedFile {
    file: OwnedFd,
    start: Address,
}

impl SharedFile {
    /// `None` if it is out of our reach, or if the job has put another file in its place.
    pub fn open(process: &Process, descriptor: i32, layout: &Layout) -> Option<Self> {
        let file = through_proc(process, descriptor).or_else(|| through_pidfd(process, descriptor))?;
        let shared = Self { file, start: layout.totals_address() };
        // The first word is the ticket of the window that began the recording.
        let ticket = <dyn Source>::words::<1>(&shared, shared.start).ok()?;
        (ticket != [0] && process.live_words(shared.start) == Ok(ticket)).then_some(shared)
    }
}

impl Source for SharedFile {
    fn read(&self, at: Address, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read(at - self.start.0, buffer)
    }
}

/// Opening a pipe or a device has effects, so the kind of file is checked first.
fn through_proc(process: &Process, descriptor: i32) -> Option<OwnedFd> {
    let found = file::open(process.dir(), file::name(format_args!("fd/{descriptor}")).as_bytes(), OFlags::PATH).ok()?;
    Metadata::of(&found).ok().filter(Metadata::is_file)?;
    file::open(CWD, file::name(format_args!("/proc/self/fd/{}", found.as_raw_fd())).as_bytes(), OFlags::RDONLY).ok()
}

/// This needs only CAP_SYS_PTRACE, and Linux 5.6.
fn through_pidfd(process: &Process, descriptor: i32) -> Option<OwnedFd> {
    let handle = pidfd_open(process.pid, PidfdFlags::empty()).ok()?;
    let file = pidfd_getfd(handle.as_fd(), descriptor, PidfdGetfdFlags::empty()).ok()?;
    Metadata::of(&file).is_ok_and(|metadata| metadata.is_file()).then_some(file)
}
