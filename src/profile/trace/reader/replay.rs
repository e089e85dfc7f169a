//! Turning events into the items that they were written from.

use std::mem;

use super::super::MAX_DUMPS;
use super::super::facts::{self, LossFacts, OtherData, ProcessName, StackFacts};
use super::super::writer::MAX_STACK_FRAMES;
use super::event::Event;
use super::format1::{self, Links};
use super::metadata::{check_format, convert, parse};
use super::process::ProcessState;
use super::scan::{Quoted, Scanner};
use super::{About, DumpPart, Gap, MAX_HELD, MAX_PROCESSES, MAX_UNFINISHED, Problem};
use crate::model::{
    Detail, Frame, Grid, Item, Kind, Loss, LossKind, Map, Name, Names, Process, ProcessId, Sample, Set, Shape, Sink,
    Source, Span, Stack,
};

/// Format 1 counts from here until its origin is known. It is a likely Unix time, as sinks expect.
const PROVISIONAL_ORIGIN: u64 = 10u64.pow(18);

type Result<T> = std::result::Result<T, Problem>;

/// Metadata that has not come yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Awaited {
    Process(u64),
    Stack(u64),
}

pub struct Replay<'s> {
    sink: &'s mut dyn Sink,
    processes: Vec<ProcessState>,
    /// Their indexes, by the `pid` of their events.
    indexes: Map<u64, usize>,
    ids: Set<ProcessId>,
    names: Names,
    /// The writer forgets its stacks now and then, so two generations of them are enough.
    stacks: Map<u64, Stack>,
    older_stacks: Map<u64, Stack>,
    stack_frames: usize,
    held: Map<Awaited, Vec<Box<[u8]>>>,
    held_size: usize,
    dumps: Vec<DumpPart>,
    dump_bytes: usize,
    links: Links,
    other: OtherData,
    /// Since format 2 a span has its own launch, and arrows are for viewers alone.
    has_format2: bool,
}

impl<'s> Replay<'s> {
    pub fn new(sink: &'s mut dyn Sink) -> Self {
        Self {
            sink,
            processes: Vec::new(),
            indexes: Map::default(),
            ids: Set::default(),
            names: Names::default(),
            stacks: Map::default(),
            older_stacks: Map::default(),
            stack_frames: 0,
            held: Map::default(),
            held_size: 0,
            dumps: Vec::new(),
            dump_bytes: 0,
            links: Links::default(),
            other: OtherData::default(),
            has_format2: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn needs_arrows(&self) -> bool {
        !self.has_format2
    }

    pub fn other_data(&mut self, json: &[u8]) -> Result<()> {
        // Other programs have an `otherData` too, of any shape.
        match parse(json) {
            Ok(value) if value.get("origin_unix_ns").is_some() => {
                check_format(&value)?;
                self.other = convert(value)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Events that we do not write are ignored: a user may have added notes.
    pub fn event(&mut self, event: &Event) -> Result<()> {
        let category = event.category.bytes().ok_or(Problem::BadText)?;
        let kind = match (event.phase, &*category) {
            (b'M', _) => return self.metadata(event),
            (b's' | b'f', b"launch") if self.needs_arrows() => return self.arrow(event),
            (b'i' | b'I', b"sample") => return self.sample(event),
            (b'i' | b'I', b"dropped") => return self.dropped(event),
            (b'X' | b'i' | b'I', name) => Kind::from_name(name),
            _ => None,
        };
        if let Some(kind) = kind { self.span(kind, event) } else { Ok(()) }
    }

    /// The index of the event's process, or `None` with the event put aside until that is described.
    #[inline(always)]
    fn owner(&mut self, event: &Event) -> Result<Option<usize>> {
        let is_ours = !event.has_bad_value && event.time.is_some();
        let pid = event.pid.filter(|_| is_ours).ok_or_else(|| self.bad_event())?;
        match self.indexes.get(&pid) {
            Some(&index) => Ok(Some(index)),
            None => self.hold(Awaited::Process(pid), event).map(|()| None),
        }
    }

    #[cold]
    fn bad_event(&self) -> Problem {
        if self.is_empty() { Problem::NotOurs } else { Problem::BadEvent }
    }

    #[cold]
    fn hold(&mut self, awaited: Awaited, event: &Event) -> Result<()> {
        self.held_size += event.json.len();
        if self.held_size > MAX_HELD {
            return Err(Problem::OutOfOrder);
        }
        self.held.entry(awaited).or_default().push(event.json.into());
        Ok(())
    }

    fn release(&mut self, awaited: Awaited) -> Result<()> {
        for json in self.held.remove(&awaited).unwrap_or_default() {
            self.held_size -= json.len();
            let mut event = Event::blank();
            event.read(&mut Scanner::new(&json)).map_err(|_| Problem::Syntax)?;
            self.event(&event)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn name(&mut self, name: Quoted) -> Result<Name> {
        let bytes = name.bytes().ok_or(Problem::BadText)?;
        match self.names.find(&bytes) {
            Some(name) => Ok(name),
            None => Ok(self.names.intern(str::from_utf8(&bytes).map_err(|_| Problem::BadText)?)),
        }
    }

    fn span(&mut self, kind: Kind, event: &Event) -> Result<()> {
        let arguments = &event.arguments;
        if (kind.is_on_gpu() && arguments.gpu.is_none()) || (event.phase == b'X' && event.duration.is_none()) {
            return Err(self.bad_event());
        }
        let Some(index) = self.owner(event)? else { return Ok(()) };
        let name = self.name(event.name)?;
        let state = &mut self.processes[index];
        let start = state.time_of(event);
        let thread = arguments.thread.or_else(|| self.links.thread(event.tid));
        let detail = match (kind, arguments.grid.zip(arguments.workgroup)) {
            (Kind::Marker, _) if event.phase != b'X' => Detail::Shape(Shape::Instant),
            (Kind::Marker, _) if arguments.is_free || thread.is_none() => Detail::Shape(Shape::Free),
            (Kind::Marker, _) => Detail::Shape(Shape::Nested),
            (_, Some((whole, group))) => Detail::Grid(Grid { whole, group }),
            _ if arguments.is_graph || (state.is_format1 && name.as_str() == "(graph)") => Detail::Graph,
            _ => arguments.bytes.map_or(Detail::None, Detail::Bytes),
        };
        // Format 1 has a track for each queue, and does not say in which queue unfinished work waits.
        let track = if kind.is_on_gpu() && !arguments.is_unfinished { event.tid as u32 } else { 0 };
        let span = Span {
            process: state.process.id,
            kind,
            name,
            thread: thread.unwrap_or(0),
            start,
            end: start.saturating_add(event.duration.unwrap_or(0)),
            gpu: arguments.gpu.unwrap_or(0),
            queue: arguments.queue.unwrap_or(track),
            launched: arguments.launched.map_or(0, |launched| state.origin.saturating_add_signed(launched)),
            correlation: arguments.correlation,
            detail,
        };
        state.count(span.start, span.end);
        state.has_kind[kind as usize] = true;
        if arguments.is_event_timed && state.process.source != Source::HipEvents {
            state.process.source = Source::HipEvents;
            self.sink.accept(&Item::Process(Box::new(state.process.clone())));
        }
        if arguments.is_unfinished {
            state.unfinished.push(span);
            return if state.unfinished.len() > MAX_UNFINISHED { Err(Problem::TooManyUnfinished) } else { Ok(()) };
        }
        if kind.is_on_gpu() {
            state.last_gpu_end = state.last_gpu_end.max(Some(span.end));
        }
        let ready = if state.is_format1 && kind.is_on_gpu() { self.links.wait(event.tid, span) } else { Some(span) };
        if let Some(span) = ready {
            self.sink.accept(&Item::Span(span));
        }
        Ok(())
    }

    fn arrow(&mut self, event: &Event) -> Result<()> {
        let Some(state) = self.owner(event)?.map(|index| &self.processes[index]) else { return Ok(()) };
        let time = state.time_of(event);
        if !state.is_format1 {
            return Ok(());
        }
        if event.phase == b's' {
            self.links.start_arrow(event.id, event.tid, time);
        } else if let Some(span) = self.links.end_arrow(event.id, event.tid, time) {
            self.sink.accept(&Item::Span(span));
        }
        Ok(())
    }

    fn sample(&mut self, event: &Event) -> Result<()> {
        let Some((thread, id)) = event.arguments.thread.zip(event.arguments.stack) else { return Ok(()) };
        let Some(index) = self.owner(event)? else { return Ok(()) };
        let Some(stack) = self.stacks.get(&id).or(self.older_stacks.get(&id)).cloned() else {
            return self.hold(Awaited::Stack(id), event);
        };
        let state = &mut self.processes[index];
        let time = state.time_of(event);
        state.count(time, time);
        self.sink.accept(&Item::Sample(Sample { process: state.process.id, thread, time, stack }));
        Ok(())
    }

    /// Since format 2 this instant only repeats the losses for viewers.
    fn dropped(&mut self, event: &Event) -> Result<()> {
        let Some(index) = self.owner(event)? else { return Ok(()) };
        let count = format1::dropped(self.name(event.name)?.as_str());
        let state = &mut self.processes[index];
        if let Some(count) = count.filter(|_| state.is_format1) {
            state.extent.start = state.extent.start.min(state.time_of(event));
            self.sink.accept(&Item::Loss(Loss { process: state.process.id, kind: LossKind::Overwritten, count }));
        }
        Ok(())
    }

    #[cold]
    fn metadata(&mut self, event: &Event) -> Result<()> {
        let json = event.arguments.json;
        match self.name(event.name)?.as_str() {
            facts::PROCESS_EVENT => self.process(event)?,
            facts::STACK_EVENT => self.stack(convert(parse(json)?)?)?,
            facts::LOSS_EVENT => {
                let Some(index) = self.owner(event)? else { return Ok(()) };
                let LossFacts { kind, count } = convert(parse(json)?)?;
                self.sink.accept(&Item::Loss(Loss { process: self.processes[index].process.id, kind, count }));
            }
            facts::END_EVENT => {
                let Some(index) = self.owner(event)? else { return Ok(()) };
                self.processes[index].ending = Some(convert(parse(json)?)?);
            }
            facts::DUMP_EVENT => {
                let Some(index) = self.owner(event)? else { return Ok(()) };
                self.dump_bytes += json.len() + size_of::<DumpPart>();
                if self.dump_bytes > MAX_DUMPS {
                    return Err(Problem::DumpsTooLarge);
                }
                self.dumps.push(DumpPart { process: self.processes[index].process.id, json: json.into() });
            }
            "thread_name" => {
                let arguments = parse(json).unwrap_or_default();
                self.links.name_track(event.tid, arguments["name"].as_str().unwrap_or_default());
            }
            _ => {}
        }
        Ok(())
    }

    fn process(&mut self, event: &Event) -> Result<()> {
        let arguments = parse(event.arguments.json)?;
        let Some(pid) = event.pid.filter(|_| arguments["name"].is_string()) else { return Ok(()) };
        check_format(&arguments["rocinject"])?;
        let ProcessName { name, rocinject } = convert(arguments)?;
        let is_format1 = rocinject.is_none();
        self.has_format2 |= !is_format1;
        let origin = rocinject.as_ref().map_or(PROVISIONAL_ORIGIN, |facts| facts.origin_unix_ns.0);
        let Some(process) = rocinject.map(Process::from).or_else(|| format1::process(&name, pid, origin)) else {
            return Ok(());
        };
        match self.indexes.get(&pid).map(|&index| &mut self.processes[index]) {
            Some(known) if is_format1 || known.process.id != process.id => return Ok(()),
            Some(known) => known.process = process.clone(),
            None if self.indexes.len() == MAX_PROCESSES => return Err(Problem::TooManyProcesses),
            None if !self.ids.insert(process.id) => {
                return Err(Problem::BadMetadata("two processes have one id".into()));
            }
            None => {
                self.indexes.insert(pid, self.processes.len());
                self.processes.push(ProcessState::new(process.clone(), origin, is_format1));
            }
        }
        self.sink.accept(&Item::Process(Box::new(process)));
        self.release(Awaited::Process(pid))
    }

    fn stack(&mut self, StackFacts { id, frames }: StackFacts) -> Result<()> {
        if self.stack_frames > 2 * MAX_STACK_FRAMES {
            self.older_stacks = mem::take(&mut self.stacks);
            self.stack_frames = 0;
        }
        let mut share = |name: Name| self.names.intern(name.as_str());
        let share = |Frame { function, file, line }| Frame { function: share(function), file: share(file), line };
        let frames: Vec<_> = frames.into_iter().map(share).collect();
        self.stack_frames += frames.len() + 1;
        self.stacks.insert(id, Stack::new(&frames));
        self.release(Awaited::Stack(id))
    }

    /// Gives every process its ending.
    pub fn finish(mut self, is_cut: bool) -> Result<About> {
        let has_format1 = self.processes.iter().any(|state| state.is_format1);
        let origin = self.other.origin_unix_ns.map(|origin| origin.0);
        match (is_cut, self.is_empty()) {
            (true, true) => return Err(Problem::CutAtStart),
            (false, true) if origin.is_none() || self.held.is_empty() => return Err(Problem::NotOurs),
            (false, _) if has_format1 && origin.is_none() => return Err(Problem::NotOurs),
            (false, _) if !self.held.is_empty() => return Err(Problem::NoMetadata),
            _ => {}
        }
        while let Some(span) = self.links.take_oldest() {
            self.sink.accept(&Item::Span(span));
        }
        let mut gap = is_cut.then_some(Gap::Cut).or(self.other.stopped_early.then_some(Gap::StoppedEarly));
        for state in self.processes {
            let own_gap = state.gap(is_cut);
            gap = gap.or(own_gap);
            state.finish(own_gap.is_some(), self.sink);
        }
        let time_shift =
            origin.filter(|_| has_format1).map_or(0, |origin| origin.wrapping_sub(PROVISIONAL_ORIGIN) as i64);
        Ok(About { gap, has_estimated_windows: has_format1, time_shift, dumps: self.dumps })
    }
}
