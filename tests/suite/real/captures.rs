//! What a capture holds, against what the job says that it did.

use super::job::{Job, path};
use super::trace::Trace;
use crate::capture::stream::unpacked;
use crate::support::{Launch, TempDir, command, library};

pub const KERNELS: [&str; 3] = ["--kernel-trace", "-f", "csv"];

#[test]
#[ignore = "needs a ROCm install"]
fn a_capture_has_exactly_what_the_job_did() {
    let mut job = Job::start();
    let options = [&KERNELS[..], &["--memory-copy-trace", "--marker-trace", "--hip-runtime-trace"]].concat();
    job.rocinject(&["attach"]).args(options).run().succeeds();
    let counts = job.work(5);
    let report = job.detach();
    let kernels = Trace::of(&report, "kernel_trace");
    assert_eq!(kernels.launches(), [counts.field("scale_values"), counts.field::<usize>("add_offset")]);
    kernels.assert_in_order();
    assert_eq!(Trace::of(&report, "memory_copy_trace").0.len(), counts.field::<usize>("copies"));
    assert_eq!(Trace::of(&report, "marker_api_trace").count("Function", "round"), counts.field::<usize>("markers"));
    assert_eq!(Trace::of(&report, "hip_api_trace").count("Function", "hipLaunchKernel"), 15);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_timed_capture_of_a_busy_job_has_its_kernels() {
    let mut job = Job::start();
    job.ask("spin");
    let outcome = job.rocinject(&["--json", "-d", "2000"]).args(KERNELS).run().succeeds();
    job.ask("rest");
    let kernels = Trace::of(&outcome.json()[0], "kernel_trace");
    let [scales, offsets] = kernels.launches();
    // The window may cut a round at each end.
    assert!(scales > 0 && offsets.abs_diff(2 * scales) <= 2, "{scales} and {offsets}");
    assert!(scales <= job.expect("counts").field("scale_values"));
    kernels.assert_in_order();
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_series_is_streamed_with_its_manifests_and_leaves_nothing() {
    let mut job = Job::start();
    job.ask("spin");
    let directory = TempDir::shared();
    let options = "-d 1s --every 3s --count 2 --manifest --collect - --remove-originals --kernel-trace -f csv pftrace \
        --perfetto-buffer-size 4096 --perfetto-buffer-fill-policy ring_buffer";
    let (outcome, ours) =
        unpacked(job.rocinject(&["--output-directory", &directory.path("")]).args(options.split_whitespace()));
    outcome.succeeds();
    job.ask("rest");
    let ending_in = |ending| ours.files().into_iter().filter(move |name| name.ends_with(ending));
    assert_eq!(["_manifest.json", ".pftrace", "_kernel_trace.csv"].map(|ending| ending_in(ending).count()), [2; 3]);
    ending_in("_kernel_trace.csv").for_each(|name| assert!(Trace::read(&ours.path(&name)).launches()[0] > 0));
    assert_eq!(directory.files(), [""; 0]);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn each_of_several_captures_has_only_its_own_kernels() {
    let mut job = Job::start();
    for rounds in 1..=4 {
        let report = job.capture(&KERNELS, |job| drop(job.work(rounds)));
        assert_eq!(Trace::of(&report, "kernel_trace").launches(), [rounds, 2 * rounds]);
        job.work(1);
    }
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_capture_outlives_a_killed_rocinject() {
    let mut job = Job::start();
    let mut run = job.rocinject(&KERNELS).start();
    run.expect_stdout("Press Enter");
    job.work(1);
    run.signal(libc::SIGKILL);
    run.wait().dies_of(libc::SIGKILL);
    job.work(2);
    assert_eq!(Trace::of(&job.detach(), "kernel_trace").launches(), [3, 6]);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn rocprofv3_captures_twice_through_our_library() {
    let mut job = Job::start();
    for rounds in [2, 3] {
        let name = format!("take{rounds}");
        let mut rocprofv3 = command(path("bin/rocprofv3"));
        rocprofv3.args(["--attach", &job.pid, "--attach-sync-output", "-o", &name]).args(KERNELS);
        rocprofv3.env("ROCPROF_ATTACH_LIBRARY", library()).env("ROCATTACH_LOG_LEVEL", "info");
        let mut rocprofv3 = rocprofv3.current_dir(&job.directory).start();
        rocprofv3.expect_stdout("Press Enter");
        job.work(rounds);
        rocprofv3.send("");
        rocprofv3.wait().succeeds().stderr_has("rocinject: PID");
        let files = job.directory.files();
        let file = files.iter().find(|file| file.starts_with(&name) && file.ends_with("_kernel_trace.csv"));
        assert_eq!(Trace::read(&job.directory.path(file.unwrap())).launches(), [rounds, 2 * rounds]);
    }
    job.ends_well();
}
