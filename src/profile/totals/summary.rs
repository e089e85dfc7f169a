//! What one process did in one window.

use serde::{Deserialize, Serialize};

use super::communication;
use super::rows::{IdleRow, Row};
use super::unfinished::Unfinished;
use crate::math::{increase, sum};
use crate::model::{ClockOffset, Exit, Kind, LossKind, Name, Process, SortedMap, Warning, Window};

/// Where a GPU's window went, in nanoseconds. The parts do not overlap, and add up to the window.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuTime {
    pub gpu: u16,
    /// At least one kernel ran that is not communication.
    pub compute: u64,
    /// Only communication kernels ran.
    pub communication: u64,
    /// Only copies ran.
    pub copies: u64,
    pub idle: u64,
    /// Work may have run that is not in the recording.
    pub unknown: u64,
}

impl GpuTime {
    /// The time in which at least one kernel ran.
    pub fn busy(&self) -> u64 {
        self.compute.saturating_add(self.communication)
    }

    pub fn known(&self) -> u64 {
        sum([self.busy(), self.copies, self.idle])
    }
}

/// Rows have the most time first.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub process: Process,
    /// It stretches to hold the kernels that ran over.
    pub window: Window,
    /// From the first start of a kernel to the last end.
    pub kernel_window: Window,
    pub events: u64,
    pub samples: u64,
    /// By [`LossKind`].
    pub losses: [u64; LossKind::ALL.len()],
    pub gpus: Vec<GpuTime>,
    pub kernels: Vec<Row>,
    /// The kernels again, split by their size, if that was asked for.
    pub kernels_by_grid: Vec<Row>,
    pub copies: Vec<Row>,
    pub calls: Vec<Row>,
    /// How often each of RCCL's collectives was called. They can go back further than the window.
    pub collective_calls: Vec<(Name, u64)>,
    /// Whether those are all that it has made since it started.
    pub has_all_collective_calls: bool,
    pub markers: Vec<Row>,
    /// The markers again, with one row for those that differ only in numbers.
    pub ranges: Vec<Row>,
    pub idle: Vec<IdleRow>,
    /// Whether events came so far out of order that the figures which relate them to one another were left out.
    pub is_out_of_order: bool,
    /// Whether it is known when its GPU work was launched.
    pub has_launch_times: bool,
    /// The oldest first.
    pub unfinished: Vec<Unfinished>,
    /// The kernel that ended last, in this window or an earlier one.
    pub last_kernel: Option<Name>,
    /// For how long before the window's end no GPU work is known to have moved. It can exceed the window.
    pub quiet_for: u64,
    pub exit: Option<Exit>,
    pub warnings: Vec<Warning>,
    pub clock: Option<ClockOffset>,
}

impl Summary {
    pub fn lost(&self, kind: LossKind) -> u64 {
        self.losses[kind as usize]
    }

    /// Whether its process was killed, or exited with another status than 0.
    pub fn has_failed(&self) -> bool {
        matches!(self.exit, Some(Exit::Signal(_) | Exit::Status(1..)))
    }

    /// The events that are in no total and in no trace.
    pub fn dropped(&self) -> u64 {
        sum([LossKind::Overwritten, LossKind::Expired, LossKind::Unreported].map(|kind| self.lost(kind)))
    }

    /// The time in kernels that are not communication.
    pub fn compute_time(&self) -> u64 {
        sum(self.kernels.iter().filter(|row| !row.is_communication).map(|row| row.total))
    }

    /// The time in communication kernels or, where none was seen, in RCCL's calls.
    pub fn collective_time(&self) -> u64 {
        let kernels = self.kernels.iter().filter(|row| row.is_communication).map(|row| row.total);
        let calls = self.calls.iter().filter(|row| row.name.as_str().starts_with("nccl")).map(|row| row.total);
        kernels.reduce(u64::saturating_add).unwrap_or_else(|| sum(calls))
    }

    /// How many collectives of each kind it made, by name. RCCL's go by their calls, since one kernel serves all kinds.
    /// Its kernels count as far as no call that was seen can have launched them, as when a graph did.
    pub fn collectives(&self) -> SortedMap<String, u64> {
        let mut counts = SortedMap::<String, u64>::new();
        for (name, count) in &self.collective_calls {
            counts.insert(name.as_str().into(), *count);
        }
        let mut calls = sum(self.calls.iter().filter(|row| row.is_communication).map(|row| row.count));
        // A call that has not returned may have launched its kernel.
        increase(&mut calls, self.unfinished.iter().filter(|open| open.kind == Kind::Rccl).count() as u64);
        for row in self.kernels.iter().filter(|row| row.is_communication) {
            let explained = if communication::is_from_rccl(row.name.as_str()) { row.count.min(calls) } else { 0 };
            calls -= explained;
            if row.count > explained {
                let name = communication::function_name(row.name.as_str());
                increase(counts.entry(name).or_default(), row.count - explained);
            }
        }
        counts
    }

    /// Split by their size, if that was asked for.
    pub fn shown_kernels(&self) -> &[Row] {
        if self.kernels_by_grid.is_empty() { &self.kernels } else { &self.kernels_by_grid }
    }

    /// The window, once for each GPU.
    pub fn gpu_window(&self) -> u64 {
        self.window.length().saturating_mul(self.gpus.len() as u64)
    }

    pub fn has_gpu_time_by_range(&self) -> bool {
        self.process.kinds.contains(Kind::Kernel) && !self.is_out_of_order && self.has_launch_times
    }

    /// The signal that killed it in the window.
    pub fn signal(&self) -> Option<i32> {
        if let Some(Exit::Signal(signal)) = self.exit { Some(signal) } else { None }
    }

    /// Moves it in time, as from a node's clock to ours.
    pub fn shift(&mut self, nanoseconds: i64) {
        let shift = |time: &mut u64| *time = time.saturating_add_signed(nanoseconds);
        for window in [&mut self.window, &mut self.kernel_window] {
            shift(&mut window.start);
            shift(&mut window.end);
        }
        shift(&mut self.process.started_at);
        let Self { kernels, kernels_by_grid, copies, calls, markers, ranges, .. } = self;
        for row in [kernels, kernels_by_grid, copies, calls, markers, ranges].into_iter().flatten() {
            shift(&mut row.first_start);
            shift(&mut row.last_start);
        }
    }
}
