//! Reading a saved trace, beside HolisticTraceAnalysis, and writing one with gzip.

#[allow(dead_code)]
#[path = "../../tests/suite/report/training.rs"]
mod training;

use std::fs;

use serde_json::Value;
use training::{EVENTS_PER_STEP, Training};

use crate::measure;
use crate::report::{Goal, judge, median};
use crate::support::{Host, Launch, Rocm, TempDir, command, rocinject};

const HTA: &str = "/var/cache/rocinject/hta/bin/python";

/// Half of the events are kernels, each with the two ends of an arrow beside it. Returns how many there are.
fn write(path: &str, events: u64) -> u64 {
    let steps = events.div_ceil(EVENTS_PER_STEP);
    Training { steps, has_samples: false, ..Training::USUAL }.write(path);
    steps * EVENTS_PER_STEP
}

/// In milliseconds.
fn time_report(label: &str, path: &str, events: u64, rounds: usize) -> f64 {
    let sample = |_| {
        let run = measure::run(&mut rocinject(&["report", path]));
        assert!(run.output.contains(&format!(" {events} ")), "{}", run.output);
        run.milliseconds
    };
    median(label, &(0..rounds).map(sample).collect::<Vec<_>>(), "ms")
}

pub fn read() {
    let directory = TempDir::private();
    let path = directory.path("trace.json");
    let rates = [1, 10].map(|millions| {
        let events = write(&path, millions * 1_000_000);
        let label = format!("{millions} million events, {} MiB", fs::metadata(&path).unwrap().len() >> 20);
        let rate = events as f64 / time_report(&label, &path, events, 3) / 1e3;
        judge("million events a second", rate, "", Goal::AtLeast(2.0));
        judge("peak memory", measure::peak_memory(&mut rocinject(&["report", &path])), "MiB", Goal::Under(64.0));
        if millions == 1 {
            command("gzip").args(["-1", &path]).run().succeeds();
            time_report("the same, gzipped", &format!("{path}.gz"), events, 3);
        }
        rate
    });
    judge("time for each of 10 million", rates[0] / rates[1], "x", Goal::AtMost(1.25));
}

/// HolisticTraceAnalysis's time leaves out the start of Python and its imports. Ours is the whole command's.
pub fn beside_hta() {
    if !fs::exists(HTA).unwrap() {
        return println!("  HolisticTraceAnalysis is not installed; .ci/install does that");
    }
    let directory = TempDir::private();
    let (path, export) = (directory.path("trace.json"), directory.path("kineto"));
    let events = write(&path, 200_000);
    rocinject(&["report", &path, "--kineto", &export]).run().succeeds();
    let ours = time_report("rocinject report, 200,000 events", &path, events, 9);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/report/breakdown.py");
    let output = measure::run(command(HTA).args([script, &export])).output;
    let result: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
    let theirs =
        median("HolisticTraceAnalysis, load and breakdown", &[result["seconds"].as_f64().unwrap() * 1e3], "ms");
    judge("times as fast", theirs / ours, "x", Goal::AtLeast(100.0));
}

/// The stand-in's rounds have kernels, copies, calls and ranges. They wait in a ring, so that only the reader is timed.
pub fn gzip() {
    let mut job = Host::start(&mut command(Rocm::current().path("bin/job")));
    let pid = job.id();
    rocinject(&["record", "--keep", "--ring-size", "128M", "-p", &pid]).run().succeeds();
    job.ask("work 80000");
    for (name, goal) in [("trace.json", Goal::None), ("trace.json.gz", Goal::AtLeast(1.0))] {
        let samples = [(); 3].map(|()| {
            let directory = TempDir::private();
            let run = measure::run(
                rocinject(&["record", "--last", "--json", "-p", &pid, "-o", name]).current_dir(&directory),
            );
            let object =
                run.output.lines().find_map(|line| serde_json::from_str::<Value>(line).ok().filter(Value::is_object));
            object.unwrap()["events"].as_f64().unwrap() / run.milliseconds / 1e3
        });
        judge("million events a second", median(&format!("from a full ring to {name}"), &samples, "M/s"), "", goal);
    }
}
