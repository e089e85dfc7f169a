//! Taking one plan's steps, one call after another, without ever waiting for the target.

use rocinject_abi::slot::Notes;
use rustix::fd::OwnedFd;
use rustix::process::Pid;

use super::helper_thread::{self, Found, Tried};
use super::outcome::{CaptureId, Done};
use super::plan::Plan;
use super::starvation::Starvation;
use crate::buffer::pages::PageBox;
use crate::error::{Cause, Error, Result};
use crate::frontend::{GRACE, Level};
use crate::inject::{Call, Held, Launch, Role, Stopping, Tracer};
use crate::process::Process;
use crate::rocm::HELPER_THREAD;
use crate::rocm::target::Helper;
use crate::rocm::target::attachment::{Purpose, State};
use crate::sys::clock::{self, Time};
use crate::{bail, error};

/// A call younger than this is not abandoned on Ctrl-C: most end sooner, and can then be undone.
const YOUNG: Time = Time::from_millis(100);
/// ROCm logs an error at each attach that comes too early.
const TOO_EARLY_PAUSE: Time = Time::from_millis(250);
/// Longer than another rocinject takes to find an idle thread and start the helper.
const LOCK_LIMIT: Time = Time::from_secs(10);

pub enum Work<'p> {
    Planned(PageBox<Plan<'p>>),
    /// The end of a capture of ours. It is planned when its turn comes, from what the target is then.
    End(CaptureId),
}

pub enum Progress {
    Waiting,
    Moved,
    Finished(Result<Done>),
}

pub struct Job<'t, 'p> {
    work: Work<'p>,
    attempt: Option<Attempt<'t>>,
    /// When the present step was first tried.
    first_try: Option<Time>,
    not_before: Time,
    tried: Tried,
    starvation: Option<Starvation>,
    /// How many interrupts it ignores: a detach is often the answer to one.
    ignored_interrupts: u32,
    /// Whether it is the only job, and so need not wait for others.
    pub is_alone: bool,
}

/// One try at one step.
struct Attempt<'t> {
    process: PageBox<Process>,
    tid: Pid,
    phase: Phase<'t>,
    /// When the thread was seized, by the monotonic clock.
    began: Time,
    /// When the call was admitted, by the wall clock, as in the call page.
    admitted: Time,
    /// The lock for using the thread, if it is the application's.
    borrowed: Option<OwnedFd>,
}

enum Phase<'t> {
    Stopping(Stopping<'t>),
    Launching(Launch<'t>, Notes),
    Running(Call<'t>),
}

impl<'t, 'p> Job<'t, 'p> {
    pub fn new(work: Work<'p>, interrupts_so_far: u32) -> Self {
        let ignored_interrupts = if matches!(work, Work::End(_)) { interrupts_so_far } else { 0 };
        Self {
            work,
            attempt: None,
            first_try: None,
            not_before: Time::ZERO,
            tried: Tried::new(),
            starvation: None,
            ignored_interrupts,
            is_alone: false,
        }
    }

    /// Whether it has a thread of the target, and descriptors for it.
    pub fn is_running(&self) -> bool {
        self.attempt.is_some()
    }

    /// Whether it has a thread of the application, which is kept waiting meanwhile.
    pub fn is_borrowing(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.borrowed.is_some())
    }

    /// What its next step is for, and what the whole of it is for.
    pub fn purposes(&self) -> [Purpose; 2] {
        match &self.work {
            Work::Planned(plan) => [plan.step().purpose(), plan.goal],
            Work::End(_) => [Purpose::Detach; 2],
        }
    }

    /// Does what can be done now. `timeout` bounds each call.
    pub fn advance(&mut self, tracer: &'t Tracer, timeout: Time, interrupts: u32) -> Progress {
        let is_interrupted = interrupts > self.ignored_interrupts;
        let result = match self.attempt.take() {
            Some(attempt) => self.proceed(attempt, tracer, timeout, is_interrupted),
            // A detach is started whatever happens, since it finishes alone.
            None if is_interrupted && self.purposes()[1] != Purpose::Detach => Err(never_started()),
            None if is_interrupted && self.starvation.as_ref().is_some_and(Starvation::is_long) => Err(never_started()),
            None if clock::monotonic() < self.not_before => Ok(Progress::Waiting),
            None => self.begin(tracer, timeout),
        };
        match result {
            Ok(progress) => progress,
            Err(error) if self.may_retry(error.cause()) => Progress::Waiting,
            Err(error) => Progress::Finished(Err(error)),
        }
    }

    fn may_retry(&mut self, cause: Cause) -> bool {
        let [step, _] = self.purposes();
        let limit = if (step, cause) == (Purpose::StartHelper, Cause::Busy) { LOCK_LIMIT } else { GRACE };
        // The helper thread appears a moment before its library has registered.
        let is_too_early = matches!((step, cause), (Purpose::Attach | Purpose::Load, Cause::AttachNotEnabled));
        if is_too_early {
            self.not_before = clock::monotonic() + TOO_EARLY_PAUSE;
        }
        (cause.is_transient() || is_too_early) && self.first_try.is_some_and(|first| clock::since(first) < limit)
    }

    /// Seizes the thread for the next step.
    fn begin(&mut self, tracer: &'t Tracer, timeout: Time) -> Result<Progress> {
        self.first_try.get_or_insert_with(clock::monotonic);
        // Either way its memory is opened, so that the batch sees the descriptor in use.
        let process = match &self.work {
            Work::Planned(plan) => plan.reopen()?,
            Work::End(capture) => {
                let (plan, process) = match Plan::end(*capture, tracer.frontend) {
                    Err(error) if error.cause() == Cause::TargetExited => {
                        return Ok(Progress::Finished(Ok(Done::Exited)));
                    }
                    planned => planned?,
                };
                plan.describe(tracer.frontend);
                self.work = Work::Planned(plan);
                process
            }
        };
        let Work::Planned(plan) = &mut self.work else { unreachable!("it has just been planned") };
        let is_forced = plan.sandbox.is_some_and(|sandbox| sandbox.is_forced);
        let (tid, borrowed) = match plan.helper {
            Helper::Running { tid, .. } => (tid, None),
            Helper::Missing { .. } => match helper_thread::find(&process, &plan.site, &mut self.tried, is_forced)? {
                Found::Borrowable(tid, lock) => (tid, Some(lock)),
                Found::Helper(helper) => {
                    (plan.helper, self.first_try) = (helper, None);
                    plan.advance();
                    return Ok(Progress::Moved);
                }
            },
        };
        if borrowed.is_none() && Starvation::watch(&mut self.starvation, &process, tid, timeout, tracer.frontend)? {
            self.first_try = None;
            return Ok(Progress::Waiting);
        }
        let is_last_resort = is_forced && self.first_try.is_some_and(|first| clock::since(first).0 > GRACE.0 / 2);
        let role = if borrowed.is_none() || is_last_resort { Role::Trusted } else { Role::Idle };
        let stopping =
            Stopping::begin(&process, &plan.site, tid, role, tracer).map_err(|error| explain(plan, &process, error))?;
        let (phase, began) = (Phase::Stopping(stopping), clock::monotonic());
        self.attempt = Some(Attempt { process, tid, phase, began, admitted: Time::ZERO, borrowed });
        Ok(Progress::Moved)
    }

    /// Takes the attempt to its next phase, if the thread has got that far.
    fn proceed(
        &mut self,
        mut attempt: Attempt<'t>,
        tracer: &Tracer,
        timeout: Time,
        is_interrupted: bool,
    ) -> Result<Progress> {
        let Work::Planned(plan) = &mut self.work else { unreachable!("only a plan has attempts") };
        let process = &attempt.process;
        let gives_up = |since| is_interrupted && clock::since(since) > YOUNG;
        if !matches!(attempt.phase, Phase::Running(_)) && clock::since(attempt.began) > GRACE {
            Starvation::watch(&mut self.starvation, process, attempt.tid, timeout, tracer.frontend)?;
        }
        let (phase, has_moved) = match attempt.phase {
            Phase::Stopping(mut stopping) => {
                if stopping.poll(process).map_err(|error| explain(plan, process, error))? {
                    let mut held = stopping.hold(process).map_err(|error| explain(plan, process, error))?;
                    if !plan.prepare_call(&mut held, process, tracer.frontend)? {
                        return Ok(Progress::Moved);
                    }
                    if attempt.borrowed.is_none() {
                        held.start_wait_over();
                    }
                    (launch(plan, held, process, &mut attempt.admitted)?, true)
                } else if gives_up(attempt.began) {
                    return Err(never_started());
                } else {
                    (Phase::Stopping(stopping), false)
                }
            }
            Phase::Launching(mut launch, notes) => match launch.poll(process)? {
                Some(mapping) => (Phase::Running(launch.submit(process, mapping, &plan.task(), &notes)?), true),
                None if gives_up(attempt.began) => return Err(never_started()),
                None => (Phase::Launching(launch, notes), false),
            },
            Phase::Running(mut call) => match call.poll(process, timeout)? {
                Some(result) if plan.is_loading_agent() && !is_interrupted => {
                    let concluded = plan.conclude(process, result, Time::ZERO, tracer.frontend);
                    (self.first_try, self.starvation) = (Some(clock::monotonic()), None);
                    // Among several targets, the attaches wait to start together.
                    if concluded.is_err() || !(self.is_alone || plan.is_loading_agent()) {
                        return call.finish().and(concluded).map(|_| Progress::Moved);
                    }
                    let Some(mut held) = call.again()? else { return Ok(Progress::Moved) };
                    if !plan.prepare_call(&mut held, process, tracer.frontend)? {
                        return Ok(Progress::Moved);
                    }
                    attempt.began = clock::monotonic();
                    (launch(plan, held, process, &mut attempt.admitted)?, true)
                }
                Some(result) => {
                    let (capture, took) = (plan.capture(attempt.admitted), clock::since(call.started));
                    plan.acknowledge(process, result);
                    call.finish()?;
                    if attempt.borrowed.is_some() {
                        let (tid, micros) = (attempt.tid, clock::since(attempt.began).as_micros());
                        let message = format_args!("borrowed thread {tid} for {micros} us to start {HELPER_THREAD}");
                        tracer.frontend.say(Level::Step, process.pid, message);
                    }
                    if plan.conclude(process, result, took, tracer.frontend)? {
                        let done = if plan.goal == Purpose::Attach {
                            Done::Attached { capture, took, has_agent: plan.route.is_some() }
                        } else if plan.goal == Purpose::Load {
                            Done::Loaded
                        } else {
                            plan.detached(process, took, tracer.frontend)?
                        };
                        return Ok(Progress::Finished(Ok(done)));
                    }
                    (self.first_try, self.starvation) = (None, None);
                    return Ok(Progress::Moved);
                }
                None if gives_up(call.started) => {
                    bail!(
                        Interrupted,
                        "interrupted; the call is still running, and will finish alone; its outcome is unknown"
                    )
                }
                None => {
                    let is_lively = call.is_lively;
                    (Phase::Running(call), is_lively)
                }
            },
        };
        self.attempt = Some(Attempt { phase, ..attempt });
        Ok(if has_moved { Progress::Moved } else { Progress::Waiting })
    }
}

/// Starts the plan's next step on a thread that we hold, and notes when.
fn launch<'t>(plan: &mut Plan, held: Held<'t>, process: &Process, admitted: &mut Time) -> Result<Phase<'t>> {
    if plan.step().purpose() == plan.goal {
        plan.encode()?;
    }
    *admitted = clock::wall();
    let notes = plan.admit(process, *admitted)?;
    Ok(Phase::Launching(Launch::begin(held, process, &plan.task())?, notes))
}

/// When the thread cannot be had, the call page may give a better reason, such as a call that is running.
fn explain(plan: &Plan, process: &Process, error: Error) -> Error {
    let state = State::read(process, &plan.site).ok();
    state.and_then(|state| state.permits_beside(plan.foreign, plan.step().purpose()).err()).unwrap_or(error)
}

fn never_started() -> Error {
    error!(Interrupted, "interrupted before the call, which was not made")
}
