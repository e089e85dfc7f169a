//! Finding processes, explaining refusals and reporting. Each test has a PID namespace of its own.

mod doctor;
mod hostile;
mod json;
mod list;
mod matching;
mod ranks;
mod selectors;
mod shortfall;
mod start;

use std::process::Command;

use serde_json::Value;

use crate::support::{Host, Launch, Outcome, Process, Rocm, command, fixture, rocinject};

/// The command, with blank-separated `arguments`.
fn cli(arguments: &str) -> Command {
    rocinject(&arguments.split_whitespace().collect::<Vec<_>>())
}

/// The option that names the stand-in's test tool.
fn test_tool() -> String {
    format!("-t {}", Rocm::current().test_tool())
}

/// Blank-separated `NAME=VALUE` words.
fn variables(words: &str) -> impl Iterator<Item = (&str, &str)> {
    words.split_whitespace().map(|word| word.split_once('=').unwrap())
}

fn host_with(words: &str, options: &[&str]) -> Host {
    Host::start(Rocm::current().host().envs(variables(words)).args(options))
}

/// One rank of a Slurm step on two nodes.
fn task(job: u32, step: u32, rank: u32, title: &str) -> Host {
    let words = format!("SLURM_JOB_ID={job} SLURM_STEP_ID={step} SLURM_PROCID={rank} SLURM_JOB_NUM_NODES=2");
    host_with(&words, &["--title", title])
}

/// The one object that is about `pid`.
#[track_caller]
fn about(outcome: &Outcome, pid: u32) -> Value {
    let objects: Vec<_> = outcome.json().into_iter().filter(|object| object["pid"] == pid).collect();
    let [object] = objects.try_into().unwrap_or_else(|_| panic!("not one object about {pid}\n{outcome}"));
    object
}

/// Traces `host` under the given name until it is dropped.
fn tracer(host: &Host, name: &str) -> Process {
    let mut tracer = command(fixture("cc", "selection/tracer.c", &[])).args([&host.id(), name]).start();
    tracer.expect("tracing");
    tracer
}

fn hostname() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim().to_owned()
}

/// Seconds since 1970.
fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// The time as `date` writes it in the given format, in UTC.
fn date(seconds: u64, format: &str) -> String {
    command("date").args(["-u", "-d", &format!("@{seconds}"), format]).run().succeeds().stdout.trim().to_owned()
}
