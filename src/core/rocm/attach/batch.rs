//! Running the jobs of many targets at once, so that the ranks of a job share one window.
//! One thread of ours serves them all, and none waits for another.

use super::job::{Job, Progress, Work};
use super::outcome::Done;
use crate::buffer::pages::PageVec;
use crate::error::Result;
use crate::frontend::{Backoff, GRACE};
use crate::inject::Tracer;
use crate::rocm::target::attachment::Purpose;
use crate::sys::clock::{self, Time};
use crate::sys::file;

/// Each running call takes two descriptors, and the usual limit is 1,024.
const MAX_AT_ONCE: usize = 256;
/// How long a borrowed thread gets all our attention, so that it is back at work soon.
const BORROWED_FIRST: Time = Time::from_millis(10);

pub struct Batch<'t, 'p> {
    tracer: &'t Tracer<'t>,
    /// Each with the key that it was added under.
    jobs: PageVec<(usize, Job<'t, 'p>)>,
    timeout: Time,
    /// When the oldest of the present jobs was added.
    began: Time,
    backoff: Backoff<'t>,
    /// While this is set, no attach takes a step, so that its target is still untouched.
    holds_attaches: bool,
}

impl<'t, 'p> Batch<'t, 'p> {
    /// `timeout` bounds each call.
    pub fn new(tracer: &'t Tracer, timeout: Time) -> Self {
        let backoff = Backoff::new(tracer.frontend, Time::MAX);
        Self { tracer, jobs: PageVec::new(), timeout, began: Time::ZERO, backoff, holds_attaches: false }
    }

    pub fn add(&mut self, key: usize, work: Work<'p>) -> Result<()> {
        if self.jobs.is_empty() {
            self.began = clock::monotonic();
        }
        Ok(self.jobs.push((key, Job::new(work, self.tracer.frontend.interrupts())))?)
    }

    pub fn hold_attaches(&mut self, holds: bool) {
        if core::mem::replace(&mut self.holds_attaches, holds) {
            self.began = clock::monotonic();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Whether a turn would do nothing.
    pub fn is_idle(&self) -> bool {
        self.jobs.iter().all(|(_, job)| self.holds_attaches && job.purposes()[1] == Purpose::Attach)
    }

    /// Takes turns until every job has finished.
    pub fn finish(mut self, finished: &mut dyn FnMut(usize, Result<Done>)) {
        while !self.is_empty() {
            self.turn(finished);
        }
    }

    /// Advances each job, and passes those that finish to `finished`. If none could move, waits a little.
    pub fn turn(&mut self, finished: &mut dyn FnMut(usize, Result<Done>)) {
        let Self { tracer, timeout, .. } = *self;
        let interrupts = tracer.frontend.interrupts();
        let (holds_attaches, is_preparing) = (self.holds_attaches, self.is_preparing());
        let is_alone = self.jobs.len() == 1 && !holds_attaches;
        let mut running = self.jobs.iter().filter(|(_, job)| job.is_running()).count();
        // Attaches that hang must leave room for the detaches of other targets.
        let (mut has_room, mut has_moved) = ([true; 2], false);
        self.jobs.retain_mut(|(key, job)| {
            if !job.is_running() {
                let [step, goal] = job.purposes();
                let is_detach = goal == Purpose::Detach;
                let is_held = holds_attaches || (is_preparing && step == Purpose::Attach);
                if !is_detach && is_held && interrupts == 0 {
                    return true;
                }
                let has_room = &mut has_room[usize::from(is_detach)];
                *has_room = *has_room && has_room_for(is_detach, running);
                if !*has_room {
                    return true;
                }
            }
            running -= usize::from(job.is_running());
            job.is_alone = is_alone;
            let progress = advance(job, tracer, timeout, interrupts);
            running += usize::from(job.is_running());
            has_moved |= !matches!(progress, Progress::Waiting);
            let Progress::Finished(result) = progress else { return true };
            finished(*key, result);
            false
        });
        tracer.release_stopped();
        tracer.frontend.progress(running, clock::since(self.began));
        if has_moved {
            self.backoff = Backoff::new(tracer.frontend, Time::MAX);
        } else {
            self.backoff.wait();
        }
    }

    /// The slow steps come first, so that the attaches start together. A straggler is not waited for long.
    fn is_preparing(&self) -> bool {
        let prepares = |job: &Job| matches!(job.purposes(), [step, Purpose::Attach] if step != Purpose::Attach);
        self.jobs.iter().any(|(_, job)| prepares(job)) && clock::since(self.began) < GRACE
    }
}

fn has_room_for(is_detach: bool, running: usize) -> bool {
    let spare = || {
        let for_this = file::spare_descriptors();
        for_this.is_ok() && (is_detach || file::spare_descriptors().is_ok())
    };
    running == 0 || (running < if is_detach { 2 * MAX_AT_ONCE } else { MAX_AT_ONCE } && spare())
}

fn advance<'t>(job: &mut Job<'t, '_>, tracer: &'t Tracer, timeout: Time, interrupts: u32) -> Progress {
    let was_borrowing = job.is_borrowing();
    let mut progress = job.advance(tracer, timeout, interrupts);
    if !was_borrowing && job.is_borrowing() {
        let (backoff, began) = (Backoff::new(tracer.frontend, BORROWED_FIRST), clock::monotonic());
        while job.is_borrowing() && clock::since(began) < BORROWED_FIRST {
            if !matches!(progress, Progress::Moved) {
                backoff.wait();
            }
            progress = job.advance(tracer, timeout, interrupts);
        }
    }
    progress
}
