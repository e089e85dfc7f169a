//! A program that runs without `launch --stock-tool` runs the same with it.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{Host, Launch, Rocm, TempDir, fixture, rocinject};

fn launch(program: &str, cache: &TempDir) -> Command {
    let mut launch = rocinject(&["launch", "--stock-tool", program]);
    launch.env("XDG_CACHE_HOME", &**cache);
    launch
}

#[test]
fn it_may_end_by_pthread_exit() {
    let (program, cache) = (fixture("cc", "agent/leaver.c", &["-pthread", "-ldl"]), TempDir::private());
    let outcome = launch(&program, &cache).arg(Rocm::current().register()).run().succeeds();
    assert_eq!(outcome.stdout, "helper=1\nthe worker has ended\nthe exit handler has run\n");
}

#[test]
fn its_rocm_may_lack_the_sdk() {
    let (root, cache) = (TempDir::shared(), TempDir::private());
    let rocm = Rocm::current().copy_to(root.join("rocm"));
    for file in fs::read_dir(rocm.path("lib")).unwrap().map(Result::unwrap) {
        if file.file_name().to_str().unwrap().starts_with("librocprofiler-sdk") {
            fs::remove_file(file.path()).unwrap();
        }
    }
    let program = fixture("cc", "agent/leaver.c", &["-pthread", "-ldl"]);
    launch(&program, &cache).arg(rocm.register()).run().succeeds().stdout_has("helper=0\n");
}

#[test]
fn the_queues_of_rocm_7_2_are_intercepted_only_by_force() {
    let (program, cache) = (fixture("cc", "agent/leaver.c", &["-pthread", "-ldl"]), TempDir::private());
    for (version, force, helper) in [("70204", "0", 0), ("70204", "1", 1), ("70100", "0", 1)] {
        let (directory, name) = (TempDir::private(), format!("libhsa-runtime64.so.1.18.{version}"));
        fs::copy(Rocm::current().path("lib/libhsa-runtime64.so"), directory.join(&name)).unwrap();
        symlink(name, directory.join("libhsa-runtime64.so.1")).unwrap();
        let mut launched = launch(&program, &cache);
        launched.args([Rocm::current().register(), directory.path("libhsa-runtime64.so.1")]);
        launched.env("ROCINJECT_FORCE", force).run().succeeds().stdout_has(&format!("helper={helper}\n"));
    }
}

#[test]
fn a_profiler_that_it_starts_under_gets_the_runtime() {
    let (rocm, cache) = (Rocm::current(), TempDir::private());
    let mut host = Host::start(
        launch(&rocm.path("bin/host"), &cache)
            .env("ROCP_TOOL_LIBRARIES", rocm.stock_tool())
            .env("ROCPROF_KERNEL_TRACE", "1"),
    );
    host.finish().succeeds().stderr_has("Opened result file");
}
