//! `rocprof-attach`'s flags, variables and output.

use std::fs;

use super::{assert_profiled, assert_profiled_once, at_prompt, attach, attach_success, cycle, detach_success};
use crate::support::{Host, Launch, Rocm, rocinject};

/// All of stdout, around what is printed for the wait.
fn transcript(pid: u32, wait: &str) -> String {
    let (attached, detached) = (attach_success(pid), detach_success(pid));
    format!(
        "Attaching to PID {pid} using library rocinject\n{attached}{wait}\
         Detaching. Please wait, this can take up to 1-2 minutes\n{detached}"
    )
}

#[test]
fn a_timed_run_prints_amds_lines_and_the_tool_writes_its_file() {
    let mut host = Host::with(&[]);
    let mut run = attach(&host.id()).args(["-d", "50"]).env("ROCP_TEST_OUTPUT", "%pid%.txt").start();
    // With a duration, the end of input means nothing.
    let outcome = run.finish().succeeds();
    assert_eq!(outcome.stdout, transcript(host.pid(), "Attaching for 50 msec...\n\n"));
    assert_eq!(outcome.stderr, "");

    let written = fs::read_to_string(host.directory.join(format!("{}.txt", host.pid()))).unwrap();
    assert_eq!(written, format!("pid={} attaches=1 detaches=1\n", host.pid()));
    let (from, to): (u64, u64) = (host.expect("attached").field("time"), host.expect("detach").field("time"));
    assert!(to - from >= 50_000_000, "the window was {} ns", to - from);
}

#[test]
fn an_untimed_run_prints_amds_prompt() {
    let host = Host::with(&[]);
    let mut run = at_prompt(&mut attach(&host.id()));
    run.send("");
    assert_eq!(run.wait().succeeds().stdout, transcript(host.pid(), "Press Enter to detach..."));
}

#[test]
fn every_spelling_of_the_flags_works() {
    let mut host = Host::with(&[]);
    let (pid, tool) = (host.id(), Rocm::current().test_tool());
    let spellings = [
        "-p PID -t TOOL -d 1",
        "-pPID -tTOOL -d1",
        "--pid PID --attach-tool-library TOOL --attach-duration-msec 1",
        "--pid=PID --attach-tool-library=TOOL --attach-duration-msec=1",
        "--attach PID --attach-tool TOOL --attach-d 1 --attach-c true",
        "--pi PID -t TOOL -d 1",
        "-d 1 -t TOOL -p PID --attach-library /missing.so --fallback-tool-library /missing.so",
    ];
    for spelling in spellings {
        let words = spelling.split(' ').map(|word| word.replace("PID", &pid).replace("TOOL", &tool));
        let outcome = rocinject(&[]).args(words).run().succeeds();
        assert_eq!(outcome.stdout, transcript(host.pid(), "Attaching for 1 msec...\n\n"), "{spelling}");
    }
    let expected = spellings.map(|_| host.pid());
    assert_profiled(&mut host, &expected);
}

#[test]
fn the_variables_alone_are_enough_as_rocprofv3_needs() {
    let mut host = Host::with(&["--worker", ""]);
    let outcome = rocinject(&[])
        .env("ROCPROF_ATTACH_PID", host.id())
        .env("ROCPROF_ATTACH_TOOL_LIBRARY", Rocm::current().test_tool())
        .env("ROCPROF_ATTACH_DURATION", "2")
        .env("ROCPROF_ATTACH_CHILDREN", "0")
        .env("ROCPROF_ATTACH_LIBRARY", "/missing.so")
        .run();
    assert_eq!(outcome.succeeds().stdout, transcript(host.pid(), "Attaching for 2 msec...\n\n"));
    assert_profiled_once(&mut host);
}

#[test]
fn rocm_7_2s_variables_name_the_tool_differently() {
    let rocm = Rocm::v7_2();
    let mut host = Host::start(&mut rocm.host());
    rocinject(&[])
        .env("ROCPROF_ATTACH_PID", host.id())
        .env("ROCPROF_ATTACH_TOOL_LIBRARY", "/opt/rocm/lib/rocprofiler-sdk/librocprofv3-attach.so")
        .env("ROCP_TOOL_LIBRARIES", rocm.test_tool())
        .run()
        .succeeds();
    assert_profiled_once(&mut host);
}

#[test]
fn a_flag_beats_its_variable() {
    let mut host = Host::with(&["--worker", ""]);
    let pids = [host.pid(), host.child()];
    cycle(&host.id())
        .args(["--attach-children", "true"])
        .envs(["PID", "TOOL_LIBRARY", "DURATION"].map(|name| (format!("ROCPROF_ATTACH_{name}"), "nonsense")))
        .env("ROCPROF_ATTACH_CHILDREN", "false")
        .run()
        .succeeds()
        .stdout_has("Attaching for 0 msec");
    assert_profiled(&mut host, &pids);
}

#[test]
fn four_words_leave_the_children_out_and_any_other_takes_them_in() {
    let mut host = Host::with(&["--worker", ""]);
    let (parent, child) = (host.pid(), host.child());
    let mut expected = Vec::new();
    for word in ["0", "false", "no", "off", "FALSE", "Off"] {
        cycle(&host.id()).args(["--attach-children", word]).run().succeeds();
        expected.push(parent);
    }
    assert_profiled(&mut host, &expected);
    for word in ["1", "true", "n", ""] {
        cycle(&host.id()).args(["--attach-children", word]).run().succeeds();
        expected.extend([parent, child]);
    }
    assert_profiled(&mut host, &expected);
}

#[test]
fn a_comma_list_attaches_each_process_once() {
    let mut hosts = [Host::with(&[]), Host::with(&[]), Host::with(&[])];
    let [a, b, c] = hosts.each_ref().map(Host::id);
    let outcome = cycle(&format!("{a},{b}, {a}")).args(["-p", &c]).run().succeeds();
    for host in &mut hosts {
        for line in [attach_success(host.pid()), detach_success(host.pid())] {
            assert_eq!(outcome.stdout.matches(&line).count(), 1, "{outcome}");
        }
        assert_profiled_once(host);
    }
}

#[test]
fn help_names_amds_flags_and_goes_to_stdout() {
    for flag in ["-h", "--help", "--he"] {
        let outcome = rocinject(&[flag]).run().succeeds();
        assert_eq!(outcome.stderr, "");
        outcome.stdout_has("--pid").stdout_has("--attach-tool-library").stdout_has("--attach-duration-msec");
    }
    rocinject(&["--help-all"]).run().succeeds().stdout_has("--attach-children").stdout_has("--attach-library");
    rocinject(&["--version"]).run().succeeds().stdout_has(concat!("rocinject ", env!("CARGO_PKG_VERSION")));
}
