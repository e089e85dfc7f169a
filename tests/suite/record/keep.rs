//! `record --keep`, `record --last`, and `detach`.

use std::fs::{self, File};
use std::io::Read;

use serde_json::{Value, json};

use super::trace::{events, named};
use super::{Job, OFFSET, SCALE, Way, assert_counts, column, only};
use crate::support::{Launch, Outcome, state, wait_until};

#[track_caller]
fn last(job: &Job) -> Outcome {
    job.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run()
}

fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

#[test]
fn the_ring_runs_with_no_rocinject_and_is_read_without_ending_it() {
    let mut job = Job::start(Way::Attach);
    assert_eq!(only(&last(&job).exits(1))["cause"], "not_recording");
    let keep = |job: &Job| only(&job.rocinject(&["record", "--keep", "--json"]).run().succeeds());
    let kept = keep(&job);
    assert_eq!(kept["outcome"], "recording");
    for rounds in [2, 4] {
        job.ask("work 2");
        assert_counts(&only(&last(&job).succeeds()), "kernels", &[(SCALE, rounds), (OFFSET, 2 * rounds)]);
    }
    assert!(job.listed()["recording_since"].is_f64());
    job.rocinject(&["list"]).run().stdout_has(" recording ");
    assert!((keep(&job)["started_at"].as_f64().unwrap() - kept["started_at"].as_f64().unwrap()).abs() < 1e-3);

    assert_eq!(only(&job.rocinject(&["detach", "--json"]).run().succeeds())["outcome"], "detached");
    assert_eq!(job.listed()["recording_since"], Value::Null);
    assert_eq!(only(&last(&job).exits(1))["cause"], "not_recording");
    assert_eq!(only(&job.rocinject(&["detach", "--json"]).run().exits(1))["cause"], "not_attached");
    assert_eq!(job.directory.files(), [""; 0]);
    job.ends_well();
}

#[test]
fn it_tells_what_a_hung_job_is_waiting_in_even_after_the_ring_and_the_names_have_wrapped() {
    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep", "--ring-size", "64K"]).run().succeeds();
    job.ask("hang");
    job.expect("waiting");
    job.ask("marks 20000");
    // Until the recorder's next turn, slots that the thread took and did not use cannot be told from events.
    wait_until("every mark is accounted for", || {
        let report = only(&last(&job).succeeds());
        report["losses"]["expired"] == 20_002 - report["events"].as_u64().unwrap()
    });
    let before_the_calls = now();
    job.ask("calls 5000");
    job.signal(libc::SIGSTOP);
    wait_until("it has stopped", || state(job.pid()) == 'T');

    let report = only(&last(&job).succeeds().stderr_has("events were dropped"));
    let kept = report["events"].as_u64().unwrap();
    assert!((900..=1024).contains(&kept) && report["losses"]["expired"] == 25_002 - kept, "{report}");
    assert_counts(&report, "calls", &[("hipGetLastError", kept)]);
    assert!(report["started_at"].as_f64() > Some(before_the_calls), "{report}");
    let open = report["unfinished"].as_array().unwrap();
    let expected =
        json!([["marker", "last step"], ["kernel", "stuck()"], ["kernel", SCALE], ["hip", "hipStreamSynchronize"]]);
    assert_eq!(open.iter().map(|row| json!([row["kind"], row["name"]])).collect::<Value>(), expected);
    job.rocinject(&["record", "--last", "-o", "/dev/null"])
        .run()
        .succeeds()
        .stdout_has("NOT ENDED")
        .stdout_has("stuck()");

    job.signal(libc::SIGCONT);
    job.ask("rest");
    job.ends_well();
}

#[test]
fn a_duration_takes_only_the_latest_part() {
    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep"]).run().succeeds();
    job.ask("work 5");
    let between = now();
    wait_until("a second has passed", || now() > between + 1.0);
    job.ask("calls 3");
    let length = format!("{}ms", ((now() - between) * 1000.0) as u64 - 20);
    let report =
        only(&job.rocinject(&["record", "--last", "--json", "-o", "/dev/null", "-d", &length]).run().succeeds());
    assert_eq!(json!([report["events"], report["dropped"]]), json!([3, 0]));
    assert!(report["started_at"].as_f64() > Some(between), "{report}");
}

#[test]
fn a_late_reader_gets_the_whole_ring_as_it_was_whatever_happens_meanwhile() {
    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep", "--ring-size", "4M"]).run().succeeds();
    job.ask("calls 60000");
    let fifo = job.directory.fifo("fifo");
    let mut recorder = job.rocinject(&["record", "--last", "--json", "-o", &fifo]).start();
    let (mut pipe, mut first) = (File::open(&fifo).unwrap(), [0]);
    pipe.read_exact(&mut first).unwrap();
    let blocked_at = now();
    job.ask("marks 70000");
    job.rocinject(&["detach"]).run().succeeds();

    let mut trace = String::new();
    (&first[..]).chain(pipe).read_to_string(&mut trace).unwrap();
    assert_eq!(named(&events(&trace), "hipGetLastError").len(), 60_000);
    let report = only(&recorder.wait().succeeds());
    assert_eq!(json!([report["events"], report["dropped"]]), json!([60_000, 0]));
    assert!(report["ended_at"].as_f64() < Some(blocked_at), "our own wait is in the window: {report}");
    fs::remove_file(fifo).unwrap();
}

#[test]
fn the_latest_of_many_distinct_ranges_keep_their_names() {
    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep", "--marker-trace", "--ring-size", "1M"]).run().succeeds();
    job.ask("steps 20000");
    let report = only(&last(&job).succeeds());
    let counts = column(&report, "markers", "count");
    assert!(counts.values().sum::<u64>() > 16_000, "{counts:?}");
    let named = counts.iter().filter(|(name, _)| name.starts_with("step ")).map(|(_, count)| count);
    assert!(named.sum::<u64>() > 8000, "{counts:?}");
}

#[test]
fn collectives_are_counted_from_the_start_though_the_ring_has_wrapped() {
    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep", "--ring-size", "64K"]).run().succeeds();
    job.ask("broadcast 7");
    job.ask("calls 5000");
    assert_counts(&only(&last(&job).succeeds()), "collectives", &[("ncclBroadcast", 7)]);
}
