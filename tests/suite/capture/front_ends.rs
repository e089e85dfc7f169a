//! The ways in which AMD's front ends call an attach library, made against ours.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::{author, received};
use crate::support::{Host, Launch, Outcome, Rocm, TempDir, command, fixture, library, threads, wait_until};

const CURRENT: &str = "lib/librocprofiler-sdk-rocattach.so";
const LEGACY: &str = "lib/rocprofiler-sdk/librocprofv3-attach.so";
const SYNC: &str = "ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC=1";

/// The fixture, with blank-separated `steps`.
pub fn front_end(steps: &str) -> Command {
    let mut front_end = command(fixture("cc", "capture/front_end.c", &[]));
    front_end.args(steps.split_whitespace());
    front_end
}

/// An attach and a detach of `host`, with these variables.
pub fn through_library(host: &Host, variables: &[&str]) -> Outcome {
    let (library, pid) = (library(), host.pid());
    let calls = format!("load {} call rocattach_attach {pid} call rocattach_detach {pid}", library.display());
    front_end("").args(variables).args(calls.split(' ')).run().succeeds()
}

/// Our library under AMD's names, as in a release.
fn release() -> TempDir {
    let release = TempDir::private();
    fs::create_dir_all(release.join("lib/rocprofiler-sdk")).unwrap();
    for name in [CURRENT, LEGACY] {
        for suffix in ["", ".1"] {
            symlink(library(), release.join(format!("{name}{suffix}"))).unwrap();
        }
    }
    release
}

/// What rocprofv3 sets before it runs its attach script.
fn rocprofv3(host: &Host, tool: &str, name: &str) -> [(&'static str, String); 7] {
    [
        ("ROCPROF_ATTACH_PID", host.id()),
        ("ROCP_TOOL_LIBRARIES", tool.into()),
        ("ROCPROFILER_LIBRARY_CTOR", "1".into()),
        ("ROCPROF_OUTPUT_PATH", host.directory.path("out")),
        ("ROCPROF_OUTPUT_FILE_NAME", name.into()),
        ("ROCPROF_OUTPUT_FORMAT", "rocpd".into()),
        ("ROCPROF_KERNEL_TRACE", "1".into()),
    ]
}

#[test]
fn rocprofv3_attaches_to_a_tree() {
    let (release, tool) = (release(), Rocm::current().stock_tool());
    let mut host = Host::with(&["--worker", "", "--worker", "--no-rocm"]);
    let (pid, worker) = (host.pid(), host.child());
    // It looks up all four functions. AMD's SDK, if loaded on its side, names itself in a variable.
    let steps = format!(
        "ROCPROF_ATTACH_TOOL_LIBRARY={tool} ROCPROFILER_REGISTER_LIBRARY=/only/here.so load {} \
         need rocattach_attach need rocattach_detach call rocattach_attach_tree {pid} call rocattach_detach_tree {pid}",
        release.path(CURRENT)
    );
    let outcome = front_end(&steps).envs(rocprofv3(&host, &tool, "%pid%")).run().succeeds();
    assert_eq!(outcome.stdout, "rocattach_attach_tree 0\nrocattach_detach_tree 0\n", "{outcome}");
    // It does not ask for synchronous output, so the files are sure only after an exit.
    host.finish().succeeds();
    for pid in [pid, worker] {
        assert_eq!(author(&host.directory.path(&format!("out/{pid}_results.db"))), pid);
    }
}

#[test]
fn rocprofv3_7_2_names_the_attach_library_as_its_tool() {
    for rocm in [Rocm::v7_2(), Rocm::current()] {
        let (release, mut host) = (release(), Host::start(&mut rocm.host()));
        let attacher = release.path(LEGACY);
        for name in ["first", "second"] {
            // Its detach takes no argument, so anything may be in the register.
            let outcome = front_end(&format!("load {attacher} call attach {} call detach -559038737", host.pid()))
                .envs(rocprofv3(&host, &rocm.stock_tool(), name))
                .env("ROCPROF_ATTACH_TOOL_LIBRARY", &attacher)
                .run();
            assert_eq!(outcome.stdout, "attach 0\ndetach 0\n", "{outcome}");
        }
        host.finish().succeeds();
        assert_eq!(host.directory.files(), ["out/first_results.db", "out/second_results.db"]);
    }
}

#[test]
fn rocprof_compute_loads_both_of_its_tools() {
    let (release, rocm) = (release(), Rocm::current());
    let tools = format!("{}:{}", rocm.stock_tool(), rocm.test_tool());
    // Some versions try the old names first, whichever library they have loaded.
    for [attach, detach] in [["rocattach_attach", "rocattach_detach"], ["attach", "detach"]] {
        let mut host = Host::with(&[]);
        let (pid, output, attacher) = (host.pid(), host.directory.path("out/pmc_1"), release.path(CURRENT));
        let steps = format!(
            "ROCPROF_KERNEL_TRACE=1 ROCPROF_COUNTER_COLLECTION=0 ROCPROF_OUTPUT_FORMAT=csv ROCPROF_OUTPUT_PATH={output} \
             ROCPROF_KERNEL_FILTER_INCLUDE_REGEX=gemm|conv ROCPROF_KERNEL_FILTER_RANGE=[1,4-7] {SYNC} \
             ROCPROF_ATTACH_PID={pid} ROCPROF_ATTACH_LIBRARY={attacher} ROCPROF_ATTACH_TOOL_LIBRARY={tools} \
             load {attacher} call {attach} {pid} call {detach} {pid}"
        );
        let outcome = front_end(&steps).run();
        assert_eq!(outcome.stdout, format!("{attach} 0\n{detach} 0\n"), "{outcome}");
        // The stand-in's SDK drops the last tool of a list, as ROCm's does before 10.2.
        host.expect("detached");
        let files = host.directory.files();
        assert!(files.iter().any(|file| file.ends_with(&format!("/{pid}_kernel_trace.csv"))), "{files:?}");
    }
}

#[test]
fn rocprof_compute_7_2_preloads_the_attach_library() {
    let (release, rocm) = (release(), Rocm::v7_2());
    let mut host = Host::start(&mut rocm.host());
    let (pid, attacher) = (host.pid(), release.path(LEGACY));
    let steps = format!(
        "ROCPROF_ATTACH_TOOL_LIBRARY={attacher} ROCP_TOOL_LIBRARIES={} ROCPROF_KERNEL_TRACE=1 \
         ROCPROF_OUTPUT_FILE_NAME=pmc load {attacher} call attach {pid} call detach {pid}",
        rocm.stock_tool()
    );
    let outcome = front_end(&steps).env("LD_PRELOAD", &attacher).run().stderr_has("first trace options");
    assert_eq!((&*outcome.stdout, outcome.stderr.lines().count()), ("attach 0\ndetach 0\n", 1));
    host.finish().succeeds();
    assert_eq!(author(&host.directory.path("pmc_results.db")), pid);
}

#[test]
fn rocprof_sys_attach_is_linked_and_holds_several_processes() {
    let (release, tool) = (release(), Rocm::current().test_tool());
    let linked = fixture("cc", "capture/front_end.c", &["-Wl,--no-as-needed", library().to_str().unwrap()]);
    for (variable, value) in [("LD_LIBRARY_PATH", release.join("lib")), ("LD_PRELOAD", library())] {
        let mut hosts = [(); 2].map(|()| Host::with(&[]));
        let [first, second] = hosts.each_ref().map(|host| host.pid());
        let steps = format!(
            "ROCPROF_ATTACH_TOOL_LIBRARY={tool} ROCP_TOOL_LIBRARIES={tool} ROCP_TEST_ATTACH=env \
             ROCPROFSYS_LOG_LEVEL=debug ROCPROFSYS_TRACE=true ROCPROFSYS_OUTPUT_PATH=/{first} call rocattach_attach {first} \
             ROCPROFSYS_OUTPUT_PATH=/{second} call rocattach_attach {second} \
             call rocattach_detach {first} call rocattach_detach {second}"
        );
        let outcome = command(&linked).args(steps.split_whitespace()).env(variable, value).run();
        assert_eq!(outcome.stdout, "rocattach_attach 0\n".repeat(2) + &"rocattach_detach 0\n".repeat(2), "{outcome}");
        for host in &mut hosts {
            host.expect("detached");
            assert_eq!(received(host)["ROCPROFSYS_OUTPUT_PATH"], format!("/{}", host.pid()));
        }
    }
}

#[test]
fn a_log_that_nobody_reads_does_not_hold_up_the_attach() {
    let (mut host, (_reader, mut full)) = (Host::with(&[]), std::io::pipe().unwrap());
    // That is what a pipe holds.
    std::io::Write::write_all(&mut full, &[0; 64 << 10]).unwrap();
    let variables = format!("ROCATTACH_LOG_LEVEL=info ROCPROF_ATTACH_TOOL_LIBRARY={}", Rocm::current().test_tool());
    let mut caller =
        front_end(&format!("{variables} load {} call rocattach_attach {}", library().display(), host.pid()));
    let mut caller = caller.stderr(full).spawn().unwrap();
    host.expect("attached");
    wait_until("its thread has been let go", || threads(host.pid()).iter().all(|thread| thread.tracer == 0));
    caller.kill().and_then(|()| caller.wait()).unwrap();
}
