//! Attaching again. The stock tool fixes some settings at the first attach, and aborts the target on a change.

use core::fmt;

use crate::bail;
use crate::buffer::text::look_up;
use crate::error::Result;
use crate::frontend::{Frontend, Level};
use crate::process::environment::Environment;
use crate::rocm::settings::values::is_switch;
use crate::rocm::settings::{Effective, is_one_of, is_true};
use crate::rocm::target::Context;

const FIXED: &str = "COUNTER_COLLECTION SPM_COUNTER_COLLECTION KERNEL_FILTER_INCLUDE_REGEX KERNEL_FILTER_EXCLUDE_REGEX \
    KERNEL_FILTER_RANGE EXTRA_COUNTERS_CONTENTS COUNTER_GROUPS_RANDOM_SEED COUNTER_GROUPS_INTERVAL PC_SAMPLING_METHOD \
    PC_SAMPLING_UNIT BENCHMARK_MODE ATT_LIBRARY_PATH ATT_NO_INTERCEPT";
const DEFAULTS: &str = "\
    KERNEL_FILTER_INCLUDE_REGEX .*\n\
    PC_SAMPLING_METHOD none\n\
    PC_SAMPLING_UNIT none\n\
    COUNTER_GROUPS_INTERVAL 1\n\
    COUNTER_GROUPS_RANDOM_SEED 0";

fn is_fixed(name: &[u8]) -> bool {
    name.strip_prefix(b"ROCPROF_").is_some_and(|name| {
        (name.ends_with(b"_TRACE") && !name.starts_with(b"KFD_"))
            || name.starts_with(b"ATT_PARAM_")
            || is_one_of(name, FIXED)
    })
}

/// The value in one spelling, or `None` if it is the default.
fn meaning<'a>(name: &[u8], value: Option<&'a [u8]>) -> Option<&'a [u8]> {
    if is_switch(name) {
        return value.is_some_and(is_true).then_some(b"1");
    }
    let default = name.strip_prefix(b"ROCPROF_").and_then(|name| look_up(DEFAULTS.as_bytes(), name));
    value.filter(|&value| Some(value) != default && !value.is_empty())
}

/// Whether `first` gives a fixed setting a value that `second` does not.
fn departs(first: &Environment, second: &Environment) -> bool {
    first
        .iter()
        .any(|(name, value)| is_fixed(name) && meaning(name, Some(value)) != meaning(name, second.value_of(name)))
}

/// Adds what only the first attach can settle, and says that the trace options are among it.
pub(in crate::rocm) fn prepare_first(context: &Context, settings: &mut Environment) -> Result<()> {
    const INTERPOSITION: &str = "ROCPROFILER_QUEUE_INTERPOSITION";
    // Otherwise queues that are made later yield no kernel records.
    if settings.get(INTERPOSITION).or(context.environment.get(INTERPOSITION)).is_none() {
        settings.set(INTERPOSITION, b"0")?;
    }
    if traces_something(Effective { sent: settings, present: &context.environment }) {
        let note = "the stock tool keeps a process's first trace options; later captures cannot change them";
        context.frontend.say(Level::Note, context.target.process.pid, format_args!("{note}"));
    }
    Ok(())
}

/// Checks a later attach against the first. Leaving out some settings does no harm, but leaves them on.
pub(in crate::rocm) fn check(context: &Context, settings: Effective) -> Result<()> {
    let sets = BothSets(settings, context.frontend);
    if departs(settings.sent, settings.present) {
        bail!(SettingsChanged, "the trace options differ from its earlier attach ({sets})");
    }
    if departs(settings.present, settings.sent) {
        context.warn(format_args!("the trace options of its earlier attach stay on ({sets})"));
    }
    Ok(())
}

/// Aggregates have grown since ROCm 7.1. After an attach by a rocprofv3 that had the smaller ones, the
/// same options must still mean the same.
pub fn follow_older_rocprofv3(context: &Context, settings: &mut Environment) -> Result<()> {
    const NEWER: &str = "ROCPROF_HIP_GRAPH_TRACE ROCPROF_HIP_EVENT_TRACE ROCPROF_OMPT_TRACE \
        ROCPROF_ROCSHMEM_API_TRACE ROCPROF_HIPFILE_API_TRACE";
    let has = |name| context.environment.get(name).is_some();
    let is_older = has("ROCPROF_HIP_RUNTIME_API_TRACE") && !has("ROCPROF_HIP_EVENT_TRACE");
    for name in NEWER.split(' ').filter(|name| is_older && !has(name)) {
        if settings.get(name).is_some() {
            *settings = settings.filter(&|other| other != name.as_bytes())?;
            let message = format_args!("{name} stays off, as in its earlier attach by an older rocprofv3");
            context.warn(message);
        }
    }
    Ok(())
}

/// The stock tool survives a change of these, but rocprofv3 refuses it: the tool acts on them at its first attach.
pub fn warn_of_late_changes(context: &Context, settings: &Environment) {
    let early = "COUNTERS PC_SAMPLING_INTERVAL SELECTED_REGIONS KFD_ SPM_COUNTERS SPM_SAMPLE_ ATT_CONSECUTIVE_";
    for (name, value) in settings.iter() {
        if let Ok(name) = str::from_utf8(name)
            && name.strip_prefix("ROCPROF_").is_some_and(|name| early.split(' ').any(|start| name.starts_with(start)))
            && context.environment.get(name) != Some(value)
        {
            let setting = fmt::from_fn(|out| context.frontend.spell(settings, &|other| other == name.as_bytes(), out));
            context.warn(format_args!("{setting} differs from its earlier attach, and may have no effect"));
        }
    }
}

/// Whether the stock tool would record anything.
pub fn traces_something(settings: Effective) -> bool {
    settings.iter().any(|(name, value)| {
        let starts_capture =
            name.ends_with(b"_TRACE") || name.ends_with(b"_COLLECTION") || name.ends_with(b"_SAMPLING_METHOD");
        name.starts_with(b"ROCPROF_") && starts_capture && meaning(name, Some(value)).is_some()
    })
}

struct BothSets<'a>(Effective<'a>, &'a dyn Frontend);

impl fmt::Display for BothSets<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (label, set) in [("earlier: ", self.0.present), ("; now: ", self.0.sent)] {
            out.write_str(label)?;
            self.1.spell(set, &is_fixed, out)?;
            out.write_str(if set.iter().any(|(name, _)| is_fixed(name)) { "" } else { "none" })?;
        }
        Ok(())
    }
}
