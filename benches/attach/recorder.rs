//! What our recorder costs the job, and how fast it is read.

use std::env;
use std::process::Command;
use std::time::Instant;

use serde_json::Value;

use crate::measure::{self, interleaved};
use crate::report::{Goal, judge, median};
use crate::support::{Host, Launch, Process, Rocm, TempDir, binary, command, fixture, rocinject};

const MILLION: u64 = 1_000_000;

/// `words` as a command, with the recorder dormant in it.
fn launched(words: &[String]) -> Command {
    let mut launch = command(binary());
    launch.arg("launch").args(words).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    launch
}

fn with_other_tool(words: &[String], mode: &str) -> Command {
    let mut program = command(&words[0]);
    program.args(&words[1..]).env("OTHER_TOOL", mode);
    program.env("ROCP_TOOL_LIBRARIES", fixture("cc", "record/other_tool.c", &["-shared", "-fPIC", "-O2"]));
    program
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

/// The CPU time of one call, in nanoseconds.
fn call_cost(job: &mut Host, calls: u64, threads: u64) -> f64 {
    job.ask(&if threads == 1 { format!("calls {calls}") } else { format!("calls {} {threads}", calls / threads) });
    job.expect("called").field::<f64>("cpu_ns") / calls as f64
}

pub fn event() {
    for threads in [1, 8] {
        let samples = interleaved(7, &["clock", "kept", "read"], |&name| {
            let is_ours = name != "clock";
            let mut job =
                Host::start(&mut if is_ours { launched(&standin()) } else { with_other_tool(&standin(), "clock") });
            if name == "kept" {
                rocinject(&["record", "--keep", "-p", &job.id()]).run().succeeds();
            }
            let recorder = (name == "read").then(|| recorder(&job.id(), "/dev/null"));
            let cost = call_cost(&mut job, 2 * MILLION, threads);
            if let Some(report) = recorder.map(stop) {
                assert_eq!(report["events"].as_u64().unwrap() + report["dropped"].as_u64().unwrap(), 2 * MILLION);
            }
            cost
        });
        let clock = median(&format!("{threads} thread(s), reading the clock"), &samples[0], "ns");
        for (label, samples) in ["a kept ring", "a reader at full speed"].into_iter().zip(&samples[1..]) {
            let ours = median(&format!("{threads} thread(s), {label}"), samples, "ns");
            judge("more for each event", ours - clock, "ns", Goal::AtMost(50.0));
        }
    }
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

/// Needs `ROCINJECT_TEST_ROCM`, as the tests in `real` do.
pub fn real_call() {
    let Ok(root) = env::var("ROCINJECT_TEST_ROCM") else { return println!("  ROCINJECT_TEST_ROCM names no install") };
    let program = fixture(
        "cc",
        "record/hip_calls.c",
        &[&format!("-L{root}/lib"), &format!("-Wl,-rpath,{root}/lib"), "-lamdhip64"],
    );
    let prefix = env::var("ROCINJECT_TEST_PREFIX").unwrap_or_default();
    let words: Vec<_> = prefix.split_whitespace().map(String::from).chain([program]).collect();
    let contenders = ["stopped", "naming", "empty", "dormant", "recording", "stock"];
    let samples = interleaved(3, &contenders, |&name| {
        let mut program = match name {
            "dormant" | "recording" => launched(&words),
            _ => with_other_tool(&words, name),
        };
        if name == "stock" {
            program.env_remove("ROCP_TOOL_LIBRARIES").env("ROCP_TOOL_ATTACH", "1");
        }
        let mut job = Host::start(program.env("LD_LIBRARY_PATH", format!("{root}/lib")));
        let pid = job.lines("ready")[0].field::<String>("pid");
        let recorder = (name == "recording").then(|| recorder(&pid, "/dev/null"));
        if name == "stock" {
            rocinject(&["attach", "--attach-children=0", "--hip-runtime-trace", "-f", "csv", "-p", &pid])
                .current_dir(&job.directory)
                .run()
                .succeeds();
        }
        let costs = [(); 7].map(|()| call_cost(&mut job, 20_000, 1));
        recorder.map(stop).inspect(|report| assert_eq!(report["events"], 7 * 20_000));
        rocinject(&["detach", "--attach-children=0", "-p", &pid]).run();
        job.finish().succeeds();
        costs
    });
    let labels = [
        "an empty tool, stopped",
        "the same, but naming kernels",
        "an empty tool",
        "the recorder, dormant",
        "the recorder",
        "the stock tool",
    ];
    let [stopped, naming, empty, dormant, recording, stock] =
        std::array::from_fn(|index| median(labels[index], samples[index].as_flattened(), "ns"));
    judge("recording, over an empty tool", recording / empty, "x", Goal::AtMost(1.25));
    judge("recording, over the stock tool", recording / stock, "x", Goal::Under(1.0));
    judge("dormant, over that tool stopped", dormant / stopped, "x", Goal::AtMost(1.1));
    judge("dormant, over one that names kernels", dormant / naming, "x", Goal::None);
}
