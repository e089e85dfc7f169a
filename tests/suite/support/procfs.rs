//! A process as `/proc` shows it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::wait_until;

/// What an attach must leave as it was. Compare two with `assert_eq!`, whole or by field.
#[derive(Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub maps: Vec<String>,
    pub fds: BTreeMap<u32, PathBuf>,
    pub threads: Vec<Thread>,
    pub ignored_signals: u64,
    pub caught_signals: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Thread {
    pub tid: u32,
    pub name: String,
    pub blocked_signals: u64,
    pub tracer: u32,
}

impl Thread {
    /// glibc blocks even its own signals in a new thread, which sets its real mask when it first gets a CPU.
    fn is_starting(&self) -> bool {
        let unblockable = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);
        self.blocked_signals == !unblockable && state(self.tid) == 'R'
    }
}

impl Snapshot {
    pub fn of(pid: u32) -> Self {
        wait_until("every new thread has run", || !threads(pid).iter().any(Thread::is_starting));
        let maps = fs::read(format!("/proc/{pid}/maps")).unwrap();
        let link = |fd| Some((fd, fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok()?));
        let mask = |name| parse_mask(&status_field(pid, name).unwrap());
        Self {
            maps: String::from_utf8_lossy(&maps).lines().map(String::from).collect(),
            fds: numbered_entries(pid, "fd").filter_map(link).collect(),
            threads: threads(pid),
            ignored_signals: mask("SigIgn"),
            caught_signals: mask("SigCgt"),
        }
    }
}

/// The threads of a process, oldest first.
pub fn threads(pid: u32) -> Vec<Thread> {
    let thread = |tid| {
        Some(Thread {
            tid,
            name: status_field(tid, "Name")?,
            blocked_signals: parse_mask(&status_field(tid, "SigBlk")?),
            tracer: status_field(tid, "TracerPid")?.parse().unwrap(),
        })
    };
    numbered_entries(pid, "task").filter_map(thread).collect()
}

/// A field of the `status` file of a process or thread, such as `State`; `None` once it is gone.
pub fn status_field(id: u32, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{id}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

/// The letter for the state of a process or thread; `X` once it is gone.
pub fn state(tid: u32) -> char {
    status_field(tid, "State").and_then(|state| state.chars().next()).unwrap_or('X')
}

fn numbered_entries(pid: u32, directory: &str) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/{directory}")).unwrap();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn parse_mask(hex: &str) -> u64 {
    u64::from_str_radix(hex, 16).unwrap()
}
