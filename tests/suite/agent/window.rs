//! The window ends by itself.

use std::fs;
use std::time::{Duration, Instant, SystemTime};

use super::{ended, installs, row};
use crate::capture::front_ends::front_end;
use crate::capture::{author, files_of, listed, on, only};
use crate::support::{Host, Launch, Rocm, library, status_field, threads, wait_until};

const TIMER: &str = "rocinject-timer";

fn timers(pid: u32) -> Vec<u32> {
    threads(pid).into_iter().filter(|thread| thread.name == TIMER).map(|thread| thread.tid).collect()
}

pub fn await_no_timer(pid: u32) {
    wait_until("the timer's thread has gone", || timers(pid).is_empty());
}

fn with_test_tool(host: &Host, arguments: &str) -> std::process::Command {
    on(host, &format!("--attach-children=false -t {} {arguments}", Rocm::current().test_tool()))
}

#[test]
fn it_ends_on_time_though_rocinject_was_killed() {
    for rocm in installs() {
        let host = Host::start(&mut rocm.host());
        let mut capturing = on(&host, "--kernel-trace -o x -d 1000").start();
        capturing.expect_stdout("Attaching for");
        capturing.signal(libc::SIGKILL);
        capturing.wait().dies_of(libc::SIGKILL);

        let [file] = listed(&ended(&host)).try_into().unwrap();
        let results: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        assert!(results["end"].as_u64().unwrap() - results["start"].as_u64().unwrap() >= 1_000_000_000);
        on(&host, "list").run().succeeds().stdout_has("ended a capture at").stdout_has(&file);
        assert_eq!(files_of(&mut on(&host, "detach --json")), [file]);
        assert_eq!(only(&on(&host, "detach --json").run().exits(1))["cause"], "not_attached");
        assert!(row(&host)["files"].is_null());
        await_no_timer(host.pid());
    }
}

#[test]
fn attach_returns_at_once_and_a_detach_may_come_first() {
    let host = Host::with(&[]);
    on(&host, "attach --kernel-trace -d 3600000").run().succeeds();
    let row = row(&host);
    let length = row["ends_at"].as_f64().unwrap() - row["attached_at"].as_f64().unwrap();
    assert!((3600.0..3660.0).contains(&length), "{row}");
    assert_eq!(author(&files_of(&mut on(&host, "detach --json"))[0]), host.pid());
    await_no_timer(host.pid());
}

#[test]
fn a_window_with_a_start_time_ends_by_the_wall_clock() {
    let host = Host::with(&[]);
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    on(&host, &format!("attach --kernel-trace --start-at {start} -d 3600000")).run().succeeds();
    assert_eq!(row(&host)["ends_at"].as_f64(), Some(start as f64 + 3600.0));
    on(&host, "detach").run().succeeds();

    on(&host, "attach --kernel-trace --start-at +1s -d 3s").run().succeeds();
    assert_eq!(listed(&ended(&host)).len(), 1);
}

#[test]
fn the_timer_sleeps_with_signals_blocked_and_is_not_inherited() {
    let mut host = Host::with(&[]);
    with_test_tool(&host, "attach -d 3600000").run().succeeds();
    let is_waiting = |tid| {
        let call = fs::read_to_string(format!("/proc/{tid}/syscall")).unwrap();
        call.split(' ').nth(4).is_some_and(|timeout| timeout != "0x0") && call.starts_with("202 ")
    };
    wait_until("the timer waits for its deadline", || timers(host.pid()).into_iter().any(is_waiting));
    let [timer] = timers(host.pid()).try_into().unwrap();
    let switches = || status_field(timer, "voluntary_ctxt_switches");
    let blocked = threads(host.pid()).into_iter().find(|thread| thread.tid == timer).unwrap().blocked_signals;
    assert!(
        [libc::SIGTERM, libc::SIGINT, libc::SIGCHLD, libc::SIGPROF]
            .iter()
            .all(|signal| blocked >> (signal - 1) & 1 == 1)
    );
    let before = switches();
    host.ask("fork");
    assert_eq!(threads(host.child()).len(), 1);
    host.ask("sleep 1");
    assert_eq!(switches(), before);
    host.finish().succeeds();
}

#[test]
fn a_timer_and_a_detach_that_race_make_one_detach() {
    let mut host = Host::with(&[]);
    // The timer is first, and the detach has to wait for it.
    with_test_tool(&host, "attach -d 0 --env ROCP_TEST_DETACH=block").run().succeeds();
    host.expect("blocked");
    assert_eq!(row(&host)["outcome"], "busy");
    let mut detaching = on(&host, "detach").start();
    wait_until("the detach is in the target", || threads(host.pid()).iter().any(|thread| thread.tracer != 0));
    host.ask("release");
    detaching.wait().succeeds();
    // Then at every distance.
    for millis in (0..60).map(|round| round % 6) {
        with_test_tool(&host, &format!("attach -d {millis} --env ROCP_TEST_DETACH=")).run().succeeds();
        on(&host, "detach").run().succeeds();
    }
    host.ping();
    assert_eq!(["attached", "detached"].map(|line| host.lines(line).len()), [61, 61]);
}

#[test]
fn a_new_capture_is_not_ended_by_an_earlier_timer() {
    let mut host = Host::with(&[]);
    with_test_tool(&host, "attach -d 900").run().succeeds();
    on(&host, "detach").run().succeeds();
    with_test_tool(&host, "attach").run().succeeds();
    host.ask("sleep 1");
    assert_eq!((host.lines("detached").len(), &row(&host)["outcome"]), (1, &"attached".into()));
}

#[test]
fn in_a_stopped_process_it_ends_when_that_runs_again() {
    let mut host = Host::with(&[]);
    with_test_tool(&host, "attach -d 1000").run().succeeds();
    let due = Instant::now() + Duration::from_secs(1);
    host.signal(libc::SIGSTOP);
    wait_until("the window is over", || Instant::now() > due);
    assert_eq!(host.lines("detach"), []);
    host.signal(libc::SIGCONT);
    host.expect("detached");
}

#[test]
fn a_detach_that_timed_out_has_its_files_listed_by_the_next() {
    let mut host = Host::with(&[]);
    let rocm = Rocm::current();
    let tools = format!("-t {}:{} --env ROCP_TEST_DETACH=block", rocm.stock_tool(), rocm.test_tool());
    let outcome = on(&host, &format!("--json --kernel-trace -o x -d 0 --timeout 1 {tools}")).run().exits(1);
    assert_eq!(only(&outcome)["cause"], "timeout");
    host.ask("release");
    ended(&host);
    assert_eq!(files_of(&mut on(&host, "detach --json")), [host.directory.path("x_results.db")]);
}

#[test]
fn the_library_has_the_target_end_the_window_of_a_front_end_that_died() {
    let host = Host::with(&[]);
    let variables = "ROCPROF_KERNEL_TRACE=1 ROCPROF_OUTPUT_FILE_NAME=x ROCPROF_ATTACH_DURATION=1";
    front_end(&format!("{variables} load {} call rocattach_attach {}", library().display(), host.pid()))
        .run()
        .succeeds();
    assert_eq!(listed(&ended(&host)), [host.directory.path("x_results.db")]);
}
