//! Several commands on one process at once.

use serde_json::json;

use super::{Job, OFFSET, SCALE, Way, assert_counts, only, recording, stop};
use crate::support::Launch;

const JSON: [&str; 3] = ["--json", "-o", "/dev/null"];

#[test]
fn each_reader_has_its_own_window_and_traces_over_a_kept_ring() {
    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep", "--kernel-trace"]).run().succeeds();
    job.ask("work 1");
    let first = job.recorder(&JSON);
    job.ask("work 2");
    let second = job.recorder(&[&JSON[..], &["--marker-trace"]].concat());
    job.ask("work 4");
    assert_eq!(only(&stop(first).succeeds())["events"], 13 * 6);
    job.ask("work 8");
    let markers = only(&stop(second).succeeds());
    assert_counts(&markers, "markers", &[("round", 12)]);
    assert_eq!(markers["events"], 12);

    job.rocinject(&["record", "-d", "20ms"]).args(JSON).run().succeeds();
    let last = only(&job.rocinject(&["record", "--last"]).args(JSON).run().succeeds());
    assert_counts(&last, "kernels", &[(SCALE, 15), (OFFSET, 30)]);
    assert_eq!(last["events"], 45);
}

#[test]
fn a_second_top_outlasts_the_first() {
    let mut job = Job::start(Way::Late);
    let [first, second] = [(); 2].map(|()| recording(&mut job.rocinject(&["top", "--json"])));
    stop(first).succeeds();
    job.ask("work 3");
    let periods = stop(second).succeeds().json();
    assert_eq!(periods.iter().map(|period| period["events"].as_u64().unwrap()).sum::<u64>(), 39);
}

#[test]
fn a_record_starts_at_once_after_one_that_was_killed() {
    let mut job = Job::start(Way::Late);
    let mut killed = job.recorder(&JSON);
    job.ask("work 5");
    killed.signal(libc::SIGKILL);
    killed.wait();
    assert_eq!(job.record(&[], &["work 1"])["events"], 13);
}

#[test]
fn racers_load_one_recorder_and_all_record() {
    let mut job = Job::start(Way::Late);
    let racers = [(); 6].map(|()| job.rocinject(&["record"]).args(JSON).start());
    racers.iter().for_each(|racer| racer.expect_stderr("rocinject: recording "));
    job.ask("work 1");
    let fds = crate::support::Snapshot::of(job.pid()).fds;
    assert_eq!(fds.values().filter(|path| path.to_string_lossy().contains("rocinject-recorder")).count(), 1, "{fds:?}");
    assert_eq!(racers.map(|racer| only(&stop(racer).succeeds())["events"].clone()), [13; 6]);
    job.ends_well();
}

#[test]
fn a_window_over_a_kept_ring_shows_what_had_hung_before_it() {
    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep"]).run().succeeds();
    job.ask("hang");
    job.expect("waiting");
    let report = job.record(&[], &[]);
    assert!(report["unfinished"].to_string().contains("stuck()"), "{report}");
}

#[test]
fn detach_ends_every_window_and_each_reader_still_gets_its_events() {
    let mut job = Job::start(Way::Late);
    job.rocinject(&["record", "--keep"]).run().succeeds();
    let recorders = [(); 2].map(|()| job.recorder(&JSON));
    job.ask("work 1");
    job.rocinject(&["detach"]).run().succeeds();
    job.ask("work 1");
    for mut recorder in recorders {
        assert_eq!(only(&recorder.wait().succeeds().stderr_has("another rocinject ended"))["events"], 13);
    }
    assert_eq!(job.listed()["recording_since"], json!(null));
}
