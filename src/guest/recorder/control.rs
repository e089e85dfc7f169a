//! The recorder's thread. It takes requests, and ends each recording by itself, so that nothing
//! depends on the reader staying alive.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use rocinject_abi::ring::{Domain, Ending, Field, Flaw, LEASE, LoadMethod, Phase, Request, Status};
use rocinject_runtime::sys::process;
use rocinject_runtime::sys::time::{self, Clock, MILLISECOND};
use rocinject_runtime::thread::{self, Thread};

use crate::sdk::{SDK, Sdk};
use crate::store::{self, Ring, field};
use crate::timers::Collector;
use crate::{SETUP, Setup, lanes};

const STACK_SIZE: usize = 8 << 20;
/// Another process cannot wake a thread without stopping it, so the header is looked at this often.
const AT_REST: u64 = 50 * MILLISECOND;
const AT_WORK: u64 = 2 * MILLISECOND;
/// How long work that is on the GPU at the end of the window gets to finish.
const DRAIN: u64 = 500 * MILLISECOND;
/// A reader that has been silent for this long no longer keeps the next one out of a finished ring.
const YIELD: u64 = 1000 * MILLISECOND;
/// After this long its pages are given back.
const FORGET: u64 = 60_000 * MILLISECOND;

static IS_CALLING: AtomicBool = AtomicBool::new(false);
static IS_FINISHED: AtomicBool = AtomicBool::new(false);

/// Starts the thread, once in each process.
pub fn start() {
    let (Some(setup), pid) = (SETUP.get(), u64::from(process::id())) else { return };
    if field(Field::Owner).load(Relaxed) == pid {
        return;
    }
    Ring::close();
    store::put(store::slot(Field::Status), Status::BLANK.encode());
    store::put(store::slot(Field::Request), [0; 8]);
    let spawned = thread::with_signals_blocked(|| Thread::none().spawn(run, 0, STACK_SIZE));
    crate::announce(setup.way, spawned.is_err().then_some(Flaw::NoThread));
    field(Field::Owner).store(pid, Release);
}

/// The SDK is ending, and the runtimes are next. The thread must be out of them by then.
pub fn finish() {
    IS_FINISHED.store(true, SeqCst);
    // A forked child has the flag, but not the thread.
    let has_thread = field(Field::Owner).load(Relaxed) == u64::from(process::id());
    (0..2000).take_while(|_| has_thread && IS_CALLING.load(SeqCst)).for_each(|_| time::sleep(MILLISECOND));
}

extern "C" fn run(_: usize) -> usize {
    process::name_thread(c"rocinject-rec");
    crate::callbacks::IS_OURS.set(true);
    let Some((sdk, setup)) = SDK.get().zip(SETUP.get()) else { return 0 };
    let mut control = Control::new(sdk, setup);
    loop {
        IS_CALLING.store(true, SeqCst);
        let pause = (!IS_FINISHED.load(SeqCst)).then(|| control.turn());
        IS_CALLING.store(false, SeqCst);
        match pause {
            Some(pause) => time::sleep(pause),
            None => break,
        }
    }
    if control.status.phase == Phase::Recording {
        (control.status.ending, control.status.ended) = (Ending::Exit, sdk.now());
    }
    control.freeze();
    0
}

struct Control {
    sdk: &'static Sdk,
    setup: &'static Setup,
    status: Status,
    ring: Option<Ring>,
    /// Set while kernels are timed by HIP events.
    collector: Option<Collector>,
    deadline: u64,
    /// The last request that has been acted on.
    answered: u64,
    beat: u64,
    heard: u64,
}

impl Control {
    fn new(sdk: &'static Sdk, setup: &'static Setup) -> Self {
        Self {
            sdk,
            setup,
            status: Status::BLANK,
            ring: None,
            collector: None,
            deadline: 0,
            answered: 0,
            beat: 0,
            heard: 0,
        }
    }

    /// Does what is due, and returns how long to sleep.
    fn turn(&mut self) -> u64 {
        let (now, beat) = (self.sdk.now(), field(Field::Beat).load(Relaxed));
        if beat != self.beat {
            (self.beat, self.heard) = (beat, now);
        }
        let (silence, ticket) = (now.saturating_sub(self.heard), self.status.ticket);
        let names_it = |order| field(order).load(Relaxed) == ticket;
        if let Some((collector, ring)) = self.collector.as_mut().zip(self.ring) {
            collector.collect(self.sdk, ring);
        }
        lanes::end_runs(self.ring.filter(|_| self.status.is_running()));
        match self.status.phase {
            Phase::Recording if now >= self.deadline => self.stop(Ending::Deadline),
            Phase::Recording if names_it(Field::Stop) => self.stop(Ending::Stopped),
            Phase::Recording if silence > LEASE && !self.status.is_kept => self.stop(Ending::Silence),
            // A kept recording outlasts corrections to the clock.
            Phase::Recording => self.note_epoch(),
            Phase::Draining if now >= self.status.ended + DRAIN || !store::is_gpu_work_open() => {
                self.freeze();
                self.collector.take().into_iter().for_each(Collector::finish);
                self.heard = now;
            }
            Phase::Ended if names_it(Field::Release) || silence > FORGET => self.release(),
            _ => {}
        }
        self.answer(silence);
        match self.status.phase {
            Phase::Recording if self.status.is_kept && self.collector.is_none() => AT_REST,
            Phase::Recording => self.deadline.saturating_sub(self.sdk.now()).min(AT_WORK),
            Phase::Draining => AT_WORK,
            _ => AT_REST,
        }
    }

    fn answer(&mut self, silence: u64) {
        let request = Request::decode(store::load(store::slot(Field::Request)));
        let Some(request) = request.filter(|request| ![self.answered, self.status.ticket].contains(&request.ticket))
        else {
            return;
        };
        match self.status.phase {
            Phase::Recording => field(Field::Refused).store(request.ticket, Relaxed),
            Phase::Draining => return,
            Phase::Ended if silence < YIELD && !self.status.is_kept => return,
            _ => self.begin(request),
        }
        self.answered = request.ticket;
    }

    fn begin(&mut self, request: Request) {
        let Self { sdk, setup, .. } = *self;
        self.ring.take().into_iter().for_each(Ring::discard);
        self.status = Status { ticket: request.ticket, is_kept: request.is_kept, ..Status::BLANK };
        self.ring = Ring::prepare(request.ring_order);
        let Some(ring) = self.ring else {
            self.status.ending = Ending::NoMemory;
            return self.publish(Phase::Idle);
        };
        let mut domains = request.domains;
        if setup.way == LoadMethod::Late && domains & Domain::Kernel.bit() != 0 {
            self.collector = Collector::new();
            domains &= if self.collector.is_some() { !0 } else { !Domain::Kernel.bit() };
        }
        time::sleep(request.start_at.saturating_sub(Clock::Wall.now_fast()).min(1000 * MILLISECOND));
        self.note_epoch();
        let (first, started) = (field(Field::Head).load(Relaxed), sdk.now());
        ring.open();
        let domains = setup.contexts.start(sdk, domains);
        self.status = Status { domains, ring: ring.word(), first, started, ..self.status };
        (self.deadline, self.heard) = (started.saturating_add(request.duration), started);
        self.publish(Phase::Recording);
    }

    fn stop(&mut self, ending: Ending) {
        self.setup.contexts.stop(self.sdk);
        (self.status.ending, self.status.ended) = (ending, self.sdk.now());
        self.publish(Phase::Draining);
    }

    /// From here on the ring and the table of open events stay as they are.
    fn freeze(&mut self) {
        Ring::close();
        if self.status.is_running() {
            lanes::end_runs(self.ring);
            self.publish(Phase::Ended);
        }
    }

    fn release(&mut self) {
        self.publish(Phase::Idle);
        self.ring.take().into_iter().for_each(Ring::discard);
    }

    fn note_epoch(&self) {
        // Of a few tries, the quickest is the one that was not interrupted.
        let sample = |_| {
            let (before, unix, after) = (self.sdk.now(), Clock::Wall.now_fast(), self.sdk.now());
            (after - before, unix.wrapping_sub(before.midpoint(after)))
        };
        (0..3).map(sample).min().into_iter().for_each(|(_, epoch)| field(Field::Epoch).store(epoch, Relaxed));
    }

    fn publish(&mut self, phase: Phase) {
        self.status.phase = phase;
        store::put(store::slot(Field::Status), self.status.encode());
    }
}
