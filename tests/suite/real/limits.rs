//! The checks on files and paths, against what the real tool writes and takes.

use std::fs;

use super::job::{Job, path};
use crate::support::Launch;

const EVERY_FORMAT: [&str; 8] = ["--kernel-trace", "--stats", "-f", "csv", "json", "pftrace", "otf2", "rocpd"];

#[test]
#[ignore = "needs a ROCm install"]
fn every_format_passes_when_whole_and_fails_when_cut() {
    let mut job = Job::start();
    let report = job.capture(&[&EVERY_FORMAT[..], &["-o", "whole"]].concat(), |job| drop(job.work(3)));
    assert!(report["files"].as_array().unwrap().len() > 8, "{report}");
    for (index, ending) in ["_kernel_trace.csv", "_results.json", "_results.pftrace", "_results.db"].iter().enumerate()
    {
        job.rocinject(&["attach", "--kernel-trace", "-f", "csv", "-o", &format!("cut{index}")]).run().succeeds();
        job.work(1);
        let whole = fs::read(job.directory.join(format!("whole{ending}"))).unwrap();
        fs::write(job.directory.join(format!("cut{index}_more{ending}")), &whole[..whole.len() - 3]).unwrap();
        job.rocinject(&["detach"]).run().exits(1).stderr_has(&format!("_more{ending} is cut short"));
    }
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn the_longest_path_that_is_allowed_for_a_database_works() {
    let mut job = Job::start();
    let above = job.directory.path(&"d".repeat(250));
    let directory = |prefix: usize| format!("{above}/{}", "e".repeat(prefix - above.len() - "//x".len()));
    let refused = job.rocinject(&["attach", "--kernel-trace", "-o", "x", "--output-directory", &directory(489)]).run();
    refused.exits(1).stderr_has("too long for a database");
    let report =
        job.capture(&["--kernel-trace", "-o", "x", "--output-directory", &directory(488)], |job| drop(job.work(1)));
    assert_eq!(report["files"][0]["path"], format!("{}/x_results.db", directory(488)));
    job.ends_well();
}

#[test]
#[ignore = "needs a ROCm install"]
fn rocms_own_counter_definitions_pass_the_check() {
    let mut job = Job::start();
    let definitions = path("share/rocprofiler-sdk/config.yaml");
    let outcome = job.rocinject(&["doctor", "--force", "--pmc", "SQ_WAVES", "-E", &definitions]).run().succeeds();
    assert!(!outcome.stderr.contains("define none"), "{outcome}");
    job.ends_well();
}
