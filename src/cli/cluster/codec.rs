//! A recording's items as messages. Each name and each stack travels once.

use rocinject_core::bail;
use rocinject_core::error::Result;
use rocinject_profile::model::{
    ClockOffset, End, Item, Loss, Map, Name, Names, Process, ProcessId, Sample, Sink, Span, Stack, Warning, Window,
};
use rocinject_profile::order::Order;
use rocinject_profile::packed::{Packer, Unpacker};
use rocinject_profile::totals::Summary;

use super::message::{NodeMessage, WireItem};
use super::wire::{self, damaged};

/// How many bytes of names and stacks both ends remember. Ranges can have a new name each time.
const DICTIONARY: usize = 2 << 20;
/// The bytes of spans in one message. The head keeps room for one message of each node.
const BATCH: usize = 2 << 10;
/// A node has a few processes for each GPU.
const MAX_PROCESSES: usize = 4096;

#[derive(Default)]
pub struct Encoder {
    frames: Vec<u8>,
    /// The spans that are in no frame yet, and whose they are.
    packer: Packer,
    process: ProcessId,
    stacks: Map<Stack, u32>,
    size: usize,
}

impl Sink for Encoder {
    fn accept(&mut self, item: &Item) {
        if self.size > DICTIONARY {
            self.push(WireItem::Forget);
            self.packer.names.clear();
            self.stacks.clear();
            self.size = 0;
        }
        match item {
            Item::Span(span) => self.span(span),
            Item::Sample(Sample { process, thread, time, stack }) => {
                let stack = self.stack(stack);
                self.push(WireItem::Sample(Sample { process: *process, thread: *thread, time: *time, stack }));
            }
            Item::Process(process) => self.push(WireItem::Process(process.clone())),
            Item::Loss(loss) => self.push(WireItem::Loss(*loss)),
            Item::End(end) => self.push(WireItem::End(end.clone())),
        }
    }
}

impl Encoder {
    /// The frames of all the items so far, for the owner to take.
    pub fn frames(&mut self) -> &mut Vec<u8> {
        if self.packer.size() > 0 {
            let spans = WireItem::Spans { process: self.process, packed: self.packer.take() };
            wire::push_frame(&mut self.frames, &NodeMessage::Item(spans));
        }
        &mut self.frames
    }

    /// About how many bytes [`Self::frames`] would give.
    pub fn backlog(&self) -> usize {
        self.frames.len() + self.packer.size()
    }

    fn push(&mut self, item: WireItem) {
        wire::push_frame(self.frames(), &NodeMessage::Item(item));
    }

    fn span(&mut self, span: &Span) {
        if span.process != self.process || self.packer.size() >= BATCH {
            self.frames();
            self.process = span.process;
        }
        if !self.packer.push(span) {
            self.packer.names.insert(span.name.clone(), self.packer.names.len() as u32);
            self.size += span.name.footprint();
            self.push(WireItem::Name(span.name.as_str().into()));
            self.packer.push(span);
        }
    }

    fn stack(&mut self, stack: &Stack) -> u32 {
        if let Some(&number) = self.stacks.get(stack) {
            return number;
        }
        let number = self.stacks.len() as u32;
        self.stacks.insert(stack.clone(), number);
        self.size += footprint(stack);
        self.push(WireItem::Stack(stack.clone()));
        number
    }
}

fn footprint(stack: &Stack) -> usize {
    let frames = stack.frames().iter().map(|frame| frame.function.footprint() + frame.file.footprint());
    64 + frames.sum::<usize>()
}

/// What the decoders of all nodes have in common.
#[derive(Default)]
pub struct Shared {
    /// Every rank runs the same kernels, so each name is kept once.
    names: Names,
    processes: u32,
}

/// Checks one node's items, puts their times on our clock, and numbers its processes apart from every other node's.
pub struct Decoder {
    pub clock: ClockOffset,
    host: String,
    names: Vec<Name>,
    stacks: Vec<Stack>,
    size: usize,
    /// By the node's numbers.
    processes: Map<ProcessId, Known>,
}

struct Known {
    id: ProcessId,
    /// From its start to its latest work on a GPU, while its items have begun and not ended.
    open: Option<Window>,
}

impl Decoder {
    pub fn new(host: &str) -> Self {
        Self {
            clock: ClockOffset { ahead: 0, error: 0 },
            host: host.into(),
            names: Vec::new(),
            stacks: Vec::new(),
            size: 0,
            processes: Map::default(),
        }
    }

    /// Passes on the items of a message. One that only prepares later ones has none.
    pub fn decode(&mut self, item: WireItem, shared: &mut Shared, sink: &mut dyn Sink) -> Result<()> {
        match item {
            WireItem::Spans { process, packed } => {
                let known = self.processes.get_mut(&process).ok_or_else(damaged)?;
                let unpacker = Unpacker { process: known.id, names: &self.names, ahead: self.clock.ahead };
                let last_gpu_end = unpacker.unpack(&packed, sink).ok_or_else(damaged)?;
                known.open.iter_mut().for_each(|open| open.end = open.end.max(last_gpu_end));
            }
            WireItem::Sample(Sample { process, thread, time, stack }) => {
                let stack = self.stacks.get(stack as usize).ok_or_else(damaged)?.clone();
                sink.accept(&Item::Sample(Sample { process: self.id(process)?, thread, time: self.ours(time), stack }));
            }
            WireItem::Process(mut process) => {
                let (theirs, start) = (process.id, self.ours(process.started_at));
                self.adopt(&mut process, shared)?;
                process.started_at = start;
                self.known(theirs)?.open = Some(Window { start, end: start });
                sink.accept(&Item::Process(process));
            }
            WireItem::Loss(loss) => sink.accept(&Item::Loss(Loss { process: self.id(loss.process)?, ..loss })),
            WireItem::End(mut end) => {
                self.known(end.process)?.open = None;
                end.process = self.id(end.process)?;
                end.window = Window { start: self.ours(end.window.start), end: self.ours(end.window.end) };
                end.clock = Some(self.clock);
                for span in &mut end.unfinished {
                    span.process = end.process;
                    self.correct(span);
                }
                sink.accept(&Item::End(end));
            }
            WireItem::Forget => {
                self.names.clear();
                self.stacks.clear();
                self.size = 0;
            }
            WireItem::Name(_) | WireItem::Stack(_) if self.size > DICTIONARY => return Err(damaged()),
            WireItem::Name(text) => self.size += self.names.push_mut(shared.names.intern(&text)).footprint(),
            WireItem::Stack(stack) => self.size += footprint(self.stacks.push_mut(stack)),
        }
        Ok(())
    }

    pub fn adopt_summary(&mut self, summary: &mut Summary, shared: &mut Shared) -> Result<()> {
        summary.shift(self.clock.ahead.saturating_neg());
        summary.clock = Some(self.clock);
        let Summary { kernels, kernels_by_grid, copies, calls, markers, ranges, .. } = summary;
        for row in [kernels, kernels_by_grid, copies, calls, markers, ranges].into_iter().flatten() {
            row.name = shared.names.intern(row.name.as_str());
            row.key = shared.names.intern(row.key.as_str());
        }
        self.adopt(&mut summary.process, shared)
    }

    /// Gives a process its number and its host.
    fn adopt(&mut self, process: &mut Process, shared: &mut Shared) -> Result<()> {
        if !self.processes.contains_key(&process.id) {
            if self.processes.len() == MAX_PROCESSES {
                bail!(Limit, "it records more than {MAX_PROCESSES} processes");
            }
            self.processes.insert(process.id, Known { id: ProcessId(shared.processes), open: None });
            shared.processes += 1;
        }
        process.id = self.id(process.id)?;
        process.host.clone_from(&self.host);
        process.is_remote = true;
        Ok(())
    }

    pub fn id(&self, theirs: ProcessId) -> Result<ProcessId> {
        self.processes.get(&theirs).map(|known| known.id).ok_or_else(damaged)
    }

    fn known(&mut self, theirs: ProcessId) -> Result<&mut Known> {
        self.processes.get_mut(&theirs).ok_or_else(damaged)
    }

    /// Ends the processes of a node that was lost, so that a reader of the trace knows that they are not whole.
    pub fn cut_short(&mut self, sink: &mut dyn Sink) {
        let open = self.processes.values_mut().filter_map(|known| Some((known.id, known.open.take()?)));
        let mut open: Vec<_> = open.collect();
        open.order_by_key(|&(process, _)| process);
        for (process, window) in open {
            let (warnings, clock) = (vec![Warning::TraceCutShort], Some(self.clock));
            sink.accept(&Item::End(Box::new(End { process, window, warnings, clock, ..End::default() })));
        }
    }

    fn correct(&self, span: &mut Span) {
        span.start = self.ours(span.start);
        span.end = self.ours(span.end);
        if span.launched != 0 {
            span.launched = self.ours(span.launched);
        }
    }

    pub fn ours(&self, time: u64) -> u64 {
        time.saturating_sub_signed(self.clock.ahead)
    }
}
