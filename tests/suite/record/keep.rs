//! `record --keep`, `record --last`, and `detach`.

use serde_json::{Value, json};

use super::{Job, OFFSET, SCALE, Way, assert_counts, only};
use crate::support::{Launch, Outcome, state, wait_until};

#[track_caller]
fn last(job: &Job) -> Outcome {
    job.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run()
}

#[test]
fn the_ring_runs_with_no_rocinject_and_is_read_without_ending_it() {
    let mut job = Job::start(Way::Attach);
    assert_eq!(only(&last(&job).exits(1))["cause"], "not_recording");
    assert_eq!(only(&job.rocinject(&["record", "--keep", "--json"]).run().succeeds())["outcome"], "recording");
    for rounds in [2, 4] {
        job.ask("work 2");
        assert_counts(&only(&last(&job).succeeds()), "kernels", &[(SCALE, rounds), (OFFSET, 2 * rounds)]);
    }
    assert!(job.listed()["recording_since"].is_f64());
    job.rocinject(&["list"]).run().stdout_has(" recording ");
    assert_eq!(only(&job.rocinject(&["record", "--json"]).run().exits(1))["cause"], "already_recording");

    assert_eq!(only(&job.rocinject(&["detach", "--json"]).run().succeeds())["outcome"], "detached");
    assert_eq!(job.listed()["recording_since"], Value::Null);
    assert_eq!(only(&last(&job).exits(1))["cause"], "not_recording");
    assert_eq!(only(&job.rocinject(&["detach", "--json"]).run().exits(1))["cause"], "not_attached");
    assert_eq!(job.directory.files(), [""; 0]);
    job.ends_well();
}

#[test]
fn it_tells_what_a_hung_job_is_waiting_in_even_after_the_ring_has_wrapped() {
    for way in Way::ALL {
        let mut job = Job::start(way);
        job.rocinject(&["record", "--keep", "--ring-size", "64K"]).run().succeeds();
        job.ask("hang");
        job.expect("waiting");
        job.ask("calls 5000");
        job.signal(libc::SIGSTOP);
        wait_until("it has stopped", || state(job.pid()) == 'T');

        let report = only(&last(&job).succeeds().stderr_has("events were dropped"));
        let kept = report["events"].as_u64().unwrap();
        assert!((900..=1024).contains(&kept) && report["dropped"] == 5002 - kept, "{report}");
        assert_counts(&report, "calls", &[("hipGetLastError", kept)]);
        let open = report["unfinished"].as_array().unwrap();
        let expected =
            json!([["marker", "last step"], ["kernel", "stuck()"], ["kernel", SCALE], ["hip", "hipStreamSynchronize"]]);
        assert_eq!(open.iter().map(|row| json!([row["kind"], row["name"]])).collect::<Value>(), expected);
        assert!(
            open.is_sorted_by_key(|row| std::cmp::Reverse(row["age_ns"].as_u64()))
                && open[3]["age_ns"].as_u64() > Some(0)
        );
        let table = job.rocinject(&["record", "--last", "-o", "/dev/null"]).run().succeeds();
        table.stdout_has("NOT ENDED\n").stdout_has("GPU 1  kernel stuck()\n").stdout_has("and 1 more\n");

        job.signal(libc::SIGCONT);
        job.ask("rest");
        job.ends_well();
    }
}

#[test]
fn detach_ends_the_window_of_another_rocinject_which_still_gets_its_events() {
    let mut job = Job::start(Way::Launch);
    let mut recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    job.ask("work 1");
    job.rocinject(&["detach"]).run().succeeds();
    job.ask("work 1");
    assert_eq!(only(&recorder.wait().succeeds())["events"], 13);
}
