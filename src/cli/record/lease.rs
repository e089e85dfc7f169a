//! Our window in one recorder: asking for it, keeping it open, and ending it.

use rocinject_abi::ring::v2::{BEAT_EVERY, Request, SEATS, Status};
use rocinject_abi::ring::{Ending, LEASE, Phase};
use rocinject_core::error::{Error, Result};
use rocinject_core::ring::{Header, RecorderHandle, Seat, Store, Version};
use rocinject_core::sys::clock::{self, Age, Time};
use rocinject_core::{bail, error};

/// For a window to begin. Every rank faults in its ring at once, on processors that may be overloaded or throttled.
const START_LIMIT: Time = Time::from_secs(30);
/// For a window to end after its deadline.
const ANSWER_LIMIT: Time = Time::from_secs(10);
/// How long after we have stopped it a window may go on. The recorder itself takes half a second at most.
const END_LIMIT: Time = Time::from_secs(3);

/// Where the recorder puts the window that starts with the program.
pub const LAUNCH_SEAT: usize = 0;

pub struct Lease {
    pub request: Request,
    seat: usize,
    /// Whether the window is somebody else's, so that ours is a part of it that only we know of.
    guest: Option<Guest>,
    /// These three are by the monotonic clock.
    asked_at: Time,
    beaten_at: Time,
    give_up_at: Time,
    was_woken: bool,
    pub is_stopping: bool,
}

/// Version 1 has one window, which a second reader can only follow.
struct Guest {
    ticket: u64,
    first: u64,
    /// By the recorder's clock.
    started: u64,
    ends: u64,
}

pub enum Answer {
    NotYet,
    /// The recorder's thread has ended, and must be started again.
    Asleep,
    Granted(Status),
}

impl Lease {
    pub fn new(request: Request) -> Self {
        let asked_at = clock::monotonic() + (Time(request.start_at) - clock::wall());
        let seat = own_seat(request.ticket as usize);
        Self {
            request,
            seat,
            guest: None,
            asked_at,
            beaten_at: Time::ZERO,
            give_up_at: Time::MAX,
            was_woken: false,
            is_stopping: false,
        }
    }

    /// For a kept window that is there already.
    pub fn adopt(request: Request, seat: usize, status: &Status) -> Self {
        Self { seat, ..Self::new(Request { ticket: status.ticket, ..request }) }
    }

    /// The time for an answer starts anew, but only once, so that a thread that keeps ending is given up on.
    pub fn note_wake(&mut self, ring_order: u64) {
        self.request.ring_order = ring_order;
        if !std::mem::replace(&mut self.was_woken, true) {
            self.asked_at = self.asked_at.max(clock::monotonic());
        }
    }

    /// Takes the next step towards an open window.
    pub fn ask(&mut self, handle: &RecorderHandle, header: &Header) -> Result<Answer> {
        let (seat, ticket) = (handle.seat(self.seat), self.request.ticket);
        let status = if header.is_own { seat.status()? } else { Status::IDLE };
        if status.ticket == ticket {
            // We may have written it once more just as it was answered.
            seat.withdraw(&self.request)?;
            match status.phase {
                _ if status.ending == Ending::NoMemory => bail!(NoRoom, "it has no memory for the ring"),
                Phase::Idle => bail!(Interrupted, "the recording was ended before it began"),
                Phase::Waiting => self.beat(seat)?,
                _ if status.started == 0 => bail!(Interrupted, "the recording was ended before it began"),
                _ => return Ok(self.grant(handle, status)),
            }
        }
        if self.is_stopping || clock::since(self.asked_at) > START_LIMIT {
            // Or it would start once the process runs again.
            seat.withdraw(&self.request)?;
            if status.ticket == ticket || status.phase == Phase::Idle {
                seat.release(ticket)?;
            }
            return Err(if self.is_stopping {
                error!(Interrupted, "interrupted before the recording began")
            } else {
                silent()
            });
        }
        if !header.is_awake {
            return Ok(Answer::Asleep);
        }
        match (handle.location.version, status.phase) {
            _ if status.ticket == ticket => {}
            (Version::V1, Phase::Recording) => return self.follow(handle, header, status),
            // Another reader may have written over the request, so it is written each time.
            (Version::V1, _) | (Version::V2, Phase::Idle) => seat.request(&self.request)?,
            (Version::V2, _) => {
                seat.withdraw(&self.request)?;
                self.seat = own_seat(self.seat + 1);
            }
        }
        Ok(Answer::NotYet)
    }

    fn follow(&mut self, handle: &RecorderHandle, header: &Header, theirs: Status) -> Result<Answer> {
        if clock::wall() < Time(self.request.start_at) {
            return Ok(Answer::NotYet);
        }
        if self.request.is_kept && !theirs.is_kept {
            bail!(AlreadyRecording, "its recorder is of an older release, which keeps no ring beside another window");
        }
        let first = Store { memory: handle, layout: handle.layout(&theirs)? }.totals()?.head;
        let started = recorder_now(header);
        let ends = started.saturating_add(self.request.duration);
        self.guest = Some(Guest { ticket: theirs.ticket, first, started, ends });
        let ours = self.status(handle, header)?;
        Ok(self.grant(handle, ours))
    }

    fn grant(&mut self, handle: &RecorderHandle, status: Status) -> Answer {
        self.give_up_at = clock::monotonic() + Time(self.request.duration) + ANSWER_LIMIT;
        if self.is_stopping {
            self.stop(handle);
        }
        Answer::Granted(status)
    }

    /// The state of the window. Asking keeps it open. It is idle once its seat has been freed.
    pub fn status(&mut self, handle: &RecorderHandle, header: &Header) -> Result<Status> {
        let seat = handle.seat(self.seat);
        let status = seat.status()?;
        let ticket = self.guest.as_ref().map_or(self.request.ticket, |guest| guest.ticket);
        if status.ticket != ticket {
            return if self.is_guest() { Ok(Status::IDLE) } else { Err(stalled()) };
        }
        self.beat(seat)?;
        let Some(guest) = &mut self.guest else {
            return if status.is_running() && clock::monotonic() > self.give_up_at {
                Err(silent())
            } else {
                Ok(status)
            };
        };
        let ours = Status {
            first: guest.first,
            started: guest.started,
            domains: status.domains & self.request.domains,
            ..status
        };
        let now = recorder_now(header);
        if self.is_stopping {
            guest.ends = guest.ends.min(now);
        }
        let is_over = status.phase == Phase::Recording && now >= guest.ends;
        Ok(if is_over {
            Status { phase: Phase::Ended, ending: Ending::Deadline, ended: guest.ends, ..ours }
        } else {
            ours
        })
    }

    fn beat(&mut self, seat: Seat) -> Result<()> {
        if clock::since(self.beaten_at) < Time(BEAT_EVERY / 2) {
            return Ok(());
        }
        self.beaten_at = clock::monotonic();
        seat.beat()
    }

    pub fn is_guest(&self) -> bool {
        self.guest.is_some()
    }

    /// Ends the window now. If the process has gone, the next look at its status says so.
    pub fn stop(&mut self, handle: &RecorderHandle) {
        self.is_stopping = true;
        self.give_up_at = self.give_up_at.min(clock::monotonic() + END_LIMIT);
        self.write_if_ours(handle, |seat, ticket| seat.stop(ticket));
    }

    /// Frees the seat, and with the last seat the ring and the recorder's thread.
    pub fn release(&self, handle: &RecorderHandle) {
        self.write_if_ours(handle, |seat, ticket| seat.release(ticket));
    }

    fn write_if_ours(&self, handle: &RecorderHandle, write: impl FnOnce(Seat, u64) -> Result<()>) {
        let (seat, ticket) = (handle.seat(self.seat), self.request.ticket);
        if handle.header().is_ok() && seat.status().is_ok_and(|status| status.ticket == ticket) {
            let _ = write(seat, ticket);
        }
    }
}

/// Any seat but the one that tells a window of `launch`.
fn own_seat(number: usize) -> usize {
    (number % SEATS).max(LAUNCH_SEAT + 1)
}

pub fn recorder_now(header: &Header) -> u64 {
    clock::wall().0.wrapping_sub(header.epoch)
}

pub fn silent() -> Error {
    error!(RecorderSilent, "its recorder does not answer")
}

pub fn stalled() -> Error {
    error!(ReaderStalled, "the recording ended early, since rocinject read nothing for {}", Age(Time(LEASE)))
}
