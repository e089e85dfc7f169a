//! System calls: what rustix lacks, and small conveniences over what it has.

pub mod clock;
pub mod exec;
pub mod file;
pub mod lock;
pub mod pidfd;
pub mod privilege;
pub mod ptrace;
pub mod quota;
pub mod signal;
pub mod stdio;
pub mod syscall;
pub mod vm;

/// The size of a page on x86_64.
pub const PAGE: u64 = 4096;
