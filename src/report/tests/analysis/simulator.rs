//! Jobs whose truth is known: ranks that launch kernels into queues and meet in collectives, event by event.
//!
//! It knows nothing of how verdicts are reached. Times are nanoseconds.

use rocinject_profile::model::{Detail, End, Item, Kind, Name, Process, ProcessId, Sink, Span, Window};

use crate::random::Random;

const EPOCH: f64 = 1e12;
const LAUNCH: f64 = 4e3;
/// The steps that fill the queues before the window, and that follow it.
const MARGIN: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Every kernel takes this many times as long.
    Gpu(f64),
    /// The kernel with this number does.
    Kernel(usize, f64),
    /// The host alone would make a step take this many times as long.
    Host(f64),
}

/// What a recording shows of the collectives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Collectives {
    Known,
    Unknown,
    /// A library that we know for the step's last, and one that we do not for the layers'.
    Mixed,
    /// The whole step is a graph that is timed as one span.
    InGraph,
}

#[derive(Debug, Clone, Copy)]
enum Operation {
    Kernel {
        number: usize,
        time: f64,
    },
    /// Among each `group` consecutive ranks. An overlapped one has its own queue, which the step's last waits for.
    Collective {
        is_last: bool,
        group: usize,
        time: f64,
        is_overlapped: bool,
    },
}

#[derive(Debug)]
pub struct Job {
    pub ranks: usize,
    pub fault: Fault,
    pub culprit: usize,
    pub collectives: Collectives,
    step: Vec<Operation>,
    /// How many a healthy job makes in the window.
    steps: usize,
    /// How many steps the host may be ahead of the GPU.
    depth: usize,
    /// What the host does before each step.
    host_time: f64,
    /// Standard deviations: of each kernel, of all of a rank's kernels in one step, and of the host's time.
    kernel_noise: f64,
    step_noise: f64,
    host_noise: f64,
    /// The chance that a host pauses in a step, as for garbage collection.
    pauses: f64,
}

struct Rank {
    gpu_speed: f64,
    host_speed: f64,
    /// When the host and each queue are free.
    host: f64,
    queues: [f64; 2],
    step_ends: Vec<f64>,
    spans: Vec<Span>,
}

impl Job {
    pub fn new(random: &mut Random) -> Self {
        let ranks: usize = random.pick(&[2, 2, 2, 3, 4, 4, 5, 6, 8, 8, 8, 12, 16, 24, 32, 64]);
        let groups: Vec<_> = [2, 4, 8, ranks, ranks].into_iter().filter(|&group| ranks.is_multiple_of(group)).collect();
        let (group, is_overlapped) = (random.pick(&groups), random.chance(0.2));
        let kernels: Vec<_> = (0..1 + random.below(8)).map(|_| random.magnitude(5e4, 3e6)).collect();
        let communication = kernels.iter().sum::<f64>() * random.magnitude(0.02, 0.5);
        let (layers_meet, shapes_vary) = (random.chance(0.7), random.chance(0.3));
        let mut step = Vec::new();
        for _ in 0..1 + random.below(4) {
            for (number, &time) in kernels.iter().enumerate() {
                let shape = if shapes_vary { random.between(0.6, 1.4) } else { 1.0 };
                step.push(Operation::Kernel { number, time: time * shape });
            }
            if layers_meet {
                step.push(Operation::Collective { is_last: false, group, time: communication, is_overlapped });
            }
        }
        let time = communication * random.between(0.5, 2.0);
        step.push(Operation::Collective { is_last: true, group: ranks, time, is_overlapped: false });

        // The slow kernel costs its rank from 10% to 100% of its compute time.
        let number = random.below(kernels.len());
        let kernel_factor = 1.0 + random.magnitude(0.1, 1.0) * kernels.iter().sum::<f64>() / kernels[number];
        let faults = [
            Fault::None,
            Fault::Gpu(random.magnitude(1.1, 1.6)),
            Fault::Kernel(number, kernel_factor),
            Fault::Host(1.0 + random.magnitude(0.1, 1.5)),
        ];
        use Collectives::{InGraph, Known, Mixed, Unknown};
        let mut job = Self {
            ranks,
            fault: random.pick(&faults),
            culprit: random.below(ranks),
            collectives: random.pick(&[Known, Known, Known, Unknown, Mixed, InGraph]),
            step,
            steps: random.magnitude(10.0, 100.0) as usize,
            depth: random.pick(&[0, 0, 1, 4]),
            host_time: 0.0,
            kernel_noise: random.between(0.0, 0.08),
            step_noise: random.between(0.0, 0.02),
            host_noise: random.between(0.0, 0.2),
            pauses: random.pick(&[0.0, 0.0, 0.01]),
        };
        job.host_time = job.gpu_time() * random.magnitude(0.01, 0.6);
        job
    }

    fn gpu_time(&self) -> f64 {
        let time = |operation: &Operation| match *operation {
            Operation::Kernel { time, .. } | Operation::Collective { time, .. } => time,
        };
        self.step.iter().map(time).sum()
    }

    fn step_time(&self) -> f64 {
        self.gpu_time() + if self.depth == 0 { self.host_time } else { 0.0 }
    }

    fn host_time_of(&self, rank: usize) -> f64 {
        match self.fault {
            Fault::Host(factor) if rank == self.culprit && self.depth == 0 => {
                self.host_time + (factor - 1.0) * self.step_time()
            }
            Fault::Host(factor) if rank == self.culprit => factor * self.step_time(),
            _ => self.host_time,
        }
    }

    fn slowdown(&self, rank: usize, kernel: usize) -> f64 {
        match self.fault {
            Fault::Gpu(factor) if rank == self.culprit => factor,
            Fault::Kernel(slow, factor) if rank == self.culprit && slow == kernel => factor,
            _ => 1.0,
        }
    }

    fn name_of(&self, operation: &Operation) -> Name {
        match (*operation, self.collectives) {
            (Operation::Kernel { number, .. }, _) => Name::new(&format!("compute_{number}")),
            (Operation::Collective { is_last: true, .. }, Collectives::Unknown) => "acme_sum_gradients".into(),
            (Operation::Collective { is_last: false, .. }, Collectives::Unknown | Collectives::Mixed) => {
                "acme_exchange".into()
            }
            _ => "ncclDevKernel_Generic_1".into(),
        }
    }

    /// Runs the job, and gives `sink` what a recording of it would.
    pub fn record(&self, random: &mut Random, sink: &mut impl Sink) {
        let new_rank = |_| Rank {
            gpu_speed: random.between(0.985, 1.015),
            host_speed: random.between(0.97, 1.03),
            host: EPOCH,
            queues: [EPOCH; 2],
            step_ends: Vec::new(),
            spans: Vec::new(),
        };
        let mut ranks: Vec<_> = (0..self.ranks).map(new_rank).collect();
        let names: Vec<_> = self.step.iter().map(|operation| self.name_of(operation)).collect();
        let start = EPOCH + self.step_time() * (MARGIN as f64 + random.between(0.0, 1.0));
        let end = start + self.step_time() * self.steps as f64;
        while ranks.iter().any(|rank| rank.host < end + self.step_time()) {
            self.run_step(&mut ranks, &names, random);
        }
        for (number, rank) in ranks.into_iter().enumerate() {
            // Recorders do not start at quite the same time.
            let skew = random.between(0.0, self.step_time() / 2.0);
            emit(number, rank.spans, Window { start: (start + skew) as u64, end: (end + skew) as u64 }, sink);
        }
    }

    fn run_step(&self, ranks: &mut [Rank], names: &[Name], random: &mut Random) {
        let mut speeds = Vec::new();
        for (number, rank) in ranks.iter_mut().enumerate() {
            if let Some(awaited) = rank.step_ends.len().checked_sub(self.depth + 1) {
                rank.host = rank.host.max(rank.step_ends[awaited]);
            }
            rank.host +=
                self.host_time_of(number) * rank.host_speed + self.host_time * (random.noise(self.host_noise) - 1.0);
            if random.chance(self.pauses) {
                rank.host += self.step_time() * random.between(0.0, 1.0);
            }
            speeds.push(rank.gpu_speed * random.noise(self.step_noise));
        }
        for (operation, name) in self.step.iter().zip(names) {
            ranks.iter_mut().for_each(|rank| rank.host += LAUNCH);
            match *operation {
                Operation::Kernel { number: kernel, time } => {
                    for (number, rank) in ranks.iter_mut().enumerate() {
                        let start = rank.ready(false);
                        let time =
                            time * speeds[number] * self.slowdown(number, kernel) * random.noise(self.kernel_noise);
                        rank.run(name, false, start, start + time);
                    }
                }
                Operation::Collective { is_last, group, time, is_overlapped } => {
                    for members in ranks.chunks_mut(group) {
                        let ready = |rank: &Rank| rank.ready(is_last || is_overlapped);
                        let end =
                            members.iter().map(ready).fold(0.0, f64::max) + time * random.noise(self.kernel_noise);
                        for rank in members {
                            rank.run(name, is_overlapped, ready(rank), end + random.between(0.0, 2e3));
                        }
                    }
                }
            }
        }
        for rank in ranks {
            rank.step_ends.push(rank.queues[0]);
            if self.collectives == Collectives::InGraph {
                let first = rank.spans.len() - self.step.len();
                rank.spans.truncate(first + 1);
                let graph = &mut rank.spans[first];
                (graph.name, graph.detail, graph.end) = ("(graph)".into(), Detail::Graph, rank.queues[0] as u64);
            }
        }
    }
}

impl Rank {
    fn ready(&self, after_both_queues: bool) -> f64 {
        (self.host + LAUNCH).max(self.queues[0]).max(if after_both_queues { self.queues[1] } else { 0.0 })
    }

    fn run(&mut self, name: &Name, is_overlapped: bool, start: f64, end: f64) {
        self.queues[usize::from(is_overlapped)] = end;
        let span = Span::new(ProcessId(0), Kind::Kernel, name.clone(), start as u64, end as u64);
        self.spans.push(Span { thread: 1, queue: is_overlapped.into(), launched: self.host as u64, ..span });
    }
}

/// Only what is launched in the window is seen.
fn emit(rank: usize, spans: Vec<Span>, window: Window, sink: &mut impl Sink) {
    let id = ProcessId(rank as u32);
    let (rank, kinds) = (Some(rank as u64), Kind::ALL.into_iter().collect());
    sink.accept(&Item::Process(Box::new(Process { id, rank, kinds, started_at: window.start, ..Process::default() })));
    for span in spans.into_iter().filter(|span| (window.start..window.end).contains(&span.launched)) {
        sink.accept(&Item::Span(Span { process: id, ..span }));
    }
    sink.accept(&Item::End(Box::new(End { process: id, window, ..End::default() })));
}
