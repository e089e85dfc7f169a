//! Giving the job back the signal handlers that a tool replaces.

use core::ffi::CStr;

use crate::modules;
use crate::sys::Disposition;

pub struct Dispositions([Disposition; 64]);

impl Dispositions {
    pub fn save() -> Self {
        Self(core::array::from_fn(|index| Disposition::of(index + 1)))
    }

    /// The job may have made changes of its own meanwhile, so only handlers in the profiler's code go.
    pub fn restore(&self, tools: &CStr) {
        for (signal, saved) in (1..).zip(&self.0) {
            let present = Disposition::of(signal);
            if present != *saved && modules::is_profiler(present.handler, tools) && Disposition::of(signal) == present {
                saved.apply_to(signal);
            }
        }
    }
}
