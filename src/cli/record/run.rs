//! Serving every feed from one loop, and accounting for each process at the end.

use rocinject_abi::ring::{Domain, Request};
use rocinject_core::error::{Attempt, Error, Result};
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::ring::RecorderHandle;
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::{bail, error};
use rustix::process::Pid;

use super::ring_source::RingSource;
use super::span::{Span, Who, kind};
use super::totals::Summary;
use crate::options::record::RecordOptions;
use crate::os::time::Utc;
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::json::Object;
use crate::ui::outcome::{Outcome, Row};

/// At a million events a second, the default ring lasts fifty times as long.
const POLL_EVERY: Time = Time::from_millis(5);
/// How long before `--start-at` the recorders are asked. They keep the time themselves.
const LEAD: Time = Time::from_millis(500);

pub struct Run<'a> {
    pub feeds: Vec<Row<RingSource>>,
    console: &'a Console,
    has_announced: bool,
    is_stopping: bool,
}

/// What the options ask of each recorder, once it is nearly time. `common` is the start that all nodes share.
pub fn request(options: &RecordOptions, common: Option<Time>, console: &Console) -> Result<Request> {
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
        console.err(format_args!("warning: the start time has passed; recording now"));
        duration = duration - late;
    }
    // Containers share a clock, but not their PIDs.
    let ticket = clock::wall().0 ^ (rustix::process::getpid().as_raw_pid() as u64) << 40;
    let (domains, is_kept, ring_order) = (options.domains, options.keeps, options.ring_order);
    Ok(Request { ticket, domains, is_kept, ring_order, start_at: start.0, duration: duration.0 })
}

pub fn refuse(pid: Pid, error: Error, console: &Console) -> Box<Outcome> {
    console.err(format_args!("error: cannot record PID {pid}: {error}"));
    Outcome::refused(error)
}

impl<'a> Run<'a> {
    pub fn new(
        links: Vec<Row<RecorderHandle>>,
        console: &'a Console,
        open: impl Fn(RecorderHandle) -> Result<RingSource>,
    ) -> Self {
        let feed =
            |row: Row<RecorderHandle>| row.then(|pid, link| open(link).map_err(|error| refuse(pid, error, console)));
        Self { feeds: links.into_iter().map(feed).collect(), console, has_announced: false, is_stopping: false }
    }

    pub fn each_feed(&mut self) -> impl Iterator<Item = &mut RingSource> {
        self.feeds.iter_mut().filter_map(|row| row.state.as_mut().ok())
    }

    pub fn is_starting(&mut self) -> bool {
        self.each_feed().any(|feed| feed.is_asking())
    }

    pub fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            self.each_feed().for_each(RingSource::stop);
        }
    }

    /// Reads what has come, or else waits a little. Returns false when every feed is over.
    /// `each` also gets the index of the span's row.
    pub fn turn(&mut self, each: &mut dyn FnMut(usize, &Who, &Span)) -> bool {
        if self.console.interrupts() > 0 {
            self.stop();
        }
        let mut has_more = false;
        for (index, row) in self.feeds.iter_mut().enumerate() {
            has_more |= row.state.as_mut().is_ok_and(|feed| feed.poll(&mut |who, span| each(index, who, span)));
        }
        let goes_on = self.each_feed().any(|feed| !feed.is_over());
        if goes_on && !has_more {
            self.console.pause(POLL_EVERY);
        }
        goes_on
    }

    /// Once every recorder has answered, warns of what any of them cannot record, and gives how many are at work.
    pub fn count_once(&mut self, wanted: u64) -> Option<usize> {
        if self.has_announced || self.is_starting() {
            return None;
        }
        let (console, mut count) = (self.console, 0);
        for Who { pid, domains, .. } in self.each_feed().filter(|feed| !feed.is_over()).map(|feed| &feed.who) {
            for domain in Domain::among(wanted & !domains) {
                console.say(Level::Warning, *pid, format_args!("its ROCm offers no {} trace", kind(domain)));
            }
            count += 1;
        }
        self.has_announced = true;
        Some(count)
    }

    /// Takes the last summary of each process, and lets its recorder go.
    pub fn finish(self) -> Vec<Row<End>> {
        let end = |_, mut feed: RingSource| {
            let summary = feed.summary();
            feed.release();
            Ok((summary, feed.take_error()))
        };
        self.feeds.into_iter().map(|row| row.then(end)).collect()
    }
}

/// What was read from a process, and why that is not all. It has at least one of the two.
pub type End = (Option<Summary>, Option<Error>);

/// Tells what became of each process. `fields` gives the JSON of a summary.
pub fn report(ends: Vec<Row<End>>, console: &Console, fields: impl Fn(&Summary) -> Object) -> Exit {
    let outcome = |pid, (summary, error): End| {
        let fields = summary.as_ref().filter(|_| console.options.json).map(&fields).unwrap_or_default();
        let name = match (&summary, &error) {
            (_, Some(error)) => {
                console.err(format_args!("error: cannot record PID {pid}: {error}"));
                "failed"
            }
            (Some(Summary { has_exited: true, .. }), None) => {
                console.err(format_args!("PID {pid} exited while it was recorded; its last events may be missing"));
                "exited"
            }
            (_, None) => "recorded",
        };
        Ok(Outcome::Recorder(name, fields, error))
    };
    crate::ui::results::finish(ends.into_iter().map(|row| row.then(outcome)), console)
}
