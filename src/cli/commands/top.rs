//! `rocinject top`.
//!
//! It changes no mode of the terminal, and so leaves nothing to restore, even when it is killed.

use rocinject_core::error::Result;
use rocinject_core::ring::RecorderHandle;
use rocinject_core::sys::clock::{self, Time};

use super::context::Context;
use super::record::{announce, request};
use crate::options::record::RecordOptions;
use crate::os::io::has_lost_reader;
use crate::record::load::{self, Need};
use crate::record::ring_source::{RingSource, Role};
use crate::record::run::{self, Run};
use crate::record::{display, objects};
use crate::ui::exit::Exit;
use crate::ui::results;

const PERIOD: Time = Time::from_secs(1);

pub fn top(options: &RecordOptions, context: &Context) -> Result<Exit> {
    let (console, selected) = (context.console, context.select(&options.selectors)?);
    console.io.signals.catch()?;
    let links = load::links(selected, Need::Any, options.timing.timeout, console)?;
    let request = request(options, context)?;
    let open = |link: RecorderHandle| match link.settled()?.1.is_running() {
        true => RingSource::join(link, Role::Follower, options.demangles),
        false => RingSource::start(link, request, options.demangles),
    };
    let (mut run, mut began) = (Run::new(links, console, open), clock::monotonic());
    let mut shown = began;
    console.without_waiting(|| {
        while run.turn(&mut |_, _, _| {}) {
            announce(&mut run, 0, "until Ctrl-C", context);
            if run.is_starting() {
                (began, shown) = (clock::monotonic(), clock::monotonic());
            }
            // The recorders that we follow do not know our deadline.
            let is_due = options.timing.duration.is_some_and(|duration| clock::since(began) > duration);
            if is_due || has_lost_reader() {
                run.stop();
            } else if clock::since(shown) >= PERIOD && console.io.is_drained() {
                shown = clock::monotonic();
                let summaries: Vec<_> =
                    run.each_feed().filter(|feed| !feed.is_over()).filter_map(RingSource::summary).collect();
                for summary in summaries.iter().filter(|_| console.options.json) {
                    let object = results::object(Some(summary.who.pid), summary.who.rank, "recording").error(None);
                    console.object(object.and(&objects::fields(summary)).finish());
                }
                let summaries: Vec<_> = summaries.iter().collect();
                match context.uplink {
                    Some(uplink) => uplink.summaries(&summaries),
                    None => display::show(&summaries, console),
                }
            }
        }
    });
    let ends = run.finish();
    let last: Vec<_> = ends.iter().filter_map(|row| row.state.as_ref().ok()?.0.as_ref()).collect();
    match context.uplink {
        Some(uplink) => uplink.summaries(&last),
        None => display::show_last(&last, console),
    }
    Ok(run::report(ends, console, objects::fields))
}
