//! The job's environment stays its own, and so does that of the programs that it starts.

use std::fs;
use std::process::Command;

use super::{PLAIN, installs, row};
use crate::capture::front_ends::through_library;
use crate::capture::{author, capture, files_of, on, only};
use crate::support::{Host, Launch, Process, Rocm, fixture, rocinject, wait_until};

fn variables(host: &mut Host) -> Vec<String> {
    let earlier = host.lines("variable").len();
    host.ask("variables");
    host.lines("variable")[earlier..].iter().map(|line| line.value()).collect()
}

/// Starts a capture with both tools, and waits until it is blocked in the attach.
fn blocked(host: &mut Host) -> Process {
    blocked_by("block", host)
}

fn blocked_by(script: &str, host: &mut Host) -> Process {
    let rocm = Rocm::current();
    let tools = format!(
        "-t {}:{} --env ROCP_TEST_ATTACH={script} --attach-children=false",
        rocm.stock_tool(),
        rocm.test_tool()
    );
    let capturing = capture(host, &tools).start();
    host.expect("blocked");
    capturing
}

fn of_child(child: u32, arguments: &str, parent: &Host) -> Command {
    let mut command = rocinject(&["--json", "-p", &child.to_string()]);
    command.args(arguments.split(' ')).current_dir(&parent.directory);
    command
}

#[test]
fn the_variables_are_as_they_were_in_a_capture_and_after_it() {
    for rocm in installs() {
        let mut host = Host::start(rocm.host().args(["--setenv", "LATE=1"]).env("ROCPROF_OUTPUT_FORMAT", "json"));
        let before = variables(&mut host);
        for _ in 0..3 {
            on(&host, "attach --kernel-trace -f csv --env LATE=2").run().succeeds();
            assert_eq!(variables(&mut host), before);
            assert!(files_of(&mut on(&host, "detach --json")).iter().all(|file| file.ends_with(".csv")));
        }
        through_library(&host, &["ROCPROF_OUTPUT_FILE_NAME=library"]).stdout_has("rocattach_detach 0");
        assert_eq!(variables(&mut host), before);
        host.finish().succeeds();
    }
    let mut host = Host::with(&[]);
    files_of(&mut capture(&host, PLAIN));
    assert!(variables(&mut host).iter().any(|variable| variable.starts_with("ROCP_TOOL_LIBRARIES=")));
}

#[test]
fn a_variable_that_the_job_sets_in_mid_call_stays() {
    let mut host = Host::start(Rocm::current().host().env("OLD", "1").env("ROCPROF_OUTPUT_FORMAT", "json"));
    let mut expected = variables(&mut host);
    let mut capturing = blocked(&mut host);
    host.ask("setenv OLD=2");
    host.ask("setenv NEW=3");
    host.ask("release");
    capturing.wait().succeeds();
    expected.retain(|variable| variable != "OLD=1");
    expected.extend(["OLD=2".into(), "NEW=3".into()]);
    let mut after = variables(&mut host);
    expected.sort();
    after.sort();
    assert_eq!(after, expected);
}

#[test]
fn getenv_never_misses_a_variable() {
    let mut host = Host::with(&["--setenv", "FIRST=1"]);
    files_of(&mut capture(&host, ""));
    // It comes after whatever the capture has left, so removing that would move it.
    host.ask("setenv LAST=1");
    host.ask("watch LAST");
    (0..100).for_each(|_| assert_eq!(files_of(&mut capture(&host, "")).len(), 1));
    host.ping();
    assert_eq!(host.lines("missed"), []);
}

#[test]
fn a_program_that_the_job_starts_is_not_traced_and_can_be_attached() {
    let mut host = Host::with(&[]);
    let mut capturing = blocked(&mut host);
    host.ask("worker --variables");
    host.ask("release");
    capturing.wait().succeeds();
    on(&host, "attach --attach-children=false --env ROCP_TEST_ATTACH=").run().succeeds();
    host.ask("worker --variables");
    on(&host, "detach --attach-children=false").run().succeeds();
    host.ask("worker --variables");
    let inherited: Vec<String> = host.lines("variable").iter().map(|line| line.value()).collect();
    assert!(
        inherited.iter().filter(|variable| variable.starts_with("ROCP")).eq(["ROCP_TOOL_ATTACH=1"; 3]),
        "{inherited:?}"
    );
    for child in [(); 3].map(|()| host.child()) {
        assert_eq!(author(&files_of(&mut of_child(child, "-d 0 --hip-trace", &host))[0]), child);
    }

    let mut host = Host::with(&[]);
    files_of(&mut capture(&host, PLAIN));
    host.ask("worker");
    assert_eq!(only(&of_child(host.child(), "list", &host).run())["cause"], "attach_suppressed");
}

#[test]
fn a_program_that_is_spawned_in_mid_call_starts_once_the_variables_have_gone() {
    for (way, binding) in [("vfork", "now"), ("posix_spawn", "lazy"), ("system", "now"), ("popen", "lazy")] {
        let spawner = fixture("cc", "agent/spawner.c", &["-shared", "-fPIC", &format!("-Wl,-z,relro,-z,{binding}")]);
        let mut host = Host::start(Rocm::current().host().env("LD_PRELOAD", &spawner).env("SPAWNER", way));
        let library = |host: &Host| -> Vec<String> {
            let maps = fs::read_to_string(format!("/proc/{}/maps", host.pid())).unwrap();
            maps.lines().filter(|line| line.ends_with(&spawner)).map(String::from).collect()
        };
        let before = library(&host);
        let mut capturing = blocked_by(&format!("block:{}", host.directory.fifo("gate")), &mut host);
        host.signal(libc::SIGUSR2);
        wait_until("it waits to spawn", || {
            let call = fs::read_to_string(format!("/proc/{}/syscall", host.pid())).unwrap();
            call.starts_with(&format!("{} ", libc::SYS_futex))
        });
        fs::write(host.directory.path("gate"), "").unwrap();
        let spawned = host.expect("spawned");
        assert_eq!(["tool", "late"].map(|name| spawned.field::<String>(name)), ["none", "set"], "{way}");
        capturing.wait().succeeds();
        assert_eq!(library(&host), before);
    }
}

#[test]
fn the_first_options_are_still_known() {
    let mut host = Host::with(&[]);
    capture(&host, "").run().succeeds().stderr_has("note: the stock tool keeps a process's first trace options");
    let refused = capture(&host, "--hip-trace").run().exits(1).stderr_has("earlier: --kernel-trace;");
    assert_eq!(only(&refused)["cause"], "settings_changed");
    let again = on(&host, "-d 0 -f csv").run().succeeds().stdout_has("_kernel_trace.csv");
    assert!(!again.stderr.contains("note:"), "{again}");
    assert_eq!(row(&host)["outcome"], "attachable");
    host.finish().succeeds();
}

#[test]
fn a_runtime_that_starts_after_the_attach_reaches_the_sdk() {
    let mut host = Host::with(&[]);
    host.ask("announce roctx");
    host.expect("code 1");
    files_of(&mut capture(&host, ""));
    host.ask("announce rccl");
    host.expect("code 0");
}
