//! What may make the stock tool end the target, and can be judged only on its GPU or afterwards. Each needs `--force`.

use core::fmt::Arguments;

use crate::buffer::text::Escaped;
use crate::error::{Cause, Result};
use crate::rocm::settings::{Effective, THREAD_TRACE, values};
use crate::rocm::target::Context;

/// With a few thousand kernels, a range of this many launches takes gigabytes.
const MANY_LAUNCHES: u64 = 10_000;
/// Under a limit this high, the agent ends a capture in time.
const AMPLE_FILE_SIZE: u64 = 1 << 30;

pub fn check(context: &Context, settings: Effective, file_size_limit: Option<u64>) -> Result<()> {
    // The tool acts on these at its first attach, which the process has survived.
    if !context.was_attached() {
        check_settings(context, settings)?;
    }
    if let Some(bytes @ ..AMPLE_FILE_SIZE) = file_size_limit {
        let message =
            format_args!("its files are limited to {bytes} bytes (ulimit -f), and a larger capture can end it");
        context.risk(Cause::NeedsForce, message).map_err(|error| {
            error.with_remedy(
                "Raise its limit (prlimit --pid PID --fsize=unlimited:), or add --force to accept the risk",
            )
        })?;
    }
    check_runtime(context, settings)
}

/// Whatever watches kernels has the runtime intercept the job's queues.
fn check_runtime(context: &Context, settings: Effective) -> Result<()> {
    const WATCHERS: [&str; 3] = ["ROCPROF_KERNEL_TRACE", "ROCPROF_COUNTER_COLLECTION", THREAD_TRACE];
    let target = context.target;
    if WATCHERS.iter().any(|name| settings.is_on(name))
        && target.libraries.modules().any(|module| module.is_named("libhsa-runtime64"))
        && target.check_sdk_may_trace_kernels().is_err()
    {
        let message =
            format_args!("on ROCm 7.2, tracing kernels with the stock tool can crash a job that launches them fast");
        return context.risk(Cause::SdkUnsafe, message).map_err(|error| {
            error.with_remedy("Use `rocinject record`, which does not, or add --force to accept the risk")
        });
    }
    Ok(())
}

fn check_settings(context: &Context, settings: Effective) -> Result<()> {
    let risk = |message: Arguments| context.risk(Cause::NeedsForce, message);
    if settings.is_on("ROCPROF_SELECTED_REGIONS") {
        context.warn(format_args!("ROCm ignores --selected-regions on an attach, and records the whole window"));
    }
    let counters = settings.get_filled("ROCPROF_COUNTERS").or(settings.get("ROCPROF_COUNTER_GROUPS"));
    if settings.is_on("ROCPROF_COUNTER_COLLECTION") && values::counters(counters.unwrap_or_default()).nth(1).is_some() {
        risk(format_args!(
            "ROCm aborts it if the counters do not fit one pass of its GPU; `rocprofv3-avail pmc-check` tells"
        ))?;
    }
    if settings.get_filled("ROCPROF_EXTRA_COUNTERS_CONTENTS").is_some() {
        risk(format_args!("ROCm aborts it on an extra counter that it cannot read or work out"))?;
    }
    if let Some(method) = settings.get("ROCPROF_PC_SAMPLING_METHOD").filter(|method| method != b"none") {
        risk(format_args!(
            "ROCm ends it if no GPU supports {} sampling with that unit and interval; `rocprofv3-avail info \
            --pc-sampling` tells. Before ROCm 7.13 an attach gets no samples",
            Escaped(method)
        ))?;
    }
    if settings.is_on(THREAD_TRACE) {
        risk(format_args!("ROCm aborts it if its GPU cannot trace threads with these settings"))?;
    }
    if settings.is_on("ROCPROF_SPM_COUNTER_COLLECTION") {
        risk(format_args!("ROCm aborts it if its GPU cannot sample these counters at that interval"))?;
    }
    if let Some(launches @ MANY_LAUNCHES..) = settings.get("ROCPROF_KERNEL_FILTER_RANGE").and_then(values::launches) {
        risk(format_args!(
            "the kernel range takes about {} KiB of its memory for each kernel that the filters match, and may exhaust it",
            (launches * 40) >> 10
        ))?;
    }
    Ok(())
}
