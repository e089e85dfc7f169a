use rocinject_profile::model::{
    Detail, End, Exit, Frame, Grid, Item, Kind, Loss, LossKind, Process, ProcessId, Sample, Shape, Sink, Span, Stack,
    Window,
};
use rocinject_profile::totals::{Settings, Totals};

use super::*;
use crate::analysis::analyze;

const MICROSECOND: u64 = 1000;
const START: u64 = 1_000_000_000_000;

#[derive(Clone, Copy)]
struct Kernel {
    name: &'static str,
    micros: u64,
    size: u32,
    /// It runs in one step of so many.
    every: u64,
}

const fn kernel(name: &'static str, micros: u64) -> Kernel {
    Kernel { name, micros, size: 64, every: 1 }
}

/// Each step waits for its data and then runs its kernels one after another.
#[derive(Clone)]
struct Job {
    steps: u64,
    ranks: u32,
    load_micros: u64,
    kernels: Vec<Kernel>,
    /// On rank 1 the first kernel takes so much longer.
    slow_rank_micros: u64,
    /// Before the first step and after the last.
    margin_micros: u64,
    /// Each duration varies by up to this many percent.
    jitter: u64,
    seed: u64,
    has_ranges: bool,
    has_samples: bool,
    source: Source,
    lost: u64,
    /// The first step waits so much longer, and the window goes on for so long after the last.
    warm_up_micros: u64,
    tail_micros: u64,
    exit: Option<Exit>,
}

impl Job {
    fn new() -> Self {
        Self {
            steps: 100,
            ranks: 1,
            load_micros: 1000,
            kernels: vec![
                kernel("gemm", 4000),
                kernel("norm", 1000),
                kernel("act", 2000),
                kernel("ncclDevKernel_Generic_1", 2000),
            ],
            slow_rank_micros: 0,
            margin_micros: 0,
            jitter: 0,
            seed: 1,
            has_ranges: true,
            has_samples: false,
            source: Source::Sdk,
            lost: 0,
            warm_up_micros: 0,
            tail_micros: 0,
            exit: None,
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn vary(&mut self, micros: u64) -> u64 {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        micros * MICROSECOND * (100 - self.jitter + (self.seed >> 33) % (2 * self.jitter + 1)) / 100
    }

    fn report(mut self) -> Report {
        let mut totals = Totals::new(&Settings { by_grid: true, ..Settings::default() });
        (0..self.ranks).for_each(|rank| self.run(ProcessId(rank), &mut totals));
        analyze(totals.take_summaries())
    }

    fn run(&mut self, id: ProcessId, totals: &mut Totals) {
        let (rank, kinds) = (Some(id.0.into()), Kind::ALL.into_iter().collect());
        let process = Process {
            id,
            rank,
            kinds,
            source: self.source,
            started_at: START,
            is_from_start: true,
            ..Process::default()
        };
        totals.accept(&Item::Process(Box::new(process)));
        let span = |kind, name: &str, start, end| Span { thread: 7, ..Span::new(id, kind, name.into(), start, end) };
        let range = |name: &str, start, end| Span {
            detail: Detail::Shape(Shape::Nested),
            ..span(Kind::Marker, name, start, end)
        };
        let sample = |function: &str, time| {
            let stack = Stack::new(&[Frame { function: function.into(), file: "data.py".into(), line: 31 }]);
            Item::Sample(Sample { process: id, thread: 7, time, stack })
        };
        let mut now = START + self.margin_micros * MICROSECOND;
        for step in 0..self.steps {
            let start = now;
            now += self.vary(self.load_micros + if step == 0 { self.warm_up_micros } else { 0 });
            let loaded = now;
            for (index, kernel) in self.kernels.clone().into_iter().enumerate().filter(|(_, it)| step % it.every == 0) {
                let extra = if id.0 == 1 && index == 0 { self.slow_rank_micros } else { 0 };
                let end = now + self.vary(kernel.micros + extra);
                let detail = Detail::Grid(Grid { whole: [kernel.size, 1, 1], group: [1; 3] });
                totals.accept(&Item::Span(Span {
                    launched: loaded,
                    detail,
                    ..span(Kind::Kernel, kernel.name, now, end)
                }));
                now = end;
            }
            if self.has_ranges {
                totals.accept(&Item::Span(range("load", start, loaded)));
                totals.accept(&Item::Span(range(&format!("step {step}"), start, now)));
            }
            for time in (start..now).step_by(250_000).filter(|_| self.has_samples) {
                totals.accept(&sample(if time < loaded { "decode" } else { "forward" }, time + 1000));
            }
        }
        totals.accept(&Item::Loss(Loss { process: id, kind: LossKind::Overwritten, count: self.lost }));
        let window = Window { start: START, end: now + (self.margin_micros + self.tail_micros) * MICROSECOND };
        totals.accept(&Item::End(Box::new(End { process: id, window, exit: self.exit, ..End::default() })));
    }
}

/// Each change with its effect in tenths of a millisecond.
fn listed(diff: &Diff) -> Vec<String> {
    let line = |change: &Change| {
        let names = [&change.name, &change.function].into_iter().flatten().map(|name| format!(" {}", name.as_str()));
        let ranks = change.ranks.iter().map(|rank| format!(" on {rank}"));
        let names: String = names.chain(ranks).collect();
        format!("{:?} {:?}{names} {:+.1}", change.subject, change.direction, change.effect / 1e6)
    };
    diff.changes.iter().map(line).collect()
}

fn between(old: Job, new: Job) -> Diff {
    diff(&old.report(), &new.report())
}

#[test]
fn each_change_is_listed_with_its_effect_on_a_step() {
    type Case = (fn(&mut Job), &'static [&'static str], u64);
    let cases: [Case; 11] = [
        (|_| {}, &[], 0),
        (|job| job.steps = 37, &[], 0),
        (|job| job.margin_micros = 2_000_000, &[], 0),
        (|job| job.kernels[0].micros = 5000, &["Kernel Slower gemm +1.0"], 11),
        (|job| job.kernels[0].micros = 3000, &["Kernel Faster gemm -1.0"], 0),
        (|job| job.kernels[1].every = 4, &[], 0),
        (|job| job.kernels[1] = kernel("fused", 1800), &["Kernel New fused +1.8", "Kernel Gone norm -1.0"], 9),
        (|job| job.kernels.push(kernel("act", 2000)), &["Kernel MoreOften act +2.0"], 22),
        (|job| job.load_micros = 6000, &["Idle More load +5.0"], 50),
        (
            |job| job.kernels[3].micros = 5000,
            &["Kernel Slower ncclDevKernel_Generic_1 +3.0", "Communication More +3.0"],
            33,
        ),
        (
            |job| {
                job.kernels[1].micros = 3000;
                job.kernels[0].micros = 4400;
                job.load_micros = 2000;
                job.margin_micros = 500_000;
                job.steps = 60;
            },
            &["Kernel Slower norm +2.0", "Idle More load +1.0", "Kernel Slower gemm +0.4"],
            34,
        ),
    ];
    for (index, (change, expected, percent)) in cases.into_iter().enumerate() {
        let diff = between(Job::new(), Job::new().with(change));
        assert_eq!(diff.basis, Basis::Range("step N".into()));
        assert_eq!(listed(&diff), expected, "case {index}");
        assert_eq!((diff.slowdown().unwrap() * 100.0).round() as u64, percent, "case {index}");
    }
}

#[test]
fn noise_is_no_change() {
    for seed in 0..40 {
        let job = |seed, steps| Job { seed, steps, jitter: 20, has_ranges: seed % 4 < 2, ..Job::new() };
        let diff = between(job(2 * seed, 60), job(2 * seed + 1, 45));
        assert_eq!((listed(&diff), diff.is_slower_than(0.05)), (Vec::new(), Some(false)), "seed {seed}");
    }
    let noisy = Job { jitter: 20, ..Job::new() };
    let diff = between(noisy.clone(), noisy.with(|job| job.kernels[0].micros = 4600));
    assert_eq!(listed(&diff), ["Kernel Slower gemm +0.6"]);
}

#[test]
fn with_no_ranges_a_kernel_that_kept_its_pace_marks_the_steps() {
    let old = Job { has_ranges: false, ..Job::new() };
    let diff = between(old.clone(), old.clone().with(|job| job.kernels[2].every = 3));
    assert_eq!(diff.basis, Basis::Kernel("gemm".into()));
    assert_eq!((listed(&diff), diff.is_slower_than(0.0)), (Vec::new(), Some(false)));

    let diff = between(old.clone(), old.clone().with(|job| job.kernels.push(kernel("act", 2000))));
    assert_eq!(listed(&diff), ["Kernel MoreOften act +2.0"]);

    let diff = between(old.clone(), Job { steps: 30, load_micros: 3000, ..old });
    assert!(matches!(&diff.changes[..], [Change { subject: Subject::Idle, .. }]), "{diff:?}");
    assert_eq!(diff.step_growth, Some(0.2));
}

#[test]
fn one_long_step_hides_no_slowdown() {
    let old = Job { warm_up_micros: 500_000, ..Job::new() };
    let diff = between(old.clone(), Job { load_micros: 6000, ..old.clone() });
    assert!(diff.step_growth.is_some_and(|growth| (0.45..0.55).contains(&growth)), "{diff:?}");
    assert_eq!(between(old, Job::new()).step_growth, Some(0.0));
}

#[test]
fn a_run_that_alone_stopped_or_died_is_worse() {
    let (stopped, killed) = (Job { tail_micros: 3_000_000, ..Job::new() }, Some(Exit::Signal(6)));
    assert_eq!(between(Job::new(), stopped.clone()).caveats, [Caveat::NewlyStalled]);
    assert_eq!(between(Job::new(), Job { exit: killed, ..Job::new() }).is_slower_than(0.05), Some(true));
    assert_eq!(between(Job::new(), Job { exit: Some(Exit::Status(0)), ..stopped }).is_slower_than(0.05), Some(false));
}

#[test]
fn more_layers_between_two_collectives_are_not_taken_for_more_steps() {
    let job = |layers| {
        let kernels = [vec![kernel("attention", 2000); layers], vec![kernel("gemm", 3000); layers]].concat();
        let kernels = [kernels, vec![kernel("ncclDevKernel_Generic_1", 2000)]].concat();
        Job { has_ranges: false, kernels, ..Job::new() }
    };
    let diff = between(job(4), job(8));
    assert_eq!((diff.step_growth, diff.is_slower_than(0.05)), (None, None));
}

#[test]
fn a_whole_run_has_just_its_own_steps_and_ranges_alone_change_nothing() {
    let whole = Job { margin_micros: 4000, exit: Some(Exit::Status(0)), ..Job::new() };
    let diff = between(whole.clone(), Job { has_ranges: false, ..whole });
    assert_eq!((diff.old.steps, diff.new.steps, listed(&diff)), (100.0, 100.0, Vec::new()));
}

#[test]
fn kernels_that_disagree_on_the_steps_are_compared_by_the_second() {
    let old = Job { has_ranges: false, kernels: vec![kernel("a", 4500), kernel("b", 4500)], ..Job::new() };
    let diff = between(old.clone(), old.with(|job| job.kernels[0].every = 2));
    assert_eq!((&diff.basis, diff.step_growth, diff.kernel_growth), (&Basis::Second, None, Some(0.0)));
}

#[test]
fn another_mix_of_launch_sizes_is_no_change() {
    let old = Job::new().with(|job| job.kernels.push(Kernel { size: 1, ..kernel("gemm", 100) }));
    assert_eq!(listed(&between(old.clone(), old.with(|job| job.kernels[4].every = 10))), [""; 0]);
}

#[test]
fn a_rare_kernel_is_not_gone_from_a_window_too_short_to_hold_it() {
    let old =
        Job { steps: 1000, ..Job::new() }.with(|job| job.kernels.push(Kernel { every: 500, ..kernel("eval", 900) }));
    assert_eq!(listed(&between(old.clone(), Job::new())), [""; 0]);
    assert_eq!(listed(&between(old, Job { steps: 1000, ..Job::new() })), ["Kernel Gone eval -0.0"]);
}

#[test]
fn one_slow_rank_of_many_is_not_averaged_away() {
    let old = Job { ranks: 8, ..Job::new() };
    let diff = between(old.clone(), Job { slow_rank_micros: 600, ..old });
    assert_eq!((listed(&diff), diff.is_slower_than(0.05)), (vec!["Kernel Slower gemm on 1 +0.6".into()], Some(true)));
}

#[test]
fn idle_time_is_put_down_to_a_python_function() {
    let old = Job { has_samples: true, ..Job::new() };
    let slower = |job: &Job| Job { load_micros: 6000, ..job.clone() };
    assert_eq!(listed(&between(old.clone(), slower(&old))), ["Idle More load decode (data.py:31) +5.0"]);
    let old = Job { has_ranges: false, ..old };
    assert_eq!(listed(&between(old.clone(), slower(&old))), ["Idle More decode (data.py:31) +5.0"]);
}

#[test]
fn what_cannot_be_compared_is_left_out_and_named() {
    let slower = Job::new().with(|job| job.kernels[0].micros = 8000);
    let diff = between(Job::new(), Job { source: Source::HipEvents, ..slower.clone() });
    assert_eq!((listed(&diff), diff.caveats), (Vec::new(), vec![Caveat::TimedDifferently]));

    let diff = between(Job::new(), Job { lost: 500, ..slower });
    assert_eq!((&diff.basis, &diff.caveats[..]), (&Basis::Second, &[Caveat::MissingEvents][..]));
    assert!(matches!(&diff.changes[..], [Change { direction: Direction::Slower, .. }]), "{diff:?}");

    let diff = between(Job::new(), Job { steps: 0, ..Job::new() });
    assert_eq!((diff.is_slower_than(0.05), diff.caveats), (None, vec![Caveat::NoKernels]));
}
