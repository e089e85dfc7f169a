//! Finding the directories of a process's cgroup and of its ancestors.
//!
//! A container sees only its own part of the tree, so both our mounts and the process's are searched.
//! The kernel prints every cgroup path relative to the reader's cgroup namespace, which makes them comparable.

use core::cell::OnceCell;

use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{CWD, OFlags};

use super::Process;
use super::path::replace;
use crate::buffer::pages::Bytes;
use crate::buffer::text::{contains, pieces, split_last, split_once, words};
use crate::sys::file;

/// The groups that a process is in, and the mounts through which they may be seen.
pub struct Groups<'p> {
    process: &'p Process,
    /// Its `cgroup` file.
    pub memberships: Bytes,
    /// The lines for cgroups of our `mountinfo`, and of the process's if that is another.
    mounts: OnceCell<[Bytes; 2]>,
}

/// One directory.
pub struct Level {
    pub directory: OwnedFd,
    pub is_v1: bool,
    /// Whether it is the top of a mount.
    pub is_top: bool,
}

impl<'p> Groups<'p> {
    pub fn of(process: &'p Process) -> Self {
        Self { process, memberships: process.file("cgroup").unwrap_or_default(), mounts: OnceCell::new() }
    }

    /// Passes `visit` each visible directory that may limit the use of `controller`, in cgroup v1 or v2.
    /// One that is visible through several mounts comes several times.
    pub fn each_level(&self, controller: &str, visit: &mut dyn FnMut(&Level)) {
        let Some(membership) = Membership::find(&self.memberships, controller) else { return };
        let theirs = self.process.dir();
        let mounts = self.mounts.get_or_init(|| {
            let is_apart = !self.process.shares(b"ns/mnt", b"/proc/self/ns/mnt");
            [mounts(CWD, b"/proc/self/mountinfo"), if is_apart { mounts(theirs, b"mountinfo") } else { Bytes::new() }]
        });
        for (lines, (dir, root)) in mounts.iter().zip([(CWD, &b""[..]), (theirs, b"root")]) {
            for (mount_point, below) in pieces(lines, b"\n").filter_map(|line| membership.place_in(line)) {
                let mut below = Some(&below[..]);
                while let Some(part) = below {
                    let path = Bytes::concat(&[root, &mount_point, part]).unwrap_or_default();
                    if let Ok(directory) = file::open(dir, &path, OFlags::PATH | OFlags::DIRECTORY) {
                        visit(&Level { directory, is_v1: membership.v1_controller.is_some(), is_top: part.is_empty() });
                    }
                    below = (!part.is_empty()).then(|| split_last(part, b'/').0);
                }
            }
        }
    }
}

/// A list that cannot be read to its end only hides some limits.
fn mounts(dir: BorrowedFd, path: &[u8]) -> Bytes {
    let mut lines = Bytes::new();
    let mut keep = |line: &[u8]| contains(line, b" - cgroup") && lines.append(&[line, b"\n"]).is_err();
    let _ = file::open(dir, path, OFlags::RDONLY).and_then(|file| file::any_record(file.as_fd(), b'\n', &mut keep));
    lines
}

/// The line of `/proc/<pid>/cgroup` for one controller.
struct Membership<'t> {
    /// `None` in cgroup v2, whose one tree has every controller.
    v1_controller: Option<&'t [u8]>,
    path: &'t [u8],
}

impl<'t> Membership<'t> {
    fn find(groups: &'t [u8], controller: &'t str) -> Option<Self> {
        let lines = || pieces(groups, b"\n").filter_map(|line| split_once(split_once(line, b':')?.1, b':'));
        let controller = controller.as_bytes();
        match lines().find(|(controllers, _)| pieces(controllers, b",").any(|name| name == controller)) {
            Some((_, path)) => Some(Self { v1_controller: Some(controller), path }),
            None => lines().find(|(names, _)| names.is_empty()).map(|(_, path)| Self { v1_controller: None, path }),
        }
    }

    /// If this line of `mountinfo` shows the group: the mount point, and the group's path below it.
    fn place_in(&self, line: &[u8]) -> Option<(Bytes, Bytes)> {
        let mut fields = words(line).skip(3);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        let mut rest = fields.skip_while(|field| *field != b"-").skip(1);
        let (kind, options) = (rest.next()?, rest.nth(1)?);
        let is_ours = match self.v1_controller {
            Some(controller) => kind == b"cgroup" && pieces(options, b",").any(|option| option == controller),
            None => kind == b"cgroup2",
        };
        if !is_ours {
            return None;
        }
        let root = unescape(root)?;
        let below = without_last_slash(self.path).strip_prefix(without_last_slash(&root))?;
        let is_inside = matches!(below, [] | [b'/', ..]) && pieces(below, b"/").all(|part| part != b"..");
        is_inside.then_some((unescape(mount_point)?, Bytes::concat(&[below]).ok()?))
    }
}

fn without_last_slash(path: &[u8]) -> &[u8] {
    path.strip_suffix(b"/").unwrap_or(path)
}

/// systemd puts backslashes in the names of its groups.
fn unescape(field: &[u8]) -> Option<Bytes> {
    replace(&replace(field, br"\040", b" ").ok()?, br"\134", br"\").ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(groups: &str, root: &str, kind_and_options: &str) -> Option<String> {
        let line = format!("40 36 0:36 {root} /mnt rw shared:9 - {kind_and_options}");
        let (mount_point, below) = Membership::find(groups.as_bytes(), "memory")?.place_in(line.as_bytes())?;
        Some(String::from_utf8([&mount_point[..], &below].concat()).unwrap())
    }

    #[test]
    fn a_group_is_found_below_the_mount_that_shows_it() {
        let (v1, v2) = ("cgroup cgroup rw,cpu,memory", "cgroup2 cgroup2 rw");
        let cases = [
            ("0::/job/step\n", "/", v2, Some("/mnt/job/step")),
            ("0::/\n", "/", v2, Some("/mnt")),
            ("4:cpu,memory:/docker/a\n0::/other\n", "/docker/a", v1, Some("/mnt")),
            ("4:cpu,memory:/docker/a\n0::/other\n", "/", v2, None),
            ("4:memory:/docker/ab\n", "/docker/a", v1, None),
            ("4:memory:/a\n", "/", "cgroup cgroup rw,pids", None),
            // A sidecar's own mount does not show its neighbour, but the neighbour's does.
            ("0::/../app\n", "/", v2, None),
            ("0::/../app\n", "/../app", v2, Some("/mnt")),
            ("0::/a\\x2db/c\n", "/a\\134x2db", v2, Some("/mnt/c")),
        ];
        for (groups, root, kind, expected) in cases {
            assert_eq!(place(groups, root, kind).as_deref(), expected, "{groups:?} in {root}");
        }
    }
}
