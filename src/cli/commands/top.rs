//! `rocinject top`.
//!
//! It changes no mode of the terminal, and so leaves nothing to restore, even when it is killed.

use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;
use rocinject_core::ring::RecorderHandle;
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::stdio::STDOUT;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::tcgetwinsize;

use crate::args::Arguments;
use crate::record::compare::Comparison;
use crate::record::load::{self, Need};
use crate::record::ring_source::{RingSource, Role};
use crate::record::run::{self, Run};
use crate::record::totals::Summary;
use crate::record::{objects, tables};
use crate::time::Utc;
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::{select, ui};

const PERIOD: Time = Time::from_secs(1);
/// The rows of each table where there is no screen to fit.
const ROWS: usize = 10;

pub fn top(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    let (wish, selected) = (&arguments.recording, select::rows(&arguments.selectors, ours, console)?);
    console.catch_signals()?;
    let links = load::links(selected, Need::Any, arguments, console)?;
    let request = run::request(arguments, console)?;
    let open = |link: RecorderHandle| match link.settled()?.1.is_running() {
        true => RingSource::join(link, Role::Follower, wish.demangles),
        false => RingSource::start(link, request, wish.demangles),
    };
    let (mut run, mut began) = (Run::new(links, console, open), clock::monotonic());
    let mut shown = began;
    console.without_waiting(|| {
        while run.turn(&mut |_, _, _| {}) {
            run.announce(0, "until Ctrl-C");
            if run.is_starting() {
                (began, shown) = (clock::monotonic(), clock::monotonic());
            }
            // The recorders that we follow do not know our deadline.
            let is_due = arguments.duration.is_some_and(|duration| clock::since(began) > duration);
            if is_due || has_lost_reader() {
                run.stop();
            } else if clock::since(shown) >= PERIOD && console.is_drained() {
                shown = clock::monotonic();
                let summaries: Vec<_> =
                    run.each_feed().filter(|feed| !feed.is_over()).filter_map(RingSource::summary).collect();
                for summary in summaries.iter().filter(|_| console.json) {
                    let object = ui::object(Some(summary.who.pid), summary.who.rank, "recording").error(None);
                    console.object(object.and(&objects::fields(summary)).finish());
                }
                show(&summaries.iter().collect::<Vec<_>>(), console);
            }
        }
    });
    let ends = run.finish();
    let last: Vec<_> = ends.iter().filter_map(|row| row.state.as_ref().ok()?.0.as_ref()).collect();
    show_last(&last, console);
    Ok(run::report(ends, console, objects::fields))
}

pub fn show_last(summaries: &[&Summary], console: &Console) {
    // After Ctrl-C, the screen that the user stopped at is the one that they want.
    if console.caught().is_none() || screen().is_none() {
        show(summaries, console);
    }
}

/// Its rows and columns, if standard output is a terminal.
fn screen() -> Option<(usize, usize)> {
    let size = tcgetwinsize(STDOUT).ok()?;
    Some(if size.ws_row == 0 || size.ws_col == 0 { (24, 80) } else { (size.ws_row.into(), size.ws_col.into()) })
}

pub fn has_lost_reader() -> bool {
    let mut sources = [PollFd::from_borrowed_fd(STDOUT, PollFlags::empty())];
    poll(&mut sources, Some(&Default::default())) == Ok(1)
}

pub fn show(summaries: &[&Summary], console: &Console) {
    if let Some(uplink) = &console.uplink {
        return uplink.summaries(summaries);
    }
    if console.json || summaries.is_empty() {
        return;
    }
    let (now, comparison) = (format!("{}", Utc(clock::wall())), Comparison::of(summaries));
    let lines = |rows| [vec![now.clone()], tables::lines(summaries, &comparison, rows)].concat();
    let Some((height, width)) = screen() else {
        return console.prompt(&(lines(ROWS).join("\n") + "\n\n"));
    };
    // The last row and column stay empty, so that nothing scrolls or wraps.
    let fitting = (2..height.min(100)).rev().map(lines).find(|lines| lines.len() < height).unwrap_or_else(|| lines(1));
    let draw = |line: &String| line.chars().take(width - 1).chain("\x1b[K\n".chars()).collect::<String>();
    console.prompt(&format!("\x1b[H{}\x1b[J", fitting.iter().take(height - 1).map(draw).collect::<String>()));
}
