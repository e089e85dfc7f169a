//! `rocattach_status_t`, with AMD's numbers, names and strings.

use core::ffi::CStr;

use rocinject_core::error::Cause;

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    Error = 1,
    InvalidArgument = 2,
    NotSupported = 3,
    PtraceError = 4,
    NotPermitted = 5,
    ProcessNotFound = 6,
}

/// The name and the string of a status, by its number.
pub fn describe(status: i32) -> Option<[&'static CStr; 2]> {
    Some(match status {
        0 => [c"ROCATTACH_STATUS_SUCCESS", c"Success"],
        1 => [c"ROCATTACH_STATUS_ERROR", c"General error"],
        2 => [c"ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT", c"Invalid function argument"],
        3 => [c"ROCATTACH_STATUS_ERROR_NOT_SUPPORTED", c"Attachment not supported on this platform"],
        4 => [c"ROCATTACH_STATUS_ERROR_PTRACE_ERROR", c"General ptrace error"],
        5 => [
            c"ROCATTACH_STATUS_ERROR_PTRACE_OPERATION_NOT_PERMITTED",
            c"ptrace returned EPERM, operation not permitted",
        ],
        6 => [c"ROCATTACH_STATUS_ERROR_PTRACE_PROCESS_NOT_FOUND", c"ptrace returned ESRCH, no such process"],
        _ => return None,
    })
}

impl From<Cause> for Status {
    fn from(cause: Cause) -> Self {
        use Cause::*;
        match cause {
            NotAProcess | OwnProcess | AlreadyAttached | NotAttached | ToolMissing | ToolNotVisible
            | ToolUnreadable | ToolInvalid | BadSetting | BadOutput | BadSpill => Self::InvalidArgument,
            Not64Bit | ShadowStack => Self::NotSupported,
            System => Self::PtraceError,
            NoSuchProcess | PidNamespace | Zombie | TargetExited | TargetExeced | TargetCrashed => {
                Self::ProcessNotFound
            }
            AlreadyTraced => Self::NotPermitted,
            _ if cause.is_denial() => Self::NotPermitted,
            _ => Self::Error,
        }
    }
}
