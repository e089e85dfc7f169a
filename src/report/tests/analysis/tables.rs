//! How a report is laid out.

use rocinject_profile::model::{Detail, Grid, Kind, LossKind, Shape, Warning};
use rocinject_profile::totals::Settings;
use rocinject_report::format::tables::{Layout, render};
use serde_json::json;

use crate::recording::{MILLISECOND, RCCL, Rank, SECOND, assert_has, columns, each, report, report_with, text};

/// A job with every table, long names, and a slow kernel on rank 5.
fn full_job(ranks: u32) -> Vec<Rank> {
    let name =
        |number| format!("void at::native::elementwise_kernel<128, 4, {}, Functor{number}>(int)", "Padding".repeat(30));
    let new_rank = |number: u32| {
        let mut rank = Rank::new(number, SECOND);
        (rank.process.pid, rank.process.host, rank.process.is_remote) = (4_000_000 + number, "node-0042".into(), true);
        for (step, base) in (0..SECOND).step_by(50_000).enumerate() {
            rank.range(&format!("step {step}"), base, base + 50_000);
            rank.add(Kind::Copy, "HOST_TO_DEVICE", base, base + 500).detail = Detail::Bytes(4096);
            let mut now = base + 10_000;
            for kernel in 0..20 {
                let time = if (number, kernel) == (5, 7) { 11_000 } else { 1000 };
                rank.add(Kind::Hip, "hipLaunchKernel", now, now + 4);
                rank.kernel(&name(kernel), now, now + time);
                now += time;
            }
            rank.add(Kind::Rccl, "ncclAllReduce", now, now + 10);
            rank.kernel(RCCL, now, base + 45_000);
        }
        rank.open(Kind::Hip, "hipStreamSynchronize", SECOND - 10);
        rank
    };
    (0..ranks).map(new_rank).collect()
}

#[test]
fn a_small_screen_keeps_the_verdict_and_eight_ranks() {
    let lines = render(&report(&full_job(8)), &Layout { rows: usize::MAX, width: Some(79), height: Some(22) });
    let screen = lines.join("\n");
    assert!(lines.len() <= 22 && lines.iter().all(|line| line.len() <= 79), "{screen}");
    assert!(screen.starts_with("Straggler: rank 5 (PID 4000005 on node-0042) lost 200 ms"), "{screen}");
    (0..8).for_each(|rank| assert_has(&screen, &format!("\nrank {rank}    0  ")));
    assert_has(&screen, "  KERNEL\n");
}

#[test]
fn no_screen_overflows_and_the_straggler_keeps_its_row_among_many() {
    let report = report(&full_job(40));
    for (width, height) in [(0, 0), (1, 1), (20, 5), (79, 22), (200, 70)] {
        let lines = render(&report, &Layout { rows: usize::MAX, width: Some(width), height: Some(height) });
        assert!(lines.len() <= height && lines.iter().all(|line| line.len() <= width), "{lines:#?}");
        assert!(height < 22 || lines.iter().any(|line| line.trim_start().starts_with("rank 5    0")), "{lines:#?}");
    }
    assert_has(&text(&report), "and 30 more, with no more compute time\n");
}

#[test]
fn names_fit_a_terminal_and_stay_whole_elsewhere() {
    let report = report(&full_job(8));
    let lines = render(&report, &Layout { rows: 30, width: Some(80), height: None });
    assert!(lines.iter().all(|line| line.len() <= 80), "{lines:#?}");
    let kernels: Vec<_> = lines.iter().skip_while(|line| !line.ends_with("  KERNEL")).take(22).collect();
    for number in 0..20 {
        assert_eq!(
            kernels.iter().filter(|line| line.contains(&format!("Functor{number}>"))).count(),
            1,
            "{kernels:#?}"
        );
    }
    assert_has(&text(&report), &format!("{}, Functor7>(int)\n", "Padding".repeat(30)));
    assert_has(&text(&report), "and 11 more\n");
}

#[test]
fn a_row_has_its_median_and_its_99th_percentile() {
    let mut rank = Rank::new(0, SECOND);
    for index in 0..200 {
        rank.kernel("gemm", index * 4000, index * 4000 + [3000, 1000, 1000, 10][(index as usize).min(3)]);
    }
    let fields = ["total_ns", "count", "mean_ns", "median_ns", "p99_ns", "max_ns"];
    assert_eq!(
        columns(&rank.json()["kernels"], &fields),
        json!([[6_970_000, 200, 34_850, 10_000, 1_000_000, 3_000_000]])
    );
    assert_has(&text(&report(&[rank])), "100.0%  6.97 ms    200  34.8 us  10.0 us  1.00 ms  3.00 ms  gemm\n");
}

#[test]
fn by_grid_splits_a_kernel_by_its_launch_size() {
    let mut rank = Rank::new(0, 1000);
    for (start, end, size) in [(0, 10, 64), (10, 20, 64), (20, 100, 512)] {
        rank.kernel("gemm", start, end).detail = Detail::Grid(Grid { whole: [size, 8, 1], group: [64, 1, 1] });
    }
    assert_eq!(columns(&rank.json()["kernels"], &["count", "grid"]), json!([[3, null]]));
    let split = report_with(&[rank], &Settings { by_grid: true, ..Settings::default() });
    assert_eq!(columns(&each(&split, "kernels")[0], &["count", "grid"]), json!([[1, [512, 8, 1]], [2, [64, 8, 1]]]));
    assert_has(&text(&split), "  512x8/64  gemm\n");
}

#[test]
fn a_calls_share_in_the_table_is_of_the_window() {
    let mut rank = Rank::new(0, 4 * SECOND);
    rank.add(Kind::Hip, "hipMalloc", 0, 40 * MILLISECOND);
    assert_eq!(columns(&rank.json()["calls"], &["share", "window_share"]), json!([[1.0, 0.01]]));
    assert_has(&text(&report(&[rank])), "  CALL\n  1.0%  40.0 ms");
}

#[test]
fn a_long_range_has_a_row_after_any_number_of_distinct_marks() {
    let mut rank = Rank::new(0, SECOND);
    let letters = |number: u64| number.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    for number in 0..60_000 {
        rank.range(&letters(number), number, number).detail = Detail::Shape(Shape::Instant);
        if number == 40_000 {
            rank.range("the long one", 0, 40_000);
        }
    }
    let summary = rank.summary();
    for rows in [&summary.markers, &summary.ranges] {
        assert_eq!((rows[0].name.as_str(), rows[0].total), ("the long one", 40_000_000));
        assert!(rows.len() < 30_000 && rows.iter().map(|row| row.count).sum::<u64>() == 60_001);
    }
}

#[test]
fn what_the_tables_leave_out_is_said_under_the_verdict() {
    let mut ranks = full_job(2);
    ranks[1].end.warnings = vec![Warning::WindowCutShort, Warning::GraphsUntimed];
    ranks[0].lose(LossKind::Unreported, 7);
    ranks[0].lose(LossKind::Overwritten, 5);
    let report = report(&ranks);
    assert_has(&text(&report), "Graphs were left untimed, so their kernels are in no table (ranks: 1).\n");
    assert_has(&text(&report), "HIP never reported 7 of the kernels and copies (ranks: 0).\n");
    assert_eq!(each(&report, "warnings"), json!([[], ["graphs_untimed", "window_cut_short"]]));
    assert_eq!(each(&report, "dropped"), json!([12, 0]));
}
