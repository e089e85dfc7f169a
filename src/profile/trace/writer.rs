//! Writing items as Trace Event JSON, as they come. Viewers sort them.

use std::io::{self, Write};

use serde::Serialize;

use super::buffer::Buffer;
use super::facts::{self, EndFacts, LossFacts, OtherData, ProcessName, StackFacts};
use super::flame::{Flame, Slice};
use super::json_text::{Fragment, JsonText};
use super::tracks::{FIRST_TRACK, Place, Tracks};
use super::{MAX_DUMPS, MAX_EVENT};
use crate::math::increase;
use crate::model::{
    Detail, End, Grid, Item, Kind, Loss, LossKind, Map, Name, Process, ProcessId, Sample, Set, Shape, Sink, SortedMap,
    Source, Span, Stack,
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
    losses: [u64; LossKind::ALL.len()],
    /// By thread.
    flames: SortedMap<u32, Flame>,
}

pub struct TraceWriter<W: ?Sized> {
    /// The Unix time of the trace's zero. A viewer's numbers are too coarse for Unix time itself.
    origin: u64,
    has_events: bool,
    /// The `pid` and `tid` of the last event, which the next one mostly shares, and their text.
    ids: (Option<(u64, u64)>, Fragment),
    processes: Map<ProcessId, ProcessState>,
    numbers: Set<u64>,
    tracks: Tracks,
    arrows: u64,
    dropped: u64,
    stacks: Map<Stack, u64>,
    stack_frames: usize,
    stack_count: u64,
    dump_bytes: usize,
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
            ids: Default::default(),
            processes: Map::default(),
            numbers: Set::default(),
            tracks: Tracks::default(),
            arrows: 0,
            dropped: 0,
            stacks: Map::default(),
            stack_frames: 0,
            stack_count: 0,
            dump_bytes: 0,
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

    /// Adds a part of a process's dump. Returns false if that would pass a limit of the reader.
    pub fn add_dump(&mut self, process: ProcessId, time: u64, part: &impl Serialize) -> bool {
        let mut arguments = JsonText::default();
        TraceWriter::<dyn Write>::dump(self, process, time, arguments.value(part))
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
    #[inline(never)]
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

    #[cold]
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
        let state = ProcessState { owner, events: 0, losses: Default::default(), flames: SortedMap::new() };
        self.processes.entry(process.id).or_insert(state).owner = owner;
        self.metadata(owner, 0, self.origin, facts::PROCESS_EVENT, &ProcessName::new(process, self.origin));
        if let Some(rank) = process.rank {
            let text = self.begin(b'M', owner, 0, self.origin).raw(r#","name":"process_sort_index","args":{"#);
            text.key("sort_index").number(rank).raw("}}");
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

    #[inline]
    fn span(&mut self, owner: Owner, span: &Span) {
        let track = self.track(owner, span, span.end);
        let length = (span.detail != Detail::Shape(Shape::Instant)).then(|| span.duration());
        self.event(owner, track, span, length, false);
        if span.launched != 0 && owner.has_calls {
            self.arrows += 1;
            let (id, thread) = (self.arrows, self.thread_track(owner, span.thread));
            // The GPU's clock can be a little behind, and a viewer drops an arrow that points back.
            let arrival = span.start.max(span.launched).min(span.end);
            for (phase, track, time) in [(b's', thread, span.launched), (b'f', track, arrival)] {
                self.begin(phase, owner, track, time)
                    .line(|line| line.number(r#","name":"launch","cat":"launch","bp":"e","id":"#, id).raw("}").end());
            }
        }
    }

    /// With no `length` it is an instant.
    fn event(&mut self, owner: Owner, track: u64, span: &Span, length: Option<u64>, is_unfinished: bool) {
        let origin = self.origin;
        let text = self.begin(if length.is_some() { b'X' } else { b'i' }, owner, track, span.start);
        text.line(|line| {
            if let Some(length) = length {
                line.micros(r#","dur":"#, length);
            }
            line.raw(r#","cat":""#).raw(span.kind.name()).raw(r#"","name":"#);
        });
        text.raw(span.name.json()).line(|line| {
            line.raw(r#","args":{"#);
            if is_unfinished {
                line.raw(r#""unfinished":true,"#);
            }
            if span.kind.is_on_gpu() {
                line.number(r#""gpu":"#, span.gpu).number(r#","queue":"#, span.queue).raw(",");
            }
            match span.detail {
                Detail::Grid(Grid { whole, group }) => {
                    line.sizes(r#""grid":"#, whole).sizes(r#","workgroup":"#, group).raw(",")
                }
                Detail::Graph => line.raw(r#""graph":true,"#),
                Detail::Bytes(bytes) => line.number(r#""bytes":"#, bytes).raw(","),
                Detail::Shape(Shape::Free) => line.raw(r#""free":true,"#),
                Detail::Shape(_) | Detail::None => line,
            };
            if span.kind == Kind::Kernel && owner.is_event_timed {
                line.raw(r#""timed_by":"hip_events","#);
            }
            if track != u64::from(span.thread) || track >= FIRST_TRACK {
                line.number(r#""thread":"#, span.thread).raw(",");
            }
            if span.launched != 0 {
                line.offset(r#""launched":"#, span.launched, origin).raw(",");
            }
            if span.correlation != 0 {
                line.number(r#""correlation":"#, span.correlation).raw(",");
            }
            if span.start < origin {
                line.offset(r#""start":"#, span.start, origin);
            }
            line.close().raw("}");
        });
    }

    #[inline(never)]
    fn sample(&mut self, owner: Owner, sample: &Sample) {
        let Sample { thread, time, ref stack, .. } = *sample;
        let id = self.stack_id(owner, stack, time);
        let track = self.lane(owner, Place::Python(thread), 0, 0);
        let Some(state) = self.processes.get_mut(&owner.id) else { return };
        let ended = state.flames.entry(thread).or_default().advance(time, stack.frames());
        self.slices(owner, track, &ended);
        let origin = self.origin;
        self.begin(b'i', owner, track, time).line(|line| {
            line.number(r#","cat":"sample","name":"sample","args":{"thread":"#, thread).number(r#","stack":"#, id);
            if time < origin {
                line.offset(r#","start":"#, time, origin);
            }
            line.raw("}}");
        });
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
            let length = end.saturating_sub(self.origin.max(*start));
            let text = self.begin(b'X', owner, track, *start).line(|line| line.micros(r#","dur":"#, length).end());
            text.raw(r#","cat":"python","name":"#).raw(Name::new(&frame.label()).json()).raw("}");
        }
    }

    #[cold]
    fn loss(&mut self, owner: Owner, &Loss { kind, count, .. }: &Loss) {
        if let Some(state) = self.processes.get_mut(&owner.id) {
            increase(&mut state.losses[kind as usize], count);
        }
        self.metadata(owner, 0, self.origin, facts::LOSS_EVENT, &LossFacts { kind, count });
    }

    #[cold]
    fn end(&mut self, owner: Owner, end: &End) {
        let Some(state) = self.processes.get_mut(&owner.id) else { return };
        let (events, losses) = (state.events + end.unfinished.len() as u64, state.losses);
        for (thread, mut flame) in std::mem::take(&mut state.flames) {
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
        let dropped = losses[LossKind::Overwritten as usize].saturating_add(losses[LossKind::Expired as usize]);
        if dropped > 0 {
            self.dropped = self.dropped.saturating_add(dropped);
            self.begin(b'i', owner, 0, end.window.start);
            self.out.text.raw(r#","s":"p","cat":"dropped","name":""#).number(dropped).raw(r#" events dropped"}"#);
        }
        self.metadata(owner, 0, end.window.end, facts::END_EVENT, &EndFacts::new(end, events, losses));
    }

    fn dump(&mut self, process: ProcessId, time: u64, arguments: &JsonText) -> bool {
        // Another program may save it again with more white space.
        let size = 4 * arguments.as_bytes().len();
        if size > MAX_EVENT || self.dump_bytes + size > MAX_DUMPS {
            return false;
        }
        if let Some(state) = self.processes.get(&process).filter(|_| self.out.is_open()) {
            self.dump_bytes += size;
            self.begin_metadata(state.owner, 0, time, facts::DUMP_EVENT)
                .raw(str::from_utf8(arguments.as_bytes()).unwrap_or("{}"))
                .raw("}");
            self.out.flush_if_full();
        }
        true
    }

    #[inline]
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
            let text = self.begin(b'M', owner, track, self.origin).raw(r#","name":"thread_name","args":{"#);
            text.key("name").raw(Name::new(&title).json()).raw("}}");
        }
        track
    }

    fn metadata(&mut self, owner: Owner, track: u64, time: u64, name: &str, arguments: &impl Serialize) {
        self.begin_metadata(owner, track, time, name).value(arguments).raw("}");
    }

    /// Up to its arguments.
    fn begin_metadata(&mut self, owner: Owner, track: u64, time: u64, name: &str) -> &mut JsonText {
        self.begin(b'M', owner, track, time).raw(r#","name":""#).raw(name).raw(r#"","args":"#)
    }

    /// Viewers drop an event with a negative time, so one from before the origin is shown there.
    #[inline(never)]
    fn begin(&mut self, phase: u8, owner: Owner, track: u64, time: u64) -> &mut JsonText {
        self.out.text.line(|line| {
            if std::mem::replace(&mut self.has_events, true) {
                line.raw(",");
            }
            line.raw("\n{\"ph\":\"").byte(phase);
            let (ids, text) = &mut self.ids;
            if ids.replace((owner.number, track)) == Some((owner.number, track)) {
                line.repeat(text);
            } else {
                *text = line.keep(|line| line.number(r#"","pid":"#, owner.number).number(r#","tid":"#, track).end());
            }
            line.micros(r#","ts":"#, time.saturating_sub(self.origin));
        })
    }
}
