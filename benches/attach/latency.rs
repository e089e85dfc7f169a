//! The wall time of a whole command that attaches a no-op tool and detaches.

use std::fs;
use std::time::Instant;

use crate::attachers::{Attacher, Target};
use crate::measure::{self, interleaved};
use crate::report::{Goal, judge, median};
use crate::support::rocinject;

pub fn small_target() {
    let (ours, others): (Vec<_>, Vec<_>) = Attacher::all().into_iter().partition(|attacher| attacher.is_ours());
    let attachers = [&ours[..1], &others].concat();
    for (when, samples) in first_and_again(21, &attachers) {
        println!("Attach and detach, {when}");
        compare(&attachers, &samples);
    }
    // Among the others, one build would always follow gdb and the other its twin, which is worth a tenth.
    if let [build, baseline] = ours[..] {
        for ((when, samples), limit) in first_and_again(201, &ours).into_iter().zip([1.5, 1.25]) {
            println!("The two builds alone, {when}");
            let ratio = median(build.name(), &samples[0], "ms") / median(baseline.name(), &samples[1], "ms");
            judge("over the baseline", ratio, "x", Goal::AtMost(limit));
        }
    }

    println!("What any command costs here");
    let floor: Vec<_> = (0..15).map(|_| measure::run(&mut rocinject(&["--version"])).milliseconds).collect();
    median("rocinject --version", &floor, "ms");
}

fn first_and_again(rounds: usize, attachers: &[Attacher]) -> [(&'static str, Vec<Vec<f64>>); 2] {
    let first = interleaved(rounds, attachers, |&attacher| Target::with(&[]).time(attacher));
    // Each has a process of its own, in which no other has left anything.
    let mut targets: Vec<_> = attachers.iter().map(|&attacher| (attacher, Target::with(&[]))).collect();
    let mut again =
        |&wanted: &Attacher| targets.iter_mut().find(|(attacher, _)| *attacher == wanted).unwrap().1.time(wanted);
    interleaved(1, attachers, &mut again);
    [("first time in a fresh process", first), ("again in one process", interleaved(rounds, attachers, again))]
}

fn compare(attachers: &[Attacher], samples: &[Vec<f64>]) {
    let ours = median(attachers[0].name(), &samples[0], "ms");
    for (attacher, samples) in attachers.iter().zip(samples).skip(1) {
        let goal = match attacher {
            Attacher::Amd => Goal::AtLeast(20.0),
            Attacher::Pyinjector => Goal::AtLeast(25.0),
            _ => Goal::None,
        };
        judge("over rocinject", median(attacher.name(), samples, "ms") / ours, "x", goal);
    }
}

#[derive(Clone, Copy)]
struct Size {
    threads: usize,
    mappings: usize,
    rounds: usize,
}

pub fn large_targets() {
    // Each thread has two mappings of its own, and the libraries need some.
    let limit: usize = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
    let most = limit.saturating_sub(21_000).min(300_000);
    if most < 300_000 {
        println!("vm.max_map_count is {limit}, so only the first step is tenfold in mappings; 321000 allows both");
    }
    let sizes = [
        Size { threads: 100, mappings: 3_000, rounds: 7 },
        Size { threads: 1_000, mappings: 30_000, rounds: 7 },
        Size { threads: 10_000, mappings: most, rounds: 3 },
    ];
    for is_helper_first in [false, true] {
        let mut smaller: Option<[f64; 2]> = None;
        for size in sizes {
            let Size { threads, mappings, .. } = size;
            let order = if is_helper_first { "first" } else { "last" };
            println!("{threads} threads and {mappings} mappings, helper thread created {order}");
            let times = large_target(size, is_helper_first);
            if let Some(smaller) = smaller.replace(times) {
                judge("first time, over the size before", times[0] / smaller[0], "x", Goal::AtMost(10.0));
                judge("again, over the size before", times[1] / smaller[1], "x", Goal::AtMost(10.0));
            }
        }
    }
}

/// rocinject's median the first time, and again.
fn large_target(size: Size, is_helper_first: bool) -> [f64; 2] {
    let (threads, mappings) = (size.threads.to_string(), size.mappings.to_string());
    let early: &[&str] = if is_helper_first { &["--late", "--start"] } else { &[] };
    let options = [early, &["--threads", &threads, "--mappings", &mappings]].concat();
    let is_headline = size.threads == 1_000;

    // `None` is the scan. A first look into a process's `/proc` is slower, so each first time has its own process.
    let mut contenders = vec![None, Some(Attacher::Rocinject)];
    let time = |target: &mut Target, contender: Option<Attacher>| match contender {
        Some(attacher) => target.time(attacher),
        None => naive_scan(target.host.pid(), size),
    };
    let first = interleaved(size.rounds, &contenders, |&contender| time(&mut Target::with(&options), contender));
    if is_headline {
        contenders.extend(Attacher::for_rocm().into_iter().filter(|&attacher| attacher == Attacher::Amd).map(Some));
    }
    let mut target = Target::with(&options);
    time(&mut target, None);
    time(&mut target, Some(Attacher::Rocinject));
    let again = interleaved(size.rounds, &contenders, |&contender| time(&mut target, contender));

    [("first time", first), ("again", again)].map(|(when, samples)| {
        let scan = median(&format!("naive scan, {when}"), &samples[0], "ms");
        let medians = contenders.iter().flatten().zip(&samples[1..]).map(|(&attacher, samples)| {
            let time = median(&format!("{}, {when}", attacher.name()), samples, "ms");
            let has_goal = is_headline && attacher == Attacher::Rocinject;
            judge("over the scan", time / scan, "x", if has_goal { Goal::Under(1.0) } else { Goal::None });
            time
        });
        medians.collect::<Vec<_>>()[0]
    })
}

/// Reads `maps` and every `comm` once. It runs in this process, so unlike the commands it pays for no spawn.
fn naive_scan(pid: u32, size: Size) -> f64 {
    let start = Instant::now();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let has_library = maps.contains("librocprofiler-register.so");
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let names: Vec<_> = tasks.map(|task| fs::read(task.unwrap().path().join("comm")).unwrap()).collect();
    let has_helper = names.iter().any(|name| name == b"rocp-bg-attach\n");
    let milliseconds = measure::since(start);
    assert!(has_library && has_helper && names.len() > size.threads && maps.lines().count() > size.mappings);
    milliseconds
}
