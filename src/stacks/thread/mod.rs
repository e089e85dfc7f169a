//! Reading one thread's stacks as they were at one moment, and disturbing it as little as possible.
//!
//! A sleeping thread is read from `/proc` and from memory, and the copy counts if the thread has not run meanwhile.
//! A thread is stopped only if it stays on a CPU, or if unwinding needs more registers than `/proc` shows and its
//! wait survives a stop.

mod status;

use linux_raw_sys::ptrace::pt_regs;
use rocinject_core::inject::{Pause, Tracer};
use rocinject_core::process::Process;
use rocinject_core::sys::clock::{self, Time};
use rocinject_profile::model::Frame;
use rustix::process::Pid;

use self::status::{Status, Wait, long_writes, run_time};
use crate::memory::Live;
use crate::model::{State, Thread};
use crate::native::{AddressSpace, Ending, Libraries, Registers, StackCopy, Unwound, unwind};
use crate::python::{self, Chain, Follower, FrameNames, Runtime, ThreadState};

/// A thread that runs for this long without a sleep is not between two waits of one long `write`.
const STEADY_RUN: Time = Time::from_millis(1);
/// For how long we try to find a thread either asleep or running steadily.
const WATCH_LIMIT: Time = Time::from_millis(250);
/// A thread needs a CPU in order to stop, and the machine may be overloaded.
const STOP_LIMIT: Time = Time::from_secs(2);

/// What the threads of one process share.
pub struct Target<'p> {
    pub process: &'p Process,
    pub space: AddressSpace<'p>,
    pub python: Option<Python>,
}

pub struct Python {
    pub runtime: Runtime,
    pub states: Vec<ThreadState>,
    pub names: FrameNames,
}

/// What must be copied while a thread stands still.
struct Snapshot {
    native: Option<(Registers, StackCopy)>,
    /// One for each interpreter that the thread is in.
    python: Option<Vec<Chain>>,
}

/// Why a thread has no native frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    StopRefused,
    StopUnsafe,
    NeverStopped,
}

enum Step<'t> {
    Watching,
    Stopping(Pause<'t>),
    Done,
    Exited,
}

/// The reading of one thread. It is polled and never waits, so that all threads can be read together.
pub struct Reading<'t> {
    tid: Pid,
    step: Step<'t>,
    began: Option<Time>,
    status: Status,
    /// Its count of sleeps when it was last seen running, and its run time when that count was first seen.
    running_since: Option<(u64, Time)>,
    /// What [`long_writes`] first gave.
    written: Option<u64>,
    /// Whether it has been seen in a wait or a write that does not survive a stop.
    is_fragile: bool,
    pub thread: Thread,
    pub native: Option<Unwound>,
    pub obstacle: Option<Obstacle>,
    pub lacks_python: bool,
}

impl<'t> Reading<'t> {
    /// `None` if the thread has exited.
    pub fn new(process: &Process, tid: Pid) -> Option<Self> {
        let status = Status::read(process, tid)?;
        let name = process.thread_file(tid, "comm").ok()?;
        let name = String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name)).into_owned();
        Some(Self {
            tid,
            step: Step::Watching,
            began: None,
            status,
            running_since: None,
            written: None,
            is_fragile: false,
            thread: Thread { tid: tid.as_raw_pid() as u32, name, ..Thread::default() },
            native: None,
            obstacle: None,
            lacks_python: false,
        })
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.step, Step::Done | Step::Exited)
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self.step, Step::Stopping(_))
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.step, Step::Exited)
    }

    pub fn poll(&mut self, target: &mut Target, libraries: &mut Libraries, tracer: &'t Tracer) {
        let age = clock::since(*self.began.get_or_insert_with(clock::monotonic));
        if matches!(self.step, Step::Watching) {
            self.step = self.watch(target, libraries, tracer, age).unwrap_or(Step::Exited);
        }
        let Step::Stopping(pause) = &mut self.step else { return };
        let inner_id = self.status.inner_id;
        let copy = |registers: &pt_regs| target.snapshot(inner_id, Some(Registers::of_stopped(registers)));
        match pause.poll(target.process, copy) {
            Ok(Some(snapshot)) => {
                self.keep(snapshot, target, libraries);
                self.step = Step::Done;
            }
            Ok(None) => match Status::read(target.process, self.tid) {
                // It went into that wait just as we asked it to stop.
                Some(status) if status.state == State::Uninterruptible && age > WATCH_LIMIT => {
                    self.status = status;
                    self.step = Step::Watching;
                }
                _ if age > STOP_LIMIT => self.step = self.give_up(target, Obstacle::NeverStopped),
                _ => {}
            },
            Err(_) => self.step = Step::Exited,
        }
    }

    /// `None` if the thread has exited.
    fn watch(
        &mut self,
        target: &mut Target,
        libraries: &mut Libraries,
        tracer: &'t Tracer,
        age: Time,
    ) -> Option<Step<'t>> {
        let (process, before) = (target.process, self.status);
        let wait = (before.state != State::Running).then(|| Wait::read(process, self.tid)).flatten();
        let snapshot = wait.as_ref().map(|wait| target.snapshot(before.inner_id, wait.registers()));
        let is_safe = match before.state {
            // A stop signal has already done to its wait whatever our stop would.
            State::Stopped | State::Running => true,
            State::Sleeping => wait.as_ref().is_none_or(|wait| wait.allows_stop(process, self.tid)),
            State::Uninterruptible => false,
        };
        self.is_fragile |= !is_safe && before.state == State::Sleeping;
        self.status = Status::read(process, self.tid)?;
        self.thread.state = self.status.state;

        let at_rest = wait.zip(snapshot).filter(|_| self.status == before);
        // A long write need never sleep, so a thread that makes them is watched for the whole time.
        if at_rest.is_none()
            && let Some(written) = long_writes(process, self.tid)
        {
            self.is_fragile |= *self.written.get_or_insert(written) != written;
        }
        let wants_stop = match at_rest {
            Some((wait, snapshot)) => {
                self.thread.system_call = wait.name();
                self.keep(snapshot, target, libraries);
                if self.native.as_ref().is_some_and(|native| native.ending != Ending::UnknownRegister) {
                    return Some(Step::Done);
                }
                is_safe
            }
            None if self.written.is_none() && self.runs_steadily(process) => true,
            None if age < WATCH_LIMIT => return Some(Step::Watching),
            None => !self.is_fragile && self.status.state != State::Uninterruptible,
        };
        Some(match wants_stop.then(|| Pause::begin(process, self.tid, tracer)) {
            Some(Ok(pause)) => Step::Stopping(pause),
            Some(Err(_)) if !process.has_thread(self.tid) => Step::Exited,
            Some(Err(_)) => self.give_up(target, Obstacle::StopRefused),
            None => self.give_up(target, Obstacle::StopUnsafe),
        })
    }

    fn runs_steadily(&mut self, process: &Process) -> bool {
        let Some(now) = run_time(process, self.tid).filter(|_| self.status.state == State::Running) else {
            return false;
        };
        let since = self.running_since.filter(|&(sleeps, _)| sleeps == self.status.sleeps);
        let (_, start) = *self.running_since.insert(since.unwrap_or((self.status.sleeps, now)));
        now - start >= STEADY_RUN && !self.is_fragile
    }

    fn keep(&mut self, snapshot: Snapshot, target: &mut Target, libraries: &mut Libraries) {
        self.keep_python(snapshot.python, target);
        self.native = snapshot.native.map(|(registers, stack)| unwind(&mut target.space, libraries, registers, &stack));
    }

    /// Without `chains`, or if they lead nowhere, reads the frames again in the way that suits a running thread.
    fn keep_python(&mut self, chains: Option<Vec<Chain>>, target: &mut Target) {
        let Some(python) = &mut target.python else { return };
        let memory = Live(target.process);
        let frames = chains.and_then(|chains| python.name(&memory, &chains));
        let frames = frames.or_else(|| (0..4).find_map(|_| python.follow(&memory, self.status.inner_id)));
        self.lacks_python = frames.is_none();
        self.thread.python = frames.unwrap_or_default();
        self.thread.truncated = self.thread.python.len() >= python::MAX_FRAMES;
    }

    fn give_up(&mut self, target: &mut Target, obstacle: Obstacle) -> Step<'t> {
        if self.thread.python.is_empty() {
            self.keep_python(None, target);
        }
        self.obstacle = self.native.is_none().then_some(obstacle);
        Step::Done
    }
}

impl Target<'_> {
    fn snapshot(&self, inner_id: u32, registers: Option<Registers>) -> Snapshot {
        let memory = Live(self.process);
        let chains =
            |python: &Python| python.states_of(inner_id).map(|state| python.runtime.chain(&memory, state)).collect();
        Snapshot {
            native: registers.map(|registers| (registers, StackCopy::take(&memory, &self.space.maps, &registers))),
            python: self.python.as_ref().and_then(chains),
        }
    }
}

impl Python {
    fn states_of(&self, inner_id: u32) -> impl Iterator<Item = ThreadState> {
        self.states.iter().copied().filter(move |state| state.tid == inner_id)
    }

    fn name(&mut self, memory: &Live, chains: &[Chain]) -> Option<Vec<Frame>> {
        let mut frames = Vec::new();
        chains.iter().try_for_each(|chain| self.names.append(&self.runtime, memory, chain, &mut frames))?;
        Some(frames)
    }

    fn follow(&mut self, memory: &Live, inner_id: u32) -> Option<Vec<Frame>> {
        self.states = self.runtime.thread_states(memory)?;
        let read = |state| Follower::new(state).read(&self.runtime, memory);
        let chains: Vec<_> = self.states_of(inner_id).map(read).collect::<Option<_>>()?;
        self.name(memory, &chains)
    }
}
