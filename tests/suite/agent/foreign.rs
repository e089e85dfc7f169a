//! Captures that AMD's attacher began and abandoned.

use std::fs;

use super::{busy, row, session_file};
use crate::capture::front_ends::through_library;
use crate::capture::{author, capture, files_of, on, only};
use crate::support::{Host, Launch, Rocm, wait_until};

fn abandon_capture(host: &mut Host, rocm: &Rocm) {
    let settings = "ROCPROF_KERNEL_TRACE=1 ROCPROF_OUTPUT_FILE_NAME=theirs ROCPROF_OUTPUT_FORMAT=rocpd";
    host.ask(&format!("attach {} {settings}", rocm.stock_tool()));
    host.expect("code 0");
}

#[test]
fn one_that_has_spill_files_is_listed_and_can_be_ended() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = busy(&rocm, &[]);
        abandon_capture(&mut host, &rocm);
        assert_eq!(row(&host)["outcome"], "attached");
        on(&host, "list").run().stdout_has("attached by another");
        assert_eq!(only(&capture(&host, "").run().exits(1))["cause"], "already_attached");
        let [file] = files_of(&mut on(&host, "detach --json")).try_into().unwrap();
        assert_eq!((author(&file), &row(&host)["outcome"]), (host.pid(), &"attachable".into()));
        let contents = fs::read(&file).unwrap();
        assert_eq!(only(&on(&host, "detach --json").run().exits(1))["cause"], "not_attached");
        assert_eq!(files_of(&mut capture(&host, "")).len(), 1);
        host.finish().succeeds();
        assert_eq!((fs::read(&file).unwrap(), fs::exists(session_file(&host)).unwrap()), (contents, false));
    }
}

#[test]
fn its_name_is_not_used_again() {
    let rocm = Rocm::current();
    let mut host = busy(&rocm, &[]);
    abandon_capture(&mut host, &rocm);
    on(&host, "detach").run().succeeds();
    through_library(&host, &["ROCPROF_OUTPUT_FILE_NAME=theirs"]).stdout_has("_detach 0");
    assert_eq!(host.directory.files(), ["theirs_1_results.db", "theirs_results.db"]);
}

#[test]
fn one_that_is_newer_than_any_spill_file_is_listed() {
    let rocm = Rocm::current();
    let mut host = Host::start(rocm.host().env("STANDIN_SESSION_SUFFIX", "1"));
    abandon_capture(&mut host, &rocm);
    assert_eq!(row(&host)["outcome"], "attached");
    host.ask("detach");
    wait_until("its files are written", || row(&host)["outcome"] == "attachable");
    fs::remove_file(session_file(&host)).unwrap();
}

#[test]
fn one_that_shows_no_sign_is_found_by_a_call() {
    let mut host = Host::with(&[]);
    abandon_capture(&mut host, &Rocm::current());
    assert_eq!(only(&capture(&host, "").run().exits(1).stderr_has("by another attacher"))["cause"], "already_attached");
    assert_eq!(files_of(&mut on(&host, "detach --json")), [host.directory.path("theirs_results.db")]);
}

#[test]
fn one_that_its_attacher_has_ended_is_not_ended_again() {
    let (rocm, mut host) = (Rocm::current(), Host::with(&[]));
    host.ask(&format!("attach {}", rocm.test_tool()));
    host.ask("detach");
    assert_eq!(only(&on(&host, "detach --json").run().exits(1))["cause"], "not_attached");
    on(&host, "-d 0").run().succeeds();
    host.ping();
    assert_eq!(["attached", "detached"].map(|line| host.lines(line).len()), [2, 2]);
}
