//! `rocattach_attach_tree` and `rocattach_detach_tree`.

use super::{Caller, ERROR, INVALID_ARGUMENT, NOT_FOUND, SUCCESS, counts};
use crate::command::forest;
use crate::support::{Host, Launch, rocinject};

#[test]
fn a_tree_is_detached_as_it_was_at_the_attach() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&["--worker", "--worker --ping"]));
    assert_eq!(caller.call("attach_tree", host.pid()), SUCCESS);
    assert_eq!(counts(&mut host), [3, 0]);
    assert_eq!(caller.call("attach_tree", host.pid()), INVALID_ARGUMENT);

    let (_, child) = (host.child(), host.child());
    assert_eq!(caller.call("detach_tree", child), INVALID_ARGUMENT);
    // An attach leaves these set, and a process that starts with them cannot be attached.
    host.ask("worker ROCP_TOOL_LIBRARIES= ROCPROFILER_REGISTER_LIBRARY=");
    let latecomer = host.child();
    assert_eq!([caller.call("attach", latecomer), caller.call("detach_tree", host.pid())], [SUCCESS; 2]);
    assert_eq!(counts(&mut host), [4, 3]);
    assert_eq!(caller.call("detach_tree", host.pid()), INVALID_ARGUMENT);
}

#[test]
fn a_launcher_and_a_failing_worker_do_not_spoil_the_tree() {
    let mut caller = Caller::start();
    let mut host = Host::with(&["--no-rocm", "--fork", "--worker", "ROCP_TEST_ATTACH_CODE=6", "--worker", ""]);
    assert_eq!([caller.call("attach_tree", host.pid()), caller.call("detach_tree", host.pid())], [SUCCESS; 2]);
    assert_eq!(counts(&mut host), [1, 1]);
    caller.finish().stderr_has(&format!("PID {}: skipped", host.pid())).stderr_has("ROCP_REG_ROCPROFILER_ERROR");
}

#[test]
fn a_tree_in_which_nothing_attaches_is_an_error_and_is_not_recorded() {
    let (mut caller, host) = (Caller::start(), Host::with(&["--no-rocm", "--worker", "ROCP_TEST_ATTACH_CODE=6"]));
    let statuses = ["attach_tree", "detach_tree"].map(|function| caller.call(function, host.pid()));
    assert_eq!(statuses, [ERROR, INVALID_ARGUMENT]);
}

#[test]
fn a_member_that_has_exited_is_no_failure_unless_all_have() {
    let mut caller = Caller::start();
    let mut host = Host::with(&["--worker", "ROCP_TEST_DETACH=exit:0"]);
    assert_eq!([caller.call("attach_tree", host.pid()), caller.call("detach_tree", host.pid())], [SUCCESS; 2]);
    assert_eq!(counts(&mut host), [2, 1]);

    assert_eq!(caller.call("attach_tree", host.pid()), SUCCESS);
    host.finish().succeeds();
    assert_eq!(caller.call("detach_tree", host.pid()), NOT_FOUND);
}

#[test]
fn a_member_that_somebody_else_detached_is_no_failure() {
    let (mut caller, mut host) = (Caller::start(), Host::with(&["--worker", ""]));
    assert_eq!(caller.call("attach_tree", host.pid()), SUCCESS);
    rocinject(&["detach", "-p", &host.child().to_string()]).run().succeeds();
    assert_eq!(caller.call("detach_tree", host.pid()), SUCCESS);
    assert_eq!(counts(&mut host), [2, 2]);
}

#[test]
fn a_tree_of_more_processes_than_the_host_has_descriptors_is_attached() {
    let (mut caller, mut forest) = (Caller::start(), forest(64));
    caller.ask("descriptors 32");
    assert_eq!([caller.call("attach_tree", forest.pid()), caller.call("detach_tree", forest.pid())], [SUCCESS; 2]);
    forest.finish().succeeds();
    assert_eq!([forest.lines("attached").len(), forest.lines("detached").len()], [64; 2]);
}
