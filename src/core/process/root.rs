//! The file system as a process sees it.
//!
//! Opening `/proc/<pid>/root/<path>` would resolve an absolute symbolic link in *our* root, and
//! `openat2` needs Linux 5.6. So paths are walked here one name at a time.

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{Access, CWD, FileType, OFlags, StatVfsMountFlags, fstatvfs};
use rustix::io::{self, Errno};

use super::Process;
use super::path::{join, unescape};
use super::status::Status;
use super::user::{User, path_of};
use crate::bail;
use crate::buffer::pages::{Bytes, PageBox};
use crate::buffer::text::{split_last, split_once};
use crate::error::{Attempt, Result};
use crate::memory::Address;
use crate::sys::file::{self, Metadata};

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
    pub metadata: Metadata,
    /// Its path with no links or dots in it; empty for the root.
    pub path: Bytes,
    /// Why the walk stopped here, if that is short of its goal.
    pub obstacle: Option<Obstacle>,
    /// The part of the path that was not followed.
    pub rest: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// The next name does not exist.
    Missing,
    /// This is not a directory, or a link on the way leads nowhere.
    NotDirectory,
    /// The process's user may not enter.
    Closed,
    /// We may not enter, though the process may.
    Hidden,
}

/// What a walk knows of the links behind it.
struct Links {
    followed: u32,
    /// How many bytes at the end of the path did not come from one.
    given: usize,
}

impl<'p> Root<'p> {
    pub fn of(process: &'p Process, status: &'p Status) -> Result<Self> {
        let top = file::open(process.dir(), b"root", OFlags::PATH | OFlags::DIRECTORY).to("open its root directory")?;
        Ok(Self { process, top, user: User { process, status } })
    }

    /// Whether a path means the same to the process as to us.
    pub fn is_ours(&self) -> bool {
        self.process.shares(b"ns/mnt", b"/proc/self/ns/mnt") && self.process.shares(b"root", b"/")
    }

    /// The process's host name, if that is ours too.
    pub fn hostname(&self) -> Option<Bytes> {
        let is_ours = self.process.shares(b"ns/uts", b"/proc/self/ns/uts");
        is_ours.then(|| file::read_at(CWD, b"/proc/sys/kernel/hostname").ok())?
    }

    /// The process's command line, which a key in a path can stand for.
    pub fn command_line(&self) -> Bytes {
        self.process.file("cmdline").unwrap_or_default()
    }

    /// `path` as an absolute path, taking a relative one from the process's working directory.
    pub fn absolute(&self, path: &[u8]) -> Result<Bytes> {
        if path.starts_with(b"/") {
            return Ok(Bytes::concat(&[path])?);
        }
        let directory = self.process.link(c"cwd").to("read its working directory")?;
        if self.is_deleted(&directory) {
            bail!(BadOutput, "its working directory has been deleted");
        }
        join(self.inside(&directory), path)
    }

    /// Whether the process's working directory has been deleted.
    pub fn has_lost_directory(&self) -> bool {
        self.process.link(c"cwd").is_ok_and(|directory| self.is_deleted(&directory))
    }

    /// The mark that `/proc` adds can also be part of a name.
    fn is_deleted(&self, working_directory: &[u8]) -> bool {
        let is_it = |node: PageBox<Node>| {
            Metadata::at(self.process.dir(), b"cwd").is_ok_and(|directory| directory.id == node.metadata.id)
        };
        working_directory.ends_with(b" (deleted)") && !self.walk(self.inside(working_directory)).is_ok_and(is_it)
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
    pub fn walk(&self, path: &[u8]) -> Result<PageBox<Node>> {
        self.try_walk(path).to("follow a path in its file system")
    }

    fn try_walk(&self, path: &[u8]) -> io::Result<PageBox<Node>> {
        let (mut rest, mut links) = (Bytes::concat(&[path])?, Links { followed: 0, given: path.len() });
        loop {
            let file = rustix::io::fcntl_dupfd_cloexec(&self.top, 0)?;
            let (metadata, path) = (Metadata::of(&file)?, Bytes::new());
            let mut node = PageBox::new(Node { file, metadata, path, obstacle: None, rest: Bytes::new() })?;
            loop {
                let Some(rewritten) = self.descend(&mut node, &rest, &mut links)? else { return Ok(node) };
                rest = rewritten;
                if node.path.len() + rest.len() > 2 * file::PATH_MAX {
                    return Err(Errno::NAMETOOLONG);
                }
                if rest.starts_with(b"/") {
                    break;
                }
            }
        }
    }

    /// Moves `node` down `path`. At `..` or a link, returns a new path to walk: from the top if it
    /// is absolute, and otherwise from `node`.
    fn descend(&self, node: &mut Node, mut path: &[u8], links: &mut Links) -> io::Result<Option<Bytes>> {
        while !path.is_empty() {
            let (name, after) = split_once(path, b'/').unwrap_or((path, b""));
            if !matches!(name, b"" | b".") {
                let file = match self.enter(node, name, links.followed)? {
                    Ok(file) => file,
                    Err(obstacle) => {
                        // Nobody can make a directory through a link to nothing.
                        let is_broken = obstacle == Obstacle::Missing && path.len() > links.given;
                        node.obstacle = Some(if is_broken { Obstacle::NotDirectory } else { obstacle });
                        node.rest.append(&[path])?;
                        break;
                    }
                };
                let (metadata, tail) = (Metadata::of(&file)?, &path[name.len()..]);
                if name == b".." {
                    return Ok(Some(Bytes::concat(&[split_last(&node.path, b'/').0, b"/", after])?));
                }
                if metadata.kind() == FileType::Symlink {
                    *links = Links { followed: links.followed + 1, given: links.given.min(after.len()) };
                    return Ok(Some(Bytes::concat(&[&file::link(file.as_fd(), c"")?, tail])?));
                }
                node.path.append(&[b"/", name])?;
                (node.file, node.metadata) = (file, metadata);
                // As for the kernel, even `name/` and `name/.` ask for a directory.
                if !tail.is_empty() && node.kind() != FileType::Directory {
                    node.obstacle = Some(Obstacle::NotDirectory);
                    node.rest.append(&[after])?;
                    break;
                }
            }
            path = after;
        }
        Ok(None)
    }

    fn enter(&self, directory: &Node, name: &[u8], links: u32) -> io::Result<Result<OwnedFd, Obstacle>> {
        if links > MAX_LINKS {
            return Ok(Err(Obstacle::NotDirectory));
        }
        if !directory.allows(self, Access::EXEC_OK) {
            return Ok(Err(Obstacle::Closed));
        }
        match file::open(directory.file.as_fd(), name, OFlags::PATH | OFlags::NOFOLLOW) {
            Err(Errno::NOENT) => Ok(Err(Obstacle::Missing)),
            Err(Errno::ACCESS) => Ok(Err(Obstacle::Hidden)),
            file => file.map(Ok),
        }
    }
}

impl Node {
    pub fn kind(&self) -> FileType {
        self.metadata.kind()
    }

    /// Whether the walk reached its goal, and that is a regular file.
    pub fn is_file(&self) -> bool {
        self.obstacle.is_none() && self.kind() == FileType::RegularFile
    }

    pub fn allows(&self, root: &Root, access: Access) -> bool {
        root.user.may(access, &self.file, &self.metadata)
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
