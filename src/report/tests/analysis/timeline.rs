//! Where a GPU's time went, what the host did meanwhile, and GPU time by range.

use std::collections::BTreeMap;

use rocinject_profile::model::{Item, Kind, LossKind, Span, Warning, Window};
use rocinject_profile::totals::{Settings, Summary, Totals};
use serde_json::{Value, json};

use crate::random::Random;
use crate::recording::{MILLISECOND, RCCL, Rank, SECOND, assert_has, columns, report, text, unix};

/// Compute, communication, copies, idle and unknown, in microseconds.
fn parts(summary: &Summary) -> [u64; 5] {
    let gpu = summary.gpus[0];
    [gpu.compute, gpu.communication, gpu.copies, gpu.idle, gpu.unknown].map(|time| time / 1000)
}

fn idle_rows(rank: &Rank) -> Value {
    columns(&rank.json()["idle"], &["name", "total_ns", "count", "max_ns"])
}

#[test]
fn time_counts_once_for_the_first_of_compute_communication_and_copies() {
    let mut rank = Rank::new(0, 1000);
    rank.kernel("gemm", 100, 400);
    rank.kernel("relu", 150, 200).queue = 1;
    rank.kernel(RCCL, 300, 600).queue = 2;
    rank.add(Kind::Copy, "HOST_TO_DEVICE", 550, 700);
    assert_eq!(parts(&rank.summary()), [300, 200, 100, 300, 100]);
    rank.process.is_from_start = true;
    assert_eq!(parts(&rank.summary()), [300, 200, 100, 400, 0]);
}

#[test]
fn work_from_before_the_window_is_unknown_and_not_idle() {
    let mut rank = Rank::new(0, SECOND);
    for start in (400..1400).map(|start| start * MILLISECOND) {
        rank.kernel("gemm", start, start + MILLISECOND).launched = unix(start - 400 * MILLISECOND);
    }
    assert_eq!(parts(&rank.summary()), [SECOND, 0, 0, 0, 400 * MILLISECOND]);
    assert_eq!(rank.json()["gpus"][0]["share"], 1.0);
    // Another queue's early work does not show that the first was empty.
    rank.add(Kind::Copy, "HOST_TO_DEVICE", 10, 20).queue = 1;
    assert_eq!(parts(&rank.summary())[3], 0);
}

#[test]
fn what_is_missing_from_a_recording_is_unknown_and_not_idle() {
    let mut whole = Rank::new(0, 1000);
    for start in (0..1000).step_by(100) {
        whole.kernel("gemm", start, start + 40);
    }
    let changed = |change: fn(&mut Rank)| {
        let mut rank = whole.clone();
        change(&mut rank);
        let summary = rank.summary();
        (parts(&summary)[3], summary.idle.is_empty())
    };
    assert_eq!(changed(|_| {}), (600, false));
    assert_eq!(changed(|rank| rank.lose(LossKind::Overwritten, 2)), (480, true));
    assert_eq!(changed(|rank| rank.lose(LossKind::Unreported, 50)), (0, true));
    let left_open = |rank: &mut Rank| {
        rank.open(Kind::Kernel, "gemm", 990);
        rank.lose(LossKind::Unreported, 1);
    };
    assert_eq!(changed(left_open), (590, false));
    assert_eq!(changed(|rank| rank.lose(LossKind::Expired, 50)), (600, false));
    assert_eq!(changed(|rank| rank.end.window.start = unix(200)), (480, false));
    assert_eq!(changed(|rank| rank.end.warnings.push(Warning::GraphsUntimed)), (0, true));
    assert_eq!(changed(|rank| rank.open(Kind::Kernel, "gemm", 500).queue = 0), (540, false));
    assert_eq!(changed(|rank| rank.open(Kind::Kernel, "gemm", 500).queue = 1), (300, false));
}

#[test]
fn a_gap_goes_to_the_innermost_range_or_else_the_call_of_the_thread_that_ends_it() {
    let mut rank = Rank::new(0, 2000);
    for (step, base) in [(9, 0), (10, 1000)] {
        rank.kernel("gemm", base, base + 100);
        rank.range(&format!("step {step}"), base + 50, base + 700);
        rank.range("load", base + 200, base + 600);
        rank.add(Kind::Hip, "hipMalloc", base + 650, base + 850);
        rank.range("elsewhere", base, base + 1000).thread = 2;
        rank.kernel("first", base + 900, base + 950);
        rank.kernel("second", base + 960, base + 1000).launched = unix(base + 910);
    }
    let expected = json!([
        ["load", 800_000, 2, 400_000],
        ["step N", 400_000, 2, 200_000],
        ["hipMalloc", 300_000, 2, 150_000],
        ["(no range or call)", 100_000, 2, 50_000],
        ["(next work already launched)", 20_000, 2, 10_000],
    ]);
    assert_eq!(idle_rows(&rank), expected);
    assert_eq!(rank.json()["idle"][1]["calls"], json!([{"name": "hipMalloc", "total_ns": 100_000}]));
    let shown = text(&report(&[rank]));
    assert_has(&shown, "  step N\n  5.0%   100 us                    hipMalloc\n");
    assert!(shown.starts_with("The GPU was idle 81.0% of the time.\n"), "{shown}");
    assert_has(&shown, " 40.0%   800 us      2   400 us  load\n");
}

#[test]
fn a_launch_that_blocks_and_a_range_that_is_still_open_get_their_gaps() {
    let mut rank = Rank::new(0, 1000);
    rank.kernel("gemm", 0, 100);
    rank.add(Kind::Hip, "hipModuleLaunchKernel", 50, 400);
    rank.kernel("new", 400, 500).launched = unix(50);
    rank.open(Kind::Marker, "epoch 3", 500);
    assert_eq!(
        idle_rows(&rank),
        json!([["epoch 3", 500_000, 1, 500_000], ["hipModuleLaunchKernel", 300_000, 1, 300_000]])
    );
}

#[test]
fn samples_name_the_programs_own_function() {
    let mut rank = Rank::new(0, SECOND);
    for base in (0..10).map(|step| step * 100 * MILLISECOND) {
        rank.kernel("gemm", base, base + 20 * MILLISECOND);
        for tick in 0..10 {
            let library =
                [("wait", "/usr/lib/python3.12/threading.py", 5), ("next", "/v/site-packages/torch/data.py", 9)];
            let own = [("forward", "model.py", 7), ("load_batch", "/job/data.py", 31), ("log", "train.py", 88)];
            let own = own[usize::from(tick >= 2) + usize::from(tick >= 8)];
            rank.sample(base + tick * 10 * MILLISECOND + 500, &[library[0], library[1], own]);
        }
    }
    let expected = json!([
        ["load_batch (data.py:31)", 600_000_000, 10, 60_000_000],
        ["log (train.py:88)", 200_000_000, 10, 20_000_000]
    ]);
    assert_eq!(idle_rows(&rank), expected);

    rank.range("epoch", 0, SECOND);
    assert_eq!(
        rank.json()["idle"][0]["functions"][0],
        json!({"name": "load_batch (data.py:31)", "total_ns": 600_000_000})
    );
    let shown = text(&report(&[rank]));
    assert_has(&shown, "The GPU was idle 80.0% of the time, mostly while the host was in load_batch (data.py:31)\n");
    assert_has(&shown, "  epoch\n 60.0%  600 ms                    load_batch (data.py:31)\n");
}

#[test]
fn one_sample_does_not_speak_for_a_long_gap() {
    let mut rank = Rank::new(0, SECOND);
    rank.kernel("gemm", 0, 0);
    rank.sample(500, &[("setup", "a.py", 1)]);
    let expected = json!([["(no range or call)", 980_000_000], ["setup (a.py:1)", 20_000_000]]);
    assert_eq!(columns(&rank.json()["idle"], &["name", "total_ns"]), expected);
}

#[test]
fn a_range_has_the_gpu_time_of_the_launches_inside_it_once() {
    let mut rank = Rank::new(0, 5000);
    rank.range("step 17", 0, 100);
    rank.range("block 1", 10, 50);
    rank.range("block 2", 20, 40);
    rank.range("step 18", 100, 200);
    for (launched, start, end) in [(5, 1000, 1100), (30, 1100, 1300), (100, 1300, 1700), (250, 1700, 2500)] {
        rank.kernel("gemm", start, end).launched = unix(launched);
    }
    rank.kernel("gemm", 30, 60).thread = 2;
    let object = rank.json();
    let expected = json!([["step N", 2, 700_000, 3], ["block N", 2, 200_000, 1]]);
    assert_eq!(columns(&object["ranges"], &["name", "count", "gpu_ns", "launches"]), expected);
    assert_eq!(object["markers"].as_array().unwrap().len(), 4);
}

#[test]
fn each_window_of_top_goes_on_from_the_one_before() {
    let (mut rank, mut totals) = (Rank::new(0, 1000), Totals::new(&Settings::default()));
    rank.begin(&mut totals);
    rank.kernel("gemm", 200, 300);
    assert_eq!(parts(&rank.finish(&mut totals)), [100, 0, 0, 700, 200]);

    rank.items.clear();
    rank.end.window = Window { start: unix(1000), end: unix(2000) };
    rank.open(Kind::Kernel, "late", 1800);
    assert_eq!(parts(&rank.finish(&mut totals)), [0, 0, 0, 800, 200]);

    rank.end.unfinished.clear();
    rank.end.window = Window { start: unix(2000), end: unix(3000) };
    rank.kernel("late", 1800, 2500);
    assert_eq!(parts(&rank.finish(&mut totals)), [700, 0, 0, 500, 0]);
}

/// Steps with nested ranges, calls, and kernels on two queues, inside one range. The items are in a recorder's order:
/// the host's as they end, and the kernels in a batch after each step.
fn busy_job(steps: u64, random: &mut Random) -> Rank {
    let mut rank = Rank::new(0, 0);
    let (mut now, mut queues) = (0, [0; 2]);
    for step in 0..steps {
        let (began, mut batch) = (now, Rank::new(0, 0));
        now += 5 + random.below(60) as u64;
        rank.range("load", began + 2, now);
        for _ in 0..1 + random.below(12) {
            let (launched, queue) = (now + random.below(9) as u64, random.below(2));
            now = launched + 3;
            rank.add(Kind::Hip, "hipLaunchKernel", launched, now);
            let start = now.max(queues[queue] + 1);
            queues[queue] = start + 1 + random.below(14) as u64;
            let kernel = batch.kernel(["gemm", RCCL][queue], start, queues[queue]);
            (kernel.launched, kernel.queue) = (unix(launched), queue as u32);
        }
        let synchronized = now.max(queues[0]).max(queues[1]) + 2;
        rank.add(Kind::Hip, "hipDeviceSynchronize", now, synchronized);
        rank.items.append(&mut batch.items);
        if step % 2 == 0 {
            rank.range(&format!("step {step}"), began, synchronized);
        }
        now = synchronized + random.below(20) as u64;
    }
    rank.range("second half", now / 2, now);
    rank.end.window.end = unix(now);
    rank
}

fn spans(rank: &Rank) -> impl Iterator<Item = &Span> + Clone {
    rank.items.iter().filter_map(|item| if let Item::Span(span) = item { Some(span) } else { None })
}

#[test]
fn the_figures_agree_with_a_look_at_every_microsecond() {
    for seed in 0..20 {
        let rank = busy_job(8, &mut Random(seed));
        let kernels = spans(&rank).filter(|span| span.kind == Kind::Kernel);
        let first = kernels.clone().map(|kernel| kernel.start).min().unwrap();
        let (mut expected, mut idle) = ([0; 5], BTreeMap::<&str, u64>::new());
        for now in (unix(0)..rank.end.window.end).step_by(1000) {
            let running = spans(&rank).filter(|span| (span.start..span.end).contains(&now));
            let runs = |name: &str| running.clone().any(|span| span.name.as_str() == name);
            let part = [runs("gemm"), runs(RCCL), false, now >= first, true].iter().position(|&is_so| is_so).unwrap();
            expected[part] += 1;
            let gap_start = kernels.clone().map(|kernel| kernel.end).filter(|&end| end <= now).max();
            let next =
                kernels.clone().filter(|kernel| kernel.start > now).min_by_key(|kernel| (kernel.start, kernel.end));
            let innermost = running.max_by_key(|span| (span.kind == Kind::Marker, span.start, !span.end));
            let place = match innermost.map(|span| span.name.as_str()) {
                _ if next.is_some_and(|next| Some(next.launched + 3000) <= gap_start) => "(next work already launched)",
                Some(name) if name.starts_with("step") => "step N",
                name => name.unwrap_or("(no range or call)"),
            };
            if part == 3 {
                *idle.entry(place).or_default() += 1000;
            }
        }
        let summary = rank.summary();
        assert_eq!(parts(&summary), expected, "seed {seed}");
        assert_eq!(
            summary.idle.iter().map(|row| (row.name.as_str(), row.total)).collect::<BTreeMap<_, _>>(),
            idle,
            "seed {seed}"
        );
    }
}

#[test]
fn a_recording_that_fits_the_buffer_gives_the_same_summary_in_any_order() {
    let mut random = Random(1);
    let mut rank = busy_job(200, &mut random);
    for tick in 0..300 {
        rank.sample(tick * 97, &[(["f", "g", "h"][tick as usize % 3], "a.py", 1)]);
    }
    let expected = rank.summary();
    for _ in 0..5 {
        random.shuffle(&mut rank.items);
        assert_eq!(rank.summary(), expected);
    }
}

/// With this many processes each has the smallest buffer, of 8,192 entries.
fn summary_in_a_crowd(rank: &Rank) -> Summary {
    let mut totals = Totals::new(&Settings::default());
    (0..100).for_each(|number| Rank::new(number, 0).begin(&mut totals));
    rank.finish(&mut totals)
}

#[test]
fn a_longer_recording_gives_the_same_figures_in_any_order_that_is_near_to_times() {
    let mut rank = busy_job(3000, &mut Random(2));
    let exact = rank.summary();
    let as_recorded = summary_in_a_crowd(&rank);
    assert_eq!(as_recorded.gpus, exact.gpus);
    // The range that outlasts the buffer arrives last, and gets its share from the history.
    let assert_close = |found: u64, exact: u64| assert!(found.abs_diff(exact) <= exact / 200, "{found} for {exact}");
    assert_eq!([as_recorded.idle.len(), as_recorded.ranges.len()], [exact.idle.len(), 3]);
    as_recorded.idle.iter().zip(&exact.idle).for_each(|(found, exact)| assert_close(found.total, exact.total));
    as_recorded
        .ranges
        .iter()
        .zip(&exact.ranges)
        .for_each(|(found, exact)| assert_close(found.gpu_time, exact.gpu_time));

    rank.items.sort_by_key(|item| if let Item::Span(span) = item { span.start } else { 0 });
    let sorted = summary_in_a_crowd(&rank);
    assert_eq!((sorted.gpus, sorted.idle), (exact.gpus, exact.idle));
    assert_eq!(sorted.ranges, exact.ranges);
}

#[test]
fn in_any_other_order_the_figures_that_depend_on_it_are_left_out() {
    let recorded = busy_job(3000, &mut Random(3));
    let exact = recorded.summary();
    let orders: [fn(&Span) -> u64; 3] = [|span| !span.start, |span| span.kind as u64, |span| !(span.kind as u64)];
    for order in orders {
        let mut rank = recorded.clone();
        rank.items.sort_by_key(|item| if let Item::Span(span) = item { order(span) } else { 0 });
        let summary = summary_in_a_crowd(&rank);
        assert!(summary.is_out_of_order && summary.idle.is_empty() && !summary.has_gpu_time_by_range());
        assert_eq!((&summary.kernels, &summary.calls), (&exact.kernels, &exact.calls));
        assert!(summary.gpus[0].idle <= exact.gpus[0].idle && summary.gpus[0].busy() <= exact.gpus[0].busy());
    }
}

#[test]
fn a_long_kernel_counts_whole_however_many_short_ones_came_before_it() {
    let mut rank = Rank::new(0, SECOND);
    for start in (0..SECOND).step_by(40) {
        rank.kernel("short", start, start + 10);
    }
    rank.kernel("long", 0, 995 * MILLISECOND).queue = 1;
    for summary in [rank.summary(), summary_in_a_crowd(&rank)] {
        assert_eq!(parts(&summary), [996_250, 0, 0, 3750, 0]);
    }
}
