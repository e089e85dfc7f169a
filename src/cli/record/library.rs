//! The libraries that the command embeds, and giving one a file for `launch`.
//!
//! Every child of the program loads it by its path. A memfd would not do: Python closes inherited descriptors.

use std::io::Read;
use std::sync::OnceLock;

use flate2::bufread::DeflateDecoder;
use rocinject_abi::ring::digest;
use rocinject_core::buffer::text::{Escaped, contains, split_last};
use rocinject_core::error::{Attempt, Reason, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::process::path::from_our_directory;
use rocinject_core::sys::clock;
use rocinject_core::sys::file::{self, Metadata};
use rocinject_core::{bail, error};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, StatVfsMountFlags, chmodat, fchmod, fstatvfs, fsync, mkdirat, renameat, unlinkat,
};
use rustix::io;
use rustix::process::{Resource, geteuid, getpid, getrlimit};

pub struct Library {
    /// How its file's name starts.
    stem: &'static str,
    deflated: &'static [u8],
    contents: OnceLock<Vec<u8>>,
}

/// The recorder, with HIP's hook for its only source.
pub static HOOK_RECORDER: Library =
    Library::new("librocinject-hook", include_bytes!(concat!(env!("OUT_DIR"), "/recorder.deflate")));
/// The same, and also a tool of rocprofiler-sdk.
pub static SDK_RECORDER: Library =
    Library::new("librocinject-recorder", include_bytes!(concat!(env!("OUT_DIR"), "/recorder_sdk.deflate")));
/// Decides when rocprofiler-sdk starts.
pub static PRELOAD: Library =
    Library::new("librocinject-gate", include_bytes!(concat!(env!("OUT_DIR"), "/preload.deflate")));

/// The two paths of a library in a directory that the user chose.
pub struct Installed {
    /// A later release does not replace this one.
    pub by_content: Vec<u8>,
    /// A manifest can hold this one.
    pub by_name: Vec<u8>,
}

/// Any user can enter a directory of ours, since a worker may run as another.
const DIRECTORY_MODE: Mode = Mode::from_bits_retain(0o755);

impl Library {
    const fn new(stem: &'static str, deflated: &'static [u8]) -> Self {
        Self { stem, deflated, contents: OnceLock::new() }
    }

    pub fn contents(&self) -> &[u8] {
        self.contents.get_or_init(|| {
            let mut contents = Vec::new();
            DeflateDecoder::new(self.deflated).read_to_end(&mut contents).expect("the build script has deflated it");
            contents
        })
    }

    /// Puts it in the first of the usual directories that will do, and returns its path.
    pub fn install(&self, ours: &Environment) -> Result<Vec<u8>> {
        let uid = geteuid().as_raw();
        let under = |name, rest: &str| {
            ours.get(name).filter(|path| path.starts_with(b"/")).map(|path| [path, rest.as_bytes()].concat())
        };
        let directories = [
            under("XDG_CACHE_HOME", "/rocinject"),
            // Root's children may become other users, who cannot enter its home.
            if uid == 0 { Some(b"/var/lib/rocinject".into()) } else { under("HOME", "/.cache/rocinject") },
            Some(format!("/var/tmp/rocinject-{uid}").into()),
            Some(format!("/tmp/rocinject-{uid}").into()),
        ];
        let mut failure = error!(NoLibraryPlace, "no directory can hold the library:");
        for directory in directories.iter().flatten() {
            match self.store(directory, true) {
                Ok(path) => return Ok(path),
                Err(error) => failure.add(format_args!(" {};", error.detail())),
            }
        }
        failure.add(format_args!(" there is no other"));
        Err(failure)
    }

    /// Puts it in a directory that the user has chosen.
    pub fn install_in(&self, directory: &[u8]) -> Result<Installed> {
        let directory = if directory.starts_with(b"/") {
            directory.into()
        } else {
            from_our_directory(directory).to("find our directory")?.to_vec()
        };
        let (path, name) = (self.store(&directory, false)?, format!("{}.so", self.stem));
        let written = enter(&directory).and_then(|opened| self.write(&opened, name.as_bytes()));
        written
            .map_err(|errno| error!(NoLibraryPlace, "cannot write in {}: {}", Escaped(&directory), Reason(errno)))?;
        Ok(Installed { by_content: path, by_name: join(&directory, name.as_bytes()) })
    }

    fn store(&self, directory: &[u8], must_be_own: bool) -> Result<Vec<u8>> {
        let shown = Escaped(directory);
        let failed = |errno| error!(NoLibraryPlace, "cannot write in {shown}: {}", Reason(errno));
        if contains(directory, b":") || contains(directory, b" ") {
            bail!(NoLibraryPlace, "{shown} holds a character at which a list of libraries is split");
        }
        let opened = enter(directory).map_err(failed)?;
        // In /tmp, a link to a directory of ours could be turned elsewhere later.
        let is_link = || file::open(CWD, directory, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW).is_err();
        let is_own = |metadata: Metadata| metadata.uid == geteuid().as_raw() && metadata.mode & 0o022 == 0;
        if must_be_own && (!Metadata::of(&opened).is_ok_and(is_own) || is_link()) {
            bail!(NoLibraryPlace, "somebody else could change {shown}");
        }
        if must_be_own {
            // An earlier launch may have made it under a strict umask.
            chmodat(CWD, directory, DIRECTORY_MODE, AtFlags::empty()).map_err(failed)?;
        }
        if fstatvfs(&opened).is_ok_and(|system| system.f_flag.contains(StatVfsMountFlags::NOEXEC)) {
            bail!(NoLibraryPlace, "{shown} is mounted noexec");
        }
        let name = format!("{}-{:016x}.so", self.stem, digest(self.contents().len() as u64, self.contents()));
        self.write(&opened, name.as_bytes()).map_err(failed)?;
        Ok(join(directory, name.as_bytes()))
    }

    /// The file appears whole or not at all, since every rank of a job may do this at once.
    fn write(&self, directory: &OwnedFd, name: &[u8]) -> io::Result<()> {
        if file::read_at(directory.as_fd(), name).is_ok_and(|found| *found == *self.contents()) {
            return Ok(());
        }
        // Past this limit, the kernel would end us with a signal.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < self.contents().len() as u64) {
            return Err(io::Errno::FBIG);
        }
        let temporary = format!(".new-{}-{}", getpid(), clock::wall().0);
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let file = file::create(directory.as_fd(), temporary.as_bytes(), flags, Mode::RUSR)?;
        file::write_all(file.as_fd(), self.contents())
            .and_then(|()| fchmod(&file, Mode::from(0o555)))
            .and_then(|()| fsync(&file))
            .and_then(|()| renameat(directory, temporary.as_bytes(), directory, name))
            .inspect_err(|_| unlinkat(directory, temporary.as_bytes(), AtFlags::empty()).unwrap_or_default())
    }
}

/// Opens a directory, and first makes it and its parents if they are missing.
fn enter(directory: &[u8]) -> io::Result<OwnedFd> {
    let open = || file::open(CWD, directory, OFlags::PATH | OFlags::DIRECTORY);
    let parent = split_last(directory, b'/').0;
    match open() {
        Err(io::Errno::NOENT) if parent.len() < directory.len() => {
            if !parent.is_empty() {
                enter(parent)?;
            }
            match mkdirat(CWD, directory, DIRECTORY_MODE) {
                Ok(()) => chmodat(CWD, directory, DIRECTORY_MODE, AtFlags::empty()).and_then(|()| open()),
                Err(io::Errno::EXIST) => open(),
                Err(errno) => Err(errno),
            }
        }
        opened => opened,
    }
}

fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    [directory.strip_suffix(b"/").unwrap_or(directory), b"/", name].concat()
}
