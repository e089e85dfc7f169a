//! The programs and libraries that processes have mapped. What is learnt of one serves every process that has it.

use std::ops::Range;
use std::rc::Rc;

use elf::abi::{ELFMAGIC, PT_DYNAMIC, PT_GNU_EH_FRAME, PT_LOAD};
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader};
use elf::segment::{ProgramHeader, SegmentTable};
use rocinject_core::memory::{Address, Source};
use rocinject_core::process::Process;
use rocinject_core::sys::file::{self, Metadata};
use rocinject_profile::model::Map;
use rocinject_profile::order::Order;
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;

use super::call::imported_callee;
use super::cfi::Rule;
use super::maps::{Mapping, Maps};
use super::symbols::{Position, SymbolTable};
use crate::memory::{read_array, read_vec};
use crate::model::NativeFrame;

/// The start of a file, which holds its headers and as a rule its build id.
type Start = [u8; 1024];

const PROGRAM_HEADER: usize = 56;
/// How many entry points of one library are looked up. Each takes a scan of its symbols.
const MAX_ENTRY_POINTS: usize = 64;

/// Its addresses are those at which it was linked.
struct Library {
    inode: u64,
    start: Start,
    header: FileHeader<LittleEndian>,
    /// From its first segment to the end of its last.
    extent: Range<u64>,
    dynamic: Option<u64>,
    frame_index: Option<u64>,
    rules: Map<u64, Option<Rc<Rule>>>,
    functions: Map<u64, Option<String>>,
    /// Addresses that stacks hold, and that are not yet in `functions`. One scan of the symbols names them all.
    unnamed: Vec<u64>,
    /// The function that starts at each address by which another library has reached a frame with no name.
    entry_points: Map<u64, Option<String>>,
}

#[derive(Default)]
pub struct Libraries(Vec<Library>);

/// One process's copy of a library.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Loaded {
    library: usize,
    bias: u64,
}

/// The address of an instruction in a process.
#[derive(Debug, Clone, Copy)]
pub struct Location {
    address: u64,
    loaded: Option<Loaded>,
    /// Where its frame returns to, if that is outside its library.
    outside_return: Option<Address>,
}

impl Location {
    /// `caller` is the last byte of the call that made this frame.
    pub(super) fn note_caller(&mut self, caller: Self) {
        self.outside_return = (caller.loaded != self.loaded).then_some(Address(caller.address) + 1);
    }
}

/// Where one process has its libraries.
pub struct AddressSpace<'m> {
    /// It may be cached, since only code and its tables are read.
    pub memory: &'m dyn Source,
    pub maps: Maps,
    /// By the address of the ELF header.
    loaded: Map<u64, Option<Loaded>>,
}

impl Library {
    fn read(memory: &dyn Source, maps: &Maps, head: &Mapping, start: Start) -> Option<Self> {
        let (ident, tail) = start.split_at(elf::abi::EI_NIDENT);
        let header = FileHeader::parse_tail(elf::file::parse_ident(ident).ok()?, tail).ok()?;
        // patchelf moves the program headers to the end of the file.
        let at = maps.address_in_file(head, header.e_phoff).filter(|_| header.class == Class::ELF64)?;
        let bytes = read_vec(memory, Address(at), usize::from(header.e_phnum) * PROGRAM_HEADER)?;
        let headers = SegmentTable::new(LittleEndian, Class::ELF64, &bytes);
        let of_kind = |kind| headers.iter().filter(move |header: &ProgramHeader| header.p_type == kind);
        let (first, last) = (of_kind(PT_LOAD).next()?, of_kind(PT_LOAD).last()?);
        Some(Self {
            inode: head.inode,
            start,
            header,
            extent: first.p_vaddr.checked_sub(first.p_offset)?..last.p_vaddr.checked_add(last.p_memsz)?,
            dynamic: of_kind(PT_DYNAMIC).next().map(|header| header.p_vaddr),
            frame_index: of_kind(PT_GNU_EH_FRAME).next().map(|header| header.p_vaddr),
            rules: Map::default(),
            functions: Map::default(),
            unnamed: Vec::new(),
            entry_points: Map::default(),
        })
    }

    /// Its file, if one of the ways to it leads to the very file that is mapped.
    fn open(&self, process: &Process, head: &Mapping) -> Option<OwnedFd> {
        let in_its_root = [b"root", &head.path[..]].concat();
        let mapped = format!("map_files/{:x}-{:x}", head.range.start, head.range.end);
        [&in_its_root[..], &head.path, b"exe", mapped.as_bytes()].into_iter().find_map(|path| {
            // An overlay may put the number of a layer in the high bits of an inode's.
            let is_same = |file: &Metadata| file.is_file() && file.id[1] as u32 == self.inode as u32;
            Metadata::at(process.dir(), path).ok().filter(is_same)?;
            let file = file::open(process.dir(), path, OFlags::RDONLY | OFlags::NONBLOCK).ok()?;
            (read_array(&file, Address::NULL) == Some(self.start)).then_some(file)
        })
    }

    /// Only a file has the full table of symbols, unless it is stripped. The exported ones are in memory.
    fn symbols<'s>(&self, memory: &'s dyn Source, bias: u64, file: Option<&'s OwnedFd>) -> Option<SymbolTable<'s>> {
        let full = file.and_then(|file| SymbolTable::of_file(file, &self.header));
        let exported = self.dynamic.and_then(|dynamic| SymbolTable::exported(memory, bias, dynamic, &self.extent));
        // The full table has the exported functions too, unless it was stripped down to a few.
        [full, exported].into_iter().flatten().max_by_key(|table| table.count)
    }

    fn name_functions(&mut self, memory: &dyn Source, bias: u64, file: Option<OwnedFd>) {
        self.unnamed.order();
        self.unnamed.dedup();
        self.functions.extend(self.unnamed.iter().map(|&address| (address, None)));
        if let Some(table) = self.symbols(memory, bias, file.as_ref()) {
            let names = table.functions_at(&self.unnamed, Position::Anywhere);
            self.functions.extend(self.unnamed.iter().copied().zip(names));
        }
        self.unnamed.clear();
    }

    /// The function of this library that was imported and called just before `next`.
    ///
    /// One that ends in a jump leaves no frame. Each of HIP's does, to a function that has no name once stripped.
    fn called_before(&mut self, memory: &dyn Source, bias: u64, next: Address) -> Option<String> {
        let start = (imported_callee(memory, next)? - bias).0;
        if self.extent.contains(&start)
            && !self.entry_points.contains_key(&start)
            && self.entry_points.len() < MAX_ENTRY_POINTS
        {
            let name = self.symbols(memory, bias, None)?.functions_at(&[start], Position::Start).pop().flatten();
            self.entry_points.insert(start, name);
        }
        self.entry_points.get(&start)?.clone()
    }
}

impl<'m> AddressSpace<'m> {
    pub fn new(memory: &'m dyn Source, maps: Maps) -> Self {
        Self { memory, maps, loaded: Map::default() }
    }

    /// Finds the library of an instruction, and notes that the instruction will need a name.
    pub(super) fn locate(&mut self, libraries: &mut Libraries, address: u64) -> Location {
        let loaded = self.maps.head_of(address).and_then(|head| {
            *self.loaded.entry(head.range.start).or_insert_with(|| libraries.load(self.memory, &self.maps, head))
        });
        if let Some(Loaded { library, bias }) = loaded {
            let (library, linked) = (&mut libraries.0[library], address.wrapping_sub(bias));
            if !library.functions.contains_key(&linked) {
                library.unnamed.push(linked);
            }
        }
        Location { address, loaded, outside_return: None }
    }

    /// How to unwind from a location, and where its function is in this process.
    pub(super) fn rule(&self, libraries: &mut Libraries, location: Location) -> Option<(Rc<Rule>, Range<u64>)> {
        let Loaded { library, bias } = location.loaded?;
        let (library, linked) = (&mut libraries.0[library], location.address.wrapping_sub(bias));
        let index = library.frame_index?;
        let rule =
            library.rules.entry(linked).or_insert_with(|| Rule::find(self.memory, bias, index, linked).map(Rc::new));
        rule.as_ref()
            .map(|rule| (rule.clone(), rule.function.start.wrapping_add(bias)..rule.function.end.wrapping_add(bias)))
    }

    /// Without `process`, only exported functions have names.
    pub fn name(&self, libraries: &mut Libraries, process: Option<&Process>, location: Location) -> NativeFrame {
        let (Some(Loaded { library, bias }), Some(head)) = (location.loaded, self.maps.head_of(location.address))
        else {
            return NativeFrame { function: None, library: None, offset: location.address };
        };
        let (library, linked) = (&mut libraries.0[library], location.address.wrapping_sub(bias));
        if !library.unnamed.is_empty() {
            let file = process.and_then(|process| library.open(process, head));
            library.name_functions(self.memory, bias, file);
        }
        let own_name = library.functions.get(&linked).cloned().flatten();
        NativeFrame {
            function: own_name.or_else(|| library.called_before(self.memory, bias, location.outside_return?)),
            library: Some(String::from_utf8_lossy(&head.path).into_owned()),
            offset: linked,
        }
    }
}

impl Libraries {
    fn load(&mut self, memory: &dyn Source, maps: &Maps, head: &Mapping) -> Option<Loaded> {
        let start: Start =
            read_array(memory, Address(head.range.start)).filter(|start| start.starts_with(&ELFMAGIC))?;
        let library = match self.0.iter().position(|known| known.inode == head.inode && known.start == start) {
            Some(index) => index,
            None => {
                self.0.push(Library::read(memory, maps, head, start)?);
                self.0.len() - 1
            }
        };
        Some(Loaded { library, bias: head.range.start.wrapping_sub(self.0[library].extent.start) })
    }
}
