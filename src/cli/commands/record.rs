//! `rocinject record`.

use rocinject_core::error::Result;
use rocinject_core::sys::clock::{self, Time};
use rocinject_profile::totals::{Summary, Totals};
use rocinject_report::analysis::analyze;
use rocinject_report::format::text;

use super::context::Context;
use crate::cluster::head::Head;
use crate::options::record::RecordOptions;
use crate::os::io::{Stream, screen_of};
use crate::record::dumps::{self, Closing};
use crate::record::output::{Output, TraceFile};
use crate::record::pump::{Next, pump};
use crate::record::ring_source::Mode;
use crate::record::rings::{self, Rings};
use crate::record::{display, load};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::process_result::{Details, ProcessResult};
use crate::ui::results;

/// On this machine, which may be one node of many.
pub fn record(options: &RecordOptions, context: &Context) -> Result<Exit> {
    let &Context { console, uplink, .. } = context;
    let selected = context.select(&options.selectors)?;
    if options.dry_run {
        return Ok(results::finish(load::dry_run(selected, options, console)?, console));
    }
    // Before any target is touched.
    let output = if uplink.is_some() { None } else { open_output(options, console)? };
    let open = || {
        console.io.signals.catch()?;
        let recorders = load::recorders(selected, options, console)?;
        if !options.reads_last {
            let (mode, origin) = (live_mode(options, context)?, clock::wall());
            return Ok((Rings::open(recorders, mode, options.demangles, console), origin));
        }
        let may_wait = uplink.is_some() || output.as_ref().is_some_and(Output::may_block);
        let rings = Rings::open(
            recorders,
            Mode::Last { duration: options.timing.duration, may_wait },
            options.demangles,
            console,
        );
        let earliest = rings.earliest();
        uplink.filter(|_| earliest.is_some()).map(|uplink| uplink.await_start(earliest, console)).transpose()?;
        Ok((rings, earliest.unwrap_or_default()))
    };
    let (mut rings, origin) = match open() {
        Ok(opened) => opened,
        Err(error) => {
            output.into_iter().for_each(Output::discard);
            return Err(error);
        }
    };
    let mut announcement = Announcement::of(options);
    if options.keeps {
        rings.keep();
        announcement.make_here(&rings, context);
        return Ok(results::finish(rings.kept(), console));
    }

    rings.sample_stacks(options);
    let trace = output.map(|output| TraceFile::new(output, origin.0, console));
    let mut sinks = (Totals::new(&options.view.settings), (trace, uplink));
    pump(&mut rings, &mut sinks, console, |rings, (_, (trace, _))| {
        uplink.inspect(|uplink| uplink.flush());
        announcement.make_here(rings, context);
        Next::stop_if(has_lost_reader(trace, options))
    });
    let ended = rings.finish(&mut sinks);
    let (mut totals, (mut trace, _)) = sinks;
    let summaries = totals.take_summaries();
    let dumps = options.reads_stacks.then(|| Closing::take(&ended, dumps::shows_no_progress(&summaries), console));
    if let Some((dumps, trace)) = dumps.as_ref().zip(trace.as_mut()) {
        dumps.save(trace);
    }
    let sum_up = || {
        let (mut results, exit) = results::sum_up(rings::outcomes(ended, false, console), console);
        if let Some(dumps) = dumps {
            dumps.add_to(&mut results, console);
        }
        (results, exit)
    };
    Ok(match uplink {
        Some(uplink) => {
            uplink.send_summaries(summaries);
            let (results, exit) = sum_up();
            results.into_iter().for_each(|result| results::publish(result, console));
            exit
        }
        None => conclude(summaries, trace, options, console, sum_up),
    })
}

/// On the head of `--all-nodes`.
pub fn record_job(mut head: Head, mut output: Option<Output>, options: &RecordOptions, console: &Console) -> Exit {
    let (mut trace, mut announcement) = (None, Announcement::of(options));
    pump(&mut head, &mut trace, console, |head, trace| {
        if let Some(origin) = head.origin()
            && let Some(output) = output.take()
        {
            *trace = Some(TraceFile::new(output, origin.0, console));
        }
        announcement.make_for_job(head, console);
        Next::stop_if(has_lost_reader(trace, options))
    });
    output.into_iter().for_each(Output::discard);
    let mut gathered = head.finish();
    let summaries = std::mem::take(&mut gathered.summaries);
    if summaries.is_empty() && !options.keeps {
        gathered.exit = Exit::Failure;
    }
    for result in &gathered.results {
        if let (Details::Recorded(id), Some(dump), Some(trace)) = (&result.details, &result.dump, &mut trace) {
            trace.add_dump(*id, dump);
        }
    }
    conclude(summaries, trace, options, console, || gathered.sum_up(console))
}

pub fn open_output(options: &RecordOptions, console: &Console) -> Result<Option<Output>> {
    if options.keeps { Ok(None) } else { Output::open(options.file.as_deref(), console) }
}

/// Finishes the trace and shows the report. `sum_up` says what went wrong, which belongs after the tables.
pub fn conclude(
    summaries: Vec<Summary>,
    trace: Option<TraceFile>,
    options: &RecordOptions,
    console: &Console,
    sum_up: impl FnOnce() -> (Vec<ProcessResult>, Exit),
) -> Exit {
    let written = trace.map_or(Ok(None), TraceFile::finish);
    let path = written.as_ref().ok().and_then(Option::as_deref);
    let report = analyze(summaries);
    if !report.processes.is_empty() {
        let width =
            if options.streams() { screen_of(Stream::Err).map(|(_, columns)| columns) } else { console.width() };
        let text =
            display::tables(&report, &options.view, width) + &display::clock_line(&report) + &display::trace_line(path);
        if options.streams() { console.aside(&text) } else { console.prompt(&text) }
    }
    let (results, exit) = sum_up();
    let text = dumps::section(&results, console);
    if !text.is_empty() {
        if options.streams() { console.aside(&text) } else { console.prompt(&text) }
    }
    display::print_objects(results, &report, path, console);
    match written {
        Ok(_) => exit.or_verdict(options.view.fails(&report)),
        Err(error) => results::fatal(console, &error),
    }
}

/// Like any filter, we end with the reader of our output.
pub fn has_lost_reader(trace: &Option<TraceFile>, options: &RecordOptions) -> bool {
    trace.as_ref().is_some_and(TraceFile::has_failed) && options.streams()
}

/// What to ask of each recorder. The nodes of a job first wait for one another.
pub fn live_mode(options: &RecordOptions, context: &Context) -> Result<Mode> {
    let common = context.uplink.map(|uplink| uplink.await_start(None, context.console)).transpose()?;
    rings::request(options, common, context.console).map(Mode::Live)
}

/// The line that says that the window is open, which is printed once.
pub struct Announcement {
    /// For how long, until it has been printed.
    pending: Option<String>,
}

impl Announcement {
    pub fn of(options: &RecordOptions) -> Self {
        let how_long = match options.timing.duration {
            _ if options.keeps => "until `rocinject detach`; `rocinject record --last` reads the ring".into(),
            Some(Time(length)) => format!("for {}", text::time(length)),
            None => "until Ctrl-C".into(),
        };
        Self { pending: (!options.reads_last).then_some(how_long) }
    }

    pub fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    pub fn make_here(&mut self, rings: &Rings, context: &Context) {
        let Some(count) = self.pending.as_ref().and_then(|_| rings.recording()) else { return };
        match context.uplink {
            Some(uplink) => uplink.recording(count),
            None => self.print(count, "", context.console),
        }
        self.pending = None;
    }

    pub fn make_for_job(&mut self, head: &Head, console: &Console) {
        if let Some(coverage) = self.pending.as_ref().and_then(|_| head.recording()) {
            self.print(coverage.processes, &format!(" on {} of {} nodes", coverage.nodes, coverage.all_nodes), console);
        }
    }

    fn print(&mut self, count: usize, place: &str, console: &Console) {
        if let Some(how_long) = self.pending.take().filter(|_| count > 0) {
            let ending = if count == 1 { "" } else { "es" };
            console.remark(format_args!("recording {count} process{ending}{place} {how_long}"));
        }
    }
}
