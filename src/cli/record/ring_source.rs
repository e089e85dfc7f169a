//! One process during a recording: asking its recorder, and turning its ring into items.

use rocinject_abi::ring::{self, Domain, Ending, Event, Field, LEASE, LoadMethod, Phase, Request, Status};
use rocinject_core::error::{Cause, Error, Result};
use rocinject_core::ring::{Cursor, Header, RecorderHandle};
use rocinject_core::sys::clock::{self, Age, Time};
use rocinject_core::{bail, error};
use rocinject_profile::model::{
    self, Detail, End, Exit, Item, Kind, Loss, LossKind, Name, Process, ProcessId, Shape, Sink, Source, Span, Window,
};

use super::names::Names;
use crate::os::hostname;
use crate::select::description::Description;

/// Long enough to fault in the largest ring.
const ANSWER_LIMIT: Time = Time::from_secs(10);
/// How long after its end a recording may go on. The recorder itself takes half a second at most.
const END_LIMIT: Time = Time::from_secs(3);
const BEAT_EVERY: Time = Time(LEASE / 25);

#[derive(Clone, Copy)]
pub enum Mode {
    /// Record from now on, or follow the recording that is running.
    Live(Request),
    /// Read what a kept ring holds.
    Last { duration: Option<Time> },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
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
    process: Process,
    wanted: u64,
    is_introduced: bool,
    status: Status,
    header: Header,
    /// Fixed, so that a correction to the clock cannot tear the trace.
    epoch: u64,
    names: Names,
    /// From the first event to the last, since the last cut.
    extent: Option<Window>,
    /// When a follower stops, by the monotonic clock.
    stop_at: Time,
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
    fn new(link: RecorderHandle, id: ProcessId, role: Role, demangles: bool) -> Result<Self> {
        let (header, status) = link.settled()?;
        let Description { public_title: title, rank, .. } = Description::of(&link.process);
        let source = if header.way == LoadMethod::Late { Source::HipEvents } else { Source::Sdk };
        let (pid, title) = (link.process.pid.as_raw_pid() as u32, String::from_utf8_lossy(&title).into());
        Ok(Self {
            process: Process { id, pid, host: hostname(), rank, title, source, ..Process::default() },
            wanted: 0,
            is_introduced: false,
            link,
            role,
            state: State::Over(None),
            status,
            header,
            epoch: 0,
            names: Names::new(demangles),
            extent: None,
            stop_at: Time::MAX,
            give_up_at: Time::MAX,
            beaten: Time::ZERO,
            since: 0,
            reported: [0; 2],
            lost: 0,
            has_exited: false,
        })
    }

    pub fn open(link: RecorderHandle, id: ProcessId, mode: Mode, demangles: bool) -> Result<Self> {
        match mode {
            Mode::Last { duration: None } => Self::join(link, id, Role::Visitor, demangles),
            Mode::Last { .. } => bail!(Limit, "a kept ring is read whole"),
            Mode::Live(request) if link.settled()?.1.is_running() => {
                let stop_at = clock::monotonic() + Time(request.duration);
                Ok(Self { stop_at, ..Self::join(link, id, Role::Follower, demangles)? })
            }
            Mode::Live(request) => Self::start(link, id, request, demangles),
        }
    }

    /// Asks for a recording. [`Self::poll`] takes the answer.
    fn start(link: RecorderHandle, id: ProcessId, request: Request, demangles: bool) -> Result<Self> {
        let mut feed = Self::new(link, id, Role::Owner, demangles)?;
        feed.wanted = request.domains;
        feed.link.write(Field::Request, &request.encode())?;
        feed.state = State::Asking(request, clock::monotonic());
        Ok(feed)
    }

    /// Reads a recording that is running.
    fn join(link: RecorderHandle, id: ProcessId, role: Role, demangles: bool) -> Result<Self> {
        let mut feed = Self::new(link, id, role, demangles)?;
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
        self.status = status;
        self.since = self.started().0;
        self.process.kinds = Domain::among(status.domains).map(kind).collect();
        self.state = State::Reading(Cursor::new(&status)?);
        Ok(())
    }

    /// When the recording began, in Unix time.
    pub fn started(&self) -> Time {
        Time(self.status.started.wrapping_add(self.epoch))
    }

    pub fn is_starting(&self) -> bool {
        matches!(self.state, State::Asking(..))
    }

    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Over(_))
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Warnings for the user.
    pub fn notes(&self) -> Vec<String> {
        let missing = Domain::among(if self.since == 0 { 0 } else { self.wanted & !self.status.domains });
        let mut notes: Vec<_> =
            missing.map(|domain| format!("its ROCm offers no {} trace", kind(domain).name())).collect();
        let why =
            if self.role == Role::Visitor { "the ring holds only the latest" } else { "a larger --ring-size may help" };
        let dropped = self.losses()[0].saturating_sub(self.reported[0]);
        notes.extend((dropped > 0).then(|| format!("{dropped} events were dropped; {why}")));
        notes
    }

    fn introduce(&mut self, sink: &mut impl Sink) {
        if !std::mem::replace(&mut self.is_introduced, true) {
            self.process.started_at = self.since;
            sink.accept(&Item::Process(Box::new(self.process.clone())));
        }
    }

    /// Does what can be done now, and passes on each item. Returns true if more is waiting.
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        if clock::monotonic() > self.stop_at {
            self.stop();
        }
        let result = match self.state {
            State::Asking(request, asked) => self.take_answer(request, asked).map(|()| false),
            State::Reading(_) => self.read(sink),
            State::Over(_) => Ok(false),
        };
        result.unwrap_or_else(|error| {
            self.has_exited = error.cause() == Cause::TargetExited && !self.is_starting();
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

    fn read(&mut self, sink: &mut impl Sink) -> Result<bool> {
        self.introduce(sink);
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
        let Self { link, state: State::Reading(cursor), process, status, epoch, names, extent, .. } = self else {
            return Ok(false);
        };
        let store = link.store();
        let mut take = |event| {
            if let Some(event) = admit(event, status, *epoch) {
                let first = if event.domain == Domain::Kernel { event.start } else { event.end };
                let extent = extent.get_or_insert(Window { start: first, end: event.end });
                *extent = Window { start: extent.start.min(first), end: extent.end.max(event.end) };
                sink.accept(&Item::Span(span(process.id, &event, names.of(&event, &store))));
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
        self.has_exited |= self.since != 0 && self.status.ending == Ending::Exit;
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

    /// Ends the window so far, and begins the next.
    pub fn cut(&mut self, sink: &mut impl Sink) {
        if self.since == 0 {
            return;
        }
        self.introduce(sink);
        let (process, mut unfinished) = (self.process.id, Vec::new());
        let Self { link, status, epoch, names, .. } = self;
        if link.header().is_ok_and(|header| header.status.is_some_and(|now| now.ticket == status.ticket)) {
            let store = link.store();
            let mut note = |event| {
                let event = admit(event, status, *epoch);
                unfinished.extend(
                    event.map(|event| span(process, &Event { end: event.start, ..event }, names.of(&event, &store))),
                )
            };
            self.has_exited |= store.each_open(&mut note).is_err();
        }
        unfinished.sort_by_key(|span| span.start);

        let end = if self.status.ended == 0 { clock::wall().0 } else { self.status.ended.wrapping_add(self.epoch) };
        let extent = self.extent.take().unwrap_or(Window { start: self.since, end });
        // The ring of a long recording holds only its end.
        let has_wrapped = self.role == Role::Visitor && self.lost > self.reported[0];
        let start = if has_wrapped { extent.start } else { extent.start.min(self.since) };
        let window = Window { start, end: extent.end.max(end) };
        for (index, kind) in [LossKind::Overwritten, LossKind::Untracked].into_iter().enumerate() {
            let count = self.losses()[index].saturating_sub(self.reported[index]);
            self.reported[index] += count;
            if count > 0 {
                sink.accept(&Item::Loss(Loss { process, kind, count }));
            }
        }
        self.since = end;
        let exit = self.has_exited.then_some(Exit::Unknown);
        sink.accept(&Item::End(Box::new(End { process, window, unfinished, exit, ..End::default() })));
    }

    /// Ends the last window, and lets the recorder give back the ring's pages and take the next request.
    pub fn finish(mut self, sink: &mut impl Sink) -> Option<Error> {
        self.cut(sink);
        if self.role == Role::Owner && self.since != 0 {
            // If this fails, the process has gone.
            let _ = self.link.write(Field::Stop, &[self.status.ticket; 2]);
        }
        if let State::Over(error) = self.state { error } else { None }
    }
}

fn kind(domain: Domain) -> Kind {
    match domain {
        Domain::Kernel => Kind::Kernel,
        Domain::Copy => Kind::Copy,
        Domain::Marker => Kind::Marker,
        Domain::Hip | Domain::HipCompiler => Kind::Hip,
        Domain::Rccl => Kind::Rccl,
        Domain::HsaCore | Domain::HsaAmd | Domain::HsaImage | Domain::HsaFinalizer => Kind::Hsa,
        Domain::Decode => Kind::RocDecode,
        Domain::Jpeg => Kind::RocJpeg,
    }
}

fn span(process: ProcessId, event: &Event, name: Name) -> Span {
    let grid = |ring::Grid { whole, group }| Detail::Grid(model::Grid { whole, group });
    let detail = match event.domain {
        Domain::Kernel => ring::Grid::decode(event.detail).map_or(Detail::Graph, grid),
        Domain::Copy => Detail::Bytes(event.detail[0]),
        Domain::Marker => Detail::Shape(match ring::Shape::of(event.detail[0]) {
            Some(ring::Shape::Instant) => Shape::Instant,
            Some(ring::Shape::Free) => Shape::Free,
            _ => Shape::Nested,
        }),
        _ => Detail::None,
    };
    let Event { thread, start, end, gpu, queue, launched, .. } = *event;
    Span { thread, gpu, queue, launched, detail, ..Span::new(process, kind(event.domain), name, start, end) }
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
