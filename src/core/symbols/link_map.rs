//! The loader's own list of what it has loaded.
//!
//! Unlike `/proc/<pid>/maps`, it costs nothing for unrelated mappings, and it cannot mistake a
//! file mapped as data for a loaded library. glibc and musl publish it in the same form.

use elf::abi::DT_DEBUG;
use elf::segment::Elf64_Phdr;

use super::image::{Bias, Image};
use crate::buffer::pages::{Bytes, PageBox, PageVec};
use crate::buffer::text::split_last;
use crate::error::Result;
use crate::memory::{Address, Source};
use crate::sys::PAGE;
use crate::{bail, error};

const MAX_MODULES: usize = 1 << 16;
const MAX_NAME_BYTES: usize = 16 << 20;
const NEXT_AT: u64 = 24;
/// How far into a node the loader's note of the program headers may be. glibc's is near word 90.
const NODE_WORDS: u64 = 160;

/// What the auxiliary vector says of the main program.
#[derive(Debug, Default, Clone, Copy)]
pub struct Executable {
    pub headers: Address,
    pub count: u64,
    /// Null if it has none, as when it is itself the loader.
    pub loader: Address,
}

struct Entry {
    node: Address,
    bias: u64,
    dynamic: Address,
    name: core::ops::Range<usize>,
}

#[derive(Default)]
pub struct LinkMap {
    entries: PageVec<Entry>,
    names: Bytes,
    /// Whether it was started as `ld.so ./program`.
    pub is_run_by_loader: bool,
    /// False while the loader is in the middle of adding or removing a library.
    pub is_settled: bool,
}

#[derive(Clone, Copy)]
pub struct Module<'m> {
    map: &'m LinkMap,
    entry: &'m Entry,
}

impl LinkMap {
    /// The list is empty for a static program, and for one whose loader has not run yet.
    pub fn read(memory: &dyn Source, executable: Executable) -> Result<Self> {
        let is_run_by_loader = executable.loader == Address::NULL;
        let mut map = Self { is_run_by_loader, is_settled: true, ..Self::default() };
        executable.debug_address(memory).map_or(Ok(()), |debug| map.walk(memory, debug))?;
        Ok(map)
    }

    fn walk(&mut self, memory: &dyn Source, debug: Address) -> Result<()> {
        let broken = || error!(MalformedTarget, "its loader's list of libraries cannot be read");
        let [_version, mut node, _breakpoint, state] = memory.words(debug).map_err(|_| broken())?;
        self.is_settled = state as u32 == 0;
        let mut previous = 0;
        while node != 0 {
            if self.entries.len() == MAX_MODULES {
                bail!(Limit, "it has more than {} libraries", MAX_MODULES);
            }
            let [bias, name, dynamic, next, back] = memory.words(Address(node)).map_err(|_| broken())?;
            // This ends a cycle, and catches a list that changed under us.
            if back != previous {
                return Err(broken());
            }
            // A node that `dlclose` has just freed can look like the last, but is no longer linked.
            if next == 0 && back != 0 {
                memory.refresh();
                if memory.pointer(Address(back) + NEXT_AT) != Ok(Address(node)) {
                    return Err(broken());
                }
            }
            let start = self.names.len();
            if name != 0 {
                memory.append_string(Address(name), &mut self.names, MAX_NAME_BYTES).map_err(|_| broken())?;
                self.names.pop();
            }
            self.entries.push(Entry {
                node: Address(node),
                bias,
                dynamic: Address(dynamic),
                name: start..self.names.len(),
            })?;
            (previous, node) = (node, next);
        }
        Ok(())
    }

    /// In the loader's order of search, the main program first.
    pub fn modules(&self) -> impl Iterator<Item = Module<'_>> {
        self.entries.iter().map(|entry| Module { map: self, entry })
    }

    /// The first definition of a function, as the loader would bind it.
    pub fn function(&self, memory: &dyn Source, name: &str) -> Option<(Module<'_>, Address)> {
        self.modules().find_map(|module| Some((module, module.image(memory)?.function(name)?)))
    }

    /// The C library. musl's is also its loader.
    pub fn libc(&self) -> Option<Module<'_>> {
        self.modules().find(|module| module.is_named("libc") || module.is_musl())
    }
}

impl Executable {
    /// Finds `r_debug`. Not every program has `DT_DEBUG`, and the loader has none when it is run as
    /// one. But it exports the address too: glibc's as the structure, musl's as a pointer.
    fn debug_address(self, memory: &dyn Source) -> Option<Address> {
        let program = Image::new(memory, self.headers, self.count, Bias::FromHeaders);
        if let Some(address) = program.and_then(|program| program.entry(DT_DEBUG)) {
            return Address(address).non_null();
        }
        let loader = Image::at_header(memory, self.loader.non_null().unwrap_or(self.headers.align_down(PAGE)))?;
        loader.variable("_r_debug").or_else(|| memory.pointer(loader.variable("_dl_debug_addr")?).ok()?.non_null())
    }
}

impl<'m> Module<'m> {
    /// The path as it was given to the loader: possibly relative, and empty for the main program.
    pub fn path(self) -> &'m [u8] {
        self.map.names.get(self.entry.name.clone()).unwrap_or_default()
    }

    pub fn file_name(self) -> &'m [u8] {
        split_last(self.path(), b'/').1
    }

    pub fn is_named(self, stem: &str) -> bool {
        is_library(self.path(), stem)
    }

    pub fn is_musl(self) -> bool {
        // Only musl calls its library plain libc.so; glibc's file of that name is a linker script.
        self.is_named("ld-musl-x86_64") || self.is_named("libc.musl-x86_64") || self.file_name() == b"libc.so"
    }

    /// An address inside the module, by which to find its mapping.
    pub fn address(self) -> Address {
        self.entry.dynamic
    }

    pub fn image(self, memory: &dyn Source) -> Option<PageBox<Image<'_>>> {
        let Entry { node, bias, dynamic, .. } = *self.entry;
        let is_this = |image: &PageBox<Image>| image.dynamic_address() == dynamic;
        if let Some(image) = Image::at_header(memory, Address(bias)).filter(is_this) {
            return Some(image);
        }
        // It was not linked at 0, or patchelf has moved its program headers. The loader keeps their
        // address in the private part of the node, and only the right ones lead back to `dynamic`.
        let mut window = [0; 3];
        memory.each_word(node, NODE_WORDS).find_map(|word| {
            window = [window[1], window[2], word];
            // musl follows the address with their count and size; glibc with the entry point and count.
            let count = if word == size_of::<Elf64_Phdr>() as u64 { window[1] } else { word } as u16;
            let at = Address(window[0]).non_null().filter(|_| count != 0)?;
            Image::new(memory, at, count.into(), Bias::AgentAddresses(bias)).filter(is_this)
        })
    }
}

/// Whether `path` names the library `stem`, with any version or with the hash that wheel builders
/// add: `stem.so`, `stem.so.1.2`, `stem-1a2b3c4d.so.1`, `stem-2.17.so`.
pub fn is_library(path: &[u8], stem: &str) -> bool {
    let Some(rest) = split_last(path, b'/').1.strip_prefix(stem.as_bytes()) else { return false };
    let Some(at) = rest.windows(3).position(|window| window == b".so") else { return false };
    let is_tag = |byte: &u8| byte.is_ascii_hexdigit() || matches!(byte, b'.' | b'-');
    matches!(rest.first(), Some(b'.' | b'-')) && rest[..at].iter().all(is_tag)
}

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    use super::*;

    /// A list of three nodes, of which the second may be freed between two reads.
    struct Changing {
        is_freed: bool,
        is_refreshed: Cell<bool>,
    }

    impl Source for Changing {
        fn read(&self, at: Address, buffer: &mut [u8]) -> rustix::io::Result<()> {
            let after_first = if self.is_freed && self.is_refreshed.get() { 120 } else { 80 };
            let after_second = if self.is_freed { 0 } else { 120 };
            let words: [[u64; 5]; 4] =
                [[1, 40, 0, 0, 0], [0, 0, 0, after_first, 0], [0, 0, 0, after_second, 40], [0, 0, 0, 0, 80]];
            let bytes: Vec<u8> = words.as_flattened().iter().flat_map(|word| word.to_ne_bytes()).collect();
            Bytes::concat(&[&bytes])?.read(at, buffer)
        }

        fn refresh(&self) {
            self.is_refreshed.set(true);
        }
    }

    #[test]
    fn a_node_freed_during_the_walk_is_not_taken_for_the_last() {
        for (is_freed, expected) in [(false, Ok(3)), (true, Err(crate::error::Cause::MalformedTarget))] {
            let mut map = LinkMap::default();
            let walked = map.walk(&Changing { is_freed, is_refreshed: Cell::new(false) }, Address::NULL);
            assert_eq!(walked.map(|()| map.entries.len()).map_err(|error| error.cause()), expected);
        }
    }

    #[test]
    fn a_library_is_known_under_any_version_or_hash() {
        for name in ["libx.so", "/a b/libx.so.0.6.0", "libx-1a2b3c4d.so.1", "libx-2.17.so"] {
            assert!(is_library(name.as_bytes(), "libx"), "{name}");
        }
        for name in ["libxa.so", "libx-tool.so", "libx.so/other.so", "libx", "mylibx.so"] {
            assert!(!is_library(name.as_bytes(), "libx"), "{name}");
        }
    }
}
