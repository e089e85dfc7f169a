//! A thread stopped in a wait, and the start of a call on it.

use linux_raw_sys::general::*;
use linux_raw_sys::ptrace::pt_regs;
use rustix::io::Errno;
use rustix::process::Pid;

use super::call::Call;
use super::frame::Frame;
use super::record::{Notes, Record, Word};
use super::stub::Label;
use super::tracee::{Event, Tracee};
use super::wait::Wait;
use super::{Site, Task};
use crate::error::{Context, Error, Reason, Result};
use crate::front::Front;
use crate::process::status::Status;
use crate::process::{Process, access};
use crate::source::Address;
use crate::sys::clock::{self, Time};
use crate::sys::ptrace::{self, ThreadState};
use crate::sys::signal::SignalSet;
use crate::sys::{PAGE, privilege};
use crate::{bail, error};

/// The private stack, with its guard page: as large as a main thread's usually is.
const STACK: u64 = 8 << 20;
const USER_CODE_64: u64 = 0x33;
/// The trap, direction, resume and alignment-check flags, which a callee expects to be clear.
const SPECIAL_FLAGS: u64 = 1 << 8 | 1 << 10 | 1 << 16 | 1 << 18;
/// A fault that is blocked would bypass the target's handler, and reset it.
const FAULTS: SignalSet = SignalSet::of(&[SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS]);

/// While we hold a thread nobody else can, which is what makes one injector win.
pub struct Held<'f> {
    tracee: Tracee<'f>,
    site: Site,
    saved: ThreadState,
    wait: Wait,
    signals_in_use: SignalSet,
    /// When it was asked to stop, by the monotonic clock.
    pub since: Time,
}

impl<'f> Held<'f> {
    /// The refusals that can be made without touching the thread.
    pub fn check(status: &Status) -> Result<()> {
        access::check_untraced(status)?;
        if status.state == b'T' {
            return Err(stopped());
        }
        if status.seccomp == linux_raw_sys::ptrace::SECCOMP_MODE_STRICT {
            bail!(StrictSeccomp, "it runs under strict seccomp, which would kill it at our first system call");
        }
        if status.has_shadow_stack { Err(shadow_stack()) } else { Ok(()) }
    }

    /// Stops thread `tid`, and no other. Fails with `NoSafeThread` unless it was idle.
    pub fn take(process: &Process, site: &Site, tid: Pid, front: &'f dyn Front) -> Result<Self> {
        let not_idle = || error!(NoSafeThread, "its thread {} is not waiting in a system call", tid);
        let status = process.thread_status(tid).ok_or_else(not_idle)?;
        Self::check(&status)?;
        if status.state != b'S' {
            return Err(not_idle());
        }
        let mut saved = ThreadState::new().to("make room for its registers")?;
        let mut tracee = Tracee::seize(process, tid, front).map_err(|errno| match errno {
            Errno::SRCH => not_idle(),
            _ => refusal(process, tid),
        })?;
        let since = clock::monotonic();
        match tracee.stop() {
            Some(Event::Interrupted) => {}
            Some(Event::GroupStop) => return Err(stopped()),
            Some(_) => return Err(not_idle()),
            None => bail!(Frozen, "it does not stop: it is frozen, or stuck in the kernel"),
        }
        let registers = tracee.settle().to("read its registers")?.general;
        let wait = Wait::interrupted(&registers).ok_or_else(not_idle)?;
        // Ids are reused, and the process may have run another program since we looked.
        if !process.has_thread(tid)
            || !site.is_current(process)
            || (privilege::is_shelved() && !process.is_within_reach())
        {
            bail!(TargetExeced, "the process has exited or run another program");
        }
        if registers.cs != USER_CODE_64 {
            bail!(Not64Bit, "it runs 32-bit code");
        }
        if ptrace::has_shadow_stack(tid) {
            return Err(shadow_stack());
        }
        saved.save(tid).to("save its registers")?;
        Ok(Self { tracee, site: *site, saved, wait, signals_in_use: status.signals_in_use, since })
    }

    /// Starts `task`, and stores `notes` in the record in the same instant.
    pub fn start(self, process: &Process, task: Task, notes: &Notes) -> Result<Call<'f>> {
        let (tid, site) = (self.tracee.tid, self.site);
        let [first, second] = task.buffers();
        let room = |buffer: &[u8]| (buffer.len() as u64 + 16) & !15;
        let length = (STACK + room(first) + room(second)).next_multiple_of(PAGE) + PAGE;
        let signal = self.completion_signal();
        let record_at = site.install(process, tid)?;
        let mut call = self.commit(process, length, signal)?;
        let mapping = call.await_mapping()?;

        let buffers = [mapping + STACK, mapping + STACK + room(first)];
        for (at, buffer) in buffers.into_iter().zip([first, second]).filter(|(_, buffer)| !buffer.is_empty()) {
            process.write(at, buffer).to("write the arguments")?;
        }
        let spare_page = mapping + length - PAGE;
        if record_at.is_none() {
            site.publish(process, tid, spare_page)?;
        }
        let record_at = record_at.unwrap_or(spare_page);
        let mut record = Record::request(site.owner, mapping, notes);
        record.set(Word::ErrnoLocation, &[site.errno_location.0]);
        record.set(Word::Stack, &[(mapping + STACK).0]);
        record.set(Word::Signal, &[signal.unwrap_or(0).into()]);
        task.describe(&mut record, &site, record_at, buffers);
        // From this write on, the call happens, with us or without.
        process.write(record_at, record.encode().as_flattened()).to("write the record")?;
        call.proceed();
        Ok(call)
    }

    /// A signal that the target ignores, with which the stub can say that it is done. Without one
    /// we stop at each system call instead: slower, but it shows whether a restart block survives.
    fn completion_signal(&self) -> Option<u32> {
        let unused = [SIGURG, SIGWINCH].into_iter().find(|&signal| !self.signals_in_use.contains(signal));
        unused.filter(|_| !self.wait.needs_restart_block())
    }

    /// Points the thread at the stub, about to map `length` bytes.
    fn commit(self, process: &Process, length: u64, signal: Option<u32>) -> Result<Call<'f>> {
        let tid = self.tracee.tid;
        let frame = Frame::new(&self.saved)?;
        if let Err(errno) = process.write(frame.start, &frame.bytes) {
            bail!(NoSafeThread, "the stack of its thread {} has no room for a signal frame ({})", tid, Reason(errno));
        }
        let mut registers = self.saved.registers;
        registers.general = pt_regs {
            rip: self.site.label(Label::Enter).0,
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
        let mask = self.saved.mask.0 | !(FAULTS.0 | self.site.libc_signals.0);
        ptrace::set_mask(tid, SignalSet(mask)).to("block its signals")?;
        Ok(Call::new(self.tracee, process.identity(), self.site, self.saved, self.wait, signal))
    }
}

fn refusal(process: &Process, tid: Pid) -> Error {
    let untraced = process.thread_status(tid).map_or(Ok(()), |status| access::check_untraced(&status));
    untraced.and_then(|()| access::check(process)).err().unwrap_or_else(access::traced_from_outside)
}

fn stopped() -> Error {
    error!(Stopped, "it is stopped, and its threads may hold locks that the call needs")
}

fn shadow_stack() -> Error {
    error!(ShadowStack, "it uses a shadow stack, under which it could not restore itself if we died")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cause::Cause;

    #[test]
    fn a_thread_with_a_shadow_stack_is_refused() {
        let status = Status::parse(b"State:\tS\nTgid:\t1\nx86_Thread_features:\tshstk \n").unwrap();
        assert_eq!(Held::check(&status).map_err(|error| error.cause()), Err(Cause::ShadowStack));
    }
}
