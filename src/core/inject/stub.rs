//! The bytes of `asm/stub.s`.

#![allow(unsafe_code)]

use linux_raw_sys::general::*;
use linux_raw_sys::prctl::PR_SET_NAME;
use rocinject_abi::slot::{MAGIC, PAGE_ADDRESS_AT, SIZE, Word};

use crate::sys::PAGE;

#[derive(Clone, Copy)]
pub enum Label {
    Enter,
    Mapped,
    Unmapped,
    Signalled,
    Idle,
    Store,
    Write,
}

#[repr(C, packed)]
struct Stub {
    slot: [u8; SIZE as usize],
    labels: [u16; Label::Write as usize + 1],
}

core::arch::global_asm!(
    include_str!("../../../asm/stub.s"),
    PAGE = const PAGE,
    PAGE_ADDRESS_AT = const PAGE_ADDRESS_AT,
    MAGIC = const MAGIC,
    RUNNING = const Word::Running.offset(),
    RESULT = const Word::Result.offset(),
    FUNCTION = const Word::Function.offset(),
    ARGUMENTS = const Word::Arguments.offset(),
    ERRNO_LOCATION = const Word::ErrnoLocation.offset(),
    STACK = const Word::Stack.offset(),
    SIGNAL = const Word::Signal.offset(),
    FUTEX_WAIT_PRIVATE = const FUTEX_WAIT_PRIVATE,
    MADV_WIPEONFORK = const MADV_WIPEONFORK,
    MFD_CLOEXEC = const MFD_CLOEXEC,
    PR_SET_NAME = const PR_SET_NAME,
    SIG_BLOCK = const SIG_BLOCK,
    SIG_UNBLOCK = const SIG_UNBLOCK,
    NR_CLOSE = const __NR_close,
    NR_FUTEX = const __NR_futex,
    NR_GETPID = const __NR_getpid,
    NR_GETTID = const __NR_gettid,
    NR_MADVISE = const __NR_madvise,
    NR_MEMFD_CREATE = const __NR_memfd_create,
    NR_MPROTECT = const __NR_mprotect,
    NR_MUNMAP = const __NR_munmap,
    NR_PRCTL = const __NR_prctl,
    NR_RT_SIGPROCMASK = const __NR_rt_sigprocmask,
    NR_RT_SIGRETURN = const __NR_rt_sigreturn,
    NR_TGKILL = const __NR_tgkill,
    NR_WRITE = const __NR_write,
);

// SAFETY: the assembly defines this symbol as read-only data of exactly this layout.
unsafe extern "C" {
    safe static rocinject_stub: Stub;
}

/// A fresh slot: the code, no call page yet, and the magic number last.
pub fn slot() -> &'static [u8] {
    &rocinject_stub.slot
}

impl Label {
    pub fn offset(self) -> u64 {
        let labels = rocinject_stub.labels;
        labels[self as usize].into()
    }
}
