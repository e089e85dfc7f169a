//! Whether a cgroup freezer holds a process. Its state then still reads as an ordinary sleep.

use rustix::fs::CWD;

use super::Process;
use crate::buffer::pages::Bytes;
use crate::buffer::text::{contains, pieces, split_once};
use crate::sys::file;

pub fn is_frozen(process: &Process) -> bool {
    // A container cannot see another's cgroup, but it can see where in the kernel a thread waits.
    let waits_frozen =
        |place: &[u8]| contains(place, b"freezer") || contains(place, b"refrigerator") || place == b"get_signal";
    process.thread_file(process.view, "wchan").is_ok_and(|place| waits_frozen(&place))
        || process.file("cgroup").is_ok_and(|groups| pieces(&groups, b"\n").any(group_is_frozen))
}

/// `line` is `id:controllers:path`.
fn group_is_frozen(line: &[u8]) -> bool {
    let Some((controllers, path)) = split_once(line, b':').and_then(|(_, rest)| split_once(rest, b':')) else {
        return false;
    };
    let says = |mount: &[u8], file: &[u8], word: &[u8]| {
        let text = Bytes::concat(&[b"/sys/fs/cgroup", mount, path, file]).map(|path| file::read_at(CWD, &path));
        matches!(text, Ok(Ok(text)) if contains(&text, word))
    };
    if controllers.is_empty() {
        [&b""[..], b"/unified"].iter().any(|mount| says(mount, b"/cgroup.events", b"frozen 1"))
    } else {
        controllers == b"freezer" && says(b"/freezer", b"/freezer.state", b"FROZEN")
    }
}
