//! A process's memory: through `/proc/<pid>/mem` where that opens, and otherwise through the
//! system calls, which are all that a sidecar with only CAP_SYS_PTRACE has.

use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result, pwrite};
use rustix::process::Pid;

use super::Process;
use crate::memory::{Address, Source};
use crate::sys::ptrace::{self, Request};
use crate::sys::{file, vm};

struct Live<'p>(&'p Process);

impl Source for Live<'_> {
    fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
        match self.0.memory_file() {
            Some(file) => file.read(at, buffer),
            None => vm::read(self.0.view, at.0, buffer),
        }
    }
}

impl Source for Process {
    fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
        self.cache.borrow_mut().read(&Live(self), at, buffer)
    }

    fn refresh(&self) {
        self.cache.take();
    }
}

impl Process {
    /// Its memory as it was at some time since [`Self::open`]: good for an inspection.
    pub fn memory(&self) -> &dyn Source {
        self
    }

    /// Its memory as it is now, for what a call or an exec changes.
    pub fn live_words<const N: usize>(&self, at: Address) -> Result<[u64; N]> {
        <dyn Source>::words(&Live(self), at)
    }

    pub fn read_live(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
        Live(self).read(at, buffer)
    }

    /// Writes data with no thread held. The file is safest for that: it never reaches a later program.
    pub fn write_live(&self, at: Address, bytes: &[u8]) -> Result<()> {
        if self.memory_file().is_some() { self.force(at, bytes) } else { vm::write(self.view, at.0, bytes) }
    }

    fn memory_file(&self) -> Option<&OwnedFd> {
        let open = || self.with_capability(|| file::open(self.dir(), b"mem", OFlags::RDWR)).ok();
        self.memory.get_or_init(open).as_ref()
    }

    /// Whether the kernel lets us at its memory, which is the test that it applies to ptrace.
    pub fn is_traceable(&self) -> bool {
        self.memory_file().is_some()
            || (matches!(vm::read(self.view, 0, &mut [0]), Ok(()) | Err(Errno::FAULT)) && !vm::is_filtered())
    }

    /// Writes data, and fails where the process itself could not, as on a stack's guard page.
    pub fn write(&self, at: Address, bytes: &[u8]) -> Result<()> {
        match vm::write(self.view, at.0, bytes) {
            // Some seccomp profiles allow ptrace but not this call. `mem` ignores protection.
            Err(Errno::PERM | Errno::NOSYS) => {
                let end = at + bytes.len() as u64;
                let fits = self.any_mapping(&mut |mapping| {
                    mapping.is_writable && mapping.range.contains(&at) && end <= mapping.range.end
                })?;
                if fits { self.force(at, bytes) } else { Err(Errno::FAULT) }
            }
            result => result,
        }
    }

    /// Writes whole words of code in ascending order. `tid` must be a thread that we have stopped.
    pub fn write_code(&self, tid: Pid, at: Address, code: &[u8]) -> Result<()> {
        self.force(at, code).or_else(|_| {
            code.as_chunks().0.iter().zip((at.0..).step_by(8)).try_for_each(|(word, address)| {
                ptrace::request(tid, Request::Poke { address, word: u64::from_ne_bytes(*word) })
            })
        })
    }

    fn force(&self, at: Address, bytes: &[u8]) -> Result<()> {
        let count = pwrite(self.memory_file().ok_or(Errno::PERM)?, bytes, at.0)?;
        if count == bytes.len() { Ok(()) } else { Err(Errno::FAULT) }
    }
}
