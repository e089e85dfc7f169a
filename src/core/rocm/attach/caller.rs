//! Making a few short calls in one process, on its helper thread if it has one, and otherwise on one of its own.

use rustix::fd::OwnedFd;
use rustix::process::Pid;

use super::helper_thread::{self, Tried};
use super::sandbox::Sandbox;
use crate::bail;
use crate::error::{Cause, Result};
use crate::frontend::{Backoff, GRACE, Level};
use crate::inject::{Call, Held, Launch, Role, Site, Stopping, Task, Tracer, choose};
use crate::process::Process;
use crate::rocm::target::Helper;
use crate::rocm::target::attachment::{Purpose, State};
use crate::sys::clock::{self, Time};

/// How long an idle thread is waited for, before a running one is interrupted instead.
const IDLE_WAIT: Time = Time::from_millis(100);
/// Longer than several other rocinjects take to make their calls.
const BUSY_WAIT: Time = Time::from_secs(10);

pub(super) struct Caller<'t> {
    pub process: &'t Process,
    site: Site,
    sandbox: Sandbox,
    tracer: &'t Tracer<'t>,
    timeout: Time,
    thread: Option<Thread<'t>>,
    /// Keeps other rocinjects from borrowing another thread meanwhile. It is dropped after the thread.
    lock: Option<OwnedFd>,
}

enum Thread<'t> {
    Held(Held<'t>),
    Returned(Call<'t>),
}

impl<'t> Caller<'t> {
    pub fn new(process: &'t Process, site: Site, sandbox: Sandbox, tracer: &'t Tracer, timeout: Time) -> Self {
        Self { process, site, sandbox, tracer, timeout, thread: None, lock: None }
    }

    /// Takes a thread for the next call, and says what its seccomp filter allows.
    pub fn sandbox(&mut self) -> Result<Sandbox> {
        let held = self.take_thread()?;
        self.thread = Some(Thread::Held(held));
        Ok(self.sandbox)
    }

    pub fn call(&mut self, purpose: Purpose, task: &Task) -> Result<i32> {
        let (held, process) = (self.take_thread()?, self.process);
        let notes = State::read(process, &self.site)?.notes(purpose, clock::wall());
        let mut launch = Launch::begin(held, process, task)?;
        let mapping = self.wait_for("the call, which was not made", || launch.poll(process))?;
        let mut call = launch.submit(process, mapping, task, &notes)?;
        let result =
            self.wait_for("the end of the call, which will finish alone", || call.poll(process, self.timeout))?;
        self.thread = Some(Thread::Returned(call));
        Ok(result)
    }

    /// Lets the thread go back to what it was doing.
    pub fn finish(mut self) -> Result<()> {
        match self.thread.take() {
            Some(Thread::Returned(call)) => call.finish(),
            Some(Thread::Held(_)) | None => Ok(()),
        }
    }

    fn take_thread(&mut self) -> Result<Held<'t>> {
        let kept = match self.thread.take() {
            Some(Thread::Held(held)) => Some(held),
            Some(Thread::Returned(call)) => call.again()?,
            None => None,
        };
        if let Some(held) = kept {
            return Ok(held);
        }
        let (backoff, began, mut tried) =
            (Backoff::new(self.tracer.frontend, BUSY_WAIT), clock::monotonic(), Tried::new());
        loop {
            let error = match self.stop_thread(&mut tried, clock::since(began) > IDLE_WAIT) {
                Ok(held) => return Ok(held),
                Err(error) => error,
            };
            let may_pass =
                error.cause() == Cause::Busy || (error.cause().is_transient() && clock::since(began) < GRACE);
            if !may_pass || !backoff.wait() {
                return Err(error);
            }
        }
    }

    fn stop_thread(&mut self, tried: &mut Tried, may_interrupt: bool) -> Result<Held<'t>> {
        let (process, site) = (self.process, self.site);
        // Whoever holds the helper thread has the call page, so a process with one must be called through it.
        let mut helper = helper_thread::started(process, &site)?;
        if helper.is_none() && self.lock.is_none() {
            self.lock = Some(helper_thread::lock(process, &site)?);
            helper = helper_thread::started(process, &site)?;
        }
        let (tid, role) = match helper {
            Some(Helper::Running { tid, .. }) => (tid, Role::Trusted),
            _ => self.choose_thread(tried, may_interrupt)?,
        };
        let mut stopping = Stopping::begin(process, &site, tid, role, self.tracer)?;
        self.wait_for("the call, which was not made", || Ok(stopping.poll(process)?.then_some(())))?;
        let mut held = stopping.hold(process)?;
        self.sandbox.admit(&mut held, process)?;
        if helper.is_some() {
            held.start_wait_over();
        }
        State::read(process, &site)?.permits(Purpose::StartRecorder)?;
        self.tracer.frontend.say(Level::Step, process.pid, format_args!("calling on thread {tid}"));
        Ok(held)
    }

    fn wait_for<T>(&self, what: &str, mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let backoff = Backoff::new(self.tracer.frontend, Time::MAX);
        loop {
            if let Some(result) = poll()? {
                return Ok(result);
            }
            if !backoff.wait() {
                bail!(Interrupted, "interrupted before {what}");
            }
        }
    }

    /// An idle thread that has not been tried, or else a running one.
    fn choose_thread(&self, tried: &mut Tried, may_interrupt: bool) -> Result<(Pid, Role)> {
        let idle = choose::idle_thread(self.process, &self.site, tried, self.sandbox.is_forced);
        let role = if self.sandbox.is_forced && may_interrupt { Role::Trusted } else { Role::Idle };
        let chosen = idle.map(|tid| (tid, role)).or_else(|error| {
            let running = choose::running_thread(self.process, tried).filter(|_| may_interrupt);
            running.map(|tid| (tid, Role::Running)).ok_or(error)
        });
        match chosen {
            // Trying each again gives the true reason why none will do.
            Err(_) if !tried.is_empty() => {
                tried.clear();
                return self.choose_thread(tried, may_interrupt);
            }
            Ok((tid, _)) if tried.push(tid).is_err() => tried.clear(),
            _ => {}
        }
        chosen
    }
}
