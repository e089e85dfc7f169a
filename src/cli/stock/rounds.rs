//! `--every`: one capture after another, of which only the latest may be kept.

use std::collections::VecDeque;

use rocinject_core::error;
use rocinject_core::error::Result;
use rocinject_core::process::{Identity, Process};
use rocinject_core::sys::clock::{self, Deadline, Time};

use super::collect::Collector;
use super::files::FileHandler;
use super::removal::CaptureFiles;
use super::watch::WakeSources;
use crate::options::capture::{CaptureOptions, Rounds};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::results;

/// How long before a start time the checks are made: late enough to hold, early enough to finish.
pub const LEAD: Time = Time::from_secs(3);

/// Calls `capture` once, or for each round, with the time at which its windows are to open.
pub fn repeat(
    options: &CaptureOptions,
    handler: &mut FileHandler,
    console: &Console,
    mut capture: impl FnMut(Option<Time>, &mut FileHandler) -> Result<Exit>,
) -> Result<Exit> {
    let Rounds { every: Some(every), count } = options.rounds else {
        return capture(options.timing.start_at, handler);
    };
    let named = options.selectors.pids.iter().filter_map(|&pid| Some(Process::open(pid).ok()?.identity()));
    let (named, mut history): (Vec<_>, _) = (named.collect(), History::default());
    let mut schedule = Schedule::new(options.timing.start_at, every);
    let mut exit = Exit::Success;
    for round in 1.. {
        let outcome = capture(schedule.start(), handler).unwrap_or_else(|error| results::fatal(console, &error));
        // Most likely the command is wrong, and would be so for ever.
        if round == 1 && outcome == Exit::Failure {
            return Ok(outcome);
        }
        history.add(std::mem::take(&mut handler.kept_files), outcome != Exit::Failure);
        let is_pruned =
            options.files.keep_last.is_none_or(|kept| history.prune(kept, handler.collector.as_ref(), console));
        if outcome != Exit::Success || !is_pruned {
            exit = Exit::Partial;
        }
        let is_last = count == Some(round) || handler.collector.as_ref().is_some_and(Collector::is_broken);
        if is_last || !schedule.wait(console)? {
            break;
        }
        // Its PID may be another process's by now.
        if let Some(Identity { pid, .. }) = named.iter().find(|&&identity| Process::reopen(identity).is_err()) {
            let error = error!(TargetExited, "PID {pid} has exited, so the captures end after {round}");
            results::missing(console, None, &error.with_remedy("To follow restarts, select with --match or --all"));
            return Ok(Exit::Partial);
        }
    }
    Ok(exit)
}

/// Rounds start whole periods after the first, so nodes that share a start time stay together.
struct Schedule {
    next: Time,
    every: Time,
    is_shared: bool,
}

impl Schedule {
    fn new(start: Option<Time>, every: Time) -> Self {
        Self { next: start.unwrap_or_else(clock::monotonic), every, is_shared: start.is_some() }
    }

    fn start(&self) -> Option<Time> {
        self.is_shared.then_some(self.next)
    }

    /// Waits for the next round that is not yet past. False if a signal has asked us to finish.
    fn wait(&mut self, console: &Console) -> Result<bool> {
        let now = if self.is_shared { clock::wall() } else { clock::monotonic() };
        let missed = (now - self.next).0 / self.every.0;
        self.next = self.next + Time(self.every.0.saturating_mul(missed + 1));
        if missed > 0 && console.io.signals.caught().is_none() {
            console.err(format_args!("warning: the capture took longer than --every, so {missed} start(s) went by"));
        }
        let deadline = if self.is_shared { Deadline::Wall(self.next - LEAD) } else { Deadline::Monotonic(self.next) };
        while console.io.signals.caught().is_none() && !deadline.has_passed() {
            WakeSources { deadline: Some(deadline), reads_input: false, targets: Vec::new() }.wait(true, console)?;
        }
        Ok(console.io.signals.caught().is_none())
    }
}

/// What each round has left, oldest first, and whether it counts as one of those to keep.
#[derive(Default)]
struct History(VecDeque<(Vec<CaptureFiles>, bool)>);

impl History {
    /// A round that failed or wrote nothing must not push out one that worked.
    fn add(&mut self, mut kept_files: Vec<CaptureFiles>, has_worked: bool) {
        kept_files.retain(|left| !left.originals.is_empty() || !left.copies.is_empty());
        if !kept_files.is_empty() {
            self.0.push_back((kept_files, has_worked));
        }
    }

    /// Deletes what came before the latest `kept` rounds that count. False if some of it stays.
    fn prune(&mut self, kept: u64, collector: Option<&Collector>, console: &Console) -> bool {
        let counted = self.0.iter().enumerate().rev().filter(|(_, (_, counts))| *counts);
        let oldest_kept = counted.map(|(index, _)| index).nth(kept as usize - 1).unwrap_or(0);
        let old = self.0.drain(..oldest_kept).flat_map(|(kept_files, _)| kept_files);
        let errors = old.filter_map(|left| left.remove(collector).err());
        errors.inspect(|error| results::missing(console, None, error)).count() == 0
    }
}
