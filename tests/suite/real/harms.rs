//! The stock tool's harms. Each test is a story that must end well. With `ROCINJECT_NO_AGENT=1` in
//! the environment, most end as they do under AMD's attacher.

use std::fs;
use std::time::Duration;

use serde_json::Value;

use super::captures::KERNELS;
use super::job::{Job, LATE, path};
use super::trace::Trace;
use crate::agent::everything_in;
use crate::capture::{listed, only};
use crate::support::{Launch, command, wait_until};

const CALLS: [&str; 2] = ["--kernel-trace", "--hip-runtime-trace"];

fn late_launches(report: &Value) -> usize {
    Trace::of(report, "kernel_trace").count("Kernel_Name", "late_kernel")
}

/// The job's own variables, as a program that it starts gets them.
fn inherited(job: &mut Job) -> Vec<String> {
    let earlier = job.lines("variable").len();
    job.ask("run env | sed 's/^/variable /'");
    job.lines("variable")[earlier..].iter().map(|line| line.value()).collect()
}

fn state(job: &Job) -> Value {
    only(&job.rocinject(&["list", "--json"]).run().succeeds())
}

#[test]
#[ignore = "needs a ROCm install"]
fn the_job_still_saves_its_checkpoint() {
    let mut job = Job::start();
    assert_eq!(Trace::of(&job.capture(&KERNELS, |job| drop(job.work(1))), "kernel_trace").launches(), [1, 2]);
    job.signal(libc::SIGTERM);
    job.wait().succeeds().stdout_has("checkpoint");
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_call_in_progress_at_the_detach_changes_nothing_at_the_exit() {
    for format in ["rocpd", "csv"] {
        let mut job = Job::start();
        let files = listed(&job.capture(&[&CALLS[..], &["-f", format]].concat(), |job| {
            job.ask("hold");
            job.work(2);
        }));
        let contents = || files.iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
        let before = contents();
        job.ends_well();
        assert!(!files.is_empty() && contents() == before, "{files:?} changed");
    }
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_job_that_exits_in_its_second_capture_writes_it() {
    let mut job = Job::start();
    job.capture(&CALLS, |job| drop(job.work(1)));
    let mut capturing = job.rocinject(&["--json"]).args(CALLS).start();
    capturing.expect_stderr("Press Enter");
    job.work(2);
    job.ends_well();
    let report = only(&capturing.wait().succeeds());
    assert_eq!((&report["outcome"], listed(&report).len()), (&"exited".into(), 1));
}

#[test]
#[ignore = "needs a ROCm install"]
fn code_that_is_loaded_between_captures_is_traced() {
    let mut job = Job::start();
    job.capture(&KERNELS, |job| drop(job.work(1)));
    job.ask(&format!("load {}", *LATE));
    assert_eq!(late_launches(&job.capture(&KERNELS, |job| job.ask("launch"))), 1);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_queue_that_is_made_after_the_first_capture_is_traced() {
    let mut job = Job::start();
    job.capture(&KERNELS, |job| drop(job.work(1)));
    job.ask("stream");
    assert_eq!(Trace::of(&job.capture(&KERNELS, |job| drop(job.work(2))), "kernel_trace").launches(), [2, 4]);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn code_whose_image_has_been_unmapped_is_traced() {
    let mut job = Job::start();
    job.ask(&format!("map {}", *LATE));
    assert_eq!(late_launches(&job.capture(&KERNELS, |job| job.ask("launch"))), 1);
    job.ask(&format!("map {}", *LATE));
    assert_eq!(late_launches(&job.capture(&KERNELS, |job| job.ask("launch"))), 1);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_program_that_the_job_starts_inherits_nothing() {
    let mut job = Job::start();
    let before = inherited(&mut job);
    job.capture(&KERNELS, |job| assert_eq!(inherited(job), before));
    assert_eq!(inherited(&mut job), before);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn nothing_stays_on_disk_but_the_capture() {
    let mut job = Job::start();
    job.capture(&[&CALLS[..], &["-o", "x"]].concat(), |job| drop(job.work(40)));
    assert_eq!(everything_in(&job.directory), ["x_results.db"]);
    job.ends_well();
    assert_eq!(everything_in(&job.directory), ["x_results.db"]);
    assert!(!fs::exists(format!("/tmp/rocprofv3_attach_{}.session", job.pid)).unwrap());
}

#[test]
#[ignore = "needs a ROCm install"]
fn the_window_ends_by_itself() {
    let mut job = Job::start();
    job.rocinject(&["attach", "-d", "3000"]).args(KERNELS).run().succeeds();
    job.work(2);
    wait_until("the window has ended", || state(&job)["files"].is_array());
    job.work(1);
    assert_eq!(Trace::of(&job.detach(), "kernel_trace").launches(), [2, 4]);
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_directory_that_fails_in_the_window_is_replaced() {
    let mut job = Job::start();
    let report = job.capture(&[&KERNELS[..], &["--output-directory", "out"]].concat(), |job| {
        job.work(2);
        job.ask("run rm -rf out; touch out");
    });
    assert_eq!(Trace::of(&report, "kernel_trace").launches(), [2, 4]);
    job.ends_well();
    fs::remove_dir_all(report["output_directory"].as_str().unwrap()).unwrap();
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_capture_that_rocprofv3_abandoned_can_be_ended() {
    let mut job = Job::start();
    // Its own process group, since it leaves the attach to a child.
    let mut rocprofv3 = command("setsid");
    rocprofv3.args([&path("bin/rocprofv3"), "--attach", &job.pid, "-o", "theirs", "-f", "csv"]).args(CALLS);
    // It fails on a child with no ROCm, such as an emulator's daemon.
    let mut rocprofv3 = rocprofv3.arg("--attach-children=false").current_dir(&job.directory).start();
    rocprofv3.expect_stdout("Press Enter");
    command("kill").args(["-KILL", "--", &format!("-{}", rocprofv3.pid())]).run().succeeds();
    rocprofv3.wait();
    job.work(2);
    assert_eq!(state(&job)["outcome"], "attached");
    assert_eq!(only(&job.rocinject(&["attach", "--json"]).run().exits(1))["cause"], "already_attached");
    assert_eq!(Trace::of(&job.detach(), "kernel_trace").launches(), [2, 4]);
    assert_eq!(only(&job.rocinject(&["detach", "--json"]).run().exits(1))["cause"], "not_attached");
    job.ends_well();
}

/// One capture of a spinning job. If `kill_after` is set, rocinject does not live longer. Returns the files.
fn capture_at_risk(job: &mut Job, name: &str, format: &str, kill_after: Option<Duration>) -> Vec<String> {
    let start = |job: &Job| job.rocinject(&["--json", "-d", "300", "-o", name, "-f", format]).args(CALLS).start();
    let mut capturing = start(job);
    let Some(delay) = kill_after else { return listed(&only(&capturing.wait().succeeds())) };
    std::thread::sleep(delay);
    // It may have finished, and is then a zombie.
    command("kill").args(["-KILL", &capturing.pid().to_string()]).run().succeeds();
    capturing.wait();
    wait_until("the capture is over", || state(job)["outcome"] == "attachable");
    let files: Vec<_> = job
        .directory
        .files()
        .iter()
        .filter(|file| file.starts_with(name))
        .map(|file| job.directory.path(file))
        .collect();
    // It died before the attach, and the capture is still to be made.
    if files.is_empty() { listed(&only(&start(job).wait().succeeds())) } else { files }
}

#[test]
#[ignore = "needs a ROCm install"]
fn twenty_captures_of_which_half_are_killed() {
    let mut job = Job::start();
    let (variables, mut random) = (inherited(&mut job), 0x2545_f491_4f6c_dd1du64);
    let mut captures = Vec::new();
    for round in 0..20 {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let kill_after = (round % 2 == 0).then(|| Duration::from_millis((random >> 33) % 500));
        job.ask(&format!("load {}", *LATE));
        job.ask("launch");
        job.ask("spin");
        let files = capture_at_risk(&mut job, &format!("take{round}-"), ["csv", "rocpd"][round / 2 % 2], kill_after);
        job.ask("rest");
        assert_eq!(inherited(&mut job), variables);
        captures.extend(files.into_iter().map(|file| (fs::read(&file).unwrap(), file)));
    }
    job.work(1);
    job.signal(libc::SIGTERM);
    job.wait().succeeds().stdout_has("checkpoint wrong=0");

    assert_eq!((captures.len(), everything_in(&job.directory).len()), (40, 40));
    for (contents, file) in captures {
        assert!(fs::read(&file).unwrap() == contents, "{file} changed");
        if file.ends_with("_kernel_trace.csv") {
            Trace::read(&file).assert_in_order();
        } else if file.ends_with(".db") {
            let check = "import sqlite3, sys; ask = sqlite3.connect(sys.argv[1]).execute\n\
                print(*ask('pragma integrity_check').fetchone(), ask('select count(*) from kernels').fetchone()[0] > 0)";
            command("python3").args(["-c", check, &file]).run().succeeds().stdout_has("ok True");
        }
    }
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_job_that_exits_while_its_first_database_is_written_waits_for_that() {
    let mut job = Job::start();
    job.rocinject(&["attach", "-d", "1500", "-o", "x"]).args(CALLS).run().succeeds();
    job.work(20);
    wait_until("the write has begun", || {
        fs::metadata(job.directory.join("x_results.db")).is_ok_and(|database| database.len() > 0)
    });
    job.ends_well();
    assert_eq!(everything_in(&job.directory), ["x_results.db"]);
}

/// More calls than the stock tool keeps in memory.
const SPILLING: usize = 70_000;

fn spill(job: &mut Job) {
    job.ask(&format!("calls {SPILLING}"));
    wait_until("it has spilled", || job.directory.files().iter().any(|name| name.ends_with(".dat")));
}

fn reap(job: &mut Job) {
    job.ask("reap");
    assert_eq!(job.expect("status").value::<i32>(), 7 << 8);
}

#[test]
#[ignore = "needs a ROCm install"]
fn a_forked_child_that_exits_spoils_no_capture() {
    let mut job = Job::start();
    // The first capture names the spill files, so in the second a child knows them before they exist.
    for (name, is_forked_first) in [("x", false), ("y", true)] {
        let report = job.capture(&[&CALLS[..], &["-f", "csv", "-o", name]].concat(), |job| {
            job.work(2);
            job.ask(if is_forked_first { "doomed" } else { "work 0" });
            spill(job);
            job.ask(if is_forked_first { "work 0" } else { "doomed" });
            reap(job);
            assert!(!job.directory.join(format!("{name}_kernel_trace.csv")).exists());
            job.ask(&format!("calls {SPILLING}"));
        });
        assert_eq!(Trace::of(&report, "hip_api_trace").count("Function", "hipGetDevice"), 2 * SPILLING);
        assert_eq!(Trace::of(&report, "kernel_trace").launches(), [2, 4]);
    }
    let database = listed(&job.capture(&[&CALLS[..], &["-o", "z"]].concat(), |job| {
        job.work(2);
        job.ask("doomed");
    }));
    let before = fs::read(&database[0]).unwrap();
    reap(&mut job);
    job.ends_well();
    assert!(fs::read(&database[0]).unwrap() == before && everything_in(&job.directory).len() == 7);
}

#[test]
#[ignore = "needs a ROCm install"]
fn spill_files_that_are_removed_in_the_window_are_still_read() {
    let mut job = Job::start();
    let report = job.capture(&[&CALLS[..], &["-f", "csv"]].concat(), |job| {
        spill(job);
        job.ask("run rm -r .roc*");
    });
    assert_eq!(Trace::of(&report, "hip_api_trace").count("Function", "hipGetDevice"), SPILLING);
    job.ends_well();
}
