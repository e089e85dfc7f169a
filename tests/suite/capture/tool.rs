//! With no `-t`, the tool finds itself.

use std::fs;

use super::{author, capture, files_of, listed, on, only};
use crate::support::{Host, Launch, Rocm, TempDir};

/// The tool string that an attach would send.
#[track_caller]
fn chosen(host: &Host) -> String {
    only(&capture(host, "--dry-run").run().succeeds())["tool"].as_str().unwrap().to_owned()
}

#[track_caller]
fn captures(host: &mut Host, arguments: &str) {
    let files = files_of(&mut capture(host, arguments));
    assert_eq!(files.iter().map(|file| author(file)).collect::<Vec<_>>(), [host.pid()]);
    host.ping();
}

/// An install in which each library has only the name in its SONAME.
fn wheel(directory: &TempDir) -> Rocm {
    let wheel = Rocm::current().copy_to(directory.join("site-packages/_rocm_sdk_core"));
    for (name, major) in [("register", 0), ("sdk", 1), ("sdk-attach", 1), ("sdk-tool", 1)] {
        let folder = if name == "sdk-tool" { "lib/rocprofiler-sdk" } else { "lib" };
        let link = wheel.path(&format!("{folder}/librocprofiler-{name}.so"));
        fs::rename(fs::canonicalize(&link).unwrap(), format!("{link}.{major}")).unwrap();
        fs::remove_file(link).unwrap();
    }
    wheel
}

#[test]
fn a_system_install_gives_its_unversioned_name() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(&mut rocm.host());
        assert_eq!(chosen(&host), rocm.stock_tool());
        captures(&mut host, "");
    }
}

#[test]
fn a_wheel_gives_the_only_name_that_it_has() {
    let directory = TempDir::private();
    let wheel = wheel(&directory);
    let mut host = Host::start(&mut wheel.host());
    assert_eq!(chosen(&host), wheel.stock_tool() + ".1");
    captures(&mut host, "");
}

#[test]
fn without_links_the_version_of_the_install_comes_before_the_newest() {
    let directory = TempDir::private();
    let rocm = Rocm::current().copy_to(&directory);
    let (tool, mut host) = (rocm.stock_tool(), Host::start(&mut rocm.host()));
    for link in ["", ".1"] {
        fs::remove_file(format!("{tool}{link}")).unwrap();
    }
    for other in ["1.9.0", "1.10.0", "2.bak"] {
        fs::hard_link(format!("{tool}.1.3.2"), format!("{tool}.{other}")).unwrap();
    }
    assert_eq!(chosen(&host), format!("{tool}.1.3.2"));
    fs::remove_file(format!("{tool}.1.3.2")).unwrap();
    assert_eq!(chosen(&host), format!("{tool}.1.10.0"));
    captures(&mut host, "");
}

#[test]
fn each_process_of_a_tree_gets_the_tool_of_its_own_install() {
    let directory = TempDir::private();
    let installs = [Rocm::current(), wheel(&directory), Rocm::v7_2()];
    let mut host = Host::with(&[]);
    let mut pids = vec![host.pid()];
    for rocm in &installs[1..] {
        host.ask(&format!("worker --register {}", rocm.register()));
        pids.push(host.child());
    }
    let reports = capture(&host, "").run().succeeds().json();
    assert_eq!(reports.len(), 3);
    for (pid, rocm) in pids.into_iter().zip(installs) {
        let report = reports.iter().find(|report| report["pid"] == pid).unwrap();
        assert_eq!(author(&listed(report)[0]), pid);
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        let mut tools = maps.lines().filter(|line| line.contains("sdk-tool")).peekable();
        assert!(tools.peek().is_some() && tools.all(|line| line.contains(&rocm.stock_tool())), "{maps}");
    }
}

#[test]
fn with_no_stock_tool_the_paths_tried_are_listed() {
    let directory = TempDir::private();
    let rocm = Rocm::current().copy_to(&directory);
    fs::remove_dir_all(rocm.path("lib/rocprofiler-sdk")).unwrap();
    let (tool, mut host) = (rocm.stock_tool(), Host::start(&mut rocm.host()));
    let outcome = capture(&host, "").run().exits(1).stderr_has(&format!("tried {tool}, {tool}.1 and {tool}.*"));
    assert_eq!(only(&outcome)["cause"], "no_stock_tool");
    host.ping();
}

#[test]
fn our_earlier_spelling_is_reused() {
    let (rocm, mut host) = (Rocm::current(), Host::with(&[]));
    let spelling = rocm.path("lib/../lib/rocprofiler-sdk/librocprofiler-sdk-tool.so.1");
    captures(&mut host, &format!("-t {spelling}"));
    assert_eq!(chosen(&host), spelling);
    captures(&mut host, "");
    captures(&mut host, &format!("-t {}", rocm.stock_tool()));
}

#[test]
fn an_earlier_tool_of_ones_own_is_reused_and_no_other_is_accepted() {
    let (rocm, mut host) = (Rocm::current(), Host::with(&[]));
    on(&host, &format!("-d 0 -t {}", rocm.test_tool())).run().succeeds();
    on(&host, "-d 0").run().succeeds();
    let outcome = capture(&host, &format!("-t {}", rocm.stock_tool())).run().exits(1).stderr_has(&rocm.test_tool());
    assert_eq!(only(&outcome)["cause"], "tool_changed");
    host.ping();
    assert_eq!(host.lines("detached").len(), 2);
}

/// Makes the two calls that AMD's attacher would, with the variables that rocprofv3 would send.
#[track_caller]
fn attach_as_rocprofv3(host: &mut Host, string: &str, tool: &str) {
    let settings = "ROCPROF_KERNEL_TRACE=1 ROCPROF_OUTPUT_FILE_NAME=theirs ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC=1";
    host.ask(&format!("attach {string} ROCPROF_ATTACH_TOOL_LIBRARY={string} ROCP_TOOL_LIBRARIES={tool} {settings}"));
    host.expect("code 0");
    host.ask("detach");
    host.expect("code 0");
}

#[test]
fn the_string_of_rocprofv3_is_reused() {
    let (tool, mut host) = (Rocm::current().stock_tool() + ".1.3.2", Host::with(&[]));
    attach_as_rocprofv3(&mut host, &tool, &tool);
    assert_eq!(chosen(&host), tool);
    captures(&mut host, "");
}

#[test]
fn the_string_of_rocprofv3_7_2_is_reused_though_it_names_no_tool() {
    let rocm = Rocm::v7_2();
    let (string, mut host) = (rocm.path("lib/rocprofiler-sdk/librocprofv3-attach.so"), Host::start(&mut rocm.host()));
    attach_as_rocprofv3(&mut host, &string, &rocm.stock_tool());
    assert_eq!(chosen(&host), string);
    captures(&mut host, "");
    captures(&mut host, &format!("-t {}", rocm.stock_tool()));
}

#[test]
fn rocprofv3_can_attach_after_us() {
    let (tool, mut host) = (Rocm::current().stock_tool(), Host::with(&[]));
    captures(&mut host, "");
    attach_as_rocprofv3(&mut host, &tool, &tool);
    assert_eq!(author(&host.directory.path("theirs_results.db")), host.pid());
}
