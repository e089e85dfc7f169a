//! Every option, in the one table that drives parsing, help and the manual.

use super::commands::Command;

pub const TRACE_FILE: Effect = Effect::Value("OUTPUT_FILE_NAME");

/// A set of commands, with one bit for each.
type Commands = u16;

const fn only(command: Command) -> Commands {
    1 << command as u16
}

const RUN: Commands = only(Command::Run);
const DOCTOR: Commands = only(Command::Doctor);
const DETACH: Commands = only(Command::Detach);
const LIST: Commands = only(Command::List);
const DUMP: Commands = only(Command::Dump);
const RECORD: Commands = only(Command::Record);
const TOP: Commands = only(Command::Top);
const REPORT: Commands = only(Command::Report);
const DIFF: Commands = only(Command::Diff);
const LAUNCH: Commands = only(Command::Launch);
const STOCK: Commands = RUN | only(Command::Attach) | DOCTOR;
const TRACING: Commands = STOCK | RECORD | TOP;
const SELECTING: Commands = TRACING | DETACH | LIST | DUMP;
const ANALYZING: Commands = RECORD | TOP | REPORT;
const PRINTING: Commands = SELECTING | REPORT | DIFF;
/// For an option that is answered before any command runs.
const NONE: Commands = 0;

pub struct Opt {
    pub long: &'static str,
    pub short: Option<char>,
    /// What help calls its value; empty if it takes none.
    pub value: &'static str,
    commands: Commands,
    pub effect: Effect,
    pub help: &'static str,
}

impl Opt {
    pub fn applies_to(&self, command: Command) -> bool {
        self.commands & only(command) != 0
    }

    pub fn synopsis(&self) -> String {
        let short = self.short.map(|short| format!("-{short}, ")).unwrap_or_default();
        format!("{short}--{} {}", self.long, self.value)
    }
}

/// Variable names here leave out `ROCPROF_`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Own(Own),
    /// Sets each of these blank-separated variables to 1.
    Switch(&'static str),
    /// Sets the variable to 0.
    Clear(&'static str),
    /// Turns on these blank-separated options, unless they are given themselves.
    Group(&'static str),
    /// Sets the variable to the value.
    Value(&'static str),
    /// Sets the variable to all the values, joined by the separator.
    List(&'static str, &'static str),
    /// Sets the variable to 1,024 times the value.
    Kilobytes(&'static str),
    /// Sets the variable to the text of the file.
    File(&'static str),
    /// Sets the variable to the value in decimal, which may have been in hexadecimal or have had a unit.
    Number(&'static str),
    /// Sets the variable `list` to the option's name and the values, and `switch` to 1.
    Counters {
        switch: &'static str,
        list: &'static str,
    },
    /// Sets `LOG_LEVEL`, and the SDK's own `ROCPROFILER_LOG_LEVEL`.
    LogLevel,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Own {
    Pid,
    Match,
    All,
    SlurmJob,
    AllNodes,
    Ranks,
    Children,
    Duration,
    StartAt,
    Timeout,
    Tool,
    SendTool,
    KeepHandlers,
    NoAgent,
    Force,
    Env,
    DryRun,
    Collect,
    RemoveOriginals,
    Manifest,
    Every,
    Count,
    KeepLast,
    IfAttached,
    Input,
    Keep,
    Last,
    RingSize,
    Stacks,
    Top,
    By,
    Collective,
    FailOn,
    FailOver,
    Kineto,
    StockTool,
    LibraryDirectory,
    Ignored,
    Json,
    Verbose,
    Quiet,
    Help,
    HelpAll,
    Version,
}

pub struct Section {
    pub title: &'static str,
    /// How many of its options, from the first, the short help shows.
    pub shown: usize,
    pub options: &'static [Opt],
}

const fn opt(
    short: char,
    long: &'static str,
    value: &'static str,
    commands: Commands,
    effect: Effect,
    help: &'static str,
) -> Opt {
    Opt { long, short: if short == ' ' { None } else { Some(short) }, value, commands, effect, help }
}

use Effect::{Clear, Counters, File, Group, Kilobytes, List, LogLevel, Number, Switch, Value};
use Own::*;

const fn own(id: Own) -> Effect {
    Effect::Own(id)
}

#[rustfmt::skip]
pub const SECTIONS: &[Section] = &[
    Section { title: "Which processes", shown: 5, options: &[
        opt('p', "pid", "PID,...", SELECTING, own(Pid), "these processes and their descendants"),
        opt(' ', "match", "TEXT", SELECTING, own(Match), "ROCm processes with TEXT in their title or their launcher's"),
        opt(' ', "all", "", SELECTING, own(All), "every visible ROCm process"),
        opt(' ', "slurm-job", "[JOB][.STEP]", SELECTING, own(SlurmJob), "those of a Slurm job; inside one, ours by default"),
        opt(' ', "ranks", "0,4-7", SELECTING, own(Ranks), "only these ranks (Slurm, MPI, Flux, torchrun)"),
        opt(' ', "all-nodes", "", SELECTING, own(AllNodes), "on every node of the Slurm job, through srun, with one result"),
        opt(' ', "attach-children", "BOOL", SELECTING, own(Children), "whether descendants are included (default true)"),
        opt(' ', "attach", "PID,...", SELECTING, own(Pid), "the same as --pid"),
    ] },
    Section { title: "When", shown: 3, options: &[
        opt('d', "duration", "TIME", TRACING, own(Duration), "end after 5s, 500ms or 2m; a bare number is milliseconds"),
        opt(' ', "start-at", "TIME", TRACING, own(StartAt), "start at +10s, a Unix time or 2030-01-31T12:00:00Z"),
        opt(' ', "attach-duration-msec", "TIME", TRACING, own(Duration), "the same as --duration"),
        opt(' ', "timeout", "TIME", TRACING | DETACH, own(Timeout), "stop waiting for one call after this (default 30m); a bare number is seconds"),
        opt(' ', "every", "TIME", RUN | DOCTOR, own(Every), "repeat the capture at this period, such as 10m; needs -d"),
        opt(' ', "count", "N", RUN | DOCTOR, own(Count), "with --every: end after N captures"),
        opt(' ', "keep-last", "N", RUN | DOCTOR, own(KeepLast), "with --every: delete the files of all but the last N"),
        opt(' ', "if-attached", "", DETACH, own(IfAttached), "detach: succeed also if there is no capture to end"),
    ] },
    Section { title: "What to trace", shown: 3, options: &[
        opt(' ', "kernel-trace", "", TRACING | LAUNCH, Switch("KERNEL_TRACE"), "kernel dispatches"),
        opt(' ', "hip-trace", "", TRACING | LAUNCH, Group("hip-runtime-trace hip-compiler-trace"), "HIP API calls"),
        opt(' ', "memory-copy-trace", "", TRACING | LAUNCH, Switch("MEMORY_COPY_TRACE"), "memory copies"),
        opt('r', "runtime-trace", "", TRACING | LAUNCH, Group("hip-runtime-trace marker-trace kernel-trace memory-copy-trace memory-allocation-trace \
            scratch-memory-trace rccl-trace rocdecode-trace rocjpeg-trace kfd-trace ompt-trace rocshmem-trace hipfile-trace"),
            "every trace but HSA and the HIP compiler API"),
        opt('s', "sys-trace", "", TRACING | LAUNCH, Group("runtime-trace hip-compiler-trace hsa-trace"), "every trace"),
        opt(' ', "pmc", "COUNTER...", STOCK, Counters { switch: "COUNTER_COLLECTION", list: "COUNTERS" }, "hardware counters, which must fit one pass"),
        opt(' ', "memory-allocation-trace", "", STOCK, Switch("MEMORY_ALLOCATION_TRACE"), "memory allocations"),
        opt(' ', "scratch-memory-trace", "", STOCK, Switch("SCRATCH_MEMORY_TRACE"), "scratch memory operations"),
        opt(' ', "marker-trace", "", TRACING | LAUNCH, Switch("MARKER_API_TRACE"), "ROCTx markers"),
        opt(' ', "rccl-trace", "", TRACING | LAUNCH, Switch("RCCL_API_TRACE"), "RCCL API calls"),
        opt(' ', "rocdecode-trace", "", TRACING | LAUNCH, Switch("ROCDECODE_API_TRACE"), "rocDecode API calls"),
        opt(' ', "rocjpeg-trace", "", TRACING | LAUNCH, Switch("ROCJPEG_API_TRACE"), "rocJPEG API calls"),
        opt(' ', "hip-runtime-trace", "", TRACING | LAUNCH, Switch("HIP_RUNTIME_API_TRACE HIP_GRAPH_TRACE HIP_EVENT_TRACE"), "HIP runtime API calls"),
        opt(' ', "hip-graph-trace", "", STOCK, Switch("HIP_GRAPH_TRACE"), "launches of HIP graphs, where the tool knows them"),
        opt(' ', "hip-event-trace", "", STOCK, Switch("HIP_EVENT_TRACE"), "HIP events on the GPU, likewise"),
        opt(' ', "hip-compiler-trace", "", TRACING | LAUNCH, Switch("HIP_COMPILER_API_TRACE"), "HIP calls that the compiler generates"),
        opt(' ', "hsa-trace", "", TRACING | LAUNCH, Group("hsa-core-trace hsa-amd-trace hsa-image-trace hsa-finalizer-trace"), "HSA API calls"),
        opt(' ', "hsa-core-trace", "", TRACING | LAUNCH, Switch("HSA_CORE_API_TRACE"), "HSA core API calls"),
        opt(' ', "hsa-amd-trace", "", TRACING | LAUNCH, Switch("HSA_AMD_EXT_API_TRACE"), "calls to AMD's HSA extension"),
        opt(' ', "hsa-image-trace", "", TRACING | LAUNCH, Switch("HSA_IMAGE_EXT_API_TRACE"), "calls to HSA's image extension"),
        opt(' ', "hsa-finalizer-trace", "", TRACING | LAUNCH, Switch("HSA_FINALIZER_EXT_API_TRACE"), "calls to HSA's finalizer extension"),
        opt(' ', "kfd-trace", "", STOCK, Group("kfd-page-migration-trace kfd-page-mapping-trace kfd-queue-trace kfd-dropped-events-trace"),
            "events in the GPU driver"),
        opt(' ', "kfd-page-migration-trace", "", STOCK, Switch("KFD_PAGE_MIGRATION_TRACE"), "pages that move between devices"),
        opt(' ', "kfd-page-mapping-trace", "", STOCK, Switch("KFD_PAGE_MAPPING_TRACE"), "page faults and mappings"),
        opt(' ', "kfd-queue-trace", "", STOCK, Switch("KFD_QUEUE_TRACE"), "queues that are evicted and restored"),
        opt(' ', "kfd-dropped-events-trace", "", STOCK, Switch("KFD_DROPPED_EVENTS_TRACE"), "events that the driver lost"),
        opt(' ', "ompt-trace", "", STOCK, Switch("OMPT_TRACE"), "OpenMP events; adds the rocpd format"),
        opt(' ', "rocshmem-trace", "", STOCK, Switch("ROCSHMEM_API_TRACE"), "rocSHMEM API calls"),
        opt(' ', "hipfile-trace", "", STOCK, Switch("HIPFILE_API_TRACE"), "hipFile API calls"),
        opt('E', "extra-counters", "FILE", STOCK, File("EXTRA_COUNTERS_CONTENTS"), "definitions of more counters, read on our side"),
        opt(' ', "pc-sampling-method", "METHOD", STOCK, Value("PC_SAMPLING_METHOD"), "stochastic or host_trap; needs the next two"),
        opt(' ', "pc-sampling-unit", "UNIT", STOCK, Value("PC_SAMPLING_UNIT"), "instructions, cycles or time"),
        opt(' ', "pc-sampling-interval", "N", STOCK, Value("PC_SAMPLING_INTERVAL"), "units between samples"),
        opt(' ', "pc-sampling-beta-enabled", "", STOCK | DETACH | LIST, own(Ignored), "accepted; the three above imply it"),
        opt(' ', "spm", "COUNTER...", STOCK, Counters { switch: "SPM_COUNTER_COLLECTION", list: "SPM_COUNTERS" },
            "counters that are sampled during each kernel; needs the next"),
        opt(' ', "spm-sample-interval", "N", STOCK, Value("SPM_SAMPLE_INTERVAL"), "units between those samples"),
        opt(' ', "spm-sample-interval-unit", "UNIT", STOCK, Value("SPM_SAMPLE_INTERVAL_UNIT"), "sclk_cycles, the default"),
        opt(' ', "spm-beta-enabled", "", STOCK | DETACH | LIST, own(Ignored), "accepted; --spm implies it"),
        opt('i', "input", "FILE", STOCK, own(Input), "name the options to give in place of rocprofv3's input file"),
    ] },
    Section { title: "Thread trace", shown: 0, options: &[
        opt(' ', "att", "", STOCK, Switch("ADVANCED_THREAD_TRACE"), "the instructions of each wave, in a directory of their own"),
        opt(' ', "advanced-thread-trace", "", STOCK, Switch("ADVANCED_THREAD_TRACE"), "the same"),
        opt(' ', "att-library-path", "DIR", STOCK, Value("ATT_LIBRARY_PATH"), "where the target has librocprof-trace-decoder.so"),
        opt(' ', "att-target-cu", "N", STOCK, Number("ATT_PARAM_TARGET_CU"), "the compute unit, 0 to 15 (default 1)"),
        opt(' ', "att-simd-select", "MASK", STOCK, Number("ATT_PARAM_SIMD_SELECT"), "its SIMDs, or from gfx10 the number of one (default 0xF)"),
        opt(' ', "att-shader-engine-mask", "MASK", STOCK, Number("ATT_PARAM_SHADER_ENGINE_MASK"), "the shader engines (default 0x1)"),
        opt(' ', "att-gpu-index", "N,...", STOCK, Value("ATT_PARAM_GPU_INDEX"), "the GPUs (default all)"),
        opt(' ', "att-buffer-size", "SIZE", STOCK, Number("ATT_PARAM_BUFFER_SIZE"), "GPU memory for it, from 1M (default 256M)"),
        opt(' ', "att-consecutive-kernels", "N", STOCK, Number("ATT_CONSECUTIVE_KERNELS"), "put N kernels in a row into one trace"),
        opt(' ', "att-serialize-all", "", STOCK, Switch("ATT_PARAM_SERIALIZE_ALL"), "run all kernels one at a time, not only those traced"),
        opt(' ', "att-perfcounters", "COUNTER...", STOCK, List("ATT_PARAM_PERFCOUNTERS", " "), "gfx9: counters to add; needs the next"),
        opt(' ', "att-perfcounter-ctrl", "N", STOCK, Number("ATT_PARAM_PERFCOUNTER_CTRL"), "gfx9: their period, 1 to 32"),
        opt(' ', "att-perfcounter-target-only", "", STOCK, Switch("ATT_PARAM_TARGET_ONLY"), "gfx9: count only on the traced compute unit"),
        opt(' ', "att-activity", "N", STOCK, Number("ATT_PARAM_PERFCOUNTER_CTRL"), "gfx9: add the usual activity counters, with this period"),
    ] },
    Section { title: "The recorder", shown: 0, options: &[
        opt(' ', "keep", "", RECORD | LAUNCH, own(Keep), "record, launch: leave a ring running, until `detach`"),
        opt(' ', "last", "", RECORD, own(Last), "record: read that ring, and leave it running"),
        opt(' ', "ring-size", "SIZE", RECORD | TOP | LAUNCH, own(RingSize), "the ring's size, a power of two from 64K to 1G (default 16M)"),
        opt(' ', "stock-tool", "", LAUNCH, own(StockTool), "launch: keep the stock tool attachable beside the program's own profiler"),
        opt(' ', "stacks", "BOOL", RECORD | TOP, own(Stacks), "record, top: whether to sample Python stacks, and dump a job that hangs (default yes)"),
        opt(' ', "library-directory", "DIR", LAUNCH, own(LibraryDirectory), "launch: where its library goes; with no program, only put it there"),
    ] },
    Section { title: "Tables and verdicts", shown: 0, options: &[
        opt(' ', "top", "N", ANALYZING | DIFF, own(Top), "show N rows of each table (default 10; top fills the screen)"),
        opt(' ', "by", "KEY", ANALYZING, own(By), "name, or grid to split each kernel by the size of its launches"),
        opt(' ', "collective", "PATTERN", ANALYZING | DIFF, own(Collective), "count kernels whose names match as communication; may be repeated"),
        opt(' ', "fail-on", "VERDICTS", ANALYZING, own(FailOn), "exit with 4 on any of straggler, stalled, unknown; use commas"),
        opt(' ', "fail-over", "PERCENT", DIFF, own(FailOver), "exit with 4 if a step or its kernels are this much slower, such as 5%"),
        opt(' ', "kineto", "DIR", REPORT, own(Kineto), "also write a file for each rank that HolisticTraceAnalysis loads"),
    ] },
    Section { title: "Filters", shown: 0, options: &[
        opt(' ', "kernel-include-regex", "REGEX", STOCK, Value("KERNEL_FILTER_INCLUDE_REGEX"), "count only kernels that match"),
        opt(' ', "kernel-exclude-regex", "REGEX", STOCK, Value("KERNEL_FILTER_EXCLUDE_REGEX"), "leave out kernels that match"),
        opt(' ', "kernel-iteration-range", "RANGE...", STOCK, List("KERNEL_FILTER_RANGE", ", "), "count only these launches of each kernel"),
        opt(' ', "selected-regions", "", STOCK, Switch("SELECTED_REGIONS"), "accepted; ROCm ignores it on an attach"),
    ] },
    Section { title: "Output", shown: 4, options: &[
        opt(' ', "output-directory", "DIR", STOCK, Value("OUTPUT_PATH"), "where the target writes (default .)"),
        opt('o', "output-file", "NAME", STOCK | RECORD, TRACE_FILE, "how file names start, or record's trace file; never overwritten"),
        opt('f', "output-format", "FORMAT...", STOCK, List("OUTPUT_FORMAT", ","), "csv, json, pftrace, otf2, rocpd (default)"),
        opt(' ', "collect", "DIR", RUN | DOCTOR | DETACH, own(Collect), "copy the files to DIR on our side; - writes a tar stream"),
        opt(' ', "stats", "", STOCK, Switch("STATS"), "also write statistics"),
        opt(' ', "remove-originals", "", RUN | DOCTOR | DETACH, own(RemoveOriginals), "with --collect: delete each file once its copy is safe"),
        opt(' ', "manifest", "", RUN | DOCTOR | DETACH, own(Manifest), "also write NAME_manifest.json, which says what the capture is"),
        opt('S', "summary", "", STOCK, Switch("STATS_SUMMARY"), "a summary, on the target's standard output"),
        opt('D', "summary-per-domain", "", STOCK, Switch("STATS_SUMMARY_PER_DOMAIN"), "a summary for each kind of trace"),
        opt(' ', "summary-groups", "REGEX...", STOCK, List("STATS_SUMMARY_GROUPS", "##@@##"), "a summary for each set of kinds"),
        opt('u', "summary-units", "UNIT", STOCK, Value("STATS_SUMMARY_UNITS"), "sec, msec, usec or nsec"),
        opt(' ', "summary-output-file", "NAME", STOCK, Value("STATS_SUMMARY_OUTPUT"), "write summaries to a file instead"),
        opt(' ', "output-config", "", STOCK, Switch("OUTPUT_CONFIG_FILE"), "also write the tool's settings"),
        opt('M', "mangled-kernels", "", TRACING, Clear("DEMANGLE_KERNELS"), "do not demangle kernel names"),
        opt('T', "truncate-kernels", "", STOCK, Switch("TRUNCATE_KERNELS"), "cut the arguments off kernel names"),
        opt(' ', "kernel-rename", "", STOCK, Switch("KERNEL_RENAME"), "name kernels after their ROCTx range"),
        opt(' ', "group-by-queue", "", STOCK, Switch("GROUP_BY_QUEUE"), "group by HSA queue, not by HIP stream"),
        opt('A', "agent-index", "KIND", STOCK, Value("AGENT_INDEX"), "absolute, relative or type-relative"),
        opt(' ', "minimum-output-data", "KB", STOCK, Kilobytes("MINIMUM_OUTPUT_BYTES"), "write nothing if there is less data"),
        opt(' ', "perfetto-buffer-size", "KB", STOCK, Value("PERFETTO_BUFFER_SIZE_KB"), "the buffer for pftrace (default 1048576)"),
        opt(' ', "perfetto-buffer-fill-policy", "POLICY", STOCK, Value("PERFETTO_BUFFER_FILL_POLICY"), "when that is full: discard or ring_buffer"),
        opt(' ', "perfetto-shmem-size-hint", "KB", STOCK, Value("PERFETTO_SHMEM_SIZE_HINT_KB"), "Perfetto's shared memory (default 64)"),
        opt(' ', "perfetto-backend", "BACKEND", STOCK, Value("PERFETTO_BACKEND"), "inprocess, or system for Perfetto's own daemons"),
        opt(' ', "attach-sync-output", "", STOCK, Switch("ATTACH_OUTPUT_GENERATION_SYNC"), "accepted; output is always synchronous"),
        opt(' ', "log-level", "LEVEL", STOCK, LogLevel, "the tool's logging: trace, info, warning, error, fatal"),
    ] },
    Section { title: "The tool", shown: 2, options: &[
        opt('t', "attach-tool-library", "PATH:...", STOCK, own(Tool), "tools to load (default: the target's stock tool)"),
        opt(' ', "send-tool", "", STOCK, own(SendTool), "deliver the tools from our side, as memfds"),
        opt(' ', "env", "NAME=VALUE", STOCK, own(Env), "set any other variable in the target"),
        opt(' ', "dry-run", "", STOCK | RECORD, own(DryRun), "print what would be sent, and change nothing"),
        opt(' ', "keep-handlers", "", STOCK, own(KeepHandlers), "leave the signal handlers that the tool installs"),
        opt(' ', "no-agent", "", STOCK, own(NoAgent), "call ROCm directly, and do not clean up after the tool"),
        opt(' ', "force", "", TRACING, own(Force), "go on where rocinject cannot rule out harm to the job"),
        opt(' ', "attach-library", "PATH", STOCK | DETACH | LIST, own(Ignored), "accepted for rocprof-attach's sake, and not needed"),
        opt(' ', "fallback-tool-library", "PATH", STOCK | DETACH | LIST, own(Ignored), "likewise"),
    ] },
    Section { title: "Reports", shown: 4, options: &[
        opt(' ', "json", "", PRINTING, own(Json), "print one JSON object for each process, or with diff one"),
        opt('v', "verbose", "", PRINTING, own(Verbose), "show what is sent and each step, or with dump every frame"),
        opt('q', "quiet", "", PRINTING, own(Quiet), "print only answers, warnings and errors"),
        opt(' ', "help-all", "", NONE, own(HelpAll), "show every option"),
        opt('h', "help", "", NONE, own(Help), "show the common options, or after a command its own"),
        opt('V', "version", "", NONE, own(Version), "show our version, and that of the rocattach interface"),
    ] },
];

pub fn all() -> impl Iterator<Item = &'static Opt> + Clone {
    SECTIONS.iter().flat_map(|section| section.options)
}

pub fn by_short(short: char) -> Option<&'static Opt> {
    all().find(|option| option.short == Some(short))
}

/// Like `rocprof-attach`, this takes a unique prefix of that program's own options.
pub fn by_long(long: &str) -> Option<&'static Opt> {
    let inherited = ["pid", "help", "attach-tool-library", "attach-duration-msec", "attach-children", "attach-library"];
    let mut longer = inherited.into_iter().filter(|name| name.starts_with(long));
    let long = match (longer.next(), longer.next()) {
        (Some(only), None) => only,
        _ => long,
    };
    all().find(|option| option.long == long)
}
