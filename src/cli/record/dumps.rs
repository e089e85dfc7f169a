//! Taking dumps and showing them, for `dump` and for the end of a recording in which nothing moved.

use linux_raw_sys::general::{SIGTSTP, SIGTTOU};
use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::{Cause, Error, Result};
use rocinject_core::inject::Tracer;
use rocinject_core::process::Process;
use rocinject_core::ring::{Location, RecorderHandle};
use rocinject_core::symbols::LinkMap;
use rocinject_core::sys::signal::SignalSet;
use rocinject_profile::model::{Kind, ProcessId};
use rocinject_profile::totals::{Settings, Summary, Totals, Unfinished};
use rocinject_report::analysis::Stall;
use rocinject_stacks::model::Dump;
use rocinject_stacks::text::{self, Entry};
use rustix::process::Pid;

use super::load::Recorder;
use super::output::TraceFile;
use super::ring_size::RingSize;
use super::ring_source::{Mode, RingSource};
use super::rings::Ended;
use crate::options::record::DEFAULT_RING_ORDER;
use crate::os::io::screen;
use crate::select::rank::rank_of;
use crate::ui::console::Console;
use crate::ui::notice::WARNING;
use crate::ui::outcome::Row;
use crate::ui::process_result::ProcessResult;

/// How many processes are read together. Each takes two descriptors.
const BATCH: usize = 256;

/// A result for each PID, in their order.
pub fn take(pids: &[Pid], console: &Console) -> Vec<Result<Dump>> {
    // Ctrl-Z waits: a thread that we have stopped would be suspended with us.
    let suspension = SignalSet::of(&[SIGTSTP, SIGTTOU]);
    let _ = suspension.set_blocked(true);
    let mut results = Vec::new();
    for pids in pids.chunks(BATCH) {
        let opened: Vec<_> = pids.iter().map(|&pid| Process::open(pid)).collect();
        let processes: Vec<&Process> = opened.iter().flatten().map(|process| &**process).collect();
        let mut dumps = rocinject_stacks::dump(&processes, &Tracer::new(console)).into_iter();
        results.extend(opened.into_iter().map(|process| process.and_then(|_| dumps.next().expect("each has one"))));
    }
    let _ = suspension.set_blocked(false);
    results
}

/// What the process's ring has seen begin and not end. `None` unless it has one that is running.
pub fn unfinished(pid: Pid) -> Option<Vec<Unfinished>> {
    let process = Process::open(pid).ok()?;
    let libraries = LinkMap::read(process.memory(), process.auxv()?.executable).ok()?;
    Location::all(process.memory(), &libraries).find_map(|location| {
        let handle = RecorderHandle::open(process.identity(), location).ok()?;
        let ring = RingSize::unlimited(DEFAULT_RING_ORDER);
        let recorder = Recorder { handle, ring, may_share: false, is_forced: false, release: None };
        let mode = Mode::Last { duration: None, may_wait: false };
        let mut source = RingSource::open(recorder, ProcessId(0), mode, true).ok()?;
        let mut totals = Totals::new(&Settings::default());
        while source.poll(&mut totals) {}
        source.finish(&mut totals);
        Some(totals.take_summaries().pop()?.unfinished)
    })
}

/// Makes a dump part of its process's result, and tells the user what it lacks.
pub fn add(result: &mut ProcessResult, pid: Pid, mut dump: Dump, console: &Console) {
    for warning in dump.warnings.drain(..) {
        console.problem(WARNING, Some(pid), format_args!("{}", Escaped(warning.as_bytes())));
        result.warnings.push(warning);
    }
    result.rank = result.rank.or_else(|| rank_of(pid));
    result.dump = Some(Box::new(dump));
}

/// Whether a window shows a job that is stalled, or in which no GPU did anything.
pub fn shows_no_progress(summaries: &[Summary]) -> bool {
    let alive: Vec<_> = summaries.iter().filter(|summary| summary.exit.is_none()).collect();
    let did_nothing = |summary: &&Summary| {
        summary.process.kinds.contains(Kind::Kernel) && summary.kernels.is_empty() && summary.copies.is_empty()
    };
    alive.iter().all(did_nothing) || Stall::find(&alive).is_some()
}

/// The dumps at the end of a recording.
pub struct Closing(Vec<(Pid, Option<ProcessId>, Result<Dump>)>);

impl Closing {
    /// Dumps the processes that were too stuck to be recorded and, if `is_stalled`, those that were recorded.
    pub fn take(rows: &[Row<Ended>], is_stalled: bool, console: &Console) -> Self {
        let is_stuck = |row: &&Row<Ended>| match &row.state {
            Ok(Ended { error: Some(error), .. }) => shows_stuck(error),
            Ok(ended) => is_stalled && ended.exit.is_none(),
            Err(outcome) => outcome.error().is_some_and(shows_stuck),
        };
        let stuck: Vec<_> = rows.iter().filter(is_stuck).collect();
        let dumps = take(&stuck.iter().map(|row| row.pid).collect::<Vec<_>>(), console);
        let id = |row: &Row<Ended>| row.state.as_ref().ok().map(|ended| ended.id);
        Self(stuck.into_iter().zip(dumps).map(|(row, dump)| (row.pid, id(row), dump)).collect())
    }

    pub fn save(&self, trace: &mut TraceFile) {
        for (_, id, dump) in &self.0 {
            if let (Some(id), Ok(dump)) = (id, dump) {
                trace.add_dump(*id, dump);
            }
        }
    }

    pub fn add_to(self, results: &mut [ProcessResult], console: &Console) {
        for (pid, _, dump) in self.0 {
            let is_its = |result: &&mut ProcessResult| result.pid == Some(pid.as_raw_pid().unsigned_abs());
            match (results.iter_mut().find(is_its), dump) {
                (Some(result), Ok(dump)) => add(result, pid, dump, console),
                (None, Ok(_)) => {}
                (_, Err(error)) => {
                    console.problem(WARNING, Some(pid), format_args!("it cannot be dumped: {}", error.detail()));
                }
            }
        }
    }
}

fn shows_stuck(error: &Error) -> bool {
    matches!(
        error.cause(),
        Cause::NoSafeThread | Cause::Stopped | Cause::Frozen | Cause::Starved | Cause::Timeout | Cause::RecorderSilent
    )
}

/// What follows the tables of a recording. It is empty if there are no dumps, or if the JSON has them.
pub fn section(results: &[ProcessResult], console: &Console) -> String {
    let is_shown = !console.options.json && results.iter().any(|result| result.dump.is_some());
    if is_shown { format!("\nWhere each process was at the end:\n{}", text(results, console)) } else { String::new() }
}

/// The dumps among the results. It is empty if there are none.
pub fn text(results: &[ProcessResult], console: &Console) -> String {
    let is_remote = results.iter().any(|result| result.host != results[0].host);
    let entries = results.iter().filter_map(|result| {
        let host = if is_remote { &*result.host } else { "" };
        Some(Entry { pid: result.pid?, host, rank: result.rank, dump: result.dump.as_deref()? })
    });
    let entries: Vec<_> = entries.collect();
    if console.options.verbose {
        text::full(&entries)
    } else {
        text::grouped(&entries, screen().map(|(_, width)| width))
    }
}
