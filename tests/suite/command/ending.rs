//! What ends the wait, and that the target is detached whatever it was.

use std::io::{self, Read};

use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::{NONE, PROMPT, assert_profiled_once, at_prompt, attach, cycle, detach_success, finished, through_shell};
use crate::support::{Host, Launch, Process, command, rocinject, state, status_field, threads, wait_until};

const SIGNALS: [(i32, &str); 3] = [(SIGINT, "SIGINT"), (SIGTERM, "SIGTERM"), (SIGHUP, "SIGHUP")];
const AN_HOUR: [&str; 2] = ["-d", "3600000"];

/// Ends the wait by a signal, or else by Enter.
fn end(run: &mut Process, signal: Option<i32>) {
    match signal {
        Some(signal) => run.signal(signal),
        None => run.send(""),
    }
}

fn endings() -> impl Iterator<Item = Option<i32>> {
    SIGNALS.into_iter().map(|(signal, _)| Some(signal)).chain([None])
}

#[test]
fn enter_detaches_and_the_next_line_is_left_unread() {
    let mut host = Host::with(&[]);
    let mut run = at_prompt(&mut through_shell(r#""$@" && read -r rest && echo "rest=$rest""#, &attach(&host.id())));
    assert_eq!(finished(&mut host, "attached"), [host.pid()]);
    assert_eq!(finished(&mut host, "detached"), NONE);
    run.send("any text\nsecond line");
    let outcome = run.wait().succeeds().stdout_has("rest=second line");
    assert!(!outcome.stdout.contains("Caught signal"), "{outcome}");
    assert_profiled_once(&mut host);
}

#[test]
fn the_end_of_input_detaches_in_all_its_forms() {
    for redirection in ["", "</dev/null", "<&-", "</", "0>/dev/null"] {
        let mut host = Host::with(&[]);
        let outcome = through_shell(&format!(r#"exec "$@" {redirection}"#), &attach(&host.id())).run();
        outcome.succeeds().stdout_has(&detach_success(host.pid()));
        assert_profiled_once(&mut host);
    }
}

#[test]
fn each_signal_detaches_with_or_without_a_duration() {
    for (signal, name) in SIGNALS {
        for (options, waiting) in [(&[][..], PROMPT), (&AN_HOUR, "msec...\n\n")] {
            let mut host = Host::with(&[]);
            let mut run = attach(&host.id()).args(options).start();
            run.expect_stdout(waiting);
            run.signal(signal);
            run.wait()
                .succeeds()
                .stdout_has(&format!("{waiting}\nCaught signal {name}\nDetaching."))
                .stdout_has(&detach_success(host.pid()));
            assert_profiled_once(&mut host);
        }
    }
}

#[test]
fn sigint_detaches_a_background_job_and_sighup_spares_one_under_nohup() {
    let mut host = Host::with(&[]);
    let mut run = at_prompt(&mut through_shell(r#"trap '' INT HUP; exec "$@""#, &attach(&host.id())));
    run.signal(SIGHUP);
    run.signal(SIGINT);
    let outcome = run.wait().succeeds().stdout_has("Caught signal SIGINT");
    assert!(!outcome.stdout.contains("SIGHUP"), "{outcome}");
    assert_profiled_once(&mut host);
}

#[test]
fn it_detaches_when_its_reader_has_gone() {
    for signal in endings() {
        let mut host = Host::with(&[]);
        let (mut reader, writer) = io::pipe().unwrap();
        let mut run = attach(&host.id()).arg("-v").stderr(writer.try_clone().unwrap()).stdout(writer).start();
        let mut seen = Vec::new();
        while !seen.ends_with(PROMPT.as_bytes()) {
            let mut byte = [0];
            reader.read_exact(&mut byte).unwrap();
            seen.extend(byte);
        }
        drop(reader);
        end(&mut run, signal);
        run.wait().succeeds();
        assert_profiled_once(&mut host);
    }
}

#[test]
fn it_detaches_when_its_output_is_closed_or_full() {
    for redirection in [">&- 2>&-", ">/dev/full 2>&1"] {
        for signal in endings() {
            let mut host = Host::with(&[]);
            let mut run = through_shell(&format!(r#"exec "$@" -v {redirection}"#), &attach(&host.id())).start();
            host.expect("attached");
            // In the wait, rather than at the end of the attach, which a signal may cut short.
            wait_until("it waits", || is_untraced(&host));
            end(&mut run, signal);
            run.wait().succeeds();
            assert_profiled_once(&mut host);
        }
    }
}

fn is_untraced(host: &Host) -> bool {
    threads(host.pid()).iter().all(|thread| thread.tracer == 0)
}

/// As when the pager at the end of a pipeline is left at its first page.
#[test]
fn a_signal_detaches_when_its_reader_has_stalled() {
    let mut host = Host::with(&[]);
    let (_reader, writer) = io::pipe().unwrap();
    let mut run = attach(&host.id()).stdout(writer.try_clone().unwrap()).start();
    host.expect("attached");
    wait_until("it waits", || is_untraced(&host));
    let filler = command("cat").arg("/dev/zero").stdout(writer).start();
    wait_until("the pipe is full", || {
        let is_cat = status_field(filler.pid(), "Name").as_deref() == Some("cat");
        is_cat && state(filler.pid()) == 'S'
    });
    run.signal(SIGTERM);
    run.wait().succeeds();
    assert_profiled_once(&mut host);
}

#[test]
fn a_failed_detach_exits_1_and_claims_no_success() {
    let mut host = Host::with(&[]);
    let outcome = cycle(&host.id()).env("ROCP_TEST_DETACH_CODE", "6").run().exits(1);
    assert!(!outcome.stdout.contains(&detach_success(host.pid())), "{outcome}");
    outcome.stderr_has(&format!("cannot detach from PID {}", host.pid())).stderr_has("ROCP_REG_ROCPROFILER_ERROR");
    assert_eq!(finished(&mut host, "attached"), [host.pid()]);
    assert_eq!(finished(&mut host, "detached"), NONE);
}

#[test]
fn it_returns_at_once_when_the_target_exits() {
    for (options, waiting) in [(&[][..], PROMPT), (&AN_HOUR, "msec...")] {
        for is_reaped in [false, true] {
            let mut host = Host::with(&[]);
            let mut run = attach(&host.id()).args(options).start();
            run.expect_stdout(waiting);
            host.send("quit 7");
            if is_reaped {
                host.wait();
            }
            let outcome = run.wait().succeeds().stderr_has(&format!("PID {} exited while attached", host.pid()));
            assert!(!outcome.stdout.contains("Detaching"), "{outcome}");
            host.wait().exits(7);
        }
    }
}

#[test]
fn it_waits_on_while_any_target_lives() {
    let (mut doomed, mut host) = (Host::with(&[]), Host::with(&[]));
    let mut run = at_prompt(&mut attach(&format!("{},{}", doomed.id(), host.id())));
    doomed.signal(SIGKILL);
    run.expect_stderr(&format!("PID {} exited", doomed.pid()));
    assert_eq!(finished(&mut host, "detached"), NONE);
    run.finish().succeeds().stdout_has(&detach_success(host.pid()));
    assert_profiled_once(&mut host);
}

#[test]
fn a_signal_during_the_attach_detaches_those_that_were_attached() {
    let mut quick = Host::with(&[]);
    let mut slow = Host::with(&["--setenv", "ROCP_TEST_ATTACH=block"]);
    let mut run = attach(&format!("{},{}", quick.id(), slow.id())).start();
    slow.expect("blocked");
    quick.expect("attached");
    wait_until("the first attach is over", || is_untraced(&quick));
    run.signal(SIGINT);
    run.wait().exits(3).stderr_has(&format!("cannot attach to PID {}: interrupted", slow.pid()));
    assert_profiled_once(&mut quick);
    slow.ask("release");
    slow.expect("attached");
}

#[test]
fn idle_outlasts_its_input_and_ends_well_on_a_signal() {
    for (signal, name) in SIGNALS {
        let mut idle = rocinject(&["idle"]).start();
        idle.close_stdin();
        idle.expect_stdout("Idle until");
        wait_until("it sleeps", || state(idle.pid()) == 'S');
        idle.signal(signal);
        idle.wait().succeeds().stdout_has(&format!("Caught signal {name}"));
    }
    rocinject(&["idle", "--all"]).run().exits(2);
}
