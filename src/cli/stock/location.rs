//! Where a capture's files are, and finding them there.

use std::rc::Rc;
use std::{format, vec};

use rocinject_abi::agent::FALLBACK_NAME;
use rocinject_core::buffer::text::{pieces, split_last};
use rocinject_core::error::{Cause, Result};
use rocinject_core::frontend::Frontend;
use rocinject_core::process::path::replace;
use rocinject_core::process::root::Obstacle;
use rocinject_core::process::{Identity, Process};
use rocinject_core::rocm::settings::output::{self, has_keys, known_directory};
use rocinject_core::rocm::stock::paths::marker_name;
use rocinject_core::rocm::target::Context;
use rocinject_core::rocm::target::Inspection;
use rocinject_core::rocm::tool::Version;
use rocinject_core::sys::file::{self, Metadata};
use rocinject_profile::order::Order;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, FileType, OFlags, unlinkat};
use rustix::io::{self, Errno};

use super::directory::{OpenDirectories, descend, leads_to};
use super::found::Found;
use crate::options::variables::FORMAT;

/// Most files of a thread trace do not bear the capture's name, so it gets a directory of its own that ends in this.
pub const OWN_DIRECTORY: &[u8] = b".att";

/// Where a capture will be. It takes no descriptor, unless that is the only way to outlive the target.
#[derive(Clone)]
pub struct Location {
    target: Identity,
    /// As much of the directory as existed, with no link in it, and the names that lead on from there.
    base: Vec<u8>,
    rest: Vec<u8>,
    after_exit: AfterExit,
    /// The directory in the target's terms, and by a path that works from our side.
    pub theirs: Vec<u8>,
    pub ours: Vec<u8>,
    /// The part of the prefix below the directory.
    name: Vec<u8>,
    is_hidden: bool,
    /// The formats that the tool was asked for, and the ROCm whose tool it is.
    pub formats: Vec<u8>,
    pub rocm: String,
}

/// How the base is reached once the target has gone.
#[derive(Clone)]
enum AfterExit {
    FromOurRoot,
    Through(Rc<OwnedFd>),
    Never,
}

impl Location {
    /// `prefix` is the absolute path that the tool puts before each file's own name.
    pub fn at(context: &Context, prefix: &[u8], formats: Option<&[u8]>) -> Result<Self> {
        let (process, root) = (&context.target.process, &context.root);
        // With its PID filled in, the name is not that of a child's files.
        let (above, last) = split_last(prefix, b'/');
        let last = replace(last, b"%pid%", format!("{}", context.target.status.inner_pid).as_bytes())?;
        let prefix = &[above, b"/", &last].concat();
        let directory = known_directory(prefix);
        let node = root.walk(directory)?;
        let rest = node.rest.to_vec();
        // A volume may be mounted at the same place on both sides.
        let is_shared = leads_to(&[&node.path[..], b"/"].concat(), node.metadata.id);
        let is_direct = from_our_root(&node.path).and_then(|base| Metadata::of(&base));
        let is_direct = is_direct.is_ok_and(|base| base.id == node.metadata.id);
        let mut ours = if is_shared { Vec::new() } else { format!("/proc/{}/root", process.view).into_bytes() };
        ours.extend(node.path.iter().chain(pieces(&rest, b"/").flat_map(|name| b"/".iter().chain(name))));
        let (name, is_hidden) = (prefix[directory.len() + 1..].to_vec(), node.obstacle == Some(Obstacle::Hidden));
        Ok(Self {
            target: process.identity(),
            base: node.path.to_vec(),
            rest,
            after_exit: if is_direct { AfterExit::FromOurRoot } else { AfterExit::Never },
            theirs: directory.to_vec(),
            ours,
            name,
            is_hidden,
            formats: formats.unwrap_or_default().to_vec(),
            rocm: Version::of(context).to_string(),
        })
    }

    /// Where an attach by another process told the tool to write: the target still has the variables.
    pub fn of_earlier_attach(context: &Context) -> Option<Self> {
        let formats = context.environment.get(FORMAT);
        if let Some(fallback_dir) =
            context.target.state.agent.and_then(|state| state.fallback_dir(&context.target.process))
        {
            return Self::at(context, &[&fallback_dir[..], b"/", FALLBACK_NAME.as_bytes()].concat(), formats).ok();
        }
        // A name that ends in a key cannot be told from other processes' files.
        let name =
            context.environment.get_filled(output::FILE_NAME).filter(|name| !matches!(name, [.., b'%' | b'}']))?;
        let directory = context.environment.get_filled(output::PATH).unwrap_or(b".");
        Self::at(context, &output::prefix_of(&context.root, directory, name).ok()?, formats).ok()
    }

    /// Where the capture is now, after the agent has redirected it.
    pub fn after_fallback(&self, frontend: &dyn Frontend) -> Option<Self> {
        let target = Inspection::of(Process::reopen(self.target).ok()?).ok()?;
        Self::of_earlier_attach(&Context::of(&target, frontend).ok()?)
    }

    /// Whether the capture's marker is still there, which the agent removes once the files are whole.
    pub fn is_marked(&self) -> bool {
        self.open(false).and_then(|directory| Metadata::at(directory.as_fd(), &self.claim_name())).is_ok()
    }

    /// Whether no file bears this name yet.
    pub fn is_unused(&self) -> bool {
        self.files().is_ok_and(|files| files.is_empty())
    }

    /// Keeps the directory open if only the target leads to it, since its mounts go when it does.
    pub fn hold(&mut self, held: &mut OpenDirectories) {
        if let AfterExit::Never = self.after_exit
            && let Some(base) = self.open_base().ok().and_then(|base| held.keep(base))
        {
            self.after_exit = AfterExit::Through(base);
        }
    }

    /// Opens the directory, first making it if `create`. `ESRCH` means that it went with the target.
    pub fn open(&self, create: bool) -> io::Result<OwnedFd> {
        if self.is_hidden { Err(Errno::ACCESS) } else { descend(&self.open_base()?, &self.rest, create) }
    }

    /// By its path where we can, as the tool does: the directory may have been made anew since the checks.
    fn open_base(&self) -> io::Result<OwnedFd> {
        let root = Process::reopen(self.target).map_err(|error| match error.cause() {
            Cause::TargetExited => Errno::SRCH,
            _ => Errno::ACCESS,
        });
        match (root.and_then(|process| file::open(process.dir(), b"root", OFlags::PATH)), &self.after_exit) {
            (Ok(root), _) => descend(&root, &self.base, false),
            (Err(_), AfterExit::FromOurRoot) => from_our_root(&self.base),
            (Err(_), AfterExit::Through(base)) => descend(base, b"", false),
            // A process that is exiting has no root.
            (Err(Errno::NOENT), AfterExit::Never) => Err(Errno::SRCH),
            (Err(errno), AfterExit::Never) => Err(errno),
        }
    }

    /// The name of the file that reserves this capture's name while it has no files yet.
    pub fn claim_name(&self) -> Vec<u8> {
        marker_name(split_last(&self.name, b'/').1).concat()
    }

    /// The regular files that bear this capture's name, in order.
    pub fn files(&self) -> io::Result<Vec<Found>> {
        let top = match self.open(false) {
            Err(Errno::NOENT) => return Ok(Vec::new()),
            top => top?,
        };
        let keyed_levels = self.name.iter().filter(|&&byte| byte == b'/').count();
        // Each directory to search, and where in its path the capture's name is.
        let (mut found, mut pending) = (Vec::new(), vec![(Vec::new(), None)]);
        while let Some((above, name_at)) = pending.pop() {
            let depth = pieces(&above, b"/").count();
            let searched = descend(&top, &above, false).and_then(|directory| {
                each_entry(&directory, |name| {
                    let name_at = name_at.or((depth == keyed_levels && self.has(name)).then_some(above.len()));
                    if name_at.is_none() && depth >= keyed_levels {
                        return Ok(());
                    }
                    let entry = Metadata::of(&file::open(directory.as_fd(), name, OFlags::PATH | OFlags::NOFOLLOW)?)?;
                    let path = [&above, name].concat();
                    match (entry.kind(), name_at) {
                        _ if path.len() >= file::PATH_MAX => return Err(Errno::NAMETOOLONG),
                        (FileType::RegularFile, Some(name_at)) => found.push(Found::new(path, name_at, &entry)),
                        (FileType::Directory, _) => pending.push(([&path[..], b"/"].concat(), name_at)),
                        _ => {}
                    }
                    Ok(())
                })
            });
            match searched {
                // Beside ours there may be other users' directories, which may also go.
                Err(Errno::ACCESS | Errno::NOENT) if depth > 0 && name_at.is_none() => {}
                result => result?,
            }
        }
        found.order_by(|first, second| first.path.cmp(&second.path));
        Ok(found)
    }

    /// The path that the names of `files` start with, and where in it the directories end.
    pub fn stem(&self, files: &[Found]) -> (Vec<u8>, usize) {
        let stem = |found: &Found| {
            let end = self.end_of_mark(&found.path[found.name_at..])?;
            Some((found.path[..found.name_at + end].to_vec(), found.name_at))
        };
        files.iter().find_map(stem).unwrap_or_else(|| (self.mark().strip_prefix(b"-").unwrap_or(self.mark()).into(), 0))
    }

    /// Removes the directory if it was made for this capture alone, and is empty.
    pub fn remove_own_directory(&self) {
        if is_own_directory(&self.theirs, &self.name)
            && let Ok(parent) = self.open(false).and_then(|own| file::open(own.as_fd(), b"..", OFlags::PATH))
        {
            let _ = unlinkat(parent, split_last(&self.theirs, b'/').1, AtFlags::REMOVEDIR);
        }
    }

    /// Whether an entry of the directory is part of this capture.
    fn has(&self, entry: &[u8]) -> bool {
        let name = split_last(&self.name, b'/').1;
        if is_own_directory(&self.theirs, &self.name) {
            !entry.starts_with(b".")
        } else if has_keys(name) {
            self.end_of_mark(entry).is_some()
        } else {
            entry.strip_prefix(name).is_some_and(|rest| rest.starts_with(b"_"))
        }
    }

    /// A name with keys is known by what follows the last, which `naming` made unique.
    fn mark(&self) -> &[u8] {
        let name = split_last(&self.name, b'/').1;
        name.rsplit(|byte| has_keys(name) && b"%}".contains(byte)).next().unwrap_or_default()
    }

    fn end_of_mark(&self, entry: &[u8]) -> Option<usize> {
        (0..entry.len()).find(|&end| entry[end] == b'_' && entry[..end].ends_with(self.mark()))
    }
}

/// Whether we made up `directory` for the capture with this `name`.
fn is_own_directory(directory: &[u8], name: &[u8]) -> bool {
    let own = split_last(directory, b'/').1.strip_suffix(OWN_DIRECTORY).filter(|own| name.ends_with(own));
    own.is_some_and(|own| matches!(split_last(own, b'-'), ([.., b'Z'], random) if random.len() == 8))
}

fn from_our_root(path: &[u8]) -> io::Result<OwnedFd> {
    descend(&file::open(CWD, b"/", OFlags::PATH)?, path, false)
}

/// An entry that has gone by the time of its visit is passed over.
fn each_entry(directory: &OwnedFd, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut visited = Ok(());
    let listed = file::any_entry(directory.as_fd(), b".", &mut |name| {
        visited = visit(name).or_else(|errno| if errno == Errno::NOENT { Ok(()) } else { Err(errno) });
        visited.is_err()
    });
    listed.and(visited)
}
