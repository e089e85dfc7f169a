//! Where a capture's files are, and finding them there.

use alloc::vec::Vec;
use alloc::{format, vec};

use rocinject_core::buffer::text::{contains, pieces, split_last};
use rocinject_core::error::{Attempt, Result};
use rocinject_core::process::path::replace;
use rocinject_core::process::root::Obstacle;
use rocinject_core::rocm::settings::output::{self, has_keys, known_directory};
use rocinject_core::rocm::tool::Context;
use rocinject_core::sys::file::{self, Metadata};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{CWD, FileType, Mode, OFlags, mkdirat};
use rustix::io::{self, Errno};

/// Keys in a path make a level each, and OTF2 output makes one more.
const MAX_DEPTH: usize = 8;

/// Where a capture will be. It holds the directory open, so that it outlives the target.
pub struct Location {
    /// As much of the directory as existed, and the names that lead on from there.
    base: OwnedFd,
    rest: Vec<u8>,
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

impl Location {
    /// `prefix` is the absolute path that the tool puts before each file's own name.
    pub fn at(context: &Context, prefix: &[u8]) -> Result<Self> {
        let (process, root) = (&context.target.process, &context.root);
        // With its PID filled in, the name is not that of a child's files.
        let (above, last) = split_last(prefix, b'/');
        let last = replace(last, b"%pid%", format!("{}", context.target.status.inner_pid).as_bytes())?;
        let prefix = &[above, b"/", &last].concat();
        let directory = known_directory(prefix);
        let node = root.walk(directory)?;
        let rest = node.rest.to_vec();
        // A volume may be mounted at the same place on both sides.
        let is_shared = leads_to(&[&node.path[..], b"/"].concat(), &node.file);
        let mut ours = if is_shared { Vec::new() } else { format!("/proc/{}/root", process.view).into_bytes() };
        ours.extend(node.path.iter().chain(pieces(&rest, b"/").flat_map(|name| b"/".iter().chain(name))));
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

    /// Where an attach by another process told the tool to write: the target still has the variables.
    pub fn of_earlier_attach(context: &Context) -> Option<Self> {
        // A name that ends in a key cannot be told from other processes' files.
        let name =
            context.environment.get_filled(output::FILE_NAME).filter(|name| !matches!(name, [.., b'%' | b'}']))?;
        let directory = context.environment.get_filled(output::PATH).unwrap_or(b".");
        Self::at(context, &output::prefix_of(&context.root, directory, name).ok()?).ok()
    }

    /// Whether no file bears this name yet.
    pub fn is_unused(&self) -> bool {
        self.files().is_ok_and(|files| files.is_empty())
    }

    /// Opens the directory, first making it if `create`.
    pub fn open(&self, create: bool) -> io::Result<OwnedFd> {
        if self.is_hidden { Err(Errno::ACCESS) } else { descend(&self.base, &self.rest, create) }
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
            let mut visit = |name: &[u8]| {
                let is_ours = is_ours || (depth == keyed_levels && self.is_named(name));
                if is_ours || depth < keyed_levels {
                    let file = file::open(directory.as_fd(), name, OFlags::PATH | OFlags::NOFOLLOW)?;
                    let (metadata, path) = (Metadata::of(&file)?, [&above, name].concat());
                    match metadata.kind() {
                        FileType::RegularFile if is_ours => found.push(Found { file, path, size: metadata.size }),
                        FileType::Directory if depth < MAX_DEPTH => {
                            pending.push((file, [&path[..], b"/"].concat(), is_ours))
                        }
                        _ => {}
                    }
                }
                Ok(())
            };
            let mut visited = Ok(());
            let listed = file::any_entry(directory.as_fd(), b".", &mut |name| {
                visited = visit(name).or_else(|errno| if errno == Errno::NOENT { Ok(()) } else { Err(errno) });
                visited.is_err()
            });
            match listed.and(visited) {
                // Beside ours there may be other users' directories, which may also go.
                Err(Errno::ACCESS | Errno::NOENT) if depth > 0 && !is_ours => {}
                result => result?,
            }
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

/// Whether `path`, on our side, is this very file.
pub fn leads_to(path: &[u8], file: &OwnedFd) -> bool {
    Metadata::at(CWD, path).is_ok_and(|there| Metadata::of(file).is_ok_and(|file| file.id == there.id))
}

/// Opens the directory `path` below `base`, first making it if `create`. Whatever a target has put
/// on the way, no link is followed.
pub fn descend(base: &OwnedFd, path: &[u8], create: bool) -> io::Result<OwnedFd> {
    let enter = |directory: &OwnedFd, name: &[u8]| {
        file::open(directory.as_fd(), name, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW)
    };
    if pieces(path, b"/").any(|name| name == b"..") {
        return Err(Errno::ACCESS);
    }
    pieces(path, b"/").try_fold(enter(base, b".")?, |directory, name| {
        if create {
            // If this fails, so does the next step, and with a better reason.
            let _ = mkdirat(&directory, name, Mode::from(0o777));
        }
        enter(&directory, name)
    })
}
