//! Putting a library into a file that a target holds open and can load: a memfd, or else a temporary file.

use linux_raw_sys::general::{O_CLOEXEC, O_CREAT, O_EXCL, O_RDWR, O_TMPFILE};
use rustix::fs::{Access, FileType, StatVfsMountFlags};
use rustix::io::Errno;

use super::sandbox::{Permission, Sandbox};
use crate::buffer::pages::Bytes;
use crate::error;
use crate::error::{Error, Result};
use crate::inject::{Argument, Site, Task};
use crate::memory::Address;
use crate::process::Process;
use crate::process::path::join;
use crate::process::root::Root;
use crate::rocm::agent;
use crate::rocm::stock::paths::token;
use crate::symbols::LinkMap;
use crate::sys::file;

/// `$` names a variable of the target. A read-only container still has a `/dev` that root can write.
const DIRECTORIES: [&str; 7] = ["/dev/shm", "/tmp", "$TMPDIR", "/var/tmp", "/dev", ".", "$HOME"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Memfd(Permission),
    Unnamed(&'static str),
    /// It is unlinked at once. Overlayfs has unnamed files only from Linux 6.10, and NFS has none.
    Named(&'static str),
}

fn kinds() -> impl Iterator<Item = Kind> {
    let files = DIRECTORIES.map(Kind::Unnamed).into_iter().chain(DIRECTORIES.map(Kind::Named));
    [Kind::Memfd(Permission::Safe)].into_iter().chain(files).chain([Kind::Memfd(Permission::Forced)])
}

/// The call that is next. A temporary file takes two or three.
#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Undecided,
    MakeMemfd,
    Open {
        open: Address,
        unlink: Option<Address>,
    },
    Unlink {
        unlink: Address,
        descriptor: i32,
    },
    Fill(i32),
}

pub(super) enum Progress {
    /// [`Storage::choose`] and another call must follow.
    Unfinished,
    Stored(i32),
    /// No other kind of file would do better.
    Failed(Errno),
}

/// Tries each kind of file in turn, and keeps to the one that has worked.
#[derive(Default)]
pub(super) struct Storage {
    failures: usize,
    stage: Stage,
    path: Bytes,
    /// Why the latest memfd or write failed.
    pub errno: Option<Errno>,
}

impl Storage {
    /// Fails if the filter leaves no kind of file to try.
    pub fn check(process: &Process, sandbox: &Sandbox) -> Result<()> {
        match Self::refusal(sandbox) {
            Some(refusal) if !Self::default().choose(process, sandbox)? => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Settles on a kind of file for the next call. False if none is left.
    pub fn choose(&mut self, process: &Process, sandbox: &Sandbox) -> Result<bool> {
        while let Stage::Undecided = self.stage {
            let Some(kind) = kinds().nth(self.failures) else { return Ok(false) };
            self.stage = match kind {
                Kind::Memfd(needed) if sandbox.memfd == needed => Stage::MakeMemfd,
                Kind::Memfd(Permission::Safe) if !sandbox.is_known() && has_agent_in_memfd(process) => Stage::MakeMemfd,
                Kind::Unnamed(directory) => self.open_in(process, directory, false)?,
                Kind::Named(directory) if sandbox.named_file != Permission::Unsafe => {
                    self.open_in(process, directory, true)?
                }
                Kind::Memfd(_) | Kind::Named(_) => Stage::Undecided,
            };
            self.failures += usize::from(matches!(self.stage, Stage::Undecided));
        }
        Ok(true)
    }

    /// The next call towards a file that holds `contents`. Only a memfd has a `label`.
    pub fn task<'a>(&'a self, site: &Site, label: &'a [u8], contents: &'a [u8]) -> Task<'a> {
        match self.stage {
            Stage::Undecided | Stage::MakeMemfd => Task::store_file(site, label, contents),
            Stage::Open { open, unlink } => {
                let flags = O_RDWR | O_CLOEXEC | if unlink.is_some() { O_CREAT | O_EXCL } else { O_TMPFILE };
                Task::new(open, [Argument::Bytes(&self.path), Argument::Word(flags.into()), Argument::Word(0o700)])
            }
            Stage::Unlink { unlink, .. } => Task::new(unlink, [Argument::Bytes(&self.path)]),
            Stage::Fill(descriptor) => Task::fill_file(site, descriptor, contents),
        }
    }

    /// Whether the result of the next call is the descriptor of a whole file.
    pub fn is_last_call(&self) -> bool {
        matches!(self.stage, Stage::MakeMemfd | Stage::Fill(_))
    }

    /// Takes in the result of the call.
    pub fn advance(&mut self, result: i32) -> Progress {
        match (core::mem::take(&mut self.stage), result) {
            (Stage::Open { unlink: Some(unlink), .. }, descriptor @ 0..) => {
                self.stage = Stage::Unlink { unlink, descriptor };
            }
            (Stage::Open { .. }, descriptor @ 0..) | (Stage::Unlink { descriptor, .. }, _) => {
                self.stage = Stage::Fill(descriptor);
            }
            // Its errno has been restored already.
            (Stage::Open { .. }, _) => self.reject(),
            (_, descriptor @ 0..) => return Progress::Stored(descriptor),
            (_, error) => match *self.errno.insert(Errno::from_raw_os_error(-error.max(-4095))) {
                errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::FBIG) => return Progress::Failed(errno),
                _ => self.reject(),
            },
        }
        Progress::Unfinished
    }

    /// Goes on to the next kind of file.
    pub fn reject(&mut self) {
        self.stage = Stage::Undecided;
        self.failures += 1;
    }

    /// For when no kind is left, and a memfd was not tried for fear of the filter.
    pub fn refusal(sandbox: &Sandbox) -> Option<Error> {
        let verb = if sandbox.is_known() { "would" } else { "could" };
        let error = error!(
            SeccompFilter,
            "its seccomp filter {verb} kill it for making a memfd, and it has no directory in which it can write code"
        );
        let remedy = if sandbox.is_known() {
            "Give it a /tmp that is not mounted noexec"
        } else {
            "Give it a /tmp that is not mounted noexec (Kubernetes: an emptyDir), or add --force, which is safe under \
            the default profiles of Docker and Kubernetes"
        };
        (sandbox.memfd == Permission::Unsafe).then(|| error.with_remedy(remedy))
    }

    /// The first call for a file in `directory`, unless that is plainly unfit.
    fn open_in(&mut self, process: &Process, directory: &str, is_named: bool) -> Result<Stage> {
        let auxv = process.auxv().ok_or_else(|| error!(MalformedTarget, "its auxiliary vector cannot be read"))?;
        let (status, libraries) = (process.status()?, LinkMap::read(process.memory(), auxv.executable)?);
        let root = Root::of(process, &status)?;
        let path = match directory.strip_prefix('$') {
            Some(name) => process.environment(Some(&libraries))?.get_filled(name).map(|path| root.absolute(path)),
            None => Some(root.absolute(directory.as_bytes())),
        };
        let libc = libraries.libc().and_then(|libc| libc.image(process.memory()));
        let functions = libc.and_then(|libc| libc.function("open").zip(libc.function("unlink")));
        let path = path.and_then(Result::ok).filter(|path| can_hold_code(&root, path));
        let Some((path, (open, unlink))) = path.zip(functions) else { return Ok(Stage::Undecided) };
        let name = file::name(format_args!(".rocinject-{:016x}", token()));
        self.path = if is_named { join(&path, name.as_bytes())? } else { path };
        Ok(Stage::Open { open, unlink: is_named.then_some(unlink) })
    }
}

fn can_hold_code(root: &Root, directory: &[u8]) -> bool {
    root.walk(directory).is_ok_and(|node| {
        (node.obstacle, node.kind()) == (None, FileType::Directory)
            && node.allows(root, Access::WRITE_OK | Access::EXEC_OK)
            && !node.is_mounted(StatVfsMountFlags::RDONLY)
            && !node.is_mounted(StatVfsMountFlags::NOEXEC)
    })
}

/// The process has then survived making one. ROCm aborts on a tool that it cannot load, so a tool goes the same way.
fn has_agent_in_memfd(process: &Process) -> bool {
    process.any_mapping(&mut |mapping| agent::is_its_memfd(mapping.path)) == Ok(true)
}
