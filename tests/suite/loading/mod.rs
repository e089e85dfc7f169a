//! Agreeing with the target's loader: on where its libraries are, and on what it could load.

mod dependencies;
mod layouts;
mod libraries;
mod tools;

use std::fs;
use std::process::Command;

use crate::support::{Host, Launch, Outcome, Rocm, Snapshot, TempDir, command, has, is_root, rocinject, skip};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/loading");

/// Compiles with `compiler`, which is run among the fixtures.
#[track_caller]
fn compile(compiler: &str, output: &str, arguments: &[&str]) -> String {
    fs::create_dir_all(output.rsplit_once('/').unwrap().0).unwrap();
    let mut compile = command(compiler);
    compile.current_dir(FIXTURES).args(["-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-fPIC", "-I", Rocm::SOURCES]);
    compile.args(["-o", output, "-Wl,--no-as-needed"]).args(arguments).run().succeeds();
    output.to_owned()
}

#[track_caller]
fn shared_library(output: &str, arguments: &[&str]) -> String {
    compile("cc", output, &[&["-shared"], arguments].concat())
}

fn musl() -> Rocm {
    Rocm::build("current", &[("CC", "musl-gcc")])
}

/// A copy of an install that a test may change, and any user may read.
struct Install {
    rocm: Rocm,
    directory: TempDir,
}

impl Install {
    fn of(rocm: &Rocm) -> Self {
        let directory = TempDir::shared();
        Self { rocm: rocm.copy_to(&directory), directory }
    }

    fn current() -> Self {
        Self::of(&Rocm::current())
    }

    #[track_caller]
    fn relink_host(&self, flags: &[&str]) -> String {
        let sources =
            ["host.c", "host_habits.c", "host_process.c", "common.c"].map(|name| format!("../../standin/{name}"));
        let sources = sources.each_ref().map(String::as_str);
        compile("cc", &self.path("bin/host"), &[&sources, flags, &["-rdynamic", "-pthread", "-ldl"]].concat())
    }
}

impl std::ops::Deref for Install {
    type Target = Rocm;

    fn deref(&self) -> &Rocm {
        &self.rocm
    }
}

/// Runs `program` with attach support switched on. Its arguments should lead to a host.
fn wrapper(program: &str, arguments: &[&str]) -> Command {
    let mut wrapper = command(program);
    wrapper.args(arguments).env("ROCP_TOOL_ATTACH", "1");
    wrapper
}

fn attach(host: &Host, tool: &str) -> Outcome {
    rocinject(&["attach", "--json", "-p", &host.id(), "-t", tool]).run()
}

/// Sees an attach refused for a doubt, and gives the outcome of one that is forced.
#[track_caller]
fn attach_in_doubt(host: &Host, tool: &str) -> Outcome {
    refusal(host, tool, "needs_force");
    rocinject(&["attach", "--json", "--force", "-p", &host.id(), "-t", tool]).run()
}

#[track_caller]
fn assert_no_warning(outcome: Outcome) {
    let outcome = outcome.succeeds();
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
}

/// Attaches and detaches with the test tool of `rocm`, and sees both calls arrive.
#[track_caller]
fn assert_profiled(host: &mut Host, rocm: &Rocm) {
    assert_no_warning(attach(host, &rocm.test_tool()));
    assert_eq!(host.expect("attach").field::<String>("name"), "rocp-bg-attach");
    rocinject(&["detach", "-p", &host.id()]).run().succeeds();
    host.expect("detached");
}

/// Starts the host of `rocm`, profiles it, and sees it exit normally.
#[track_caller]
fn assert_attachable(host: &mut Command, rocm: &Rocm) {
    let mut host = Host::start(host);
    assert_profiled(&mut host, rocm);
    host.ping();
    host.finish().succeeds();
}

/// Sees an attach refused for `cause`, and the host left as it was.
#[track_caller]
fn refusal(host: &Host, tool: &str, cause: &str) -> Outcome {
    let before = Snapshot::of(host.pid());
    let outcome = attach(host, tool).exits(1);
    assert_eq!(outcome.json()[0]["cause"], cause, "{outcome}");
    assert_eq!(Snapshot::of(host.pid()), before);
    outcome
}

/// Sees `tool` refused in these words, then has the host load it unchecked and sees that kill it.
#[track_caller]
fn assert_rightly_refused(host: &mut Command, tool: &str, cause: &str, words: &str) {
    let mut host = Host::start(host);
    refusal(&host, tool, cause).stderr_has(words);
    host.ping();
    host.send(&format!("attach {tool}"));
    let end = host.finish();
    // A file that ends inside a segment is mapped, and faults when it is read.
    let signal = std::os::unix::process::ExitStatusExt::signal(&end.status);
    assert!(matches!(signal, Some(libc::SIGABRT | libc::SIGBUS)), "the refusal was needless\n{end}");
}

/// Sees `tool` attached without a warning, and bound to this copy of its dependency.
#[track_caller]
fn assert_loads(host: &mut Command, tool: &str, copy: u32) {
    let mut host = Host::start(host);
    assert_no_warning(attach(&host, tool));
    assert_eq!(host.expect("dependency").value::<u32>(), copy);
}

/// The host of `rocm` in a mount namespace of its own, after the shell command `mounts`.
#[track_caller]
fn host_with_mounts(rocm: &Rocm, mounts: &str) -> Option<Command> {
    let flags = if is_root() { "-m" } else { "-rm" };
    let probe = command("unshare").args([flags, "true"]).run();
    if !probe.status.success() {
        skip(&format!("cannot make a mount namespace: {}", probe.stderr));
        return None;
    }
    Some(wrapper("unshare", &[flags, "sh", "-ec", &format!("{mounts}; exec $0"), &rocm.path("bin/host")]))
}

/// The host of `install`, run by a user who owns nothing.
#[track_caller]
fn host_of_nobody(install: &Install) -> Option<Command> {
    if !is_root() {
        skip("only root can start a process as another user");
        return None;
    }
    Some(wrapper("setpriv", &["--reuid=65534", "--regid=65534", "--clear-groups", &install.path("bin/host")]))
}

fn set_mode(path: &str, mode: u32) {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}

/// Changes a file's bytes. Another process writes them: a descriptor of ours, caught in another
/// test's fork, would keep a program from being run.
fn edit(path: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let (mut bytes, scratch) = (fs::read(path).unwrap(), TempDir::private());
    change(&mut bytes);
    fs::write(scratch.path("edited"), bytes).unwrap();
    command("cp").args([&scratch.path("edited"), path]).run().succeeds();
}
