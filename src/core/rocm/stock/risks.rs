//! What may make the stock tool end the target or disappoint, and can be judged only on its GPU or afterwards.

use crate::buffer::text::{Escaped, decimal, look_up, words};
use crate::rocm::settings::{Effective, THREAD_TRACE, values};
use crate::rocm::target::Context;

/// With a few thousand kernels, a range of this many launches takes gigabytes.
const MANY_LAUNCHES: u64 = 10_000;

/// Says what is at stake.
pub fn warn(context: &Context, settings: Effective) {
    // The tool acts on these at its first attach, which the process has survived.
    if !context.was_attached() {
        warn_of_settings(context, settings);
    }
    let limits = context.target.process.file("limits").unwrap_or_default();
    if let Some(bytes) = look_up(&limits, b"Max file size").and_then(|limit| decimal(words(limit).next()?)) {
        context.warn(format_args!("its files are limited to {bytes} bytes (ulimit -f); a larger capture can end it"));
    }
}

fn warn_of_settings(context: &Context, settings: Effective) {
    if settings.is_on("ROCPROF_SELECTED_REGIONS") {
        context.warn(format_args!("ROCm ignores --selected-regions on an attach, and records the whole window"));
    }
    let counters = settings.get_filled("ROCPROF_COUNTERS").or(settings.get("ROCPROF_COUNTER_GROUPS"));
    if settings.is_on("ROCPROF_COUNTER_COLLECTION") && values::counters(counters.unwrap_or_default()).nth(1).is_some() {
        context.warn(format_args!(
            "ROCm aborts it if the counters do not fit one pass of its GPU; `rocprofv3-avail pmc-check` tells"
        ));
    }
    if settings.get_filled("ROCPROF_EXTRA_COUNTERS_CONTENTS").is_some() {
        context.warn(format_args!(
            "ROCm aborts it on an extra counter that it cannot read or work out; try them under rocprofv3 first"
        ));
    }
    if let Some(method) = settings.get("ROCPROF_PC_SAMPLING_METHOD").filter(|method| method != b"none") {
        context.warn(format_args!(
            "ROCm ends it if no GPU supports {} sampling with that unit and interval; `rocprofv3-avail info \
            --pc-sampling` tells. Before ROCm 7.13 an attach gets no samples",
            Escaped(method)
        ));
    }
    if settings.is_on(THREAD_TRACE) {
        context.warn(format_args!(
            "ROCm aborts it if its GPU cannot trace threads with these settings; try them under rocprofv3 first"
        ));
    }
    if settings.is_on("ROCPROF_SPM_COUNTER_COLLECTION") {
        context.warn(format_args!(
            "ROCm aborts it if its GPU cannot sample these counters at that interval; try them under rocprofv3 first"
        ));
    }
    if let Some(launches @ MANY_LAUNCHES..) = settings.get("ROCPROF_KERNEL_FILTER_RANGE").and_then(values::launches) {
        context.warn(format_args!(
            "the kernel range takes about {} KiB of its memory for each kernel that the filters match, and may exhaust it",
            (launches * 40) >> 10
        ));
    }
}
