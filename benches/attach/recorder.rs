//! How fast the recorder's ring is read.

use std::process::Command;
use std::time::Instant;

use serde_json::Value;

use crate::measure;
use crate::report::{Goal, judge, median};
use crate::support::{Host, Launch, Process, Rocm, TempDir, binary, command, rocinject};

const MILLION: u64 = 1_000_000;

/// `words` as a command, with the recorder dormant in it.
fn launched(words: &[String]) -> Command {
    let mut launch = command(binary());
    launch.arg("launch").args(words).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    launch
}

fn standin() -> [String; 1] {
    [Rocm::current().path("bin/job")]
}

fn recorder(pid: &str, trace: &str) -> Process {
    let recorder = rocinject(&["record", "--json", "--attach-children=0", "-p", pid, "-o", trace]).start();
    recorder.expect_stderr("rocinject: recording ");
    recorder
}

fn stop(mut recorder: Process) -> Value {
    recorder.signal(libc::SIGINT);
    recorder.wait().succeeds().json().remove(0)
}

pub fn rate() {
    for millions in [1, 2, 4] {
        let (directory, mut job) = (TempDir::private(), Host::start(&mut launched(&standin())));
        let recorder = recorder(&job.id(), &directory.path("trace.json"));
        job.ask(&format!("calls {} 1 {}", 10 * MILLION, millions * MILLION));
        let seconds = job.expect("called").field::<f64>("wall_ns") / 1e9;
        let began = Instant::now();
        let report = stop(recorder);
        println!("  10 million events in {seconds:.2} s, to a trace file");
        judge("dropped", report["dropped"].as_f64().unwrap(), "", Goal::AtMost(0.0));
        judge("from Ctrl-C to file and table", measure::since(began), "ms", Goal::Under(1000.0));
    }
}

/// Each range has a name of its own, which must be fetched from the job.
pub fn ranges() {
    let mut job = Host::start(&mut command(&standin()[0]));
    let pid = job.id();
    rocinject(&["record", "--keep", "--marker-trace", "-p", &pid]).run().succeeds();
    job.ask("steps 300000");
    let samples = [(); 3].map(|()| measure::run(&mut rocinject(&["record", "--last", "-p", &pid, "-o", "/dev/null"])));
    let took = median("--last after 300,000 distinct ranges", &samples.map(|run| run.milliseconds), "ms");
    judge("--last", took, "ms", Goal::Under(1000.0));
}

/// The worst case: every event is still in the ring when the window ends.
pub fn finish() {
    let per_million = [(1, "64M"), (10, "1G")].map(|(millions, ring)| {
        let mut job = Host::start(&mut launched(&standin()));
        let pid = job.id();
        rocinject(&["record", "--keep", "--ring-size", ring, "-p", &pid]).run().succeeds();
        job.ask(&format!("calls {}", millions * MILLION));
        let last = |trace: &str| rocinject(&["record", "--last", "-p", &pid, "-o", trace]);
        judge("our peak memory", measure::peak_memory(&mut last("/dev/null")), "MiB", Goal::None);
        // The second leaves out the kernel's time in filling its page cache.
        ["trace.json", "/dev/null"].map(|trace| {
            let samples = [(); 3].map(|()| {
                let directory = TempDir::private();
                let run = measure::run(last(trace).current_dir(&directory));
                assert!(run.output.contains(&format!(" {}        0 ", millions * MILLION)), "{}", run.output);
                run.milliseconds
            });
            median(&format!("{millions} million events to {trace}"), &samples, "ms") / millions as f64
        })
    });
    judge("1 million events, to a file", per_million[0][0], "ms", Goal::Under(1000.0));
    for (index, place) in ["a file", "/dev/null"].into_iter().enumerate() {
        let growth = per_million[1][index] / per_million[0][index];
        judge(&format!("each of 10 million, to {place}"), growth, "x", Goal::AtMost(1.25));
    }
}
