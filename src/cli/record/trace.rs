//! Writing spans as Trace Event JSON, as they come. Viewers sort them.

use std::collections::{BTreeMap, BTreeSet};

use rocinject_abi::ring::{Domain, Event, Grid, Shape};
use rocinject_core::error::Result;
use rocinject_core::sys::clock::Time;

use super::output::Output;
use super::span::{Span, Who, kind};
use super::totals::Summary;
use crate::os::hostname;
use crate::ui::console::Console;
use crate::ui::json::{Object, quote};

const FLUSH_AT: usize = 256 << 10;
/// Tracks that are no thread are numbered from here, above any thread id.
const FIRST_TRACK: u64 = 1 << 23;
/// A viewer shows spans on one track only if they nest, so those that overlap get up to this many.
const MAX_LANES: usize = 64;
/// Queues that come and go are forgotten beyond this many, and get new tracks if they return.
const MAX_PLACES: usize = 1 << 14;
/// So many more for each process.
const PLACES_EACH: usize = 64;

/// Where spans that are not on a thread belong.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Queue {
        gpu: u16,
        queue: u32,
    },
    Copies {
        gpu: u16,
    },
    Ranges,
    /// A thread on another node, whose id may be in use on a third.
    Thread(u32),
}

struct Lanes {
    title: String,
    /// Each one's track, and when its last span ends.
    lanes: Vec<(u64, u64)>,
}

pub struct Trace<'a> {
    output: Output,
    console: &'a Console,
    buffer: Vec<u8>,
    /// The Unix time of the trace's zero. A viewer's numbers are too coarse for Unix time itself.
    origin: u64,
    places: BTreeMap<(usize, Place), Lanes>,
    /// How many queues each GPU of each process has shown.
    queues: BTreeMap<(usize, u16), usize>,
    named: BTreeSet<usize>,
    tracks: u64,
    arrows: u64,
    dropped: u64,
}

impl<'a> Trace<'a> {
    pub fn new(output: Output, origin: Time, console: &'a Console) -> Self {
        let mut buffer = Vec::with_capacity(2 * FLUSH_AT);
        buffer.extend(br#"{"traceEvents":["#);
        let (places, queues, named) = Default::default();
        Self { output, console, buffer, origin: origin.0, places, queues, named, tracks: 0, arrows: 0, dropped: 0 }
    }

    pub fn has_failed(&self) -> bool {
        self.output.has_failed()
    }

    /// `process` tells the processes apart.
    pub fn add(&mut self, process: usize, who: &Who, span: &Span) {
        self.name_process(process, who);
        let (event, track) = (&span.event, self.track(process, who, &span.event));
        let is_instant = event.domain == Domain::Marker && event.detail[0] == Shape::Instant as u64;
        self.span(if is_instant { "i" } else { "X" }, who, track, span, "");
        // An arrow needs a call to start from.
        if event.launched != 0 && who.domains & Domain::Hip.bit() != 0 {
            self.arrows += 1;
            let id = self.arrows;
            // The GPU's clock can be a little behind, and a viewer drops an arrow that points back.
            let arrival = event.start.max(event.launched).min(event.end);
            let thread = self.thread(process, who, event);
            for (phase, track, time) in [("s", thread, event.launched), ("f", track, arrival)] {
                self.begin(phase, who, track, time);
                self.text(r#","name":"launch","cat":"launch","bp":"e","id":"#).number(id).text("}");
            }
        }
        self.flush_if_full();
    }

    /// Adds what had not ended, and what is missing.
    pub fn conclude(&mut self, process: usize, summary: &Summary) {
        let who = &summary.who;
        self.name_process(process, who);
        for Span { event, name } in &summary.unfinished {
            // Nobody knows whether work on the GPU has started, so it is shown where it was queued.
            let (phase, end) = if event.domain.is_on_gpu() { ("i", event.start) } else { ("X", summary.window.end) };
            let span = Span { event: Event { end: end.max(event.start), ..*event }, name: name.clone() };
            let track =
                if phase == "i" { self.thread(process, who, event) } else { self.track(process, who, &span.event) };
            self.span(phase, who, track, &span, r#""unfinished":true"#);
            self.flush_if_full();
        }
        if summary.dropped > 0 {
            self.dropped = self.dropped.saturating_add(summary.dropped);
            self.begin("i", who, 0, summary.window.start);
            self.text(r#","s":"p","cat":"dropped","name":""#).number(summary.dropped).text(r#" events dropped"}"#);
        }
    }

    /// Returns the path, or `None` if there was no process to write of.
    pub fn finish(mut self) -> Result<Option<Vec<u8>>> {
        if self.named.is_empty() {
            self.output.discard();
            return Ok(None);
        }
        let about = Object::default().text("origin_unix_ns", Some(format!("{}", self.origin)));
        let about = about.number("dropped", Some(self.dropped)).finish();
        self.text("\n],\"otherData\":").text(&about).text("}\n");
        self.output.write(&self.buffer, self.console);
        self.output.close().map(Some)
    }

    fn name_process(&mut self, process: usize, who: &Who) {
        if self.named.contains(&process) {
            return;
        }
        let rank = who.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
        let host = who.remote.as_ref().map_or_else(hostname, |remote| format!("{}, PID {}", remote.host, who.pid));
        let name = [rank.as_bytes(), &who.title, b" on ", host.as_bytes()].concat();
        self.metadata("process_name", who, 0, &format!(r#""name":{}"#, quote(&name)));
        self.named.insert(process);
        if let Some(rank) = who.rank {
            self.metadata("process_sort_index", who, 0, &format!(r#""sort_index":{rank}"#));
        }
    }

    fn track(&mut self, process: usize, who: &Who, event: &Event) -> u64 {
        let place = match event.domain {
            Domain::Kernel => Place::Queue { gpu: event.gpu, queue: event.queue },
            Domain::Copy => Place::Copies { gpu: event.gpu },
            Domain::Marker if event.detail[0] == Shape::Free as u64 => Place::Ranges,
            _ => return self.thread(process, who, event),
        };
        self.lane(process, who, place, event)
    }

    fn thread(&mut self, process: usize, who: &Who, event: &Event) -> u64 {
        // With no length it always finds the first lane free: a thread's spans nest.
        let lane =
            |trace: &mut Self| trace.lane(process, who, Place::Thread(event.thread), &Event { end: 0, ..*event });
        if who.remote.is_some() { lane(self) } else { event.thread.into() }
    }

    fn lane(&mut self, process: usize, who: &Who, place: Place, event: &Event) -> u64 {
        if self.places.len() > MAX_PLACES + PLACES_EACH * self.named.len() {
            self.places.clear();
        }
        let Lanes { title, lanes } = self.places.entry((process, place)).or_insert_with(|| {
            let title = match place {
                Place::Queue { gpu, .. } => {
                    let number = self.queues.entry((process, gpu)).and_modify(|count| *count += 1).or_insert(1);
                    let (noun, note) =
                        if who.is_event_timed { ("stream", ", timed by HIP events") } else { ("queue", "") };
                    format!("GPU {gpu} {noun} {number}{note}")
                }
                Place::Copies { gpu } => format!("GPU {gpu} copies"),
                Place::Ranges => "Ranges".into(),
                Place::Thread(thread) => format!("thread {thread}"),
            };
            Lanes { title, lanes: Vec::new() }
        });
        let free = lanes.iter().position(|&(_, end)| end <= event.start).or((lanes.len() == MAX_LANES).then_some(0));
        if let Some((track, end)) = free.map(|lane| &mut lanes[lane]) {
            *end = event.end.max(*end);
            return *track;
        }
        self.tracks += 1;
        let track = FIRST_TRACK + self.tracks;
        let name =
            if lanes.is_empty() { format!(r#""name":"{title}""#) } else { format!(r#""name":"{title} (overlap)""#) };
        lanes.push((track, event.end));
        self.metadata("thread_name", who, track, &name);
        track
    }

    fn metadata(&mut self, name: &str, who: &Who, track: u64, fields: &str) {
        self.begin("M", who, track, self.origin);
        self.text(r#","name":""#).text(name).text(r#"","args":{"#).text(fields).text("}}");
    }

    /// `note` is one more of its arguments, or empty.
    fn span(&mut self, phase: &str, who: &Who, track: u64, Span { event, name }: &Span, note: &str) {
        self.begin(phase, who, track, event.start);
        if phase == "X" {
            self.text(r#","dur":"#).micros(event.end - event.start);
        }
        self.text(r#","cat":""#).text(kind(event.domain)).text(r#"","name":"#).text(&name.quoted);
        if !event.domain.is_on_gpu() && note.is_empty() {
            self.text("}");
            return;
        }
        self.text(r#","args":{"#).text(note);
        if event.domain.is_on_gpu() {
            self.text(if note.is_empty() { r#""gpu":"# } else { r#","gpu":"# }).number(event.gpu.into());
        }
        if event.domain == Domain::Copy {
            self.text(r#","bytes":"#).number(event.detail[0]);
        } else if event.domain == Domain::Kernel {
            if let Some(Grid { whole, group }) = Grid::decode(event.detail) {
                self.text(r#","grid":"#).sizes(whole).text(r#","workgroup":"#).sizes(group);
            }
            self.text(if who.is_event_timed { r#","timed_by":"hip_events""# } else { "" });
        }
        self.text("}}");
    }

    fn begin(&mut self, phase: &str, who: &Who, track: u64, time: u64) {
        self.text(if self.named.is_empty() { "\n{\"ph\":\"" } else { ",\n{\"ph\":\"" }).text(phase);
        self.text(r#"","pid":"#).number(who.number() as u64).text(r#","tid":"#).number(track);
        let time = time.saturating_sub(self.origin);
        self.text(r#","ts":"#).micros(time);
    }

    fn flush_if_full(&mut self) {
        if self.buffer.len() >= FLUSH_AT {
            self.output.write(&self.buffer, self.console);
            self.buffer.clear();
        }
    }

    #[inline(always)]
    fn text(&mut self, text: &str) -> &mut Self {
        self.buffer.extend_from_slice(text.as_bytes());
        self
    }

    /// `std::fmt` takes several times as long, and there are millions.
    fn number(&mut self, value: u64) -> &mut Self {
        self.text(itoa::Buffer::new().format(value))
    }

    fn micros(&mut self, nanoseconds: u64) -> &mut Self {
        let digit = |power| b'0' + (nanoseconds / power % 10) as u8;
        self.number(nanoseconds / 1000).buffer.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        self
    }

    fn sizes(&mut self, [x, y, z]: [u32; 3]) -> &mut Self {
        self.text("[").number(x.into()).text(",").number(y.into()).text(",").number(z.into()).text("]")
    }
}
