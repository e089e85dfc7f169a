//! Finding the files that one capture wrote.

use alloc::vec::Vec;
use alloc::{format, vec};

use rocinject_core::error::{Context, Result};
use rocinject_core::process::Process;
use rocinject_core::process::root::{Obstacle, Root};
use rocinject_core::rocm::output::{has_keys, known_directory};
use rocinject_core::sys::file::{self, Metadata};
use rocinject_core::text::{contains, pieces, split_last};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, mkdirat};
use rustix::io::{self, Errno};

/// Keys in a path make a level each, and OTF2 output makes one more.
const MAX_DEPTH: usize = 8;

/// Where a capture will be. It holds the directory open, so that it outlives the target.
pub struct Capture {
    /// As much of the directory as existed, and the names that lead on from there.
    base: OwnedFd,
    rest: Vec<Vec<u8>>,
    /// The directory in the target's terms, and by a path that works from our side.
    pub theirs: Vec<u8>,
    pub ours: Vec<u8>,
    /// The part of the prefix below the directory.
    name: Vec<u8>,
    is_hidden: bool,
}

pub struct Found {
    /// Opened with `O_PATH`, and known to be a regular file.
    pub file: OwnedFd,
    /// Below the capture's directory.
    pub path: Vec<u8>,
    pub size: u64,
}

impl Capture {
    /// `prefix` is the absolute path that the tool puts before each file's own name.
    pub fn at(process: &Process, root: &Root, prefix: &[u8]) -> Result<Self> {
        let directory = known_directory(prefix);
        let node = root.walk(directory)?;
        let rest: Vec<_> = pieces(&node.rest, b"/").map(<[u8]>::to_vec).collect();
        // A volume may be mounted at the same place on both sides.
        let here = Metadata::at(CWD, &[&node.path[..], b"/"].concat());
        let is_shared = here.is_ok_and(|here| here.id == node.metadata.id);
        let mut ours = if is_shared { Vec::new() } else { format!("/proc/{}/root", process.view).into_bytes() };
        ours.extend(node.path.iter().chain(rest.iter().flat_map(|name| b"/".iter().chain(name))));
        let (name, is_hidden) = (prefix[directory.len() + 1..].to_vec(), node.obstacle == Some(Obstacle::Hidden));
        Ok(Self {
            base: rustix::io::fcntl_dupfd_cloexec(&node.file, 0).to("keep the output directory open")?,
            rest,
            theirs: directory.to_vec(),
            ours,
            name,
            is_hidden,
        })
    }

    /// Opens the directory, first making it if `create`. Whatever the target has put on the way
    /// since we looked, no link is followed.
    pub fn open(&self, create: bool) -> io::Result<OwnedFd> {
        let enter = |directory: &OwnedFd, name: &[u8]| {
            file::open(directory.as_fd(), name, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW)
        };
        if self.is_hidden || self.rest.iter().any(|name| name == b"..") {
            return Err(Errno::ACCESS);
        }
        self.rest.iter().try_fold(enter(&self.base, b".")?, |directory, name| {
            if create {
                // If this fails, so does the next step, and with a better reason.
                let _ = mkdirat(&directory, &name[..], Mode::from(0o777));
            }
            enter(&directory, name)
        })
    }

    /// The name of the file that reserves this capture's name while it has no files yet.
    pub fn claim_name(&self) -> Vec<u8> {
        [b".", split_last(&self.name, b'/').1, b".rocinject"].concat()
    }

    /// The regular files that bear this capture's name, in order.
    pub fn files(&self) -> io::Result<Vec<Found>> {
        let mut found = Vec::new();
        let mut pending = match self.open(false) {
            Err(Errno::NOENT) => return Ok(found),
            directory => vec![(directory?, Vec::new(), false)],
        };
        let keyed_levels = self.name.iter().filter(|&&byte| byte == b'/').count();
        while let Some((directory, above, is_ours)) = pending.pop() {
            let depth = above.iter().filter(|&&byte| byte == b'/').count();
            file::any_entry(directory.as_fd(), b".", &mut |name| {
                let is_ours = is_ours || (depth == keyed_levels && self.is_named(name));
                let entry = (is_ours || depth < keyed_levels)
                    .then(|| file::open(directory.as_fd(), name, OFlags::PATH | OFlags::NOFOLLOW));
                if let Some(Ok(file)) = entry
                    && let Ok(stat) = fstat(&file)
                {
                    let path = [&above, name].concat();
                    match FileType::from_raw_mode(stat.st_mode) {
                        FileType::RegularFile if is_ours => found.push(Found { file, path, size: stat.st_size as u64 }),
                        FileType::Directory if depth < MAX_DEPTH => {
                            pending.push((file, [&path[..], b"/"].concat(), is_ours))
                        }
                        _ => {}
                    }
                }
                false
            })
            // Beside ours there may be other users' directories.
            .or_else(|errno| if depth > 0 && !is_ours { Ok(false) } else { Err(errno) })?;
        }
        found.sort_unstable_by(|first, second| first.path.cmp(&second.path));
        Ok(found)
    }

    /// A name with keys is known by what follows the last, which `naming` made unique.
    fn is_named(&self, file_name: &[u8]) -> bool {
        let name = split_last(&self.name, b'/').1;
        if has_keys(name) {
            contains(file_name, &[name.rsplit(|byte| b"%}".contains(byte)).next().unwrap_or_default(), b"_"].concat())
        } else {
            file_name.strip_prefix(name).is_some_and(|rest| rest.starts_with(b"_"))
        }
    }
}
