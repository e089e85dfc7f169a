//! The real things: containers, other users, user namespaces, Slurm, and a guest with Yama.
//!
//! Each test runs as root in PID and mount namespaces of its own, with an empty `/run` for its
//! files. So every user can reach them, file capabilities count, and nothing outlives the test.

mod cgroups;
mod container;
mod dump;
mod filtered;
mod guest;
mod how_to;
mod job;
mod job_steps;
mod job_trouble;
mod old_kernel;
mod other_user;
mod pod;
mod privilege;
mod recorder;
mod refusals;
mod roots;
mod slurm;
mod user_namespace;
mod yama;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Host, Launch, Outcome, Process, Rocm, binary, command, fixture, in_pid_namespace, is_root, skip};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/places");
const ROCINJECT: &str = "/run/rocinject";
/// The test tool of the install that [`install`] makes.
const TOOL: &str = "/run/rocm/lib/standin/libtest-tool.so";

/// Runs `body` as the module describes, if these programs and absolute paths are there. It must be
/// the test's only statement.
#[track_caller]
fn staged(needs: &[&str], body: impl FnOnce()) {
    if !is_root() {
        return skip("needs root");
    }
    if let Some(missing) = needs.iter().find(|name| locate(name).is_none()) {
        return skip(&format!("{missing} is not installed; see .ci/install"));
    }
    in_pid_namespace(|| {
        sh("mount -t tmpfs -o mode=755 none /run && cp \"$1\" \"$2\"", &[binary().to_str().unwrap(), ROCINJECT]);
        body();
    });
}

fn locate(name: &str) -> Option<String> {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).map(|directory| directory.join(name)).find(|path| path.exists());
    found.map(|path| path.display().to_string())
}

/// Runs a script that must succeed, with the arguments as `$1` and so on.
#[track_caller]
fn sh(script: &str, arguments: &[&str]) -> String {
    command("sh").args(["-ec", script, "sh"]).args(arguments).run().succeeds().stdout
}

/// A command from its blank-separated words.
fn line(words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = command(words.next().unwrap());
    command.args(words).current_dir("/");
    command
}

/// The words that make what follows run as this user, in the group with the same number.
fn user(id: u32) -> String {
    format!("setpriv --reuid {id} --regid {id} --clear-groups")
}

/// After [`user`], these words let it keep CAP_SYS_PTRACE.
const WITH_PTRACE: &str = "--inh-caps +sys_ptrace --ambient-caps +sys_ptrace";

fn install(rocm: &Rocm) {
    rocm.copy_to("/run/rocm");
}

/// The installed host, started through the words in `launcher`.
#[track_caller]
fn host(launcher: &str) -> Host {
    Host::start(line(&format!("{launcher} /run/rocm/bin/host")).env("ROCP_TOOL_ATTACH", "1"))
}

/// Builds `confine.c` as `/run/confine`.
fn build_confine() {
    sh("cp \"$1\" /run/confine", &[&fixture("cc", "places/confine.c", &[])]);
}

/// Copies what a program of this machine loads into another root.
fn copy_libraries(program: &str, root: impl AsRef<Path>) {
    let listing = command("ldd").arg(program).run().succeeds().stdout;
    let paths = listing.split_whitespace().filter(|word| word.starts_with('/'));
    command("cp").args(["-L", "--parents"]).args(paths).arg(root.as_ref()).run().succeeds();
}

/// A way to run rocinject from somewhere, given its blank-separated arguments.
trait Attacher {
    fn command(&self, arguments: &str) -> Command;

    /// The one JSON object of a command that must have this outcome.
    #[track_caller]
    fn reports(&self, arguments: &str, outcome: &str) -> Value {
        let ran = self.command(&format!("{arguments} --json")).run().succeeds();
        let object = only_object(&ran);
        assert_eq!(object["outcome"], outcome, "{ran}");
        object
    }

    /// Checks that `doctor` agrees, that a capture works, and that the tool really ran in `target`.
    #[track_caller]
    fn captures(&self, arguments: &str, target: &mut Process) {
        self.reports(&format!("doctor {arguments}"), "attachable");
        self.reports(&format!("{arguments} -d 0"), "detached");
        target.expect("attached");
        target.expect("detached");
    }

    /// Checks that `doctor` and an attach both fail with this cause, and say these words.
    #[track_caller]
    fn is_refused(&self, arguments: &str, cause: &str, words: &str) {
        for name in ["doctor", "attach"] {
            let ran = self.command(&format!("{name} {arguments} --json")).run().exits(1).stderr_has(words);
            assert_eq!(only_object(&ran)["cause"], cause, "{ran}");
        }
    }
}

/// The words that launch the staged binary.
impl Attacher for str {
    fn command(&self, arguments: &str) -> Command {
        line(&format!("{self} {ROCINJECT} {arguments}"))
    }
}

#[track_caller]
fn only_object(ran: &Outcome) -> Value {
    let [object] = &ran.json()[..] else { panic!("expected one object\n{ran}") };
    object.clone()
}

/// The arguments that select a host and the test tool.
fn aimed_at(host: &Host) -> String {
    format!("-p {} -t {TOOL}", host.pid())
}

/// Checks that the host still works, and that its tool was never called.
#[track_caller]
fn assert_untouched(host: &mut Host) {
    host.ping();
    assert_eq!(host.lines("attach"), []);
}
