//! Starting a call on a held thread: the frame, the private stack, the arguments and the call page.

use linux_raw_sys::general::*;
use linux_raw_sys::ptrace::pt_regs;
use rocinject_abi::slot::{Notes, Word};

use super::call::Call;
use super::call_page::CallPage;
use super::frame::Frame;
use super::stub::Label;
use super::tracee::STOP_LIMIT;
use super::{Held, Task};
use crate::bail;
use crate::error::{Attempt, Reason, Result};
use crate::memory::Address;
use crate::process::Process;
use crate::sys::signal::SignalSet;
use crate::sys::{PAGE, clock, ptrace};

/// The private stack, with its guard page: as large as a main thread's usually is.
const STACK: u64 = 8 << 20;
/// The trap, direction, resume and alignment-check flags, which a callee expects to be clear.
const SPECIAL_FLAGS: u64 = 1 << 8 | 1 << 10 | 1 << 16 | 1 << 18;
/// A fault that is blocked would bypass the target's handler, and reset it.
const FAULTS: SignalSet = SignalSet::of(&[SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS]);

/// A thread that is in the stub, mapping its stack. It has not been asked to call anything yet.
pub struct Launch<'t> {
    call: Call<'t>,
    length: u64,
    /// `None` until the process has a call page.
    page_at: Option<Address>,
}

impl<'t> Launch<'t> {
    /// Points the thread at the stub, which maps room for `task`.
    pub fn begin(held: Held<'t>, process: &Process, task: &Task) -> Result<Self> {
        let length = (STACK + task.size()).next_multiple_of(PAGE) + PAGE;
        let page_at = held.site.install(process, held.tracee.tid)?;
        enter_stub(&held, process, length)?;
        let signal = completion_signal(&held);
        Ok(Self { call: Call::begin(held, process.identity(), signal), length, page_at })
    }

    /// The mapping, once the stub has made it.
    pub fn poll(&mut self, process: &Process) -> Result<Option<Address>> {
        let mapping = self.call.poll_mapping()?;
        if mapping.is_none() && clock::since(self.call.started) > STOP_LIMIT && !process.is_runnable(self.call.tid()) {
            bail!(Stopped, "it was stopped or frozen before the call could start");
        }
        Ok(mapping)
    }

    /// Starts `task`, and stores `notes` in the call page in the same instant.
    pub fn submit(self, process: &Process, mapping: Address, task: &Task, notes: &Notes) -> Result<Call<'t>> {
        let Self { mut call, length, page_at } = self;
        let site = call.site;
        let spare_page = mapping + length - PAGE;
        let mut page = CallPage::request(site.owner, mapping, notes);
        page.set(Word::ErrnoLocation, &[site.errno_location.0]);
        page.set(Word::Stack, &[(mapping + STACK).0]);
        page.set(Word::Signal, &[call.signal.unwrap_or(0).into()]);
        task.write(process, mapping + STACK, &mut page, page_at.unwrap_or(spare_page))?;
        if page_at.is_none() {
            site.publish(process, call.tid(), spare_page)?;
        }
        // From this write on, the call happens, with us or without.
        process.write(page_at.unwrap_or(spare_page), page.encode().as_flattened()).to("write the call page")?;
        call.proceed();
        Ok(call)
    }
}

/// A signal that the target ignores, with which the stub can say that it is done. Without one
/// we stop at each system call instead: slower, but it shows whether a restart block survives.
fn completion_signal(held: &Held) -> Option<u32> {
    let unused = [SIGURG, SIGWINCH].into_iter().find(|&signal| !held.signals_in_use.contains(signal));
    unused.filter(|_| !held.wait.needs_restart_block())
}

/// Points the thread at the stub, about to map `length` bytes.
fn enter_stub(held: &Held, process: &Process, length: u64) -> Result<()> {
    let tid = held.tracee.tid;
    let frame = Frame::new(&held.saved)?;
    if let Err(errno) = process.write(frame.start, &frame.bytes) {
        bail!(NoSafeThread, "the stack of its thread {} has no room for a signal frame ({})", tid, Reason(errno));
    }
    let mut registers = held.saved.registers;
    registers.general = pt_regs {
        rip: held.site.label(Label::Enter).0,
        rsp: frame.stack_pointer().0,
        rbp: 0,
        eflags: registers.general.eflags & !SPECIAL_FLAGS,
        // Or the kernel would restart the interrupted call at our rip.
        orig_rax: u64::MAX,
        rax: __NR_mmap.into(),
        rdi: Address::NULL.0,
        rsi: length,
        rdx: (PROT_READ | PROT_WRITE).into(),
        r10: (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK).into(),
        r8: u64::MAX,
        r9: 0,
        ..registers.general
    };
    ptrace::set_registers(tid, &registers).to("point its thread at the stub")?;
    // Only now: had we died with the mask changed and no frame in use, it would stay changed.
    let mask = held.saved.mask.0 | !(FAULTS.0 | held.site.libc_signals.0);
    ptrace::set_mask(tid, SignalSet(mask)).to("block its signals")
}
