//! Turning the events of one window into spans, and counting those that were lost.

use rocinject_abi::ring::v2::{Counter, RCCL_CALLS};
use rocinject_abi::ring::{self as format, Domain, Event, flag};
use rocinject_core::error::Result;
use rocinject_core::memory::Source;
use rocinject_core::ring::{Cursor, Layout, Store, Totals};
use rocinject_profile::model::{Detail, Grid, Item, Kind, Loss, LossKind, Map, Name, ProcessId, Shape, Sink, Span};
use rocinject_profile::order::Order;

use super::names::NameReader;

/// Which events belong to a window. Times are by the recorder's clock.
#[derive(Clone, Copy)]
pub struct Filter {
    pub domains: u64,
    /// What began before this is left out.
    pub start: u64,
    /// And so is what ended before this.
    pub ended_after: u64,
    /// And what began, or was launched, after this.
    pub end: u64,
}

impl Filter {
    #[inline(always)]
    fn admits(&self, event: &Event) -> bool {
        event.start >= self.start && event.end >= self.ended_after && self.admits_open(event)
    }

    /// Work that began before the window and has not ended is what a hung job is stuck in.
    #[inline(always)]
    fn admits_open(&self, event: &Event) -> bool {
        let began = if event.launched == 0 { event.start } else { event.launched };
        self.domains & event.domain.bit() != 0 && began <= self.end
    }
}

/// What turns an event into a span.
pub struct Converter {
    pub process: ProcessId,
    /// Unix time less the recorder's clock. It is fixed, so that a correction to the clock cannot tear the trace.
    pub epoch: u64,
    /// When the window began, by the recorder's clock.
    pub started: u64,
    /// Whether kernels are timed by HIP events, so that one with no grid is a whole graph.
    pub is_event_timed: bool,
    pub names: NameReader,
}

impl Converter {
    #[inline(always)]
    fn span(&mut self, event: &Event, store: &Store) -> Span {
        let unix = |time: u64| time.wrapping_add(self.epoch);
        let (start, end) = (unix(event.start), unix(event.end).max(unix(event.start)));
        let launched = if event.launched < self.started { 0 } else { unix(event.launched) };
        // A launch and its work share the call's start. Counted from the window's, that fits a JSON number.
        let call_start = if event.flags & flag::LAUNCH != 0 { event.start } else { event.launched };
        Span {
            process: self.process,
            kind: kind_of(event.domain),
            name: self.names.of(event, store),
            thread: event.thread,
            start,
            end,
            gpu: event.gpu,
            queue: event.queue,
            launched,
            correlation: call_start.checked_sub(self.started).map_or(0, |elapsed| elapsed.wrapping_add(1)),
            detail: self.detail(event),
        }
    }

    #[inline(always)]
    fn detail(&self, event: &Event) -> Detail {
        match event.domain {
            Domain::Kernel => match format::Grid::decode(event.detail) {
                Some(format::Grid { whole, group }) => Detail::Grid(Grid { whole, group }),
                None if self.is_event_timed || event.flags & flag::GRAPH != 0 => Detail::Graph,
                None => Detail::None,
            },
            Domain::Copy => Detail::Bytes(event.detail[0]),
            Domain::Marker => Detail::Shape(match format::Shape::of(event.detail[0]) {
                Some(format::Shape::Instant) => Shape::Instant,
                Some(format::Shape::Nested) => Shape::Nested,
                Some(format::Shape::Free) | None => Shape::Free,
            }),
            _ => Detail::None,
        }
    }
}

#[inline(always)]
pub fn kind_of(domain: Domain) -> Kind {
    match domain {
        Domain::Kernel => Kind::Kernel,
        Domain::Copy => Kind::Copy,
        Domain::Marker => Kind::Marker,
        Domain::Hip | Domain::HipCompiler => Kind::Hip,
        Domain::Rccl => Kind::Rccl,
        Domain::HsaCore | Domain::HsaAmd | Domain::HsaImage | Domain::HsaFinalizer => Kind::Hsa,
        Domain::Decode => Kind::RocDecode,
        Domain::Jpeg => Kind::RocJpeg,
    }
}

/// The slots that a kept ring had overwritten before reading began.
#[derive(Default, Clone, Copy)]
pub struct Expired {
    pub slots: u64,
    /// False if they are all older than what was asked for.
    pub is_loss: bool,
}

pub struct RingReader {
    pub layout: Layout,
    pub filter: Filter,
    pub converter: Converter,
    pub cursor: Cursor,
    /// The recording's totals when the window began, and when they were last read.
    pub first_totals: Totals,
    pub totals: Totals,
    pub expired: Expired,
    /// The latest end of any event, by the recorder's clock.
    pub latest: u64,
    /// Work that was launched in the window, and still had no record when the window had drained.
    pub left_open: u64,
    /// The losses that have been passed on, in the order of [`LossKind::ALL`].
    reported: [u64; LossKind::ALL.len()],
    /// What was open when [`Self::remember_open`] last looked, less what has ended since.
    remembered: Map<(u8, u32, u64), Span>,
}

impl RingReader {
    pub fn new(layout: Layout, first: u64, first_totals: Totals, filter: Filter, converter: Converter) -> Result<Self> {
        Ok(Self {
            layout,
            filter,
            converter,
            cursor: Cursor::new(first)?,
            first_totals,
            totals: first_totals,
            expired: Expired::default(),
            latest: 0,
            left_open: 0,
            reported: Default::default(),
            remembered: Map::default(),
        })
    }

    /// Passes on some of the events before position `end`. Returns true if there are more.
    pub fn read(&mut self, memory: &dyn Source, end: u64, sink: &mut impl Sink) -> Result<bool> {
        let Self { cursor, filter, converter, latest, remembered, .. } = self;
        let store = Store { memory, layout: self.layout };
        cursor.read(&store, end, &mut |event| {
            if !remembered.is_empty() {
                remembered.remove(&identity(&event));
            }
            if filter.admits(&event) {
                *latest = event.end.max(*latest);
                sink.accept(&Item::Span(converter.span(&event, &store)));
            }
        })
    }

    /// Notes what is open now, in case the recording's memory goes with its process.
    pub fn remember_open(&mut self, memory: &dyn Source) -> Result<()> {
        self.remembered = self.open(memory)?.into_iter().map(|(event, span)| (identity(&event), span)).collect();
        Ok(())
    }

    /// What has begun and not ended, the oldest first.
    pub fn unfinished(&mut self, memory: Option<&dyn Source>) -> Vec<Span> {
        let mut spans: Vec<_> = match memory.map(|memory| self.open(memory)) {
            Some(Ok(open)) => open.into_iter().map(|(_, span)| span).collect(),
            _ => self.remembered.values().cloned().collect(),
        };
        spans.order_by_key(|span| (span.start, span.kind.is_on_gpu(), span.thread));
        spans
    }

    fn open(&mut self, memory: &dyn Source) -> Result<Vec<(Event, Span)>> {
        let (store, mut open) = (Store { memory, layout: self.layout }, Vec::new());
        store.each_open(&mut |event| {
            if self.filter.admits_open(&event) {
                open.push((event, self.converter.span(&event, &store)));
            }
        })?;
        Ok(open)
    }

    /// How much one of the recording's counters has grown during the window.
    pub fn counted(&self, counter: Counter) -> u64 {
        self.totals.get(counter).saturating_sub(self.first_totals.get(counter))
    }

    /// How many kernels the recorder holds back from the ring.
    pub fn staged(&self) -> u64 {
        u64::from(self.totals.get(Counter::Staged).saturating_sub(self.totals.get(Counter::Published)) as u32)
    }

    /// How many events of the window were overwritten before they were read.
    pub fn overwritten(&self) -> u64 {
        self.cursor.lost(self.counted(Counter::Blanks)).min(self.cursor.lost(0).saturating_sub(self.expired.slots))
    }

    /// How many were overwritten before reading began.
    pub fn expired(&self) -> u64 {
        if self.expired.is_loss { self.cursor.lost(self.counted(Counter::Blanks)) - self.overwritten() } else { 0 }
    }

    /// How often each of RCCL's functions has been called since the recording began, however often the ring has wrapped.
    pub fn rccl_counts(&self) -> Vec<(Name, u64)> {
        let called = RCCL_CALLS.iter().zip(self.totals.rccl_counts).filter(|&(_, count)| count > 0);
        called.map(|(function, count)| (Name::from_bytes(function.to_bytes()), count)).collect()
    }

    /// Passes on the losses since the last call.
    pub fn report_losses(&mut self, sink: &mut impl Sink) {
        let has_gpu_work = Domain::among(self.filter.domains).any(Domain::is_on_gpu);
        for (index, kind) in LossKind::ALL.into_iter().enumerate() {
            let total = match kind {
                LossKind::Overwritten => self.counted(Counter::Dropped).saturating_add(self.overwritten()),
                LossKind::Expired => self.expired(),
                LossKind::Untracked => self.counted(Counter::Untracked),
                LossKind::Unreported if has_gpu_work => [Counter::Unreported, Counter::BadTimes]
                    .map(|counter| self.counted(counter))
                    .into_iter()
                    .fold(self.left_open, u64::saturating_add),
                _ => 0,
            };
            if total > self.reported[index] {
                let count = total - std::mem::replace(&mut self.reported[index], total);
                sink.accept(&Item::Loss(Loss { process: self.converter.process, kind, count }));
            }
        }
    }
}

/// The same for an event while it is open and once it has ended.
#[inline(always)]
fn identity(event: &Event) -> (u8, u32, u64) {
    (event.domain as u8, event.thread, if event.launched == 0 { event.start } else { event.launched })
}
