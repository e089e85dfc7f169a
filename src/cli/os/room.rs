//! How large a trace may grow. The job may need the same disk for its next checkpoint.

use std::cell::{Cell, RefCell};

use linux_raw_sys::general::TMPFS_MAGIC;
use rocinject_core::process::Process;
use rocinject_core::process::cgroup::Groups;
use rocinject_core::process::room::Rooms;
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::file::Metadata;
use rocinject_core::sys::quota;
use rustix::fd::OwnedFd;
use rustix::fs::{fstatfs, fstatvfs};
use rustix::process::{Resource, getpid, getrlimit};

/// A trace takes at most one part in so many of the space that would be free without it.
pub const SHARE: u64 = 4;
/// The same for the copies that `--collect` makes.
pub const COPIES_SHARE: u64 = 2;
/// For the trace's end.
const RESERVE: u64 = 1 << 10;
/// Asking a network file system how full it is takes a round trip, so it is not done for every write.
const MEASURE_EVERY: Time = Time::from_millis(250);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Disk,
    Quota,
    Memory,
    FileSize,
}

impl Bound {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Disk => "to leave room on its disk",
            Self::Quota => "to leave room in the disk quota",
            Self::Memory => "to leave memory free, since its file system is in memory",
            Self::FileSize => "at the limit on a file's size (ulimit -f)",
        }
    }
}

pub struct Room {
    /// The size that we may write in all, and what sets it.
    most: u64,
    pub bound: Bound,
    share: u64,
    under_size_limit: u64,
    next_time: Time,
    next_size: u64,
}

impl Room {
    /// `None` for what is not a regular file.
    pub fn of(file: &OwnedFd) -> Option<Self> {
        let size = Metadata::of(file).ok().filter(Metadata::is_file)?.size;
        let under_size_limit = getrlimit(Resource::Fsize).current.map_or(u64::MAX, |limit| limit.saturating_sub(size));
        Some(Self { under_size_limit, ..Self::new(SHARE) })
    }

    fn new(share: u64) -> Self {
        Self { most: 0, bound: Bound::Disk, share, under_size_limit: u64::MAX, next_time: Time::ZERO, next_size: 0 }
    }

    /// How many bytes may follow the `written` ones.
    pub fn left(&mut self, file: &OwnedFd, written: u64) -> u64 {
        let now = clock::monotonic();
        if now >= self.next_time || written >= self.next_size {
            (self.bound, self.most) = tightest(free(file), self.share, written, self.under_size_limit);
            self.next_time = now + MEASURE_EVERY;
            self.next_size = written.saturating_add(self.most / 8);
        }
        self.most.saturating_sub(written + RESERVE)
    }
}

/// The room of several files that are written in turn.
pub struct SharedRoom {
    room: RefCell<Room>,
    taken: Cell<u64>,
}

impl SharedRoom {
    pub fn new(share: u64) -> Self {
        Self { room: Room::new(share).into(), taken: Cell::new(0) }
    }

    /// Takes room for `size` more bytes of `file`, if there is that much.
    pub fn take(&self, file: &OwnedFd, size: u64) -> bool {
        let fits = size <= self.room.borrow_mut().left(file, self.taken.get());
        if fits {
            self.taken.update(|taken| taken + size);
        }
        fits
    }

    /// For a file that has been deleted.
    pub fn give_back(&self, size: u64) {
        self.taken.update(|taken| taken - size);
    }

    pub fn bound(&self) -> Bound {
        self.room.borrow().bound
    }
}

/// What is free where `file` is, under each bound that applies there.
pub fn free(file: &OwnedFd) -> [(Bound, Option<u64>); 3] {
    [(Bound::Disk, disk(file)), (Bound::Quota, quota::left(file)), (Bound::Memory, memory(file))]
}

fn tightest(free: [(Bound, Option<u64>); 3], share: u64, written: u64, under_size_limit: u64) -> (Bound, u64) {
    let shares = free.into_iter().filter_map(|(bound, free)| Some((bound, free?.saturating_add(written) / share)));
    shares.fold((Bound::FileSize, under_size_limit), |least, next| if next.1 < least.1 { next } else { least })
}

/// Some file systems, such as ramfs and many of FUSE, report no size at all.
fn disk(file: &OwnedFd) -> Option<u64> {
    let disk = fstatvfs(file).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// A file in tmpfs is charged to our memory cgroup, which is the job's if we run in its container.
fn memory(file: &OwnedFd) -> Option<u64> {
    fstatfs(file).ok().filter(|disk| disk.f_type == i64::from(TMPFS_MAGIC))?;
    let ourselves = Process::open(getpid()).ok()?;
    Rooms::resident(&Groups::of(&ourselves)).tightest().map(|room| room.left)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_takes_a_quarter_of_the_tightest_room() {
        let free = |disk, quota, memory| [(Bound::Disk, disk), (Bound::Quota, quota), (Bound::Memory, memory)];
        let cases = [
            (free(Some(400), None, None), 0, u64::MAX, (Bound::Disk, 100)),
            (free(Some(340), None, None), 60, u64::MAX, (Bound::Disk, 100)),
            // Somebody else has filled the disk meanwhile.
            (free(Some(20), None, None), 60, u64::MAX, (Bound::Disk, 20)),
            (free(Some(400), Some(40), None), 0, u64::MAX, (Bound::Quota, 10)),
            (free(Some(400), None, Some(80)), 0, u64::MAX, (Bound::Memory, 20)),
            (free(Some(400), None, None), 0, 90, (Bound::FileSize, 90)),
        ];
        for (free, written, limit, expected) in cases {
            assert_eq!(tightest(free, SHARE, written, limit), expected);
        }
    }
}
