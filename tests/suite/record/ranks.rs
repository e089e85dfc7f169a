//! Comparing the ranks on one machine, with no Slurm.

use serde_json::{Value, json};

use super::{Job, SCALE, Way, recording, stop};
use crate::support::{Launch, Outcome, Rocm, rocinject, wait_until};

pub(super) struct Ranks(Vec<Job>);

impl Ranks {
    pub fn start(count: usize) -> Self {
        let job = |rank: usize| {
            Job::of(Way::Launch.command(&Rocm::current().path("bin/job")).env("SLURM_PROCID", rank.to_string()))
        };
        Self((0..count).map(job).collect())
    }

    pub fn rocinject(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = rocinject(arguments);
        command.args(["-p", &self.0.iter().map(|job| job.id()).collect::<Vec<_>>().join(",")]);
        command
    }

    pub fn ask(&mut self, commands: &[&str]) {
        commands.iter().for_each(|command| self.0.iter_mut().for_each(|job| job.ask(command)));
    }

    fn record(&mut self, commands: &[&str]) -> Outcome {
        let recorder = recording(&mut self.rocinject(&["record", "--json", "-o", "/dev/null"]));
        self.ask(commands);
        stop(recorder).succeeds()
    }
}

fn each(ran: &Outcome, field: &str) -> Value {
    ran.json().iter().map(|object| object[field].clone()).collect()
}

#[test]
fn the_slow_rank_and_its_kernel_are_named_and_not_those_that_wait_for_it() {
    let mut ranks = Ranks::start(3);
    let even = ranks.record(&["on 1 takes 33000", "work 10"]).stderr_has("No straggler");
    assert_eq!(each(&even, "slow_kernels"), json!([[], [], []]));

    let ran = ranks.record(&["on 1 takes 90000", "work 10", "on 02 collective 700000", "on 1 collective 100000"]);
    assert_eq!(each(&ran, "compute_ns"), json!([400_000, 1_000_000, 400_000]));
    assert_eq!(each(&ran, "collective_ns"), json!([700_000, 100_000, 700_000]));
    assert_eq!(each(&ran, "straggler"), json!([false, true, false]));
    assert_eq!(each(&ran, "slow_kernels"), json!([[], [{"name": SCALE, "mean_ns": 90_000, "median_ns": 30_000}], []]));
    let pid = ranks.0[1].id();
    ran.stderr_has(&format!(
        "Straggler: rank 1 (PID {pid}) lost 600 us, 60.0% of its compute time, most of it in {SCALE}"
    ));
}

#[test]
fn a_rank_that_comes_late_to_the_collectives_is_named() {
    let ran = Ranks::start(3).record(&["work 10", "on 01 collective 500000000", "on 2 collective 1000000"]);
    assert_eq!(each(&ran, "straggler"), json!([false, false, true]));
    ran.stderr_has("spent 1.00 ms in collectives and most ranks 500 ms");
}

#[test]
fn a_hung_job_is_grouped_by_what_each_rank_was_doing() {
    let mut ranks = Ranks::start(4);
    ranks.rocinject(&["record", "--keep"]).run().succeeds();
    ranks.ask(&["work 2", "on 013 hang"]);
    let last = || ranks.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run().succeeds();
    wait_until("every rank has been still for long enough", || last().stderr.contains("  0-1,3  "));
    let ran = last()
        .stderr_has("in one of: stuck(); ")
        .stderr_has("No progress for ")
        .stderr_has(": the odd one is rank 2 (PID ");
    assert_eq!(
        each(&ran.stderr_has("), idle after kernel add_offset"), "straggler"),
        json!([false, false, true, false])
    );
}

#[test]
fn a_verdict_is_in_the_json_of_record_and_top_and_can_fail_them() {
    let mut ranks = Ranks::start(3);
    let mut run = |arguments: &[&str], slow: &str| {
        let mut command = ranks.rocinject(arguments);
        let recorder = recording(command.arg("--json"));
        ranks.ask(&[slow, "work 20"]);
        stop(recorder)
    };
    let record = ["record", "-o", "/dev/null", "--fail-on", "Stalled, straggler"];
    assert_eq!(each(&run(&record, "takes 30000").succeeds(), "verdict"), json!(["ok", "ok", "ok"]));
    assert_eq!(each(&run(&record, "on 1 takes 90000").exits(4), "verdict"), json!(["ok", "straggler", "ok"]));
    run(&["record", "-o", "/dev/null", "--fail-on", "stalled"], "on 1 takes 90000").succeeds();

    ranks.ask(&["spin"]);
    let top = ranks.rocinject(&["top", "--json", "-d", "1200ms", "--fail-on", "straggler"]).run().exits(4);
    assert_eq!(each(&top, "verdict").as_array().unwrap()[..3], ["ok", "straggler", "ok"]);
}

#[test]
fn the_tables_follow_top_by_and_collective() {
    let mut ranks = Ranks::start(1);
    let options = ["record", "--json", "-o", "/dev/null", "--top", "1", "--by", "grid", "--collective", "add_offset"];
    let recorder = recording(&mut ranks.rocinject(&options));
    ranks.ask(&["work 10"]);
    let ran = stop(recorder).succeeds();
    let table: Vec<_> = ran.stderr.lines().skip_while(|line| !line.contains("  KERNEL")).skip(1).take(2).collect();
    assert!(table[0].contains("scale_values") && table[1] == "and 1 more", "{ran}");
    let object = &ran.json()[0];
    assert_eq!(json!([object["kernels"][0]["grid"], object["compute_ns"]]), json!([[256, 2, 1], 300_000]));

    for (option, value) in [("--top", "0"), ("--by", "size"), ("--collective", "*"), ("--fail-on", "slow")] {
        ranks.rocinject(&["top", option, value]).run().exits(2).stderr_has(value);
    }
}

#[test]
fn eight_ranks_that_fail_alike_give_the_error_once() {
    let ranks = Ranks::start(8);
    let ran = ranks.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run().exits(1);
    let remedies = each(&ran, "remedy");
    assert_eq!(ran.stderr.matches(remedies[7].as_str().unwrap()).count(), 1, "{ran}");
    assert!(ranks.0.iter().all(|job| ran.stderr.contains(&format!("PID {}", job.id()))), "{ran}");
    assert_eq!(ran.stderr.lines().count(), 2, "{ran}");
}
