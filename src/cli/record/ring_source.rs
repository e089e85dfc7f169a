//! One process during a recording: asking its recorder, following the ring, and summing up.

use rocinject_abi::ring::{Ending, Event, Field, LEASE, LoadMethod, Phase, Request, Status};
use rocinject_core::error::{Cause, Error, Result};
use rocinject_core::ring::{Cursor, Header, RecorderHandle};
use rocinject_core::sys::clock::{self, Age, Time};
use rocinject_core::{bail, error};

use super::names::Names;
use super::span::{Span, Who};
use super::totals::{Summary, Totals};
use crate::select::description::Description;

/// Long enough to fault in the largest ring.
const ANSWER_LIMIT: Time = Time::from_secs(10);
/// How long after its end a recording may go on. The recorder itself takes half a second at most.
const END_LIMIT: Time = Time::from_secs(3);
const BEAT_EVERY: Time = Time(LEASE / 25);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// We asked for the recording, keep it alive, and end it.
    Owner,
    /// It is somebody else's, and we read what comes from now on.
    Follower,
    /// We read what its ring holds now.
    Visitor,
}

enum State {
    Asking(Request, Time),
    Reading(Cursor),
    Over(Option<Error>),
}

pub struct RingSource {
    link: RecorderHandle,
    role: Role,
    state: State,
    pub who: Who,
    status: Status,
    header: Header,
    /// Fixed, so that a correction to the clock cannot tear the trace.
    epoch: u64,
    names: Names,
    totals: Totals,
    /// By the monotonic clock.
    give_up_at: Time,
    beaten: Time,
    /// Where the next summary's window starts, and what had been lost by then.
    since: u64,
    reported: [u64; 2],
    lost: u64,
    has_exited: bool,
}

impl RingSource {
    fn new(link: RecorderHandle, role: Role, demangles: bool) -> Result<Self> {
        let (header, status) = link.settled()?;
        let Description { public_title: title, rank, .. } = Description::of(&link.process);
        let is_event_timed = header.way == LoadMethod::Late;
        Ok(Self {
            who: Who { pid: link.process.pid, rank, title, is_event_timed, domains: 0, remote: None },
            link,
            role,
            state: State::Over(None),
            status,
            header,
            epoch: 0,
            names: Names::new(demangles),
            totals: Totals::default(),
            give_up_at: Time::MAX,
            beaten: Time::ZERO,
            since: 0,
            reported: [0; 2],
            lost: 0,
            has_exited: false,
        })
    }

    /// Asks for a recording. [`Self::poll`] takes the answer.
    pub fn start(link: RecorderHandle, request: Request, demangles: bool) -> Result<Self> {
        let mut feed = Self::new(link, Role::Owner, demangles)?;
        feed.link.write(Field::Request, &request.encode())?;
        feed.state = State::Asking(request, clock::monotonic());
        Ok(feed)
    }

    /// Reads a recording that is running.
    pub fn join(link: RecorderHandle, role: Role, demangles: bool) -> Result<Self> {
        let mut feed = Self::new(link, role, demangles)?;
        if !feed.status.is_running() {
            bail!(NotRecording, "its recorder is not running");
        }
        feed.begin(feed.status)?;
        if let (Role::Follower, State::Reading(cursor)) = (role, &mut feed.state) {
            cursor.abandon(feed.header.get(Field::Head));
            feed.lost = cursor.lost(feed.header.get(Field::Blanks));
            (feed.since, feed.reported) = (clock::wall().0, feed.losses());
        }
        Ok(feed)
    }

    fn begin(&mut self, status: Status) -> Result<()> {
        self.epoch = self.header.get(Field::Epoch);
        (self.status, self.who.domains) = (status, status.domains);
        self.since = self.started().0;
        self.state = State::Reading(Cursor::new(&status)?);
        Ok(())
    }

    /// When the recording began, in Unix time.
    pub fn started(&self) -> Time {
        Time(self.status.started.wrapping_add(self.epoch))
    }

    pub fn is_asking(&self) -> bool {
        matches!(self.state, State::Asking(..))
    }

    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Over(_))
    }

    pub fn take_error(&mut self) -> Option<Error> {
        if let State::Over(error) = &mut self.state { error.take() } else { None }
    }

    /// Does what can be done now, and passes on each span. Returns true if more is waiting.
    pub fn poll(&mut self, each: &mut dyn FnMut(&Who, &Span)) -> bool {
        let result = match self.state {
            State::Asking(request, asked) => self.take_answer(request, asked).map(|()| false),
            State::Reading(_) => self.read(each),
            State::Over(_) => Ok(false),
        };
        result.unwrap_or_else(|error| {
            self.has_exited = error.cause() == Cause::TargetExited && !self.is_asking();
            self.end(Some(error).filter(|_| !self.has_exited));
            false
        })
    }

    fn take_answer(&mut self, request: Request, asked: Time) -> Result<()> {
        self.header = self.link.header()?;
        match self.header.status {
            Some(status) if status.ticket == request.ticket && status.ending == Ending::NoMemory => {
                bail!(Limit, "it has no memory for the ring")
            }
            Some(status) if status.ticket == request.ticket => {
                if self.give_up_at == Time::MAX {
                    self.give_up_at = clock::monotonic() + Time(request.duration) + END_LIMIT;
                }
                self.begin(status)
            }
            Some(status) if self.header.get(Field::Refused) == request.ticket => Err(occupied(&self.header, &status)),
            _ if clock::since(asked) > ANSWER_LIMIT || clock::monotonic() > self.give_up_at => {
                // Or it would start once the process runs again.
                self.link.write(Field::Request, &[0; 8])?;
                Err(silent())
            }
            // Another rocinject may have written over the request.
            _ => self.link.write(Field::Request, &request.encode()),
        }
    }

    fn read(&mut self, each: &mut dyn FnMut(&Who, &Span)) -> Result<bool> {
        // The head must be read after the status that says that it no longer moves.
        let was_over = !self.status.is_running();
        if self.role != Role::Visitor {
            let header = self.link.header()?;
            if header.status.is_some_and(|status| status.ticket != self.status.ticket) {
                bail!(Interrupted, "another recording took over before this one had been read");
            }
            (self.header, self.status) = (header, header.status.unwrap_or(self.status));
        }
        if self.role == Role::Owner && clock::since(self.beaten) > BEAT_EVERY {
            self.beaten = clock::monotonic();
            self.link.write(Field::Beat, &[self.beaten.0])?;
        }
        let Self { link, state: State::Reading(cursor), who, status, epoch, names, totals, .. } = self else {
            return Ok(false);
        };
        let store = link.store();
        let mut take = |event| {
            if let Some(event) = admit(event, status, *epoch) {
                let span = Span { name: names.of(&event, &store), event };
                totals.add(&span);
                each(who, &span);
            }
        };
        let has_more = status.phase != Phase::Idle && cursor.read(&store, self.header.get(Field::Head), &mut take)?;
        self.lost = cursor.lost(self.header.get(Field::Blanks));
        if has_more || (!was_over && !self.status.is_running()) {
            return Ok(true);
        }
        if was_over || self.role == Role::Visitor {
            self.end(self.flaw());
        } else if clock::monotonic() > self.give_up_at {
            self.end(Some(silent()));
        }
        Ok(false)
    }

    fn flaw(&self) -> Option<Error> {
        (self.status.ending == Ending::Silence && self.role == Role::Owner).then(|| {
            let (lease, length) = (Age(Time(LEASE)), Age(Time(self.status.ended.saturating_sub(self.status.started))));
            error!(ReaderStalled, "the recording ended after {length}, since rocinject read nothing for {lease}")
        })
    }

    fn end(&mut self, error: Option<Error>) {
        if let State::Reading(cursor) = &mut self.state {
            if self.status.is_running() && error.is_none() {
                cursor.forget_holes();
            }
            cursor.abandon(self.header.get(Field::Head));
            self.lost = cursor.lost(self.header.get(Field::Blanks));
        }
        self.has_exited |= self.who.domains != 0 && self.status.ending == Ending::Exit;
        self.state = State::Over(error);
    }

    /// Ends the window now.
    pub fn stop(&mut self) {
        self.give_up_at = self.give_up_at.min(clock::monotonic() + END_LIMIT);
        // If the process has gone, the next poll says so.
        match (&self.state, self.role) {
            (State::Asking(request, _), _) => drop(self.link.write(Field::Stop, &[request.ticket])),
            (State::Reading(_), Role::Owner) => drop(self.link.write(Field::Stop, &[self.status.ticket])),
            (State::Reading(_), Role::Follower) => {
                (self.role, self.header) = (Role::Visitor, self.link.header().unwrap_or(self.header));
            }
            _ => {}
        }
    }

    fn losses(&self) -> [u64; 2] {
        [self.lost.saturating_add(self.header.get(Field::Dropped)), self.header.get(Field::Untracked)]
    }

    /// What happened since the last summary. `None` if the recording never began.
    pub fn summary(&mut self) -> Option<Summary> {
        if self.since == 0 {
            return None;
        }
        let mut unfinished = Vec::new();
        let Self { link, status, epoch, names, .. } = self;
        if link.header().is_ok_and(|header| header.status.is_some_and(|now| now.ticket == status.ticket)) {
            let store = link.store();
            let mut note = |event| {
                unfinished
                    .extend(admit(event, status, *epoch).map(|event| Span { name: names.of(&event, &store), event }))
            };
            self.has_exited |= store.each_open(&mut note).is_err();
        }
        unfinished.sort_by_key(|span| span.event.start);

        let totals = std::mem::take(&mut self.totals);
        let end = if self.status.ended == 0 { clock::wall().0 } else { self.status.ended.wrapping_add(self.epoch) };
        let extent = totals.extent.clone().unwrap_or(self.since..end);
        // The ring of a long recording holds only its end.
        let has_wrapped = self.role == Role::Visitor && self.lost > self.reported[0];
        let window = if has_wrapped { extent.start } else { extent.start.min(self.since) }..extent.end.max(end);
        let losses = self.losses();
        let [dropped, untracked] = [0, 1].map(|index| losses[index].saturating_sub(self.reported[index]));
        (self.since, self.reported) = (end, [self.reported[0] + dropped, self.reported[1] + untracked]);
        Some(Summary {
            who: self.who.clone(),
            window,
            totals,
            unfinished,
            dropped,
            untracked,
            has_exited: self.has_exited,
        })
    }

    /// Lets the recorder give back the ring's pages, and take the next request.
    pub fn release(&self) {
        if self.role == Role::Owner && self.since != 0 {
            // If this fails, the process has gone.
            let _ = self.link.write(Field::Stop, &[self.status.ticket; 2]);
        }
    }
}

/// The event in Unix time, unless it is a straggler of an earlier recording.
fn admit(event: Event, status: &Status, epoch: u64) -> Option<Event> {
    let unix = |time: u64| time.wrapping_add(epoch);
    let launched = if event.launched < status.started { 0 } else { unix(event.launched) };
    let (start, end) = (unix(event.start), unix(event.end).max(unix(event.start)));
    (event.start >= status.started && status.domains & event.domain.bit() != 0).then_some(Event {
        start,
        end,
        launched,
        ..event
    })
}

pub fn occupied(header: &Header, status: &Status) -> Error {
    let age = Age(clock::wall() - Time(status.started.wrapping_add(header.get(Field::Epoch))));
    error!(AlreadyRecording, "it has been recording for {age}")
}

pub fn silent() -> Error {
    error!(RecorderSilent, "its recorder does not answer")
}
