//! `record -- PROGRAM`: running the program, passing signals on to it, and finding its processes that use HIP.

use linux_raw_sys::general::{
    SI_KERNEL, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ,
};
use rocinject_abi::ring::LoadMethod;
use rocinject_abi::ring::v2::Autostart;
use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::{Attempt, Cause, Error, Result};
use rocinject_core::process::ending::Ending;
use rocinject_core::process::environment::Environment;
use rocinject_core::process::tree::family;
use rocinject_core::process::{Process, own_status};
use rocinject_core::ring::{Location, RecorderHandle};
use rocinject_core::rocm::target::{Inspection, hip};
use rocinject_core::symbols::LinkMap;
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::signal::{self, SignalSet};
use rocinject_core::sys::stdio::STDERR;
use rocinject_core::sys::{exec, file};
use rocinject_core::{bail, error};
use rocinject_profile::model::Map;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self as posix, DumpableBehavior, Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpid};
use rustix::stdio::dup2_stdout;

use super::last::{running_window, why_not_running};
use super::load::{self, Recorder};
use super::preload::Preload;
use crate::options::record::RecordOptions;
use crate::os::exec::exec_program;
use crate::select::rank::rank_of;
use crate::ui::console::Console;
use crate::ui::notice::WARNING;
use crate::ui::outcome::Row;

/// These are the program's to act on. We go on until it ends.
const PASSED_ON: SignalSet = SignalSet::of(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM]);
/// A failed write of ours must not end us before the program.
const IGNORED: SignalSet = SignalSet::of(&[SIGPIPE, SIGXFSZ]);
/// Looking for new processes takes at most this share of our time, but is done at least this often.
const SEARCH_SHARE: u64 = 20;
const SEARCH_LIMIT: Time = Time::from_millis(500);
/// How long an orphan that was recorded stays a zombie, so that its status can be read.
const STATUS_WAIT: Time = Time::from_secs(1);

pub struct Program {
    pid: Pid,
    signals: OwnedFd,
    ending: Option<Ending>,
    /// Our descendants that have the recorder's library.
    watched: Map<Pid, Watched>,
    /// Those of which we have said that they cannot be recorded.
    missed: Vec<Pid>,
    /// By the monotonic clock.
    search_at: Time,
}

struct Watched {
    handle: RecorderHandle,
    is_recorded: bool,
    seen_at: Time,
}

impl Program {
    pub fn start(options: &RecordOptions, ours: &Environment, console: &Console) -> Result<Self> {
        let RecordOptions { domains, ring_order, .. } = *options;
        let mut preload = Preload::for_domains(domains);
        let size = preload.add_ring(Autostart { ring_order, domains, is_kept: false, may_share: allows_memfd() })?;
        size.shrinkage().iter().for_each(|note| console.problem(WARNING, None, format_args!("{note}")));
        let environment = preload.environment(None, ours)?;

        // A worker whose parent has exited then stays among our descendants.
        posix::set_child_subreaper(Some(getpid())).to("adopt the program's orphans")?;
        let signals = PASSED_ON.descriptor().to("watch for signals")?;
        let pid = spawn(options, &environment)?;
        Ok(Self { pid, signals, ending: None, watched: Map::default(), missed: Vec::new(), search_at: Time::ZERO })
    }

    /// Passes on the signals that have come, and returns how the program ended once it has.
    pub fn poll(&mut self) -> Option<Ending> {
        // Each is a `signalfd_siginfo`, of which we use the signal, the code and the sender.
        let mut record = [0u8; 128];
        while self.ending.is_none() && rustix::io::read(&self.signals, &mut record).is_ok() {
            let [signal, code, sender] = [0, 2, 3].map(|index| u32::from_ne_bytes(record.as_chunks().0[index]));
            // A terminal sends Ctrl-C to the program too, and so does a `kill 0` of its own.
            let has_it = (code == SI_KERNEL && signal != SIGHUP) || sender == self.pid.as_raw_pid() as u32;
            if let Some(signal) = Signal::from_named_raw(signal as i32).filter(|_| !has_it) {
                let _ = posix::kill_process(self.pid, signal);
            }
        }
        // It is not collected, so that its PID stays its own and its recording can read its status.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if let (None, Ok(Some(status))) = (self.ending, posix::waitid(WaitId::Pid(self.pid), peek)) {
            let killed = status.terminating_signal().map(|signal| Ending::Killed(signal as u32));
            self.ending = killed.or(Some(Ending::Exited(status.exit_status().unwrap_or(0) as u32)));
        }
        self.ending
    }

    /// The recorders that have started since the last call.
    pub fn new_recorders(&mut self, options: &RecordOptions, console: &Console) -> Vec<Row<Recorder>> {
        let began = clock::monotonic();
        if began < self.search_at {
            return Vec::new();
        }
        let descendants = family(getpid()).unwrap_or_default();
        let mut started = Vec::new();
        for &pid in descendants.iter().skip(1) {
            let location = match self.has_started(pid) {
                None => continue,
                Some(Ok(location)) => location,
                Some(Err(error)) => {
                    self.missed.push(pid);
                    started.push(Row { pid, rank: rank_of(pid), state: Err(load::refuse(pid, error, console)) });
                    continue;
                }
            };
            let target = Process::open(pid).and_then(Inspection::of);
            let state = match target.and_then(|target| load::recorder_of(&target, location, options)) {
                // It may be in the middle of loading HIP.
                Err(error) if error.cause().is_transient() || error.cause() == Cause::NotRocm => continue,
                recorder => recorder.map_err(|error| load::refuse(pid, error, console)),
            };
            self.watched.entry(pid).and_modify(|watched| watched.is_recorded = true);
            started.push(Row { pid, rank: rank_of(pid), state });
        }
        self.missed.retain(|pid| descendants.contains(pid));
        self.watched.retain(|_, watched| clock::since(watched.seen_at) < STATUS_WAIT + SEARCH_LIMIT);
        self.search_at = began + Time(clock::since(began).0.saturating_mul(SEARCH_SHARE)).min(SEARCH_LIMIT);
        started
    }

    /// The recorder of `pid`, if it is recording and we have not joined it yet, or why it never will be.
    fn has_started(&mut self, pid: Pid) -> Option<Result<Location>> {
        let is_missed = self.missed.contains(&pid);
        if let Some(watched) = self.watched.get_mut(&pid)
            && let Ok(header) = watched.handle.header()
        {
            watched.seen_at = clock::monotonic();
            return match header.is_awake {
                _ if watched.is_recorded || is_missed => None,
                // A program that is built for gprof has a `__gmon_start__` of its own.
                false if header.method != LoadMethod::Launch => escape(&watched.handle.process).map(Err),
                false => None,
                true if running_window(&watched.handle).ok()?.is_some() => Some(Ok(watched.handle.location)),
                true => why_not_running(&watched.handle, &header).filter(|why| why.cause() == Cause::NoRoom).map(Err),
            };
        }
        // It is new, has run another program, or has exited.
        match Process::open(pid) {
            Ok(process) => {
                let Some(handle) = recorder_in(&process) else {
                    return if is_missed { None } else { escape(&process).map(Err) };
                };
                handle.header().ok()?;
                self.watched.insert(pid, Watched { handle, is_recorded: false, seen_at: clock::monotonic() });
                None
            }
            Err(_) => {
                let is_awaited = |watched: &Watched| watched.is_recorded && clock::since(watched.seen_at) < STATUS_WAIT;
                if pid != self.pid && !self.watched.get(&pid).is_some_and(is_awaited) {
                    let _ = posix::waitpid(Some(pid), WaitOptions::NOHANG);
                }
                None
            }
        }
    }

    /// From here on, signals are ours again.
    pub fn release_signals(&self) {
        while rustix::io::read(&self.signals, &mut [0u8; 128]).is_ok() {}
        let _ = PASSED_ON.set_blocked(false);
    }
}

/// The program gets the signal mask and the ignored signals that we were started with.
fn spawn(options: &RecordOptions, environment: &Environment) -> Result<Pid> {
    let (mask, ignores_children) = (SignalSet::blocked().to("read our signal mask")?, signal::is_ignored(SIGCHLD));
    SignalSet(PASSED_ON.0 | IGNORED.0).set_blocked(true).to("block signals")?;
    // Or the kernel would throw the program's status away.
    signal::set_ignored(SIGCHLD, false).to("wait for children")?;
    let (failures, failure_sink) = pipe_with(PipeFlags::CLOEXEC).to("make a pipe")?;
    let Some(pid) = exec::fork().to("start the program")? else {
        let _ = signal::set_ignored(SIGCHLD, ignores_children).and(SignalSet(!mask.0).set_blocked(false));
        if options.streams() {
            let _ = dup2_stdout(STDERR);
        }
        let _ = file::write_all(failure_sink.as_fd(), exec_program(&options.program, environment).detail().0);
        exec::exit(127)
    };
    drop(failure_sink);
    match &*file::read_all(failures.as_fd()).to("start the program")? {
        [] => Ok(pid),
        failure => bail!(LaunchFailed, "{}", Escaped(failure)),
    }
}

/// Ends rocinject as the program ended, so that our caller sees what it would have seen without us.
pub fn end_like(ending: Ending) -> ! {
    let number = match ending {
        Ending::Exited(status) => exec::exit(status as u8),
        Ending::Killed(number) => number,
    };
    forbid_core_dump();
    if let Some(signal) = Signal::from_named_raw(number as i32) {
        let _ = signal::set_ignored(number, false).and(SignalSet::of(&[number]).set_blocked(false));
        let _ = posix::kill_process(getpid(), signal);
    }
    // The first process of a container does not die of its own signal.
    exec::exit(128 + number as u8)
}

/// One of ours could take the place of the program's.
fn forbid_core_dump() {
    let _ = posix::set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

/// For a process whose recorder is missing or has not been started: says so if it has begun to use the GPU.
fn escape(process: &Process) -> Option<Error> {
    let target = Inspection::of(Process::reopen(process.identity()).ok()?).ok()?;
    target.check_gpu_open().ok()?;
    hip::find(target.process.memory(), &target.libraries)?;
    // It may have run another program since we looked.
    if recorder_in(process).is_some_and(|handle| handle.header().is_ok_and(|it| it.method == LoadMethod::Launch)) {
        return None;
    }
    let error = error!(NotRecording, "it uses the GPU, but its LD_PRELOAD was replaced or it was built with -pg");
    Some(error.with_remedy("Have its wrapper add to LD_PRELOAD, or record it while it runs with `rocinject record -p`"))
}

fn recorder_in(process: &Process) -> Option<RecorderHandle> {
    let libraries = LinkMap::read(process.memory(), process.auxv()?.executable).ok()?;
    let location = Location::all(process.memory(), &libraries).find(|location| location.wake.is_some())?;
    RecorderHandle::open(process.identity(), location).ok()
}

/// The program inherits our seccomp filters, so a child of ours can try the call first.
pub fn allows_memfd() -> bool {
    if own_status().is_some_and(|status| status.filters == 0) {
        return true;
    }
    // A blocked SIGCHLD would still be pending in a program that we become.
    if SignalSet::blocked().is_ok_and(|blocked| blocked.0 & SignalSet::of(&[SIGCHLD]).0 != 0) {
        return false;
    }
    match exec::fork() {
        Ok(None) => {
            forbid_core_dump();
            exec::exit(memfd_create(c"rocinject", MemfdFlags::CLOEXEC).is_err().into())
        }
        Ok(child) => {
            matches!(posix::waitpid(child, WaitOptions::empty()), Ok(Some((_, status))) if status.exit_status() == Some(0))
        }
        Err(_) => false,
    }
}
