//! Holds the stand-in ROCm to ROCm's rules, by having the host call the entry points itself.

use std::fs;

use crate::support::{Host, Rocm, Snapshot, TempDir, in_pid_namespace, threads};

const HELPER: &str = "rocp-bg-attach";
const KERNELS: &str = "ROCPROF_KERNEL_TRACE=1 ROCPROF_OUTPUT_FILE_NAME=out";
const SYNC: &str = "ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC=1";

#[track_caller]
fn call(host: &mut Host, line: &str) -> i32 {
    host.ask(line);
    host.expect("code").value()
}

#[track_caller]
fn cycle(host: &mut Host, tool: &str, settings: &str) {
    assert_eq!(call(host, &format!("attach {tool} {settings}")), 0);
    assert_eq!(call(host, "detach"), 0);
}

fn helpers(pid: u32) -> usize {
    threads(pid).iter().filter(|thread| thread.name == HELPER).count()
}

#[test]
fn attach_support_is_decided_when_the_runtime_starts() {
    let rocm = Rocm::current();
    let tool = rocm.noop_tool();
    let attach = format!("attach {tool}");
    for options in [
        ["--setenv", "ROCP_TOOL_ATTACH=0"],
        ["--setenv", "ROCPROFILER_REGISTER_ENABLED=0"],
        ["--setenv", "ROCPROFILER_REGISTER_FORCE_LOAD=1"],
        ["--setenv", &format!("ROCP_TOOL_LIBRARIES={tool}")],
        ["--load", &tool],
    ] {
        let mut host = Host::with(&options);
        let seen = (helpers(host.pid()), call(&mut host, &attach), call(&mut host, "detach"));
        assert_eq!(seen, (0, 9, 9), "{options:?}");
    }

    let mut host = Host::with(&["--late"]);
    assert_eq!((helpers(host.pid()), call(&mut host, &attach)), (0, 9));
    host.ask("start");
    assert_eq!((helpers(host.pid()), call(&mut host, &attach)), (1, 0));
}

#[test]
fn entry_points_return_rocms_codes_and_guard_nothing() {
    let rocm = Rocm::current();
    let attach = format!("attach {}", rocm.test_tool());
    let mut host = Host::with(&[]);
    for (line, code) in [
        ("detach", 1),
        (&format!("{attach} ROCP_TEST_ATTACH_CODE=6"), 6),
        (&format!("{attach} ROCP_TEST_ATTACH_CODE=0"), 0),
        (&attach, 0),
        (&attach.replace("/lib/", "/lib/./"), 8),
        ("detach", 0),
        ("detach", 0),
        (&format!("{attach} ROCP_TEST_DETACH_CODE=2"), 0),
        ("detach", 2),
    ] {
        assert_eq!(call(&mut host, line), code, "{line}");
    }
    assert_eq!((host.lines("attach").len(), host.lines("detach").len()), (3, 2));
}

#[test]
fn older_versions_lack_the_thread_or_the_entry_points() {
    let names_thread = |rocm: &Rocm| {
        let helper = fs::read(rocm.path("lib/librocprofiler-sdk-attach.so")).unwrap();
        String::from_utf8_lossy(&helper).contains(HELPER)
    };
    let rocm = Rocm::v7_2();
    assert!(names_thread(&Rocm::current()) && !names_thread(&rocm));
    let mut host = Host::start(&mut rocm.host());
    assert_eq!(threads(host.pid()).len(), 1);
    assert_eq!(call(&mut host, &format!("attach {}", rocm.noop_tool())), 0);

    let mut host = Host::start(&mut Rocm::v7_0().host());
    host.send("detach");
    host.wait().stderr_has("has no rocprofiler_register_detach");
}

#[test]
fn the_last_tool_of_a_list_is_dropped() {
    let rocm = Rocm::current();
    let list = format!("{}:{}", rocm.noop_tool(), rocm.test_tool());
    for (rest, calls) in [("", 0), (":", 1), (" STANDIN_WHOLE_TOOL_LIST=1", 1)] {
        let mut host = Host::with(&[]);
        assert_eq!(call(&mut host, &format!("attach {list}{rest}")), 0);
        assert_eq!(host.lines("attach").len(), calls, "{rest:?}");
    }
}

#[test]
fn bad_settings_abort_the_host() {
    let tool = Rocm::current().stock_tool();
    for (setting, complaint) in [
        ("ROCP_TOOL_LIBRARIES=/missing.so", "cannot load the tool"),
        ("ROCPROFILER_REGISTER_LIBRARY=/missing.so", "cannot load the SDK"),
        ("ROCPROF_OUTPUT_FORMAT=csv,xml", "'xml'"),
        ("ROCPROF_STATS_SUMMARY_UNITS=hours", "'hours'"),
        ("ROCPROF_LOG_LEVEL=loud", "'loud'"),
        ("ROCPROF_PERFETTO_BACKEND=cloud", "'cloud'"),
        ("ROCPROF_PC_SAMPLING_METHOD=guess", "'guess'"),
        ("ROCPROF_STATS=", "empty boolean"),
        ("ROCPROF_OUTPUT_PATH=file", "cannot create file/out_results.db"),
        ("ROCPROF_TMPDIR=file", "cannot create file/.rocprofv3/"),
    ] {
        let mut host = Host::with(&[]);
        fs::write(host.directory.join("file"), "").unwrap();
        host.send(&format!("attach {tool} {KERNELS} {setting}\ndetach"));
        host.finish().dies_of(libc::SIGABRT).stderr_has(complaint);
    }
}

#[test]
fn changing_the_services_on_reattach_aborts_the_host() {
    let tool = Rocm::current().stock_tool();
    let mut host = Host::with(&[]);
    cycle(&mut host, &tool, KERNELS);
    cycle(&mut host, &tool, "ROCPROF_KERNEL_TRACE=yes ROCPROF_RCCL_API_TRACE=0 ROCPROF_STATS=1");
    host.send(&format!("attach {tool} ROCPROF_RCCL_API_TRACE=1"));
    host.wait().dies_of(libc::SIGABRT).stderr_has("changed between attaches");
}

#[test]
fn a_moved_install_writes_files_under_rocms_names() {
    let directory = TempDir::private();
    let rocm = Rocm::current().copy_to(&directory);
    let mut host = Host::start(&mut rocm.host());
    let settings = format!("ROCPROF_KERNEL_TRACE=1 ROCPROF_OUTPUT_FORMAT=CSV;json {SYNC}");
    cycle(&mut host, &rocm.stock_tool(), &settings);

    let hostname = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let expected = ["agent_info.csv", "kernel_trace.csv", "results.json"]
        .map(|tail| format!("{}/{}_{tail}", hostname.trim(), host.pid()));
    assert_eq!(host.directory.files(), expected);
    let mut maps = Snapshot::of(host.pid()).maps;
    maps.retain(|line| line.contains("librocprofiler"));
    assert!(!maps.is_empty() && maps.iter().all(|line| line.contains(&rocm.path("lib"))));
}

#[test]
fn a_second_capture_overwrites_the_first_unless_sessions_are_numbered() {
    let tool = Rocm::current().stock_tool();
    for (switch, files) in [
        ("STANDIN_SESSION_SUFFIX=0", &["out_results.db"][..]),
        ("STANDIN_SESSION_SUFFIX=1", &["out_1_results.db", "out_results.db"]),
        ("STANDIN_IDLE_GPU=1", &[]),
    ] {
        let mut host = Host::with(&["--setenv", switch]);
        for _ in 0..2 {
            cycle(&mut host, &tool, &format!("{KERNELS} {SYNC}"));
        }
        assert_eq!(host.directory.files(), files, "{switch}");
    }
}

#[test]
fn without_sync_the_files_come_after_the_detach_or_at_exit() {
    let tool = Rocm::current().stock_tool();
    let gates = TempDir::private();
    let fifo = gates.fifo("output");
    let mut host = Host::start(Rocm::current().host().env("STANDIN_OUTPUT_FIFO", &fifo));
    cycle(&mut host, &tool, KERNELS);
    host.expect("blocked");
    assert!(host.directory.files().is_empty());
    fs::write(fifo, "").unwrap();
    host.finish().succeeds();
    assert_eq!(host.directory.files(), ["out_results.db"]);

    let mut host = Host::with(&[]);
    assert_eq!(call(&mut host, &format!("attach {tool} {KERNELS}")), 0);
    host.finish().succeeds();
    assert_eq!(host.directory.files(), ["out_results.db"]);
}

#[test]
fn the_test_tool_follows_its_script() {
    let attach = format!("attach {}", Rocm::current().test_tool());
    let mut host = Host::with(&[]);
    host.ask("release");
    let script = "ROCP_TEST_ATTACH=env,block,sleep:1,syscalls:9,stack:512,fork";
    assert_eq!(call(&mut host, &format!("{attach} {script} ROCP_TEST_OUTPUT=%pid%.txt")), 0);
    assert_eq!(host.expect("attach").field::<u32>("tid"), host.pid());
    for line in ["env ROCP_TEST_OUTPUT=%pid%.txt", "blocked", "forked status=0", "attached"] {
        host.expect(line);
    }
    assert_eq!(call(&mut host, "detach"), 0);
    let output = fs::read_to_string(host.directory.join(host.id() + ".txt")).unwrap();
    assert_eq!(output, format!("pid={} attaches=1 detaches=1\n", host.pid()));

    let ending = |action| {
        let mut host = Host::with(&[]);
        host.send(&format!("{attach} ROCP_TEST_ATTACH={action}"));
        host.finish()
    };
    ending("exit:7").exits(7);
    ending("crash").dies_of(libc::SIGSEGV);
    ending("abort").dies_of(libc::SIGABRT);
    assert_eq!(ending("exec").succeeds().stdout.matches("ready").count(), 2);
}

#[test]
fn the_host_takes_the_shape_it_is_given() {
    let plain = Snapshot::of(Host::with(&[]).pid());
    let mut host = Host::with(&["--threads", "3", "--mappings", "500", "--title", "trainer"]);
    let shaped = Snapshot::of(host.pid());
    assert_eq!(shaped.threads.len(), plain.threads.len() + 3);
    assert!(shaped.maps.len() >= plain.maps.len() + 500);
    let read = |pid: u32, file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    assert!(read(host.pid(), "cmdline").starts_with("trainer\0"));
    assert!(!read(host.pid(), "environ").contains("ROCP_TOOL_ATTACH"));

    host.ask("fork");
    host.ask("worker RANK=3 --threads 1");
    let (forked, worker) = (host.child(), host.child());
    assert_eq!([host.pid(), forked, worker].map(helpers), [1, 0, 1]);
    assert!(read(worker, "environ").contains("RANK=3"));
    host.finish().succeeds();
}

#[test]
fn a_pid_namespace_hides_other_processes() {
    in_pid_namespace(|| {
        let host = Host::with(&[]);
        let mut pids: Vec<u32> =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
        pids.sort_unstable();
        assert_eq!(pids, [1, std::process::id(), host.pid()]);
    });
}
