//! The job keeps its signal handlers.

use super::PLAIN;
use crate::capture::front_ends::through_library;
use crate::capture::{capture, files_of, on};
use crate::support::{Host, Launch, Rocm, Snapshot, fixture};

const TERM: [&str; 2] = ["--handle", "15"];

#[track_caller]
fn handles_term(host: &mut Host) {
    host.signal(libc::SIGTERM);
    host.expect("handled 15");
}

#[test]
fn the_stock_tool_takes_the_handlers_and_the_agent_gives_them_back() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(rocm.host().args(TERM));
        let caught = |host: &Host| Snapshot::of(host.pid()).caught_signals & u64::from(u32::MAX >> 1);
        let before = caught(&host);
        on(&host, "attach --kernel-trace").run().succeeds();
        assert_eq!(caught(&host), before);
        handles_term(&mut host);
        assert_eq!(files_of(&mut on(&host, "detach --json")).len(), 1);
        handles_term(&mut host);
    }
    for option in [PLAIN, "--keep-handlers"] {
        let mut host = Host::with(&TERM);
        files_of(&mut capture(&host, option));
        host.signal(libc::SIGTERM);
        host.wait().dies_of(libc::SIGTERM);
    }
}

#[test]
fn the_library_gives_them_back_unless_told_not_to() {
    let mut host = Host::with(&TERM);
    through_library(&host, &["ROCPROF_KERNEL_TRACE=1"]).stdout_has("rocattach_detach 0");
    handles_term(&mut host);

    let mut host = Host::with(&TERM);
    through_library(&host, &["ROCPROF_KERNEL_TRACE=1", "ROCINJECT_KEEP_HANDLERS=1"]).stdout_has("rocattach_detach 0");
    host.signal(libc::SIGTERM);
    host.wait().dies_of(libc::SIGTERM);
}

#[test]
fn a_handler_that_the_job_installs_in_mid_call_stays() {
    let (rocm, mut host) = (Rocm::current(), Host::with(&[]));
    let tools = format!("-t {}:{} --env ROCP_TEST_ATTACH=block", rocm.stock_tool(), rocm.test_tool());
    let mut capturing = capture(&host, &tools).start();
    host.expect("blocked");
    host.ask("handle 15");
    host.ask("handle 10");
    host.ask("release");
    capturing.wait().succeeds();
    assert_eq!(Snapshot::of(host.pid()).caught_signals as u32 & u32::MAX >> 1, 1 << 14 | 1 << 9);
    handles_term(&mut host);
}

#[test]
fn a_sigterm_in_the_middle_of_the_first_attach_reaches_the_jobs_handler() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(rocm.host().args(TERM));
        let tools = format!("-t {}:{} --env ROCP_TEST_ATTACH=block", rocm.stock_tool(), rocm.test_tool());
        let mut capturing = capture(&host, &tools).start();
        host.expect("blocked");
        handles_term(&mut host);
        host.ask("release");
        capturing.wait().succeeds();
    }
}

#[test]
fn a_child_that_is_forked_in_mid_call_gets_them_back_too() {
    let (rocm, mut host) = (Rocm::current(), Host::with(&TERM));
    let before = Snapshot::of(host.pid()).caught_signals;
    let logger = fixture("cc", "agent/logger.c", &["-shared", "-fPIC"]);
    let tool = fixture("cc", "agent/logging_tool.c", &["-shared", "-fPIC", &logger]);
    let tools = format!("-t {tool}:{} --env ROCP_TEST_ATTACH=block", rocm.test_tool());
    let _capturing = capture(&host, &tools).start();
    host.expect("blocked");
    assert_ne!(Snapshot::of(host.pid()).caught_signals, before);
    host.ask("fork");
    assert_eq!(Snapshot::of(host.child()).caught_signals, before);
}

#[test]
fn a_handler_in_a_library_that_the_tool_needs_goes_too() {
    let logger = fixture("cc", "agent/logger.c", &["-shared", "-fPIC"]);
    let tool = fixture("cc", "agent/logging_tool.c", &["-shared", "-fPIC", &logger]);
    let mut host = Host::with(&TERM);
    on(&host, "-d 0 -t").arg(&tool).run().succeeds();
    host.expect("installed");
    handles_term(&mut host);
}
