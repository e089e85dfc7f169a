//! Attaches that cannot work: each says what failed, why, and what to do.

use super::{assert_profiled_once, at_prompt, attach, cycle};
use crate::support::{Host, Launch, Outcome, Rocm, Snapshot};

#[track_caller]
fn fails(outcome: Outcome, host: &Host) -> Outcome {
    assert!(!outcome.stdout.contains("success"), "{outcome}");
    outcome.exits(1).stderr_has(&format!("error: cannot attach to PID {}: ", host.pid()))
}

#[test]
fn a_process_without_attach_support_is_refused_untouched() {
    let (current, old) = (Rocm::current(), Rocm::v7_2());
    let advice = "Restart it with ROCP_TOOL_ATTACH=1";
    let hosts = [
        (Host::start(current.host().env_remove("ROCP_TOOL_ATTACH")), "without ROCP_TOOL_ATTACH=1", advice),
        (Host::start(current.host().env("ROCP_TOOL_ATTACH", "0")), "without ROCP_TOOL_ATTACH=1", advice),
        (Host::start(old.host().env_remove("ROCP_TOOL_ATTACH")), "without ROCP_TOOL_ATTACH=1", advice),
        (Host::start(&mut Rocm::v7_0().host()), "older than 7.1", "Run the job on ROCm 7.1"),
        (Host::with(&["--no-rocm"]), "not a ROCm process", "rocinject list"),
        (Host::with(&["--late"]), "has not started the GPU runtime", "Try again"),
    ];
    for (mut host, why, remedy) in hosts {
        let before = Snapshot::of(host.pid());
        fails(cycle(&host.id()).run(), &host).stderr_has(why).stderr_has(remedy);
        host.ping();
        assert_eq!(Snapshot::of(host.pid()), before);
    }
}

const CODES: [(i32, &str); 12] = [
    (1, "NO_TOOLS: rocprofiler-sdk is not loaded"),
    (2, "DEADLOCK: a runtime is registering"),
    (3, "BAD_API_TABLE_LENGTH: a runtime's API table is empty"),
    (4, "UNSUPPORTED_API: a runtime is unknown"),
    (5, "INVALID_API_ADDRESS: a runtime's API table is in the wrong library"),
    (6, "ROCPROFILER_ERROR: rocprofiler-sdk or the tool failed"),
    (7, "EXCESS_API_INSTANCES: too many runtimes"),
    (8, "INVALID_ARGUMENT: the tool differs"),
    (9, "ATTACHMENT_NOT_AVAILABLE: attach support was never set up"),
    (10, "unknown code 10"),
    (-1, "unknown code -1"),
    (-libc::ENOMEM, "was not called"),
];

#[test]
fn every_code_from_rocms_attach_is_put_into_words_and_a_retry_works() {
    let mut host = Host::with(&[]);
    for (code, words) in CODES {
        let outcome = cycle(&host.id()).env("ROCP_TEST_ATTACH_CODE", code.to_string()).run();
        fails(outcome, &host).stderr_has("rocprofiler_register_attach").stderr_has(words);
    }
    cycle(&host.id()).env("ROCP_TEST_ATTACH_CODE", "0").run().succeeds();
    assert_profiled_once(&mut host);
}

#[test]
fn every_code_from_rocms_detach_is_put_into_words() {
    for (code, words) in CODES {
        let host = Host::with(&[]);
        let outcome = cycle(&host.id()).env("ROCP_TEST_DETACH_CODE", code.to_string()).run();
        outcome.exits(1).stderr_has("rocprofiler_register_detach").stderr_has(words);
    }
}

#[test]
fn a_target_that_ends_during_the_attach_is_no_success() {
    for (script, words) in [("exit:0", "exited"), ("exit:5", "status 5"), ("abort", "SIGABRT")] {
        let mut host = Host::with(&[]);
        fails(cycle(&host.id()).env("ROCP_TEST_ATTACH", script).run(), &host).stderr_has(words);
        host.expect("attach");
    }
}

#[test]
fn a_target_that_ends_during_the_detach_is_no_success() {
    for (script, words) in [("exit:0", "exited"), ("crash", "SIGSEGV")] {
        let host = Host::with(&[]);
        let outcome = cycle(&host.id()).env("ROCP_TEST_DETACH", script).run();
        outcome.exits(1).stderr_has(&format!("cannot detach from PID {}", host.pid())).stderr_has(words);
    }
}

#[test]
fn a_second_run_is_refused_and_leaves_the_first_attached() {
    let mut host = Host::with(&[]);
    let mut first = at_prompt(&mut attach(&host.id()));
    fails(cycle(&host.id()).run(), &host).stderr_has("already attached");
    first.finish().succeeds();
    assert_profiled_once(&mut host);
}
