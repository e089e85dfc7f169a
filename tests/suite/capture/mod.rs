//! Capturing a profile with the stand-in's stock tool.

mod access_lists;
mod collect;
mod copies;
mod fatal;
mod files;
pub mod front_ends;
mod hardware;
mod manifest;
mod meaning;
mod naming;
mod options;
mod refusals;
mod rounds;
mod scale;
pub mod stream;
mod tool;
mod verify;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::{Host, Launch, Outcome, Rocm, command, rocinject};

/// The command for `host`, with blank-separated `arguments`, in the host's directory.
pub fn on(host: &Host, arguments: &str) -> Command {
    let mut rocinject = rocinject(&["-p", &host.id()]);
    rocinject.args(arguments.split_whitespace()).current_dir(&host.directory);
    rocinject
}

/// A whole capture of kernels, reported in JSON.
pub fn capture(host: &Host, arguments: &str) -> Command {
    on(host, &format!("--json -d 0 --kernel-trace {arguments}"))
}

/// `inner`, started by a shell after `setup`, such as a `ulimit`.
pub fn after(setup: &str, inner: &Command) -> Command {
    let mut shell = command("sh");
    shell.args(["-c", &format!(r#"{setup}; exec "$@""#), "sh"]).arg(inner.get_program()).args(inner.get_args());
    shell.current_dir(inner.get_current_dir().unwrap_or(".".as_ref()));
    shell
}

/// The one object that a command printed.
#[track_caller]
pub fn only(outcome: &Outcome) -> Value {
    let [object] = outcome.json().try_into().unwrap_or_else(|_| panic!("not one object\n{outcome}"));
    object
}

/// The paths of the files in a report, each checked to be there with the reported size.
#[track_caller]
pub fn listed(report: &Value) -> Vec<String> {
    let files = report["files"].as_array().unwrap_or_else(|| panic!("no files in {report}"));
    let path = |file: &Value| {
        let path = file["path"].as_str().unwrap();
        assert_eq!(fs::metadata(path).ok().map(|file| file.len()), file["size"].as_u64(), "{path}");
        path.to_owned()
    };
    files.iter().map(path).collect()
}

/// Runs a capture of one process, and returns the files that it lists.
#[track_caller]
pub fn files_of(capture: &mut Command) -> Vec<String> {
    listed(&only(&capture.run().succeeds()))
}

/// The PID that the stand-in put in a results file.
#[track_caller]
pub fn author(path: &str) -> u32 {
    let results: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    results["pid"].as_u64().unwrap() as u32
}

/// The variables that the test tool has printed.
fn received(host: &mut Host) -> BTreeMap<String, String> {
    host.ping();
    let pair = |line: String| line.split_once('=').map(|(name, value)| (name.into(), value.into())).unwrap();
    host.lines("env").iter().map(|line| pair(line.value())).collect()
}

/// A host in a mount namespace of its own, after `script` has run there with `arguments`.
/// Only for use in `in_pid_namespace`, where we may mount.
pub fn contained(script: &str, arguments: &[&str]) -> Host {
    let script = format!("set -e; {script}; exec \"$0\"");
    let mut unshare = command("unshare");
    unshare.args(["--mount", "sh", "-c", &script, &Rocm::current().path("bin/host")]).args(arguments);
    Host::start(unshare.env("ROCP_TOOL_ATTACH", "1"))
}
