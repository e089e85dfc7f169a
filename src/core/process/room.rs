//! How much more memory, and how many more threads, a process can take before it meets a limit.

use core::fmt;

use rustix::fd::AsFd;
use rustix::fs::CWD;

use super::cgroup::{Groups, Level};
use super::status::Fields;
use super::{Process, tree};
use crate::buffer::pages::{Bytes, PageVec};
use crate::buffer::text::{decimal, look_up, split_once, words};
use crate::sys::file::{self, Metadata};

/// cgroup v1 writes "no limit" as a number above this.
const UNLIMITED: u64 = 1 << 62;
/// The files that hold a limit on memory, each with the file that holds the usage. Past `memory.high` a job crawls.
const V2_FILES: [[&str; 2]; 2] = [["memory.max", "memory.current"], ["memory.high", "memory.current"]];
const V1_FILES: [[&str; 2]; 2] = [
    ["memory.limit_in_bytes", "memory.usage_in_bytes"],
    ["memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes"],
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    /// A memory cgroup, by the device and inode of its directory.
    MemoryCgroup([u64; 2]),
    MachineMemory,
    AddressSpace,
    Data,
    FileSize,
    PidsCgroup([u64; 2]),
    UserThreads(u32),
}

impl Limit {
    /// Whether other processes can draw on the same room.
    pub fn is_shared(self) -> bool {
        !matches!(self, Self::AddressSpace | Self::Data | Self::FileSize)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::MemoryCgroup(_) => "its memory cgroup",
            Self::MachineMemory => "the machine's memory",
            Self::AddressSpace => "its limit on address space (ulimit -v)",
            Self::Data => "its limit on data (ulimit -d)",
            Self::FileSize => "its limit on a file's size (ulimit -f)",
            Self::PidsCgroup(_) => "its cgroup's pids.max",
            Self::UserThreads(_) => "its user's limit on processes (ulimit -u)",
        })
    }
}

/// What is left under one limit, in bytes or in threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Room {
    pub limit: Limit,
    pub left: u64,
}

/// The limits of one kind that can be seen from here, each once.
#[derive(Default)]
pub struct Rooms(PageVec<Room>);

impl Rooms {
    /// For pages that are written to. Clean page cache counts as free, since the kernel drops it first.
    pub fn resident(groups: &Groups) -> Self {
        let mut rooms = Self::default();
        groups.each_level("memory", &mut |level| {
            // The root of all has that file, and can have no limit.
            if level.is_v1 && level.is_top && Metadata::at(level.directory.as_fd(), b"release_agent").is_ok() {
                return;
            }
            if let Some(left) = memory_left(&|name| read(level, name), level.is_v1, level.is_top) {
                rooms.add(identity(level).map(Limit::MemoryCgroup), Some(left));
            }
        });
        let machine = file::read_at(CWD, b"/proc/meminfo").unwrap_or_default();
        rooms.add(Some(Limit::MachineMemory), kibibytes(&machine, "MemAvailable:"));
        rooms
    }

    /// For mappings, whether or not their pages are used.
    pub fn mapped(process: &Process) -> Self {
        let limits = process.file("limits").unwrap_or_default();
        let used = |field| kibibytes(&process.file("status").ok()?, field);
        let left = |limit, usage| Some(soft_limit(&limits, limit)?.saturating_sub(used(usage)?));
        let mut rooms = Self::default();
        rooms.add(Some(Limit::AddressSpace), left("Max address space", "VmSize:"));
        rooms.add(Some(Limit::Data), left("Max data size", "VmData:"));
        rooms
    }

    /// `uid` is the process's real one.
    pub fn threads(process: &Process, uid: u32, groups: &Groups) -> Self {
        let mut rooms = Self::default();
        groups.each_level("pids", &mut |level| {
            let number = |name| first_number(&read(level, name)?);
            if let Some(max) = number("pids.max") {
                let left = number("pids.current").map(|used| max.saturating_sub(used));
                rooms.add(identity(level).map(Limit::PidsCgroup), left);
            }
        });
        // The kernel does not hold root to this limit.
        if uid != 0 {
            let limit = soft_limit(&process.file("limits").unwrap_or_default(), "Max processes");
            rooms.add(Some(Limit::UserThreads(uid)), limit.map(|limit| user_threads_left(uid, limit)));
        }
        rooms
    }

    pub fn iter(&self) -> impl Iterator<Item = Room> {
        self.0.iter().copied()
    }

    pub fn tightest(&self) -> Option<Room> {
        self.iter().min_by_key(|room| room.left)
    }

    fn add(&mut self, limit: Option<Limit>, left: Option<u64>) {
        if let Some((limit, left)) = limit.zip(left)
            && self.iter().all(|room| room.limit != limit)
        {
            // With no page for this list, our own next step fails too.
            let _ = self.0.push(Room { limit, left });
        }
    }
}

/// The largest file that the process may write. The kernel sends it SIGXFSZ for a larger one.
pub fn file_size_limit(process: &Process) -> Option<u64> {
    soft_limit(&process.file("limits").ok()?, "Max file size")
}

fn read(level: &Level, name: &str) -> Option<Bytes> {
    file::read_at(level.directory.as_fd(), name.as_bytes()).ok()
}

fn identity(level: &Level) -> Option<[u64; 2]> {
    Metadata::of(&level.directory).ok().map(|metadata| metadata.id)
}

/// `None` for the words that stand for no limit.
fn first_number(text: &[u8]) -> Option<u64> {
    decimal(words(text).next()?).filter(|&number| number < UNLIMITED)
}

fn soft_limit(limits: &[u8], name: &str) -> Option<u64> {
    first_number(look_up(limits, name.as_bytes())?)
}

fn kibibytes(text: &[u8], field: &str) -> Option<u64> {
    decimal(Fields::of(text)?.get(field).next()?)?.checked_mul(1024)
}

/// What one cgroup has left, given its files. `None` if it has no limit. One that `is_top` may have hidden ancestors.
fn memory_left(read: &dyn Fn(&str) -> Option<Bytes>, is_v1: bool, is_top: bool) -> Option<u64> {
    let number = |name| first_number(&read(name)?);
    let limits = if is_v1 { V1_FILES } else { V2_FILES }.map(|[limit, usage]| (number(limit), usage));
    // The kernel takes long to add up the statistics.
    if !(is_v1 && is_top) && limits.iter().all(|(limit, _)| limit.is_none()) {
        return None;
    }
    let stat = read("memory.stat").unwrap_or_default();
    // In v1, only the `total_` counters include the groups below.
    let sum = |v1: [&str; 2], v2: [&str; 2]| {
        let counter = |name: &str| first_number(look_up(&stat, name.as_bytes())?);
        v1.into_iter().zip(v2).filter_map(|(v1, v2)| counter(v1).or_else(|| counter(v2))).sum::<u64>()
    };
    let cache = sum(["total_active_file", "total_inactive_file"], ["active_file", "inactive_file"]);
    let clean = cache.saturating_sub(sum(["total_dirty", "total_writeback"], ["file_dirty", "file_writeback"]));
    // v1 also shows the lowest limit of the ancestors, which a container cannot see itself.
    let inherited = look_up(&stat, b"hierarchical_memory_limit").and_then(first_number);
    let left = |(limit, usage): (Option<u64>, _)| Some(limit?.saturating_sub(number(usage)?.saturating_sub(clean)));
    limits.into_iter().chain([(inherited, "memory.usage_in_bytes")]).filter_map(left).min()
}

/// A lower bound. The user's threads are counted only if all the machine's together come near the limit.
fn user_threads_left(uid: u32, limit: u64) -> u64 {
    let load = file::read_at(CWD, b"/proc/loadavg").unwrap_or_default();
    let everybody = words(&load).nth(3).and_then(|tasks| decimal(split_once(tasks, b'/')?.1));
    if let Some(everybody) = everybody.filter(|&everybody| everybody < limit / 2) {
        return limit - everybody;
    }
    let mut used = 0;
    // If /proc cannot be listed, the kernel still refuses a thread too many.
    let _ = tree::for_each_process(&mut |process| {
        used += if process.status().is_ok_and(|status| status.uid.real == uid) { process.stat.threads } else { 0 };
        Ok(())
    });
    limit.saturating_sub(used)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn left(files: &[(&str, &str)]) -> Option<u64> {
        memory_left(
            &|name| Bytes::concat(&[files.iter().find(|file| file.0 == name)?.1.as_bytes()]).ok(),
            files[0].0.ends_with("in_bytes"),
            true,
        )
    }

    #[test]
    fn a_cgroup_has_its_lowest_limit_less_what_cannot_be_dropped() {
        let v2 = [("memory.current", "900\n"), ("memory.stat", "shmem 500\nactive_file 70\nfile_dirty 20\n")];
        assert_eq!(left(&[&v2[..], &[("memory.max", "max\n")]].concat()), None);
        assert_eq!(left(&[&v2[..], &[("memory.max", "1000\n")]].concat()), Some(150));
        assert_eq!(left(&[&v2[..], &[("memory.max", "1000\n"), ("memory.high", "800\n")]].concat()), Some(0));

        let v1 = [("memory.limit_in_bytes", "9223372036854771712\n"), ("memory.usage_in_bytes", "900\n")];
        assert_eq!(left(&v1), None);
        let stat = "inactive_file 1\nhierarchical_memory_limit 1000\ntotal_inactive_file 300\n";
        assert_eq!(left(&[&v1[..], &[("memory.stat", stat)]].concat()), Some(400));
    }

    #[test]
    fn the_soft_limit_counts() {
        let limits = b"Max data size             unlimited  unlimited  bytes\nMax address space  4096  8192  bytes\n";
        assert_eq!([soft_limit(limits, "Max data size"), soft_limit(limits, "Max address space")], [None, Some(4096)]);
    }
}
