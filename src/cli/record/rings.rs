//! The recorders of this machine as one source, and what became of each process.

use rocinject_core::error::{Attempt, Error, Result};
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::{bail, error};
use rocinject_profile::model::{Exit, Item, ProcessId, Sink};

use super::load::{Recorder, refuse};
use super::pump::{Flow, Source};
use super::ring_source::{Mode, RingSource, WindowRequest};
use super::samples::Samplers;
use super::saved;
use crate::options::record::RecordOptions;
use crate::os::time::Utc;
use crate::ui::console::Console;
use crate::ui::notice::WARNING;
use crate::ui::outcome::{Outcome, Row};

/// At a million events a second, the default ring lasts fifty times as long.
const POLL_EVERY: Time = Time::from_millis(5);
/// How long before `--start-at` the recorders are asked. They keep the time themselves.
const LEAD: Time = Time::from_millis(500);

pub struct Rings<'a> {
    rows: Vec<Row<RingSource>>,
    mode: Mode,
    demangles: bool,
    samplers: Option<Samplers<'a>>,
    console: &'a Console,
}

/// A process whose recording is over, and of which the user has not been told yet.
pub struct Ended {
    pub id: ProcessId,
    /// How its process exited, if it did.
    pub exit: Option<Exit>,
    has_execed: bool,
    warnings: Vec<String>,
    pub error: Option<Error>,
}

/// What the options ask of each recorder, once it is nearly time. `common` is the start that all nodes share.
pub fn request(options: &RecordOptions, common: Option<Time>, console: &Console) -> Result<WindowRequest> {
    let start_at = common.or(options.timing.start_at);
    let start = start_at.unwrap_or_default();
    if clock::wall() + LEAD < start && common.is_none() {
        console.err(format_args!("waiting until {}", Utc(start)));
    }
    while clock::wall() + LEAD < start && console.interrupts() == 0 {
        console.io.sleep(&mut Vec::new(), Some(start - LEAD - clock::wall())).to("wait")?;
    }
    if console.interrupts() > 0 {
        bail!(Interrupted, "interrupted before the recording began");
    }
    let mut duration = options.timing.duration.unwrap_or(Time::MAX);
    if let Some(late) = start_at.map(|start| clock::wall() - start).filter(|&late| late > Time::ZERO) {
        if late >= duration {
            return Err(error!(TooLate, "the window that began at {} is over", Utc(start)));
        }
        console.problem(WARNING, None, format_args!("the start time has passed; recording now"));
        duration = duration - late;
    }
    Ok(WindowRequest {
        domains: options.domains,
        is_kept: options.keeps,
        is_from_start: false,
        start_at: start,
        duration,
    })
}

impl<'a> Rings<'a> {
    pub fn open(recorders: Vec<Row<Recorder>>, mode: Mode, demangles: bool, console: &'a Console) -> Self {
        let mut rings = Self { rows: Vec::new(), mode, demangles, samplers: None, console };
        recorders.into_iter().for_each(|recorder| rings.add(recorder));
        rings
    }

    pub fn add(&mut self, recorder: Row<Recorder>) {
        let id = ProcessId(self.rows.len() as u32);
        let open = |pid, recorder| {
            RingSource::open(recorder, id, self.mode, self.demangles).map_err(|error| refuse(pid, error, self.console))
        };
        self.rows.push(recorder.then(open));
    }

    /// Has Python stacks sampled too, if the options ask for that and the window is still to come.
    pub fn sample_stacks(&mut self, options: &RecordOptions) {
        if let (Mode::Live(request), true) = (self.mode, options.reads_stacks) {
            self.samplers = Some(Samplers::new(request.duration, self.console));
        }
    }

    fn sources(&self) -> impl Iterator<Item = &RingSource> {
        self.rows.iter().filter_map(|row| row.state.as_ref().ok())
    }

    fn sources_mut(&mut self) -> impl Iterator<Item = &mut RingSource> {
        self.rows.iter_mut().filter_map(|row| row.state.as_mut().ok())
    }

    /// When the oldest recording began.
    pub fn earliest(&self) -> Option<Time> {
        self.sources().map(RingSource::started).min()
    }

    /// How many windows have opened. `None` until all have answered.
    pub fn recording(&self) -> Option<usize> {
        let is_known = !self.sources().any(RingSource::is_starting);
        is_known.then(|| self.sources().filter(|source| source.has_begun()).count())
    }

    /// Ends each window, and begins the next.
    pub fn cut(&mut self, mut sink: &mut dyn Sink) {
        self.sources_mut().filter(|source| !source.is_over()).for_each(|source| source.cut(&mut sink));
    }

    /// Passes on the last items of each process, and lets its recorder go.
    pub fn finish(self, sink: &mut dyn Sink) -> Vec<Row<Ended>> {
        let mut end = |pid, source: RingSource| {
            let (id, warnings) = (source.process().id, source.notes());
            let (mut exit, has_execed) = (None, source.has_execed());
            let mut last = Vec::new();
            let error = source.finish(&mut last);
            for item in &mut last {
                // So that a saved trace gives the same JSON as this recording.
                if let Item::End(end) = item {
                    end.notes = [self.console.warnings(pid), warnings.clone()].concat();
                    end.failure = error.as_ref().map(saved::failure);
                    exit = end.exit;
                }
                sink.accept(item);
            }
            Ok(Ended { id, exit, has_execed, warnings, error })
        };
        self.rows.into_iter().map(|row| row.then(&mut end)).collect()
    }

    /// Waits until every recorder has answered, and leaves them running.
    pub fn keep(&mut self) {
        while self.recording().is_none() {
            if self.console.interrupts() > 0 {
                self.stop();
            }
            if self.poll(&mut Vec::new()) == Flow::Idle && self.recording().is_none() {
                self.wait();
            }
        }
    }

    /// What became of each process after [`Self::keep`].
    pub fn kept(self) -> Vec<Row<Outcome>> {
        let console = self.console;
        let outcome = |pid, source: RingSource| {
            if source.is_over() || console.interrupts() > 0 {
                let error = source.finish(&mut Vec::new());
                return Err(refuse(
                    pid,
                    error.unwrap_or_else(|| error!(Interrupted, "the recording ended at once")),
                    console,
                ));
            }
            source.notes().iter().for_each(|note| console.say(Level::Warning, pid, format_args!("{note}")));
            Ok(Outcome::Kept(source.started()))
        };
        self.rows.into_iter().map(|row| row.then(outcome)).collect()
    }
}

impl Source for Rings<'_> {
    fn poll(&mut self, sink: &mut dyn Sink) -> Flow {
        let mut has_more = false;
        for source in self.rows.iter_mut().filter_map(|row| row.state.as_mut().ok()) {
            has_more |= source.poll(&mut (&mut self.samplers, &mut *sink));
            if let Some(samplers) = self.samplers.as_mut().filter(|_| !source.is_over()) {
                samplers.poll(source.process().id, sink);
            }
        }
        match has_more {
            true => Flow::Busy,
            false if self.sources().all(RingSource::is_over) => Flow::Ended,
            false => Flow::Idle,
        }
    }

    fn wait(&mut self) {
        self.console.pause(POLL_EVERY);
    }

    fn stop(&mut self) {
        self.samplers = None;
        self.sources_mut().for_each(RingSource::stop);
    }
}

/// Tells the user of each warning and failure, and of each exit unless it `expects_exits`.
pub fn outcomes(rows: Vec<Row<Ended>>, expects_exits: bool, console: &Console) -> Vec<Row<Outcome>> {
    let tell = |pid, Ended { id, exit, has_execed, warnings, error }| {
        let has_exited = exit.is_some() && !expects_exits;
        warnings.iter().for_each(|warning| console.say(Level::Warning, pid, format_args!("{warning}")));
        match &error {
            Some(error) => console.fail("record", pid, error),
            None if has_exited && !has_execed => {
                let status = match exit {
                    Some(Exit::Status(status @ 1..)) => format!(", with status {status}"),
                    _ => String::new(),
                };
                console.err(format_args!("PID {pid} exited while it was recorded{status}"));
            }
            None => {}
        }
        Ok(Outcome::Recorded { id, has_exited, error })
    };
    rows.into_iter().map(|row| row.then(tell)).collect()
}
