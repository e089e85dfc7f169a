//! We detach what a release attached, and can use that process again.

use std::fs;
use std::process::Command;

use libc::SIGKILL;
use serde_json::Value;

use super::caller::{Program, call};
use super::{Release, cli, counts, each_release, only, settle};
use crate::support::{Host, Launch, Rocm, Snapshot, TempDir, binary, wait_until};

/// Runs `test` on a new host of each ROCm. It is given the test tool's path.
fn each_host(test: impl Fn(&Release, &mut Host, &str)) {
    each_release(|old| {
        for rocm in [Rocm::current(), Rocm::v7_2()] {
            test(old, &mut Host::start(&mut rocm.host()), &rocm.test_tool());
        }
    });
}

fn theirs(old: &Release, host: &Host, arguments: &str) -> Command {
    let mut theirs = cli(&old.binary(), &format!("{arguments} -p {}", host.pid()));
    theirs.current_dir(&host.directory);
    theirs
}

/// Our report on `host`.
#[track_caller]
fn ours(host: &Host, arguments: &str, status: i32) -> Value {
    settle(host);
    only(
        &cli(&binary(), &format!("{arguments} --json -p {}", host.pid()))
            .current_dir(&host.directory)
            .run()
            .exits(status),
    )
}

/// Ends the test tool's first capture, and makes another.
#[track_caller]
fn take_over(host: &mut Host, options: &str) {
    assert_eq!(ours(host, "list", 0)["outcome"], "attached");
    assert_eq!(ours(host, &format!("attach {options}"), 1)["cause"], "already_attached");
    assert_eq!(counts(host), [1, 0]);
    ours(host, "detach", 0);
    assert_eq!(counts(host), [1, 1]);
    assert_eq!(ours(host, "detach", 1)["cause"], "not_attached");

    ours(host, &format!("attach {options}"), 0);
    assert_eq!(counts(host), [2, 1]);
    ours(host, "detach", 0);
    assert_eq!(counts(host), [2, 2]);

    // On ROCm 7.2 this is the helper that the release started, and no second one.
    let threads: Vec<u32> =
        [host.lines("attach"), host.lines("detach")].concat().iter().map(|call| call.field("tid")).collect();
    assert_eq!(threads, [threads[0]; 4]);
}

/// The names of the files in a report, each checked to be in `directory` with the reported size.
#[track_caller]
fn listed(report: &Value, directory: &TempDir) -> Vec<String> {
    let name = |file: &Value| {
        let path = file["path"].as_str().unwrap();
        assert_eq!(file["size"], fs::metadata(path).unwrap().len(), "{path}");
        path.strip_prefix(&directory.path("")).unwrap().to_owned()
    };
    report["files"].as_array().unwrap_or_else(|| panic!("no files in {report}")).iter().map(name).collect()
}

#[test]
#[ignore = "builds the releases"]
fn from_the_command() {
    each_host(|old, host, tool| {
        theirs(old, host, &format!("attach -t {tool}")).run().succeeds();
        take_over(host, &format!("-t {tool}"));
    });
}

#[test]
#[ignore = "builds the releases"]
fn from_the_command_that_sent_its_tool() {
    each_host(|old, host, tool| {
        let options = format!("--send-tool -t {tool}");
        theirs(old, host, &format!("attach {options}")).run().succeeds();
        let copies = |host: &Host| {
            let maps = fs::read_to_string(format!("/proc/{}/maps", host.pid())).unwrap();
            maps.lines().filter(|line| line.contains("/memfd:") && !line.contains("rocinject-agent")).count()
        };
        let sent = copies(host);
        assert_ne!(sent, 0);
        take_over(host, &options);
        assert_eq!(copies(host), sent);
    });
}

#[test]
#[ignore = "builds the releases"]
fn from_the_command_that_was_killed_while_attached() {
    each_host(|old, host, tool| {
        let mut run = theirs(old, host, &format!("-t {tool}")).start();
        run.expect_stdout("Press Enter");
        run.signal(SIGKILL);
        run.wait().dies_of(SIGKILL);
        take_over(host, &format!("-t {tool}"));
    });
}

/// The release's stub is then the one to record the result.
#[test]
#[ignore = "builds the releases"]
fn from_the_command_that_was_killed_in_mid_call() {
    each_host(|old, host, tool| {
        let mut run = theirs(old, host, &format!("-t {tool} --env ROCP_TEST_ATTACH=block")).start();
        host.expect("blocked");
        run.signal(SIGKILL);
        run.wait().dies_of(SIGKILL);
        assert_eq!(ours(host, "list", 0)["outcome"], "busy");
        host.ask("release");
        wait_until("the call has ended", || ours(host, "list", 0)["outcome"] != "busy");
        take_over(host, &format!("-t {tool} --env ROCP_TEST_ATTACH="));
    });
}

#[test]
#[ignore = "builds the releases"]
fn from_the_command_with_the_stock_tool_whose_files_we_list() {
    for name in ["", "-o name"] {
        each_host(|old, host, _| {
            let output = TempDir::shared();
            let options = format!("--kernel-trace -f csv json {name} --output-directory {}", output.display());
            theirs(old, host, &format!("attach {options}")).run().succeeds();
            let first = listed(&ours(host, "detach", 0), &output);
            // The file that reserved the name has gone, too.
            assert_eq!(first, output.files());
            assert!(first.iter().any(|file| file.ends_with("_results.json")), "{first:?}");

            ours(host, &format!("attach {options}"), 0);
            let second = listed(&ours(host, "detach", 0), &output);
            assert_eq!(second.len(), first.len());
            let mut both = [first, second].concat();
            both.sort();
            assert_eq!(both, output.files());

            // The tool says so each time that it writes a file.
            let log = host.finish().succeeds().stderr;
            both.iter().for_each(|file| assert_eq!(log.matches(&output.path(file)).count(), 1, "{file}\n{log}"));
        });
    }
}

#[test]
#[ignore = "builds the releases"]
fn from_the_library() {
    for function in ["attach", "attach_tree", "legacy_attach"] {
        each_host(|old, host, tool| {
            let program = Program::caller(old);
            let tools = [("ROCPROF_ATTACH_TOOL_LIBRARY", tool), ("ROCP_TOOL_LIBRARIES", tool)];
            let mut caller = Host::start(program.with(&old.library()).envs(tools));
            assert_eq!(call(&mut caller, function, host.pid()), 0, "{function}");
            caller.signal(SIGKILL);
            caller.wait().dies_of(SIGKILL);
            take_over(host, &format!("-t {tool}"));
        });
    }
}

#[test]
#[ignore = "builds the releases"]
fn an_agent_that_a_release_loaded_goes_on_serving() {
    each_host(|old, host, _| {
        if !old.has_recorder() {
            return;
        }
        let agents = |host: &Host| {
            let maps = Snapshot::of(host.pid()).maps;
            maps.into_iter().filter(|line| line.contains("rocinject-agent")).collect::<Vec<_>>()
        };
        host.ask("handle 15");
        theirs(old, host, "attach --kernel-trace -d 1ms").run().succeeds();
        let loaded = agents(host);
        assert!(!loaded.is_empty());
        wait_until("its agent has ended the window", || ours(host, "list", 0)["files"].is_array());
        assert_eq!(ours(host, "detach", 0)["files"].as_array().map(Vec::len), Some(1));
        assert_eq!(ours(host, "detach", 1)["cause"], "not_attached");

        ours(host, "attach --kernel-trace -d 1ms", 0);
        wait_until("its agent has ended our window", || ours(host, "list", 0)["files"].is_array());
        assert_eq!(agents(host), loaded);
        host.signal(libc::SIGTERM);
        host.expect("handled 15");
        host.finish().succeeds();
    });
}

#[test]
#[ignore = "builds the releases"]
fn a_process_that_a_release_once_attached_gets_the_agent() {
    each_host(|old, host, _| {
        theirs(old, host, "--kernel-trace -d 0").run().succeeds();
        let report = ours(host, "attach --kernel-trace -d 1ms", 0);
        assert_eq!(report["warnings"], serde_json::json!([]));
        wait_until("the agent has ended the window", || ours(host, "list", 0)["outcome"] == "attachable");
        assert_eq!(ours(host, "detach", 0)["files"].as_array().map(Vec::len), Some(1));
        host.finish().succeeds();
    });
}
