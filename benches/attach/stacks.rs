//! `dump` against py-spy, and what sampling stacks costs the job and us.

use std::fs;
use std::time::Duration;

use crate::measure::{self, interleaved};
use crate::report::{Goal, judge, median};
use crate::support::{Launch, Process, Rocm, command, has, rocinject, state, wait_until};

const PY_SPY: &str = "/var/cache/rocinject/python/bin/py-spy";
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stacks");
/// Before 3.11 each frame is an object of its own, which costs most to read.
const VERSIONS: [&str; 2] = ["3.10", "3.13"];

fn python(version: &str) -> String {
    format!("/var/cache/rocinject/cpython/{version}/bin/python")
}

pub fn dump() {
    if !has(&[PY_SPY, &python("3.12")]) {
        return;
    }
    let start = || command(python("3.12")).arg(format!("{FIXTURES}/compiled.py")).start();
    let mut targets: Vec<Process> = (0..64).map(|_| start()).collect();
    for target in &mut targets {
        target.expect("in first");
        wait_until("it waits for input", || state(target.pid()) == 'S');
    }
    let pids: Vec<_> = targets.iter().map(|target| target.pid().to_string()).collect();
    println!("Python 3.12, blocked in a read");
    let samples = interleaved(15, &[false, true], |&is_ours| {
        let mut dump = if is_ours { rocinject(&["dump", "-v"]) } else { command(PY_SPY) };
        let run = measure::run(dump.args(if is_ours { &[][..] } else { &["dump", "--native"] }).args(["-p", &pids[0]]));
        assert!(run.output.contains("first (<string>:1)") && run.output.contains("read ("), "{}", run.output);
        run.milliseconds
    });
    let theirs = median("py-spy dump --native", &samples[0], "ms");
    judge("faster than py-spy", theirs / median("rocinject dump", &samples[1], "ms"), "x", Goal::AtLeast(10.0));

    let young = |_| {
        let mut target = start();
        target.expect("in first");
        measure::run(&mut rocinject(&["dump", "-p", &target.pid().to_string()])).milliseconds
    };
    let took = median("rocinject dump of a process that is new", &(0..5).map(young).collect::<Vec<_>>(), "ms");
    judge("faster than py-spy, on that", theirs / took, "x", Goal::AtLeast(10.0));

    let all = |_| {
        let run = measure::run(&mut rocinject(&["dump", "-v", "-p", &pids.join(",")]));
        assert_eq!(run.output.matches("first (<string>:1)").count(), pids.len());
        run.milliseconds
    };
    let took = median("rocinject dump of 64", &(0..5).map(all).collect::<Vec<_>>(), "ms");
    judge("64 processes", took, "ms", Goal::Under(1000.0));
}

pub fn sampling() {
    for version in VERSIONS.into_iter().filter(|version| has(&[&python(version)])) {
        println!("Python {version}, computing 50 to 60 frames deep between launches");
        let mut job = busy(version, "2000");
        judge("cost to the job", slowdown(&mut job), "%", Goal::Under(1.0));
        let shares = interleaved(5, &["--stacks=no", "--stacks=yes"], |stacks| our_share(&mut job, stacks));
        let without = median("our CPU, with --stacks=no", &shares[0], "%");
        judge("cost to us, of a core", median("our CPU, sampling", &shares[1], "%") - without, "%", Goal::Under(2.0));
    }
    if has(&[&python(VERSIONS[0])]) {
        println!("The same with little between the launches, so that the buffers of the analysis fill within seconds");
        let job = busy(VERSIONS[0], "1");
        let pid = job.pid().to_string();
        let peak =
            |length| measure::peak_memory(&mut rocinject(&["record", "-p", &pid, "-d", length, "-o", "/dev/null"]));
        let (short, long) = (peak("15s"), peak("45s"));
        judge("peak memory in a 15 s window", short, "MiB", Goal::None);
        judge("growth from that to a 45 s window", long - short, "MiB", Goal::Under(1.0));
    }
}

fn busy(version: &str, size: &str) -> Process {
    let mut job = command(python(version));
    job.args([&format!("{FIXTURES}/busy.py"), size]).env("LD_LIBRARY_PATH", Rocm::current().path("lib"));
    let mut job = job.start();
    job.expect("ready");
    job
}

fn recorder(job: &Process, stacks: &str) -> Process {
    let recorder = rocinject(&["record", "-p", &job.pid().to_string(), stacks, "-o", "/dev/null"]).start();
    recorder.expect_stderr("recording 1 process");
    recorder
}

fn end(mut recorder: Process, stacks: &str) {
    recorder.signal(libc::SIGINT);
    let has_samples = recorder.wait().succeeds().stdout.contains("(busy.py:");
    assert_eq!(has_samples, stacks == "--stacks=yes");
}

/// The job's mean step over that time, in microseconds.
fn step(job: &mut Process, length: Duration) -> f64 {
    job.send(&length.as_secs_f64().to_string());
    job.expect("step").value()
}

/// How much longer a step takes, in percent, while rocinject runs than while it is stopped. That includes reading the
/// ring. The machine's speed drifts far more than this, so only neighbouring moments are compared.
fn slowdown(job: &mut Process) -> f64 {
    let mut recorder = recorder(job, "--stacks=yes");
    let steps = interleaved(400, &[libc::SIGSTOP, libc::SIGCONT], |&signal| {
        recorder.signal(signal);
        step(job, Duration::from_millis(30))
    });
    recorder.signal(libc::SIGCONT);
    end(recorder, "--stacks=yes");
    let ratios: Vec<_> = steps[0].iter().zip(&steps[1]).map(|(stopped, running)| running / stopped).collect();
    100.0 * (median("a step, over one with rocinject stopped", &ratios, "x") - 1.0)
}

/// Our share of a core within one recording, in percent.
fn our_share(job: &mut Process, stacks: &str) -> f64 {
    const LENGTH: Duration = Duration::from_secs(3);
    let recorder = recorder(job, stacks);
    let run_time = || -> f64 {
        let figures = fs::read_to_string(format!("/proc/{}/schedstat", recorder.pid())).unwrap();
        figures.split(' ').next().unwrap().parse().unwrap()
    };
    let before = run_time();
    step(job, LENGTH);
    let share = 100.0 * (run_time() - before) / LENGTH.as_nanos() as f64;
    end(recorder, stacks);
    share
}
