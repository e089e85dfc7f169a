//! Each target's window is its own: no other target, and no reader of ours, can hold it open.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::time::UNIX_EPOCH;

use libc::{SIGINT, SIGKILL};

use super::{assert_profiled_once, at_prompt, attach, cycle, forest, through_shell};
use crate::support::{Host, Launch, Rocm, Snapshot, TempDir, command, fixture, state, wait_until};

/// A short window that only we can end: the agent's own timer would hide a late detach.
fn briefly(pids: &str) -> Command {
    let mut briefly = attach(pids);
    briefly.args(["-d", "100"]).env("ROCINJECT_NO_AGENT", "1");
    briefly
}

/// A host in which a call stops at each system call, and so gets on only while we serve it.
fn stepped() -> Host {
    Host::with(&["--load", &fixture("cc", "command/handlers.c", &["-shared", "-fPIC"])])
}

#[test]
fn a_rank_that_hangs_in_its_attach_keeps_no_other_traced() {
    let (mut hung, mut healthy) = (Host::with(&["--setenv", "ROCP_TEST_ATTACH=block"]), Host::with(&[]));
    let mut run = briefly(&format!("{},{}", hung.pid(), healthy.pid())).start();
    hung.expect("blocked");
    healthy.expect("detached");
    hung.ask("release");
    run.wait().succeeds();
    assert_profiled_once(&mut hung);
}

#[test]
fn more_hung_attaches_than_descriptors_leave_room_for_a_detach() {
    let (mut healthy, gate) = (Host::with(&[]), TempDir::shared());
    let script = format!("block:{}", gate.fifo("gate"));
    let hung: Vec<_> = (0..40).map(|_| Host::start(Rocm::current().host().env("ROCP_TEST_ATTACH", &script))).collect();
    let pids: Vec<_> = [&healthy].into_iter().chain(&hung).map(Host::id).collect();
    let mut run = through_shell(r#"ulimit -n 64; ROCINJECT_NO_AGENT=1 exec "$@""#, &briefly(&pids.join(","))).start();
    healthy.expect("detached");
    let _open = File::options().read(true).write(true).open(gate.join("gate")).unwrap();
    run.wait().succeeds();
}

/// The two ends of a terminal: the keyboard, and what programs write to.
#[allow(unsafe_code)]
fn terminal() -> (File, OwnedFd) {
    let keyboard = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx").unwrap();
    // SAFETY: neither call touches memory, and the second returns a new descriptor.
    let terminal = unsafe {
        libc::unlockpt(keyboard.as_raw_fd());
        let other =
            libc::ioctl(keyboard.as_raw_fd(), libc::TIOCGPTPEER, libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC);
        assert!(other >= 0);
        OwnedFd::from_raw_fd(other)
    };
    (keyboard, terminal)
}

#[test]
fn a_stopped_terminal_holds_up_neither_a_stepped_call_nor_the_detach() {
    let (mut host, (mut keyboard, terminal)) = (stepped(), terminal());
    keyboard.write_all(b"\x13").unwrap();
    let mut run = briefly(&host.id());
    // Long enough for the progress line to be due.
    run.env("ROCP_TEST_ATTACH", "sleep:1200,syscalls:1000");
    let mut run = run.stdout(terminal.try_clone().unwrap()).stderr(terminal).start();
    host.expect("attached");
    host.expect("detached");
    assert!(!matches!(state(run.pid()), 'Z' | 'X'), "nothing was stopped");
    keyboard.write_all(b"\x11").unwrap();
    run.wait().succeeds();
}

#[test]
fn a_pipe_that_nobody_reads_does_not_hold_up_the_detach() {
    let (mut host, (mut reader, writer)) = (Host::with(&[]), io::pipe().unwrap());
    let filler = command("cat").arg("/dev/zero").stdout(writer.try_clone().unwrap()).start();
    wait_until("the pipe is full", || {
        fs::read_to_string(format!("/proc/{}/wchan", filler.pid())).unwrap().contains("pipe_w")
    });
    drop(filler);
    let mut run = briefly(&host.id()).stdout(writer).start();
    host.expect("detached");
    io::copy(&mut reader, &mut io::sink()).unwrap();
    run.wait().succeeds();
}

#[test]
fn an_interrupt_before_the_start_leaves_the_target_as_it_was() {
    // Within three seconds of the start, the checks are over and only the calls are left.
    for delay in [2.9, 3600.0] {
        for rocm in [Rocm::current(), Rocm::v7_2()] {
            let host = Host::start(&mut rocm.host());
            let start = format!("{:.3}", UNIX_EPOCH.elapsed().unwrap().as_secs_f64() + delay);
            let before = Snapshot::of(host.pid());
            let mut run = cycle(&host.id()).args(["--json", "--start-at", &start]).start();
            run.expect_stderr(if delay < 3.0 { "Attaching to PID" } else { "Waiting until" });
            wait_until("it sleeps", || state(run.pid()) == 'S');
            run.signal(SIGINT);
            assert_eq!(run.wait().exits(1).json()[0]["cause"], "interrupted");
            assert_eq!(Snapshot::of(host.pid()), before);
        }
    }
}

#[test]
fn an_interrupt_is_heard_in_stepped_calls() {
    // With several, there is always a stop to serve.
    let mut hosts = [(); 8].map(|()| stepped());
    let mut run = cycle(&hosts.each_ref().map(Host::id).join(","));
    let mut run = run.arg("--json").env("ROCP_TEST_ATTACH", "syscalls:99999999999").start();
    hosts.iter_mut().for_each(|host| drop(host.expect("attach")));
    run.signal(SIGINT);
    let outcome = run.wait().exits(1).stderr_has("interrupted; the call is still running");
    assert_eq!(outcome.json().iter().filter(|object| object["cause"] == "interrupted").count(), hosts.len());
}

#[test]
#[ignore = "slow"]
fn ranks_that_are_stuck_in_the_kernel_are_given_up_together() {
    let (mut ranks, gate) = (forest(16), TempDir::shared());
    let mut run = cycle(&ranks.id());
    let mut run =
        run.args(["--timeout", "1", "--json"]).env("ROCP_TEST_ATTACH", format!("stuck:{}", gate.fifo("gate"))).start();
    (0..16).for_each(|_| drop(ranks.expect("blocked")));
    let outcome = run.wait().exits(1).stderr_has("the call is still running");
    assert_eq!(outcome.json().iter().filter(|object| object["cause"] == "timeout").count(), 16);
    let _open = File::options().read(true).write(true).open(gate.join("gate")).unwrap();
    (0..16).for_each(|_| drop(ranks.expect("attached")));
    ranks.finish().succeeds();
}

#[test]
fn the_death_of_a_rank_is_told_with_its_time_and_manner() {
    let mut hosts = [(); 4].map(|()| Host::with(&[]));
    let mut run = attach(&hosts.each_ref().map(Host::id).join(",")).arg("--json").start();
    run.expect_stderr("Press Enter");
    hosts[1].signal(SIGKILL);
    run.expect_stderr(&format!("PID {} exited while attached, killed by SIGKILL, at 2", hosts[1].pid()));
    hosts[2].send("quit 7");
    run.expect_stderr(&format!("PID {} exited while attached, with status 7, at 2", hosts[2].pid()));
    let reports = run.finish().stderr_has(" s after its attach").json();
    assert_eq!([&reports[1]["signal"], &reports[2]["exit_status"]], [SIGKILL, 7]);
    assert!(reports[1]["exited_at"].as_f64() > reports[1]["attached_at"].as_f64() && reports[0]["exited_at"].is_null());
}

#[test]
fn input_that_was_never_open_is_named_as_what_ended_the_capture() {
    let host = Host::with(&[]);
    let outcome = through_shell(r#"exec "$@" </dev/null"#, &attach(&host.id())).run().succeeds();
    outcome.stderr_has("standard input is at its end").stderr_has("give its length with -d");
    let mut run = at_prompt(&mut attach(&host.id()));
    run.send("");
    assert_eq!(run.wait().succeeds().stderr, "");
}
