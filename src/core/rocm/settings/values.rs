//! Values on which ROCm's stock tool aborts the target.

use core::ops::RangeInclusive;

use super::variables::{Effective, THREAD_TRACE, is_one_of, is_true};
use crate::buffer::text::{Escaped, decimal, look_up, number, pieces, split_last, split_once};
use crate::error::Result;
use crate::{bail, error};

/// The last words in the names of booleans. One too many costs little: only an empty value is refused.
const SWITCHES: &str = "TRACE COLLECTION KERNELS METRICS FILE ALL HANDLERS SYNC REGIONS COUNT STATS SUMMARY DOMAIN \
    RENAME QUEUE ARGS KFD PMC ENABLED CTOR DTOR LOAD SECURE DLOPEN CLIENTS INTERPOSITION INTERCEPT";
/// `ROCPROF_` is left out of these names.
const CHOICES: &str = "\
    STATS_SUMMARY_UNITS sec, msec, usec or nsec\n\
    PERFETTO_BACKEND inprocess or system\n\
    PERFETTO_BUFFER_FILL_POLICY discard or ring_buffer\n\
    PC_SAMPLING_METHOD stochastic, host_trap or none\n\
    PC_SAMPLING_UNIT instructions, cycles, time or none\n\
    SPM_SAMPLE_INTERVAL_UNIT sclk_cycles or none";
const BENCHMARKS: &str =
    "disabled-sdk-contexts, sdk-buffer-overhead, sdk-callback-overhead, tool-runtime-overhead or execution-profile";
const OMPT_OPERATIONS: &str = "thread, parallel, task, sync, mutex, target, device or error";
/// The numbers that the SDK takes for a thread trace, after `ROCPROF_ATT_PARAM_`.
const THREAD_TRACE_RANGES: [(&str, RangeInclusive<u64>, &str); 5] = [
    ("TARGET_CU", 0..=15, "from 0 to 15"),
    ("SIMD_SELECT", 0..=15, "from 0 to 15"),
    ("SHADER_ENGINE_MASK", 1..=u64::MAX, "above zero"),
    ("BUFFER_SIZE", 1 << 20..=u64::MAX, "at least 1 MiB"),
    ("PERFCOUNTER_CTRL", 0..=32, "from 0 to 32"),
];
const MAX_PERFETTO_KB: u64 = 4 << 20;
const SPM: &str = "ROCPROF_SPM_COUNTER_COLLECTION";
const PMC: &str = "ROCPROF_COUNTER_COLLECTION";
const IN_A_ROW: &str = "ROCPROF_ATT_CONSECUTIVE_KERNELS";
/// Settings that cannot both be in use.
const CLASHES: [(&str, &str, &str); 5] = [
    (SPM, PMC, "SPM does not go with counter collection"),
    (SPM, "ROCPROF_PC_SAMPLING_METHOD", "SPM does not go with PC sampling"),
    ("ROCPROF_ATT_PARAM_PERFCOUNTERS", PMC, "the counters of a thread trace do not go with counter collection"),
    (IN_A_ROW, "ROCPROF_ATT_PARAM_SERIALIZE_ALL", "a thread trace of consecutive kernels cannot serialize them"),
    (IN_A_ROW, "ROCPROF_SELECTED_REGIONS", "a thread trace of consecutive kernels does not go with selected regions"),
];
/// The tool lists every launch of a kernel range, at about 40 bytes each, and again for each kernel.
const MAX_LAUNCHES: u64 = 1_000_000;

/// Whether the stock tool or the SDK reads `name` as a boolean.
pub(in crate::rocm) fn is_switch(name: &[u8]) -> bool {
    (is_read(name) && ends_in(name, SWITCHES)) || is_one_of(name, "ROCP_TOOL_ATTACH")
}

/// rocprofiler-systems has rules of its own.
fn is_read(name: &[u8]) -> bool {
    name.starts_with(b"ROCPROF") && !name.starts_with(b"ROCPROFSYS_")
}

fn ends_in(name: &[u8], words: &str) -> bool {
    is_one_of(split_last(name, b'_').1, words)
}

/// Checks one variable.
pub fn variable(name: &[u8], value: &[u8]) -> Result<()> {
    match expected(name, value) {
        Some(expected) => {
            bail!(BadSetting, "{} is \"{}\", but must be {}", Escaped(name), Escaped(value), Escaped(expected))
        }
        None => Ok(()),
    }
}

/// Checks all that the tool will read.
pub(in crate::rocm) fn all(settings: Effective) -> Result<()> {
    settings.sent.iter().try_for_each(|(name, value)| variable(name, value))?;
    for (name, value) in settings.kept() {
        variable(name, value).map_err(|error| error!(BadSetting, "in its own environment, {}", error.detail()))?;
    }
    let is_set = |name| settings.get(name).is_some_and(|value| value != b"none");
    if is_set("ROCPROF_PC_SAMPLING_METHOD") != is_set("ROCPROF_PC_SAMPLING_UNIT") {
        bail!(BadSetting, "PC sampling needs both a method and a unit");
    }
    for name in ["ROCPROF_MPI_RANK_VAR", "ROCPROF_MPI_SIZE_VAR"] {
        if let Some(named) = settings.get_filled(name)
            && settings.sent.value_of(named).or(settings.present.value_of(named)).is_none()
        {
            bail!(BadSetting, "{name} names {}, which is not set in it", Escaped(named));
        }
    }
    let operations = settings.get("ROCPROF_OMPT_TRACE_OPERATIONS").filter(|_| settings.is_on("ROCPROF_OMPT_TRACE"));
    if let Some(bad) =
        pieces(operations.unwrap_or_default(), b", ").find(|word| !is_among(word, OMPT_OPERATIONS.as_bytes()))
    {
        bail!(BadSetting, "ROCPROF_OMPT_TRACE_OPERATIONS has \"{}\", but takes {OMPT_OPERATIONS}", Escaped(bad));
    }
    let has_rate = settings.get("ROCPROF_ATT_PARAM_PERFCOUNTER_CTRL").and_then(decimal) > Some(0);
    if settings.is_on(THREAD_TRACE) && has_rate != settings.get_filled("ROCPROF_ATT_PARAM_PERFCOUNTERS").is_some() {
        bail!(BadSetting, "ROCPROF_ATT_PARAM_PERFCOUNTERS and ROCPROF_ATT_PARAM_PERFCOUNTER_CTRL need each other");
    }
    let is_in_use = |name| settings.get_filled(name).is_some_and(|value| is_true(value) && value != b"none");
    if let Some((.., clash)) = CLASHES.iter().find(|(first, second, _)| is_in_use(first) && is_in_use(second)) {
        bail!(BadSetting, "{clash}");
    }
    if settings.is_on(SPM)
        && !(is_in_use("ROCPROF_SPM_SAMPLE_INTERVAL") && is_in_use("ROCPROF_SPM_SAMPLE_INTERVAL_UNIT"))
    {
        bail!(BadSetting, "SPM needs both an interval above zero and its unit");
    }
    Ok(())
}

/// Whether `word` is in a list such as "a, b or c".
fn is_among(word: &[u8], list: &[u8]) -> bool {
    word != b"or" && pieces(list, b", ").any(|choice| choice == word)
}

/// How many launches a kernel range such as `[1, 3-5]` holds, or `None` if it is malformed.
pub(in crate::rocm) fn launches(ranges: &[u8]) -> Option<u64> {
    pieces(ranges, b"[], ").try_fold(0u64, |sum, range| {
        let (first, last) = split_once(range, b'-').unwrap_or((range, range));
        Some(sum.saturating_add(decimal(last)?.checked_sub(decimal(first)?)?).saturating_add(1))
    })
}

/// The counters in lines such as `pmc: A B:device=0 # comment`, as the tool splits them.
pub(in crate::rocm) fn counters(lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = pieces(lines, b"\n").flat_map(|line| {
        pieces(split_once(line, b'#').map_or(line, |(code, _)| code), b" \t\r!@$%&(),*+-./;<>?{}^`~|")
    });
    words.map(|word| word.strip_prefix(b"pmc:").unwrap_or(word)).filter(|word| !word.is_empty())
}

/// What the value should have been, if it is bad.
fn expected(name: &[u8], value: &[u8]) -> Option<&'static [u8]> {
    let unless = |is_good: bool, expected: &'static str| (!is_good).then_some(expected.as_bytes());
    let is_int = |digits: &[u8]| decimal(digits).is_some_and(|number| i32::try_from(number).is_ok());
    if is_read(name) && name.ends_with(b"_LOG_LEVEL") {
        let is_number = is_int(value.strip_prefix(b"-").unwrap_or(value));
        let is_good = value.is_empty() || is_number || is_one_of(value, "trace info warning error fatal");
        return unless(is_good, "trace, info, warning, error, fatal or a number");
    }
    if is_switch(name) {
        return unless(!value.iter().all(u8::is_ascii_digit) || is_int(value), "1 or 0");
    }
    let name = name.strip_prefix(b"ROCPROF_")?;
    let is_named = |last: &str| name.strip_prefix(b"ATT_PARAM_") == Some(last.as_bytes());
    if let Some(choices) = look_up(CHOICES.as_bytes(), name) {
        (!is_among(value, choices)).then_some(choices)
    } else if let Some((_, range, expected)) = THREAD_TRACE_RANGES.iter().find(|(last, ..)| is_named(last)) {
        unless(decimal(value).is_none_or(|number| range.contains(&number)), expected)
    } else if name == b"BENCHMARK_MODE" {
        unless(value.is_empty() || is_among(value, BENCHMARKS.as_bytes()), BENCHMARKS)
    } else if name == b"COUNTERS" || name == b"COUNTER_GROUPS" {
        let device = |counter| split_once(counter, b':')?.1.strip_prefix(b"device=");
        unless(counters(value).filter_map(device).all(is_int), "counters, each with at most a `:device=NUMBER`")
    } else if name == b"ATT_PARAM_PERFCOUNTERS" {
        let is_mask = |text: &[u8]| {
            let digits = if let [b'0', b'x' | b'X', digits @ ..] = text { digits } else { text };
            number(digits, 16).is_some_and(|mask| mask <= 0xffff)
        };
        let mut masks = counters(value).filter_map(|counter| Some(split_once(counter, b':')?.1));
        unless(masks.all(is_mask), "counters, each with at most a hexadecimal `:MASK`")
    } else if name == b"ATT_PARAM_GPU_INDEX" {
        unless(pieces(value, b",").all(|index| is_int(index.trim_ascii())), "a list of numbers")
    } else if name == b"OUTPUT_FORMAT" {
        let is_format = |format| is_one_of(format, "csv json pftrace otf2 rocpd");
        unless(pieces(value, b" \t,;:").all(is_format), "a list of csv, json, pftrace, otf2 and rocpd")
    } else if name == b"COLLECTION_PERIOD" {
        unless(value.is_empty(), "empty for an attach")
    } else if name == b"KERNEL_FILTER_RANGE" {
        let is_good = launches(value).is_some_and(|launches| launches <= MAX_LAUNCHES);
        unless(is_good, "a list of numbers and rising ranges, such as [1, 3-5], of at most a million launches")
    } else if name == b"PERFETTO_BUFFER_SIZE_KB" {
        // Without a buffer the tool waits for ever, and the job can no longer exit.
        unless(matches!(decimal(value), Some(1..MAX_PERFETTO_KB)), "a number above zero and below 4194304")
    } else if name == b"PC_SAMPLING_INTERVAL" {
        unless(decimal(value) > Some(0), "a number above zero")
    } else if ends_in(name, "REGEX GROUPS") {
        unless(is_balanced(value), "a regular expression")
    } else {
        unless(!ends_in(name, "INTERVAL SEED BYTES KB") || decimal(value).is_some(), "a number")
    }
}

/// The tool has a parser of its own, which aborts only on a bracket with no partner. It takes a glob's leading `*` for
/// that character, and would match nothing.
fn is_balanced(pattern: &[u8]) -> bool {
    let (mut depth, mut in_class, mut previous) = (0i64, false, b'|');
    let mut bytes = pattern.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if bytes.next().is_none() => return false,
            b'*' | b'+' | b'?' if !in_class && previous == b'|' => return false,
            b'[' | b']' => in_class = *byte == b'[',
            b'(' if !in_class => depth += 1,
            b')' if !in_class && depth == 0 => return false,
            b')' if !in_class => depth -= 1,
            _ => {}
        }
        previous = *byte;
    }
    depth == 0 && !in_class
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_exactly_the_fatal_values() {
        let cases: [(&str, &[&str], &[&str]); 20] = [
            ("ROCPROF_OUTPUT_FORMAT", &["CSV, json", ""], &["csv,xml"]),
            ("ROCPROF_KERNEL_TRACE", &["1", "off", "yes"], &["", "99999999999"]),
            ("ROCPROF_STATS_SUMMARY_UNITS", &["usec"], &["USEC", "or", ""]),
            ("ROCPROFILER_LOG_LEVEL", &["Info", "-1", ""], &["debug", "-"]),
            ("ROCPROFSYS_LOG_LEVEL", &["debug"], &[]),
            (
                "ROCPROF_KERNEL_FILTER_RANGE",
                &["[1, 3-5]", "1-1000000", "3000000000"],
                &["a", "1-2-3", "5-", "-5", "1 - 5", "1\t2", "5-3", "0-1000000", "0-18446744073709551615"],
            ),
            ("ROCPROF_BENCHMARK_MODE", &["", "execution-profile"], &["fast", "or"]),
            ("ROCPROF_COUNTERS", &["pmc: A:device=0,B # C:device=a"], &["pmc: A:device=a", "pmc:A:device=-1"]),
            ("ROCPROF_ATT_PARAM_PERFCOUNTERS", &["A:0xF B C:3"], &["A:", "A:all"]),
            ("ROCPROF_ATT_PARAM_GPU_INDEX", &["", "0, 1"], &["all"]),
            (
                "ROCPROF_KERNEL_FILTER_INCLUDE_REGEX",
                &[r"(a|b)[(]\(", r"[|*]\|*", ""],
                &["(a", "a)", "[a", "*a", "a|*b", "a\\"],
            ),
            ("ROCPROF_PC_SAMPLING_INTERVAL", &["1000"], &["", "0", "1ms"]),
            ("ROCPROFILER_PC_SAMPLING_BETA_ENABLED", &["on"], &[""]),
            ("ROCPROFSYS_ENABLED", &[""], &[]),
            ("ROCP_TOOL_ATTACH", &["1"], &[""]),
            ("ROCPROF_OUTPUT_CONFIG_FILE", &["0"], &[""]),
            ("ROCPROF_OUTPUT_FILE_NAME", &["", "99999999999"], &[]),
            ("ROCPROF_PERFETTO_BUFFER_SIZE_KB", &["1", "4194303"], &["", "4M", "0", "4194304"]),
            ("ROCPROF_STATS_SUMMARY_GROUPS", &["HIP.*##@@##KERNEL"], &["*_API"]),
            ("ROCPROF_COUNTER_GROUPS", &["pmc: A B\npmc: C[0]"], &[]),
        ];
        for (name, good, bad) in cases {
            for value in good.iter().chain(bad) {
                assert_eq!(variable(name.as_bytes(), value.as_bytes()).is_ok(), good.contains(value), "{name}={value}");
            }
        }
    }
}
