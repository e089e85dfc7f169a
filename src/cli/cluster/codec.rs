//! A recording's items as messages. Each name and each stack travels once.

use rocinject_core::bail;
use rocinject_core::error::Result;
use rocinject_profile::analysis::Summary;
use rocinject_profile::model::{
    ClockOffset, End, Item, Loss, Map, Name, Names, Process, ProcessId, Sample, Sink, Span, Stack, Warning, Window,
};
use rocinject_profile::order::Order;

use super::message::{NodeMessage, WireItem};
use super::wire::{self, damaged};

/// How many bytes of names and stacks both ends remember. Ranges can have a new name each time.
const DICTIONARY: usize = 2 << 20;
/// A node has a few processes for each GPU.
const MAX_PROCESSES: usize = 4096;

#[derive(Default)]
pub struct Encoder {
    /// The frames so far, for the owner to take.
    pub frames: Vec<u8>,
    names: Map<Name, u32>,
    stacks: Map<Stack, u32>,
    size: usize,
    last_start: u64,
}

impl Sink for Encoder {
    fn accept(&mut self, item: &Item) {
        if self.size > DICTIONARY {
            self.names.clear();
            self.stacks.clear();
            self.size = 0;
            self.push(WireItem::Forget);
        }
        let item = match item {
            Item::Span(span) => WireItem::Span(self.span(span)),
            Item::Sample(Sample { process, thread, time, stack }) => {
                WireItem::Sample(Sample { process: *process, thread: *thread, time: *time, stack: self.stack(stack) })
            }
            Item::Process(process) => WireItem::Process(process.clone()),
            Item::Loss(loss) => WireItem::Loss(*loss),
            Item::End(end) => WireItem::End(end.clone()),
        };
        self.push(item);
    }
}

impl Encoder {
    fn push(&mut self, item: WireItem) {
        wire::push_frame(&mut self.frames, &NodeMessage::Item(item));
    }

    /// Small numbers take fewer bytes, and times that are close differ only in their low bits.
    fn span(&mut self, span: &Span) -> Span<u32> {
        let mut sent = span.with_name(self.name(&span.name));
        sent.start ^= std::mem::replace(&mut self.last_start, span.start);
        sent.end ^= span.start;
        if span.kind.is_on_gpu() {
            sent.launched ^= span.start;
        }
        sent
    }

    fn name(&mut self, name: &Name) -> u32 {
        if let Some(&number) = self.names.get(name) {
            return number;
        }
        let number = self.names.len() as u32;
        self.names.insert(name.clone(), number);
        self.size += name.footprint();
        self.push(WireItem::Name(name.as_str().into()));
        number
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
    last_start: u64,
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
            last_start: 0,
            processes: Map::default(),
        }
    }

    /// `None` if the message only prepares later ones.
    #[inline]
    pub fn decode(&mut self, item: WireItem, shared: &mut Shared) -> Result<Option<Item>> {
        Ok(Some(match item {
            WireItem::Span(sent) => Item::Span(self.span(&sent)?),
            WireItem::Sample(Sample { process, thread, time, stack }) => {
                let stack = self.stacks.get(stack as usize).ok_or_else(damaged)?.clone();
                Item::Sample(Sample { process: self.id(process)?, thread, time: self.ours(time), stack })
            }
            WireItem::Process(mut process) => {
                let (theirs, start) = (process.id, self.ours(process.started_at));
                self.adopt(&mut process, shared)?;
                process.started_at = start;
                self.known(theirs)?.open = Some(Window { start, end: start });
                Item::Process(process)
            }
            WireItem::Loss(loss) => Item::Loss(Loss { process: self.id(loss.process)?, ..loss }),
            WireItem::End(mut end) => {
                self.known(end.process)?.open = None;
                end.process = self.id(end.process)?;
                end.window = Window { start: self.ours(end.window.start), end: self.ours(end.window.end) };
                end.clock = Some(self.clock);
                for span in &mut end.unfinished {
                    span.process = end.process;
                    self.correct(span);
                }
                Item::End(end)
            }
            WireItem::Forget => {
                self.names.clear();
                self.stacks.clear();
                self.size = 0;
                return Ok(None);
            }
            WireItem::Name(_) | WireItem::Stack(_) if self.size > DICTIONARY => return Err(damaged()),
            WireItem::Name(text) => {
                let name = shared.names.intern(&text);
                self.size += name.footprint();
                self.names.push(name);
                return Ok(None);
            }
            WireItem::Stack(stack) => {
                self.size += footprint(&stack);
                self.stacks.push(stack);
                return Ok(None);
            }
        }))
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

    #[inline]
    pub fn id(&self, theirs: ProcessId) -> Result<ProcessId> {
        self.processes.get(&theirs).map(|known| known.id).ok_or_else(damaged)
    }

    #[inline]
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

    #[inline]
    fn span(&mut self, sent: &Span<u32>) -> Result<Span> {
        let mut span = sent.with_name(self.names.get(sent.name as usize).ok_or_else(damaged)?.clone());
        span.start ^= self.last_start;
        self.last_start = span.start;
        span.end ^= span.start;
        if span.kind.is_on_gpu() {
            span.launched ^= span.start;
        }
        self.correct(&mut span);
        let known = self.known(sent.process)?;
        span.process = known.id;
        if let Some(open) = known.open.as_mut().filter(|_| span.kind.is_on_gpu()) {
            open.end = open.end.max(span.end);
        }
        if span.end < span.start { Err(damaged()) } else { Ok(span) }
    }

    #[inline]
    fn correct(&self, span: &mut Span) {
        span.start = self.ours(span.start);
        span.end = self.ours(span.end);
        if span.launched != 0 {
            span.launched = self.ours(span.launched);
        }
    }

    #[inline]
    pub fn ours(&self, time: u64) -> u64 {
        time.saturating_sub_signed(self.clock.ahead)
    }
}
