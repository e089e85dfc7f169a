//! Which thread runs the calls, and when it is traced.

use super::{NONE, PROMPT, attach, cycle};
use crate::support::{Host, Launch, state, status_field, threads, wait_until};

fn helpers(host: &Host) -> Vec<u32> {
    threads(host.pid()).iter().filter(|thread| thread.name == "rocp-bg-attach").map(|thread| thread.tid).collect()
}

fn traced(host: &Host) -> Vec<u32> {
    threads(host.pid()).iter().filter(|thread| thread.tracer != 0).map(|thread| thread.tid).collect()
}

#[test]
fn the_oldest_helper_thread_runs_every_call() {
    let mut host = Host::with(&["--threads", "2"]);
    let [oldest] = helpers(&host)[..] else { panic!("no single helper thread") };
    // A younger thread of the same name is there even before the first attach.
    ["title rocp-bg-attach", "threads 1", "title host"].iter().for_each(|line| host.ask(line));
    for _ in 0..2 {
        cycle(&host.id()).run().succeeds();
        assert_eq!([host.expect("attach").field::<u32>("tid"), host.expect("detach").field("tid")], [oldest; 2]);
        assert_eq!(helpers(&host).len(), 3, "the SDK's own thread inherits the name too");
    }
}

#[test]
fn only_the_helper_thread_is_traced_and_only_during_the_calls() {
    let mut host = Host::with(&["--threads", "4"]);
    let helper = helpers(&host);
    let idle: Vec<u32> =
        threads(host.pid())[1..].iter().map(|thread| thread.tid).filter(|tid| *tid != helper[0]).collect();
    wait_until("they sleep", || idle.iter().all(|&tid| state(tid) == 'S'));
    // A thread that is stopped, however briefly, has to go back to sleep.
    let sleeps = || idle.iter().map(|&tid| status_field(tid, "voluntary_ctxt_switches").unwrap()).collect::<Vec<_>>();
    let before = sleeps();

    let mut run = attach(&host.id()).envs([("ROCP_TEST_ATTACH", "block"), ("ROCP_TEST_DETACH", "block")]).start();
    host.expect("blocked");
    assert_eq!(traced(&host), helper);
    host.ask("release");
    run.expect_stdout(PROMPT);
    assert_eq!(traced(&host), NONE);
    run.send("");
    host.expect("blocked");
    assert_eq!(traced(&host), helper);
    host.ask("release");
    run.wait().succeeds();

    assert_eq!(traced(&host), NONE);
    assert_eq!(sleeps(), before);
    assert_eq!(host.lines("interrupted"), []);
}
