//! Thread trace, SPM and Perfetto's settings.

use std::fs;

use serde_json::json;

use super::{author, capture, listed, on, only};
use crate::support::{Host, Launch, Snapshot, TempDir, fixture, rocinject};

/// A directory with a library of the decoder's name, and the options that turn thread trace on with it.
fn decoder() -> (TempDir, String) {
    let directory = TempDir::shared();
    let library = fixture("cc", "loading/dependency.c", &["-shared", "-DCOPY=1"]);
    fs::copy(library, directory.join("librocprof-trace-decoder.so")).unwrap();
    let options = format!("--force --att --att-library-path {}", directory.display());
    (directory, options)
}

#[test]
fn the_options_set_what_rocprofv3_sets() {
    let (host, (_directory, att)) = (Host::with(&["--setenv", "ROCPROFILER_SPM_BETA_ENABLED=1"]), decoder());
    for (options, expected) in [
        (
            "ATT --att-target-cu 0xA --att-simd-select 3",
            json!({"ATT_PARAM_TARGET_CU": "10", "ATT_PARAM_SIMD_SELECT": "3"}),
        ),
        ("ATT --att-buffer-size 64MB", json!({"ADVANCED_THREAD_TRACE": "1", "ATT_PARAM_BUFFER_SIZE": "67108864"})),
        ("ATT --att-shader-engine-mask 0X11", json!({"ATT_PARAM_SHADER_ENGINE_MASK": "17"})),
        (
            "ATT --att-consecutive-kernels 4 --att-gpu-index 0,1",
            json!({"ATT_CONSECUTIVE_KERNELS": "4", "ATT_PARAM_GPU_INDEX": "0,1"}),
        ),
        ("ATT --att-perfcounters sq_a:0xf B --att-perfcounter-ctrl 3", json!({"ATT_PARAM_PERFCOUNTERS": "SQ_A:0XF B"})),
        (
            "ATT --att-activity 8 --att-perfcounter-target-only",
            json!({"ATT_PARAM_PERFCOUNTER_CTRL": "8", "ATT_PARAM_TARGET_ONLY": "1"}),
        ),
        (
            "--spm A B --spm-sample-interval 64 --force",
            json!({"SPM_COUNTERS": "spm: A B", "SPM_SAMPLE_INTERVAL_UNIT": "sclk_cycles"}),
        ),
        (
            "--perfetto-buffer-size 4096 --perfetto-backend inprocess",
            json!({"PERFETTO_BUFFER_SIZE_KB": "4096", "PERFETTO_BACKEND": "inprocess"}),
        ),
        ("--hip-event-trace=no --hip-runtime-trace", json!({"HIP_GRAPH_TRACE": "1", "HIP_EVENT_TRACE": null})),
    ] {
        let report = only(&capture(&host, &format!("--dry-run {}", options.replace("ATT", &att))).run().succeeds());
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(report["variables"][format!("ROCPROF_{name}")], *value, "{options}");
        }
        let is_risky = options.starts_with("ATT") || options.starts_with("--spm");
        assert_eq!(report["warnings"].to_string().contains("ROCm aborts it if its GPU cannot"), is_risky, "{report}");
    }
}

#[test]
fn what_would_abort_the_target_or_do_nothing_is_refused() {
    let (host, (_directory, att)) = (Host::with(&[]), decoder());
    let before = Snapshot::of(host.pid());
    for (options, status, words) in [
        ("--att", 1, "needs librocprof-trace-decoder.so"),
        ("--att-target-cu 1", 2, "--att-target-cu needs --att"),
        ("ATT --att-target-cu 16", 2, "from 0 to 15"),
        ("ATT --att-simd-select all", 2, "expected a number"),
        ("ATT --att-buffer-size 256", 2, "at least 1 MiB"),
        ("ATT --att-shader-engine-mask 0", 2, "above zero"),
        ("ATT --att-perfcounters A", 1, "need each other"),
        ("ATT --att-activity 8 --att-perfcounters A", 2, "does not go with"),
        ("ATT --att-activity 8 --pmc A", 1, "do not go with counter collection"),
        ("ATT --att-consecutive-kernels 2 --att-serialize-all", 1, "cannot serialize"),
        ("ATT -o sub/x", 1, "could not be told from others'"),
        ("--spm A --spm-sample-interval 64", 1, "lacks ROCPROFILER_SPM_BETA_ENABLED in its own environment"),
        ("--perfetto-buffer-size 0", 2, "above zero"),
        ("--spm A", 2, "--spm needs --spm-sample-interval"),
        ("--spm-sample-interval 64", 2, "needs --spm"),
        ("--spm A --spm-sample-interval 0", 1, "above zero"),
        ("--spm A --spm-sample-interval 64 --pmc B", 1, "does not go with counter collection"),
        ("--perfetto-buffer-fill-policy keep", 2, "discard or ring_buffer"),
        ("--perfetto-buffer-size 4M", 2, "a number"),
    ] {
        capture(&host, &options.replace("ATT", &att)).run().exits(status).stderr_has(words);
    }
    assert_eq!(Snapshot::of(host.pid()), before);
}

#[test]
fn each_thread_trace_has_its_own_decoded_files_listed() {
    let (hosts, (_directory, att), shared) = ([(); 2].map(|()| Host::with(&[])), decoder(), TempDir::shared());
    let mut both = rocinject(&[&hosts[0].id(), &hosts[1].id(), "--json", "-d", "0", "-o", "x", "--kernel-trace"]);
    let reports = both.args(att.split(' ')).current_dir(&shared).run().succeeds().json();
    on(&hosts[0], &format!("attach --kernel-trace {att}")).current_dir(&shared).run().succeeds();
    let later = only(&on(&hosts[0], "detach --json").run().succeeds());
    let mut all = Vec::new();
    for report in reports.iter().chain([&later]) {
        let files = listed(report);
        let decoded = files.iter().find(|path| path.ends_with(".att/ui_output_agent_1_dispatch_1/code.json")).unwrap();
        assert_eq!(report["pid"], author(decoded));
        all.extend(files);
    }
    assert_eq!((all.len(), shared.files().len()), (12, 12), "{all:?}");
}
