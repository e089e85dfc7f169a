//! What every part of a hook's callback needs.

#![allow(unsafe_code)]

use core::sync::atomic::Ordering::Relaxed;

use rocinject_abi::ring::mix;
use rocinject_abi::ring::v2::Field;

use crate::header;
use crate::recording::Recording;
use crate::sources::hook::{ALL, HOOKS, Hip, Hook, Site};
use crate::streams::Stream;
use crate::threads::Thread;

pub const WORK: u32 = 2;
pub const CALLS: u32 = 3;

/// The operations of [`WORK`].
pub const KERNEL: u32 = 0;
pub const COPY: u32 = 1;

pub const NULL_STREAM: u64 = 0;
pub const LEGACY_STREAM: u64 = 1;
pub const THREAD_STREAM: u64 = 2;

/// It exists only inside a call from this copy of HIP, which is therefore loaded.
pub struct Context<'a> {
    pub recording: Recording,
    pub index: u8,
    pub hook: &'a Hook,
    pub site: &'a Site,
    pub library: &'a Hip,
}

impl Context<'static> {
    /// For the entry or the exit of a call that hook number `index` has traced.
    pub fn resume(index: u8) -> Option<Self> {
        let hook = &ALL[usize::from(index) % HOOKS];
        let site = hook.site.get()?;
        Some(Self { recording: Recording::current()?, index, hook, site, library: site.hip.as_ref()? })
    }
}

impl Context<'_> {
    pub fn other_tool_wants(&self, operation: u32) -> bool {
        // SAFETY: HIP may ask this at any time.
        unsafe { self.site.pass_on(WORK, operation, 0) == 0 }
    }

    /// Runs `work`, whose HIP calls neither we nor another tool will record.
    ///
    /// Before 7.0 each call replaces the thread's last error. So this belongs at the entry of a call of the job's,
    /// which replaces it anyway.
    pub fn unrecorded<R>(&self, thread: &Thread, work: impl FnOnce(&Hip) -> R) -> R {
        thread.is_ours.set(true);
        let result = work(self.library);
        thread.is_ours.set(false);
        result
    }

    /// HIP's exact version. Asking starts the runtime, so it waits until the job itself launches something.
    pub fn version(&self, thread: &Thread) -> u32 {
        if self.hook.version.load(Relaxed) == 0 {
            let mut version = self.library.release.version();
            // SAFETY: the function only fills in the number.
            self.unrecorded(thread, |hip| unsafe { hip.get_version(&mut version) });
            self.hook.version.store(version, Relaxed);
            header::set(Field::HipVersion, header::get(Field::HipVersion).max(version.into()));
        }
        self.hook.version.load(Relaxed)
    }

    /// The default streams are each device's own, and one of them each thread's too.
    pub fn stream(&self, thread: &Thread, handle: u64) -> Stream {
        let key = if handle > THREAD_STREAM {
            handle
        } else {
            // SAFETY: for the null stream, this gives the thread's current device.
            let device = unsafe { self.library.device_of(NULL_STREAM) }.unwrap_or(0);
            let owner = if handle == THREAD_STREAM { thread.id() } else { 0 };
            mix(u64::from(self.index) << 32 | u64::from(owner), device as u64) | 1
        };
        Stream::of(self.recording, key)
    }
}
