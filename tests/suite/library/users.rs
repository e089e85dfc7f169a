//! Hosts that are not the user whom they started as.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use super::{Caller, INCLUDE, NOT_PERMITTED, SONAME, TOOL, counts};
use crate::support::{Host, Launch, Rocm, Snapshot, TempDir, command, fixture, is_root, library, skip};

const NOBODY: u32 = 65_534;

#[test]
fn a_host_that_has_dropped_root_reaches_only_its_new_users_processes() {
    if !is_root() {
        return skip("changing user needs root");
    }
    let directory = TempDir::shared();
    let rocm = Rocm::current().copy_to(&directory);
    let (mut caller, roots) = (Caller::start(), Host::with(&[]));
    caller.set(TOOL, &rocm.test_tool());
    caller.ask(&format!("become {NOBODY}"));
    assert_eq!([caller.call("attach", roots.pid()), caller.call("attach_tree", roots.pid())], [NOT_PERMITTED; 2]);

    // As its child, so that Yama allows it.
    caller.ask(&format!("spawn {}", rocm.path("bin/host")));
    let child = caller.expect("ready").field("pid");
    caller.cycle(child);
    caller.expect("detached");
}

#[test]
fn a_setgid_host_does_not_let_its_environment_choose_the_tool() {
    if !is_root() {
        return skip("making a setgid program needs root");
    }
    // Such a program ignores LD_LIBRARY_PATH, so this one has a run path.
    let (directory, library) = (TempDir::private(), library());
    let program = directory.path("caller");
    let run_path = format!("-Wl,-rpath,{}", directory.display());
    fs::copy(&library, directory.join(SONAME)).unwrap();
    let built = fixture("cc", "library/caller.c", &[INCLUDE, library.to_str().unwrap(), &run_path]);
    command("mv").args([&built, &program]).run().succeeds();
    chown(&program, None, Some(NOBODY)).unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o2755)).unwrap();

    let mut caller = Caller(Host::start(command(program).env(TOOL, Rocm::current().test_tool())));
    let mut host = Host::with(&[]);
    caller.cycle(host.pid());
    assert_eq!(counts(&mut host), [0, 0]);
    assert!(Snapshot::of(host.pid()).maps.iter().any(|line| line.contains("librocprofiler-sdk-tool.so")));
}
