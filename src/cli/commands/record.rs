//! `rocinject record`.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::Result;
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::{self, Time};

use crate::args::Arguments;
use crate::cluster::uplink::Uplink;
use crate::record::compare::Comparison;
use crate::record::load::{self, Need};
use crate::record::output::Output;
use crate::record::ring_source::{RingSource, Role};
use crate::record::run::{self, Run};
use crate::record::totals::Summary;
use crate::record::trace::Trace;
use crate::record::{objects, tables};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::json::Object;
use crate::ui::outcome::{Outcome, Row};
use crate::{select, ui};

/// The rows of each table. `--json` has them all.
const ROWS: usize = 10;

pub fn record(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    let (wish, selected) = (&arguments.recording, select::rows(&arguments.selectors, ours, console)?);
    if arguments.dry_run {
        return Ok(ui::finish(load::dry_run(selected, console)?, console));
    }
    // Before any target is touched.
    let output =
        if wish.keeps || console.uplink.is_some() { None } else { Output::open(wish.file.as_deref(), console)? };
    let open = || {
        console.catch_signals()?;
        if wish.reads_last {
            let links = load::links(selected, Need::Running, arguments, console)?;
            let mut run = Run::new(links, console, |link| RingSource::join(link, Role::Visitor, wish.demangles));
            let origin = run.each_feed().map(|feed| feed.started()).min();
            if let (Some(uplink), Some(origin)) = (&console.uplink, origin) {
                uplink.await_start(origin, console)?;
            }
            return Ok((run, origin.unwrap_or_default()));
        }
        let links = load::links(selected, Need::AtRest, arguments, console)?;
        let (request, origin) = (run::request(arguments, console)?, clock::wall());
        Ok((Run::new(links, console, |link| RingSource::start(link, request, wish.demangles)), origin))
    };
    match open() {
        Ok((run, _)) if wish.keeps => Ok(keep(run, wish.domains, console)),
        Ok((run, origin)) => {
            Ok(read(run, output.map(|output| Trace::new(output, origin, console)), arguments, console))
        }
        Err(error) => {
            output.into_iter().for_each(Output::discard);
            Err(error)
        }
    }
}

fn keep(mut run: Run, domains: u64, console: &Console) -> Exit {
    while run.is_starting() {
        run.turn(&mut |_, _, _| {});
    }
    run.announce(domains, "until `rocinject detach`; `rocinject record --last` reads the ring");
    let kept = |row: Row<RingSource>| {
        row.then(|pid, mut feed| match feed.take_error() {
            Some(error) => Err(run::refuse(pid, error, console)),
            None if feed.is_over() || console.caught().is_some() => {
                Err(run::refuse(pid, rocinject_core::error!(Interrupted, "the recording ended at once"), console))
            }
            None => {
                Ok(Outcome::Recorder("recording", Object::default().seconds("started_at", Some(feed.started())), None))
            }
        })
    };
    ui::finish(run.feeds.into_iter().map(kept), console)
}

fn read(mut run: Run, mut trace: Option<Trace>, arguments: &Arguments, console: &Console) -> Exit {
    let wish = &arguments.recording;
    let how_long =
        arguments.duration.map_or("until Ctrl-C".into(), |Time(length)| format!("for {}", tables::time(length)));
    console.without_waiting(|| {
        while run.turn(&mut |process, who, span| match &console.uplink {
            Some(uplink) => uplink.span(who, span),
            None => trace.iter_mut().for_each(|trace| trace.add(process, who, span)),
        }) {
            console.uplink.iter().for_each(Uplink::flush);
            if !wish.reads_last {
                run.announce(wish.domains, &how_long);
            }
            // Like any filter, it ends with the reader of its output.
            if wish.file.as_deref() == Some(b"-") && trace.as_ref().is_some_and(Trace::has_failed) {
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
    match &console.uplink {
        Some(uplink) => uplink.summaries(&all),
        None => present(&all, None, path, arguments, console),
    }
    for (_, summary) in summaries().filter(|(_, summary)| summary.dropped > 0) {
        let why = if wish.reads_last { "the ring holds only the latest" } else { "a larger --ring-size may help" };
        console.say(Level::Warning, summary.who.pid, format_args!("{} events were dropped; {why}", summary.dropped));
    }
    // The head adds the fields, since only it knows the other ranks.
    let has_fields = console.json && console.uplink.is_none();
    let comparison = Comparison::of(if has_fields { &all } else { &[] });
    let compared: Vec<_> = all.iter().map(|summary| (summary.who.pid, comparison.fields(summary))).collect();
    let fields = |summary: &Summary| match compared.iter().find(|(pid, _)| has_fields && *pid == summary.who.pid) {
        Some((_, compared)) => objects::fields(summary).text("trace", path).and(compared),
        None => Object::default(),
    };
    let exit = run::report(ends, console, fields);
    written.map_or_else(|error| ui::fatal(console, &error), |_| exit)
}

/// Prints the tables, then `note`, then where the trace is.
pub fn present(all: &[&Summary], note: Option<String>, trace: Option<&[u8]>, arguments: &Arguments, console: &Console) {
    let mut lines = tables::lines(all, &Comparison::of(all), ROWS);
    let file = trace.filter(|path| !matches!(*path, b"-" | b"/dev/null"));
    let wrote = file.map(|path| format!("Wrote {}, which ui.perfetto.dev opens", Escaped(path)));
    lines.extend((note.is_some() || wrote.is_some()).then(String::new).into_iter().chain(note).chain(wrote));
    let text: String = lines.into_iter().map(|line| line + "\n").collect();
    if arguments.recording.file.as_deref() == Some(b"-") { console.aside(&text) } else { console.prompt(&text) }
}
