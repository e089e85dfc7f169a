//! Sizes well above real use.

use std::fs;

use super::{assert_profiled, assert_profiled_once, at_prompt, attach, cycle, through_shell};
use crate::support::{DEADLINE, Host, Launch, Rocm, Snapshot, TempDir, command, fixture, rocinject};

/// A launcher with this many workers.
pub fn forest(workers: usize) -> Host {
    let mut forest = command(fixture("cc", "command/forest.c", &[]));
    Host::start(forest.args([Rocm::current().register(), workers.to_string()]).env("ROCP_TOOL_ATTACH", "1"))
}

#[test]
fn four_mebibytes_of_variables_arrive() {
    // The kernel takes 128 KiB for one variable, and for all a quarter of the stack limit.
    let value = "x".repeat(64 << 10);
    let script = r#"ulimit -s 32768; for n in $(seq 64); do export "ROCP_BIG_$n=$BIG"; done; exec "$@""#;
    let mut host = Host::with(&[]);
    through_shell(script, &cycle(&host.id())).env("BIG", &value).env("ROCP_TEST_ATTACH", "env").run().succeeds();
    host.ping();
    let seen = host.lines("env");
    for n in 1..=64 {
        assert!(seen.iter().any(|line| line.0 == format!("env ROCP_BIG_{n}={value}")), "ROCP_BIG_{n} is missing");
    }
}

#[test]
fn more_than_sixteen_mebibytes_of_variables_are_refused() {
    let mut host = Host::with(&[]);
    let (directory, before) = (TempDir::private(), Snapshot::of(host.pid()));
    let counters = directory.path("counters.yaml");
    fs::write(&counters, "x".repeat(16 << 20)).unwrap();
    cycle(&host.id()).args(["--extra-counters", &counters]).run().exits(1).stderr_has("the limit is 16 MiB");
    assert_profiled(&mut host, &[]);
    assert_eq!(Snapshot::of(host.pid()), before);
}

#[test]
fn a_thousand_threads_and_thirty_thousand_mappings_are_no_obstacle() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        // As options they come first, so the helper thread and ROCm's libraries are found last.
        let mut host = Host::start(rocm.host().args(["--threads", "1000", "--mappings", "30000", "--worker", ""]));
        let pids = [host.pid(), host.child()];
        let size = Snapshot::of(host.pid());
        assert!(size.threads.len() > 1000 && size.maps.len() > 30_000);
        cycle(&host.id()).run().succeeds();
        assert_profiled(&mut host, &pids);
        assert_eq!(host.lines("interrupted"), []);
    }
}

#[test]
#[ignore = "slow"]
fn a_tree_of_4096_processes_needs_no_more_than_1024_descriptors() {
    let mut forest = forest(4096);
    let mut run = through_shell(r#"ulimit -n 1024; exec "$@""#, &attach(&forest.id())).start();
    run.close_stdin();
    let outcome = run.wait_within(10 * DEADLINE).succeeds();
    assert_eq!(outcome.stdout.matches(":: success").count(), 2 * 4096);
    forest.finish().succeeds();
    assert_eq!((forest.lines("attached").len(), forest.lines("detached").len()), (4096, 4096));
}

#[test]
fn exits_are_noticed_among_more_processes_than_descriptors() {
    for limit in ["ulimit -Sn 32", "ulimit -n 32"] {
        let mut forest = forest(64);
        let mut run = at_prompt(&mut through_shell(&format!(r#"{limit}; exec "$@""#), &attach(&forest.id())));
        forest.finish().succeeds();
        let outcome = run.wait().succeeds();
        assert_eq!(outcome.stderr.matches("exited while attached").count(), 64, "{outcome}");
    }
}

#[test]
fn more_than_16384_processes_are_refused() {
    let mut host = Host::with(&[]);
    // No system has PIDs this high.
    let absent: Vec<String> = (0..16_384).map(|n| format!("-p{}", 5_000_000 + n)).collect();
    rocinject(&["-p", &host.id()]).args(absent).run().exits(1).stderr_has("more than 16384 processes are selected");
    cycle(&host.id()).run().succeeds();
    assert_profiled_once(&mut host);
}
