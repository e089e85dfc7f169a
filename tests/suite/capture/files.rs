//! Success means data, and says where.

use std::fs;

use super::{author, capture, contained, files_of, listed, on, only};
use crate::support::{Host, Launch, Rocm, TempDir, in_pid_namespace, state, wait_until};

#[test]
fn every_new_file_is_listed_with_its_size_and_no_other() {
    let host = Host::with(&[]);
    fs::write(host.directory.join("older_results.db"), "").unwrap();
    let arguments = "--hip-trace --stats -f csv json pftrace otf2 rocpd";
    let report = only(&capture(&host, arguments).run().succeeds());
    assert_eq!(report["output_directory"], host.directory.to_str().unwrap());
    let written = host.directory.files().into_iter().filter(|name| name != "older_results.db");
    assert_eq!(listed(&report), written.map(|name| host.directory.path(&name)).collect::<Vec<_>>());
    assert_eq!(listed(&report).len(), 10);

    let text = on(&host, &format!("-d 0 --kernel-trace {arguments} --output-directory again")).run().succeeds().stdout;
    let line = |name: String| {
        let path = host.directory.path(&name);
        format!("PID {} wrote {path} ({} bytes)", host.pid(), fs::metadata(&path).unwrap().len())
    };
    let expected: Vec<_> =
        host.directory.files().into_iter().filter(|name| name.starts_with("again/")).map(line).collect();
    assert_eq!(text.lines().filter(|line| line.contains(" wrote ")).collect::<Vec<_>>(), expected);
    assert_eq!(expected.len(), 10);
}

#[test]
fn the_command_waits_for_slow_output() {
    let gate = TempDir::private();
    let fifo = gate.fifo("output");
    let mut host = Host::start(Rocm::current().host().env("STANDIN_OUTPUT_FIFO", &fifo));
    let mut capturing = capture(&host, "").start();
    host.expect("blocked");
    // With output in the background, the detach would be over by now.
    assert_eq!(only(&on(&host, "list --json").run())["outcome"], "busy");
    fs::write(fifo, "").unwrap();
    assert_eq!(author(&listed(&only(&capturing.finish().succeeds()))[0]), host.pid());
}

#[test]
fn a_separate_detach_lists_the_files_of_that_capture() {
    let (host, elsewhere) = (Host::with(&[]), TempDir::shared());
    for name in ["", "", "-o name", "-o name", "-o %hostname%/%pid%", "-o %hostname%/%pid%"] {
        let before = host.directory.files();
        on(&host, &format!("attach --kernel-trace --output-directory out {name}")).run().succeeds();
        let files = files_of(on(&host, "detach --json").current_dir(&elsewhere));
        let new = host.directory.files().into_iter().filter(|file| !before.contains(file));
        assert_eq!(files, new.map(|file| host.directory.path(&file)).collect::<Vec<_>>(), "{name}");
        assert_eq!(files.len(), 1, "{name}");
    }
}

#[test]
fn the_files_of_a_target_that_exits_are_listed() {
    let mut host = Host::with(&[]);
    let mut capturing = on(&host, "--json --kernel-trace").start();
    capturing.expect_stderr("Press Enter");
    host.finish().succeeds();
    let report = only(&capturing.wait().succeeds());
    assert_eq!(report["outcome"], "exited");
    assert_eq!(author(&listed(&report)[0]), host.pid());
}

#[test]
fn no_files_is_a_warning() {
    let host = Host::start(Rocm::current().host().env("STANDIN_IDLE_GPU", "1"));
    let warning = format!("warning: PID {}: no files were written to {}/out/", host.pid(), host.directory.display());
    let outcome = capture(&host, "--output-directory out -o name").run().succeeds().stderr_has(&warning);
    assert!(listed(&only(&outcome)).is_empty());
    outcome.stderr_has("It runs a ROCm with rocprofiler-sdk 1.3.2,");
    on(&host, "attach --output-directory out").run().succeeds();
    on(&host, "detach").run().succeeds().stderr_has(&warning);
    assert_eq!(host.directory.files(), [""; 0]);
}

#[test]
fn the_warning_of_no_files_names_the_release_of_rocm() {
    let install = TempDir::private();
    let rocm = Rocm::v7_2().copy_to(&install);
    fs::create_dir(install.join(".info")).unwrap();
    fs::write(install.join(".info/version"), "7.2.4-57\n").unwrap();
    let host = Host::start(rocm.host().env("STANDIN_IDLE_GPU", "1"));
    capture(&host, "").run().succeeds().stderr_has("It runs ROCm 7.2.4-57 with rocprofiler-sdk 1.1.0,");
}

#[test]
fn a_directory_that_is_made_anew_during_the_capture_is_the_one_listed() {
    let host = Host::with(&[]);
    let directory = host.directory.join("out");
    fs::create_dir(&directory).unwrap();
    let mut capturing = on(&host, "--json --kernel-trace --output-directory out").start();
    capturing.expect_stderr("Press Enter");
    fs::rename(&directory, host.directory.join("earlier")).unwrap();
    fs::create_dir(&directory).unwrap();
    assert_eq!(author(&listed(&only(&capturing.finish().succeeds()))[0]), host.pid());
}

#[test]
fn a_relative_directory_is_ours_in_one_mount_namespace() {
    let (host, ours) = (Host::with(&[]), TempDir::shared());
    for (arguments, directory) in [("", ""), ("--output-directory ./a/b/", "a/b/")] {
        on(&host, &format!("-d 0 --kernel-trace -o x {arguments}"))
            .current_dir(&ours)
            .run()
            .succeeds()
            .stdout_has(&format!("will write to {}/{directory}\n", ours.display()));
    }
    assert_eq!(ours.files(), ["a/b/x_results.db", "x_results.db"]);
    assert_eq!(host.directory.files(), [""; 0]);
}

#[test]
fn a_relative_directory_is_the_targets_in_another_mount_namespace() {
    in_pid_namespace(|| {
        let (host, ours) = (contained("true", &[]), TempDir::shared());
        let outcome = capture(&host, "--output-directory out -o x").current_dir(&ours).run().succeeds();
        // Both sides have that directory, so the plain path serves.
        assert_eq!(listed(&only(&outcome)), [host.directory.path("out/x_results.db")]);
        outcome.stderr_has(&format!("will write to {}/out/", host.directory.display()));
        assert_eq!(ours.files(), [""; 0]);
    });
}

#[test]
fn files_on_a_private_mount_are_listed_by_paths_that_work_from_here() {
    in_pid_namespace(|| {
        // From our side this link leads to an empty directory.
        let host = contained("mkdir real; mount -t tmpfs none real; ln -s $PWD/real link", &[]);
        let files = files_of(&mut capture(&host, "--output-directory link/out -o x"));
        assert_eq!(files, [format!("/proc/{}/root{}", host.pid(), host.directory.path("real/out/x_results.db"))]);
        assert_eq!(host.directory.files(), ["link"]);
    });
}

#[test]
fn paths_that_went_with_the_target_are_not_passed_off_as_working() {
    in_pid_namespace(|| {
        let mut host = contained("mount -t tmpfs none $PWD; cd $PWD", &[]);
        let mut capturing = on(&host, "--kernel-trace").start();
        capturing.expect_stdout("Press Enter");
        host.finish().succeeds();
        capturing.wait().succeeds().stdout_has("_results.db").stderr_has("went with the process");
    });
}

#[test]
fn a_target_that_dies_with_nothing_written_is_a_failure() {
    let mut host = Host::with(&[]);
    let mut capturing = on(&host, "--json --kernel-trace").start();
    capturing.expect_stderr("Press Enter");
    host.signal(libc::SIGKILL);
    let report = only(&capturing.wait().exits(1).stderr_has("wrote no files"));
    assert_eq!([&report["outcome"], &report["cause"]], ["failed", "target_exited"]);
}

#[test]
fn a_refused_detach_says_that_the_capture_goes_on_and_keeps_its_name() {
    let mut host = Host::with(&[]);
    let mut capturing = on(&host, "--kernel-trace -o run").start();
    capturing.expect_stdout("Press Enter");
    host.signal(libc::SIGSTOP);
    wait_until("it has stopped", || state(host.pid()) == 'T');
    capturing.finish().exits(1).stderr_has(&format!("stay attached until `rocinject detach -p {}`", host.pid()));
    assert_eq!(host.directory.files(), [".run.rocinject"]);
    host.signal(libc::SIGCONT);
    assert_eq!(files_of(&mut on(&host, "detach --json")), [host.directory.path("run_results.db")]);
    assert_eq!(host.directory.files(), ["run_results.db"]);
}
