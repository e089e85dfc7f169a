//! The file system as a process sees it.
//!
//! Opening `/proc/<pid>/root/<path>` would resolve an absolute symbolic link in *our* root, and
//! `openat2` needs Linux 5.6. So paths are walked here one name at a time.

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{Access, FileType, OFlags, Stat, StatVfsMountFlags, fstat, fstatvfs};
use rustix::io::{self, Errno};

use super::Process;
use super::user::{User, path_of};
use crate::error::{Context, Result};
use crate::source::Address;
use crate::sys::file::{self, PATH_MAX};
use crate::sys::pages::Bytes;
use crate::text::{split_last, split_once};

pub type Path = heapless::Vec<u8, PATH_MAX>;

/// The kernel's own limit.
const MAX_LINKS: u32 = 40;

pub struct Root<'p> {
    process: &'p Process,
    top: OwnedFd,
    pub user: User<'p>,
}

/// The last thing that a walk reached.
pub struct Node {
    /// Opened with `O_PATH`.
    pub file: OwnedFd,
    pub stat: Stat,
    /// Its path with no links or dots in it; empty for the root.
    pub path: Path,
    /// Why the walk stopped here, if that is short of its goal.
    pub obstacle: Option<Obstacle>,
    /// The part of the path that was not followed.
    pub rest: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// The next name does not exist.
    Missing,
    /// This is not a directory, or the links go round in circles.
    NotDirectory,
    /// The process's user may not enter.
    Closed,
    /// We may not enter, though the process may.
    Hidden,
}

impl<'p> Root<'p> {
    pub fn of(process: &'p Process) -> Result<Self> {
        let top = file::open(process.dir(), b"root", OFlags::PATH | OFlags::DIRECTORY).to("open its root directory")?;
        Ok(Self { process, top, user: User::of(process)? })
    }

    /// Whether a path means the same to the process as to us.
    pub fn is_ours(&self) -> bool {
        self.process.shares(c"ns/mnt", c"/proc/self/ns/mnt") && self.process.shares(c"root", c"/")
    }

    /// `path` as an absolute path, taking a relative one from the process's working directory.
    pub fn absolute(&self, path: &[u8]) -> Result<Bytes> {
        if path.starts_with(b"/") {
            return Ok(Bytes::concat(&[path])?);
        }
        let directory = self.process.link(c"cwd").to("read its working directory")?;
        join(self.inside(&directory), path)
    }

    /// The path of the file that is mapped at `address`, with links resolved as they were then.
    pub fn path_at(&self, address: Address) -> Option<Bytes> {
        let mut path = None;
        let _ = self.process.any_mapping(&mut |mapping| {
            let found = mapping.range.contains(&address);
            if found {
                path = unescape(self.inside(mapping.path));
            }
            found
        });
        path
    }

    /// `/proc` shows the paths of a process in a chroot from outside it.
    fn inside<'a>(&self, path: &'a [u8]) -> &'a [u8] {
        let rest = self.process.link(c"root").ok().and_then(|root| path.strip_prefix(&*root));
        rest.filter(|rest| matches!(rest.first(), None | Some(b'/'))).unwrap_or(path)
    }

    /// Follows the absolute `path` as far as it goes.
    pub fn walk(&self, path: &[u8]) -> Result<Node> {
        self.try_walk(path).to("follow a path in its file system")
    }

    fn try_walk(&self, path: &[u8]) -> io::Result<Node> {
        let mut rest = joined(&[path])?;
        let mut node = self.top()?;
        let (mut at, mut links) = (0, 0);
        while let Some(tail) = rest.get(at..).filter(|tail| !tail.is_empty()) {
            let (name, after) = split_once(tail, b'/').unwrap_or((tail, b""));
            at += name.len() + 1;
            if matches!(name, b"" | b".") {
                continue;
            }
            let (file, stat) = match self.enter(&node, name) {
                Ok(_) if links > MAX_LINKS => return node.stopped(Obstacle::NotDirectory, tail),
                Ok(next) => next,
                Err(obstacle) => return node.stopped(obstacle?, tail),
            };
            // For `..` and links, the path is rewritten and walked again from the top.
            rest = if name == b".." {
                joined(&[split_last(&node.path, b'/').0, b"/", after])?
            } else if FileType::from_raw_mode(stat.st_mode) == FileType::Symlink {
                links += 1;
                let target = file::link(file.as_fd(), c"")?;
                let base: &[u8] = if target.starts_with(b"/") { b"" } else { &node.path };
                joined(&[base, b"/", &target, b"/", after])?
            } else {
                node =
                    Node { file, stat, path: joined(&[&node.path, b"/", name])?, obstacle: None, rest: Bytes::new() };
                continue;
            };
            (node, at) = (self.top()?, 0);
        }
        Ok(node)
    }

    fn top(&self) -> io::Result<Node> {
        let file = rustix::io::fcntl_dupfd_cloexec(&self.top, 0)?;
        Ok(Node { stat: fstat(&file)?, file, path: Path::new(), obstacle: None, rest: Bytes::new() })
    }

    fn enter(&self, directory: &Node, name: &[u8]) -> Result<(OwnedFd, Stat), io::Result<Obstacle>> {
        if directory.kind() != FileType::Directory {
            return Err(Ok(Obstacle::NotDirectory));
        }
        if !directory.allows(self, Access::EXEC_OK) {
            return Err(Ok(Obstacle::Closed));
        }
        let file = file::open(directory.file.as_fd(), name, OFlags::PATH | OFlags::NOFOLLOW);
        file.and_then(|file| fstat(&file).map(|stat| (file, stat))).map_err(|errno| match errno {
            Errno::NOENT => Ok(Obstacle::Missing),
            Errno::ACCESS => Ok(Obstacle::Hidden),
            errno => Err(errno),
        })
    }
}

impl Node {
    fn stopped(self, obstacle: Obstacle, rest: &[u8]) -> io::Result<Self> {
        Ok(Self { obstacle: Some(obstacle), rest: Bytes::concat(&[rest]).map_err(|_| Errno::NOMEM)?, ..self })
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    /// Whether the walk reached its goal, and that is a regular file.
    pub fn is_file(&self) -> bool {
        self.obstacle.is_none() && self.kind() == FileType::RegularFile
    }

    pub fn allows(&self, root: &Root, access: Access) -> bool {
        root.user.may(access, &self.file, &self.stat)
    }

    pub fn is_mounted(&self, flag: StatVfsMountFlags) -> bool {
        fstatvfs(&self.file).is_ok_and(|mount| mount.f_flag.contains(flag))
    }

    /// Opens a regular file for reading. Anything else could block, or act, when opened.
    pub fn open(&self) -> io::Result<OwnedFd> {
        if !self.is_file() {
            return Err(Errno::INVAL);
        }
        file::open(rustix::fs::CWD, path_of(&self.file).as_bytes(), OFlags::RDONLY)
    }
}

/// `path` below `directory`, without a needless `./`.
pub fn join(directory: &[u8], path: &[u8]) -> Result<Bytes> {
    let directory = directory.strip_suffix(b"/").unwrap_or(directory);
    Ok(match path.strip_prefix(b"./").unwrap_or(path) {
        b"" | b"." if !directory.is_empty() => Bytes::concat(&[directory]),
        path => Bytes::concat(&[directory, b"/", path]),
    }?)
}

fn joined(parts: &[&[u8]]) -> io::Result<Path> {
    let mut path = Path::new();
    parts.iter().try_for_each(|part| path.extend_from_slice(part)).map_err(|_| Errno::NAMETOOLONG)?;
    Ok(path)
}

/// Undoes the one escape in `/proc/<pid>/maps`.
fn unescape(mut path: &[u8]) -> Option<Bytes> {
    let mut plain = Bytes::new();
    while let Some(at) = path.windows(4).position(|window| window == br"\012") {
        plain.append(&[&path[..at], b"\n"]).ok()?;
        path = &path[at + 4..];
    }
    plain.append(&[path]).ok()?;
    Some(plain)
}
