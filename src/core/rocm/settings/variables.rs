//! The names of ROCm's variables, how it reads them, and what they will be after an attach.

use crate::bail;
use crate::buffer::pages::Bytes;
use crate::buffer::text::{pieces, words};
use crate::error::Result;
use crate::process::environment::Environment;

/// The tool string, as AMD's attachers take it.
pub const ATTACH_TOOL: &str = "ROCPROF_ATTACH_TOOL_LIBRARY";
/// The tools that the SDK loads. ROCm sets it from the tool string, and a forwarded one would win.
pub const TOOL_LIBRARIES: &str = "ROCP_TOOL_LIBRARIES";
/// ROCm sets this at each attach.
pub const WAS_ATTACHED: &str = "ROCPROFILER_REGISTER_TOOL_ATTACHED";
/// Our side's SDK sets it to a path of ours; the target aborts if it cannot load that.
pub(in crate::rocm) const SDK_PATH: &str = "ROCPROFILER_REGISTER_LIBRARY";
pub const THREAD_TRACE: &str = "ROCPROF_ADVANCED_THREAD_TRACE";

pub const MAX_BYTES: usize = 16 << 20;

/// Whether a variable of this name must never be sent.
pub fn is_withheld(name: &[u8]) -> bool {
    [TOOL_LIBRARIES, WAS_ATTACHED, SDK_PATH].iter().any(|withheld| withheld.as_bytes() == name)
}

/// The variables of `ours` that are passed on.
pub fn forwarded(ours: &Environment) -> Result<Environment> {
    Ok(ours.filter(&|name| name.starts_with(b"ROCP") && !is_withheld(name))?)
}

/// The first argument of `rocprofiler_register_attach`: a count, then each name and value.
pub(in crate::rocm) fn encode(settings: &Environment) -> Result<Bytes> {
    let mut buffer = Bytes::concat(&[&(settings.iter().count() as u32).to_ne_bytes()])?;
    for (name, value) in settings.iter() {
        buffer.append(&[name, b"\0", value, b"\0"])?;
    }
    if buffer.len() > MAX_BYTES {
        bail!(Limit, "the variables to send take {} bytes, and the limit is {} MiB", buffer.len(), MAX_BYTES >> 20);
    }
    Ok(buffer)
}

/// A switch, as ROCm reads it.
pub fn is_true(value: &[u8]) -> bool {
    !value.iter().all(|&digit| digit == b'0') && !is_one_of(value, "off false no n f")
}

/// Whether `value` is one of the blank-separated `choices`, in any case.
pub fn is_one_of(value: &[u8], choices: &str) -> bool {
    let same = |(ours, theirs): (&u8, &u8)| ours.eq_ignore_ascii_case(theirs);
    words(choices.as_bytes()).any(|choice| choice.len() == value.len() && choice.iter().zip(value).all(same))
}

/// The target's environment as it will be after an attach, which can set variables but not unset.
#[derive(Clone, Copy)]
pub struct Effective<'a> {
    pub sent: &'a Environment,
    pub present: &'a Environment,
}

impl<'a> Effective<'a> {
    pub fn get(self, name: &str) -> Option<&'a [u8]> {
        self.sent.get(name).or_else(|| self.present.get(name))
    }

    pub fn get_filled(self, name: &str) -> Option<&'a [u8]> {
        self.get(name).filter(|value| !value.is_empty())
    }

    pub fn is_on(self, name: &str) -> bool {
        self.get(name).is_some_and(is_true)
    }

    /// Whether the stock tool will write a database, as it does when no format is named.
    pub fn writes_rocpd(self) -> bool {
        let formats = || pieces(self.get("ROCPROF_OUTPUT_FORMAT").unwrap_or_default(), b" \t,;:");
        formats().next().is_none() || formats().any(|format| is_one_of(format, "rocpd"))
    }

    /// The target's own ROCm variables that are not replaced.
    pub fn kept(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let is_kept = move |name: &[u8]| name.starts_with(b"ROCPROF") && self.sent.value_of(name).is_none();
        self.present.iter().filter(move |(name, _)| is_kept(name))
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.sent.iter().chain(self.kept())
    }
}
