//! A process that ends in the window.

use serde_json::{Value, json};

use super::trace::{events, named};
use super::{Job, OFFSET, SCALE, Way, assert_counts, only};
use crate::support::{Rocm, command, fixture, state, wait_until};

fn unfinished(report: &Value) -> Vec<&str> {
    report["unfinished"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect()
}

#[test]
fn an_exit_in_the_window_loses_nothing() {
    for ending in ["quit 3", "exec echo replaced; cat", "thread-exit", ""] {
        let mut job = Job::start(Way::Late);
        let mut recorder = job.recorder(&["--json", "-o", "trace.json"]);
        job.send("work 1000");
        if ending.is_empty() {
            job.close_stdin()
        } else {
            job.send(ending)
        }
        let news = match ending {
            "quit 3" => "exited while it was recorded, with status 3",
            _ if ending.starts_with("exec") => "ran another program",
            _ => "exited while it was recorded\n",
        };
        let report = only(&recorder.wait().succeeds().stderr_has(news));
        assert_eq!(
            json!([report["outcome"], report["events"], report["dropped"]]),
            json!(["exited", 13_000, 0]),
            "{ending}"
        );
        assert!(ending != "quit 3" || report["exit_status"] == 3, "{report}");
        let trace = std::fs::read_to_string(job.directory.path("trace.json")).unwrap();
        assert_eq!(named(&events(&trace), OFFSET).len(), 2000);
    }
}

#[test]
fn a_death_by_signal_is_a_failure_that_shows_what_was_running() {
    let mut job = Job::start(Way::Late);
    let mut recorder = job.recorder(&["--json", "-o", "/dev/null"]);
    // It reads nothing until the job has gone.
    recorder.signal(libc::SIGSTOP);
    wait_until("it has stopped", || state(recorder.pid()) == 'T');
    job.ask("work 2");
    job.send("crash");
    wait_until("the job is dead", || state(job.pid()) == 'Z');
    recorder.signal(libc::SIGCONT);
    let report = only(&recorder.wait().exits(1).stderr_has("killed by SIGABRT"));
    assert_eq!(
        json!([report["outcome"], report["cause"], report["signal"]]),
        json!(["failed", "target_crashed", libc::SIGABRT])
    );
    assert_counts(&report, "kernels", &[(SCALE, 2), (OFFSET, 4)]);
    assert_eq!(unfinished(&report), ["about to crash", SCALE]);
}

#[test]
fn a_death_by_signal_shows_what_was_running_even_if_the_ring_dies_too() {
    let confine = fixture("cc", "safety/confine.c", &[&format!("{}/common.c", Rocm::SOURCES)]);
    let rule = format!("deny:{}", libc::SYS_memfd_create);
    let mut job = Job::of(command(confine).args([&rule, &Rocm::current().path("bin/job")]));
    let mut top = super::recording(&mut job.rocinject(&["top", "--json"]));
    job.ask("hang");
    top.expect_stdout("hipStreamSynchronize");
    job.signal(libc::SIGKILL);
    let last = top.wait().exits(1).stderr_has("killed by SIGKILL").json().pop().unwrap();
    assert!(unfinished(&last).contains(&"stuck()"), "{last}");
}
