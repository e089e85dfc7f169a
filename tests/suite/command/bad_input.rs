//! Bad input gets a clear error, and the target is untouched.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use super::{attach, cycle, through_shell};
use crate::support::{Host, Launch, Rocm, Snapshot, rocinject, state, status_field, threads, wait_until};

/// Runs `body`, and checks that it left no trace in a host that could have been attached.
#[track_caller]
fn leaves_untouched(body: impl FnOnce(&Host)) {
    let mut host = Host::with(&[]);
    let helper = threads(host.pid())[1].tid;
    // Any stop wakes the thread, and it then goes back to sleep.
    let observe = |host: &Host| (Snapshot::of(host.pid()), status_field(helper, "voluntary_ctxt_switches"));
    wait_until("the helper thread sleeps", || state(helper) == 'S');
    let before = observe(&host);
    body(&host);
    host.ping();
    assert_eq!(observe(&host), before);
}

#[track_caller]
fn is_refused(command: &mut Command, status: i32, words: &str) {
    let outcome = command.run().exits(status).stderr_has(words);
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_pid_that_is_no_pid_is_bad_usage() {
    leaves_untouched(|host| {
        // The last would name the host if it were cut to 32 bits.
        let wrapped = (u64::from(host.pid()) + (1 << 32)).to_string();
        for pid in ["0", "-1", "2147483648", "99999999999999999999999", "", "12x", "1.5", "0x10", &wrapped] {
            let words = format!("invalid PID \"{pid}\": expected a number from 1");
            is_refused(&mut cycle(pid), 2, &words);
            is_refused(&mut cycle(&format!("{},{pid}", host.id())), 2, &words);
        }
        is_refused(rocinject(&[]).env("ROCPROF_ATTACH_PID", "-5"), 2, "ROCPROF_ATTACH_PID: invalid PID");
    });
}

#[test]
fn a_pid_that_is_no_other_live_process_is_a_failure() {
    leaves_untouched(|host| {
        is_refused(&mut cycle("2147483647"), 1, "PID 2147483647: there is no such process");

        let thread = threads(host.pid())[1].tid.to_string();
        is_refused(&mut cycle(&thread), 1, &format!("that is a thread of process {}", host.pid()));

        let mut zombie = Host::with(&[]);
        zombie.send("quit 0");
        wait_until("it is a zombie", || status_field(zombie.pid(), "Threads").unwrap() == "1");
        wait_until("it is a zombie", || state(zombie.pid()) == 'Z');
        is_refused(&mut cycle(&zombie.id()), 1, "it has exited");

        is_refused(&mut through_shell(r#"exec "$@" -p $$"#, &rocinject(&[])), 1, "that is our own process");
    });
}

#[test]
fn a_thread_does_not_stand_for_its_process_or_its_children() {
    let mut host = Host::with(&["--worker", ""]);
    let thread = threads(host.pid())[1].tid.to_string();
    is_refused(&mut cycle(&thread), 1, "that is a thread of process");
    super::assert_profiled(&mut host, &[]);
}

#[test]
fn an_empty_or_missing_tool_is_refused() {
    leaves_untouched(|host| {
        let with_tool = |tool: &str| rocinject(&["-p", &host.id(), "-t", tool]);
        is_refused(&mut with_tool(""), 2, "the tool path is empty");
        is_refused(&mut with_tool("::"), 1, "the tool path is empty");
        is_refused(rocinject(&["-p", &host.id()]).env("ROCPROF_ATTACH_TOOL_LIBRARY", ""), 1, "the tool path is empty");
        is_refused(&mut with_tool("/missing/tool.so"), 1, "/missing/tool.so is absolute but is not visible");
        is_refused(&mut with_tool("libmissing.so"), 1, "the tool libmissing.so is not in our directory");
        is_refused(&mut with_tool("/usr"), 1, "does not refer to a regular file");
        is_refused(&mut with_tool(&format!("{}:/missing.so", Rocm::current().test_tool())), 1, "/missing.so");
        is_refused(&mut with_tool(&"/long".repeat(2000)), 1, "cannot attach");
    });
}

#[test]
fn a_bad_duration_is_bad_usage() {
    leaves_untouched(|host| {
        for duration in ["", "-1", "1.5", "5x", "1e3", "18446744073709551615", "18446744073709551616"] {
            let words = format!("invalid duration \"{duration}\": expected whole milliseconds");
            is_refused(attach(&host.id()).args(["-d", duration]), 2, &words);
        }
        is_refused(attach(&host.id()).args(["-d", "results/"]), 2, "use --output-directory");
        is_refused(attach(&host.id()).env("ROCPROF_ATTACH_DURATION", "soon"), 2, "ROCPROF_ATTACH_DURATION: invalid");
    });
}

#[test]
fn a_bad_command_line_is_bad_usage() {
    leaves_untouched(|host| {
        for (word, words) in [
            ("--nonsense", "invalid option '--nonsense'"),
            ("-a", "invalid option '-a'"),
            ("--attach-", "invalid option '--attach-'"),
            ("stray", "unknown command \"stray\""),
            ("--attach-children", "missing argument"),
            ("-t", "missing argument"),
            ("--verbose=yes", "unexpected argument"),
        ] {
            is_refused(cycle(&host.id()).arg(word), 2, words);
        }
        is_refused(cycle(&host.id()).arg(OsStr::from_bytes(b"--\xff\x1b")), 2, "Try `rocinject --help`");
        for words in ["why a running ROCm job is slow", "rocinject list ", "rocinject record PID"] {
            is_refused(&mut rocinject(&[]), 2, words);
        }
    });
}
