//! Jobs that stop or die.

use rocinject_profile::model::{Exit, Kind, LossKind, Source, Window};
use rocinject_profile::totals::{Settings, Totals};
use rocinject_report::analysis::analyze;
use serde_json::json;

use crate::recording::{MILLISECOND, RCCL, Rank, SECOND, assert_has, columns, each, report, text, unix};

/// It has run one kernel, and then nothing for this long.
fn idle(number: u32, quiet: u64) -> Rank {
    let mut rank = Rank::new(number, 100 + quiet);
    rank.kernel("gemm", 0, 100);
    rank
}

fn in_collective(number: u32, call: &str) -> Rank {
    let mut rank = idle(number, 2 * SECOND);
    rank.add(Kind::Rccl, call, 50, 60);
    rank.open(Kind::Kernel, RCCL, 55);
    rank.open(Kind::Hip, "hipStreamSynchronize", 70);
    rank
}

fn first_line(ranks: &[Rank]) -> String {
    text(&report(ranks)).lines().next().unwrap().into()
}

#[test]
fn a_stall_takes_a_second_of_waiting_or_ten_of_rest() {
    let cases = [
        (Some(Kind::Kernel), SECOND, "stalled"),
        (Some(Kind::Kernel), SECOND - 1, "ok"),
        (Some(Kind::Hip), SECOND, "stalled"),
        (Some(Kind::Marker), 10 * SECOND - 1, "ok"),
        (None, 10 * SECOND - 1, "ok"),
        (None, 10 * SECOND, "stalled"),
    ];
    for (open, quiet, expected) in cases {
        let mut rank = idle(0, quiet);
        open.map(|kind| rank.open(kind, "it", 100));
        assert_eq!(rank.json()["verdict"], expected, "{open:?} for {quiet} us");
    }
}

#[test]
fn ranks_that_wait_for_a_checkpoint_are_not_called_hung() {
    for count in [2, 4] {
        let mut ranks: Vec<_> = (0..count).map(|number| in_collective(number, "ncclAllReduce")).collect();
        ranks[1] = idle(1, 2 * SECOND);
        ranks[1].open(Kind::Marker, "save checkpoint", 100);
        assert_eq!(
            first_line(&ranks),
            "No progress for 2.00 s: the odd one is rank 1 (PID 101), in marker save checkpoint"
        );
        assert_eq!(each(&report(&ranks), "straggler")[1], true);
    }
}

#[test]
fn the_one_rank_that_waits_for_all_the_others_is_not_the_odd_one() {
    let ranks = [in_collective(0, "ncclAllReduce"), idle(1, 2 * SECOND), idle(2, 2 * SECOND)];
    assert_eq!(each(&report(&ranks), "straggler"), json!([false, false, false]));
    assert_eq!(each(&report(&ranks), "verdict"), json!(["stalled", "stalled", "stalled"]));
}

#[test]
fn a_rank_in_another_collective_is_told_by_its_call() {
    let mut ranks: Vec<_> = (0..4).map(|number| in_collective(number, "ncclAllReduce")).collect();
    assert_has(&first_line(&ranks), "every rank is in collective ncclAllReduce.");
    ranks[2] = in_collective(2, "ncclBroadcast");
    let shown = text(&report(&ranks));
    assert_has(&shown, "the odd one is rank 2 (PID 102), in collective ncclBroadcast\n");
    assert_has(&shown, "    3  0-1,3  2.00 s  in collective ncclAllReduce\n");
    assert_has(&shown, "0-1,3          1  ncclAllReduce\n    2          0  ncclAllReduce\n");
    assert_eq!(ranks[2].json()["collectives"], json!([{"name": "ncclBroadcast", "count": 1}]));

    ranks.iter_mut().for_each(|rank| rank.items.truncate(1));
    assert_has(&first_line(&ranks), "the kernel's name does not show whether in the same");
}

#[test]
fn a_collective_in_a_group_is_launched_by_the_groups_end() {
    let mut rank = idle(0, 2 * SECOND);
    rank.add(Kind::Rccl, "ncclSend", 10, 20);
    rank.add(Kind::Rccl, "ncclGroupEnd", 30, 40);
    rank.open(Kind::Kernel, RCCL, 35);
    rank.open(Kind::Kernel, RCCL, 45);
    assert_eq!(columns(&rank.json()["unfinished"], &["collective"]), json!([["ncclSend"], [null]]));
}

#[test]
fn counts_name_a_rank_that_skipped_a_collective_only_if_they_are_from_the_start() {
    let mut ranks: Vec<_> = (0..3).map(|number| in_collective(number, "ncclAllReduce")).collect();
    for number in [0, 2] {
        ranks[number].add(Kind::Rccl, "ncclAllReduce", 10, 20);
    }
    assert_eq!(each(&report(&ranks), "straggler"), json!([false, false, false]));
    ranks.iter_mut().for_each(|rank| rank.process.is_from_start = true);
    assert_eq!(each(&report(&ranks), "straggler"), json!([false, true, false]));

    // A ring that has wrapped still has its counts.
    ranks.iter_mut().for_each(|rank| rank.lose(LossKind::Expired, 9));
    assert_eq!(each(&report(&ranks), "straggler"), json!([false, false, false]));
    for (rank, count) in ranks.iter_mut().zip([700, 700, 699]) {
        rank.end.rccl_counts = vec![("ncclAllReduce".into(), count), ("ncclGroupEnd".into(), 5)];
    }
    assert_eq!(each(&report(&ranks), "straggler"), json!([false, false, true]));
    assert_eq!(ranks[2].json()["collectives"], json!([{"name": "ncclAllReduce", "count": 699}]));
}

#[test]
fn collectives_that_no_call_was_seen_for_count_by_their_kernel() {
    let mut rank = Rank::new(0, SECOND);
    rank.add(Kind::Rccl, "ncclAllReduce", 0, 1);
    for start in [10, 20, 30] {
        rank.kernel(RCCL, start, start + 5);
    }
    assert_eq!(rank.json()["collectives"], json!([{"name": "ncclAllReduce", "count": 1}, {"name": RCCL, "count": 2}]));
}

#[test]
fn the_oldest_of_a_batch_is_not_called_the_stuck_one() {
    // HIP reports a stream's kernels together, and the SDK those of one graph launch.
    for (source, launches, is_batch) in
        [(Source::Hip, [1, 2], true), (Source::Sdk, [1, 1], true), (Source::Sdk, [1, 2], false)]
    {
        let mut rank = idle(0, 2 * SECOND);
        rank.process.source = source;
        rank.open(Kind::Kernel, "first", launches[0]);
        rank.open(Kind::Kernel, "second", launches[1]);
        assert_eq!(rank.json()["unfinished"][0]["may_have_ended"], is_batch);
        let shown = text(&report(&[rank]));
        assert_has(
            &shown,
            if is_batch { "GPU 0  one of 2: first; second\n" } else { "GPU 0  kernel first\nand 1 more\n" },
        );
        assert_eq!(shown.contains("in kernel first"), !is_batch, "{shown}");
    }
}

#[test]
fn a_batch_of_long_names_still_gives_short_lines() {
    let mut rank = idle(0, 2 * SECOND);
    rank.process.source = Source::Hip;
    for number in 0..5 {
        rank.open(Kind::Kernel, &format!("mul_mat_{number}<{}>()", "ggml_type, ".repeat(300)), number);
    }
    let shown = text(&report(&[rank]));
    assert!(shown.lines().all(|line| line.len() < 300) && shown.contains("; mul_mat_2<"), "{shown}");
    assert_has(&shown, "GPU 0 100.0% of 0.0% known\n");
}

#[test]
fn a_stream_that_hip_has_not_reported_is_not_stalled_while_launches_go_on() {
    let mut rank = Rank::new(0, 3 * SECOND);
    rank.process.source = Source::Hip;
    rank.open(Kind::Kernel, "gemm", 0);
    assert_eq!(rank.json()["verdict"], "stalled");
    rank.add(Kind::Hip, "hipLaunchKernel", 3 * SECOND - 10, 3 * SECOND - 5);
    assert_eq!(rank.json()["verdict"], "unknown");
}

#[test]
fn open_ranges_never_push_the_stuck_kernel_out() {
    let mut rank = idle(0, 2 * SECOND);
    for depth in 0..30 {
        rank.open(Kind::Marker, &format!("level {depth}"), depth);
    }
    rank.open(Kind::Kernel, "stuck", 90);
    rank.open(Kind::Hip, "hipDeviceSynchronize", 95);
    let shown = text(&report(&[rank]));
    let rows: Vec<_> = shown.lines().skip_while(|line| !line.ends_with("NOT ENDED")).skip(1).take(3).collect();
    let expected = ["kernel stuck", "hip hipDeviceSynchronize", "marker level 29"];
    assert!(rows.len() == 3 && rows.iter().zip(expected).all(|(row, end)| row.ends_with(end)), "{shown}");
}

#[test]
fn a_killed_process_is_shown_with_its_signal_and_what_was_running() {
    let mut ranks = [idle(0, 500), idle(1, 100)];
    ranks[1].open(Kind::Kernel, "scatter", 100);
    ranks[1].end.exit = Some(Exit::Signal(6));
    assert_eq!(first_line(&ranks), "Killed: rank 1 (PID 101) died of SIGABRT while in kernel scatter");
    assert_eq!(each(&report(&ranks), "signal_name"), json!([null, "SIGABRT"]));
    assert_eq!(each(&report(&ranks), "verdict"), json!(["unknown", "unknown"]));
}

#[test]
fn a_job_that_had_already_hung_gets_a_word_on_what_to_do() {
    for (length, start, verdict) in
        [(5 * SECOND, "No progress for 5.00 s: ", "stalled"), (5 * MILLISECOND, "No verdict: ", "unknown")]
    {
        let ranks = [Rank::new(0, length), Rank::new(1, length)];
        let line = first_line(&ranks);
        assert!(line.starts_with(start) && line.contains("`rocinject dump`"), "{line}");
        assert_eq!(each(&report(&ranks), "verdict"), json!([verdict, verdict]));
    }
}

#[test]
fn a_helper_that_never_uses_the_gpu_is_no_odd_one() {
    let mut ranks = [in_collective(0, "ncclAllReduce"), in_collective(1, "ncclAllReduce"), Rank::new(2, 2 * SECOND)];
    ranks[2].process.rank = None;
    assert_eq!(each(&report(&ranks), "straggler"), json!([false, false, false]));
    assert_eq!(each(&report(&ranks), "verdict"), json!(["stalled", "stalled", "unknown"]));
}

#[test]
fn a_stall_grows_over_the_windows_of_top() {
    let (mut rank, mut totals) = (idle(0, 600 * MILLISECOND), Totals::new(&Settings::default()));
    rank.open(Kind::Kernel, "stuck", 100);
    rank.begin(&mut totals);
    assert!(!analyze(vec![rank.finish(&mut totals)]).verdict.is_stalled());
    rank.items.clear();
    rank.end.window = Window { start: rank.end.window.end, end: unix(100 + 1200 * MILLISECOND) };
    let second = analyze(vec![rank.finish(&mut totals)]);
    assert_has(&text(&second), "No progress for 1.20 s: rank 0 (PID 100) is in kernel stuck\n");
    assert_eq!(columns(&each(&second, "gpus")[0], &["idle_ns", "unknown_ns"]), json!([[0, 600_000_000]]));
}
