//! A handle on one process that cannot come to mean another when its PID is reused.

use core::cell::{OnceCell, RefCell};
use core::ffi::CStr;

use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{CWD, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{Pid, getpid};

use super::cache::Cache;
use super::stat::Stat;
use super::status::Status;
use crate::buffer::pages::{Bytes, PageBox};
use crate::buffer::text;
use crate::error::{Attempt, Error, Result};
use crate::sys::file::{self, Metadata};
use crate::sys::privilege;
use crate::{bail, error};

/// What tells a process from a later one with the same PID.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub pid: Pid,
    pub started: u64,
}

pub struct Process {
    pub pid: Pid,
    /// The thread through which we look: the first, unless it has exited and left others running.
    pub view: Pid,
    /// That thread's, at the time of opening.
    pub stat: Stat,
    started: u64,
    dir: OwnedFd,
    pub(super) memory: OnceCell<Option<OwnedFd>>,
    pub(super) cache: RefCell<Cache>,
}

/// Checks that we can read `/proc`, and that PIDs there mean what they mean to our system calls.
pub fn check_proc() -> Result<()> {
    file::spare_descriptors().to("open files")?;
    match own_status() {
        Some(status) if status.process == Some(getpid()) && !status.is_nested => Ok(()),
        _ if file::open(CWD, b"/proc/self", OFlags::PATH | OFlags::NOFOLLOW).is_err() => {
            bail!(NoProc, "/proc is not mounted")
        }
        _ => bail!(ForeignProc, "/proc belongs to another PID namespace"),
    }
}

pub fn own_status() -> Option<PageBox<Status>> {
    Status::parse(&file::read_at(CWD, b"/proc/thread-self/status").ok()?)
}

impl Process {
    /// Opens a live process. `pid` may also be a thread's id, which [`Self::status`] reveals.
    pub fn open(pid: Pid) -> Result<PageBox<Self>> {
        let mut process = Self::through(pid, pid)?;
        if process.stat.is_dead {
            let mut live = None;
            process.any_thread(&mut |tid| {
                live = Self::through(pid, tid).ok().filter(|other| !other.stat.is_dead);
                live.is_some()
            });
            let Some(mut live) = live else { bail!(Zombie, "it has exited, and only waits for its parent") };
            // Every later thread counts as forked, with no exec since.
            (live.started, live.stat.is_fork_only) = (process.started, process.stat.is_fork_only);
            process = live;
        }
        Ok(process)
    }

    /// Opens a process again, and fails if it has exited since.
    pub fn reopen(identity: Identity) -> Result<PageBox<Self>> {
        match Self::open(identity.pid) {
            Ok(process) if process.identity() == identity => Ok(process),
            Err(error) if !error.cause().is_non_candidate() => Err(error),
            _ => bail!(TargetExited, "the process has exited"),
        }
    }

    fn through(pid: Pid, view: Pid) -> Result<PageBox<Self>> {
        let failed = |errno| match errno {
            Errno::NOENT | Errno::SRCH => error!(NoSuchProcess, "there is no such process"),
            Errno::ACCESS | Errno::PERM => error!(Denied, "/proc hides other users' processes"),
            errno => Error::system("open it in /proc", errno),
        };
        let path = file::name(format_args!("/proc/{}", view));
        let dir = file::open(CWD, path.as_bytes(), OFlags::PATH | OFlags::DIRECTORY).map_err(failed)?;
        // The thread's file, because the process's own adds up figures over every thread.
        let stat = thread_file(dir.as_fd(), view, "stat").map_err(failed)?;
        let stat = Stat::parse(&stat).ok_or(Errno::SRCH).map_err(failed)?;
        let (memory, cache) = Default::default();
        Ok(PageBox::new(Self { pid, view, stat, started: stat.started, dir, memory, cache })?)
    }

    pub fn identity(&self) -> Identity {
        Identity { pid: self.pid, started: self.started }
    }

    /// Its directory in `/proc`.
    pub fn dir(&self) -> BorrowedFd<'_> {
        self.dir.as_fd()
    }

    pub fn file(&self, name: &str) -> io::Result<Bytes> {
        file::read_at(self.dir(), name.as_bytes())
    }

    pub fn thread_file(&self, tid: Pid, name: &str) -> io::Result<Bytes> {
        thread_file(self.dir(), tid, name)
    }

    /// The line in `/proc` with a thread's system call. Yama keeps it from all but those who may trace the thread.
    pub fn system_call(&self, tid: Pid) -> io::Result<Bytes> {
        self.with_capability(|| self.thread_file(tid, "syscall"))
    }

    /// Opens or reads one of its files, with the file capability if there is one and the caller is entitled to it.
    pub(super) fn with_capability<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let result = privilege::with_capability(|| self.is_open_to_caller(), action)?;
        // Asked again, in case it ran a setuid program between the question and the action.
        if privilege::has_file_capability() && !self.is_open_to_caller() { Err(io::Errno::PERM) } else { Ok(result) }
    }

    pub fn status(&self) -> Result<PageBox<Status>> {
        self.thread_status(self.view).ok_or_else(|| error!(NoSuchProcess, "it has just exited"))
    }

    /// `None` if the process has no such thread.
    pub fn thread_status(&self, tid: Pid) -> Option<PageBox<Status>> {
        Status::parse(&self.thread_file(tid, "status").ok()?)
    }

    pub fn thread_stat(&self, tid: Pid) -> Option<Stat> {
        Stat::parse(&self.thread_file(tid, "stat").ok()?)
    }

    /// Whether the thread has a CPU, or lacks nothing else.
    pub fn is_runnable(&self, tid: Pid) -> bool {
        self.thread_stat(tid).is_some_and(|stat| stat.state == b'R')
    }

    pub fn has_thread(&self, tid: Pid) -> bool {
        file::open(self.dir(), file::name(format_args!("task/{}", tid)).as_bytes(), OFlags::PATH).is_ok()
    }

    pub fn thread_is_named(&self, tid: Pid, name: &str) -> bool {
        self.thread_file(tid, "comm").is_ok_and(|comm| comm.strip_suffix(b"\n") == Some(name.as_bytes()))
    }

    /// The first thread, oldest first, that `wanted` accepts.
    pub fn any_thread(&self, wanted: &mut dyn FnMut(Pid) -> bool) -> Option<Pid> {
        let mut found = None;
        // An error means that the process has gone, and then it has no such thread.
        let _ = file::any_entry(self.dir(), b"task", &mut |name| {
            found = text::pid(name).filter(|&tid| wanted(tid));
            found.is_some()
        });
        found
    }

    pub fn link(&self, name: &CStr) -> io::Result<Bytes> {
        file::link(self.dir(), name)
    }

    /// Whether its link `name`, such as `ns/mnt` or `root`, leads where our path `ours` does.
    pub fn shares(&self, name: &[u8], ours: &[u8]) -> bool {
        matches!((Metadata::at(self.dir(), name), Metadata::at(CWD, ours)), (Ok(theirs), Ok(ours)) if theirs.id == ours.id)
    }

    /// Whether the kernel would let us trace it, leaving Yama aside.
    pub fn is_open_to_caller(&self) -> bool {
        self.link(c"exe").is_ok()
    }
}

fn thread_file(dir: BorrowedFd, tid: Pid, name: &str) -> io::Result<Bytes> {
    file::read_at(dir, file::name(format_args!("task/{}/{}", tid, name)).as_bytes())
}
