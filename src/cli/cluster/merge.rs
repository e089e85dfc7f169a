//! One answer from what every node says: text, objects, tables, the trace and the exit status.

use rocinject_core::buffer::text::{Escaped, is_plain};
use rocinject_core::error::Result;
use rocinject_core::sys::clock::{self, Time};

use super::codec::Shared;
use super::inbox::Inbox;
use super::node::Node;
use super::wire::damaged;
use crate::options::Action;
use crate::record::compare::Comparison;
use crate::record::output::Output;
use crate::record::totals::Summary;
use crate::record::trace::Trace;
use crate::record::{display, objects, tables};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::json::{Object, quote};
use crate::ui::listing::print_rows;
use crate::ui::results;

/// How often `top` draws. The nodes report each second.
const REDRAW: Time = Time::from_millis(900);
/// How many of the nodes' notes are remembered, so as to show each once.
const NOTES: usize = 64;

pub struct Merge<'a> {
    action: &'a Action,
    pub console: &'a Console,
    /// Until the trace's zero is known.
    output: Option<Output>,
    pub trace: Option<Trace<'a>>,
    pub inbox: Option<&'a Inbox>,
    pub shared: Shared,
    notes: Vec<Vec<u8>>,
    drawn: Time,
}

impl<'a> Merge<'a> {
    pub fn new(action: &'a Action, console: &'a Console, output: Option<Output>, inbox: Option<&'a Inbox>) -> Self {
        let (shared, notes, drawn) = Default::default();
        Self { action, console, output, trace: None, inbox, shared, notes, drawn }
    }

    pub fn begin(&mut self, origin: Time) {
        self.trace = self.output.take().map(|output| Trace::new(output, origin, self.console));
    }

    pub fn has_lost_reader(&self) -> bool {
        self.action.record().and_then(|options| options.file.as_deref()) == Some(b"-")
            && self.trace.as_ref().is_some_and(Trace::has_failed)
    }

    /// A line of a step's standard error, from the command or from `srun`.
    pub fn complaint(&mut self, node: &str, line: &[u8]) {
        let line = line.strip_prefix(b"rocinject: ").unwrap_or(line);
        if self.notes.iter().any(|note| note == line) {
            return;
        }
        self.notes.extend((line.starts_with(b"note: ") && self.notes.len() < NOTES).then(|| line.to_vec()));
        self.console.err(format_args!("{node}: {}", Escaped(line)));
    }

    /// A line of a command's standard output. It is given back if it must wait for the end.
    pub fn line(&self, node: &str, line: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let is_object =
            |text: &&str| text.starts_with(r#"{"pid":"#) && text.ends_with('}') && text.chars().all(is_plain);
        match (self.console.options.json, self.action, str::from_utf8(&line).ok().filter(is_object)) {
            (true, _, None) => return Err(damaged()),
            (true, Action::Top(_), Some(object)) => self.console.object(object.into()),
            (true, ..) | (_, Action::List(_), _) => return Ok(Some(line)),
            _ if self.action.is_doctor() => return Ok(Some(line)),
            (false, ..) => self.console.out(format_args!("{node}: {}", Escaped(&line))),
        }
        Ok(None)
    }

    /// Draws the tables of `top`, if it is time.
    pub fn refresh(&mut self, nodes: &[Node]) {
        if matches!(self.action, Action::Top(_)) && clock::since(self.drawn) >= REDRAW && self.console.io.is_drained() {
            self.drawn = clock::monotonic();
            let working = nodes.iter().filter(|node| node.step.is_some() && !node.is_stopping);
            display::show(&summaries(working), self.console);
        }
    }

    pub fn finish(mut self, mut nodes: Vec<Node>) -> Exit {
        let (action, console) = (self.action, self.console);
        self.output.take().into_iter().for_each(Output::discard);
        // What a node said before it failed may be only a part.
        nodes.iter_mut().filter(|node| node.error.is_some()).for_each(|node| node.decoder.summaries.clear());
        let all = summaries(nodes.iter());
        let written = self.trace.map_or(Ok(None), |mut trace| {
            all.iter().for_each(|summary| trace.conclude(summary.who.number(), summary));
            trace.finish()
        });
        let path = written.as_ref().ok().and_then(Option::as_deref);
        match action {
            Action::Record(options) => display::present(&all, clocks(&nodes), path, options, console),
            Action::Top(_) => display::show_last(&all, console),
            _ => {}
        }
        let rows = nodes.iter().flat_map(|node| node.rows.iter().map(|row| (&*node.name, row)));
        print_rows(&rows.collect::<Vec<_>>(), nodes.len() > 1, console);
        let comparison = Comparison::of(&all);
        // `list` explains each cause once, not once for each node.
        let mut explained: Vec<String> = Vec::new();
        for node in &nodes {
            for line in node.shown() {
                let cause = line.split_once(" (PID ").filter(|_| matches!(action, Action::List(_)));
                match cause.map(|(cause, _)| String::from(cause)) {
                    _ if console.options.json => console.object(complete(line, node, &comparison, path)),
                    Some(cause) if explained.contains(&cause) => {}
                    cause => {
                        explained.extend(cause);
                        console.out(format_args!("{}: {line}", node.name));
                    }
                }
            }
        }
        for (name, error) in nodes.iter().filter_map(|node| Some((&node.name, node.error.as_ref()?))) {
            console.err(format_args!("error: node {name}: {error}"));
            if console.options.json {
                console.object(results::object_on(name, None, None, "failed").error(Some(error)).finish());
            }
        }
        let needs_summary = matches!(action, Action::Record(options) | Action::Top(options) if !options.keeps);
        let exit = if needs_summary && all.is_empty() { Exit::Failure } else { exit_status(&nodes) };
        written.map_or_else(|error| results::fatal(console, &error), |_| exit)
    }
}

fn summaries<'n>(nodes: impl Iterator<Item = &'n Node<'n>>) -> Vec<&'n Summary> {
    nodes.flat_map(|node| &node.decoder.summaries).collect()
}

/// What was done to bring the nodes onto one time axis.
fn clocks(nodes: &[Node]) -> Option<String> {
    let recorded = || nodes.iter().filter(|node| !node.decoder.summaries.is_empty());
    let farthest = recorded().max_by_key(|node| node.decoder.offset.unsigned_abs())?;
    let (name, offset) = (&farthest.name, farthest.decoder.offset);
    let error = tables::time(recorded().map(|node| node.clock.error).max()?);
    let (distance, way) = (tables::time(offset.unsigned_abs()), if offset < 0 { "behind" } else { "ahead" });
    Some(format!("Clocks: each node is corrected to ours within {error}. The farthest, {name}, was {distance} {way}."))
}

/// Adds to a node's object what only we know: the paths of the copies, and a recording's fields.
fn complete(mut object: String, node: &Node, comparison: &Comparison, trace: Option<&[u8]>) -> String {
    for [original, copy] in &node.copies {
        let [original, copy] = [original, copy].map(|path| format!(r#"{{"path":{}"#, quote(path)));
        object = object.replace(&original, &copy);
    }
    let is_its = |summary: &&Summary| object.starts_with(&format!(r#"{{"pid":{},"#, summary.who.pid));
    let Some(summary) = node.decoder.summaries.iter().find(is_its) else { return object };
    let clock = Object::default().number("clock_offset_ns", Some(node.decoder.offset));
    let clock = clock.number("clock_error_ns", Some(node.clock.error));
    let more = objects::fields(summary).text("trace", trace).and(&comparison.fields(summary)).and(&clock).finish();
    format!("{},{}", &object[..object.len() - 1], &more[1..])
}

fn exit_status(nodes: &[Node]) -> Exit {
    let is = |node: &Node, exit: Exit| node.status == Some(exit as u64);
    let has_worked = |node: &Node| is(node, Exit::Success) && !node.is_idle || is(node, Exit::Partial);
    let common = [Exit::Success, Exit::Usage].into_iter().find(|&exit| nodes.iter().all(|node| is(node, exit)));
    common.unwrap_or(if nodes.iter().any(has_worked) { Exit::Partial } else { Exit::Failure })
}
