//! Judging from its system call whether a thread is idle, and sending it back into that call
//! so that it notices nothing.

use linux_raw_sys::general::*;
use linux_raw_sys::ptrace::pt_regs;
use rustix::io::Errno;

use crate::sys::ptrace::misreads_passing_masks;

// The kernel's own results for an interrupted call. It turns them into a restart or into EINTR
// on the way back to user space, so no exported header has them.
const ERESTARTSYS: i64 = -512;
const ERESTARTNOHAND: i64 = -514;
const ERESTART_RESTARTBLOCK: i64 = -516;
const EINTR: i64 = -(Errno::INTR.raw_os_error() as i64);
/// `AMDKFD_IOC_WAIT_EVENTS`, where a thread waits for the GPU.
const KFD_WAIT_EVENTS: u32 = 0xc018_4b0c;
const MSG_WAITALL: u64 = 0x100;
const SYSCALL_INSTRUCTION: u64 = 2;

/// What an interruption costs a wait, the most harmless first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// Making the same call again is the same as carrying on.
    Repeatable,
    /// Its deadline is only in the kernel's one restart block, which a callee can overwrite.
    Timed,
    /// It fails with EINTR after any stop, which we undo unless we die first.
    Fragile,
    /// The same, and its timeout starts over.
    FragileTimed,
    /// `Timed` and already restarted once, so that the original call is not known.
    Restarted,
}

impl Wait {
    /// `None` unless the call is one in which a thread idles, rather than one that libc makes
    /// while it holds a lock, or one that an interruption would cut short.
    pub fn of(number: u64, [first, second, third, fourth]: [u64; 4], is_musl: bool) -> Option<Self> {
        let timed = |is_timed| if is_timed { Self::Timed } else { Self::Repeatable };
        let fragile = |is_timed| if is_timed { Self::FragileTimed } else { Self::Fragile };
        #[allow(non_upper_case_globals, reason = "the kernel's names")]
        Some(match u32::try_from(number).ok()? {
            __NR_futex => match (second as i32 & FUTEX_CMD_MASK) as u32 {
                _ if is_lock(number, [first, second, third, fourth], is_musl) => return None,
                FUTEX_WAIT => timed(fourth != 0),
                FUTEX_WAIT_BITSET => Self::Repeatable,
                _ => return None,
            },
            // The kernel has written the time that is left over the request.
            __NR_nanosleep => timed(first != second),
            __NR_clock_nanosleep => timed(second as u32 & TIMER_ABSTIME == 0 && third != fourth),
            __NR_poll => timed(third as i32 >= 0),
            __NR_ioctl if second as u32 == KFD_WAIT_EVENTS => Self::Repeatable,
            __NR_rt_sigsuspend | __NR_pselect6 | __NR_epoll_pwait if misreads_passing_masks() => return None,
            __NR_ppoll if fourth != 0 && misreads_passing_masks() => return None,
            __NR_recvfrom if fourth & MSG_WAITALL != 0 => return None,
            __NR_recvmsg if third & MSG_WAITALL != 0 => return None,
            __NR_read | __NR_readv | __NR_recvfrom | __NR_recvmsg | __NR_accept | __NR_accept4 | __NR_ppoll
            | __NR_select | __NR_pselect6 | __NR_pause | __NR_rt_sigsuspend | __NR_wait4 | __NR_waitid
            | __NR_msgrcv | __NR_flock => Self::Repeatable,
            __NR_epoll_wait | __NR_epoll_pwait => fragile(fourth as i32 >= 0),
            __NR_epoll_pwait2 | __NR_semtimedop => fragile(fourth != 0),
            __NR_rt_sigtimedwait => fragile(third != 0),
            __NR_semop => Self::Fragile,
            __NR_restart_syscall => Self::Restarted,
            _ => return None,
        })
    }

    /// The wait that our stop interrupted. `None` also if the call had already returned.
    pub fn interrupted(registers: &pt_regs, is_musl: bool) -> Option<Self> {
        let arguments = [registers.rdi, registers.rsi, registers.rdx, registers.r10];
        Self::of(registers.orig_rax, arguments, is_musl).filter(|_| wants_restart(registers))
    }

    pub fn needs_restart_block(self) -> bool {
        matches!(self, Self::Timed | Self::Restarted)
    }
}

/// Whether the call waits for a lock. The thread may hold others meanwhile, as `fork` holds all of malloc's.
pub fn is_lock(number: u64, [_, operation, value, _]: [u64; 4], is_musl: bool) -> bool {
    // A contended lock holds 2 in glibc, which in musl is a condition variable. musl's locks hold the sign
    // bit with a count or an owner. The sign bit alone is a C++ future, or a semaphore in musl.
    let is_contended = matches!(value as u32, 0x8000_0001..=0xffff_fffe) || (value as u32 == 2 && !is_musl);
    number == __NR_futex.into() && (operation as i32 & FUTEX_CMD_MASK) as u32 == FUTEX_WAIT && is_contended
}

pub fn wants_restart(registers: &pt_regs) -> bool {
    matches!(registers.rax as i64, ERESTARTNOHAND..=ERESTARTSYS | ERESTART_RESTARTBLOCK)
}

/// Turns the EINTR that our stop caused into a restart, for calls that had done nothing yet.
/// If a signal handler runs, the kernel still returns EINTR. Says whether anything changed.
pub fn undo_eintr(registers: &mut pt_regs) -> bool {
    const REPEATABLE: [u32; 20] = [
        __NR_epoll_wait,
        __NR_epoll_pwait,
        __NR_epoll_pwait2,
        __NR_rt_sigtimedwait,
        __NR_semop,
        __NR_semtimedop,
        __NR_io_getevents,
        __NR_io_uring_enter,
        // These only on a socket with a timeout.
        __NR_accept,
        __NR_accept4,
        __NR_read,
        __NR_readv,
        __NR_recvfrom,
        __NR_recvmsg,
        __NR_recvmmsg,
        __NR_write,
        __NR_writev,
        __NR_sendto,
        __NR_sendmsg,
        __NR_sendmmsg,
    ];
    let undo =
        registers.rax as i64 == EINTR && REPEATABLE.iter().any(|&number| u64::from(number) == registers.orig_rax);
    if undo {
        registers.rax = ERESTARTNOHAND as u64;
    }
    undo
}

/// Whether a system call stop in the callee shows that the restart block has been overwritten.
pub fn overwrites_restart_block(registers: &pt_regs) -> bool {
    let overwriters = [__NR_nanosleep, __NR_clock_nanosleep, __NR_rt_sigreturn].map(u64::from);
    overwriters.contains(&registers.orig_rax) || registers.rax as i64 == ERESTART_RESTARTBLOCK
}

/// Makes the thread repeat its call rather than continue from the restart block.
pub fn forget_restart_block(registers: &mut pt_regs) {
    if registers.rax as i64 == ERESTART_RESTARTBLOCK {
        let is_lost = registers.orig_rax == __NR_restart_syscall.into();
        registers.rax = if is_lost { EINTR } else { ERESTARTNOHAND } as u64;
    }
}

/// Does by hand the restart that the kernel does after a stop, but not after `rt_sigreturn`.
pub fn rewind(registers: &mut pt_regs) {
    forget_restart_block(registers);
    if wants_restart(registers) {
        registers.rax = registers.orig_rax;
        registers.rip = registers.rip.wrapping_sub(SYSCALL_INSTRUCTION);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::ptrace::Registers;

    fn stopped_in(number: u32, result: i64) -> pt_regs {
        pt_regs { orig_rax: number.into(), rax: result as u64, rip: 100, ..Registers::default().general }
    }

    #[test]
    fn only_an_idle_thread_is_waiting() {
        let private = FUTEX_WAIT_PRIVATE.into();
        let cases = [
            (__NR_futex, [0, private, 0, 0], Some(Wait::Repeatable)),
            (__NR_futex, [0, private, 0, 8], Some(Wait::Timed)),
            (__NR_futex, [0, private, 2, 0], None),
            (__NR_futex, [0, private, 0x8000_0002, 0], None),
            (__NR_clock_nanosleep, [0, 0, 8, 0], Some(Wait::Timed)),
            (__NR_clock_nanosleep, [0, 0, 8, 8], Some(Wait::Repeatable)),
            (__NR_poll, [0, 0, u32::MAX.into(), 0], Some(Wait::Repeatable)),
            (__NR_epoll_wait, [0, 0, 1, 5], Some(Wait::FragileTimed)),
            (__NR_recvfrom, [0, 0, 0, MSG_WAITALL], None),
            (__NR_write, [0; 4], None),
            (__NR_mmap, [0; 4], None),
        ];
        for (number, arguments, expected) in cases {
            assert_eq!(Wait::of(number.into(), arguments, false), expected, "{number} {arguments:?}");
        }
        assert_eq!(Wait::interrupted(&stopped_in(__NR_read, 1), false), None);
        let in_musl = |value| Wait::of(__NR_futex.into(), [0, private, value, 0], true);
        assert_eq!([in_musl(2), in_musl(0x8000_0010)], [Some(Wait::Repeatable), None]);
    }

    #[test]
    fn the_frame_repeats_the_call_unless_it_is_lost() {
        let cases = [
            (__NR_read, ERESTARTSYS, __NR_read.into(), 98),
            (__NR_poll, ERESTART_RESTARTBLOCK, __NR_poll.into(), 98),
            (__NR_restart_syscall, ERESTART_RESTARTBLOCK, EINTR, 100),
        ];
        for (number, result, rax, rip) in cases {
            let mut registers = stopped_in(number, result);
            rewind(&mut registers);
            assert_eq!((registers.rax as i64, registers.rip), (rax, rip));
        }
    }

    #[test]
    fn a_call_with_an_effect_keeps_its_eintr() {
        assert!(undo_eintr(&mut stopped_in(__NR_epoll_wait, EINTR)));
        assert!(!undo_eintr(&mut stopped_in(__NR_close, EINTR)));
        assert!(!undo_eintr(&mut stopped_in(__NR_connect, EINTR)));
    }
}
