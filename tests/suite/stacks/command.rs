//! The text of `dump`, and what it adds about the GPU.

use std::process::Command;

use serde_json::json;

use super::{FIXTURES, PYTHON, dump, waits};
use crate::queues::ROCR;
use crate::support::{Launch, Process, Rocm, command, rocinject, wait_until};

/// A script among the fixtures, on the stand-in's HIP.
pub fn on_gpu(name: &str) -> Command {
    let mut python = command(PYTHON);
    python.args(["-B", &format!("{FIXTURES}/{name}")]).env("LD_LIBRARY_PATH", Rocm::current().path("lib"));
    python
}

/// Such as `main (train.py:36)`, for the line of that script that holds `code`.
pub fn place(script: &str, function: &str, code: &str) -> String {
    let source = std::fs::read_to_string(format!("{FIXTURES}/{script}")).unwrap();
    format!("{function} ({script}:{})", 1 + source.lines().position(|line| line.trim().starts_with(code)).unwrap())
}

/// Rank 1 is the one that skips the collective.
pub fn rank(rank: u32) -> Command {
    let mut python = on_gpu("train.py");
    python.arg("1").env("RANK", rank.to_string());
    python
}

pub fn pids(ranks: &[Process]) -> String {
    ranks.iter().map(|rank| rank.pid().to_string()).collect::<Vec<_>>().join(",")
}

/// The text of a dump, once every rank has got to its last step.
pub fn hung(ranks: &[Process]) -> String {
    let mut text = String::new();
    wait_until("the job hangs", || {
        let last = std::mem::replace(&mut text, rocinject(&["dump", "-p", &pids(ranks)]).run().succeeds().stdout);
        last == text && text.lines().filter(|line| line.starts_with("rank")).all(|line| line.contains("<- main"))
    });
    text
}

#[test]
fn the_rank_that_skipped_a_collective_is_first_with_its_line() {
    let ranks: Vec<_> = (0..4).map(|number| rank(number).start()).collect();
    let at = |function, code| place("train.py", function, code);
    let saving = [at("save_checkpoint", "os.read"), at("main", "save_checkpoint()")].join(" <- ");
    let reducing = [at("all_reduce", "gpu.hip.hipStream"), at("main", "all_reduce(step")].join(" <- ");
    let module = at("<module>", "main()");
    let expected = format!(
        "rank 1       read <- {saving} <- {module}\nranks 0,2-3  hipStreamSynchronize <- {reducing} <- {module}\n"
    );
    assert_eq!(hung(&ranks), expected);
}

#[test]
fn a_queue_is_shown_by_its_kernels_and_whether_it_moves() {
    for (state, moving, words) in [("stuck", false, "not moving"), ("moving", true, "moving")] {
        let variables = [("LD_PRELOAD", &**ROCR), ("GPU_KERNEL", "_Z6reducePfi"), ("GPU_QUEUE", state)];
        let mut job = command("cat").envs(variables).start();
        job.send("ready");
        job.expect("ready");
        let ran =
            rocinject(&["dump", &job.pid().to_string()]).run().succeeds().stdout_has(&format!("GPU queue, {words}: "));
        let queue = &dump(job.pid())["gpu_queues"][0];
        assert_eq!(queue["moving"], moving);
        if !moving {
            ran.stdout_has(": reduce, second_kernel\n");
            assert_eq!(queue["waiting"], json!(["reduce", "second_kernel"]));
        }
    }
}

#[test]
fn a_kept_ring_adds_what_has_not_ended() {
    let mut ranks = [rank(0).env("STEPPED", "1").start()];
    ranks[0].expect("ready");
    rocinject(&["record", "--keep", "-p", &pids(&ranks)]).run().succeeds();
    ranks[0].send("");
    let text = hung(&ranks);
    assert!(text.contains("\n        not ended: ncclDevKernel_Generic_1"), "{text}");
    let unfinished = &dump(ranks[0].pid())["unfinished"];
    assert!(unfinished.as_array().unwrap().iter().any(|span| span["name"] == "hipStreamSynchronize"), "{unfinished}");
    rocinject(&["record", "--last", "-o", "/dev/null", "-p", &pids(&ranks)]).run().succeeds();
}

#[test]
fn verbose_shows_the_threads_that_are_folded_away() {
    let target = waits(&["epoll", "lock"]);
    let pid = target.pid().to_string();
    let brief = rocinject(&["dump", &pid]).run().succeeds().stdout_has("another thread: pthread_mutex_lock <- in_lock");
    assert!(!brief.stdout_has("1 helper thread is not shown").stdout.contains("in_epoll"));
    rocinject(&["dump", "-v", &pid])
        .run()
        .succeeds()
        .stdout_has("\"epoll\", sleeping in epoll_wait")
        .stdout_has("in_epoll");
}

#[test]
fn a_process_that_is_not_there_fails_alone() {
    let target = waits(&[]);
    let ran = rocinject(&["dump", "--json", "-p", &format!("2147483647,{}", target.pid())]).run().exits(3);
    let outcomes: Vec<_> = ran.json().iter().map(|object| json!([object["outcome"], object["cause"]])).collect();
    assert_eq!(outcomes, [json!(["failed", "no_such_process"]), json!(["dumped", null])]);
}
