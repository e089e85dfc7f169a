//! What would abort the target is refused, by the command and the library alike.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;

use super::front_ends::through_library;
use super::{after, author, capture, contained, files_of, on, only};
use crate::support::{Host, Launch, Rocm, Snapshot, TempDir, in_pid_namespace};

const BASE: [&str; 2] = ["ROCPROF_KERNEL_TRACE=1", "ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC=1"];

/// Sends `variables` past every check, to show that they do kill a host.
#[track_caller]
pub fn kills(mut host: Host, tool: &str, variables: &[&str]) {
    host.send(&format!("attach {tool} {}\ndetach", [&BASE, variables].concat().join(" ")));
    host.finish().dies_of(libc::SIGABRT);
}

/// Offers `variable` by `--env`, by inheritance, to `doctor` and to the library. Each refuses with `message`.
#[track_caller]
pub fn is_refused(host: &mut Host, variable: &str, cause: &str, message: &str) {
    let (name, value) = variable.split_once('=').unwrap();
    let before = Snapshot::of(host.pid());
    let inherited = [("ROCPROF_KERNEL_TRACE", "1"), (name, value)];
    // A value that is bad for any process is found before one is looked at.
    let status = if cause == "bad_setting" { 2 } else { 1 };
    on(host, "-d 0 --env").arg(variable).envs(inherited).run().exits(status).stderr_has(message);
    for command in ["-d 0", "attach", "doctor"] {
        let outcome = on(host, command).arg("--json").envs(inherited).run().exits(1).stderr_has(message);
        assert_eq!(only(&outcome)["cause"], cause, "{outcome}");
    }
    let status = if cause == "settings_changed" { 1 } else { 2 };
    through_library(host, &[BASE[0], variable]).stdout_has(&format!("rocattach_attach {status}")).stderr_has(message);
    assert_eq!(Snapshot::of(host.pid()), before);
    host.ping();
}

#[test]
fn fatal_values() {
    for (flag, variable) in [
        (Some("-f csv xml"), "ROCPROF_OUTPUT_FORMAT=csv,xml"),
        (Some("-u hours"), "ROCPROF_STATS_SUMMARY_UNITS=hours"),
        (Some("--log-level debug"), "ROCPROF_LOG_LEVEL=debug"),
        (None, "ROCPROFILER_LOG_LEVEL=debug"),
        (None, "ROCPROF_PERFETTO_BACKEND=remote"),
        (Some("--stats="), "ROCPROF_STATS="),
        (Some("--kernel-trace="), "ROCPROF_KERNEL_TRACE="),
        (Some("--mangled-kernels="), "ROCPROF_DEMANGLE_KERNELS="),
        (None, "ROCPROFILER_REGISTER_FORCE_LOAD="),
        (
            Some("--pc-sampling-method host_trap --pc-sampling-interval 1 --pc-sampling-unit hours"),
            "ROCPROF_PC_SAMPLING_UNIT=hours",
        ),
    ] {
        let mut host = Host::with(&[]);
        if let Some(flag) = flag {
            capture(&host, flag).run().exits(2);
        }
        let (name, value) = variable.split_once('=').unwrap();
        is_refused(&mut host, variable, "bad_setting", &format!("{name} is \"{value}\""));
        kills(host, &Rocm::current().stock_tool(), &[variable]);
    }
}

#[test]
fn a_fatal_value_in_the_targets_own_environment_must_be_replaced() {
    let start = || Host::with(&["--setenv", "ROCPROF_STATS_SUMMARY_UNITS=hours"]);
    let host = start();
    capture(&host, "").run().exits(1).stderr_has("in its own environment, ROCPROF_STATS_SUMMARY_UNITS");
    through_library(&host, &BASE).stdout_has("rocattach_attach 2");
    assert_eq!(files_of(&mut capture(&host, "-u sec")).len(), 1);
    kills(start(), &Rocm::current().stock_tool(), &[]);
}

#[test]
fn output_paths_that_cannot_be_directories() {
    let long = format!("new/{}", "x".repeat(256));
    for (path, message) in [
        ("file", "file is not a directory"),
        ("file/below", "file is not a directory"),
        ("to-file", "file is not a directory"),
        ("100%", "100% is not a directory"),
        ("dangling", "broken link"),
        ("dangling/below", "broken link"),
        ("loop", "broken link"),
        (&long, "too long"),
    ] {
        let mut host = Host::with(&[]);
        for file in ["file", "100%"] {
            fs::write(host.directory.join(file), "kept").unwrap();
        }
        for (link, target) in [("to-file", "file"), ("dangling", "nowhere"), ("loop", "loop")] {
            symlink(target, host.directory.join(link)).unwrap();
        }
        capture(&host, &format!("--output-directory {path}")).run().exits(1).stderr_has(message);
        let variable = format!("ROCPROF_OUTPUT_PATH={path}");
        is_refused(&mut host, &variable, "bad_output", message);
        kills(host, &Rocm::current().stock_tool(), &[&variable]);
    }
}

#[test]
fn file_names_that_cannot_be_made() {
    for (name, message) in [("file/x", "file is not a directory"), (&"x".repeat(250), "too long")] {
        let mut host = Host::with(&[]);
        fs::write(host.directory.join("file"), "kept").unwrap();
        let variable = format!("ROCPROF_OUTPUT_FILE_NAME={name}");
        is_refused(&mut host, &variable, "bad_output", message);
        kills(host, &Rocm::current().stock_tool(), &[&variable]);
    }
}

#[test]
fn a_file_where_the_tools_default_name_needs_a_directory() {
    let host = Host::with(&[]);
    let hostname = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    fs::write(host.directory.join(hostname.trim()), "a node's log").unwrap();
    through_library(&host, &BASE).stdout_has("rocattach_attach 2").stderr_has("is not a directory");
    kills(host, &Rocm::current().stock_tool(), &[]);
}

/// A host that cannot override permissions.
pub fn unprivileged(rocm: &Rocm) -> Host {
    let mut host = rocm.host();
    if rustix::process::geteuid().is_root() {
        host.uid(65534).gid(65534);
    }
    Host::start(&mut host)
}

#[test]
fn a_directory_that_the_targets_user_cannot_write() {
    let directory = TempDir::shared();
    let (rocm, closed) = (Rocm::current().copy_to(&directory), directory.path("closed"));
    fs::create_dir(&closed).unwrap();
    fs::set_permissions(&closed, Permissions::from_mode(0o555)).unwrap();
    for path in [closed.clone(), format!("{closed}/new")] {
        let (mut host, variable) = (unprivileged(&rocm), format!("ROCPROF_OUTPUT_PATH={path}"));
        let message = format!("{closed} is not writable by that user");
        capture(&host, &format!("--output-directory {path}")).run().exits(1).stderr_has(&message);
        is_refused(&mut host, &variable, "bad_output", &message);
        kills(host, &rocm.stock_tool(), &[&variable]);
    }
    // Had we made the directory as root, it would be closed to the target.
    let host = unprivileged(&rocm);
    assert_eq!(author(&files_of(&mut capture(&host, "--output-directory new/deeper -o name"))[0]), host.pid());
}

/// Checks that hosts which `script` leaves with a useless working directory still give their files.
#[track_caller]
fn temporary_files_are_moved(script: &str) {
    let (output, scratch) = (TempDir::shared(), TempDir::shared());
    let start = || contained(&format!("export TMPDIR=$1; {script}"), &[scratch.to_str().unwrap()]);
    let variable = format!("ROCPROF_OUTPUT_PATH={}", output.display());
    let host = start();
    on(&host, "attach --kernel-trace --env").arg(&variable).current_dir("/").run().succeeds();
    assert!(fs::read_dir(&scratch).unwrap().any(|entry| entry.unwrap().path().join(".rocprofv3").is_dir()));
    assert_eq!(author(&files_of(&mut on(&host, "detach --json"))[0]), host.pid());

    let host = start();
    through_library(&host, &BASE).stdout_has("rocattach_attach 2");
    through_library(&host, &[BASE[0], BASE[1], &variable, "ROCPROF_OUTPUT_FILE_NAME=x"]).stdout_has("_detach 0");
    assert_eq!(author(&output.path("x_results.db")), host.pid());
    kills(start(), &Rocm::current().stock_tool(), &[&variable]);
}

const READ_ONLY: &str = "mount -t tmpfs -o ro none $PWD; cd $PWD";

#[test]
fn a_read_only_working_directory() {
    in_pid_namespace(|| temporary_files_are_moved(READ_ONLY));
}

#[test]
fn a_read_only_file_system() {
    in_pid_namespace(|| {
        let (mut host, output) = (contained(READ_ONLY, &[]), TempDir::shared());
        is_refused(&mut host, "ROCPROF_OUTPUT_PATH=new", "bad_output", "is on a read-only file system");
        let arguments = format!("--output-directory {} --env ROCPROF_TMPDIR=.", output.display());
        capture(&host, &arguments).run().exits(1).stderr_has("ROCPROF_TMPDIR: ");
        kills(host, &Rocm::current().stock_tool(), &["ROCPROF_OUTPUT_PATH=new"]);
    });
}

#[test]
fn trace_options_that_differ_from_the_earlier_attach() {
    for (flag, variable) in [
        ("--rccl-trace", "ROCPROF_RCCL_API_TRACE=1"),
        ("--pmc SQ_WAVES", "ROCPROF_COUNTER_COLLECTION=1"),
        ("--kernel-include-regex gemm", "ROCPROF_KERNEL_FILTER_INCLUDE_REGEX=gemm"),
        ("--kernel-iteration-range 1-3", "ROCPROF_KERNEL_FILTER_RANGE=1-3"),
        ("--env ROCPROF_MARKER_API_TRACE=0", "ROCPROF_MARKER_API_TRACE=0"),
    ] {
        let mut host = Host::with(&[]);
        files_of(&mut capture(&host, "--marker-trace"));
        let outcome = capture(&host, flag).run().exits(1);
        let (earlier, now) = outcome.stderr.split_once("; now:").unwrap();
        assert!(earlier.ends_with("earlier: --kernel-trace --marker-trace"), "{outcome}");
        assert!(now.contains(&flag.replace("--env ROCPROF_MARKER_API_TRACE=0", "--marker-trace=no")), "{outcome}");
        is_refused(&mut host, variable, "settings_changed", "earlier:");
        kills(host, &Rocm::current().stock_tool(), &[variable]);
    }
}

#[test]
fn trace_options_that_differ_from_another_programs_attach() {
    let mut host = Host::with(&[]);
    host.ask(&format!("attach {} ROCPROF_RCCL_API_TRACE=1", Rocm::current().stock_tool()));
    host.ask("detach");
    capture(&host, "").run().exits(1).stderr_has("earlier: --rccl-trace; now: --kernel-trace)");
    host.ping();
}

#[test]
fn the_earlier_options_are_shown_as_they_can_be_typed_again() {
    for first in [
        "--sys-trace",
        "--hip-runtime-trace --hip-graph-trace=no",
        "--hsa-trace --pmc A B --kernel-include-regex 'a|b c' --kernel-iteration-range 1 3-5",
    ] {
        let host = Host::with(&[]);
        let typed = |options: &str| after(&format!(r#"set -- "$@" {options}"#), &on(&host, "-d 0 --force")).run();
        typed(first).succeeds();
        let refused = typed("--kernel-exclude-regex x").exits(1);
        let shown = refused.stderr.split_once("earlier: ").unwrap().1.split_once("; now: ").unwrap().0;
        // The KFD traces may change, so the whole group is not named.
        assert!(shown == first || first == "--sys-trace" && !shown.contains("ROCPROF"), "{refused}");
        assert!(!typed(shown).succeeds().stderr.contains("warning"));
    }
}

#[test]
fn an_aggregate_means_what_it_meant_to_an_older_rocprofv3() {
    let mut host = Host::with(&[]);
    let hip = "ROCPROF_HIP_RUNTIME_API_TRACE=1 ROCPROF_HIP_COMPILER_API_TRACE=1";
    host.ask(&format!("attach {} {} {hip}", Rocm::current().stock_tool(), BASE.join(" ")));
    host.ask("detach");
    let outcome = capture(&host, "--hip-trace -f csv").run().succeeds();
    outcome.stderr_has("ROCPROF_HIP_GRAPH_TRACE stays off").stdout_has("_hip_api_trace.csv");
    assert_eq!(only(&capture(&host, "--runtime-trace").run().exits(1))["cause"], "settings_changed");
}

#[test]
fn harmless_changes_are_allowed_and_those_that_may_do_nothing_are_told() {
    let host = Host::with(&[]);
    let first = "--rccl-trace --pmc A";
    files_of(&mut capture(&host, first));
    let same = format!("{first} --env ROCPROF_MARKER_API_TRACE=off --kernel-include-regex .* -f csv --stats");
    assert_eq!(capture(&host, &same).run().succeeds().stderr.matches("warning").count(), 0);
    for fewer in ["", "--kernel-trace"] {
        let outcome = on(&host, &format!("--json -d 0 -f csv {fewer}")).run().succeeds().stderr_has("stay on");
        assert!(outcome.stdout.contains("_rccl_api_trace.csv"), "{outcome}");
    }
    capture(&host, "--rccl-trace --pmc B").run().succeeds().stderr_has("--pmc B differs");
    capture(&host, "--kfd-queue-trace").run().succeeds().stderr_has("--kfd-queue-trace differs");
}
