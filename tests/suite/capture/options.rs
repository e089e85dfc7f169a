//! rocprofv3's options. What each must set is written out here, apart from the product's table.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use super::{capture, files_of, on, only, received};
use crate::support::{Host, Launch, Rocm, Snapshot, rocinject};

const HIP_RUNTIME: &str = "HIP_RUNTIME_API_TRACE HIP_GRAPH_TRACE HIP_EVENT_TRACE";
const HIP_COMPILER: &str = "HIP_COMPILER_API_TRACE";
const HSA: &str = "HSA_CORE_API_TRACE HSA_AMD_EXT_API_TRACE HSA_IMAGE_EXT_API_TRACE HSA_FINALIZER_EXT_API_TRACE";
const KFD: &str = "KFD_PAGE_MIGRATION_TRACE KFD_PAGE_MAPPING_TRACE KFD_QUEUE_TRACE KFD_DROPPED_EVENTS_TRACE";
const OTHER_RUNTIME: &str = "MARKER_API_TRACE KERNEL_TRACE MEMORY_COPY_TRACE MEMORY_ALLOCATION_TRACE \
    SCRATCH_MEMORY_TRACE RCCL_API_TRACE ROCDECODE_API_TRACE ROCJPEG_API_TRACE OMPT_TRACE ROCSHMEM_API_TRACE \
    HIPFILE_API_TRACE";

/// What the command would send to a tool that gets no defaults, less the tool's own name.
#[track_caller]
fn sent(command: &mut Command) -> BTreeMap<String, String> {
    let report = only(&command.args(["--json", "--dry-run", "-t", &Rocm::current().noop_tool()]).run().succeeds());
    let mut variables: BTreeMap<_, _> = serde_json::from_value(report["variables"].clone()).unwrap();
    variables.remove("ROCPROF_ATTACH_TOOL_LIBRARY").unwrap();
    variables
}

/// `NAME` stands for `ROCPROF_NAME=1`.
fn variables<'a>(entries: impl IntoIterator<Item = &'a str>) -> BTreeMap<String, String> {
    let variable = |entry: &str| {
        let (name, value) = entry.split_once('=').unwrap_or((entry, "1"));
        let prefix = if name.starts_with("ROCP") { "" } else { "ROCPROF_" };
        (format!("{prefix}{name}"), value.to_owned())
    };
    entries.into_iter().map(variable).collect()
}

#[track_caller]
fn check_switches(cases: &[(&str, &[&str])]) {
    let host = Host::with(&[]);
    for (arguments, names) in cases {
        let expected = variables(names.iter().flat_map(|names| names.split_whitespace()));
        assert_eq!(sent(&mut on(&host, arguments)), expected, "{arguments}");
    }
}

#[test]
fn each_trace_switch_sets_its_variables() {
    check_switches(&[
        ("--kernel-trace", &["KERNEL_TRACE"]),
        ("--memory-copy-trace", &["MEMORY_COPY_TRACE"]),
        ("--memory-allocation-trace", &["MEMORY_ALLOCATION_TRACE"]),
        ("--scratch-memory-trace", &["SCRATCH_MEMORY_TRACE"]),
        ("--marker-trace", &["MARKER_API_TRACE"]),
        ("--rccl-trace", &["RCCL_API_TRACE"]),
        ("--rocdecode-trace", &["ROCDECODE_API_TRACE"]),
        ("--rocjpeg-trace", &["ROCJPEG_API_TRACE"]),
        ("--hip-runtime-trace", &[HIP_RUNTIME]),
        ("--hip-compiler-trace", &[HIP_COMPILER]),
        ("--hsa-core-trace", &["HSA_CORE_API_TRACE"]),
        ("--hsa-amd-trace", &["HSA_AMD_EXT_API_TRACE"]),
        ("--hsa-image-trace", &["HSA_IMAGE_EXT_API_TRACE"]),
        ("--hsa-finalizer-trace", &["HSA_FINALIZER_EXT_API_TRACE"]),
        ("--kfd-page-migration-trace", &["KFD_PAGE_MIGRATION_TRACE"]),
        ("--kfd-page-mapping-trace", &["KFD_PAGE_MAPPING_TRACE"]),
        ("--kfd-queue-trace", &["KFD_QUEUE_TRACE"]),
        ("--kfd-dropped-events-trace", &["KFD_DROPPED_EVENTS_TRACE"]),
        ("--ompt-trace", &["OMPT_TRACE"]),
        ("--rocshmem-trace", &["ROCSHMEM_API_TRACE"]),
        ("--hipfile-trace", &["HIPFILE_API_TRACE"]),
    ]);
}

#[test]
fn each_aggregate_sets_those_of_its_members() {
    let runtime = [HIP_RUNTIME, KFD, OTHER_RUNTIME];
    let system = [HIP_RUNTIME, KFD, OTHER_RUNTIME, HIP_COMPILER, HSA];
    check_switches(&[
        ("--hip-trace", &[HIP_RUNTIME, HIP_COMPILER]),
        ("--hsa-trace", &[HSA]),
        ("--kfd-trace", &[KFD]),
        ("--runtime-trace", &runtime),
        ("-r", &runtime),
        ("--sys-trace", &system),
        ("-s", &system),
    ]);
}

#[test]
fn the_narrower_switch_wins_in_either_order() {
    let without_hsa = [HIP_RUNTIME, KFD, OTHER_RUNTIME, HIP_COMPILER];
    check_switches(&[
        ("-s --hsa-trace=no", &without_hsa),
        ("--hsa-trace False -s", &without_hsa),
        ("-r --hip-trace=off", &[KFD, OTHER_RUNTIME]),
        ("--hip-trace=off -r", &[KFD, OTHER_RUNTIME]),
        ("--hip-trace --runtime-trace=0", &[HIP_RUNTIME, HIP_COMPILER]),
        ("--hsa-core-trace --hsa-trace=no", &["HSA_CORE_API_TRACE"]),
        ("--kernel-trace --kernel-trace=no", &[]),
    ]);
}

#[test]
fn every_other_option_sets_its_variables() {
    let host = Host::with(&[]);
    fs::write(host.directory.join("counters.yaml"), "a: 1\nb: 2\n").unwrap();
    let sampling = [
        "PC_SAMPLING_METHOD=host_trap",
        "PC_SAMPLING_UNIT=time",
        "PC_SAMPLING_INTERVAL=100",
        "ROCPROFILER_PC_SAMPLING_BETA_ENABLED",
    ];
    let cases: &[(&str, &[&str])] = &[
        ("--pmc SQ_WAVES GRBM_COUNT", &["COUNTER_COLLECTION", "COUNTERS=pmc: SQ_WAVES GRBM_COUNT"]),
        ("--extra-counters counters.yaml|-E counters.yaml", &["EXTRA_COUNTERS_CONTENTS=a: 1\nb: 2\n"]),
        ("--output-format csv json|-f csv -f json", &["OUTPUT_FORMAT=csv,json"]),
        // OpenMP events go to no other format.
        ("--ompt-trace -f csv|--ompt-trace -f csv rocpd", &["OMPT_TRACE", "OUTPUT_FORMAT=csv,rocpd"]),
        ("--output-config", &["OUTPUT_CONFIG_FILE"]),
        ("--attach-sync-output", &["ATTACH_OUTPUT_GENERATION_SYNC"]),
        ("--stats", &["STATS"]),
        ("--summary|-S", &["STATS_SUMMARY", "STATS_SUMMARY_OUTPUT=stderr"]),
        ("-S --summary-output-file sums", &["STATS_SUMMARY", "STATS_SUMMARY_OUTPUT=sums"]),
        ("--summary-per-domain|-D", &["STATS_SUMMARY_PER_DOMAIN"]),
        ("--summary-groups HIP.* KERNEL", &["STATS_SUMMARY_GROUPS=HIP.*##@@##KERNEL"]),
        ("--summary-units usec|-u usec", &["STATS_SUMMARY_UNITS=usec"]),
        ("--mangled-kernels|-M", &["DEMANGLE_KERNELS=0"]),
        ("--truncate-kernels|-T", &["TRUNCATE_KERNELS"]),
        ("--kernel-rename", &["KERNEL_RENAME"]),
        ("--group-by-queue", &["GROUP_BY_QUEUE"]),
        ("--selected-regions", &["SELECTED_REGIONS"]),
        ("--kernel-include-regex gemm.*", &["KERNEL_FILTER_INCLUDE_REGEX=gemm.*"]),
        ("--kernel-exclude-regex (copy)+", &["KERNEL_FILTER_EXCLUDE_REGEX=(copy)+"]),
        ("--kernel-iteration-range 1 [3-5]", &["KERNEL_FILTER_RANGE=1, [3-5]"]),
        ("--agent-index type-relative|-A type-relative", &["AGENT_INDEX=type-relative"]),
        ("--pc-sampling-method host_trap --pc-sampling-unit time --pc-sampling-interval 100", &sampling),
        ("--minimum-output-data 3", &["MINIMUM_OUTPUT_BYTES=3072"]),
        ("--log-level info", &["LOG_LEVEL=info", "ROCPROFILER_LOG_LEVEL=info"]),
    ];
    for (spellings, expected) in cases {
        for arguments in spellings.split('|') {
            assert_eq!(sent(&mut on(&host, arguments)), variables(expected.iter().copied()), "{arguments}");
        }
    }
}

#[test]
fn options_that_cannot_work_are_usage_errors() {
    let host = Host::with(&[]);
    for (arguments, message) in [
        ("--pmc A --pmc B", "single pass"),
        ("--pc-sampling-method host_trap --pc-sampling-unit time", "PC sampling needs"),
        ("--pc-sampling-method host_trap --pc-sampling-unit time --pc-sampling-interval 0", "above zero"),
        ("--kernel-trace=maybe", "yes or no"),
        ("-A sideways", "type-relative"),
        ("-E missing.yaml", "cannot read missing.yaml"),
        ("--minimum-output-data 1k", "a number"),
        ("--output-directory=", "is empty"),
        ("--env NAME", "NAME=VALUE"),
        ("--env =1", "NAME=VALUE"),
        ("--env ROCP_TOOL_LIBRARIES=/x.so", "cannot set"),
        ("--env ROCPROFILER_REGISTER_LIBRARY=/x.so", "cannot set"),
    ] {
        capture(&host, arguments).run().exits(2).stderr_has(message);
    }
}

#[test]
fn a_path_given_as_the_duration_points_to_the_right_option() {
    let host = Host::with(&[]);
    for path in ["/data/prof", "prof", ".", "2030/run"] {
        on(&host, &format!("--kernel-trace -d {path}")).run().exits(2).stderr_has("--output-directory");
    }
    assert!(!on(&host, "--kernel-trace -d 5x").run().exits(2).stderr.contains("--output-directory"));
}

#[test]
fn flags_and_env_reach_the_target_and_beat_inherited_variables() {
    let mut host = Host::with(&[]);
    on(&host, &format!("-d 0 -t {} -u msec --stats=no --env ROCP_TEST_ATTACH=env", Rocm::current().test_tool()))
        .args(["--env", "ROCP_A=b=c d", "--env", "ROCP_EMPTY=", "--env", "STANDIN_OWN=1"])
        .envs([("ROCP_A", "inherited"), ("ROCP_KEPT", "kept"), ("ROCPROF_STATS", "1")])
        .env("ROCPROF_STATS_SUMMARY_UNITS", "fatal if it were sent")
        .run()
        .succeeds();
    let received = received(&mut host);
    let expected = variables(["ROCP_A=b=c d", "ROCP_EMPTY=", "ROCP_KEPT=kept", "STATS_SUMMARY_UNITS=msec"]);
    assert!(expected.iter().all(|(name, value)| received.get(name) == Some(value)), "{received:?}");
    assert!(!received.contains_key("ROCPROF_STATS"), "{received:?}");
}

#[test]
fn env_sets_names_that_would_not_be_forwarded() {
    let host = Host::with(&[]);
    assert_eq!(files_of(capture(&host, "").env("STANDIN_IDLE_GPU", "1")).len(), 1);
    assert_eq!(files_of(&mut capture(&host, "--env STANDIN_IDLE_GPU=1")).len(), 0);
}

#[test]
fn a_dry_run_prints_what_is_then_sent_and_changes_nothing() {
    for rocm in [Rocm::current(), Rocm::v7_2()] {
        let mut host = Host::start(&mut rocm.host());
        let tools = format!("{}:{}", rocm.stock_tool(), rocm.test_tool());
        let arguments = format!("-d 0 -r --output-directory new -o name --collect copies -t {tools}");
        let run = |more: &str| on(&host, &format!("{arguments} --env ROCP_TEST_ATTACH=env {more}")).run().succeeds();
        let before = Snapshot::of(host.pid());
        let printed = run("--dry-run").stdout_has(&tools).stdout;
        assert_eq!(Snapshot::of(host.pid()), before);
        assert_eq!(fs::read_dir(&host.directory).unwrap().count(), 0);

        run("");
        let mut received = received(&mut host);
        // ROCm sets these itself.
        received.retain(|name, _| !name.starts_with("ROCP_TOOL_") && !name.starts_with("ROCPROFILER_REGISTER_"));
        let mut printed = variables(printed.lines().filter_map(|line| line.strip_prefix("  ")));
        // Each run draws its own spill directory.
        let spills = [&mut printed, &mut received].map(|all| all.remove("ROCPROF_TMPDIR").unwrap());
        assert!(spills.iter().all(|spill| spill.starts_with(&host.directory.path(".rocinject-"))), "{spills:?}");
        assert_eq!(printed, received);
        assert_eq!(host.lines("attached").len(), 1);
    }
}

#[test]
fn the_stock_tool_gets_what_rocprofv3_always_sends() {
    let host = Host::with(&[]);
    let mut dry_run = capture(&host, "--dry-run -o name --attach-sync-output=no");
    let report = only(&dry_run.env("ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC", "0").run().succeeds());
    let expected = variables([
        "KERNEL_TRACE",
        "ROCPROFILER_LIBRARY_CTOR",
        "ATTACH_OUTPUT_GENERATION_SYNC",
        "ROCPROFILER_QUEUE_INTERPOSITION=0",
        &format!("TMPDIR={}", report["variables"]["ROCPROF_TMPDIR"].as_str().unwrap()),
        "OUTPUT_FORMAT=rocpd",
        "OUTPUT_FILE_NAME=name",
        &format!("OUTPUT_PATH={}", host.directory.display()),
        &format!("ATTACH_TOOL_LIBRARY={}", Rocm::current().stock_tool()),
    ]);
    assert_eq!(report["variables"], serde_json::json!(expected));
}

#[test]
fn nothing_to_trace_is_said() {
    let host = Host::with(&[]);
    let before = Snapshot::of(host.pid());
    for arguments in ["", "--stats -f csv", "--kernel-trace=no", "--env ROCPROF_KERNEL_TRACE=off", "--dry-run"] {
        let outcome = on(&host, &format!("--json -d 0 {arguments}")).run().exits(1).stderr_has("--kernel-trace");
        assert_eq!(only(&outcome)["cause"], "nothing_to_trace");
    }
    assert_eq!(Snapshot::of(host.pid()), before);
}

#[test]
fn counters_sampling_and_inherited_switches_are_something_to_trace() {
    let sampling = "--force --pc-sampling-method stochastic --pc-sampling-unit cycles --pc-sampling-interval 65536";
    for (arguments, inherited, kind) in [
        ("--pmc SQ_WAVES", "0", "counter_collection"),
        (sampling, "0", "pc_sampling_stochastic"),
        ("", "yes", "rccl_api_trace"),
    ] {
        let host = Host::with(&[]);
        let mut capture = on(&host, &format!("--json -d 0 -o x -f csv {arguments}"));
        let expected = ["agent_info", kind].map(|kind| host.directory.path(&format!("x_{kind}.csv")));
        assert_eq!(files_of(capture.env("ROCPROF_RCCL_API_TRACE", inherited)), expected);
    }
}

#[test]
fn the_full_help_names_no_trace_switch_that_is_refused() {
    let (host, help) = (Host::with(&[]), rocinject(&["--help-all"]).run().succeeds().stdout);
    let options = help.lines().filter(|line| line.starts_with("  -")).flat_map(str::split_whitespace);
    let switches = options.filter(|word| word.starts_with("--") && word.ends_with("-trace"));
    // No aggregate includes thread trace.
    let switches: Vec<_> = switches.filter(|word| *word != "--advanced-thread-trace").collect();
    assert_eq!(switches.len(), 28, "{switches:?}");
    assert_eq!(sent(on(&host, "").args(switches)), sent(&mut on(&host, "--sys-trace")));
}
