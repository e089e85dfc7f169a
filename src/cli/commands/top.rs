//! `rocinject top`.
//!
//! It changes no mode of the terminal, and so leaves nothing to restore, even when it is killed.

use rocinject_core::error::Result;
use rocinject_core::sys::clock::{self, Time};
use rocinject_profile::totals::{Summary, Totals};
use rocinject_report::analysis::analyze;

use super::context::Context;
use super::record::{Announcement, live_mode};
use crate::cluster::head::Head;
use crate::options::record::RecordOptions;
use crate::options::view::ViewOptions;
use crate::os::io::{has_lost_reader, screen};
use crate::record::display;
use crate::record::load;
use crate::record::pump::{Next, pump};
use crate::record::rings::{self, Rings};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::process_result::{ProcessResult, Status};
use crate::ui::results;

const PERIOD: Time = Time::from_secs(1);

/// On this machine, which may be one node of many.
pub fn top(options: &RecordOptions, context: &Context) -> Result<Exit> {
    let &Context { console, uplink, .. } = context;
    let selected = context.select(&options.selectors)?;
    console.io.signals.catch()?;
    let recorders = load::recorders(selected, options, console)?;
    let mut rings = Rings::open(recorders, live_mode(options, context)?, options.demangles, console);
    rings.sample_stacks(options);
    let mut totals = Totals::new(&options.view.settings);
    let (mut announcement, mut screen) = (Announcement::of(options), Screen::new(options, console));
    pump(&mut rings, &mut totals, console, |rings, totals| {
        announcement.make_here(rings, context);
        match uplink {
            Some(uplink) if uplink.is_cut_wanted() => {
                rings.cut(totals);
                uplink.send_cut(totals.take_summaries());
            }
            None if screen.is_due(&announcement) => {
                rings.cut(totals);
                screen.show(totals.take_summaries());
            }
            _ => {}
        }
        Next::stop_if(has_lost_reader())
    });
    let ended = rings.finish(&mut totals);
    let outcomes = || rings::outcomes(ended, false, console);
    Ok(match uplink {
        Some(uplink) => {
            uplink.send_summaries(totals.take_summaries());
            results::finish(outcomes(), console)
        }
        None => screen.conclude(totals.take_summaries(), || results::sum_up(outcomes(), console)),
    })
}

/// On the head of `--all-nodes`.
pub fn top_job(mut head: Head, options: &RecordOptions, console: &Console) -> Exit {
    let (mut announcement, mut screen) = (Announcement::of(options), Screen::new(options, console));
    pump(&mut head, &mut Vec::new(), console, |head, _| {
        announcement.make_for_job(head, console);
        if let Some(summaries) = head.take_cut() {
            screen.show(summaries);
        }
        if screen.is_due(&announcement) {
            head.cut();
        }
        Next::stop_if(has_lost_reader())
    });
    let mut gathered = head.finish();
    let summaries = std::mem::take(&mut gathered.summaries);
    if summaries.is_empty() {
        gathered.exit = Exit::Failure;
    }
    screen.conclude(summaries, || gathered.sum_up(console))
}

struct Screen<'a> {
    view: &'a ViewOptions,
    console: &'a Console,
    /// When the current period began, by the monotonic clock.
    began: Time,
    /// How much of the window was left then.
    left: Time,
    /// Whether any period had a verdict of `--fail-on`.
    has_failed: bool,
}

impl<'a> Screen<'a> {
    fn new(options: &'a RecordOptions, console: &'a Console) -> Self {
        let left = options.timing.duration.unwrap_or(Time::MAX);
        Self { view: &options.view, console, began: clock::monotonic(), left, has_failed: false }
    }

    /// Whether to end the period now. It grows while the last one's output waits for its reader.
    fn is_due(&mut self, announcement: &Announcement) -> bool {
        let length = clock::since(self.began);
        // The windows end at slightly different times, so a cut just then would leave some processes out.
        let is_near_end = length + Time(PERIOD.0 / 4) > self.left;
        let is_due = !announcement.is_pending() && length >= PERIOD && !is_near_end && self.console.io.is_drained();
        if is_due {
            self.left = self.left - length;
        }
        if is_due || announcement.is_pending() {
            self.began = clock::monotonic();
        }
        is_due
    }

    fn show(&mut self, summaries: Vec<Summary>) {
        let report = analyze(summaries);
        self.has_failed |= self.view.fails(&report);
        display::draw(&report, self.view, self.console);
        display::print_objects(display::results(&report, Status::Recording), &report, None, self.console);
    }

    /// Shows the last period. `sum_up` says what went wrong, which belongs after the tables.
    fn conclude(self, summaries: Vec<Summary>, sum_up: impl FnOnce() -> (Vec<ProcessResult>, Exit)) -> Exit {
        let report = analyze(summaries);
        // After Ctrl-C, the picture that the user stopped at is the one that they want.
        if self.console.io.signals.caught().is_none() || screen().is_none() {
            display::draw(&report, self.view, self.console);
        }
        let (results, exit) = sum_up();
        display::print_objects(results, &report, None, self.console);
        exit.or_verdict(self.has_failed || self.view.fails(&report))
    }
}
