//! Adding items up, in memory that does not grow with their number.

use super::communication::{Classifier, is_collective_call};
use super::numbers;
use super::rows::{Entry, IdleKind, OTHER_NAMES, Row, Table, common_name};
use super::summary::Summary;
use super::timeline::{Class, Ending, Timeline};
use super::unfinished::{self, RcclCalls};
use crate::math::{MILLISECOND, increase};
use crate::model::{
    Detail, End, Grid, Item, Kind, LossKind, Map, Name, Names, Process, ProcessId, Sink, Source, Span, Warning, Window,
};
use crate::order::Order;

/// The bytes that a process's table of kernels, copies or calls may take. Processes share most of these names.
const TABLE_MEMORY: usize = 16 << 20;
/// The bytes that the markers of all processes may take, and the least for each. A job can make them without end.
const MARKER_MEMORY: usize = 10 << 20;
const LEAST_MARKER_MEMORY: usize = 256 << 10;
/// How many entries the timelines of all processes may hold, at about 28 bytes each, and the least for each.
const TIMELINE_ENTRIES: usize = 600_000;
const LEAST_TIMELINE_ENTRIES: usize = 8192;

/// What must be decided before the first event.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Settings {
    /// Whether kernels are also summed by their launch size.
    pub by_grid: bool,
    /// Patterns for the names of more communication kernels.
    pub collectives: Vec<String>,
}

/// A sink for every process of a recording. Each [`End`] makes a [`Summary`], and begins that process's next window.
pub struct Totals {
    shared: Shared,
    positions: Map<ProcessId, usize>,
    processes: Vec<ProcessTotals>,
    /// The position of the process of the last item, which is nearly always that of the next.
    current: usize,
    summaries: Vec<Summary>,
}

struct Shared {
    classifier: Classifier,
    by_grid: bool,
    marker_memory: usize,
    timeline_entries: usize,
    labels: Names,
    other_names: Name,
    scratch: String,
}

impl Totals {
    pub fn new(settings: &Settings) -> Self {
        let shared = Shared {
            classifier: Classifier::new(&settings.collectives),
            by_grid: settings.by_grid,
            marker_memory: MARKER_MEMORY,
            timeline_entries: TIMELINE_ENTRIES,
            labels: Names::default(),
            other_names: OTHER_NAMES.into(),
            scratch: String::new(),
        };
        Self { shared, positions: Map::default(), processes: Vec::new(), current: 0, summaries: Vec::new() }
    }

    /// The windows that have ended since the last call.
    pub fn take_summaries(&mut self) -> Vec<Summary> {
        std::mem::take(&mut self.summaries)
    }

    /// A second description of a process replaces the first, and keeps its totals.
    fn describe(&mut self, process: &Process) {
        let position = *self.positions.entry(process.id).or_insert(self.processes.len());
        if position == self.processes.len() {
            self.processes.push(ProcessTotals::default());
        }
        let totals = &mut self.processes[position];
        totals.process = process.clone();
        totals.timeline.empty_since = process.is_from_start.then_some(process.started_at);
        self.shared.marker_memory = (MARKER_MEMORY / self.processes.len()).max(LEAST_MARKER_MEMORY);
        self.shared.timeline_entries = (TIMELINE_ENTRIES / self.processes.len()).max(LEAST_TIMELINE_ENTRIES);
    }
}

impl Sink for Totals {
    fn accept(&mut self, item: &Item) {
        if let Item::Process(process) = item {
            return self.describe(process);
        }
        if self.processes.get(self.current).is_none_or(|totals| totals.process.id != item.process()) {
            let Some(&position) = self.positions.get(&item.process()) else { return };
            self.current = position;
        }
        let totals = &mut self.processes[self.current];
        match item {
            Item::Span(span) => totals.add(span, &mut self.shared),
            Item::Sample(sample) => {
                totals.window.samples += 1;
                totals.timeline.add_sample(sample, &mut self.shared.labels);
            }
            Item::Loss(loss) => {
                increase(&mut totals.window.losses[loss.kind as usize], loss.count);
                if loss.kind == LossKind::Expired && loss.count > 0 {
                    totals.timeline.empty_since = None;
                }
            }
            Item::End(end) => self.summaries.push(totals.finish(end, &mut self.shared)),
            Item::Process(_) => {}
        }
        totals.timeline.keep_within(self.shared.timeline_entries, &mut totals.window.ranges);
    }
}

#[derive(Default)]
struct ProcessTotals {
    process: Process,
    window: WindowTotals,
    timeline: Timeline,
    rccl: RcclCalls,
    /// With its end.
    last_kernel: Option<(u64, Name)>,
    /// The last end of GPU work, or else the start of the first window.
    last_progress: Option<u64>,
    last_launch: u64,
}

#[derive(Default)]
struct WindowTotals {
    events: u64,
    samples: u64,
    /// The kernels and copies, and those of them whose launch is not known.
    work: u64,
    work_without_launch: u64,
    losses: [u64; LossKind::ALL.len()],
    kernels: Table<Name>,
    kernels_by_grid: Table<(Name, Option<Grid>)>,
    copies: Table<Name>,
    /// With whether the call launches work.
    calls: Table<Name, bool>,
    /// With the key of its row among the ranges.
    markers: Table<Name, Name>,
    ranges: Table<Name>,
    /// From the first start of GPU work, or the first end of anything else, to the last end.
    extent: Option<Window>,
    kernel_window: Option<Window>,
}

#[inline]
fn stretch(window: &mut Option<Window>, start: u64, end: u64) {
    let window = window.get_or_insert(Window { start, end });
    window.start = window.start.min(start);
    window.end = window.end.max(end);
}

impl Shared {
    fn range_key(&mut self, name: &Name) -> Name {
        numbers::write_key(name.as_str(), &mut self.scratch);
        if self.scratch == name.as_str() { name.clone() } else { self.labels.intern(&self.scratch) }
    }

    /// The name under which a timeline holds a span. Countless names that come once would fill its memory.
    #[inline]
    fn label<X>(&self, entry: &Entry<X>, span: &Span) -> Name {
        let is_kept = entry.is_permanent || entry.row.count > 1 || span.duration() > 10 * MILLISECOND;
        if is_kept { entry.row.key.clone() } else { self.other_names.clone() }
    }
}

impl ProcessTotals {
    #[inline]
    fn add(&mut self, span: &Span, shared: &mut Shared) {
        self.window.events += 1;
        stretch(&mut self.window.extent, if span.kind.is_on_gpu() { span.start } else { span.end }, span.end);
        match span.kind {
            Kind::Kernel => self.add_kernel(span, shared),
            Kind::Copy => {
                let entry = self.window.copies.entry(&span.name, TABLE_MEMORY, || (Row::new(span.name.clone()), ()));
                entry.row.add(span);
                self.add_work(span, Class::Copy);
            }
            Kind::Marker => self.add_marker(span, shared),
            _ => self.add_call(span, shared),
        }
    }

    fn add_kernel(&mut self, span: &Span, shared: &Shared) {
        let new_row = |grid, is_communication| {
            let mut row = Row::new(span.name.clone());
            row.grid = grid;
            row.is_communication = is_communication;
            (row, ())
        };
        let classify = || new_row(None, shared.classifier.is_communication(span.name.as_str()));
        let row = &mut self.window.kernels.entry(&span.name, TABLE_MEMORY, classify).row;
        row.add(span);
        let is_communication = row.is_communication;
        if shared.by_grid {
            let grid = if let Detail::Grid(grid) = span.detail { Some(grid) } else { None };
            let key = (span.name.clone(), grid);
            self.window.kernels_by_grid.entry(&key, TABLE_MEMORY, || new_row(grid, is_communication)).row.add(span);
        }
        stretch(&mut self.window.kernel_window, span.start, span.end);
        if self.last_kernel.as_ref().is_none_or(|(end, name)| (*end, name) < (span.end, &span.name)) {
            self.last_kernel = Some((span.end, span.name.clone()));
        }
        self.add_work(span, if is_communication { Class::Communication } else { Class::Compute });
    }

    #[inline]
    fn add_work(&mut self, span: &Span, class: Class) {
        self.window.work += 1;
        self.window.work_without_launch += u64::from(span.launched == 0);
        self.last_progress = self.last_progress.max(Some(span.end));
        self.timeline.add_work(span, class);
    }

    fn add_call(&mut self, span: &Span, shared: &Shared) {
        let entry = self.window.calls.entry(&span.name, TABLE_MEMORY, || {
            let mut row = Row::new(span.name.clone());
            row.is_communication = span.kind == Kind::Rccl && is_collective_call(span.name.as_str());
            (row, span.name.as_str().contains("Launch"))
        });
        entry.row.add(span);
        if entry.facts {
            self.last_launch = self.last_launch.max(span.end);
        }
        if span.kind == Kind::Rccl {
            self.rccl.add(span, entry.row.is_communication);
        }
        self.timeline.add_call(span, shared.label(entry, span));
    }

    fn add_marker(&mut self, span: &Span, shared: &mut Shared) {
        let memory = shared.marker_memory;
        let describe = || (Row::new(span.name.clone()), shared.range_key(&span.name));
        let marker = self.window.markers.entry(&span.name, memory, describe);
        marker.row.add(span);
        let range = range_entry(&mut self.window.ranges, &marker.facts, &span.name, memory);
        range.row.add(span);
        if marker.row.count == 1 {
            range.row.name = common_name(&range.row.key, &range.row.name, &span.name, &mut shared.scratch);
        }
        let label = shared.label(range, span);
        self.timeline.add_range(span, label, &mut self.window.ranges);
    }

    /// What is still open has no duration to sum, but the thread was in it until the window's end.
    fn add_open(&mut self, span: &Span, shared: &mut Shared) {
        match span.kind {
            Kind::Kernel | Kind::Copy => self.last_launch = self.last_launch.max(span.start),
            Kind::Marker => {
                let key = shared.range_key(&span.name);
                let row = &mut range_entry(&mut self.window.ranges, &key, &span.name, shared.marker_memory).row;
                row.name = common_name(&key, &row.name, &span.name, &mut shared.scratch);
                self.timeline.add_range(span, key, &mut self.window.ranges);
            }
            kind => {
                if kind == Kind::Rccl {
                    self.rccl.add(span, is_collective_call(span.name.as_str()));
                }
                self.timeline.add_call(span, span.name.clone());
            }
        }
    }

    fn stretched(&self, window: Window) -> Window {
        let Some(extent) = self.window.extent else { return window };
        let has_expired = self.window.losses[LossKind::Expired as usize] > 0;
        let start = if has_expired { extent.start } else { extent.start.min(window.start) };
        Window { start, end: extent.end.max(window.end) }
    }

    fn finish(&mut self, end: &End, shared: &mut Shared) -> Summary {
        let window = self.stretched(end.window);
        let mut open: Vec<_> = end.unfinished.iter().map(|span| Span { end: window.end, ..span.clone() }).collect();
        open.order_by(|left, right| {
            (left.start, left.kind, &left.name, left.thread).cmp(&(right.start, right.kind, &right.name, right.thread))
        });
        open.iter().for_each(|span| self.add_open(span, shared));
        let is_communication = |name: &Name| shared.classifier.is_communication(name.as_str());
        let unfinished = unfinished::describe(&open, self.process.source, window.end, &mut self.rccl, is_communication);

        let mut warnings = end.warnings.clone();
        warnings.order();
        warnings.dedup();
        let mut totals = std::mem::take(&mut self.window);
        let lost = |kind: LossKind| totals.losses[kind as usize];
        let is_incomplete = warnings.contains(&Warning::GraphsUntimed) || warnings.contains(&Warning::TraceCutShort);
        // What is still open when a recording ends counts as unreported too, but it is known when that can have run.
        let open_work = open.iter().filter(|span| span.kind.is_on_gpu()).count() as u64;
        let unreported = lost(LossKind::Unreported);
        let missing =
            lost(LossKind::Overwritten).saturating_add(unreported.checked_sub(open_work).unwrap_or(unreported));
        let ending = Ending {
            window,
            recorded: end.window,
            open: &open,
            missing: if is_incomplete { u64::MAX } else { missing },
        };
        let mut figures = self.timeline.finish(&ending, &mut totals.ranges);
        let kinds = self.process.kinds;
        if !kinds.contains(Kind::Kernel) {
            figures.gpus.clear();
        }
        if figures.gpus.is_empty() || (kinds.iter().all(Kind::is_on_gpu) && totals.samples == 0) {
            figures.idle.clear();
        }
        for row in figures.idle.iter_mut().filter(|row| row.kind == IdleKind::Range) {
            row.name = totals.ranges.row_or_other(&row.key).name.clone();
        }
        let mut ranges = totals.ranges.into_rows();
        if figures.is_out_of_order {
            ranges.retain(|row| row.count > 0);
            for row in &mut ranges {
                row.gpu_time = 0;
                row.launches = 0;
            }
        }

        let calls = totals.calls.into_rows();
        let mut collective_calls = end.rccl_counts.clone();
        if collective_calls.is_empty() {
            collective_calls
                .extend(calls.iter().filter(|row| row.is_communication).map(|row| (row.name.clone(), row.count)));
        }
        collective_calls.retain(|(name, count)| *count > 0 && is_collective_call(name.as_str()));
        collective_calls.order();
        let has_every_span = window.start <= self.process.started_at && missing == 0 && lost(LossKind::Expired) == 0;

        // HIP may report nothing for a stream that is making progress, but then the launches go on.
        let last_launch = if self.process.source == Source::Hip { self.last_launch } else { 0 };
        let last_progress = last_launch.max(*self.last_progress.get_or_insert(window.start));
        Summary {
            process: self.process.clone(),
            window,
            kernel_window: totals.kernel_window.unwrap_or_default(),
            events: totals.events,
            samples: totals.samples,
            losses: totals.losses,
            gpus: figures.gpus,
            kernels: totals.kernels.into_rows(),
            kernels_by_grid: totals.kernels_by_grid.into_rows(),
            copies: totals.copies.into_rows(),
            calls,
            collective_calls,
            has_all_collective_calls: self.process.is_from_start && (has_every_span || !end.rccl_counts.is_empty()),
            markers: totals.markers.into_rows(),
            ranges,
            idle: figures.idle,
            is_out_of_order: figures.is_out_of_order,
            has_launch_times: totals.work_without_launch <= totals.work / 2,
            unfinished,
            last_kernel: self.last_kernel.as_ref().map(|(_, name)| name.clone()),
            quiet_for: window.end.saturating_sub(last_progress),
            exit: end.exit,
            warnings,
            clock: end.clock,
        }
    }
}

#[inline]
fn range_entry<'a>(ranges: &'a mut Table<Name>, key: &Name, name: &Name, memory: usize) -> &'a mut Entry<()> {
    ranges.entry(key, memory, || {
        let mut row = Row::new(name.clone());
        row.key = key.clone();
        (row, ())
    })
}
