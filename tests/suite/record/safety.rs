//! The job is not harmed or slowed, whatever becomes of the reader, and no loss is silent.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::FileExt;

use rocinject_abi::ring::v2::{Layout, SEATS, Seat, Status};
use rocinject_abi::ring::{Phase, split_ring};
use serde_json::json;

use super::trace::{events, named};
use super::{Job, SCALE, Way, assert_counts, only, stop};
use crate::support::{Launch, Process, Rocm, Snapshot, command, fixture, state, status_field, threads, wait_until};

fn freeze(process: &mut Process) {
    process.signal(libc::SIGSTOP);
    wait_until("it has stopped", || state(process.pid()) == 'T');
}

fn is_recording(job: &Job) -> bool {
    !job.listed()["recording_since"].is_null()
}

#[test]
fn the_job_keeps_its_handlers_and_its_environment() {
    for (way, options) in [(Way::Late, &[][..]), (Way::Late, &["-s"]), (Way::Attach, &["-s"])] {
        let mut job = Job::start(way);
        let (before, environment) = (Snapshot::of(job.pid()), "run echo variables $(env | sort | cksum)");
        job.ask(environment);
        let recorder = job.recorder(&[options, &["-o", "/dev/null"]].concat());
        job.ask(environment);
        assert_eq!(job.expect("variables"), job.expect("variables"));
        let during = Snapshot::of(job.pid());
        assert_eq!(during.threads[0], before.threads[0]);
        let ours = during.threads.iter().find(|thread| thread.name == "rocinject-rec").unwrap();
        assert_ne!(ours.blocked_signals & 1 << (libc::SIGTERM - 1), 0);
        stop(recorder).succeeds();
        if options.is_empty() {
            wait_until("only the job's own threads are left", || threads(job.pid()) == before.threads);
        }
        job.signal(libc::SIGTERM);
        job.wait().succeeds().stdout_has("checkpoint\n");
    }
}

#[test]
fn recording_an_event_makes_no_system_call() {
    let mut job = Job::start(Way::Launch);
    assert_eq!(job.record(&["-s"], &["sealed 500"])["events"], 16 * 500 + 1);
    job.ends_well();
}

#[test]
fn events_of_many_threads_are_all_there() {
    let report = Job::start(Way::Launch).record(&[], &["calls 25000 8"]);
    assert_counts(&report, "calls", &[("hipGetLastError", 200_000)]);
    assert_eq!(json!([report["dropped"], report["untracked"], report["unfinished"]]), json!([0, 0, []]));
}

#[test]
fn a_stopped_reader_holds_nothing_up_and_every_output_counts_the_loss() {
    let mut job = Job::start(Way::Launch);
    let mut recorder = job.recorder(&["--json", "-o", "trace.json", "--ring-size", "64K"]);
    freeze(&mut recorder);
    job.ask("calls 10000");
    recorder.signal(libc::SIGCONT);
    let outcome = stop(recorder).succeeds();
    let [kept, lost] = ["events", "dropped"].map(|field| only(&outcome)[field].as_u64().unwrap());
    assert!(kept <= 1024 && kept + lost == 10_000, "{outcome}");
    outcome.stderr_has(&format!("{lost} events were dropped")).stderr_has("--ring-size 256K may help");
    let text = fs::read_to_string(job.directory.path("trace.json")).unwrap();
    assert_eq!(named(&events(&text), &format!("{lost} events dropped")).len(), 1);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&text).unwrap()["otherData"]["dropped"], lost);
}

#[test]
fn the_target_keeps_the_deadline() {
    let mut job = Job::start(Way::Attach);
    let mut recorder = job.recorder(&["--json", "-o", "/dev/null", "-d", "1s"]);
    freeze(&mut recorder);
    wait_until("the window has ended", || !is_recording(&job));
    job.ask("work 1");
    recorder.signal(libc::SIGCONT);
    assert_eq!(only(&recorder.wait().succeeds())["events"], 0);
}

#[test]
fn a_recording_ends_when_its_reader_is_killed_or_goes_quiet_and_a_kept_one_does_not() {
    let mut jobs = [Way::Late; 4].map(Job::start);
    jobs[2].rocinject(&["record", "--keep"]).run().succeeds();
    let lively = jobs[3].recorder(&["-o", "/dev/null"]);
    let [mut killed, mut quiet] = [0, 1].map(|index| jobs[index].recorder(&["--json", "-o", "/dev/null"]));
    killed.signal(libc::SIGKILL);
    jobs[1].ask("work 1");
    freeze(&mut quiet);
    wait_until("both have ended", || !jobs[..2].iter().any(is_recording));
    assert!(jobs[2..].iter().all(is_recording));
    stop(lively).succeeds();
    quiet.signal(libc::SIGCONT);
    let report = only(&quiet.wait().exits(1));
    assert_eq!(json!([report["cause"], report["events"]]), json!(["reader_stalled", 13]));
    assert_eq!(jobs[0].record(&[], &["work 1"])["events"], 13);
}

#[test]
fn a_pipe_that_nobody_reads_does_not_keep_ctrl_c_out() {
    let mut job = Job::start(Way::Launch);
    let fifo = job.directory.fifo("fifo");
    let _unread = OpenOptions::new().read(true).write(true).open(&fifo).unwrap();
    let recorder = job.recorder(&["-o", &fifo]);
    job.ask("work 1000");
    stop(recorder).exits(1).stderr_has("its reader does not read").stdout_has(SCALE);
}

#[test]
fn a_target_that_is_stopped_is_given_up_on_and_then_refused() {
    let mut job = Job::start(Way::Launch);
    let recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    job.ask("work 1");
    freeze(&mut job);
    let report = only(&stop(recorder).exits(1));
    assert_eq!(json!([report["cause"], report["events"]]), json!(["recorder_silent", 13]));
    job.signal(libc::SIGCONT);
    wait_until("the window has ended", || !is_recording(&job));
    freeze(&mut job);
    assert_eq!(only(&job.rocinject(&["record", "--json"]).run().exits(1))["cause"], "stopped");
}

#[test]
fn a_child_that_is_forked_in_the_window_records_nothing_and_exits() {
    let mut job = Job::start(Way::Late);
    assert_eq!(job.record(&[], &["work 1", "fork 5", "work 1"])["events"], 26);
    assert_eq!(job.expect("forked").field::<i32>("status"), 0);
}

#[test]
fn later_recordings_add_nothing_and_the_rings_pages_go_back() {
    let mut job = Job::start(Way::Late);
    let resident =
        |job: &Job| status_field(job.pid(), "VmRSS").unwrap().trim_end_matches(" kB").parse::<u64>().unwrap();
    let at_rest = |job: &Job| {
        wait_until("the recorder's thread has ended", || {
            threads(job.pid()).iter().all(|thread| thread.name != "rocinject-rec")
        });
        Snapshot::of(job.pid())
    };
    job.record(&[], &["work 1"]);
    let before = at_rest(&job);
    for _ in 0..5 {
        let recorder = job.recorder(&["-o", "/dev/null"]);
        job.ask("work 1");
        assert!(resident(&job) > 16 << 10);
        stop(recorder).succeeds();
    }
    let after = at_rest(&job);
    assert!(resident(&job) < 8 << 10);
    assert_eq!((after.maps.len(), after.fds, after.threads), (before.maps.len(), before.fds, before.threads));
}

#[test]
#[ignore = "slow"]
fn rocinject_may_be_killed_before_any_step_of_a_late_load() {
    let killer = fixture("cc", "safety/killer.c", &[&format!("{}/common.c", Rocm::SOURCES)]);
    let mut were_loaded = Vec::new();
    for effects in 0.. {
        let mut job = Job::start(Way::Late);
        let record = job.rocinject(&["record", "--keep"]);
        let mut run = command(&killer);
        run.args([&effects.to_string(), "1000000"]).arg(record.get_program()).args(record.get_args());
        if run.start().expect("end").field::<String>("before") == "nothing" {
            break;
        }
        wait_until("no call is running", || job.listed()["record_way"] == "late");
        were_loaded.push(Snapshot::of(job.pid()).maps.iter().any(|line| line.contains("rocinject-recorder")));
        assert_eq!(job.record(&[], &["work 1"])["events"], 13, "after {effects} effects");
        let fds = Snapshot::of(job.pid()).fds;
        assert_eq!(fds.values().filter(|path| path.to_string_lossy().contains("rocinject-recorder")).count(), 1);
        job.ends_well();
    }
    assert!(were_loaded.contains(&false) && were_loaded.contains(&true));
}

/// The job's memory, and where the recorder's header is in it.
fn header(job: &Job) -> (File, u64) {
    let memory = OpenOptions::new().read(true).write(true).open(format!("/proc/{}/mem", job.pid())).unwrap();
    let maps = Snapshot::of(job.pid()).maps;
    let library = maps.iter().find(|line| line.contains("rocinject-recorder")).unwrap();
    let start = u64::from_str_radix(library.split('-').next().unwrap(), 16).unwrap();
    let fds = Snapshot::of(job.pid()).fds;
    let (fd, _) = fds.iter().find(|(_, path)| path.to_string_lossy().contains("rocinject-recorder")).unwrap();
    let symbols = command("nm").args(["-D", &format!("/proc/{}/fd/{fd}", job.pid())]).run().succeeds().stdout;
    let symbol = symbols.lines().find(|line| line.ends_with(" rocinject_ring")).unwrap();
    (memory, start + u64::from_str_radix(&symbol[..16], 16).unwrap())
}

#[test]
fn a_damaged_or_newer_recorder_is_an_error() {
    let mut job = Job::start(Way::Launch);
    job.rocinject(&["record", "--keep"]).run().succeeds();
    job.ask("calls 20000");
    let (memory, at) = header(&job);
    let status_at = |place| {
        let mut status = [[0; 8]; 8];
        memory.read_exact_at(status.as_flattened_mut(), place).unwrap();
        Status::decode(status.map(u64::from_le_bytes)).unwrap()
    };
    let mut seats = (0..SEATS).map(|seat| at + 8 * Seat::Status.of(seat) as u64);
    let seat = seats.find(|&seat| status_at(seat).phase == Phase::Recording).unwrap();
    let (mapping, order) = split_ring(status_at(seat).ring);
    let ring = mapping + 8 * Layout::new(order).unwrap().ring().start as u64;
    let damage = [
        (ring + 64_000, &[0x55; 640_000][..], "recorder_damaged", "does not hold events"),
        (seat, b"stray", "recorder_damaged", "status"),
        (at, b"rocring\x03", "newer_format", "format 3"),
        (at, b"stray", "recorder_damaged", "magic"),
    ];
    for (place, bytes, cause, words) in damage {
        memory.write_all_at(bytes, place).unwrap();
        let outcome =
            job.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run().exits(1).stderr_has(words);
        assert_eq!(only(&outcome)["cause"], cause);
    }
    job.ask("work 1");
    job.ends_well();
}

#[test]
fn thread_local_variables_that_nearly_fill_a_small_stack_leave_the_recorder_its_room() {
    for size in (238..=254).step_by(2) {
        let library = fixture("cc", "record/thread_locals.c", &["-shared", "-fPIC", &format!("-DKIB={size}")]);
        let mut job = Job::of(Way::Late.command(&Rocm::current().path("bin/job")).env("LD_PRELOAD", library));
        assert_eq!(super::column(&job.record(&[], &["work 1"]), "kernels", "count")[SCALE], 1, "{size} KiB");
        job.ends_well();
    }
}
