//! The ptrace requests that rocinject makes. It never uses `PTRACE_ATTACH`, which sends a signal.

#![allow(unsafe_code)]

use core::mem::{offset_of, zeroed};

use linux_raw_sys::elf_uapi::{NT_PRSTATUS, NT_X86_SHSTK, NT_X86_XSTATE};
use linux_raw_sys::general::{__NR_ptrace, siginfo_t};
use linux_raw_sys::ptrace::*;
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::signal::SignalSet;
use super::syscall::{decode, syscall};
use crate::buffer::pages::Bytes;

/// The kernel's `user_regs_struct`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Registers {
    pub general: pt_regs,
    /// The fs and gs bases and four selectors, which we pass back unchanged.
    segments: [u64; 6],
}

impl Registers {
    /// The base of fs, which points at the C library's data for the thread.
    pub fn thread_pointer(&self) -> u64 {
        self.segments[0]
    }
}

impl Default for Registers {
    fn default() -> Self {
        // SAFETY: every field is an integer.
        unsafe { zeroed() }
    }
}

/// Everything that a call can change and ptrace can put back.
pub struct ThreadState {
    pub registers: Registers,
    /// x87, SSE, AVX, AVX-512, AMX and PKRU, in XSAVE format.
    pub vector: Bytes,
    pub mask: SignalSet,
}

/// The argument of the routines in `asm/registers.s`: two `iovec`s and a signal mask.
#[repr(C)]
struct Transfer {
    general: [usize; 2],
    vector: [usize; 2],
    mask: SignalSet,
}

core::arch::global_asm!(
    include_str!("../../../asm/registers.s"),
    GENERAL = const offset_of!(Transfer, general),
    VECTOR = const offset_of!(Transfer, vector),
    MASK = const offset_of!(Transfer, mask),
    MASK_SIZE = const size_of::<SignalSet>(),
    NR_PTRACE = const __NR_ptrace,
    GETREGSET = const PTRACE_GETREGSET,
    SETREGSET = const PTRACE_SETREGSET,
    GETSIGMASK = const PTRACE_GETSIGMASK,
    SETSIGMASK = const PTRACE_SETSIGMASK,
    NT_PRSTATUS = const NT_PRSTATUS,
    NT_X86_XSTATE = const NT_X86_XSTATE,
);

unsafe extern "C" {
    fn rocinject_save_thread(tid: i32, transfer: &mut Transfer) -> isize;
    fn rocinject_restore_thread(tid: i32, transfer: &mut Transfer) -> isize;
}

impl ThreadState {
    /// Well above the largest vector state today, 11 KiB with AMX, and within one pooled block.
    const VECTOR_ROOM: usize = 15 << 10;

    /// Room for a state. Made before the thread is stopped, to keep the stop short.
    pub fn new() -> Result<Self> {
        let mut vector = Bytes::new();
        vector.extend_zeroed(Self::VECTOR_ROOM)?;
        Ok(Self { registers: Registers::default(), vector, mask: SignalSet::EMPTY })
    }

    fn transfer(&mut self) -> Transfer {
        Transfer {
            general: [&raw mut self.registers as usize, size_of::<Registers>()],
            vector: [self.vector.as_mut_ptr() as usize, self.vector.len()],
            mask: self.mask,
        }
    }

    /// Fails with `EOVERFLOW` if the state may not have been read whole.
    pub fn save(&mut self, tid: Pid) -> Result<()> {
        let mut transfer = self.transfer();
        // SAFETY: the kernel writes only inside the two buffers and the mask.
        decode(unsafe { rocinject_save_thread(tid.as_raw_pid(), &mut transfer) })?;
        // A 32-bit thread has a shorter set, and a full buffer may have been cut.
        if transfer.general[1] != size_of::<Registers>() || transfer.vector[1] >= self.vector.len() {
            return Err(Errno::OVERFLOW);
        }
        self.vector.truncate(transfer.vector[1]);
        self.mask = transfer.mask;
        Ok(())
    }

    pub fn restore(&mut self, tid: Pid) -> Result<()> {
        // SAFETY: the kernel only reads the two buffers and the mask.
        decode(unsafe { rocinject_restore_thread(tid.as_raw_pid(), &mut self.transfer()) }).map(drop)
    }
}

/// # Safety
///
/// `data` must be valid for `request`.
unsafe fn ptrace(request: u32, tid: Pid, address: usize, data: usize) -> Result<()> {
    let arguments = [request as usize, tid.as_raw_pid() as usize, address, data, 0, 0];
    // SAFETY: passed on to the caller.
    unsafe { syscall(__NR_ptrace, arguments) }.map(drop)
}

/// The requests whose arguments are plain numbers.
#[derive(Clone, Copy)]
pub enum Request {
    Seize,
    Interrupt,
    Listen,
    /// Run on, delivering this signal unless it is 0.
    Continue(u32),
    /// The same, but stop at each entry to and exit from a system call.
    Step(u32),
    Detach(u32),
    /// Write one word, even into a page that is not writable.
    Poke {
        address: u64,
        word: u64,
    },
}

pub fn request(tid: Pid, request: Request) -> Result<()> {
    let (request, address, data) = match request {
        // Without TRACESYSGOOD, our death at a system call stop would kill the target with SIGTRAP.
        Request::Seize => (PTRACE_SEIZE, 0, (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC).into()),
        Request::Interrupt => (PTRACE_INTERRUPT, 0, 0),
        Request::Listen => (PTRACE_LISTEN, 0, 0),
        Request::Continue(signal) => (PTRACE_CONT, 0, signal.into()),
        Request::Step(signal) => (PTRACE_SYSCALL, 0, signal.into()),
        Request::Detach(signal) => (PTRACE_DETACH, 0, signal.into()),
        Request::Poke { address, word } => (PTRACE_POKETEXT, address, word),
    };
    // SAFETY: none of these requests touches our memory.
    unsafe { ptrace(request, tid, address as usize, data as usize) }
}

pub fn registers(tid: Pid) -> Result<Registers> {
    let mut registers = Registers::default();
    // SAFETY: the kernel writes one `user_regs_struct`.
    unsafe { ptrace(PTRACE_GETREGS, tid, 0, &raw mut registers as usize) }?;
    Ok(registers)
}

pub fn set_registers(tid: Pid, registers: &Registers) -> Result<()> {
    // SAFETY: the kernel reads one `user_regs_struct`.
    unsafe { ptrace(PTRACE_SETREGS, tid, 0, &raw const *registers as usize) }
}

pub fn set_mask(tid: Pid, mask: SignalSet) -> Result<()> {
    // SAFETY: the kernel reads one signal set.
    unsafe { ptrace(PTRACE_SETSIGMASK, tid, size_of::<SignalSet>(), &raw const mask as usize) }
}

pub fn has_shadow_stack(tid: Pid) -> bool {
    let mut pointer = 0u64;
    let mut iovec = [&raw mut pointer as usize, size_of::<u64>()];
    // SAFETY: the kernel writes only the word and the `iovec`.
    unsafe { ptrace(PTRACE_GETREGSET, tid, NT_X86_SHSTK as usize, &raw mut iovec as usize) }.is_ok()
}

/// The address of the thread's `struct rseq`. `None` if it has none, or before Linux 5.13.
pub fn rseq_area(tid: Pid) -> Option<u64> {
    let mut configuration = [0u64; 3];
    let (size, address) = (size_of_val(&configuration), &raw mut configuration as usize);
    // SAFETY: the kernel writes at most as many bytes as it is told.
    unsafe { ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, size, address) }.ok()?;
    Some(configuration[0]).filter(|&address| address != 0)
}

/// What the kernel says of the stop that a thread is in.
pub struct StopInfo {
    pub signal: u32,
    /// Positive if the kernel raised the signal; the whole status of a ptrace event.
    pub code: i32,
    /// Where a fault happened.
    pub address: u64,
}

/// Fails with `ESRCH` unless the thread is ours and stopped.
pub fn stop_info(tid: Pid) -> Result<StopInfo> {
    // SAFETY: a `siginfo_t` is integers and raw pointers, for which any bits are valid, and the
    // kernel writes exactly one.
    unsafe {
        let mut info: siginfo_t = zeroed();
        ptrace(PTRACE_GETSIGINFO, tid, 0, &raw mut info as usize)?;
        let info = info.__bindgen_anon_1.__bindgen_anon_1;
        let address = info._sifields._sigfault._addr as u64;
        Ok(StopInfo { signal: info.si_signo as u32, code: info.si_code, address })
    }
}

/// Before Linux 5.1, the mask that ptrace reads from a thread in `sigsuspend` and its kin is the
/// passing one, and putting that back would replace the thread's own.
pub fn misreads_passing_masks() -> bool {
    matches!(rustix::system::uname().release().to_bytes(), [..=b'4', b'.', ..] | [b'5', b'.', b'0', b'.', ..])
}

/// Whether something, in practice a seccomp filter, keeps our ptrace calls from the kernel.
pub fn is_filtered() -> bool {
    // No thread has this id, so the kernel itself would answer ESRCH.
    Pid::from_raw(i32::MAX).is_some_and(|nobody| request(nobody, Request::Seize) != Err(Errno::SRCH))
}

/// The instructions of a thread's seccomp filter number `index`. It takes CAP_SYS_ADMIN.
pub fn seccomp_filter(tid: Pid, index: usize) -> Result<Bytes> {
    let read_to = |buffer: *mut u8| {
        let arguments = [PTRACE_SECCOMP_GET_FILTER as usize, tid.as_raw_pid() as usize, index, buffer as usize, 0, 0];
        // SAFETY: the buffer is null, or holds the longest filter that there can be.
        unsafe { syscall(__NR_ptrace, arguments) }
    };
    // Most threads have none, and clearing the buffer would take longer than asking twice.
    read_to(core::ptr::null_mut())?;
    let mut program = Bytes::new();
    let count = read_to(program.extend_zeroed(BPF_MAXINSNS as usize * size_of::<sock_filter>())?.as_mut_ptr())?;
    program.truncate(count * size_of::<sock_filter>());
    Ok(program)
}
