//! What the command needs from the operating system: signals, standard streams, time and other programs.

pub mod exec;
pub mod io;
mod outbox;
pub mod room;
pub mod signals;
pub mod stream;
pub mod time;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// More descriptors let more calls run at once.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
