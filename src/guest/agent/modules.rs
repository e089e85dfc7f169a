//! Telling the profiler's code from the job's.

use alloc::vec::Vec;
use core::ffi::CStr;

use rocinject_runtime::module::{self, file_name};

/// Whether `address` is in one of ROCm's profiling libraries, in one of the colon-separated
/// `tools`, or in a library that one of those needs, other than libc.
pub fn is_profiler(address: usize, tools: &CStr) -> bool {
    let mut names: Vec<_> = tools.to_bytes().split(|&byte| byte == b':').map(|path| file_name(path).to_vec()).collect();
    let verdict = module::find_map(|module| {
        let name = file_name(module.path().to_bytes());
        let is_named = name.starts_with(b"librocprof") || names.iter().any(|known| known == name);
        let is_profiler = is_named && !name.is_empty() && !name.starts_with(b"libc.") && !name.starts_with(b"ld-");
        if is_profiler && let Some(dynamic) = module.dynamic() {
            names.extend(dynamic.needed().map(|needed| file_name(needed).to_vec()));
        }
        module.holds(address).then_some(is_profiler)
    });
    verdict.unwrap_or(false)
}
