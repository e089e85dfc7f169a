//! Stack samples in `record` and `top`, and the dump that ends a window without progress.

use serde_json::Value;

use super::command::{hung, on_gpu, pids, place, rank};
use super::functions;
use crate::support::{Launch, Outcome, Process, TempDir, rocinject, state, status_field, threads, wait_until};

fn loader() -> Process {
    let mut job = on_gpu("data.py").start();
    job.expect("ready");
    job
}

fn record(pids: &str, words: &str) -> Outcome {
    rocinject(&["record", "-p", pids]).args(words.split(' ')).run()
}

fn names_load_batch(object: &Value) -> bool {
    object["idle"].to_string().contains(&place("data.py", "load_batch", "time.sleep(0.04)"))
}

#[test]
fn idle_time_is_put_down_to_the_python_function_here_and_in_the_saved_trace() {
    let (job, directory) = (loader(), TempDir::private());
    let (pid, trace) = (job.pid().to_string(), directory.path("trace.json"));
    let recorded = &record(&pid, &format!("-d 1s --json -o {trace}")).succeeds().json()[0];
    assert!(names_load_batch(recorded), "{recorded}");
    assert!(recorded["threads"].is_null(), "a job that moves is not dumped");
    assert!(!std::fs::read_to_string(&trace).unwrap().contains("bystander"));
    assert_eq!(rocinject(&["report", "--json", &trace]).run().succeeds().json()[0]["idle"], recorded["idle"]);

    let off = &record(&pid, &format!("-d 300ms --json --stacks=no -o {trace}2")).succeeds().json()[0];
    assert!(!off["idle"].as_array().unwrap().is_empty() && !names_load_batch(off), "{off}");
    assert!(!std::fs::read_to_string(format!("{trace}2")).unwrap().contains("data.py:"));
}

#[test]
fn top_names_the_function_and_stops_no_thread_for_it() {
    let job = loader();
    let mut top = rocinject(&["top", "-p", &job.pid().to_string()]).start();
    top.expect_stdout("load_batch (data.py:");
    let sleeps = || status_field(job.pid(), "voluntary_ctxt_switches");
    let before = sleeps();
    top.signal(libc::SIGINT);
    top.wait().succeeds();
    assert_eq!(sleeps(), before);
}

#[test]
fn a_job_that_has_already_hung_ends_with_a_dump() {
    let ranks: Vec<_> = (0..3).map(|number| rank(number).start()).collect();
    hung(&ranks);
    let saving = format!("rank 1     read <- {}", place("train.py", "save_checkpoint", "os.read"));
    let run = |words: &str| record(&pids(&ranks), format!("-d 200ms -o /dev/null {words}").trim_end());
    run("").stdout_has(&saving).stdout_has("ranks 0,2  hipStreamSynchronize <- all_reduce");
    assert_eq!(functions(&run("--json").json()[1]["threads"][0], "python")[0], "save_checkpoint");
    assert!(!run("--stacks=no").stdout.contains("train.py:"));
}

#[test]
fn the_trace_of_a_hung_job_has_its_dump_whole_or_not_at_all() {
    let (ranks, directory) = ([0, 1, 2].map(|number| rank(number).start()), TempDir::private());
    hung(&ranks);
    let [trace, edited] = ["trace.json", "edited.json"].map(|name| directory.path(name));
    let recorded = record(&pids(&ranks), &format!("-d 200ms --json -o {trace}")).json();
    assert_eq!(functions(&recorded[1]["threads"][0], "python")[0], "save_checkpoint");
    assert_eq!(rocinject(&["report", "--json", &trace]).run().succeeds().json(), recorded);
    let saving = format!("rank 1     read <- {}", place("train.py", "save_checkpoint", "os.read"));
    rocinject(&["report", &trace]).run().succeeds().stdout_has(&saving);

    let text = std::fs::read_to_string(&trace).unwrap();
    let is_kept = |line: &&str| !(line.contains("rocinject_dump") && line.contains("save_checkpoint"));
    let lines: Vec<_> = text.lines().filter(is_kept).collect();
    std::fs::write(&edited, lines.join("\n")).unwrap();
    let ran = rocinject(&["report", "--json", &edited]).run().stderr_has("only a part of its dump");
    assert_eq!(ran.json().iter().map(|object| object["threads"].is_array()).collect::<Vec<_>>(), [true, false, true]);
}

#[test]
fn a_process_that_cannot_load_the_recorder_is_dumped_and_still_a_failure() {
    let mut ranks = [rank(1).start()];
    hung(&ranks);
    ranks[0].signal(libc::SIGSTOP);
    wait_until("it has stopped", || threads(ranks[0].pid()).iter().all(|thread| state(thread.tid) == 'T'));
    record(&pids(&ranks), "-d 200ms -o /dev/null").exits(1).stdout_has("rank 1  (stopped) read <- save_checkpoint");
}
