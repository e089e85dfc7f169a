//! Telling a ROCm process from the rest with as few rights as possible.

use super::{HELPER_THREAD, REGISTER_LIBRARY};
use crate::process::Process;
use crate::process::maps::Mapping;
use crate::process::path::unescape;
use crate::symbols::is_library;
use crate::sys::pages::Bytes;
use crate::text::split_last;

/// Works under Yama, which closes memory but not `maps`. Where `maps` is closed too, only the
/// helper thread's name gives a process away.
pub fn is_rocm(process: &Process) -> bool {
    !process.stat.is_kernel_thread
        && process.any_mapping(&mut is_register).unwrap_or_else(|_| {
            process.stat.threads > 1
                && process.any_thread(&mut |tid| process.thread_is_named(tid, HELPER_THREAD)).is_some()
        })
}

/// The directory of its register library.
pub fn location(process: &Process) -> Option<Bytes> {
    let mut directory = None;
    let _ = process.any_mapping(&mut |mapping| {
        directory = is_register(mapping).then(|| unescape(split_last(mapping.path, b'/').0)).flatten();
        directory.is_some()
    });
    directory
}

fn is_register(mapping: &Mapping) -> bool {
    mapping.is_executable && is_library(mapping.path, REGISTER_LIBRARY)
}
