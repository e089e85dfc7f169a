//! The exported functions.

#![allow(unsafe_code)]

use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;
use core::ptr;

use rocinject_core::rocm::INTERFACE_VERSION;
use rustix::process::Pid;

use crate::calls;
use crate::status::{Status, describe};
use crate::table::Group;

/// A pointer through which to return a value, or null.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

#[unsafe(no_mangle)]
extern "C" fn rocattach_attach(pid: c_int) -> Status {
    calls::attach(pid, |_| Group::Single)
}

#[unsafe(no_mangle)]
extern "C" fn rocattach_attach_tree(pid: c_int) -> Status {
    calls::attach(pid, Group::Tree)
}

#[unsafe(no_mangle)]
extern "C" fn rocattach_detach(pid: c_int) -> Status {
    calls::detach(pid, pid == 0, &|attached, _| pid == 0 || attached.as_raw_pid() == pid)
}

#[unsafe(no_mangle)]
extern "C" fn rocattach_detach_tree(pid: c_int) -> Status {
    let tree = Pid::from_raw(pid.max(0)).map(Group::Tree);
    calls::detach(pid, false, &|_, group| Some(group) == tree)
}

#[unsafe(no_mangle)]
extern "C" fn rocattach_get_version(major: Out<u32>, minor: Out<u32>, patch: Out<u32>) -> Status {
    for (out, number) in [major, minor, patch].into_iter().zip(INTERFACE_VERSION) {
        if let Some(out) = out {
            out.write(number);
        }
    }
    Status::Success
}

#[unsafe(no_mangle)]
extern "C" fn rocattach_get_version_triplet(triplet: Out<[u32; 3]>) -> Status {
    triplet.map(|out| out.write(INTERFACE_VERSION)).map_or(Status::InvalidArgument, |_| Status::Success)
}

#[unsafe(no_mangle)]
extern "C" fn rocattach_get_status_name(status: c_int) -> *const c_char {
    describe(status).map_or(ptr::null(), |[name, _]| name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn rocattach_get_status_string(status: c_int) -> *const c_char {
    describe(status).map_or(ptr::null(), |[_, string]| string.as_ptr())
}

/// ROCm 7.1 and 7.2, whose results are `rocprofiler_status_t` numbers.
#[unsafe(no_mangle)]
extern "C" fn attach(pid: u32) -> c_int {
    const INVALID_ARGUMENT: c_int = 19;
    match calls::attach(pid as i32, |_| Group::Legacy) {
        Status::Success => 0,
        Status::InvalidArgument | Status::NotPermitted | Status::ProcessNotFound => INVALID_ARGUMENT,
        Status::Error | Status::NotSupported | Status::PtraceError => 1,
    }
}

/// Some callers pass the PID and some pass nothing, so the argument register means nothing.
#[unsafe(no_mangle)]
extern "C" fn detach() -> c_int {
    (calls::detach(0, true, &|_, group| group == Group::Legacy) != Status::Success).into()
}
