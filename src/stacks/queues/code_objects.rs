//! Names kernels from the code objects that ROCr lists for debuggers.
//!
//! A loaded code object is in the GPU's memory, which we leave alone. Its list entry says where it
//! was loaded from, a file or the host's memory, and the symbols are read there.

use elf::abi::{EI_NIDENT, EM_AMDGPU, SHT_DYNSYM};
use elf::endian::LittleEndian;
use elf::file::{Class, Elf64_Ehdr, FileHeader, parse_ident};
use elf::parse::ParsingTable;
use elf::section::{Elf64_Shdr, SectionHeader};
use elf::symbol::Symbol;
use rocinject_core::buffer::pages::Bytes;
use rocinject_core::buffer::text::{number, split_once};
use rocinject_core::memory::{Address, Source};
use rocinject_core::process::Process;
use rocinject_core::process::root::Root;
use rocinject_core::symbols::LinkMap;
use rocinject_profile::model::Map;
use rustix::fd::OwnedFd;

use super::memory::ResidentMemory;

/// Stands for a kernel whose name cannot be found. It has no address, so that ranks compare equal.
pub const UNNAMED: &str = "(unnamed kernel)";

const MAX_CODE_OBJECTS: usize = 1 << 16;
/// A path of the greatest length, with every byte escaped.
const MAX_URI: usize = 16 << 10;
/// About 700,000 symbols.
const MAX_TABLE_BYTES: u64 = 16 << 20;
/// Kernels made from templates have names of several kilobytes.
const MAX_NAME: usize = 64 << 10;
/// How many different kernels of one process are looked up.
const MAX_LOOKUPS: usize = 256;

/// The address of `_amdgpu_r_debug` in each copy of ROCr.
pub(super) fn lists(process: &Process, libraries: &LinkMap) -> Vec<Address> {
    let copies = libraries.modules().filter(|module| module.is_named("libhsa-runtime64"));
    copies.filter_map(|module| module.image(process.memory())?.variable("_amdgpu_r_debug")).collect()
}

/// Where a code object was loaded from.
#[derive(Debug, PartialEq, Eq)]
pub enum Origin {
    Memory { start: Address, size: u64 },
    File { path: Vec<u8>, offset: u64 },
}

impl Origin {
    /// Parses `memory://PID#offset=0xN&size=N`, or `file://PATH` with an optional `#offset=N&size=N`.
    pub fn parse(uri: &[u8]) -> Option<Self> {
        let (place, range) = split_once(uri, b'#').unwrap_or((uri, b""));
        let field = |name: &[u8]| {
            let value = range.split(|&byte| byte == b'&').find_map(|field| field.strip_prefix(name))?;
            value.strip_prefix(b"0x").map_or_else(|| number(value, 10), |digits| number(digits, 16))
        };
        if place.starts_with(b"memory://") {
            return Some(Self::Memory { start: Address(field(b"offset=")?), size: field(b"size=")? });
        }
        Some(Self::File {
            path: percent_decode(place.strip_prefix(b"file://")?)?,
            offset: field(b"offset=").unwrap_or(0),
        })
    }

    /// Whether this memory may have been freed and used again for `later`. It would then give the wrong names.
    fn may_be_overwritten_by(&self, later: &Self) -> bool {
        let (&Self::Memory { start, size }, &Self::Memory { start: later_start, size: later_size }) = (self, later)
        else {
            return false;
        };
        start < later_start + later_size && later_start < start + size
    }
}

fn percent_decode(text: &[u8]) -> Option<Vec<u8>> {
    let mut pieces = text.split(|&byte| byte == b'%');
    let mut decoded = pieces.next()?.to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        decoded.push(number(digits, 16)? as u8);
        decoded.extend_from_slice(rest);
    }
    Some(decoded)
}

#[derive(Debug)]
pub struct CodeObject {
    /// What the loader added to each address. Code objects are linked at 0.
    pub bias: u64,
    pub origin: Option<Origin>,
}

/// The code objects in the `r_debug` at `list`, in order of loading, as far as the list is whole.
pub fn read_list(memory: &dyn Source, list: Address) -> Vec<CodeObject> {
    let mut objects = Vec::new();
    let Ok([_version, mut node]) = memory.words(list) else { return objects };
    let mut previous = 0;
    let mut uri = Bytes::default();
    while node != 0 && objects.len() < MAX_CODE_OBJECTS {
        let Ok([bias, name, _dynamic, next, back]) = memory.words(Address(node)) else { break };
        // This ends a cycle, and catches a list that changed under us.
        if back != previous {
            break;
        }
        uri.truncate(0);
        let is_read = memory.append_string(Address(name), &mut uri, MAX_URI).is_ok();
        let origin = uri.strip_suffix(b"\0").filter(|_| is_read).and_then(Origin::parse);
        objects.push(CodeObject { bias, origin });
        previous = node;
        node = next;
    }
    objects
}

/// The name of the kernel whose descriptor is at link-time `address` in the code object at `start`.
pub fn kernel_name(source: &dyn Source, start: Address, address: u64) -> Option<String> {
    let read = |offset: u64, size: u64| {
        let mut bytes = vec![0; Some(size).filter(|&size| size <= MAX_TABLE_BYTES)? as usize];
        source.read(start + offset, &mut bytes).ok().map(|()| bytes)
    };
    let header = read(0, size_of::<Elf64_Ehdr>() as u64)?;
    let (ident, tail) = header.split_at(EI_NIDENT);
    let header = FileHeader::<LittleEndian>::parse_tail(parse_ident(ident).ok()?, tail).ok()?;
    if header.class != Class::ELF64 || header.e_machine != EM_AMDGPU {
        return None;
    }
    let sections = read(header.e_shoff, u64::from(header.e_shnum) * size_of::<Elf64_Shdr>() as u64)?;
    let sections = ParsingTable::<_, SectionHeader>::new(LittleEndian, Class::ELF64, &sections);
    let table = sections.iter().find(|section| section.sh_type == SHT_DYNSYM)?;
    let strings = sections.get(table.sh_link as usize).ok()?;
    let symbols = read(table.sh_offset, table.sh_size)?;
    let symbols = ParsingTable::<_, Symbol>::new(LittleEndian, Class::ELF64, &symbols);
    let symbol = symbols.iter().find(|symbol| symbol.st_value == address && !symbol.is_undefined())?;
    let mut name = Bytes::default();
    source.append_string(start + strings.sh_offset + symbol.st_name.into(), &mut name, MAX_NAME).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b".kd\0")?).into_owned())
}

/// The names of one process's kernels. Nothing is read until the first is asked for.
pub(super) struct KernelNames<'a> {
    process: &'a Process,
    libraries: &'a LinkMap,
    memory: &'a ResidentMemory<'a>,
    unread_lists: Vec<Address>,
    objects: Vec<CodeObject>,
    known: Map<Address, Option<String>>,
}

impl<'a> KernelNames<'a> {
    pub fn new(
        process: &'a Process,
        libraries: &'a LinkMap,
        memory: &'a ResidentMemory<'a>,
        lists: Vec<Address>,
    ) -> Self {
        Self { process, libraries, memory, unread_lists: lists, objects: Vec::new(), known: Map::default() }
    }

    /// The kernel's name. One that cannot be found is not guessed at.
    pub fn get(&mut self, kernel: Address) -> String {
        for list in self.unread_lists.drain(..) {
            self.objects.extend(read_list(self.memory, list));
        }
        if !self.known.contains_key(&kernel) && self.known.len() < MAX_LOOKUPS {
            self.known.insert(kernel, self.look_up(kernel));
        }
        self.known.get(&kernel).cloned().flatten().unwrap_or_else(|| String::from(UNNAMED))
    }

    fn look_up(&self, kernel: Address) -> Option<String> {
        let below = self.objects.iter().enumerate().filter(|(_, object)| object.bias <= kernel.0);
        let (index, object) = below.max_by_key(|(_, object)| object.bias)?;
        let address = kernel.0 - object.bias;
        match object.origin.as_ref()? {
            origin @ &Origin::Memory { start, .. } => {
                let mut later = self.objects[index + 1..].iter().filter_map(|object| object.origin.as_ref());
                if later.any(|later| origin.may_be_overwritten_by(later)) {
                    return None;
                }
                kernel_name(self.memory, start, address)
            }
            Origin::File { path, offset } => match self.memory.space.in_deleted_file(self.mapped_path(path), *offset) {
                Some(start) => kernel_name(self.memory, start, address),
                None => kernel_name(&self.open(path)?, Address(*offset), address),
            },
        }
    }

    /// A library's path as `maps` has it, with links resolved.
    fn mapped_path<'p>(&'p self, path: &'p [u8]) -> &'p [u8] {
        let library = self.libraries.modules().find(|module| module.path() == path);
        library.and_then(|library| self.memory.space.path_at(library.address())).unwrap_or(path)
    }

    fn open(&self, path: &[u8]) -> Option<OwnedFd> {
        let status = self.process.status().ok()?;
        let root = Root::of(self.process, &status).ok()?;
        root.walk(&root.absolute(path).ok()?).ok()?.open().ok()
    }
}
