//! What `/proc` says of a thread, without stopping it.

use linux_raw_sys::general::*;
use rocinject_core::buffer::text::{contains, decimal, number, words};
use rocinject_core::process::Process;
use rocinject_core::process::status::Fields;
use rocinject_core::sys::clock::Time;
use rustix::process::Pid;

use crate::model::State;
use crate::native::Registers;

/// `AMDKFD_IOC_WAIT_EVENTS`, where a thread waits for the GPU.
const KFD_WAIT_EVENTS: u64 = 0xc018_4b0c;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub state: State,
    /// Its id in its own PID namespace.
    pub inner_id: u32,
    /// How often it has gone to sleep, and how often it has been preempted.
    pub sleeps: u64,
    preemptions: u64,
}

impl Status {
    /// `None` if the thread has exited.
    pub fn read(process: &Process, tid: Pid) -> Option<Self> {
        let text = process.thread_file(tid, "status").ok()?;
        let fields = Fields::of(&text)?;
        let last = |name| fields.get(name).last().and_then(decimal);
        Some(Self {
            state: match fields.get("State:").next()? {
                b"R" => State::Running,
                b"D" => State::Uninterruptible,
                b"T" | b"t" => State::Stopped,
                b"Z" | b"X" => return None,
                _ => State::Sleeping,
            },
            inner_id: last("NSpid:").or_else(|| last("Pid:"))?.try_into().ok()?,
            sleeps: last("voluntary_ctxt_switches:").unwrap_or(0),
            preemptions: last("nonvoluntary_ctxt_switches:").unwrap_or(0),
        })
    }
}

/// For how long a thread has had a CPU. The kernel brings it up to date at each clock tick.
pub fn run_time(process: &Process, tid: Pid) -> Option<Time> {
    words(&process.thread_file(tid, "schedstat").ok()?).next().and_then(decimal).map(Time)
}

/// How many bytes a thread has written, if its mean `write` is long enough for a stop to cut it short.
pub fn long_writes(process: &Process, tid: Pid) -> Option<u64> {
    let counters = process.thread_file(tid, "io").ok()?;
    // The file begins with rchar, wchar, syscr and syscw.
    let mut counters = words(&counters).filter_map(decimal);
    let (bytes, calls): (u64, u64) = (counters.nth(1)?, counters.nth(1)?);
    (bytes > calls.saturating_mul(PIPE_BUF.into())).then_some(bytes)
}

/// Where in the kernel a thread waits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Wait {
    /// The call is `None` for a page fault or a stop. The words are its arguments, and then two registers.
    Call { number: Option<u32>, words: Vec<u64> },
    /// A sidecar may not read the system call, but it may read the name of the kernel's function.
    Function(Option<String>),
}

impl Wait {
    /// `None` if the thread is running.
    pub fn read(process: &Process, tid: Pid) -> Option<Self> {
        process.system_call(tid).map_or_else(|_| Some(Self::function(process, tid)), |line| Self::parse(&line))
    }

    fn function(process: &Process, tid: Pid) -> Self {
        let function = process.thread_file(tid, "wchan").ok().filter(|function| **function != *b"0");
        Self::Function(function.map(|function| String::from_utf8_lossy(&function).into_owned()))
    }

    /// Whether the thread that is in this wait may be stopped. For a `read`, that depends on what it reads.
    pub fn allows_stop(&self, process: &Process, tid: Pid) -> bool {
        let is_read = matches!(self, Self::Call { number: Some(number), .. } if *number == __NR_read);
        if is_read { Self::function(process, tid).survives_stop() } else { self.survives_stop() }
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = words(line);
        let call = decimal(fields.next()?).and_then(|call| call.try_into().ok());
        let words: Vec<_> = fields.map(|word| number(word.strip_prefix(b"0x")?, 16)).collect::<Option<_>>()?;
        (!words.is_empty()).then_some(Self::Call { number: call, words })
    }

    pub fn registers(&self) -> Option<Registers> {
        let Self::Call { words, .. } = self else { return None };
        let (arguments, &[stack_pointer, instruction]) = words.split_last_chunk()?;
        Some(Registers::of_sleeping(stack_pointer, instruction, arguments))
    }

    pub fn name(&self) -> Option<String> {
        match self {
            Self::Call { number, .. } => number.map(system_call_name),
            Self::Function(function) => function.clone(),
        }
    }

    /// Whether the kernel itself resumes the wait after a stop, with its deadline unchanged, even if we die.
    /// `epoll_wait` and sockets with timeouts do not, and a stop cuts a long `write` short.
    #[allow(non_upper_case_globals, reason = "the kernel's names")]
    fn survives_stop(&self) -> bool {
        match self {
            Self::Call { number: Some(__NR_ioctl), words } => {
                words.get(1).is_some_and(|&request| request as u32 as u64 == KFD_WAIT_EVENTS)
            }
            Self::Call { number: Some(number), .. } => matches!(
                *number,
                __NR_futex
                    | __NR_nanosleep
                    | __NR_clock_nanosleep
                    | __NR_poll
                    | __NR_ppoll
                    | __NR_select
                    | __NR_pselect6
                    | __NR_pause
                    | __NR_rt_sigsuspend
                    | __NR_wait4
                    | __NR_waitid
                    | __NR_flock
                    | __NR_restart_syscall
            ),
            Self::Call { number: None, .. } => true,
            Self::Function(function) => function.as_deref().is_some_and(|function| {
                let is_any = |parts: &[u8]| words(parts).any(|part| contains(function.as_bytes(), part));
                is_any(b"futex nanosleep poll select pause sigsuspend do_wait pipe_read kfd_wait")
                    && !is_any(b"ep_poll epoll")
            }),
        }
    }
}

/// Only the calls that can wait for long have names here.
fn system_call_name(number: u32) -> String {
    macro_rules! named {
        ($($call:ident)*) => { [$(($call, stringify!($call))),*] };
    }
    const CALLS: &[(u32, &str)] = &named! {
        __NR_read __NR_readv __NR_pread64 __NR_preadv __NR_preadv2 __NR_write __NR_writev __NR_pwrite64 __NR_pwritev
        __NR_pwritev2 __NR_sendfile __NR_splice __NR_copy_file_range __NR_ioctl __NR_fcntl __NR_flock
        __NR_open __NR_openat __NR_openat2 __NR_close __NR_stat __NR_fstat __NR_lstat __NR_newfstatat __NR_statx
        __NR_statfs __NR_access __NR_faccessat __NR_faccessat2 __NR_readlink __NR_getdents64 __NR_lseek
        __NR_mkdir __NR_mkdirat __NR_rmdir __NR_unlink __NR_unlinkat __NR_rename __NR_renameat __NR_renameat2
        __NR_fsync __NR_fdatasync __NR_sync __NR_syncfs __NR_msync __NR_ftruncate __NR_fallocate
        __NR_mmap __NR_munmap __NR_mremap __NR_mprotect __NR_madvise __NR_mlock __NR_brk __NR_mbind
        __NR_connect __NR_accept __NR_accept4 __NR_sendto __NR_sendmsg __NR_sendmmsg __NR_recvfrom __NR_recvmsg
        __NR_recvmmsg __NR_poll __NR_ppoll __NR_select __NR_pselect6 __NR_epoll_wait __NR_epoll_pwait
        __NR_epoll_pwait2 __NR_io_getevents __NR_io_uring_enter __NR_futex __NR_futex_waitv __NR_semop
        __NR_semtimedop __NR_msgrcv __NR_msgsnd __NR_nanosleep __NR_clock_nanosleep __NR_sched_yield __NR_pause
        __NR_rt_sigsuspend __NR_rt_sigtimedwait __NR_restart_syscall __NR_kill __NR_tgkill __NR_getrandom
        __NR_clone __NR_clone3 __NR_fork __NR_vfork __NR_execve __NR_wait4 __NR_waitid __NR_exit_group
    };
    let name = CALLS.iter().find(|(call, _)| *call == number).and_then(|(_, name)| name.strip_prefix("__NR_"));
    name.map_or_else(|| format!("system call {number}"), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_named_and_only_some_survive_a_stop() {
        let call = |line: &str| Wait::parse(line.as_bytes()).unwrap();
        let function = |name: &str| Wait::Function(Some(name.into()));
        let cases = [
            (call("202 0x1 0x80 0x2 0x0 0x0 0x0 0x7000 0x4000\n"), Some("futex"), true),
            (call("16 0x3 0xffffffffc0184b0c 0x2 0x0 0x0 0x0 0x7000 0x4000\n"), Some("ioctl"), true),
            (call("16 0x3 0x5401 0x2 0x0 0x0 0x0 0x7000 0x4000\n"), Some("ioctl"), false),
            (call("1 0x1 0x80 0x2 0x0 0x0 0x0 0x7000 0x4000\n"), Some("write"), false),
            (call("232 0x1 0x80 0x2 0x0 0x0 0x0 0x7000 0x4000\n"), Some("epoll_wait"), false),
            (call("999 0x1 0x80 0x2 0x0 0x0 0x0 0x7000 0x4000\n"), Some("system call 999"), false),
            (call("-1 0x7000 0x4000\n"), None, true),
            (function("anon_pipe_read"), Some("anon_pipe_read"), true),
            (function("pipe_write"), Some("pipe_write"), false),
            (function("ep_poll"), Some("ep_poll"), false),
            (Wait::Function(None), None, false),
        ];
        for (wait, name, survives) in cases {
            assert_eq!((wait.name().as_deref(), wait.survives_stop()), (name, survives), "{wait:?}");
        }
        assert_eq!(Wait::parse(b"running\n"), None);
    }
}
