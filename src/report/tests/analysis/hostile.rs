//! Items come from a target or a file, and summaries from a node. None may cause a panic or reach a terminal raw.

use rocinject_profile::model::{Detail, Exit, Item, Kind, LossKind, Source, Window, is_plain};
use rocinject_profile::totals::{Settings, Summary, Totals};
use rocinject_report::analysis::{Report, analyze};
use rocinject_report::format::tables::{Layout, render};
use serde_json::Value;

use crate::random::Random;
use crate::recording::{RCCL, Rank, json};

const NAMES: [&str; 9] = ["", "a", "b", RCCL, "ncclSend", "step 1", "step 22", "\x1b[2J\u{202e}", "層0x層N"];

fn number(random: &mut Random) -> u64 {
    let any = random.next();
    random.pick(&[0, 1, 2, any % 1000, any % 5_000_000_000, any, u64::MAX - 1, u64::MAX])
}

fn rank(random: &mut Random, id: u32, events: usize) -> Rank {
    let mut rank = Rank::new(id, 0);
    rank.process.rank = random.chance(0.7).then(|| number(random));
    rank.process.title = random.pick(&NAMES).into();
    rank.process.host = random.pick(&NAMES).into();
    rank.process.is_remote = random.chance(0.5);
    rank.process.is_from_start = random.chance(0.5);
    rank.process.source = random.pick(&[Source::Hip, Source::Sdk]);
    rank.end.window = Window { start: number(random), end: number(random) };
    rank.end.exit = random.chance(0.1).then(|| Exit::Signal(number(random) as i32));
    for _ in 0..events {
        let kind = random.pick(&[Kind::Kernel, Kind::Kernel, Kind::Copy, Kind::Marker, Kind::Hip, Kind::Rccl]);
        let name = random.pick(&NAMES);
        let span = if random.below(events) < 2 { rank.open(kind, name, 0) } else { rank.add(kind, name, 0, 0) };
        [span.start, span.end, span.launched] = [(); 3].map(|()| number(random));
        (span.thread, span.queue, span.gpu) =
            (random.below(2) as u32, random.below(2) as u32, random.pick(&[0, u16::MAX]));
        span.detail = random.pick(&[Detail::None, Detail::Graph, Detail::Bytes(u64::MAX)]);
        if random.chance(0.1) {
            rank.sample(0, &[(name, name, 0)]);
            let Some(Item::Sample(sample)) = rank.items.last_mut() else { unreachable!() };
            sample.time = number(random);
        }
    }
    if random.chance(0.2) {
        rank.lose(random.pick(&LossKind::ALL), number(random));
    }
    rank
}

fn summaries(random: &mut Random, events: usize) -> Vec<Summary> {
    let mut totals = Totals::new(&Settings { by_grid: random.chance(0.5), ..Settings::default() });
    // They make the buffers small.
    (100..200).for_each(|id| Rank::new(id, 0).begin(&mut totals));
    let summary = |id| {
        let first = rank(random, id, events);
        first.begin(&mut totals);
        first.finish(&mut totals);
        rank(random, id, events).finish(&mut totals)
    };
    (0..4).map(summary).collect()
}

fn show(report: &Report, random: &mut Random) {
    let layout = Layout { rows: random.below(5), width: Some(random.below(100)), height: Some(random.below(40)) };
    for line in [render(report, &layout), render(report, &Layout::default())].concat() {
        assert!(line.chars().all(is_plain), "{line:?}");
    }
    assert_eq!(json(report).len(), report.processes.len());
}

#[test]
fn any_items_give_a_report_whose_gpu_times_fit_the_window() {
    for seed in 0..300 {
        let mut random = Random(seed);
        let events = if seed < 2 { 12_000 } else { random.below(30) };
        let report = analyze(summaries(&mut random, events));
        for summary in report.summaries() {
            assert!(summary.gpus.iter().all(|gpu| gpu.idle <= summary.window.length()), "seed {seed}");
        }
        show(&report, &mut random);
    }
}

/// Changes some numbers, and empties some lists.
fn damage(value: &mut Value, random: &mut Random) {
    match value {
        Value::Array(items) if items.iter().all(Value::is_object) && random.chance(0.02) => items.clear(),
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, random)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match key.as_str() {
                    "process" | "gpu" | "thread" | "queue" | "exit" => {}
                    "bits" | "low" | "high" | "count" if random.chance(0.2) => *field = (number(random) as u32).into(),
                    "bits" | "low" | "high" | "count" => {}
                    _ => damage(field, random),
                }
            }
        }
        Value::Number(_) if random.chance(0.2) => *value = number(random).into(),
        Value::Bool(flag) => *flag ^= random.chance(0.2),
        _ => {}
    }
}

#[test]
fn any_summaries_give_a_report() {
    for seed in 0..300 {
        let mut random = Random(seed);
        let mut value: Value =
            serde_json::from_str(&serde_json::to_string(&summaries(&mut random, 20)).unwrap()).unwrap();
        replace_huge(&mut value);
        damage(&mut value, &mut random);
        show(&analyze(serde_json::from_value(value).unwrap()), &mut random);
    }
}

/// A `Value` holds what exceeds 64 bits as a float.
fn replace_huge(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(replace_huge),
        Value::Object(fields) => fields.values_mut().for_each(replace_huge),
        Value::Number(number) if number.is_f64() => *value = u64::MAX.into(),
        _ => {}
    }
}
