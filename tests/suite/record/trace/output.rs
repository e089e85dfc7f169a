//! The trace's file: its name, its mode, the room that it takes, and what `report` makes of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::{events, named};
use crate::record::{Job, SCALE, Way, recording, stop};
use crate::support::{Launch, Outcome, Process, binary, command, is_root, rocinject, skip};

fn report(job: &Job, arguments: &[&str]) -> Outcome {
    rocinject(&["report"]).args(arguments).current_dir(&job.directory).run()
}

/// The text of a trace that must be valid JSON and, if its name says so, valid gzip.
#[track_caller]
fn text(path: &str) -> String {
    let text = if path.ends_with(".gz") {
        command("gzip").args(["-dc", path]).run().succeeds().stdout
    } else {
        fs::read_to_string(path).unwrap()
    };
    assert!(!named(&events(&text), SCALE).is_empty());
    text
}

#[test]
fn report_gives_the_tables_and_the_json_that_the_recording_gave() {
    let work = ["work 30", "ranges", "mark here", "steps 50", "graph 3", "collective 50000", "push open", "hang"];
    for way in Way::ALL {
        for (name, options) in [("t.json", &[][..]), ("t.json.gz", &["--json", "--by", "grid", "--top", "3"])] {
            let mut job = Job::start(way);
            let recorded = job.record_with(&[&["-o", name], options].concat(), &work);
            let reported = report(&job, &[&[name], options].concat()).succeeds();
            let wrote = format!("\nWrote {name}, which ui.perfetto.dev opens\n");
            assert_eq!(reported.stdout, recorded.stdout.replace(&wrote, ""), "{way:?}");
            assert!(reported.stdout.contains(SCALE), "{recorded}{reported}");
            text(&job.directory.path(name));
            assert_eq!(fs::metadata(job.directory.path(name)).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}

#[test]
fn report_says_of_a_crash_what_the_recording_said() {
    let mut job = Job::start(Way::Late);
    let mut recorder = job.recorder(&["--json", "-o", "t.json"]);
    job.ask("work 3");
    job.send("crash");
    let recorded = recorder.wait().exits(1);
    let reported = report(&job, &["t.json", "--json"]).succeeds().stderr_has("the recording failed");
    assert_eq!((&reported.json(), reported.json()[0]["outcome"].as_str()), (&recorded.json(), Some("failed")));
}

#[test]
fn the_name_of_another_format_is_refused_before_the_job_is_touched() {
    let job = Job::start(Way::Late);
    let maps = || fs::read_to_string(format!("/proc/{}/maps", job.id())).unwrap();
    let before = maps();
    for name in ["t.pftrace", "t.csv", "t.db", "t.json.zst", "t.csv.gz"] {
        job.rocinject(&["record", "-d", "1s", "-o", name]).run().exits(2).stderr_has(".json or .json.gz");
    }
    assert_eq!((maps(), job.directory.files()), (before, Vec::new()));
}

/// Starts `script` with `$1` for rocinject and `$2` for the job's PID, and waits until the window is open.
fn recorder_in(script: &str, job: &Job) -> Process {
    recording(command("sh").args(["-c", script, "sh"]).arg(binary()).arg(job.id()).current_dir(&job.directory))
}

#[test]
fn every_name_for_standard_output_gets_the_trace_alone() {
    let mut job = Job::start(Way::Late);
    for name in ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"] {
        let outcome = job.record_with(&["-o", name], &["work 1"]).stderr_has("KERNEL");
        assert_eq!(named(&events(&outcome.stdout), SCALE).len(), 1);
        job.rocinject(&["record", "--json", "-o", name]).run().exits(2).stderr_has("both need standard output");
    }
    let recorder = recorder_in(r#"exec "$1" record "$2" -o t.json.gz >t.json.gz"#, &job);
    job.ask("work 1");
    stop(recorder).succeeds().stderr_has("KERNEL");
    text(&job.directory.path("t.json.gz"));
}

#[track_caller]
fn assert_stopped_early(job: &Job, name: &str, outcome: Outcome, reason: &str) {
    let outcome = outcome.exits(1).stderr_has(reason).stderr_has("it is valid").stdout_has(SCALE);
    let trace: Value = serde_json::from_str(&text(&job.directory.path(name))).unwrap();
    assert_eq!(trace["otherData"]["stopped_early"], true, "{outcome}");
    report(job, &[name]).exits(1).stdout_has(SCALE).stderr_has("stopped early for lack of room");
}

#[test]
fn it_stops_at_the_limit_on_file_size() {
    let mut job = Job::start(Way::Late);
    for name in ["t.json", "t.json.gz"] {
        let recorder = recorder_in(&format!(r#"ulimit -f 200; exec "$1" record "$2" -o {name}"#), &job);
        job.ask("work 1000");
        assert_stopped_early(&job, name, stop(recorder), "ulimit -f");
    }
}

/// Lowering the limit under a running rocinject is like a quota that only the file server knows.
#[test]
fn a_limit_that_shows_only_when_a_write_fails_makes_it_give_room_back() {
    let mut job = Job::start(Way::Late);
    for (name, limit) in [("t.json", 3_000_000), ("t.json.gz", 300_000)] {
        let recorder = job.recorder(&["-o", name]);
        job.ask("work 1");
        command("prlimit").args([format!("--pid={}", recorder.pid()), format!("--fsize={limit}")]).run().succeeds();
        job.ask("work 2000");
        assert_stopped_early(&job, name, stop(recorder), "ulimit -f");
        assert!(fs::metadata(job.directory.path(name)).unwrap().len() < limit / 3);
    }
}

#[test]
fn it_leaves_most_of_a_small_disk_for_the_checkpoint() {
    if !is_root() {
        return skip("only root can both mount a disk and trace the job");
    }
    let mut job = Job::start(Way::Late);
    fs::create_dir(job.directory.path("disk")).unwrap();
    for name in ["t.json", "t.json.gz"] {
        // The disk is in a mount namespace of its own, so the shell writes the checkpoint and copies the trace out.
        let script = format!(
            r#"exec unshare --mount sh -c 'mount -t tmpfs -o size=1m none disk || exit 9
            "$0" record "$1" -o disk/{name}; status=$?
            head -c 750000 /dev/zero >disk/checkpoint && cp disk/{name} . || exit 9
            exit $status' "$1" "$2""#
        );
        let mut shell = recorder_in(&script, &job);
        job.ask("work 2000");
        shell.expect_stderr("warning: the trace");
        job.rocinject(&["detach"]).run().succeeds();
        assert_stopped_early(&job, name, shell.wait(), "to leave room on its disk");
    }
}
