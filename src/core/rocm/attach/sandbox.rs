//! Making no system call in a target that its seccomp filter may kill it for.
//!
//! | The filter | What is done |
//! |---|---|
//! | can be read | It is run on each call that we would make. One that kills is a refusal |
//! | is a container's | Everything goes ahead, but for `memfd_create`, unless we have survived it under that filter |
//! | is unknown | The recorder loads with only calls that the C library makes for any program. The SDK is refused |

use linux_raw_sys::general::*;
use linux_raw_sys::prctl::PR_SET_NAME;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::error::Result;
use crate::inject::Held;
use crate::process::Process;
use crate::process::seccomp::{self, Filter, SystemCall};
use crate::process::status::Status;
use crate::{bail, error};

macro_rules! calls {
    ($($number:ident $(($($argument:expr),*))?)*) => {
        &[$(SystemCall { name: stringify!($number), number: $number, arguments: &[$($($argument),*)?] }),*]
    };
}

const THREAD: u32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS;

/// The calls of the stub, of `dlopen`, and of the recorder's thread.
const FOR_ANY: &[SystemCall] = calls! {
    __NR_mmap __NR_mprotect __NR_munmap __NR_madvise(0, 0, MADV_WIPEONFORK) __NR_getpid __NR_gettid __NR_tgkill
    __NR_rt_sigprocmask __NR_rt_sigreturn __NR_openat __NR_read __NR_write __NR_close __NR_newfstatat __NR_futex
    __NR_clone(THREAD) __NR_exit __NR_clock_gettime __NR_clock_nanosleep __NR_readlink __NR_prlimit64
};
/// What the agent, the SDK and the stock tool add. Not every capture makes each, so `--force` leaves these out.
const FOR_SDK: &[SystemCall] = calls! {
    __NR_rt_sigaction __NR_prctl(PR_SET_NAME) __NR_getppid __NR_getpgid __NR_getsid __NR_uname __NR_sysinfo
    __NR_sched_getaffinity __NR_getcwd __NR_chdir __NR_unshare(CLONE_FS) __NR_mkdir __NR_rmdir __NR_unlink __NR_rename
    __NR_symlink __NR_getdents64 __NR_statfs __NR_fcntl __NR_dup2 __NR_lseek __NR_pread64 __NR_pwrite64
    __NR_writev __NR_fallocate __NR_ftruncate __NR_fsync __NR_fdatasync
};
const FOR_MEMFD: &[SystemCall] = calls! { __NR_memfd_create(0, MFD_CLOEXEC) __NR_fallocate };
const FOR_NAMED_FILE: &[SystemCall] = calls! { __NR_unlink };

/// What is to run in the target.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Payload {
    /// A library of ours alone, such as the recorder that uses HIP's hook.
    Library,
    /// AMD's SDK with any tool, and the agent.
    Sdk,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Permission {
    Safe,
    /// The filter is not known, and the user has accepted the risk.
    Forced,
    Unsafe,
}

#[derive(Clone, Copy)]
pub(super) struct Sandbox {
    filter: Filter,
    payload: Payload,
    pub is_forced: bool,
    is_confirmed: bool,
    pub memfd: Permission,
    pub named_file: Permission,
}

impl Sandbox {
    /// Judges by what `/proc` shows, and takes a filter that can be read for harmless until it has been.
    pub fn for_library(process: &Process, status: &Status, is_forced: bool) -> Self {
        Self::under(Filter::of(process, status), Payload::Library, is_forced)
    }

    pub fn for_sdk(process: &Process, status: &Status, is_forced: bool) -> Result<Self> {
        Self::under(Filter::of(process, status), Payload::Sdk, is_forced).checked()
    }

    /// Under a filter that we share with the target, we can make a memfd in its stead. If that kills, it kills us,
    /// so this is not for the C library.
    pub fn try_memfd_ourselves(&mut self, process: &Process, status: &Status) {
        if self.filter == Filter::OfContainer && seccomp::is_shared_with_us(process, status) {
            drop(memfd_create(c"rocinject", MemfdFlags::CLOEXEC));
            self.memfd = Permission::Safe;
        }
    }

    fn under(filter: Filter, payload: Payload, is_forced: bool) -> Self {
        let in_doubt = if is_forced { Permission::Forced } else { Permission::Unsafe };
        let (memfd, named_file) = match filter {
            Filter::None | Filter::Readable => (Permission::Safe, Permission::Safe),
            Filter::OfContainer => (in_doubt, Permission::Safe),
            Filter::Unknown => (in_doubt, in_doubt),
        };
        Self { filter, payload, is_forced, is_confirmed: false, memfd, named_file }
    }

    fn checked(self) -> Result<Self> {
        if self.filter == Filter::Unknown && self.payload == Payload::Sdk && !self.is_forced {
            bail!(SeccompFilter, "it has a seccomp filter of its own that we may not read, and that could kill it");
        }
        Ok(self)
    }

    /// Must come before each call. The first time, it judges the filters of the thread that will make the calls.
    pub fn admit(&mut self, held: &mut Held, process: &Process) -> Result<()> {
        if !self.is_confirmed {
            *self = Self { is_confirmed: true, ..self.confirmed(held, process)? };
        }
        if self.filter == Filter::Unknown || (self.filter == Filter::OfContainer && self.payload == Payload::Library) {
            held.avoid_tgkill();
        }
        Ok(())
    }

    fn confirmed(&self, held: &Held, process: &Process) -> Result<Self> {
        if held.filter_count == 0 {
            return Ok(Self::under(Filter::None, self.payload, self.is_forced));
        }
        let Some(filters) = held.read_filters() else {
            let status = process.thread_status(held.tid());
            let filter = status.map_or(Filter::Unknown, |status| Filter::unread(process, &status));
            if filter == self.filter {
                return Ok(*self);
            }
            return Self::under(filter, self.payload, self.is_forced).checked();
        };
        let extra = if self.payload == Payload::Sdk && !self.is_forced { FOR_SDK } else { &[] };
        if let Some(call) = FOR_ANY.iter().chain(extra).find(|call| filters.kill(call)) {
            let error = error!(SeccompFilter, "its seccomp filter would kill it for calling {}", call.name());
            return Err(error.with_remedy("Restart it under a filter that allows that call, or makes it fail"));
        }
        let permission = |calls: &[SystemCall]| {
            if calls.iter().any(|call| filters.kill(call)) { Permission::Unsafe } else { Permission::Safe }
        };
        Ok(Self {
            filter: Filter::Readable,
            memfd: permission(FOR_MEMFD),
            named_file: permission(FOR_NAMED_FILE),
            ..*self
        })
    }

    /// Whether the filter itself has said what it does.
    pub fn is_known(&self) -> bool {
        matches!(self.filter, Filter::None | Filter::Readable)
    }
}
