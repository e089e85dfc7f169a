//! Each rule for naming a rank, on both sides of its threshold.

use rocinject_profile::model::{Detail, Source, Warning};
use rocinject_profile::totals::Settings;
use rocinject_report::analysis::{Cause, Doubt, Report, Verdict};
use serde_json::json;

use crate::recording::{RCCL, Rank, assert_has, each, report, report_with, text, unix};

/// One step of a rank: kernels with their times. A part with no name is idle time.
type Step<'a> = &'a [(&'a str, u64)];

fn rank(number: usize, steps: u64, step: Step) -> Rank {
    let mut rank = Rank::new(number as u32, steps * step.iter().map(|(_, time)| time).sum::<u64>());
    let mut now = 0;
    for &(name, time) in (0..steps).flat_map(|_| step) {
        if !name.is_empty() {
            rank.kernel(name, now, now + time).detail = if name == "(graph)" { Detail::Graph } else { Detail::None };
        }
        now += time;
    }
    rank
}

/// Rank 1 has the odd step, and the rest the usual one.
fn job(count: usize, odd: Step, usual: Step) -> Vec<Rank> {
    (0..count).map(|number| rank(number, 50, if number == 1 { odd } else { usual })).collect()
}

fn outcome(report: &Report) -> String {
    match &report.verdict {
        Verdict::Straggler(found) => {
            let cause = match &found.cause {
                Cause::Everything { .. } => "everything",
                Cause::Kernel { name, .. } => name.as_str(),
                Cause::Work { .. } => "work",
                Cause::Host { .. } => "host",
            };
            format!("{}: {cause}", found.process)
        }
        Verdict::Withheld(Doubt::MayBeCollective(name)) => format!("maybe {}", name.as_str()),
        Verdict::Withheld(doubt) => format!("{doubt:?}"),
        Verdict::Even(_) => "even".into(),
        other => format!("{other:?}"),
    }
}

#[test]
fn each_threshold_has_a_case_on_either_side() {
    let plain: Step = &[("a", 100), ("b", 900)];
    let cases: &[(usize, Step, Step, &str)] = &[
        (4, plain, plain, "even"),
        // Every kernel, by 7%.
        (2, &[("a", 110), ("b", 990)], plain, "1: everything"),
        (8, &[("a", 108), ("b", 972)], plain, "1: everything"),
        (8, &[("a", 104), ("b", 936)], plain, "even"),
        (3, &[("a", 110)], &[("a", 100)], "1: everything"),
        (2, &[("a", 110)], &[("a", 100)], "Unclear"),
        (2, &[("a", 110), (RCCL, 200)], &[("a", 100), (RCCL, 210)], "1: work"),
        (2, &[("a", 106), (RCCL, 200)], &[("a", 100), (RCCL, 206)], "Unclear"),
        // One kernel, by 20% of its own time and 5% of all.
        (4, &[("a", 160), ("b", 900)], plain, "1: a"),
        (4, &[("a", 150), ("b", 900)], plain, "even"),
        (4, &[("a", 100), ("b", 1090)], plain, "1: b"),
        (4, &[("a", 100), ("b", 1070)], plain, "Unclear"),
        // Of two ranks, only a known collective shows which waits.
        (2, &[("a", 300), ("b", 900)], plain, "maybe a"),
        (2, &[("a", 300), ("b", 900), (RCCL, 50)], &[("a", 100), ("b", 900), (RCCL, 250)], "1: a"),
        (2, &[("a", 160), ("b", 900), (RCCL, 50)], &[("a", 100), ("b", 900), (RCCL, 110)], "1: a"),
        // The others wait for 7% of the time, and 5% is too much to call even.
        (4, &[("", 80), ("b", 870), (RCCL, 50)], &[("b", 870), (RCCL, 130)], "1: host"),
        (4, &[("", 60), ("b", 890), (RCCL, 50)], &[("b", 890), (RCCL, 110)], "Unclear"),
        (4, &[("", 40), ("b", 910), (RCCL, 50)], &[("b", 910), (RCCL, 90)], "even"),
        (4, &[("b", 500), ("extra", 200), (RCCL, 50)], &[("b", 500), (RCCL, 250)], "1: work"),
        // A collective that we do not know.
        (2, &[("", 300), ("b", 500), ("swap", 50)], &[("b", 500), ("swap", 350)], "maybe swap"),
        (4, &[("", 300), ("b", 500), ("swap", 50)], &[("b", 500), ("swap", 350)], "maybe swap"),
        (4, &[("b", 200), ("swap", 350)], &[("b", 500), ("swap", 50)], "maybe b"),
        // Kernels that run beside a spinning collective are slow on the rank that waits.
        (2, &[("", 300), ("a", 100), ("b", 400), (RCCL, 50)], &[("a", 115), ("b", 460), (RCCL, 275)], "1: host"),
        (2, &[("", 300), ("(graph)", 500)], &[("(graph)", 800)], "Graphs"),
        (4, &[("(graph)", 800)], &[("(graph)", 800)], "Graphs"),
        (2, &[("a", 100)], &[("b", 100)], "NothingInCommon"),
        (
            2,
            &[("b", 900), (RCCL, 100)],
            &[("b", 900), (RCCL, 500), (RCCL, 500), (RCCL, 500), (RCCL, 500)],
            "DifferentCollectives",
        ),
        (2, &[("", 1)], &[("", 1)], "NoKernels"),
        (1, plain, plain, "Alone"),
    ];
    for &(count, odd, usual, expected) in cases {
        assert_eq!(outcome(&report(&job(count, odd, usual))), expected, "{count} ranks, {odd:?} among {usual:?}");
    }
}

#[test]
fn a_users_pattern_turns_no_verdict_into_the_right_rank() {
    let ranks = job(2, &[("", 300), ("b", 500), ("swap", 50)], &[("b", 500), ("swap", 350)]);
    let withheld = report(&ranks);
    assert_eq!(each(&withheld, "verdict"), json!(["unknown", "unknown"]));
    assert_eq!(each(&withheld, "slow_kernels"), json!([[], []]));
    assert!(text(&withheld).starts_with("No verdict: the ranks differ in swap, "));

    let named = report_with(&ranks, &Settings { collectives: vec!["SW*P".into()], ..Settings::default() });
    assert_eq!(each(&named, "verdict"), json!(["ok", "straggler"]));
    assert_eq!(each(&named, "collective_ns"), json!([17_500_000, 2_500_000]));
    assert!(
        text(&named).starts_with("Straggler: rank 1 (PID 101) spent 2.50 ms in collectives and most ranks 17.5 ms")
    );
}

#[test]
fn the_partner_that_waits_for_a_slow_host_is_not_blamed_for_coming_late_with_it() {
    let mut ranks =
        job(8, &[("", 300), ("b", 500), ("swap", 50), (RCCL, 50)], &[("b", 500), ("swap", 50), (RCCL, 350)]);
    ranks[0] = rank(0, 50, &[("b", 500), ("swap", 350), (RCCL, 50)]);
    assert_eq!(outcome(&report(&ranks)), "maybe swap");

    // The first collective runs beside the compute, so that its waits add up to more than the last one saves.
    let mut ranks =
        job(8, &[("", 300), ("b", 500), ("swap", 50), ("sum", 50)], &[("b", 500), ("swap", 50), ("sum", 350)]);
    ranks[0] = rank(0, 50, &[("b", 500), ("", 350), ("sum", 50)]);
    for start in (0..50).map(|step| step * 900) {
        ranks[0].kernel("swap", start, start + 1400 + start % 7 * 50);
    }
    assert_eq!(outcome(&report(&ranks)), "maybe sum");
}

#[test]
fn one_wait_names_a_rank_only_if_it_takes_a_quarter_of_the_window() {
    for (wait, expected) in [(300, "1: host"), (200, "Unclear")] {
        let usual: Step = &[("b", 950 - wait), (RCCL, 50 + wait)];
        let ranks = [rank(0, 1, usual), rank(1, 1, &[("b", 950 - wait), ("", wait), (RCCL, 50)])];
        assert_eq!(outcome(&report(&ranks)), expected);
    }
}

#[test]
fn the_sentence_and_the_fields_give_the_figures() {
    let slow = report(&job(4, &[("a", 115), ("b", 1035)], &[("a", 100), ("b", 900)]));
    assert_has(
        &text(&slow),
        "Straggler: rank 1 (PID 101) takes 15.0% longer in nearly every kernel, and lost 7.50 ms.",
    );

    let slow = report(&job(3, &[("a", 90), ("b", 10)], &[("a", 30), ("b", 10)]));
    assert_has(&text(&slow), "Straggler: rank 1 (PID 101) lost 3.00 ms, 60.0% of its compute time, most of it in a\n");
    assert_eq!(each(&slow, "straggler"), json!([false, true, false]));
    assert_eq!(each(&slow, "slow_kernels"), json!([[], [{"name": "a", "mean_ns": 90_000, "median_ns": 30_000}], []]));
}

#[test]
fn what_was_not_timed_alike_is_not_compared() {
    let mut ranks = job(4, &[("a", 400), ("b", 400)], &[("a", 100), ("b", 100)]);
    ranks[1].process.source = Source::HipEvents;
    assert_eq!(each(&report(&ranks), "verdict"), json!(["ok", "unknown", "ok", "ok"]));

    for (warning, expected) in [(Warning::GraphsUntimed, "Graphs"), (Warning::TraceCutShort, "CutShort")] {
        ranks[0].end.warnings = vec![warning];
        assert_eq!(outcome(&report(&ranks)), expected);
    }
}

#[test]
fn a_process_with_no_rank_of_its_own_goes_by_its_title() {
    for inherited in [None, Some(0)] {
        let mut ranks = job(3, &[("a", 300), ("b", 300)], &[("a", 100), ("b", 100)]);
        for (number, rank) in ranks.iter_mut().enumerate() {
            (rank.process.rank, rank.process.title) = (inherited, format!("ray::Stage{number}\x1b"));
        }
        assert_has(&text(&report(&ranks)), r"Straggler: ray::Stage1\x1b (PID 101) takes");
        ranks.iter_mut().for_each(|rank| rank.process.title = "ray::Worker".into());
        assert_has(&text(&report(&ranks)), "Straggler: PID 101 takes");
    }
}

#[test]
fn a_rank_whose_host_alone_is_early_is_not_blamed_for_waiting_in_an_unknown_collective() {
    let job = |others_idle: u64| {
        let rank = |number: u32| {
            let (mut rank, mut now) = (Rank::new(number, 0), 0);
            for step in 0..50 {
                let wait = 200 + 40 * (step % 5);
                let (idle, time) = if number == 1 { (10, 100 + wait) } else { (10 + others_idle * wait, 100) };
                rank.kernel("gemm", now + idle, now + idle + 500);
                rank.kernel("acme_sum", now + idle + 500, now + idle + 500 + time);
                now += idle + 500 + time;
            }
            rank.end.window.end = unix(now);
            rank
        };
        outcome(&report(&[0, 1, 2, 3].map(rank)))
    };
    assert_eq!([job(1), job(0)], ["maybe acme_sum", "1: acme_sum"]);
}
