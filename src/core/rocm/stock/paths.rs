//! The places in which the agent tries the stock tool's writes, and which it clears afterwards.

use rustix::rand::{GetRandomFlags, getrandom};

use crate::buffer::pages::Bytes;
use crate::buffer::text::{contains, split_last};
use crate::error::Result;
use crate::process::environment::Environment;
use crate::process::path::{join, replace};
use crate::rocm::settings::output::{self, PATH, TEMPORARY, has_keys};
use crate::rocm::settings::{Effective, is_one_of, is_true};
use crate::rocm::target::Context;
use crate::sys::{clock, file};

const OWN_SPILL: &str = ".rocinject-";

/// Paths in the target. One that is empty is not known.
#[derive(Default)]
pub struct CapturePaths {
    pub marker: Bytes,
    pub spill: Bytes,
    pub fallback_dir: Bytes,
    /// What even a small capture needs.
    pub files: u64,
    pub room: u64,
}

impl CapturePaths {
    /// Also gives the process a spill directory of its own: the tool names the files by PIDs alone,
    /// which two containers may share.
    pub fn choose(context: &Context, sent: &mut Environment) -> Result<Self> {
        let (present, token) = (&context.environment, token());
        let spill = match present.get(TEMPORARY) {
            // The tool keeps its first directory, whatever it is told later.
            Some(earlier)
                if context.was_attached() && split_last(earlier, b'/').1.starts_with(OWN_SPILL.as_bytes()) =>
            {
                Bytes::concat(&[earlier])?
            }
            _ if context.was_attached() => Bytes::new(),
            _ => {
                let above = Effective { sent, present }.get_filled(TEMPORARY).unwrap_or(b".");
                join(
                    &output::absolute(&context.root, above)?,
                    file::name(format_args!("{OWN_SPILL}{token:016x}")).as_bytes(),
                )?
            }
        };
        if !spill.is_empty() {
            sent.set(TEMPORARY, &spill)?;
        }
        let settings = Effective { sent, present };
        let fallback_dir = match output::scratch(&context.root, present) {
            Some(scratch) => join(scratch, file::name(format_args!("rocinject-{token:016x}")).as_bytes())?,
            None => Bytes::new(),
        };
        let kinds = settings.iter().filter(|(name, value)| name.ends_with(b"_TRACE") && is_true(value)).count();
        let formats = settings.get_filled("ROCPROF_OUTPUT_FORMAT");
        let is_database = formats.is_none_or(|formats| contains(formats, b"rocpd") || contains(formats, b"ROCPD"));
        Ok(Self {
            marker: marker(context, settings)?,
            spill: if has_keys(&spill) { Bytes::new() } else { spill },
            fallback_dir,
            files: 4 + kinds as u64,
            room: if is_database { 1 << 20 } else { 64 << 10 },
        })
    }

    /// Follows a change of the file name, in the same directory, for the process with this inner PID.
    pub fn rename(&mut self, name: &[u8], pid: u32) -> Result<()> {
        if !self.marker.is_empty() {
            self.marker = marker_in(split_last(&self.marker, b'/').0, &with_pid(name, pid)?)?;
        }
        Ok(())
    }
}

/// The name of the file that stands for the capture `name` until that is whole.
pub fn marker_name(name: &[u8]) -> [&[u8]; 3] {
    [b".", name, b".rocinject"]
}

fn marker(context: &Context, settings: Effective) -> Result<Bytes> {
    if settings.get(PATH).is_some_and(|path| path.is_empty() || is_one_of(path, "stdout stderr")) {
        return Ok(Bytes::new());
    }
    let prefix = output::with_hostname(&context.root, &output::prefix(&context.root, settings)?)?;
    let prefix = with_pid(&prefix, context.target.status.inner_pid)?;
    marker_in(output::known_directory(&prefix), &prefix)
}

fn marker_in(directory: &[u8], prefix: &[u8]) -> Result<Bytes> {
    let mut marker = Bytes::concat(&[directory, b"/"])?;
    marker.append(&marker_name(split_last(prefix, b'/').1))?;
    Ok(marker)
}

fn with_pid(path: &[u8], pid: u32) -> Result<Bytes> {
    replace(path, b"%pid%", file::name(format_args!("{pid}")).as_bytes())
}

/// A number that no other process will come up with.
pub fn token() -> u64 {
    let mut random = clock::wall().0.to_ne_bytes();
    // The clock serves if this fails.
    let _ = getrandom(&mut random, GetRandomFlags::NONBLOCK);
    u64::from_ne_bytes(random)
}
