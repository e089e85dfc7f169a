//! Writing items as Trace Event JSON, as they come. Viewers sort them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::buffer::Buffer;
use super::facts::{self, EndFacts, LossFacts, OtherData, ProcessName, StackFacts};
use super::flame::{Flame, Slice};
use super::tracks::{FIRST_TRACK, Place, Tracks};
use crate::model::{
    Detail, End, Grid, Item, Kind, Loss, LossKind, Map, Name, Process, ProcessId, Sample, Shape, Sink, Source, Span,
    Stack,
};

/// Stacks are forgotten beyond this many frames, and are written again if they return.
pub(super) const MAX_STACK_FRAMES: usize = 1 << 16;

/// What every event of a process needs.
#[derive(Clone, Copy)]
struct Owner {
    id: ProcessId,
    /// The `pid` of its events, which no other process of the trace has.
    number: u64,
    is_remote: bool,
    is_event_timed: bool,
    /// Whether its HIP calls are recorded, so that an arrow has something to start from.
    has_calls: bool,
}

struct ProcessState {
    owner: Owner,
    events: u64,
    losses: BTreeMap<LossKind, u64>,
}

pub struct TraceWriter<W: ?Sized> {
    /// The Unix time of the trace's zero. A viewer's numbers are too coarse for Unix time itself.
    origin: u64,
    has_events: bool,
    processes: Map<ProcessId, ProcessState>,
    numbers: BTreeSet<u64>,
    tracks: Tracks,
    arrows: u64,
    dropped: u64,
    stacks: Map<Stack, u64>,
    stack_frames: usize,
    stack_count: u64,
    flames: BTreeMap<(ProcessId, u32), Flame>,
    out: Buffer<W>,
}

impl<W: Write> Sink for TraceWriter<W> {
    #[inline]
    fn accept(&mut self, item: &Item) {
        TraceWriter::<dyn Write>::write(self, item);
    }
}

impl<W: Write> TraceWriter<W> {
    /// `origin` is a Unix time in nanoseconds, at or shortly before the start of the earliest window.
    pub fn new(out: W, origin: u64) -> Self {
        Self {
            out: Buffer::new(out, r#"{"traceEvents":["#),
            origin,
            has_events: false,
            processes: Map::default(),
            numbers: BTreeSet::new(),
            tracks: Tracks::default(),
            arrows: 0,
            dropped: 0,
            stacks: Map::default(),
            stack_frames: 0,
            stack_count: 0,
            flames: BTreeMap::new(),
        }
    }

    pub fn get_ref(&self) -> &W {
        &self.out.inner
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out.inner
    }

    /// Gives up the output without ending the trace.
    pub fn into_inner(self) -> W {
        self.out.inner
    }

    /// Lets only so many more bytes be written, and a few hundred for the end. See [`Self::has_stopped`].
    pub fn set_room(&mut self, bytes: u64) {
        self.out.room = bytes;
    }

    /// Whether it takes no more items for lack of room. The trace will still be valid, and will say so.
    pub fn has_stopped(&self) -> bool {
        self.out.is_full
    }

    pub fn has_failed(&self) -> bool {
        self.out.has_failed()
    }

    /// Whether no process has been seen.
    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn flush(&mut self) {
        self.out.flush();
    }

    /// Ends the trace. The output comes back even if a write failed.
    pub fn finish(mut self) -> (W, io::Result<()>) {
        self.flush();
        let other = OtherData::new(self.origin, self.dropped, self.has_stopped());
        self.out.text.raw("\n],\"otherData\":").value(&other).raw("}\n");
        let result = self.out.finish();
        (self.out.inner, result)
    }
}

/// These are not generic, so that they are compiled here, for speed, and not in the crate that has the output.
impl TraceWriter<dyn Write + '_> {
    fn write(&mut self, item: &Item) {
        if !self.out.is_open() {
            return;
        }
        if let Item::Process(process) = item {
            self.process(process);
        }
        let Some(state) = self.processes.get_mut(&item.process()) else { return };
        let owner = state.owner;
        state.events += u64::from(matches!(item, Item::Span(_) | Item::Sample(_)));
        match item {
            Item::Process(_) => {}
            Item::Span(span) => self.span(owner, span),
            Item::Sample(sample) => self.sample(owner, sample),
            Item::Loss(loss) => self.loss(owner, loss),
            Item::End(end) => self.end(owner, end),
        }
        self.out.flush_if_full();
    }

    fn process(&mut self, process: &Process) {
        let number = match self.processes.get(&process.id) {
            Some(known) => known.owner.number,
            None => self.new_number(process),
        };
        let owner = Owner {
            id: process.id,
            number,
            is_remote: process.is_remote,
            is_event_timed: process.source == Source::HipEvents,
            has_calls: process.kinds.contains(Kind::Hip),
        };
        let state = ProcessState { owner, events: 0, losses: BTreeMap::new() };
        self.processes.entry(process.id).or_insert(state).owner = owner;
        self.metadata(owner, 0, self.origin, facts::PROCESS_EVENT, &ProcessName::new(process, self.origin));
        if let Some(rank) = process.rank {
            self.metadata(owner, 0, self.origin, "process_sort_index", &json!({"sort_index": rank}));
        }
    }

    /// The PID on this machine. Those on other nodes may be the same, so they count from 1.
    fn new_number(&mut self, process: &Process) -> u64 {
        self.tracks.add_process();
        let mut number = if process.is_remote { self.numbers.len() as u64 + 1 } else { process.pid.into() };
        while !self.numbers.insert(number) {
            number += 1;
        }
        number
    }

    fn span(&mut self, owner: Owner, span: &Span) {
        let track = self.track(owner, span, span.end);
        let length = (span.detail != Detail::Shape(Shape::Instant)).then(|| span.duration());
        self.event(owner, track, span, length, false);
        if span.launched != 0 && owner.has_calls {
            self.arrows += 1;
            let id = self.arrows;
            let thread = self.thread_track(owner, span.thread);
            // The GPU's clock can be a little behind, and a viewer drops an arrow that points back.
            let arrival = span.start.max(span.launched).min(span.end);
            self.begin(b's', owner, thread, span.launched);
            self.out.text.raw(r#","name":"launch","cat":"launch","bp":"e","id":"#).number(id).raw("}");
            self.begin(b'f', owner, track, arrival);
            self.out.text.raw(r#","name":"launch","cat":"launch","bp":"e","id":"#).number(id).raw("}");
        }
    }

    /// With no `length` it is an instant.
    fn event(&mut self, owner: Owner, track: u64, span: &Span, length: Option<u64>, is_unfinished: bool) {
        self.begin(if length.is_some() { b'X' } else { b'i' }, owner, track, span.start);
        let text = &mut self.out.text;
        if let Some(length) = length {
            text.key("dur").micros(length);
        }
        text.raw(r#","cat":""#).raw(span.kind.name()).raw(r#"","name":"#).raw(span.name.json()).raw(r#","args":{"#);
        if is_unfinished {
            text.key("unfinished").raw("true");
        }
        if span.kind.is_on_gpu() {
            text.key("gpu").number(span.gpu).key("queue").number(span.queue);
        }
        match span.detail {
            Detail::Grid(Grid { whole, group }) => text.key("grid").sizes(whole).key("workgroup").sizes(group),
            Detail::Graph => text.key("graph").raw("true"),
            Detail::Bytes(bytes) => text.key("bytes").number(bytes),
            Detail::Shape(Shape::Free) => text.key("free").raw("true"),
            Detail::Shape(_) | Detail::None => text,
        };
        if span.kind == Kind::Kernel && owner.is_event_timed {
            text.key("timed_by").raw(r#""hip_events""#);
        }
        if track != u64::from(span.thread) || track >= FIRST_TRACK {
            text.key("thread").number(span.thread);
        }
        if span.launched != 0 {
            text.key("launched").offset(span.launched, self.origin);
        }
        if span.correlation != 0 {
            text.key("correlation").number(span.correlation);
        }
        if span.start < self.origin {
            text.key("start").offset(span.start, self.origin);
        }
        text.raw("}}");
    }

    fn sample(&mut self, owner: Owner, sample: &Sample) {
        let Sample { thread, time, ref stack, .. } = *sample;
        let id = self.stack_id(owner, stack, time);
        let track = self.lane(owner, Place::Python(thread), 0, 0);
        let ended = self.flames.entry((owner.id, thread)).or_default().advance(time, stack.frames());
        self.slices(owner, track, &ended);
        self.begin(b'i', owner, track, time);
        self.out.text.raw(r#","cat":"sample","name":"sample","args":{"#).key("thread").number(thread);
        self.out.text.key("stack").number(id);
        if time < self.origin {
            self.out.text.key("start").offset(time, self.origin);
        }
        self.out.text.raw("}}");
    }

    /// A new stack is written with the time of its first sample, so that sorting by time keeps it in front.
    fn stack_id(&mut self, owner: Owner, stack: &Stack, time: u64) -> u64 {
        if let Some(&id) = self.stacks.get(stack) {
            return id;
        }
        if self.stack_frames > MAX_STACK_FRAMES {
            self.stacks.clear();
            self.stack_frames = 0;
        }
        self.stack_count += 1;
        let id = self.stack_count;
        self.stack_frames += stack.frames().len() + 1;
        self.stacks.insert(stack.clone(), id);
        self.metadata(owner, 0, time, facts::STACK_EVENT, &StackFacts { id, frames: stack.frames().into() });
        id
    }

    /// These are for viewers alone: a reader has the samples.
    fn slices(&mut self, owner: Owner, track: u64, slices: &[Slice]) {
        for Slice { frame, start, end } in slices {
            self.begin(b'X', owner, track, *start);
            self.out.text.key("dur").micros(end.saturating_sub(self.origin.max(*start)));
            self.out.text.raw(r#","cat":"python","name":"#).raw(Name::new(&frame.label()).json()).raw("}");
        }
    }

    fn loss(&mut self, owner: Owner, &Loss { kind, count, .. }: &Loss) {
        if let Some(state) = self.processes.get_mut(&owner.id) {
            let sum = state.losses.entry(kind).or_default();
            *sum = sum.saturating_add(count);
        }
        self.metadata(owner, 0, self.origin, facts::LOSS_EVENT, &LossFacts { kind, count });
    }

    fn end(&mut self, owner: Owner, end: &End) {
        let threads = (owner.id, 0)..=(owner.id, u32::MAX);
        let flames: Vec<_> = self.flames.extract_if(threads, |_, _| true).collect();
        for ((_, thread), mut flame) in flames {
            let track = self.lane(owner, Place::Python(thread), 0, 0);
            self.slices(owner, track, &flame.finish(end.window.end));
        }
        for span in &end.unfinished {
            // Nobody knows whether work on the GPU has started, so it is shown where it was queued.
            let length = (!span.kind.is_on_gpu()).then(|| end.window.end.saturating_sub(span.start));
            let track = match length {
                Some(_) => self.track(owner, span, end.window.end),
                None => self.thread_track(owner, span.thread),
            };
            self.event(owner, track, span, length, true);
            self.out.flush_if_full();
        }
        let Some(state) = self.processes.get(&owner.id) else { return };
        let facts = EndFacts::new(end, state.events + end.unfinished.len() as u64, state.losses.clone());
        let count = |kind| facts.losses.get(&kind).copied().unwrap_or(0);
        let dropped = count(LossKind::Overwritten).saturating_add(count(LossKind::Expired));
        if dropped > 0 {
            self.dropped = self.dropped.saturating_add(dropped);
            self.begin(b'i', owner, 0, end.window.start);
            self.out.text.raw(r#","s":"p","cat":"dropped","name":""#).number(dropped).raw(r#" events dropped"}"#);
        }
        self.metadata(owner, 0, end.window.end, facts::END_EVENT, &facts);
    }

    fn track(&mut self, owner: Owner, span: &Span, end: u64) -> u64 {
        let place = match (span.kind, span.detail) {
            (Kind::Kernel, _) => {
                Place::Queue { gpu: span.gpu, queue: span.queue, is_event_timed: owner.is_event_timed }
            }
            (Kind::Copy, _) => Place::Copies { gpu: span.gpu },
            (_, Detail::Shape(Shape::Free)) => Place::Ranges,
            _ => return self.thread_track(owner, span.thread),
        };
        self.lane(owner, place, span.start, end)
    }

    fn thread_track(&mut self, owner: Owner, thread: u32) -> u64 {
        // With no length it always finds the first lane free: a thread's spans nest.
        if owner.is_remote { self.lane(owner, Place::Thread(thread), 0, 0) } else { thread.into() }
    }

    fn lane(&mut self, owner: Owner, place: Place, start: u64, end: u64) -> u64 {
        let (track, title) = self.tracks.find(owner.id, place, start, end);
        if let Some(title) = title {
            self.metadata(owner, track, self.origin, "thread_name", &json!({"name": title}));
        }
        track
    }

    fn metadata(&mut self, owner: Owner, track: u64, time: u64, name: &str, arguments: &impl Serialize) {
        self.begin(b'M', owner, track, time);
        self.out.text.raw(r#","name":""#).raw(name).raw(r#"","args":"#).value(arguments).raw("}");
    }

    /// Viewers drop an event with a negative time, so one from before the origin is shown there.
    fn begin(&mut self, phase: u8, owner: Owner, track: u64, time: u64) {
        if std::mem::replace(&mut self.has_events, true) {
            self.out.text.raw(",");
        }
        self.out.text.raw("\n{\"ph\":\"").byte(phase).raw(r#"","pid":"#).number(owner.number);
        self.out.text.raw(r#","tid":"#).number(track).raw(r#","ts":"#).micros(time.saturating_sub(self.origin));
    }
}
