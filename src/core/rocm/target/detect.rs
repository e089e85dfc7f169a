//! Detecting a ROCm process, even one whose memory we may not read.

use rustix::fs::CWD;
use rustix::process::Pid;

use crate::buffer::pages::Bytes;
use crate::buffer::text::split_last;
use crate::error;
use crate::error::{Cause, Error};
use crate::process::maps::Mapping;
use crate::process::path::unescape;
use crate::process::status::Status;
use crate::process::{Process, tree};
use crate::rocm::{HELPER_THREAD, HIP_LIBRARY, HSA_LIBRARY, REGISTER_LIBRARY};
use crate::symbols::{LinkMap, is_library};
use crate::sys::file::Metadata;

/// The inode number of the first PID namespace, which the kernel fixes.
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

/// Works under Yama, which closes memory but not `maps`. Where `maps` is closed too, only the
/// helper thread's name gives a process away.
pub fn is_rocm(process: &Process) -> bool {
    !process.stat.is_kernel_thread
        && process.any_mapping(&mut is_rocm_mapping).unwrap_or_else(|_| {
            process.stat.threads > 1
                && process.any_thread(&mut |tid| process.thread_is_named(tid, HELPER_THREAD)).is_some()
        })
}

/// The same by its loader's list, which is quick however large it is. False if that cannot be read.
pub fn has_loaded_rocm(process: &Process) -> bool {
    let libraries = process.auxv().and_then(|auxv| LinkMap::read(process.memory(), auxv.executable).ok());
    libraries.is_some_and(|libraries| libraries.modules().any(|module| is_rocm_library(module.path())))
}

/// Whether it has a GPU runtime of its own. The driver keeps its mappings out of a child.
pub fn holds_gpu(process: &Process) -> bool {
    process.any_mapping(&mut |mapping| mapping.path == b"/dev/kfd") == Ok(true)
}

/// The directory of its register library, or else of its HIP or its HSA.
pub fn location(process: &Process) -> Option<Bytes> {
    let mut directory = None;
    let _ = process.any_mapping(&mut |mapping| {
        let is_register = mapping.is_executable && is_library(mapping.path, REGISTER_LIBRARY);
        if is_register || (directory.is_none() && mapping.is_executable && is_rocm_library(mapping.path)) {
            directory = unescape(split_last(mapping.path, b'/').0);
        }
        is_register
    });
    directory
}

fn is_rocm_mapping(mapping: &Mapping) -> bool {
    mapping.path == b"/dev/kfd" || (mapping.is_executable && is_rocm_library(mapping.path))
}

/// A copy of HIP under another name still links HSA.
fn is_rocm_library(path: &[u8]) -> bool {
    [REGISTER_LIBRARY, HIP_LIBRARY, HSA_LIBRARY].iter().any(|stem| is_library(path, stem))
}

/// A PID that the user gave may be from another namespace. This adds to `error` what it could have meant.
pub fn explain_number(pid: Pid, mut error: Error) -> Error {
    let is_absent = error.cause() == Cause::NoSuchProcess;
    if !is_absent && error.cause() != Cause::NotRocm {
        return error;
    }
    if let Some(outer) = by_inner_pid(pid) {
        if is_absent {
            error = error!(PidNamespace, "there is no such process here");
        }
        error.add(format_args!(", but PID {outer} has that number in its own PID namespace"));
    } else if is_absent && Metadata::at(CWD, b"/proc/self/ns/pid").is_ok_and(|ours| ours.id[1] != INITIAL_PID_NAMESPACE)
    {
        error = error!(
            NoSuchProcess,
            "there is no such process in this container, where a PID from the host means nothing"
        );
    }
    error
}

/// A ROCm process that calls itself `pid` in a namespace below ours.
fn by_inner_pid(pid: Pid) -> Option<Pid> {
    let has_number = |status: &Status| status.is_nested && i64::from(status.inner_id) == i64::from(pid.as_raw_pid());
    let mut found = None;
    // If /proc cannot be listed, there is no hint to give.
    let _ = tree::for_each_process(&mut |process| {
        if found.is_none() && process.status().is_ok_and(|status| has_number(&status)) && is_rocm(process) {
            found = Some(process.pid);
        }
        Ok(())
    });
    found
}
