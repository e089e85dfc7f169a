//! One reader's window, and its seat in the header.

use rocinject_abi::ring::v2::{BEAT_EVERY, DRAIN, Request, Seat, Status};
use rocinject_abi::ring::{Ending, LEASE, Phase};
use rocinject_runtime::sys::time::MILLISECOND;

use crate::session::Session;
use crate::sources::Sources;
use crate::{graphs, header, launches, ring};

/// The recording is made ready this long before a window is to start.
const LEAD: u64 = 500 * MILLISECOND;
/// A process that is exiting waits only this long for the GPU's last records.
const DRAIN_AT_EXIT: u64 = 50 * MILLISECOND;

pub struct Window {
    seat: usize,
    pub status: Status,
    /// `None` while the seat is free.
    pub request: Option<Request>,
    beat: u64,
    /// How long its reader has not been heard, and whether it has been since the window began.
    silence: u64,
    pub was_heard: bool,
}

impl Window {
    pub fn at(seat: usize) -> Self {
        // The last ticket is remembered, so that a request that was written again late is not taken for a new one.
        let last = Status::decode(header::load(header::seat_slot(seat, Seat::Status)));
        let status = Status { ticket: last.map_or(0, |status| status.ticket), ..Status::IDLE };
        Self { seat, status, request: None, beat: 0, silence: 0, was_heard: false }
    }

    /// Takes what a reader has written to the seat. One that is not answered looks for another seat.
    pub fn take_request(&self) -> Option<Request> {
        let cells = header::seat_slot(self.seat, Seat::Request);
        let request = Request::decode(header::load(cells))?;
        header::clear(cells);
        Some(request).filter(|_| self.request.is_none())
    }

    pub fn accept(&mut self, request: Request) {
        self.status = Status { ticket: request.ticket, is_kept: request.is_kept, ..Status::IDLE };
        self.request = Some(request);
        self.beat = header::seat_word(self.seat, Seat::Beat);
        self.silence = 0;
        self.was_heard = false;
        // A window that starts at once is not shown as waiting.
        self.status.phase = Phase::Waiting;
        if request.start_at != 0 {
            self.publish();
        }
    }

    /// Follows what the reader has written. `elapsed` is the time since the last call.
    pub fn listen(&mut self, elapsed: u64, now: u64) {
        let beat = header::seat_word(self.seat, Seat::Beat);
        self.silence = if beat == self.beat { self.silence + elapsed } else { 0 };
        self.was_heard |= beat != self.beat && self.status.phase != Phase::Waiting;
        self.beat = beat;
        let names_it = |order| header::seat_word(self.seat, order) == self.status.ticket;
        let is_abandoned = self.silence > LEASE && (!self.status.is_kept || self.status.phase == Phase::Ended);
        if names_it(Seat::Release) {
            self.release(Ending::Stopped, now);
        } else if is_abandoned {
            self.release(Ending::Silence, now);
        } else if let Some(deadline) = self.deadline().filter(|&deadline| now >= deadline) {
            self.stop(Ending::Deadline, deadline);
        } else if names_it(Seat::Stop) {
            self.stop(Ending::Stopped, now);
        }
    }

    /// When a window that is recording is to end.
    pub fn deadline(&self) -> Option<u64> {
        let request = self.request.filter(|_| self.status.phase == Phase::Recording)?;
        Some(self.status.started.saturating_add(request.duration))
    }

    /// How long it is until a window that is waiting is to start.
    pub fn time_to_start(&self, unix_time: u64) -> Option<u64> {
        Some(self.request.filter(|_| self.status.phase == Phase::Waiting)?.start_at.saturating_sub(unix_time))
    }

    /// Its request, if the recording must be running for it.
    pub fn need(&self, unix_time: u64) -> Option<Request> {
        self.request
            .filter(|_| self.status.is_running() || self.time_to_start(unix_time).is_some_and(|left| left < LEAD))
    }

    /// Whether a reader that is alive has yet to finish with it.
    pub fn has_live_reader(&self) -> bool {
        self.request.is_some() && !self.status.is_kept && self.silence < 5 * BEAT_EVERY
    }

    /// Takes its place in the ring. [`Self::publish`] must follow, once its domains are being recorded.
    pub fn begin(&mut self, session: &Session, now: u64) {
        let Some(request) = self.request else { return };
        let origin = session.origin().filter(|_| request.from_start);
        let (first, started) = origin.unwrap_or_else(|| (ring::boundary(session.recording), now));
        let (ring, domains) = (session.recording.word(), request.domains & Sources::offered());
        self.status = Status { phase: Phase::Recording, domains, ring, first, started, ..self.status };
    }

    /// The SDK may start after a window that `launch` asked for.
    pub fn add_offered_domains(&mut self) {
        let domains = self.request.map_or(0, |request| request.domains & Sources::offered());
        if self.status.phase == Phase::Recording && self.status.domains != domains {
            self.status.domains = domains;
            self.publish();
        }
    }

    pub fn stop(&mut self, ending: Ending, now: u64) {
        let phase = match self.status.phase {
            Phase::Recording => Phase::Draining,
            // It has no place in the ring, and so nothing to read.
            Phase::Waiting => return self.release(ending, now),
            Phase::Idle | Phase::Draining | Phase::Ended => return,
        };
        self.status = Status { phase, ending, ended: now, ..self.status };
        self.publish();
    }

    /// Ends a window that is draining, if its work has been reported or has had its time.
    pub fn finish_draining(&mut self, session: &Session, now: u64, is_exiting: bool) {
        let (recording, Status { phase, domains, started, ended, ending, .. }) = (session.recording, self.status);
        let limit = match ending {
            Ending::Displaced => 0,
            _ if is_exiting => DRAIN_AT_EXIT,
            _ => DRAIN,
        };
        let is_busy = || graphs::is_any_staged(recording) || launches::is_any_open(recording, domains, started..ended);
        if phase == Phase::Draining && (now >= ended.saturating_add(limit) || !is_busy()) {
            self.status = Status { phase: Phase::Ended, last: ring::boundary(recording), ..self.status };
            self.silence = if self.status.is_kept { 0 } else { self.silence };
            self.publish();
        }
    }

    /// Frees the seat. Its status still says why the window ended.
    pub fn release(&mut self, ending: Ending, now: u64) {
        if self.request.take().is_some() {
            if self.status.ending == Ending::None {
                self.status = Status { ending, ended: now, ..self.status };
            }
            self.status.phase = Phase::Idle;
            self.publish();
        }
    }

    pub fn publish(&self) {
        header::put(header::seat_slot(self.seat, Seat::Status), self.status.encode());
    }
}
