//! No capture overwrites another.

use std::collections::BTreeSet;
use std::fs;

use super::{author, capture, files_of, listed, on, only};
use crate::support::{Host, Launch, Rocm, TempDir, command, in_pid_namespace, rocinject, wait_until};

#[test]
fn repeated_captures_keep_the_earlier_files() {
    // Newer stock tools number their sessions; older ones overwrite.
    for numbers_sessions in ["0", "1"] {
        let host = Host::start(Rocm::current().host().env("STANDIN_SESSION_SUFFIX", numbers_sessions));
        let mut kept = Vec::new();
        for arguments in ["", "-o name", "-o sub/name", "-o %pid%", "-o name --output-directory %hostname%/%pid%"] {
            for _ in 0..2 {
                let [file] = files_of(&mut capture(&host, arguments)).try_into().expect(arguments);
                kept.push((fs::read(&file).unwrap(), file));
            }
        }
        assert_eq!(host.directory.files().len(), kept.len());
        assert!(kept.iter().all(|(contents, file)| fs::read(file).unwrap() == *contents));
    }
}

#[test]
fn a_given_name_is_used_as_it_is_until_it_is_taken() {
    let host = Host::with(&[]);
    assert_eq!(files_of(&mut capture(&host, "-o run")), [host.directory.path("run_results.db")]);
    let again = capture(&host, "-f csv").env("ROCPROF_OUTPUT_FILE_NAME", "run").run().succeeds();
    assert!(listed(&only(&again)).iter().all(|file| file.starts_with(&host.directory.path("run-"))), "{again}");
    again.stderr_has("the name run is taken");
    let absolute = host.directory.path("elsewhere/run");
    assert_eq!(files_of(&mut capture(&host, &format!("-o {absolute}"))), [absolute + "_results.db"]);
}

#[test]
fn the_default_name_says_whose_it_is() {
    let host = Host::start(Rocm::current().host().env("RANK", "7"));
    let [file] = files_of(&mut capture(&host, "")).try_into().unwrap();
    let hostname = fs::read_to_string("/proc/sys/kernel/hostname").unwrap().replace('_', "");
    assert!(file.starts_with(&host.directory.path(&format!("rank7-{}-{}-2", hostname.trim(), host.pid()))), "{file}");
}

#[test]
fn several_targets_share_a_given_name() {
    let host = Host::with(&["--worker", "", "--worker", ""]);
    let reports = capture(&host, "-o name").run().succeeds().json();
    for report in &reports {
        let [file] = listed(report).try_into().unwrap();
        assert!(file.starts_with(&host.directory.path("name-")), "{file}");
        assert_eq!(report["pid"], author(&file));
    }
    assert_eq!((reports.len(), host.directory.files().len()), (3, 3));
}

#[test]
fn concurrent_attachers_share_a_given_name() {
    let (hosts, output) = ([(); 4].map(|()| Host::with(&[])), TempDir::shared());
    let start = |host| on(host, "--json --kernel-trace -o name --output-directory new").current_dir(&output).start();
    let mut attachers = hosts.each_ref().map(start);
    // All have chosen a name before any file exists.
    attachers.iter().for_each(|attacher| attacher.expect_stderr("Press Enter"));
    for (attacher, host) in attachers.iter_mut().zip(&hosts) {
        let [file] = listed(&only(&attacher.finish().succeeds())).try_into().unwrap();
        assert_eq!(author(&file), host.pid());
    }
    let files = output.files();
    assert!(files.len() == 4 && files.contains(&"new/name_results.db".into()), "{files:?}");
}

#[test]
fn a_refused_attach_does_not_keep_the_name() {
    let host = Host::with(&[]);
    capture(&host, "-o name").env("ROCPROF_STATS", "").run().exits(1);
    assert_eq!(files_of(&mut capture(&host, "-o name")), [host.directory.path("name_results.db")]);
}

#[test]
fn two_targets_that_are_both_pid_1() {
    in_pid_namespace(|| {
        let output = TempDir::shared();
        let hosts = [(); 2].map(|()| {
            let mut unshare = command("unshare");
            unshare.args(["--pid", "--mount-proc", "--kill-child", &Rocm::current().path("bin/host")]);
            Host::start(unshare.env("ROCP_TOOL_ATTACH", "1"))
        });
        let mut files = BTreeSet::new();
        for name in [&[][..], &["-o", "%hostname%/%pid%"]] {
            // One after the other, as two sidecars would, and then together.
            for selector in [&["-p", &hosts[0].id()][..], &["-p", &hosts[1].id()], &["--all"]] {
                let mut capture = rocinject(&["--json", "-d", "0", "--kernel-trace", "--output-directory"]);
                let reports = capture.arg(&*output).args(name).args(selector).run().succeeds().json();
                files.extend(reports.iter().filter(|report| report["outcome"] == "detached").flat_map(listed));
            }
        }
        assert_eq!(files.iter().map(|file| author(file)).collect::<Vec<_>>(), [1; 8]);
        assert_eq!(output.files().len(), 8);
    });
}

#[test]
fn without_the_agent_a_program_that_the_target_starts_later_has_files_of_its_own() {
    let mut host = Host::with(&[]);
    let [file] = files_of(&mut capture(&host, "--no-agent")).try_into().unwrap();
    // It inherits the tool and the name, and writes as it follows its parent out.
    host.ask("worker");
    let child = host.child();
    host.send("quit 0");
    wait_until("the child has written", || {
        let has_child = |name: &String| {
            fs::read_to_string(host.directory.path(name)).is_ok_and(|text| text.contains(&format!("\"pid\":{child},")))
        };
        host.directory.files().iter().any(has_child)
    });
    assert_eq!((author(&file), host.directory.files().len()), (host.pid(), 2));
}

#[test]
fn a_stock_tool_that_was_sent_is_still_known_as_one() {
    let host = Host::with(&[]);
    let send = format!("--send-tool -t {}", Rocm::current().stock_tool());
    let files: BTreeSet<_> = [&send, &send, ""].iter().flat_map(|more| files_of(&mut capture(&host, more))).collect();
    assert_eq!((files.len(), host.directory.files().len()), (3, 3));
}
