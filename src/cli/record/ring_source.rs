//! One process's ring, as a source of items.

use rocinject_abi::ring::v2::{Request, Status};
use rocinject_abi::ring::{Domain, Ending, Phase};
use rocinject_core::error;
use rocinject_core::error::{Cause, Error, Result};
use rocinject_core::memory::Source;
use rocinject_core::ring::{Header, SharedFile, Store, Totals, Version};
use rocinject_core::sys::clock::{self, Time};
use rocinject_profile::model::{self, End, Exit, Item, Process, ProcessId, Sink, Span, Window};

use super::exit_watch::{self, ExitWatch, Fate};
use super::last::{Last, running_window};
use super::lease::{Answer, Lease, recorder_now, stalled};
use super::load::Recorder;
use super::load_plan::timed_by;
use super::names::NameReader;
use super::notes;
use super::ring_reader::{Converter, Filter, RingReader, kind_of};
use crate::os::hostname;
use crate::select::description::Description;

/// Looking at the open events of a private ring takes at most this share of our time.
const OPEN_EVENTS_SHARE: u64 = 50;

#[derive(Clone, Copy)]
pub enum Mode {
    /// A window of our own, beside any others.
    Live(WindowRequest),
    /// What a running ring holds now, or only the latest part of that.
    /// `may_wait` says whether the output can keep us waiting, as a pipe can.
    Last { duration: Option<Time>, may_wait: bool },
}

#[derive(Clone, Copy)]
pub struct WindowRequest {
    pub domains: u64,
    /// Whether it goes on after we have gone.
    pub is_kept: bool,
    /// Whether it reaches back to the program's start, in a process that records from there.
    pub is_from_start: bool,
    /// A Unix time, or zero for at once.
    pub start_at: Time,
    pub duration: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Asking,
    Reading,
    /// The process is on its way out, and we wait a moment for its status.
    Exiting,
    Over,
}

pub struct RingSource {
    recorder: Recorder,
    process: Process,
    demangles: bool,
    state: State,
    /// `None` for `--last`.
    lease: Option<Lease>,
    header: Header,
    status: Status,
    /// `None` until the window opens.
    reader: Option<RingReader>,
    /// Where the recording is read, if not in the process.
    memory: Option<Box<dyn Source>>,
    exit_watch: ExitWatch,
    has_announced: bool,
    /// By the recorder's clock: where the next [`End`]'s window starts, and when the process was last seen alive.
    window_start: u64,
    seen_at: u64,
    /// When to look at the open events again, by the monotonic clock.
    remember_at: Time,
    unfinished: Vec<Span>,
    exit: Option<Exit>,
    /// Whether the ring went with the process before all of it was read.
    lacks_end: bool,
    has_execed: bool,
    error: Option<Error>,
}

impl RingSource {
    pub fn open(recorder: Recorder, id: ProcessId, mode: Mode, demangles: bool) -> Result<Self> {
        let header = recorder.handle.header()?;
        let Description { public_title, rank, .. } = Description::of(&recorder.handle.process);
        let (pid, title) =
            (recorder.handle.process.pid.as_raw_pid() as u32, String::from_utf8_lossy(&public_title).into());
        let process = Process { id, pid, host: hostname(), rank, title, ..Process::default() };
        let mut source = Self {
            exit_watch: ExitWatch::new(&recorder.handle.process),
            recorder,
            process,
            demangles,
            state: State::Asking,
            lease: None,
            header,
            status: Status::IDLE,
            reader: None,
            memory: None,
            has_announced: false,
            window_start: 0,
            seen_at: 0,
            remember_at: Time::ZERO,
            unfinished: Vec::new(),
            exit: None,
            lacks_end: false,
            has_execed: false,
            error: None,
        };
        match mode {
            Mode::Live(window) => source.open_live(window)?,
            Mode::Last { duration, may_wait } => source.open_last(duration, may_wait)?,
        }
        Ok(source)
    }

    fn open_live(&mut self, window: WindowRequest) -> Result<()> {
        let WindowRequest { domains, is_kept, is_from_start, start_at, duration } = window;
        self.process.is_from_start = is_from_start;
        // A second ring that holds the same for ever would only use up a seat.
        let mut kept = None;
        if is_kept && duration == Time::MAX {
            let suits = |status: &Status| status.is_kept && status.is_running() && domains & !status.domains == 0;
            self.recorder
                .handle
                .each_window(&mut |seat, status| kept = kept.or(suits(&status).then_some((seat, status))))?;
        }
        let request = Request {
            // Containers share a clock, but not their PIDs.
            ticket: rocinject_abi::ring::mix(clock::wall().0, rustix::process::getpid().as_raw_pid() as u64).max(1),
            domains,
            is_kept,
            from_start: is_from_start,
            forces_graphs: self.recorder.is_forced,
            may_share: self.recorder.may_share,
            ring_order: self.recorder.ring.order,
            start_at: start_at.0,
            duration: duration.0,
        };
        let Some((seat, status)) = kept else {
            self.lease = Some(Lease::new(request));
            return self.ask();
        };
        self.lease = Some(Lease::adopt(request, seat, &status));
        self.begin_live(status)
    }

    fn open_last(&mut self, duration: Option<Time>, may_wait: bool) -> Result<()> {
        let last = Last::take(&self.recorder.handle, &self.header, duration, may_wait)?;
        self.memory = last.memory;
        self.process.is_from_start = last.is_from_start;
        let filter = Filter {
            domains: last.status.domains,
            start: last.recording_started,
            ended_after: if duration.is_some() { last.status.started } else { 0 },
            end: u64::MAX,
        };
        self.begin(last.status, filter, true)?.expired = last.expired;
        Ok(())
    }

    fn ask(&mut self) -> Result<()> {
        let Some(lease) = &mut self.lease else { return Ok(()) };
        self.header = self.recorder.handle.header()?;
        let mut answer = lease.ask(&self.recorder.handle, &self.header)?;
        if matches!(answer, Answer::Asleep) {
            self.recorder.wake()?;
            lease.note_wake(self.recorder.ring.order);
            // At once, since waking the other processes may take longer than its thread waits for a request.
            self.header = self.recorder.handle.header()?;
            answer = lease.ask(&self.recorder.handle, &self.header)?;
        }
        match answer {
            Answer::NotYet | Answer::Asleep => Ok(()),
            Answer::Granted(status) => self.begin_live(status),
        }
    }

    fn begin_live(&mut self, status: Status) -> Result<()> {
        let handle = &self.recorder.handle;
        // It is older than the status, and so may not have had this recording's file and clock.
        self.header = handle.header()?;
        let layout = handle.layout(&status)?;
        let shared = self.header.shared_file.and_then(|file| SharedFile::open(&handle.process, file, &layout));
        self.memory = shared.map(|shared| Box::new(shared) as _);
        let began_recording = match handle.location.version {
            Version::V1 => !self.lease.as_ref().is_some_and(Lease::is_guest),
            Version::V2 => status.first == 0,
        };
        let end = status.started.saturating_add(self.lease.as_ref().map_or(u64::MAX, |lease| lease.request.duration));
        // The SDK can start after a program's first HIP call, and then offers more.
        let asked = self.lease.as_ref().map(|lease| lease.request).filter(|request| request.from_start);
        let filter = Filter {
            domains: asked.map_or(status.domains, |request| request.domains),
            start: status.started,
            ended_after: 0,
            end,
        };
        self.begin(status, filter, began_recording).map(drop)
    }

    /// `counts_all` says whether everything that the recording has counted so far belongs to this window.
    fn begin(&mut self, status: Status, filter: Filter, counts_all: bool) -> Result<&mut RingReader> {
        let layout = self.recorder.handle.layout(&status)?;
        let store = Store { memory: self.memory.as_deref().unwrap_or(&self.recorder.handle), layout };
        let first_totals = if counts_all { Totals::default() } else { store.totals()? };
        self.process.source = timed_by(self.recorder.handle.location.version, &self.header);
        self.process.kinds = Domain::among(filter.domains).map(kind_of).collect();
        self.process.rocm_version = self.recorder.release.map(|release| format!("{}.{}", release.major, release.minor));
        self.process.started_at = filter.start.wrapping_add(self.header.epoch);
        let converter = Converter {
            process: self.process.id,
            epoch: self.header.epoch,
            started: filter.start,
            is_event_timed: self.process.source == model::Source::HipEvents,
            names: NameReader::new(self.demangles),
        };
        let reader = RingReader::new(layout, status.first, first_totals, filter, converter)?;
        self.status = status;
        self.window_start = status.started;
        self.seen_at = status.started;
        self.state = State::Reading;
        Ok(self.reader.insert(reader))
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// When the window began, or for `--last` the recording, in Unix time.
    pub fn started(&self) -> Time {
        Time(self.process.started_at)
    }

    pub fn has_begun(&self) -> bool {
        self.reader.is_some()
    }

    pub fn has_execed(&self) -> bool {
        self.has_execed
    }

    pub fn is_starting(&self) -> bool {
        self.state == State::Asking
    }

    pub fn is_over(&self) -> bool {
        self.state == State::Over
    }

    /// Does what can be done now. Returns true if more is waiting.
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let result = match self.state {
            State::Asking => self.ask().map(|()| false),
            State::Reading => self.read(sink),
            State::Exiting => {
                self.await_exit();
                Ok(false)
            }
            State::Over => Ok(false),
        };
        let has_more = result.unwrap_or_else(|error| self.recover(error, sink));
        self.announce(sink);
        has_more
    }

    fn announce(&mut self, sink: &mut impl Sink) {
        if self.reader.is_some() && !std::mem::replace(&mut self.has_announced, true) {
            sink.accept(&Item::Process(Box::new(self.process.clone())));
        }
    }

    fn read(&mut self, sink: &mut impl Sink) -> Result<bool> {
        self.announce(sink);
        let (handle, Some(reader)) = (&self.recorder.handle, &mut self.reader) else { return Ok(false) };
        let memory = self.memory.as_deref().unwrap_or(handle);
        // The head is read before the status, so that an event from after the window's end is known to be one.
        let was_running = self.lease.is_some() && self.status.is_running();
        reader.totals = Store { memory, layout: reader.layout }.totals()?;
        if let Some(lease) = self.lease.as_mut().filter(|_| self.status.phase != Phase::Idle) {
            self.header = handle.header()?;
            let status = lease.status(handle, &self.header)?;
            self.seen_at = recorder_now(&self.header);
            self.status = if status == Status::IDLE { Status { phase: Phase::Idle, ..self.status } } else { status };
            if self.status.ended != 0 {
                reader.filter.end = self.status.ended;
            }
        }
        let end = last_position(&self.status, &reader.totals);
        // The recorder gives its memory back with the last seat.
        let is_readable = self.status.phase != Phase::Idle || self.memory.is_some();
        if is_readable && reader.read(memory, end, sink)? {
            return Ok(true);
        }
        if !was_running {
            self.close(end, is_readable);
        } else if self.memory.is_none() && clock::monotonic() >= self.remember_at && is_readable {
            let began = clock::monotonic();
            reader.remember_open(memory)?;
            self.remember_at = began + Time(clock::since(began).0.saturating_mul(OPEN_EVENTS_SHARE));
        }
        Ok(was_running && !self.status.is_running())
    }

    /// Ends a window that has been read up to position `end`.
    fn close(&mut self, end: u64, is_readable: bool) {
        let memory = self.memory.as_deref().unwrap_or(&self.recorder.handle);
        if let Some(reader) = &mut self.reader {
            if is_readable && (self.lease.as_ref().is_none_or(Lease::is_guest) || self.exit.is_some()) {
                reader.cursor.forget_holes();
            }
            reader.cursor.abandon(end);
            self.unfinished = reader.unfinished(is_readable.then_some(memory));
            if self.lease.is_some() && self.process.source == model::Source::Hip {
                let is_ours = |span: &&Span| span.kind.is_on_gpu() && span.start >= self.process.started_at;
                reader.left_open = self.unfinished.iter().filter(is_ours).count() as u64;
                if self.exit.is_some() || self.status.ending == Ending::Exit {
                    reader.left_open += reader.staged();
                }
            }
        }
        // The process waits for this, if it is exiting.
        self.lease.iter().for_each(|lease| lease.release(&self.recorder.handle));
        if self.lease.is_some() && self.status.ending == Ending::Exit {
            self.exit = Some(Exit::Unknown);
        }
        let was_let_go =
            self.status.phase == Phase::Idle && !is_readable && !self.lease.as_ref().is_some_and(Lease::is_guest);
        if self.lease.is_some() && (self.status.ending == Ending::Silence || was_let_go) {
            self.error.get_or_insert_with(stalled);
        }
        self.state = if self.exit.is_some() { State::Exiting } else { State::Over };
    }

    /// Saves what can still be read after `error`. Returns true if there was no failure after all.
    fn recover(&mut self, error: Error, sink: &mut impl Sink) -> bool {
        let is_gone = error.cause() == Cause::TargetExited;
        if is_gone && self.exit_watch.may_retry() && self.recorder.handle.reopen() {
            return true;
        }
        let Some(reader) = &mut self.reader else {
            self.error = Some(error);
            self.state = State::Over;
            return false;
        };
        let memory = self.memory.as_deref().unwrap_or(&self.recorder.handle);
        let totals = Store { memory, layout: reader.layout }.totals();
        let is_readable = totals.is_ok() && (self.memory.is_some() || error.cause() == Cause::RecorderSilent);
        if let (true, Ok(totals)) = (is_readable, totals) {
            reader.totals = totals;
        }
        let end = last_position(&self.status, &reader.totals);
        while is_readable && reader.read(memory, end, sink).unwrap_or(false) {}
        if self.lease.is_none() && !running_window(&self.recorder.handle).is_ok_and(|window| window.is_some()) {
            self.error = Some(error!(NotRecording, "its recording was ended before all of the ring had been read"));
        } else if !is_gone {
            self.error = Some(error);
        } else if self.status.ended == 0 {
            self.exit = Some(Exit::Unknown);
        }
        self.lacks_end = is_gone && !is_readable && self.lease.is_some();
        self.close(end, is_readable);
        false
    }

    fn await_exit(&mut self) {
        let ran_exit_handlers = self.status.ending == Ending::Exit;
        if let Some(fate) = self.exit_watch.poll() {
            let (exit, failure) = exit_watch::judge(fate, ran_exit_handlers);
            self.exit = Some(exit);
            self.error = failure.or(self.error.take());
            self.has_execed = matches!(fate, Fate::Alive) && !ran_exit_handlers;
            self.state = State::Over;
        }
    }

    /// Ends the window now.
    pub fn stop(&mut self) {
        if let (Some(lease), State::Asking | State::Reading) = (&mut self.lease, self.state) {
            lease.stop(&self.recorder.handle);
        }
    }

    /// Passes on the losses and the end of the window so far. The next window begins there.
    pub fn cut(&mut self, sink: &mut impl Sink) {
        if let (State::Reading, Some(reader)) = (self.state, &mut self.reader) {
            self.unfinished = reader.unfinished(Some(self.memory.as_deref().unwrap_or(&self.recorder.handle)));
            self.end_window(sink);
        }
    }

    /// Passes on the last losses and the end, and returns why the recording is not whole, if it is not.
    /// A kept window goes on.
    pub fn finish(mut self, sink: &mut impl Sink) -> Option<Error> {
        self.end_window(sink);
        self.error
    }

    fn end_window(&mut self, sink: &mut impl Sink) {
        self.announce(sink);
        let Some(reader) = &mut self.reader else { return };
        reader.report_losses(sink);
        let end = if self.status.ended == 0 { self.seen_at.max(reader.latest) } else { self.status.ended };
        let start = std::mem::replace(&mut self.window_start, end).min(end);
        let unix = |time: u64| time.wrapping_add(reader.converter.epoch);
        sink.accept(&Item::End(Box::new(End {
            process: self.process.id,
            window: Window { start: unix(start), end: unix(end) },
            unfinished: std::mem::take(&mut self.unfinished),
            exit: self.exit,
            rccl_counts: if self.lease.is_none() { reader.rccl_counts() } else { Vec::new() },
            warnings: notes::warnings(reader, &self.status, self.lacks_end),
            ..End::default()
        })));
    }

    /// What the user should know of this recording, beyond what its items say.
    pub fn notes(&self) -> Vec<String> {
        let Some(reader) = &self.reader else { return Vec::new() };
        let mut notes = notes::of_losses(reader, &self.recorder.ring);
        notes.extend(notes::of_hip(&self.header));
        if self.lease.as_ref().is_some_and(|lease| lease.request.is_kept) {
            notes.extend(self.recorder.ring.difference(reader.layout.order()));
        }
        notes.extend(self.has_execed.then(|| "it ran another program, which ended this recording".into()));
        notes.extend(self.lease.iter().flat_map(|lease| {
            notes::of_window(lease, &self.status, Domain::among(self.status.domains).map(kind_of).collect())
        }));
        notes
    }
}

/// Where the window's events end in the ring, as far as is known.
fn last_position(status: &Status, totals: &Totals) -> u64 {
    if status.last == 0 { totals.head } else { totals.head.min(status.last) }
}
