//! The settings that the stock tool fixes at the first attach. It aborts the target on a change.

use core::fmt;

use super::settings::{Effective, is_one_of, is_true};
use super::validate::is_switch;
use crate::error::Result;
use crate::lean::AlreadyLean;
use crate::process::environment::Environment;
use crate::text::{Shown, look_up};
use crate::{bail, lean};

const FIXED: &str = "COUNTER_COLLECTION SPM_COUNTER_COLLECTION KERNEL_FILTER_INCLUDE_REGEX KERNEL_FILTER_EXCLUDE_REGEX \
    KERNEL_FILTER_RANGE EXTRA_COUNTERS_CONTENTS COUNTER_GROUPS_RANDOM_SEED COUNTER_GROUPS_INTERVAL PC_SAMPLING_METHOD \
    PC_SAMPLING_UNIT BENCHMARK_MODE ATT_LIBRARY_PATH";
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

/// Checks a later attach against the first. Returns both sets if the request leaves out some
/// settings, which does no harm but leaves them on.
pub(super) fn check(settings: Effective) -> Result<Option<BothSets>> {
    if departs(settings.sent, settings.present) {
        bail!(SettingsChanged, "the trace options differ from its earlier attach ({})", BothSets(settings));
    }
    Ok(departs(settings.present, settings.sent).then_some(BothSets(settings)))
}

/// Whether the stock tool would record anything.
pub fn traces_something(settings: Effective) -> bool {
    settings.iter().any(|(name, value)| {
        let starts_capture =
            name.ends_with(b"_TRACE") || name.ends_with(b"_COLLECTION") || name.ends_with(b"_SAMPLING_METHOD");
        name.starts_with(b"ROCPROF_") && starts_capture && meaning(name, Some(value)).is_some()
    })
}

pub(super) struct BothSets<'a>(Effective<'a>);

impl AlreadyLean for BothSets<'_> {}

impl fmt::Display for BothSets<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (label, set) in [("earlier:", self.0.present), ("; now:", self.0.sent)] {
            out.write_str(label)?;
            let mut is_empty = true;
            for (name, value) in set.iter().filter(|(name, _)| is_fixed(name)) {
                is_empty = false;
                // Counter definitions are whole files.
                let (start, more) = value.get(..200).map_or((value, ""), |start| (start, "..."));
                out.write_fmt(lean!(" {}={}{}", Shown(name), Shown(start), more))?;
            }
            out.write_str(if is_empty { " none" } else { "" })?;
        }
        Ok(())
    }
}
