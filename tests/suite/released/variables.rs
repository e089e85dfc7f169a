//! The variables that a release's command read still act.

use std::path::Path;

use serde_json::{Value, json};

use super::{cli, counts, each_release, each_release_in_pid_namespace, first_column, only};
use crate::support::{Host, Launch, Rocm, binary};

/// The exit status, and which processes would get which tool.
fn choice(binary: &Path, arguments: &str, variable: Option<(&str, &str)>) -> Value {
    let outcome = cli(binary, &format!("--json --dry-run --kernel-trace {arguments}")).envs(variable).run();
    let chosen: Vec<_> = outcome.json().iter().map(|object| json!([object["pid"], object["tool"]])).collect();
    json!([outcome.status.code(), chosen])
}

#[test]
#[ignore = "builds the releases"]
fn each_that_stands_for_a_flag_still_does() {
    each_release_in_pid_namespace(|old| {
        let host = Host::start(Rocm::current().host().env("SLURM_JOB_ID", "42").args(["--worker", ""]));
        let named = format!("-p {}", host.pid());
        let documented = first_column(&old.section("usage.md", "Variables"));
        for name in documented.iter().map(String::as_str).chain(["SLURM_JOB_ID"]) {
            let (value, arguments) = match name {
                "ROCPROF_ATTACH_PID" => (host.id(), String::new()),
                "ROCPROF_ATTACH_TOOL_LIBRARY" => (Rocm::current().test_tool(), named.clone()),
                "ROCPROF_ATTACH_CHILDREN" => ("0".into(), named.clone()),
                // Only a window with an end can be over.
                "ROCPROF_ATTACH_DURATION" => ("1".into(), format!("{named} --start-at 1000000000")),
                "SLURM_JOB_ID" => ("42".into(), String::new()),
                _ => panic!("this test needs a use for {name}"),
            };
            let theirs = choice(&old.binary(), &arguments, Some((name, &value)));
            assert_ne!(theirs, choice(&old.binary(), &arguments, None), "{name} did nothing in the release");
            assert_eq!(choice(&binary(), &arguments, Some((name, &value))), theirs, "{name}");
        }
    });
}

#[test]
#[ignore = "builds the releases"]
fn a_whole_run_needs_no_flag() {
    each_release(|old| {
        for binary in [old.binary(), binary()] {
            let mut host = Host::with(&[]);
            let mut run = cli(&binary, "");
            run.env("ROCPROF_ATTACH_PID", host.id()).env("ROCPROF_ATTACH_DURATION", "0");
            // Its input stays open, so only the duration can end the wait.
            run.env("ROCPROF_ATTACH_TOOL_LIBRARY", Rocm::current().test_tool()).start().wait().succeeds();
            assert_eq!(counts(&mut host), [1, 1]);
        }
    });
}

/// The words in backquotes that could be the names of variables.
fn named_in(text: &str) -> Vec<&str> {
    let is_name = |word: &&str| word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let names: Vec<_> = text.split('`').skip(1).step_by(2).filter(is_name).collect();
    assert!(!names.is_empty(), "no variable in\n{text}");
    names
}

#[test]
#[ignore = "builds the releases"]
fn the_same_are_forwarded_and_the_same_withheld() {
    each_release(|old| {
        let host = Host::with(&[]);
        let section = old.section("usage.md", "Variables");
        let (_, prose) = section.rsplit_once('|').unwrap();
        let mut fates = Vec::new();
        for name in named_in(prose).into_iter().chain(["ROCPROF_X", "OTHER"]) {
            let [theirs, ours] = [old.binary(), binary()].map(|binary| {
                let mut run = cli(&binary, &format!("--json --dry-run --kernel-trace -p {}", host.pid()));
                only(&run.env(name, "a value").run().succeeds())["variables"][name] == "a value"
            });
            assert_eq!(ours, theirs, "whether {name} is forwarded");
            fates.push(theirs);
        }
        assert!(fates.contains(&true) && fates.contains(&false));
    });
}

#[test]
#[ignore = "builds the releases"]
fn a_rank_comes_from_the_same_variable() {
    each_release(|old| {
        let section = old.section("usage.md", "Selecting processes");
        let names = named_in(section.split("\n\n").find(|text| text.starts_with("A rank is")).unwrap());
        for first in 0..names.len() {
            let ranks = names.iter().enumerate().skip(first).map(|(rank, name)| (name, rank.to_string()));
            let host = Host::start(Rocm::current().host().envs(ranks));
            for binary in [old.binary(), binary()] {
                let outcome = cli(&binary, &format!("list --json -p {}", host.pid())).run().succeeds();
                assert_eq!(only(&outcome)["rank"], first, "{}\n{outcome}", names[first]);
            }
        }
    });
}
