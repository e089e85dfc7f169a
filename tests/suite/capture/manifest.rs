//! `--manifest`, and the end time and the warnings in JSON.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::stream::unpacked;
use super::{capture, listed, on, only};
use crate::support::{Host, Launch, Rocm, TempDir, wait_until};

/// Reads a manifest, and checks that its files are beside it.
#[track_caller]
fn read(path: &str) -> Value {
    assert!(path.ends_with("_manifest.json"), "{path}");
    let manifest: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    for file in manifest["files"].as_array().unwrap() {
        let beside = Path::new(path).with_file_name(file["path"].as_str().unwrap());
        assert_eq!(fs::metadata(beside).unwrap().len(), file["size"]);
    }
    manifest
}

#[test]
fn it_says_what_the_capture_is() {
    let host = Host::start(Rocm::current().host().env("RANK", "3").args(["--title", "worker\"3\"\x1b"]));
    let report =
        only(&capture(&host, "-d 20 --manifest --force --pmc A B -f csv json -o %hostname%/x").run().succeeds());
    let files = listed(&report);
    let manifest = read(files.last().unwrap());
    assert_eq!(files[0].replace("agent_info.csv", "manifest.json"), *files.last().unwrap());
    assert_eq!(manifest["files"].as_array().unwrap().len(), files.len() - 1);
    for name in ["pid", "host", "rank", "attached_at", "ended_at", "warnings"] {
        assert!(!manifest[name].is_null() && manifest[name] == report[name], "{name} in {manifest}");
    }
    assert!(report["ended_at"].as_f64().unwrap() >= report["attached_at"].as_f64().unwrap() + 0.02, "{report}");
    assert!(report["warnings"][0].as_str().unwrap().contains("do not fit one pass"), "{report}");
    assert_eq!([&manifest["title"], &manifest["variables"]["ROCPROF_COUNTERS"]], ["worker\"3\"\x1b", "pmc: A B"]);
    assert!(manifest["rocm_version"].as_str().unwrap().contains("ROCm"), "{manifest}");
    assert_eq!(manifest["options"].as_array().unwrap()[..2], ["--kernel-trace", "--pmc A B"]);
}

#[test]
fn it_gives_no_secret_away() {
    let mut host = Rocm::current().host();
    let host = Host::start(host.args(["--setenv", "API_KEY=hunter2"]).env("ROCPROFSYS_UPLOAD_TOKEN", "hunter2"));
    let mut capturing = capture(&host, "--manifest --env ROCPROF_MY_TOOL_PASSWORD=hunter2 --env OTHER=hunter2");
    let manifest = fs::read_to_string(listed(&only(&capturing.run().succeeds())).last().unwrap()).unwrap();
    assert!(manifest.contains("ROCPROF_KERNEL_TRACE") && !manifest.contains("hunter2"), "{manifest}");
}

#[test]
fn it_goes_where_the_copies_go_under_their_name() {
    let (host, ours) = (Host::with(&[]), TempDir::shared());
    fs::write(ours.join("x_results.db"), "").unwrap();
    capture(&host, "-o x --manifest --collect").arg(&*ours).run().succeeds();
    assert_eq!(read(&ours.path("1-x_manifest.json"))["files"][0]["path"], "1-x_results.db");
    let (outcome, streamed) = unpacked(&mut on(&host, "-d 0 -o y --manifest --collect -"));
    outcome.succeeds();
    assert_eq!(read(&streamed.path("y_manifest.json"))["files"][0]["path"], "y_results.db");
    assert_eq!(host.directory.files(), ["x_results.db", "y_results.db"]);
}

#[test]
fn a_detach_tells_of_the_window_that_the_target_ended() {
    let host = Host::with(&[]);
    let attached = only(&on(&host, "attach --json -d 50ms --hip-trace -o x").run().succeeds());
    wait_until("it has written", || host.directory.join("x_results.db").exists());
    let written = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    on(&host, "detach --manifest").run().succeeds();
    let manifest = read(&host.directory.path("x_manifest.json"));
    let [start, end] = ["attached_at", "ended_at"].map(|name| manifest[name].as_f64().unwrap());
    assert!(attached["attached_at"].as_f64().unwrap() <= start && start + 0.05 <= end && end < written, "{manifest}");
    assert_eq!(manifest["options"][0], "--hip-trace");
}

#[test]
fn a_detach_that_comes_while_the_target_writes_tells_when_the_window_ended() {
    let gate = TempDir::shared();
    let fifo = gate.fifo("write");
    let mut host = Host::start(Rocm::current().host().env("STANDIN_OUTPUT_FIFO", &fifo));
    on(&host, "attach -d 1ms --hip-trace").run().succeeds();
    host.expect("blocked");
    let writing = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let mut detach = on(&host, "detach --json").start();
    detach.expect_stderr("Detaching");
    fs::write(fifo, "").unwrap();
    assert!(only(&detach.wait().succeeds())["ended_at"].as_f64().unwrap() < writing);
}

#[test]
fn a_capture_with_no_files_or_bad_ones_says_so_in_it() {
    let idle = Host::start(Rocm::current().host().env("STANDIN_IDLE_GPU", "1"));
    let manifest = read(&listed(&only(&capture(&idle, "--manifest").run().succeeds()))[0]);
    assert_eq!([&manifest["files"], &manifest["cause"]], [&json!([]), &Value::Null]);
    assert!(manifest["warnings"][0].as_str().unwrap().starts_with("no files were written"), "{manifest}");

    let host = Host::with(&[]);
    on(&host, "attach --kernel-trace -o x").run().succeeds();
    fs::write(host.directory.join("x_kernel_trace.csv"), "cut").unwrap();
    on(&host, "detach --manifest").run().exits(1);
    assert_eq!(read(&host.directory.path("x_manifest.json"))["cause"], "incomplete");
}
