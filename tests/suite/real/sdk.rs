//! The recorder beside rocprofiler-sdk: the traces that only the SDK gives, and its other users.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::json;

use super::captures::KERNELS;
use super::job::{Job, compile, path};
use super::trace::Trace;
use crate::record::trace::{events, named};
use crate::record::{OFFSET, SCALE, Way, assert_counts, column, only, other_tool, recording};
use crate::safety::confined::confine;
use crate::support::{Launch, Snapshot, binary, command, is_root, rocinject, wait_until};

fn start(way: Way) -> Job {
    Job::start_as(|program| way.command(program))
}

/// Gives the job a library that starts the SDK for a profiler of its own, as PyTorch's does.
fn like_pytorch(mut command: Command) -> Command {
    command.env("LD_PRELOAD", other_tool(&path("")));
    command
}

#[test]
#[ignore = "needs a ROCm install"]
fn the_headers_have_the_layouts_that_the_recorder_relies_on() {
    compile("layout", &["-c"]);
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_job_whose_own_library_started_the_sdk_is_recorded_and_keeps_its_profiler() {
    let mut job = Job::start_as(|program| like_pytorch(command(program)));
    let report = job.record(&[], &["work 2", "replay 1"]);
    assert_counts(&report, "kernels", &[(SCALE, 3), (OFFSET, 6)]);
    assert_counts(&report, "markers", &[("round", 2)]);
    job.work(1);
    // Three each for the round before "ready", the three later rounds and the replay.
    job.finish().succeeds().stdout_has("done wrong=0").stdout_has("counted kernels=15\n");
}

#[test]
#[ignore = "needs a ROCm install"]
fn the_stock_tool_finds_the_same_kernels_before_during_and_after_a_recording() {
    let mut job = Job::start();
    let mut stock = BTreeMap::new();
    for row in Trace::of(&job.capture(&KERNELS, |job| drop(job.work(5))), "kernel_trace").0 {
        *stock.entry(row["Kernel_Name"].clone()).or_default() += 1;
    }
    let during = job.capture(&KERNELS, |job| {
        let report = job.record(&[], &["work 5"]);
        let expected = stock.iter().map(|(name, &count)| (name.as_str(), count));
        assert_eq!(column(&report, "kernels", "count"), expected.collect());
    });
    assert_eq!(Trace::of(&during, "kernel_trace").launches(), [5, 10]);
    assert_eq!(Trace::of(&job.capture(&KERNELS, |job| drop(job.work(2))), "kernel_trace").launches(), [2, 4]);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn hsa_calls_come_from_the_sdk_beside_the_kernels_of_the_hook() {
    for way in Way::ALL {
        let mut job = start(way);
        assert_counts(&job.record(&[], &["work 1"]), "kernels", &[(SCALE, 1), (OFFSET, 2)]);
        let report = job.record(&["--hsa-trace"], &["work 1"]);
        assert_eq!(report["kernels"], json!([]));
        assert!(column(&report, "calls", "count").contains_key("hsa_signal_store_screlease"), "{way:?}: {report}");
        let report = job.record(&["--sys-trace"], &["work 2"]);
        assert_counts(&report, "kernels", &[(SCALE, 2), (OFFSET, 4)]);
        assert_counts(&report, "markers", &[("round", 2)]);
        assert_eq!(column(&report, "calls", "count")["hipLaunchKernel"], 6);
        job.ends_well();
    }
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_busy_job_takes_many_windows_and_then_exits_in_one() {
    for way in Way::ALL {
        let mut job = start(way);
        job.ask("spin");
        for _ in 0..3 {
            let window = job.rocinject(&["record", "--json", "-s", "-d", "200ms", "-o", "/dev/null"]).run().succeeds();
            assert_eq!(only(&window)["dropped"], 0);
        }
        job.ask("run env | grep -c '^ROCP_\\|^ROCPROF'");
        let mut recorder = recording(&mut job.rocinject(&["record", "-o", "-"]));
        job.ask("rest");
        job.work(1);
        job.signal(libc::SIGTERM);
        let ended = job.wait().succeeds().stdout_has("checkpoint wrong=0").stdout_has("done wrong=0");
        let inherited = ended.stdout.lines().find_map(|line| line.parse::<u32>().ok());
        assert_eq!(inherited, Some((way == Way::Attach).into()), "{way:?}: {ended}");
        let outcome = recorder.wait().succeeds().stderr_has("exited while it was recorded");
        assert!(!named(&events(&outcome.stdout), SCALE).is_empty());
    }
}

#[test]
#[ignore = "needs a ROCm install"]
fn launch_can_keep_such_an_application_attachable_instead() {
    for has_profiler in [true, false] {
        let launch = |program: &str| {
            let mut launch = rocinject(&["launch", "--stock-tool", program]);
            launch.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
            if has_profiler { like_pytorch(launch) } else { launch }
        };
        let mut job = Job::start_as(launch);
        for rounds in [2, 3] {
            let report = job.capture(&KERNELS, |job| drop(job.work(rounds)));
            assert_eq!(Trace::of(&report, "kernel_trace").launches(), [rounds, 2 * rounds]);
        }
        job.ends_well();
    }
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_filter_that_we_may_not_read_gets_the_agent_and_the_recorder_as_unnamed_files() {
    let Some(confine) = confine("container") else { return };
    for way in [Way::Attach, Way::Late] {
        let confined = |program: &str| {
            let mut confined = way.command(&confine);
            confined.args(["container", program]);
            confined
        };
        let mut job = Job::start_as(confined);
        let blind = |arguments: &[&str]| {
            let mut blind = command("setpriv");
            blind.args(is_root().then_some("--bounding-set=-sys_admin")).arg(binary());
            blind.args(arguments).args(["--attach-children=false", "-p", &job.pid]).run().succeeds()
        };
        blind(&["record", "--keep"]);
        let maps = Snapshot::of(job.pid.parse().unwrap()).maps.concat();
        assert!(!maps.contains("memfd:rocinject") && maps.contains("/#"), "{maps}");
        job.work(2);
        let last = || only(&job.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run().succeeds());
        wait_until("its kernels are named", || column(&last(), "kernels", "count").get(OFFSET) == Some(&4));
        job.ends_well();
    }
}
