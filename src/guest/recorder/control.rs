//! The recorder's thread. It takes requests, and ends each window by itself, so that nothing depends on a reader
//! staying alive.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Acquire;

use rocinject_abi::ring::v2::{BEAT_EVERY, Request, SEATS};
use rocinject_abi::ring::{Ending, LEASE, Phase};
use rocinject_runtime::sys::futex;
use rocinject_runtime::sys::time::{Clock, MILLISECOND};

use crate::recording::Recording;
use crate::session::Session;
use crate::sources::{self, Sources};
use crate::windows::Window;
use crate::{clock, os};

/// Another process cannot wake a thread without stopping it, so the seats are looked at this often.
const AT_REST: u64 = 50 * MILLISECOND;
const KEEPING: u64 = 10 * MILLISECOND;
const WITH_READER: u64 = 2 * MILLISECOND;

/// Set to 1, with a futex wake, when the process begins to exit.
pub static IS_EXITING: AtomicU32 = AtomicU32::new(0);

pub struct Control {
    windows: [Window; SEATS],
    session: Option<Session>,
    /// Whether the thread stays between windows, so that no thread of the job need be borrowed to wake it.
    is_resident: bool,
    /// The ticket of the window that `launch` asked for, while the job waits for it to be ready.
    autostart: Option<u64>,
    /// How much longer to wait for a first request.
    patience: u64,
    is_exiting: bool,
    last_turn: u64,
    next_thread_count: u64,
}

impl Control {
    pub fn new(is_resident: bool, autostart: Option<Request>) -> Self {
        let mut windows: [Window; SEATS] = core::array::from_fn(Window::at);
        autostart.inspect(|&request| windows[0].accept(request));
        Self {
            windows,
            session: None,
            is_resident,
            autostart: autostart.map(|request| request.ticket),
            patience: LEASE,
            is_exiting: false,
            last_turn: clock::now(),
            next_thread_count: 0,
        }
    }

    /// Returns once the thread is no longer needed, with the job as it was.
    pub fn run(&mut self) {
        if self.autostart.is_none() {
            sources::disarm();
            Sources::default().stop(false);
        }
        while let Some(pause) = self.turn() {
            let deadline = Clock::Monotonic.now().saturating_add(pause);
            let _ = futex::wait(&IS_EXITING, self.is_exiting.into(), Some((Clock::Monotonic, deadline)));
        }
        sources::disarm();
        // At an exit the memory stays, for a reader that is late.
        self.session.as_mut().into_iter().for_each(|session| session.pause(self.is_exiting));
    }

    /// Does what is due, and returns how long to sleep.
    fn turn(&mut self) -> Option<u64> {
        let now = clock::now();
        // Time in which this thread was stopped too is not a reader's silence.
        let elapsed = now.saturating_sub(self.last_turn).min(2 * BEAT_EVERY);
        self.last_turn = now;
        self.patience = self.patience.saturating_sub(elapsed);
        self.notice_exit(now);
        self.take_requests();
        for window in self.windows.iter_mut().filter(|window| window.request.is_some()) {
            window.listen(elapsed, now);
            if self.is_exiting {
                window.stop(Ending::Exit, now);
            }
        }
        self.record();
        self.hand_over_autostart();
        self.pause()
    }

    fn notice_exit(&mut self, now: u64) {
        self.is_exiting |= IS_EXITING.load(Acquire) != 0;
        // A program whose threads have all called `pthread_exit` ends only when ours does.
        if now >= self.next_thread_count {
            self.next_thread_count = now + AT_REST;
            match os::is_last_thread() {
                Some(is_last) => self.is_exiting |= is_last,
                None => self.is_resident = false,
            }
        }
    }

    fn take_requests(&mut self) {
        for seat in 0..SEATS {
            let is_new = |request: &Request| self.windows.iter().all(|window| window.status.ticket != request.ticket);
            if let Some(request) = self.windows[seat].take_request().filter(is_new) {
                self.windows[seat].accept(request);
                self.patience = 0;
            }
        }
    }

    /// Makes the recording what the windows need, and moves each on.
    fn record(&mut self) {
        let unix_time = Clock::Wall.now_fast();
        let first = self.needs(unix_time).next();
        if let Some(first) = first {
            self.prepare_session(&first);
        }
        let needed = self.needs(unix_time).map(|request| request.domains).reduce(|all, domains| all | domains);
        if let Some((session, domains)) = self.session.as_mut().zip(needed) {
            let is_in_place = session.run(domains, clock::now());
            self.advance_windows(is_in_place);
        }
        if self.needs(unix_time).next().is_none() {
            self.session.as_mut().into_iter().for_each(|session| session.pause(self.is_exiting));
            if self.windows.iter().all(|window| window.status.phase != Phase::Ended) {
                self.session.take().into_iter().for_each(Session::release);
            }
        }
    }

    fn needs(&self, unix_time: u64) -> impl Iterator<Item = Request> {
        self.windows.iter().filter_map(move |window| window.need(unix_time))
    }

    fn prepare_session(&mut self, request: &Request) {
        let now = clock::now();
        let is_finished = |window: &&mut Window| window.status.phase == Phase::Ended;
        // The ring of a reader that has been killed need not be shared, and may have another size.
        if self.session.as_ref().is_some_and(|session| !session.is_running())
            && !self.windows.iter_mut().filter(is_finished).any(|window| window.has_live_reader())
        {
            self.windows.iter_mut().filter(is_finished).for_each(|window| window.release(Ending::Silence, now));
            self.session.take().into_iter().for_each(Session::release);
        }
        if self.session.is_none() {
            self.session = Session::create(request);
        }
        if self.session.is_none() {
            self.windows.iter_mut().for_each(|window| window.release(Ending::NoMemory, now));
        }
    }

    fn advance_windows(&mut self, is_in_place: bool) {
        let Some(session) = &self.session else { return };
        let (now, unix_time) = (clock::now(), Clock::Wall.now_fast());
        let mut has_begun = [false; SEATS];
        let (mut wanted, mut awaited, mut forces_graphs) = (0, 0, false);
        for (window, has_begun) in self.windows.iter_mut().zip(&mut has_begun) {
            if !is_in_place && window.status.phase == Phase::Recording {
                window.stop(Ending::Displaced, now);
            } else if is_in_place && window.time_to_start(unix_time) == Some(0) {
                window.begin(session, now);
                *has_begun = true;
            }
            window.add_offered_domains();
            window.finish_draining(session, now, self.is_exiting);
            let Some(request) = window.request.filter(|_| window.status.is_running()) else { continue };
            awaited |= window.status.domains;
            if window.status.phase == Phase::Recording {
                wanted |= window.status.domains;
                forces_graphs |= request.forces_graphs;
            }
        }
        Recording::want(wanted, awaited, forces_graphs);
        self.windows.iter().zip(has_begun).filter(|(_, has_begun)| *has_begun).for_each(|(window, _)| window.publish());
        if !is_in_place {
            // A window that has yet to start takes the hooks anew, behind the other tool.
            self.session.as_mut().into_iter().for_each(|session| session.pause(self.is_exiting));
        }
    }

    /// Lets the job go on once its first window is ready: at once if that is kept, and otherwise when a reader has
    /// joined from the start, which then has no more need of it.
    fn hand_over_autostart(&mut self) {
        let Some(ticket) = self.autostart else { return };
        let has_joined = |window: &Window| window.was_heard && window.request.is_some_and(|request| request.from_start);
        let has_reader = self.windows.iter().any(has_joined);
        let first = &mut self.windows[0];
        if has_reader && first.status.ticket == ticket && !first.status.is_kept {
            first.release(Ending::Stopped, clock::now());
        }
        if first.status.ticket != ticket || first.status.is_kept || first.request.is_none() {
            self.autostart = None;
            sources::disarm();
            if self.session.is_none() {
                Sources::default().stop(self.is_exiting);
            }
        }
    }

    /// `None` if the thread is to end.
    fn pause(&self) -> Option<u64> {
        let taken = || self.windows.iter().filter(|window| window.request.is_some());
        if self.is_exiting {
            let is_awaited = |window: &Window| window.status.is_running() || window.has_live_reader();
            return taken().any(is_awaited).then_some(MILLISECOND);
        }
        let (now, unix_time) = (clock::now(), Clock::Wall.now_fast());
        let until_next = |window: &Window| {
            let period = match window.status.phase {
                Phase::Recording if window.status.is_kept => KEEPING,
                Phase::Waiting => AT_REST,
                _ => WITH_READER,
            };
            let due =
                window.deadline().map(|deadline| deadline.saturating_sub(now)).or(window.time_to_start(unix_time));
            due.map_or(period, |due| due.min(period))
        };
        let unused = if self.is_resident { Some(AT_REST) } else { (self.patience > 0).then_some(WITH_READER) };
        taken().map(until_next).min().or(unused)
    }
}
