//! Ending a capture by the stock tool before its records fill a disk, or outgrow what the job can write out.

use core::ffi::CStr;

use rocinject_runtime::sys::time::MILLISECOND;
use rocinject_runtime::sys::{EFBIG, ENOSPC, file};

use crate::spill::Spill;

pub const INTERVAL: u64 = 250 * MILLISECOND;
/// How many intervals of growth there must still be room for.
const LOOK_AHEAD: u64 = 4;

pub struct Watchdog {
    /// The most that may be spilled, or 0.
    limit: u64,
    spilled: u64,
}

impl Watchdog {
    pub fn new(limit: u64) -> Self {
        Self { limit, spilled: 0 }
    }

    /// The errno that says why the capture should end now. Half of the free space is always left to the job.
    pub fn check(&mut self, spill: &CStr, output: &CStr) -> Option<u16> {
        let before = core::mem::replace(&mut self.spilled, Spill(spill).bytes());
        let expected = self.spilled.saturating_add(self.spilled.saturating_sub(before).saturating_mul(LOOK_AHEAD));
        let is_short = |directory, needed: u64| file::free_space(directory).is_ok_and(|free| free < needed);
        // The files take up to twice the room of the spilled records.
        if expected > 0 && (is_short(spill, expected) || is_short(output, expected.saturating_mul(4))) {
            Some(ENOSPC)
        } else {
            (self.limit != 0 && expected > self.limit).then_some(EFBIG)
        }
    }
}
