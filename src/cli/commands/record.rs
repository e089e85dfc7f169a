//! `rocinject record`.

use rocinject_abi::ring::Request;
use rocinject_core::error::Result;
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::sys::clock::{self, Time};

use super::context::Context;
use crate::cluster::uplink::Uplink;
use crate::options::record::RecordOptions;
use crate::record::compare::Comparison;
use crate::record::load::{self, Need};
use crate::record::output::Output;
use crate::record::ring_source::{RingSource, Role};
use crate::record::run::{self, Run};
use crate::record::totals::Summary;
use crate::record::trace::Trace;
use crate::record::{display, objects, tables};
use crate::ui::exit::Exit;
use crate::ui::json::Object;
use crate::ui::outcome::{Outcome, Row};
use crate::ui::results;

pub fn record(options: &RecordOptions, context: &Context) -> Result<Exit> {
    let (console, selected) = (context.console, context.select(&options.selectors)?);
    if options.dry_run {
        return Ok(results::finish(load::dry_run(selected, console)?, console));
    }
    // Before any target is touched.
    let output =
        if options.keeps || context.uplink.is_some() { None } else { Output::open(options.file.as_deref(), console)? };
    let open = || {
        console.io.signals.catch()?;
        if options.reads_last {
            let links = load::links(selected, Need::Running, options.timing.timeout, console)?;
            let mut run = Run::new(links, console, |link| RingSource::join(link, Role::Visitor, options.demangles));
            let origin = run.each_feed().map(|feed| feed.started()).min();
            if let (Some(uplink), Some(origin)) = (context.uplink, origin) {
                uplink.await_start(origin, console)?;
            }
            return Ok((run, origin.unwrap_or_default()));
        }
        let links = load::links(selected, Need::AtRest, options.timing.timeout, console)?;
        let (request, origin) = (request(options, context)?, clock::wall());
        Ok((Run::new(links, console, |link| RingSource::start(link, request, options.demangles)), origin))
    };
    match open() {
        Ok((run, _)) if options.keeps => Ok(keep(run, options.domains, context)),
        Ok((run, origin)) => Ok(read(run, output.map(|output| Trace::new(output, origin, console)), options, context)),
        Err(error) => {
            output.into_iter().for_each(Output::discard);
            Err(error)
        }
    }
}

/// What to ask of each recorder. The nodes of a job first wait for one another.
pub(super) fn request(options: &RecordOptions, context: &Context) -> Result<Request> {
    let common = context.uplink.map(|uplink| uplink.await_start(Time::ZERO, context.console)).transpose()?;
    run::request(options, common, context.console)
}

/// Says how many recorders are at work, once all have answered.
pub(super) fn announce(run: &mut Run, wanted: u64, how_long: &str, context: &Context) {
    match (run.count_once(wanted), context.uplink) {
        (Some(count), Some(uplink)) => uplink.recording(count),
        (Some(count @ 1..), None) => {
            let ending = if count == 1 { "" } else { "es" };
            context.console.remark(format_args!("recording {count} process{ending} {how_long}"));
        }
        _ => {}
    }
}

fn keep(mut run: Run, domains: u64, context: &Context) -> Exit {
    let console = context.console;
    while run.is_starting() {
        run.turn(&mut |_, _, _| {});
    }
    announce(&mut run, domains, "until `rocinject detach`; `rocinject record --last` reads the ring", context);
    let kept = |row: Row<RingSource>| {
        row.then(|pid, mut feed| match feed.take_error() {
            Some(error) => Err(run::refuse(pid, error, console)),
            None if feed.is_over() || console.io.signals.caught().is_some() => {
                Err(run::refuse(pid, rocinject_core::error!(Interrupted, "the recording ended at once"), console))
            }
            None => {
                Ok(Outcome::Recorder("recording", Object::default().seconds("started_at", Some(feed.started())), None))
            }
        })
    };
    results::finish(run.feeds.into_iter().map(kept), console)
}

fn read(mut run: Run, mut trace: Option<Trace>, options: &RecordOptions, context: &Context) -> Exit {
    let console = context.console;
    let how_long =
        options.timing.duration.map_or("until Ctrl-C".into(), |Time(length)| format!("for {}", tables::time(length)));
    console.without_waiting(|| {
        while run.turn(&mut |process, who, span| match context.uplink {
            Some(uplink) => uplink.span(who, span),
            None => trace.iter_mut().for_each(|trace| trace.add(process, who, span)),
        }) {
            context.uplink.into_iter().for_each(Uplink::flush);
            if !options.reads_last {
                announce(&mut run, options.domains, &how_long, context);
            }
            // Like any filter, it ends with the reader of its output.
            if options.file.as_deref() == Some(b"-") && trace.as_ref().is_some_and(Trace::has_failed) {
                run.stop();
            }
        }
    });
    let ends = run.finish();
    let summaries =
        || ends.iter().enumerate().filter_map(|(index, row)| Some((index, row.state.as_ref().ok()?.0.as_ref()?)));
    let written = trace.map_or(Ok(None), |mut trace| {
        summaries().for_each(|(process, summary)| trace.conclude(process, summary));
        trace.finish()
    });
    let path = written.as_ref().ok().and_then(Option::as_deref);

    let all: Vec<_> = summaries().map(|(_, summary)| summary).collect();
    match context.uplink {
        Some(uplink) => uplink.summaries(&all),
        None => display::present(&all, None, path, options, console),
    }
    for (_, summary) in summaries().filter(|(_, summary)| summary.dropped > 0) {
        let why = if options.reads_last { "the ring holds only the latest" } else { "a larger --ring-size may help" };
        console.say(Level::Warning, summary.who.pid, format_args!("{} events were dropped; {why}", summary.dropped));
    }
    // The head adds the fields, since only it knows the other ranks.
    let has_fields = console.options.json && context.uplink.is_none();
    let comparison = Comparison::of(if has_fields { &all } else { &[] });
    let compared: Vec<_> = all.iter().map(|summary| (summary.who.pid, comparison.fields(summary))).collect();
    let fields = |summary: &Summary| match compared.iter().find(|(pid, _)| has_fields && *pid == summary.who.pid) {
        Some((_, compared)) => objects::fields(summary).text("trace", path).and(compared),
        None => Object::default(),
    };
    let exit = run::report(ends, console, fields);
    written.map_or_else(|error| results::fatal(console, &error), |_| exit)
}
