//! What a release's recorder has left in a job or on a disk, we read. A script that records gets what it got.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::reports::lost;
use super::{Release, cli, each_release, first_column, only};
use crate::support::{Host, Launch, Outcome, Rocm, binary, command};

const SCALE: &str = "scale_values(int*, int)";

fn each_with_recorder(test: impl Fn(&Release)) {
    each_release(|old| {
        if old.has_recorder() {
            test(old);
        }
    });
}

/// The stand-in's job, started in each way that the release could record.
fn jobs(old: &Release) -> [Command; 3] {
    let program = Rocm::current().path("bin/job");
    let (mut opted_in, mut launched) = (command(&program), cli(&old.binary(), &format!("launch {program}")));
    opted_in.env("ROCP_TOOL_ATTACH", "1");
    launched.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    [command(&program), opted_in, launched]
}

fn on(binary: &Path, job: &Host, arguments: &str) -> Command {
    let mut rocinject = cli(binary, &format!("{arguments} --json -p {}", job.pid()));
    rocinject.current_dir(&job.directory);
    rocinject
}

/// Records while the job does `work`.
fn record(binary: &Path, job: &mut Host, arguments: &str, work: &str) -> Outcome {
    let mut recorder = on(binary, job, &format!("record {arguments}")).start();
    recorder.expect_stderr("rocinject: recording ");
    job.ask(work);
    recorder.signal(libc::SIGINT);
    recorder.wait()
}

#[track_caller]
fn launches(report: &Value) -> &Value {
    let kernel = report["kernels"].as_array().and_then(|rows| rows.iter().find(|row| row["name"] == SCALE));
    &kernel.unwrap_or_else(|| panic!("no {SCALE} in {report}"))["count"]
}

#[test]
#[ignore = "builds the releases"]
fn a_ring_that_it_started_is_read_ended_and_used_again() {
    each_with_recorder(|old| {
        for mut job in jobs(old).map(|mut job| Host::start(&mut job)) {
            on(&old.binary(), &job, "record --keep").run().succeeds();
            job.ask("work 3");
            let last = || only(&on(&binary(), &job, "record --last -o /dev/null").run().succeeds());
            // Kernels that HIP events time arrive a moment after they end.
            crate::support::wait_until("the ring has every kernel", || {
                let report = last();
                report["kernels"].as_array().unwrap().iter().any(|row| row["name"] == SCALE && row["count"] == 3)
            });
            assert!(only(&on(&binary(), &job, "list").run().succeeds())["recording_since"].is_f64());
            on(&binary(), &job, "detach").run().succeeds();
            assert!(only(&on(&binary(), &job, "list").run().succeeds())["recording_since"].is_null());

            let report = only(&record(&binary(), &mut job, "-o /dev/null", "work 2").succeeds());
            assert_eq!(launches(&report), 2);
            job.finish().succeeds();
        }
    });
}

#[test]
#[ignore = "builds the releases"]
fn a_trace_that_it_wrote_gives_the_same_tables() {
    each_with_recorder(|old| {
        for mut job in jobs(old).map(|mut job| Host::start(&mut job)) {
            let theirs = only(&record(&old.binary(), &mut job, "-o old.json", "work 3").succeeds());
            let report = cli(&binary(), "report --json old.json").current_dir(&job.directory).run().succeeds();
            let ours = only(&report);
            assert_eq!(launches(&ours), 3);
            let rows = |report: &Value, table: &str| -> BTreeSet<_> {
                let row = |row: &Value| ["name", "count", "total_ns"].map(|field| row[field].to_string());
                report[table].as_array().unwrap().iter().map(row).collect()
            };
            for table in ["kernels", "copies", "calls", "markers"] {
                assert_eq!(rows(&ours, table), rows(&theirs, table), "{table}");
            }
        }
    });
}

/// Each of the recorder's commands, on two ranks.
fn play(binary: &Path) -> Vec<Outcome> {
    let start = |rank: &str| Host::start(command(Rocm::current().path("bin/job")).env("RANK", rank));
    let (mut job, other) = (start("0"), start("1"));
    let run = |job: &Host, arguments: &str| on(binary, job, arguments).run();
    let mut outcomes = Vec::new();
    for arguments in
        ["list", "record --dry-run", "record --last", "record --ring-size 3", "record -d 0 -o /no/such/t.json"]
    {
        outcomes.push(run(&job, arguments));
    }
    outcomes.push(record(binary, &mut job, &format!("-o trace.json -p {}", other.pid()), "work 3"));
    for arguments in
        ["record -d 0 -o trace.json", "record --keep", "list", "record --last -o /dev/null", "detach", "detach"]
    {
        outcomes.push(run(&job, arguments));
    }
    outcomes
}

#[test]
#[ignore = "builds the releases"]
fn a_script_gets_the_same_statuses_and_fields() {
    each_with_recorder(|old| {
        let section = old.section("recorder.md", "`record`");
        let mut unseen = first_column(section.split_once("### JSON").unwrap().1);
        for (theirs, ours) in play(&old.binary()).iter().zip(&play(&binary())) {
            assert_eq!(ours.status, theirs.status, "{theirs}\n{ours}");
            for (mut old, new) in super::reports::paired(theirs, ours) {
                // A recording used to lock the stock tool out.
                if old["cause"] == "recorder_loaded" {
                    old["cause"] = "attach_not_enabled".into();
                }
                assert_eq!([&new["outcome"], &new["cause"]], [&old["outcome"], &old["cause"]], "{theirs}\n{ours}");
                assert_eq!(lost(&old, Some(&new)), None, "{theirs}\n{ours}");
                unseen.retain(|name| old.get(name).is_none());
            }
        }
        // Only a Slurm job has the fields about clocks.
        unseen.retain(|name| !name.starts_with("clock_"));
        assert!(unseen.is_empty(), "no command gives {unseen:?}");
    });
}
