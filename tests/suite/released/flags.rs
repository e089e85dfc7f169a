//! Every flag of a release is still accepted, and still sets what it did.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use super::{Release, cli, each_release, each_release_in_pid_namespace, only};
use crate::support::{Host, Launch, Outcome, Rocm, binary};

/// Two traces, since one would hide what its own flag sets.
const COMMANDS: [&str; 7] = [
    "--dry-run --kernel-trace",
    "--dry-run --marker-trace",
    "attach --dry-run --kernel-trace",
    "doctor",
    "list",
    "detach",
    "record --dry-run",
];

/// The changelog's upgrade step for the options that may abort a job.
const FORCE: [(&str, &str); 1] = [("ROCINJECT_FORCE", "1")];
/// These cannot succeed on one idle host, so only their exit status is compared.
const OF_OTHER_COMMANDS: [(&str, &str); 5] = [
    ("--all-nodes", "record --dry-run --all-nodes --slurm-job 42"),
    ("--last", "record --last --all"),
    ("--stock-tool", "launch --stock-tool --library-directory libraries true"),
    ("--library-directory", "launch --library-directory libraries"),
    // It names the options to give instead, and has always been bad usage.
    ("--input", "--input counters.txt --all"),
];

struct Flag {
    /// The long name comes last.
    names: Vec<String>,
    takes_value: bool,
}

/// From lines such as `  -p, --pid PID,...   these processes`.
fn flags(old: &Release) -> Vec<Flag> {
    let help = cli(&old.binary(), "--help-all").run().succeeds().stdout;
    let flag = |line: &str| {
        let words: Vec<_> = line.trim_start().split("  ").next().unwrap().split(' ').collect();
        let names = words.iter().take_while(|word| word.starts_with('-'));
        let names: Vec<_> = names.map(|name| name.trim_end_matches(',').to_owned()).collect();
        Flag { takes_value: words.len() > names.len(), names }
    };
    let flags: Vec<_> = help.lines().filter(|line| line.trim_start().starts_with('-')).map(flag).collect();
    assert!(flags.iter().any(|flag| flag.names == ["-p", "--pid"] && flag.takes_value), "{help}");
    flags
}

/// What may follow a flag that takes a value, with `|` between the alternatives.
fn values(long: &str, host: &Host) -> String {
    match long {
        "--pid" | "--attach" => return format!("{0}|{0},{0}", host.pid()),
        "--attach-tool-library" => {
            return format!("{0}|{0}:{1}", Rocm::current().test_tool(), Rocm::current().noop_tool());
        }
        "--match" => "bin/host",
        "--slurm-job" => "42|42.0",
        "--ranks" => "5|5,5-5",
        "--attach-children" => "true|false|0",
        "--attach-duration-msec" => "0|5000",
        "--duration" => "0|5000|5s|2m",
        "--every" => "10m",
        "--count" | "--keep-last" | "--att-target-cu" | "--att-consecutive-kernels" | "--att-activity" => "2",
        "--att-perfcounter-ctrl" => "3",
        "--spm" | "--att-perfcounters" => "SQ_WAVES",
        "--spm-sample-interval" | "--perfetto-buffer-size" | "--perfetto-shmem-size-hint" => "4096",
        "--spm-sample-interval-unit" => "sclk_cycles",
        "--att-library-path" => ".",
        "--att-simd-select" | "--att-shader-engine-mask" => "0x3",
        "--att-gpu-index" => "0|0,1",
        "--att-buffer-size" | "--ring-size" => "4M",
        "--perfetto-buffer-fill-policy" => "discard|ring_buffer",
        "--perfetto-backend" => "inprocess|system",
        "--start-at" => "4000000000|2099-01-31T12:00:00Z",
        "--timeout" => "30|30.5",
        "--pmc" => "SQ_WAVES|SQ_WAVES GRBM_COUNT",
        "--extra-counters" => "counters.yaml",
        "--pc-sampling-method" => "stochastic|host_trap",
        "--pc-sampling-unit" => "instructions|cycles|time",
        "--pc-sampling-interval" => "1048576",
        "--kernel-include-regex" | "--kernel-exclude-regex" => "gemm.*",
        "--kernel-iteration-range" => "1|1 3-5",
        "--output-directory" | "--collect" => "out",
        "--output-file" | "--summary-output-file" => "name|name-%pid%",
        "--output-format" => "csv|json pftrace otf2 rocpd",
        "--summary-groups" => "HIP.*|HIP.* KERNEL.*",
        "--summary-units" => "sec|msec|usec|nsec",
        "--agent-index" => "absolute|relative|type-relative",
        "--minimum-output-data" => "4",
        "--log-level" => "trace|info|warning|error|fatal",
        "--env" => "ROCPROF_X=1|OTHER=a=b",
        "--attach-library" | "--fallback-tool-library" => "unused.so",
        _ => panic!("this test needs a value for {long}"),
    }
    .into()
}

/// The other flags that this one is refused without.
fn companions(long: &str) -> String {
    let sampling = ["--pc-sampling-method host_trap", "--pc-sampling-unit time", "--pc-sampling-interval 1"];
    match long {
        "--send-tool" => format!("-t {}", Rocm::current().test_tool()),
        "--every" => "-d 1s".into(),
        "--count" | "--keep-last" => "-d 1s --every 10m".into(),
        "--remove-originals" => "--collect out".into(),
        "--spm" => "--spm-sample-interval 4096".into(),
        "--spm-sample-interval" => "--spm SQ_WAVES".into(),
        "--spm-sample-interval-unit" => "--spm SQ_WAVES --spm-sample-interval 4096".into(),
        "--att-perfcounters" => "--att --att-library-path . --att-perfcounter-ctrl 3".into(),
        "--att-perfcounter-ctrl" => "--att --att-library-path . --att-perfcounters SQ_WAVES".into(),
        "--att-library-path" => "--att".into(),
        _ if long.starts_with("--att-") || ["--att", "--advanced-thread-trace"].contains(&long) => {
            "--att --att-library-path .".into()
        }
        _ if sampling.iter().any(|flag| flag.starts_with(long)) => {
            sampling.into_iter().filter(|flag| !flag.starts_with(long)).collect::<Vec<_>>().join(" ")
        }
        _ => String::new(),
    }
}

fn run(binary: &Path, host: &Host, arguments: &str) -> Outcome {
    cli(binary, &format!("--json -p {} {arguments}", host.pid())).envs(FORCE).current_dir(&host.directory).run()
}

/// What would be sent, without the time and the random part that end a name that was made up.
fn variables(outcome: &Outcome) -> Map<String, Value> {
    let mut variables = only(outcome)["variables"].as_object().cloned().unwrap_or_default();
    if let Some(Value::String(name)) = variables.get_mut("ROCPROF_OUTPUT_FILE_NAME")
        && let Some(end) = name.rfind("%pid%-")
    {
        name.truncate(end);
    }
    for (name, mark) in [("ROCPROF_TMPDIR", "/.rocinject-"), ("ROCPROF_OUTPUT_PATH", "/rank5-")] {
        if let Some(Value::String(path)) = variables.get_mut(name)
            && let Some(end) = path.rfind(mark)
        {
            path.truncate(end);
        }
    }
    variables
}

/// Gives whether the release succeeded.
#[track_caller]
fn compare(old: &Release, host: &Host, arguments: &str) -> bool {
    let theirs = run(&old.binary(), host, arguments);
    // What was bad usage may have a meaning now.
    if theirs.status.code() == Some(2) {
        return false;
    }
    let ours = run(&binary(), host, arguments).exits(theirs.status.code().unwrap());
    if theirs.stdout.starts_with('{') {
        let sent = variables(&ours);
        for (name, value) in variables(&theirs) {
            assert_eq!(sent.get(&name), Some(&value), "{name}\n{theirs}\n{ours}");
        }
    } else {
        assert!(!ours.stdout.is_empty() && !ours.stdout.starts_with('{'), "{theirs}\n{ours}");
    }
    theirs.status.success()
}

#[test]
#[ignore = "builds the releases"]
fn every_flag_is_accepted_where_it_was_and_sets_what_it_did() {
    each_release_in_pid_namespace(|old| {
        let place = [("SLURM_JOB_ID", "42"), ("SLURM_STEP_ID", "0"), ("SLURM_PROCID", "5")];
        let host = Host::start(Rocm::current().host().envs(place).env("ROCPROFILER_SPM_BETA_ENABLED", "1"));
        fs::copy(Rocm::current().noop_tool(), host.directory.join("librocprof-trace-decoder.so")).unwrap();
        fs::write(host.directory.join("counters.yaml"), "rocprofiler-sdk:\n  counters: []\n").unwrap();
        for Flag { names, takes_value } in flags(old) {
            let long = names.last().unwrap();
            if let Some((_, arguments)) = OF_OTHER_COMMANDS.iter().find(|(flag, _)| flag == long) {
                let [theirs, ours] =
                    [old.binary(), binary()].map(|binary| cli(&binary, arguments).current_dir(&host.directory).run());
                assert_eq!(ours.status, theirs.status, "{theirs}\n{ours}");
                continue;
            }
            let values = if takes_value { values(long, &host) } else { String::new() };
            for (name, value) in names.iter().flat_map(|name| values.split('|').map(move |value| (name, value))) {
                let arguments = format!("{} {name} {value}", companions(long));
                let worked = COMMANDS.map(|command| compare(old, &host, &format!("{command} {arguments}")));
                assert!(worked.contains(&true), "the release never accepted {arguments}");
            }
        }
    });
}

/// A superset would pass even if `=no` did nothing.
#[test]
#[ignore = "builds the releases"]
fn a_switch_that_is_turned_off_leaves_out_what_it_did() {
    each_release(|old| {
        let host = Host::with(&[]);
        let names = |outcome: Outcome| variables(&outcome).into_iter().map(|(name, _)| name).collect::<BTreeSet<_>>();
        let base = "--dry-run --sys-trace --pmc SQ_WAVES";
        let all = names(run(&old.binary(), &host, base).succeeds());
        let mut left_out = 0;
        for flag in flags(old).iter().filter(|flag| flag.names.last().unwrap().ends_with("-trace")) {
            let arguments = format!("{base} {}=no", flag.names.last().unwrap());
            assert!(compare(old, &host, &arguments), "the release refused {arguments}");
            let [theirs, ours] = [old.binary(), binary()].map(|binary| names(run(&binary, &host, &arguments)));
            for name in all.difference(&theirs) {
                assert!(!ours.contains(name), "{arguments} sets {name}");
                left_out += 1;
            }
        }
        assert_ne!(left_out, 0);
    });
}
