//! Where the target's loader would find a library that is given by name.
//!
//! The order matters, since the first copy found is the one that must be good enough.

use elf::abi::{DT_RPATH, DT_RUNPATH};
use rustix::fd::AsFd;
use rustix::fs::Access;

use crate::buffer::pages::{Bytes, PageBox};
use crate::buffer::text::{contains, split_last, words};
use crate::process::environment::Environment;
use crate::process::root::{Node, Obstacle};
use crate::rocm::target::Context;
use crate::symbols::{Image, cached_path, is_foreign};
use crate::sys::file;

const DEBIAN_DIRECTORIES: &[u8] = b"/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib:/usr/lib";
const OTHER_DIRECTORIES: &[u8] = b"/lib64:/usr/lib64";
const MUSL_DIRECTORIES: &[u8] = b"/lib:/usr/local/lib:/usr/lib";

/// Only the loader knows which of these its CPU may use.
const CPU_LEVELS: &[u8] = b"x86-64-v2 x86-64-v3 x86-64-v4";

pub struct Library {
    pub node: PageBox<Node>,
    /// Its absolute path as the loader has it, links and all. `$ORIGIN` comes from this.
    pub given_path: Bytes,
}

/// A list of directories, and what `$ORIGIN` means in it.
pub struct RunPath {
    pub list: Bytes,
    pub origin: Bytes,
}

/// One search, which ends at the first find.
pub struct Search<'a> {
    context: &'a Context<'a>,
    name: &'a [u8],
    pub is_musl: bool,
    pub found: Option<Library>,
    /// Whether there was a place that we could not look into.
    pub is_unsure: bool,
    /// Makes it look for the builds for particular CPUs instead, which glibc tries too.
    pub looks_for_variants: bool,
}

impl<'a> Search<'a> {
    pub fn new(context: &'a Context, name: &'a [u8]) -> Self {
        let libraries = &context.target.libraries;
        let is_musl = libraries.libc().is_some_and(|libc| libc.is_musl());
        // A loader that is run as a program takes a library path among its arguments.
        Self { context, name, is_musl, found: None, is_unsure: libraries.is_run_by_loader, looks_for_variants: false }
    }

    /// For a dependency of `image`, whose own directory is `origin`. `inherited` are the paths of the
    /// libraries that led to it, the nearest first.
    pub fn needed_by<'p>(
        &mut self,
        image: &Image,
        origin: &[u8],
        mut inherited: impl Iterator<Item = &'p RunPath>,
    ) -> bool {
        let is_variable_first = self.is_musl || image.entry(DT_RUNPATH).is_some();
        (is_variable_first && self.in_variable())
            || self.in_run_path(image, Some(origin))
            || (self.inherits(image)
                && (inherited.any(|path| self.in_list(&path.list, Some(&path.origin))) || self.in_program_path()))
            || self.in_system()
    }

    /// In the places that do not depend on who asks.
    pub fn in_system(&mut self) -> bool {
        if self.in_variable() {
            return true;
        }
        if self.is_musl {
            return self.in_list(self.read(b"/etc/ld-musl-x86_64.path").as_deref().unwrap_or(MUSL_DIRECTORIES), None);
        }
        // The defaults are fixed when glibc is built, and its own place gives them away.
        let libc = self.context.target.libraries.libc().map_or(&b""[..], |libc| libc.path());
        let cache = self.read(b"/etc/ld.so.cache").unwrap_or_default();
        cached_path(&cache, self.name).is_some_and(|path| self.at(path))
            || self.in_directory(split_last(libc, b'/').0)
            || self.in_list(if contains(libc, b"-linux-gnu/") { DEBIAN_DIRECTORIES } else { OTHER_DIRECTORIES }, None)
    }

    /// Beside ROCm's own libraries. Trying the loader's name first saves reading `maps`.
    pub fn in_rocm(&mut self) -> bool {
        let Context { target, root, .. } = self.context;
        self.beside_loaded()
            || target.install_library(root).is_some_and(|path| self.in_directory(split_last(&path, b'/').0))
    }

    pub fn beside_loaded(&mut self) -> bool {
        let modules = self.context.target.libraries.modules();
        let mut named = modules.filter(|module| module.file_name().starts_with(b"librocprofiler-"));
        named.any(|module| self.in_directory(split_last(module.path(), b'/').0))
    }

    pub fn at(&mut self, path: &[u8]) -> bool {
        let root = &self.context.root;
        match root.absolute(path).and_then(|given_path| Ok((root.walk(&given_path)?, given_path))) {
            Ok((node, given_path)) if node.is_file() && !self.skips(&node) => {
                self.found = Some(Library { node, given_path })
            }
            Ok((node, _)) if node.obstacle != Some(Obstacle::Hidden) => {}
            _ => self.is_unsure = true,
        }
        self.found.is_some()
    }

    fn skips(&self, node: &Node) -> bool {
        !node.allows(&self.context.root, Access::READ_OK)
            || (!self.is_musl && node.open().is_ok_and(|file| is_foreign(&file)))
    }

    fn in_directory(&mut self, directory: &[u8]) -> bool {
        let (name, looks_for_variants) = (self.name, self.looks_for_variants);
        let mut is_at = |above: &[u8], level: &[u8]| {
            Bytes::concat(&[directory, above, level, b"/", name]).is_ok_and(|path| self.at(&path))
        };
        if looks_for_variants {
            words(CPU_LEVELS).any(|level| is_at(b"/glibc-hwcaps/", level))
        } else {
            is_at(b"", b"")
        }
    }

    /// Without an `origin`, `$ORIGIN` is the main program's directory.
    fn in_list(&mut self, list: &[u8], origin: Option<&[u8]>) -> bool {
        !list.is_empty()
            && list.split(|byte| matches!(byte, b':' | b';' | b'\n')).any(|entry| self.in_entry(entry, origin))
    }

    fn in_entry(&mut self, entry: &[u8], origin: Option<&[u8]>) -> bool {
        if entry.is_empty() {
            return !self.is_musl && self.in_directory(b".");
        }
        let after_origin = entry.strip_prefix(b"$ORIGIN").or(entry.strip_prefix(b"${ORIGIN}"));
        // $LIB and $PLATFORM are the loader's secret.
        self.is_unsure |= contains(after_origin.unwrap_or(entry), b"$");
        let Some(rest) = after_origin else { return self.in_directory(entry) };
        let Context { target, root, .. } = self.context;
        let program = target.libraries.modules().next().filter(|_| origin.is_none());
        let program = program.and_then(|program| root.path_at(program.address())).unwrap_or_default();
        Bytes::concat(&[origin.unwrap_or(split_last(&program, b'/').0), rest])
            .is_ok_and(|path| self.in_directory(&path))
    }

    /// The loader read the variable at start. The live one only stands in for a copy that is lost.
    fn in_variable(&mut self) -> bool {
        let initial = self.context.target.process.environment(None).ok().filter(Environment::is_intact);
        let list = initial.as_ref().unwrap_or(&self.context.environment).get("LD_LIBRARY_PATH");
        self.in_list(list.unwrap_or_default(), None)
    }

    fn in_run_path(&mut self, image: &Image, origin: Option<&[u8]>) -> bool {
        image.text_of(DT_RUNPATH).or_else(|| image.text_of(DT_RPATH)).is_some_and(|list| self.in_list(&list, origin))
    }

    /// With glibc, a `DT_RUNPATH` in the program or in the library that asks cuts off the paths above it.
    pub fn inherits(&self, image: &Image) -> bool {
        self.is_musl || image.entry(DT_RUNPATH).is_none()
    }

    fn in_program_path(&mut self) -> bool {
        let target = self.context.target;
        let program = target.libraries.modules().next().and_then(|program| program.image(target.process.memory()));
        program.is_some_and(|program| self.inherits(&program) && self.in_run_path(&program, None))
    }

    fn read(&self, path: &[u8]) -> Option<Bytes> {
        file::read_all(self.context.root.walk(path).ok()?.open().ok()?.as_fd()).ok()
    }
}
