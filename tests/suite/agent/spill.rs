//! A long capture's spill files outlast what a forked child's exit or a clean-up does to them.

use std::fs;

use super::{PLAIN, busy, everything_in, session_file};
use crate::capture::{author, files_of, on, only};
use crate::support::{Host, Launch, Rocm, TempDir, fixture};

#[track_caller]
fn reap(host: &mut Host) {
    host.ask("reap");
    assert_eq!(host.expect("status").value::<i32>(), 7 << 8);
}

/// `harm` is done in a capture, with the agent and without.
fn survives(harm: impl Fn(&mut Host)) {
    let mut host = busy(&Rocm::current(), &[]);
    for name in ["x", "y"] {
        on(&host, &format!("attach --kernel-trace --hip-trace -o {name}")).run().succeeds();
        harm(&mut host);
        assert!(!host.directory.join(format!("{name}_results.db")).exists());
        assert_eq!(author(&files_of(&mut on(&host, "detach --json"))[0]), host.pid());
    }
    host.finish().succeeds();
    assert_eq!(everything_in(&host.directory), ["x_results.db", "y_results.db"]);

    let mut host = busy(&Rocm::current(), &[]);
    on(&host, &format!("attach --kernel-trace {PLAIN}")).run().succeeds();
    harm(&mut host);
    assert_eq!(only(&on(&host, "detach --json").run().exits(1))["cause"], "target_crashed");
    host.wait().dies_of(libc::SIGABRT).stderr_has("cannot read back");
    fs::remove_file(session_file(&host)).unwrap();
}

#[test]
fn a_forked_child_may_exit_in_a_capture() {
    survives(|host| {
        host.ask("doomed");
        reap(host);
    });
}

#[test]
fn children_may_exit_at_any_moment_of_a_capture() {
    let forker = fixture("cc", "agent/forker.c", &["-shared", "-fPIC", "-pthread"]);
    let mut host = Host::start(Rocm::current().host().args(["--load", &forker]).env("STANDIN_BUSY_GPU", "1"));
    for round in 0..40 {
        let name = format!("c{round}");
        let arguments = format!("--json --attach-children=false --kernel-trace --hip-trace -o {name} -d {}", round % 3);
        assert_eq!(author(&files_of(&mut on(&host, &arguments))[0]), host.pid());
    }
    host.ping();
}

#[test]
fn they_may_be_removed_or_moved() {
    for harm in ["rm -r .rocinject-* .rocprofv3", "mv .rocinject-* .rocprofv3 $away"] {
        let away = crate::support::TempDir::shared();
        let script = format!("run away=$(mktemp -d {}); {harm} 2>/dev/null", away.path("XXXXXX"));
        survives(|host| host.ask(&script));
    }
}

#[test]
fn a_child_that_outlives_the_capture_leaves_its_files_alone() {
    let mut host = busy(&Rocm::current(), &[]);
    on(&host, "attach --kernel-trace -o x").run().succeeds();
    host.ask("doomed");
    let files = files_of(&mut on(&host, "detach --json --attach-children=false"));
    reap(&mut host);
    assert_eq!(author(&files[0]), host.pid());
    host.finish().succeeds();
    assert_eq!(everything_in(&host.directory), ["x_results.db"]);
}

#[test]
#[ignore = "the fork waits five seconds"]
fn a_child_that_is_forked_late_in_a_long_write_can_exit() {
    let gates = TempDir::shared();
    let gate = gates.fifo("gate");
    let mut host = Host::start(Rocm::current().host().env("STANDIN_OUTPUT_FIFO", &gate));
    on(&host, "attach --kernel-trace -o x -d 0").run().succeeds();
    host.expect("blocked");
    host.ask("doomed");
    reap(&mut host);
    fs::write(&gate, "").unwrap();
    host.finish().succeeds();
    assert_eq!(author(&host.directory.path("x_results.db")), host.pid());
}
