//! More that ends a target: settings that only fail together or in some places, and its own state.

use std::fs;
use std::os::unix::fs::symlink;

use super::front_ends::through_library;
use super::refusals::{is_refused, kills};
use super::{capture, contained, files_of, on, only};
use crate::support::{Host, Launch, Rocm, Snapshot, TempDir, fixture, in_pid_namespace};

#[track_caller]
fn is_refused_with(host: &Host, arguments: &str, cause: &str, message: &str) {
    let before = Snapshot::of(host.pid());
    assert_eq!(only(&capture(host, arguments).run().exits(1).stderr_has(message))["cause"], cause);
    assert_eq!(Snapshot::of(host.pid()), before);
}

/// `variables` are refused, and do kill a host.
#[track_caller]
fn are_fatal(variables: &[&str], cause: &str, message: &str) {
    let host = Host::with(&[]);
    is_refused_with(&host, &format!("--env {}", variables.join(" --env ")), cause, message);
    kills(host, &Rocm::current().stock_tool(), variables);
}

#[test]
fn ranges_devices_and_modes() {
    for variable in [
        "ROCPROF_KERNEL_FILTER_RANGE=5-",
        "ROCPROF_KERNEL_FILTER_RANGE=100-2000000000",
        "ROCPROF_COUNTERS=pmc:X:device=a",
        "ROCPROF_BENCHMARK_MODE=fast",
    ] {
        let (mut host, (name, value)) = (Host::with(&[]), variable.split_once('=').unwrap());
        is_refused(&mut host, variable, "bad_setting", &format!("{name} is \"{value}\""));
        kills(host, &Rocm::current().stock_tool(), &[variable]);
    }
}

#[test]
fn a_rank_or_size_variable_must_be_set_in_the_target() {
    for name in ["ROCPROF_MPI_RANK_VAR", "ROCPROF_MPI_SIZE_VAR"] {
        are_fatal(&[&format!("{name}=MINE")], "bad_setting", "names MINE, which is not set");
        files_of(&mut capture(&Host::with(&["--setenv", "MINE=1"]), &format!("--env {name}=MINE")));
    }
}

#[test]
fn openmp_operations_count_only_with_their_trace() {
    let bad = "ROCPROF_OMPT_TRACE_OPERATIONS=task,loop";
    are_fatal(&["ROCPROF_OMPT_TRACE=1", bad], "bad_setting", r#"has "loop""#);
    files_of(&mut capture(&Host::with(&[]), &format!("--env {bad}")));
    files_of(&mut capture(&Host::with(&[]), "--ompt-trace --env ROCPROF_OMPT_TRACE_OPERATIONS=task,sync"));
}

#[test]
fn thread_trace_needs_its_decoder() {
    let (trace, directory) = ("ROCPROF_ADVANCED_THREAD_TRACE=1", TempDir::private());
    let place = format!("ROCPROF_ATT_LIBRARY_PATH={}", directory.display());
    are_fatal(&[trace], "tool_dependency", "thread trace needs librocprof-trace-decoder.so");
    are_fatal(&[trace, &place], "tool_dependency", "thread trace needs librocprof-trace-decoder.so");
    let library = fixture("cc", "loading/dependency.c", &["-shared", "-DCOPY=1"]);
    fs::copy(library, directory.join("librocprof-trace-decoder.so")).unwrap();
    files_of(&mut capture(&Host::with(&[]), &format!("--force --env {trace} --env {place}")));
}

#[test]
fn interception_for_thread_trace_cannot_change() {
    let (host, variable) = (Host::with(&[]), "ROCPROF_ATT_NO_INTERCEPT=1");
    files_of(&mut capture(&host, ""));
    is_refused_with(&host, &format!("--env {variable}"), "settings_changed", variable);
    kills(host, &Rocm::current().stock_tool(), &[variable]);
}

#[test]
fn malformed_counter_definitions() {
    let host = Host::with(&[]);
    fs::write(host.directory.join("bad.yaml"), "rocprofiler-sdk:\n  counters:\n  - name: [X\n").unwrap();
    is_refused_with(&host, "--pmc X -E bad.yaml", "bad_setting", "the extra counters are malformed, at line");
}

#[test]
fn what_only_the_gpu_can_judge_needs_force() {
    let host = Host::with(&[]);
    fs::write(host.directory.join("more.yaml"), "rocprofiler-sdk: {counters: [{name: X, description: x}]}").unwrap();
    for (options, stake) in [
        ("--pmc A B", "aborts it if the counters do not fit one pass"),
        ("--pmc X -E more.yaml", "aborts it on an extra counter"),
        ("--pc-sampling-method host_trap --pc-sampling-unit time --pc-sampling-interval 1", "ends it if no GPU"),
        ("--kernel-iteration-range 1-102400", "about 4000 KiB of its memory for each kernel"),
    ] {
        is_refused_with(&host, options, "needs_force", stake);
        capture(&host, &format!("doctor --force {options}")).run().succeeds().stderr_has(stake);
    }
    capture(&host, "doctor --selected-regions").run().succeeds().stderr_has("records the whole window");
    assert!(!capture(&host, "doctor --pmc A --kernel-iteration-range 1-9").run().succeeds().stderr.contains("warning"));
}

#[test]
fn a_limit_on_the_size_of_its_files_needs_force() {
    in_pid_namespace(|| {
        is_refused_with(&contained("ulimit -f 8000", &[]), "", "needs_force", "limited to 4096000 bytes");
        files_of(&mut capture(&contained("ulimit -f 8000", &[]), "--force"));
        files_of(&mut capture(&contained("ulimit -f 8000000", &[]), ""));
    });
}

#[test]
fn tracing_kernels_on_the_runtime_of_rocm_7_2_needs_force() {
    let start = || Host::start(Rocm::v7_2().host().args(["--gpu", "queue"]));
    is_refused_with(&start(), "", "sdk_unsafe", "on ROCm 7.2");
    files_of(&mut capture(&start(), "--force"));
    files_of(&mut super::on(&start(), "--json -d 0 --hip-trace"));
}

#[test]
fn a_deleted_working_directory_whatever_the_output_directory() {
    let (host, output) = (Host::with(&[]), TempDir::shared());
    fs::remove_dir(&host.directory).unwrap();
    let mut refused = capture(&host, "--output-directory");
    let outcome = refused.arg(&*output).current_dir("/").run().exits(1);
    assert_eq!(only(&outcome.stderr_has("working directory has been deleted"))["cause"], "bad_output");
    kills(host, &Rocm::current().stock_tool(), &[&format!("ROCPROF_OUTPUT_PATH={}", output.display())]);
}

#[test]
fn a_working_directory_that_is_only_named_like_a_deleted_one() {
    in_pid_namespace(|| {
        assert_eq!(files_of(&mut capture(&contained("mkdir 'a (deleted)'; cd a*", &[]), "")).len(), 1);
    });
}

#[test]
fn an_application_that_has_started_the_sdk_itself() {
    let (mut host, rocm) = (Host::with(&[]), Rocm::current());
    host.ask(&format!("load {}", rocm.path("lib/librocprofiler-sdk.so")));
    capture(&host, "doctor").run().succeeds();
    host.ask("force");
    is_refused_with(&host, "", "sdk_in_use", "has started rocprofiler-sdk");
    assert_eq!(only(&on(&host, "list --json").run())["cause"], "sdk_in_use");
    kills(host, &rocm.stock_tool(), &[]);
}

#[test]
fn a_path_is_refused_only_if_it_is_too_long_for_its_format() {
    let path = |names| vec!["d".repeat(200); names].join("/");
    let variable = |names| format!("ROCPROF_OUTPUT_PATH={}", path(names));
    are_fatal(&[&variable(21), "ROCPROF_OUTPUT_FORMAT=csv"], "bad_output", "is too long");
    are_fatal(&[&variable(3)], "bad_output", "too long for a database");
    for path in [path(19), "d".repeat(255)] {
        assert_eq!(files_of(&mut capture(&Host::with(&[]), &format!("-f csv --output-directory {path}"))).len(), 2);
    }
}

#[test]
fn a_name_that_a_key_or_a_summary_would_make_too_long() {
    let host = Host::with(&["--setenv", &format!("A={}", "a".repeat(250))]);
    is_refused_with(&host, "-o %argv%", "bad_output", "is too long");
    is_refused_with(&host, &format!("-S --summary-output-file {}", "s".repeat(250)), "bad_output", "is too long");
}

#[test]
fn an_install_without_the_schema_of_its_databases() {
    let install = TempDir::private();
    let rocm = Rocm::current().copy_to(install.join("rocm/7"));
    fs::copy(rocm.noop_tool(), rocm.path("lib/librocprofiler-sdk-rocpd.so.1")).unwrap();
    let host = Host::start(&mut rocm.host());
    is_refused_with(&host, "", "no_sdk", "no share/rocprofiler-sdk-rocpd");
    files_of(&mut capture(&host, "-f csv"));
    fs::create_dir_all(rocm.path("share/rocprofiler-sdk-rocpd")).unwrap();
    files_of(&mut capture(&host, "-f rocpd"));
}

#[test]
fn a_file_where_a_key_will_want_a_directory_is_refused() {
    let host = Host::with(&["--setenv", "TEAM=blue"]);
    fs::write(host.directory.path("notes"), "").unwrap();
    for (key, name) in [("%pid%", &*host.id()), ("%env{TEAM}%", "blue"), ("job-%job%", "job-7"), ("{tag}", "host")] {
        fs::write(host.directory.path(name), "").unwrap();
        is_refused_with(&host, &format!("--output-directory {key}/out"), "needs_force", &host.directory.path(name));
        fs::remove_file(host.directory.path(name)).unwrap();
        on(&host, &format!("--dry-run --kernel-trace --output-directory {key}/out")).run().succeeds();
    }
    fs::write(host.directory.path(&host.id()), "").unwrap();
    kills(host, &Rocm::current().stock_tool(), &["ROCPROF_OUTPUT_PATH=%pid%/out"]);
}

#[test]
fn the_library_refuses_a_name_whose_file_cannot_be_replaced() {
    let (mut host, variables) = (Host::with(&[]), ["ROCPROF_KERNEL_TRACE=1", "ROCPROF_OUTPUT_FILE_NAME=run"]);
    symlink("no/such/place", host.directory.path("run_results.db")).unwrap();
    let refused = through_library(&host, &variables).stderr_has("run_results.db, and it cannot write there");
    assert!(!refused.stdout.contains("rocattach_attach 0"), "{refused}");
    host.ping();
    kills(host, &Rocm::current().stock_tool(), &variables);
}
