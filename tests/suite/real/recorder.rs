//! Our own recorder, against what the job says that it did, and against the stock tool.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use super::captures::KERNELS;
use super::job::{Job, LATE, compile, path};
use super::trace::Trace;
use crate::record::trace::{ARROWS, ERRORS, perfetto};
use crate::record::{OFFSET, SCALE, Way, assert_counts, column, only, other_tool, recording, stop};
use crate::safety::confined::confine;
use crate::support::{Launch, Snapshot, binary, command, is_root, rocinject, wait_until};

fn start(way: Way) -> Job {
    Job::start_as(|program| way.command(program))
}

#[track_caller]
fn record(job: &mut Job, options: &[&str], commands: &[&str]) -> Value {
    let trace = if options.contains(&"-o") { &[][..] } else { &["-o", "/dev/null"] };
    let recorder = recording(job.rocinject(&["record", "--json"]).args(options).args(trace));
    commands.iter().for_each(|command| job.ask(command));
    only(&stop(recorder).succeeds())
}

fn like_pytorch(mut command: Command) -> Command {
    command.env("LD_PRELOAD", other_tool(&path(""))).env("OTHER_TOOL", "kernels");
    command
}

#[test]
#[ignore = "needs a ROCm install"]
fn the_headers_have_the_layouts_that_it_relies_on() {
    compile("layout", &["-c"]);
}

#[test]
#[ignore = "needs a ROCm install"]
fn each_way_gives_the_kernels_of_the_job_and_of_the_stock_tool() {
    let mut job = Job::start();
    let mut stock = BTreeMap::new();
    for row in Trace::of(&job.capture(&KERNELS, |job| drop(job.work(5))), "kernel_trace").0 {
        *stock.entry(row["Kernel_Name"].clone()).or_default() += 1;
    }
    drop(job);
    for way in Way::ALL {
        let mut job = start(way);
        let report = record(&mut job, &["-o", "trace.json"], &["work 5"]);
        let counts = job.expect("counts");
        assert_counts(
            &report,
            "kernels",
            &[(SCALE, counts.field("scale_values")), (OFFSET, counts.field("add_offset"))],
        );
        assert_eq!(
            column(&report, "kernels", "count"),
            stock.iter().map(|(name, &count)| (name.as_str(), count)).collect()
        );
        assert_eq!(column(&report, "copies", "bytes"), [("DEVICE_TO_HOST", 1280), ("HOST_TO_DEVICE", 1280)].into());
        assert_counts(&report, "markers", &[("round", counts.field("markers"))]);
        assert_counts(
            &report,
            "calls",
            &[("hipLaunchKernel", 15), ("hipMemcpyAsync", 10), ("hipStreamSynchronize", 5)],
        );
        assert_eq!(json!([report["dropped"], report["unfinished"]]), json!([0, []]));

        let grids = "select distinct cast(extract_arg(arg_set_id, 'args.grid[0]') as text) from slice where category = 'kernel'";

        if let Some(answers) = perfetto(&job.directory.path("trace.json"), &[ERRORS, grids, ARROWS]) {
            let arrows = [format!("hipLaunchKernel -> {OFFSET} 10"), format!("hipLaunchKernel -> {SCALE} 5")];
            assert!(answers[0] == "64" && answers[1..3] == arrows, "{way:?}: {answers:?}");
        }
        let report = record(&mut job, &["--hsa-trace"], &["work 1"]);
        assert!(
            report["kernels"] == json!([])
                && column(&report, "calls", "count").contains_key("hsa_signal_store_screlease")
        );
        assert_eq!(job.finish().succeeds().stdout_has("done wrong=0").stderr, "");
    }
}

#[test]
#[ignore = "needs a ROCm install"]
fn new_streams_new_code_and_graphs_are_seen_and_come_to_no_harm() {
    for way in Way::ALL {
        let mut job = start(way);
        record(&mut job, &[], &[]);
        job.ask(&format!("load {}", *LATE));
        let report = record(&mut job, &["--kernel-trace"], &["stream", "work 2", "launch", "graph"]);
        let kernels = column(&report, "kernels", "count");
        let in_graph = if way == Way::Late { (kernels["(graph)"], 0) } else { (1, 1) };
        assert_eq!([kernels[SCALE], kernels[OFFSET], kernels["late_kernel"], in_graph.0], [2, 4 + in_graph.1, 1, 1]);
        let report = record(&mut job, &[], &[&format!("map {}", *LATE), "launch"]);
        assert_counts(&report, "kernels", &[("late_kernel", 1)]);
        job.ends_well();
    }
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_busy_job_takes_many_windows_and_then_exits_in_one() {
    for way in Way::ALL {
        let mut job = start(way);
        job.ask("spin");
        for _ in 0..5 {
            let report =
                only(&job.rocinject(&["record", "--json", "-s", "-d", "200ms", "-o", "/dev/null"]).run().succeeds());
            assert_eq!(report["dropped"], 0);
        }
        job.ask("run env | grep -c ^ROCP");
        let mut recorder = recording(&mut job.rocinject(&["record", "-o", "-"]));
        job.ask("rest");
        job.work(1);
        job.signal(libc::SIGTERM);
        let ended = job.wait().succeeds().stdout_has("checkpoint wrong=0").stdout_has("done wrong=0");
        let inherited = ended.stdout.lines().find_map(|line| line.parse::<u32>().ok());
        assert!(way == Way::Launch || inherited == Some((way == Way::Attach).into()), "{ended}");
        let outcome = recorder.wait().succeeds().stderr_has("exited while it was recorded");
        assert!(!crate::record::trace::named(&crate::record::trace::events(&outcome.stdout), SCALE).is_empty());
    }
}

#[test]
#[ignore = "needs a ROCm install"]
fn an_application_with_its_own_profiler_needs_launch_and_keeps_that_profiler() {
    let mut job = Job::start_as(|program| like_pytorch(Way::Attach.command(program)));
    job.rocinject(&["record"]).run().exits(1).stderr_has("rocinject launch");
    job.ends_well();
    drop(job);

    let mut job = Job::start_as(|program| like_pytorch(Way::Launch.command(program)));
    assert_counts(&record(&mut job, &[], &["work 2"]), "kernels", &[(SCALE, 2), (OFFSET, 4)]);
    job.work(1);
    job.finish().succeeds().stdout_has("done wrong=0").stdout_has("counted kernels=12\n");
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
