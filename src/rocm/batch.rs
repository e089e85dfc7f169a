//! Making the planned calls. They are started back to back and run at the same time, so that the
//! ranks of a job share one window; one thread of ours watches them all.

use super::register::{self, NOT_AVAILABLE};
use super::session::{Session, Stage};
use super::state::Step;
use super::{Plan, Ticket};
use crate::error::Result;
use crate::front::{Front, GRACE, Level, Patience};
use crate::inject::Call;
use crate::process::Process;
use crate::sys::clock::{self, Time};
use crate::sys::file;
use crate::sys::pages::{PageBox, PageVec};
use crate::{error, lean};

/// Each running call takes two descriptors, and the usual limit is 1,024.
pub const MAX_AT_ONCE: usize = 256;
/// A call younger than this is not abandoned on Ctrl-C: most end sooner, and can then be undone.
const YOUNG: Time = Time::from_millis(100);
/// ROCm logs an error at each attach that comes too early.
const TOO_EARLY_PAUSE: Time = Time::from_millis(250);

struct Job<'s, 'f> {
    session: &'s mut Session,
    running: Option<Running<'f>>,
    first_try: Option<Time>,
    not_before: Time,
}

struct Running<'f> {
    process: PageBox<Process>,
    call: Call<'f>,
    step: Step,
    /// By the wall clock, as in the record.
    since: Time,
}

/// Takes each ready session to `Attached`, `Detached` or `Failed`. `timeout` bounds each call.
pub fn run(sessions: &mut [Session], timeout: Time, front: &dyn Front) -> Result<()> {
    let mut jobs = PageVec::new();
    for session in sessions.iter_mut() {
        session.with_plan(|plan| plan.ensure_helper(timeout, front));
        if session.is_ready() {
            jobs.push(Job { session, running: None, first_try: None, not_before: Time::ZERO })?;
        }
    }
    let began = clock::monotonic();
    let mut patience = Patience::new(front, Time::MAX);
    let mut running = 0;
    loop {
        for job in jobs.iter_mut().filter(|job| job.running.is_none() && job.session.is_ready()) {
            if running == MAX_AT_ONCE || (running > 0 && file::spare_descriptors().is_err()) {
                break;
            }
            running += usize::from(job.start(front));
        }
        let mut is_lively = false;
        for job in jobs.iter_mut().filter(|job| job.running.is_some()) {
            is_lively |= job.poll(timeout, front);
            running -= usize::from(job.running.is_none());
        }
        if !jobs.iter().any(|job| job.session.is_ready()) {
            front.progress(0, Time::ZERO);
            return Ok(());
        }
        front.progress(running, clock::since(began));
        if is_lively {
            patience = Patience::new(front, Time::MAX);
        }
        patience.wait();
    }
}

impl<'f> Job<'_, 'f> {
    /// Says whether a call is now running.
    fn start(&mut self, front: &'f dyn Front) -> bool {
        let Stage::Ready(plan) = &self.session.stage else { return false };
        let now = clock::monotonic();
        if now < self.not_before {
            return false;
        }
        self.first_try.get_or_insert(now);
        match launch(plan, front) {
            Ok(running) => self.running = Some(running),
            Err(error) if error.cause().is_passing() && self.may_retry() => {}
            Err(error) => self.session.stage = Stage::Failed(error),
        }
        self.running.is_some()
    }

    fn may_retry(&self) -> bool {
        self.first_try.is_some_and(|first| clock::since(first) < GRACE)
    }

    /// Says whether anything happened.
    #[inline(never)]
    fn poll(&mut self, timeout: Time, front: &dyn Front) -> bool {
        let Some(Running { process, call, step, since }) = &mut self.running else { return false };
        let result = match call.poll(process, timeout) {
            Ok(None) if front.is_interrupted() && clock::since(call.started) > YOUNG => Err(Call::interrupted()),
            Ok(None) => return call.is_lively,
            Ok(Some(code)) => Ok(code),
            Err(error) => Err(error),
        };
        let (took, step) = (clock::since(call.started), *step);
        let ticket = Ticket { identity: process.identity(), since: *since };
        self.running = None;
        let name = if step == Step::Attach { "attach" } else { "detach" };
        if let Ok(code) = result {
            let message = lean!("rocprofiler_register_{} returned {} after {} us", name, code, took.as_micros());
            front.say(Level::Step, self.session.pid, message);
        }
        self.session.stage = match result {
            Ok(0) if step == Step::Attach => {
                (self.session.ticket, self.session.attach_took) = (Some(ticket), Some(took));
                Stage::Attached
            }
            Ok(0) => {
                self.session.detach_took = Some(took);
                Stage::Detached
            }
            // The helper thread appears a moment before its library has registered.
            Ok(NOT_AVAILABLE) if step == Step::Attach && self.may_retry() => {
                self.not_before = clock::monotonic() + TOO_EARLY_PAUSE;
                return true;
            }
            Ok(code) => Stage::Failed(register::failure(name, code)),
            Err(error) => Stage::Failed(error),
        };
        true
    }
}

fn launch<'f>(plan: &Plan, front: &'f dyn Front) -> Result<Running<'f>> {
    // A detach is started whatever happens, since it finishes alone.
    if plan.step() == Step::Attach && front.is_interrupted() {
        return Err(error!(Interrupted, "interrupted before the call; it was not attached"));
    }
    let process = Process::reopen(plan.identity)?;
    let (call, since) = plan.start(&process, front)?;
    Ok(Running { process, call, step: plan.step(), since })
}
