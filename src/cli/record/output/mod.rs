//! Where a trace goes: a new file, a device or pipe, or standard output.

mod file;
mod kineto;
mod trace_file;

pub use self::file::Output;
pub use self::kineto::KinetoDirectory;
pub use self::trace_file::TraceFile;
