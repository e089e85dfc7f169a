//! Targets that are confined: those that work all the same, and those that are refused by name.

use std::fs;
use std::path::PathBuf;

use super::canary::{Canary, GLIBC};
use super::{attach, blocked_attach, capture, detach, fails_with, program, settled};
use crate::support::{Host, Launch, Rocm, command, fixture, skip, status_field, wait_until};

/// The launcher that applies `rule`, or `None`, having skipped the test, if the kernel cannot.
pub fn confine(rule: &str) -> Option<String> {
    let confine = program("cc", "confine.c", &[]);
    if command(&confine).args([rule, "true"]).run().status.code() == Some(77) {
        skip(&format!("this kernel cannot apply {rule}"));
        return None;
    }
    Some(confine)
}

fn confined(rule: &str, options: &str) -> Option<Canary> {
    Some(Canary::start_from(&GLIBC, &[&confine(rule)?, rule], "read", options))
}

fn works_under(rule: &str) {
    for options in ["named", ""] {
        let Some(mut canary) = confined(rule, options) else { return };
        canary.capture();
        canary.check();
    }
}

#[test]
fn it_works_where_no_memory_may_become_executable() {
    works_under("mdwe");
}

#[test]
fn it_works_under_the_seccomp_filter_of_a_container() {
    works_under("container");
}

#[test]
fn it_works_where_the_stub_may_not_signal_or_advise() {
    for number in [libc::SYS_tgkill, libc::SYS_madvise] {
        works_under(&format!("deny:{number}"));
    }
}

#[test]
fn a_filter_that_would_kill_is_refused_and_the_call_is_named() {
    for (number, name) in
        [(libc::SYS_madvise, "madvise"), (libc::SYS_tgkill, "tgkill"), (libc::SYS_fallocate, "fallocate")]
    {
        for options in ["named", ""] {
            let Some(mut canary) = confined(&format!("kill:{number}"), options) else { return };
            fails_with(canary.attach().run(), "seccomp_filter").stderr_has(name);
            canary.check();
        }
    }
}

#[test]
fn a_process_with_no_room_for_the_stack_is_left_as_it_was() {
    let mut canary = Canary::start("read", "named");
    let size = status_field(canary.pid(), "VmSize").unwrap();
    let size: u64 = size.trim_end_matches(" kB").parse().unwrap();
    let limit = |canary: &Canary, soft: &str| {
        command("prlimit").args([format!("--pid={}", canary.pid()), format!("--as={soft}:")]).run().succeeds()
    };
    limit(&canary, &((size + 1024) * 1024).to_string());
    fails_with(canary.attach().arg("--force").run(), "system").stderr_has("map a stack");
    canary.check();
    limit(&canary, "unlimited");
    canary.capture();
}

#[test]
fn strict_seccomp_is_refused() {
    for options in ["named", ""] {
        let mut canary = Canary::start("read", options);
        canary.host.send(" strict");
        canary.host.expect("strict");
        fails_with(canary.attach().run(), "strict_seccomp");
        canary.host.send("");
        canary.host.expect("alive");
    }
}

#[test]
fn a_32_bit_process_is_refused() {
    let program = fixture("cc", "safety/i386.S", &["-m32", "-nostdlib", "-static"]);
    // Not `command`, which hands a file that the kernel refuses to the shell.
    if std::process::Command::new(&program).output().is_err() {
        return skip("this kernel runs no 32-bit programs");
    }
    let mut host = Host::start(&mut command(program));
    fails_with(attach(host.pid(), "").run(), "not_64_bit");
    host.finish().succeeds();
}

#[test]
fn a_traced_process_is_refused() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(&mut rocm.host());
        let pid = host.pid();
        // The trace ends with the thread that holds it.
        let outcome = std::thread::spawn(move || {
            #[allow(unsafe_code)]
            // SAFETY: this request touches no memory.
            let result = unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid, 0usize, 0usize) };
            assert_eq!(result, 0);
            attach(pid, "").run()
        });
        fails_with(outcome.join().unwrap(), "already_traced");
        capture(&mut host);
    }
}

/// A cgroup below our own that holds one process.
struct Freezer {
    directory: PathBuf,
    is_v1: bool,
    pid: u32,
}

impl Freezer {
    /// In each hierarchy that has a freezer and lets us make a group.
    fn all(pid: u32) -> impl Iterator<Item = Self> {
        let hierarchies = [("/freezer", ":freezer:"), ("/unified", "0::"), ("", "0::")];
        hierarchies.into_iter().filter_map(move |(mount, key)| {
            let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
            let ours = groups.lines().find_map(|line| line.split_once(key))?.1;
            let parent = PathBuf::from(format!("/sys/fs/cgroup{mount}{ours}"));
            let directory = parent.join(format!("rocinject-test-{pid}"));
            (parent.join("cgroup.procs").exists() && fs::create_dir(&directory).is_ok()).then_some(())?;
            let freezer = Self { directory, is_v1: key != "0::", pid };
            fs::write(freezer.directory.join("cgroup.procs"), pid.to_string()).ok().map(|()| freezer)
        })
    }

    fn freeze(&self) {
        let (control, on, report, frozen) = match self.is_v1 {
            true => ("freezer.state", "FROZEN", "freezer.state", "FROZEN"),
            false => ("cgroup.freeze", "1", "cgroup.events", "frozen 1"),
        };
        fs::write(self.directory.join(control), on).unwrap();
        wait_until("it is frozen", || fs::read_to_string(self.directory.join(report)).unwrap().contains(frozen));
    }
}

impl Drop for Freezer {
    /// Leaving the group thaws the process.
    fn drop(&mut self) {
        let _ = fs::write(self.directory.with_file_name("cgroup.procs"), self.pid.to_string());
        let _ = fs::remove_dir(&self.directory);
    }
}

fn with_each_freezer(mut host: Host, test: impl Fn(&mut Host, Freezer)) {
    if Freezer::all(host.pid()).map(|freezer| test(&mut host, freezer)).count() == 0 {
        skip("cannot make a cgroup with a freezer");
    }
}

#[test]
fn a_frozen_process_is_refused() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        with_each_freezer(Host::start(&mut rocm.host()), |host, freezer| {
            freezer.freeze();
            fails_with(attach(host.pid(), "").run(), "frozen");
            drop(freezer);
            capture(host);
        });
    }
}

#[test]
fn a_process_frozen_in_mid_call_carries_on_when_thawed() {
    with_each_freezer(Host::with(&[]), |host, freezer| {
        let mut injector = blocked_attach(host, &[]);
        freezer.freeze();
        injector.signal(libc::SIGINT);
        fails_with(injector.wait(), "interrupted");
        drop(freezer);
        host.ask("release");
        assert_eq!(settled(host.pid()), "attached");
        detach(host.pid()).run().succeeds();
        host.expect("detached");
    });
}
