//! Where the target's loader would find a library that is given by name.

use elf::abi::{DT_RPATH, DT_RUNPATH};
use rustix::fd::AsFd;

use super::Scene;
use crate::process::root::{Node, Obstacle};
use crate::symbols::Image;
use crate::sys::file;
use crate::sys::pages::{Bytes, PageBox};
use crate::text::{contains, pieces, split_last};

const DEFAULT_DIRECTORIES: &[u8] =
    b"/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib:/usr/local/lib";

/// One search, which ends at the first find.
pub struct Search<'a> {
    scene: &'a Scene<'a>,
    name: &'a [u8],
    pub found: Option<PageBox<Node>>,
    /// Whether there was a place that we could not look into.
    pub is_unsure: bool,
}

impl<'a> Search<'a> {
    pub fn new(scene: &'a Scene, name: &'a [u8]) -> Self {
        Self { scene, name, found: None, is_unsure: false }
    }

    /// In the run path of `image`, whose own directory is `origin`.
    pub fn in_run_path(&mut self, image: &Image, origin: Option<&[u8]>) -> bool {
        image.text_of(DT_RUNPATH).or_else(|| image.text_of(DT_RPATH)).is_some_and(|list| self.in_list(&list, origin))
    }

    /// In the places that do not depend on who asks.
    pub fn in_system(&mut self) -> bool {
        let Scene { target, environment, .. } = self.scene;
        // The loader read the variable at start, but a process title may have wiped that copy.
        let initial = target.process.environment(None).ok();
        let mut lists =
            initial.iter().chain([environment]).filter_map(|environment| environment.get("LD_LIBRARY_PATH"));
        lists.any(|list| self.in_list(list, None))
            || self.in_program_path()
            || self.in_cache()
            || self.in_list(DEFAULT_DIRECTORIES, None)
            || self.read(b"/etc/ld-musl-x86_64.path").is_some_and(|list| self.in_list(&list, None))
    }

    /// Beside ROCm's own libraries. Trying the loader's name first saves reading `maps`.
    pub fn in_rocm(&mut self) -> bool {
        let Scene { target, root, .. } = self.scene;
        let mut named = target.libraries.modules().filter(|module| module.file_name().starts_with(b"librocprofiler-"));
        named.any(|module| self.in_directory(split_last(module.path(), b'/').0))
            || target.install_library(root).is_some_and(|path| self.in_directory(split_last(&path, b'/').0))
    }

    pub fn at(&mut self, path: &[u8]) -> bool {
        let root = &self.scene.root;
        match root.absolute(path).and_then(|path| root.walk(&path)) {
            Ok(node) if node.is_file() => self.found = Some(node),
            Ok(node) if node.obstacle != Some(Obstacle::Hidden) => {}
            _ => self.is_unsure = true,
        }
        self.found.is_some()
    }

    fn in_directory(&mut self, directory: &[u8]) -> bool {
        Bytes::concat(&[directory, b"/", self.name]).is_ok_and(|path| self.at(&path))
    }

    fn in_list(&mut self, list: &[u8], origin: Option<&[u8]>) -> bool {
        pieces(list, b":;\n").any(|directory| {
            match (directory.strip_prefix(b"$ORIGIN").or(directory.strip_prefix(b"${ORIGIN}")), origin) {
                (Some(rest), Some(origin)) => Bytes::concat(&[origin, rest]).is_ok_and(|path| self.in_directory(&path)),
                (Some(_), None) => false,
                (None, _) => {
                    // $LIB and $PLATFORM are the loader's secret.
                    self.is_unsure |= contains(directory, b"$");
                    self.in_directory(directory)
                }
            }
        })
    }

    /// The main program's `DT_RPATH` serves every library; its `DT_RUNPATH` only itself.
    fn in_program_path(&mut self) -> bool {
        let target = self.scene.target;
        let program = target.libraries.modules().next();
        let list = program.and_then(|program| program.image(target.process.memory())?.text_of(DT_RPATH));
        list.is_some_and(|list| {
            let path = program.and_then(|program| self.scene.root.path_at(program.address()));
            self.in_list(&list, path.as_deref().map(|path| split_last(path, b'/').0))
        })
    }

    /// Every format of glibc's cache holds its paths as plain strings.
    fn in_cache(&mut self) -> bool {
        let Some(Ok(cache)) = self.scene.root.walk(b"/etc/ld.so.cache").ok().map(|node| node.open()) else {
            return false;
        };
        let found = file::any_record(cache.as_fd(), 0, &mut |path| {
            path.starts_with(b"/") && split_last(path, b'/').1 == self.name && self.at(path)
        });
        found == Ok(true)
    }

    fn read(&self, path: &[u8]) -> Option<Bytes> {
        file::read_all(self.scene.root.walk(path).ok()?.open().ok()?.as_fd()).ok()
    }
}
