//! One ELF object: its segments and its dynamic section.

use elf::abi::*;
use elf::dynamic::Dyn;
use elf::endian::LittleEndian;
use elf::file::{Class, Elf64_Ehdr, FileHeader, parse_ident};
use elf::parse::{ParseAt, ParsingTable};
use elf::segment::{Elf64_Phdr, ProgramHeader};

use crate::buffer::pages::PageBox;
use crate::memory::{Address, Source};

/// Linkers make about a dozen, and each run of patchelf may add one.
const MAX_HEADERS: usize = 64;
const MAX_DYNAMIC_ENTRIES: u64 = 4096;
const DYNAMIC_ENTRY: u64 = 16;

/// A `PT_LOAD`, at its link-time address.
#[derive(Debug, Clone, Copy)]
pub struct Segment {
    pub start: u64,
    pub size: u64,
    pub flags: u32,
    offset: u64,
    file_size: u64,
}

impl Segment {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.size)
    }

    /// The size that the file needs to have for this segment.
    pub fn file_end(&self) -> u64 {
        if self.file_size == 0 { 0 } else { self.offset.saturating_add(self.file_size) }
    }
}

/// Link-time addresses of the tables that a symbol lookup needs.
#[derive(Default)]
pub(super) struct Tables {
    pub strings: Option<u64>,
    pub symbols: Option<u64>,
    pub gnu_hash: Option<u64>,
    pub sysv_hash: Option<u64>,
    pub versions: Option<u64>,
}

/// What the loader added to each address of an object.
pub(super) enum Bias {
    /// It is not loaded.
    File,
    AgentAddresses(u64),
    /// The program headers say where they were linked.
    FromHeaders,
}

pub struct Image<'s> {
    source: &'s dyn Source,
    /// What the loader added to each address, or `None` for a file.
    bias: Option<u64>,
    segments: heapless::Vec<Segment, MAX_HEADERS>,
    dynamic: u64,
    pub(super) tables: Tables,
}

impl<'s> Image<'s> {
    /// Reads a file, which must be an x86_64 shared object.
    pub fn of_file(source: &'s dyn Source) -> Option<PageBox<Self>> {
        let header = header(source, Address::NULL).filter(|header| header.e_type == ET_DYN)?;
        Self::new(source, Address(header.e_phoff), header.e_phnum.into(), Bias::File)
    }

    /// Reads a loaded object that was linked at 0, from its ELF header at `start`.
    pub(super) fn at_header(source: &'s dyn Source, start: Address) -> Option<PageBox<Self>> {
        let header = header(source, start)?;
        Self::new(source, start + header.e_phoff, header.e_phnum.into(), Bias::AgentAddresses(start.0))
    }

    /// Reads an object from the `count` program headers at `at`.
    pub(super) fn new(source: &'s dyn Source, at: Address, count: u64, bias: Bias) -> Option<PageBox<Self>> {
        let mut bytes = [0; MAX_HEADERS * size_of::<Elf64_Phdr>()];
        let bytes = bytes.get_mut(..(count as usize).checked_mul(size_of::<Elf64_Phdr>())?)?;
        source.read(at, bytes).ok()?;
        let headers = ParsingTable::<_, ProgramHeader>::new(LittleEndian, Class::ELF64, bytes);
        let mut own_address = None;
        let (mut segments, mut dynamic) = (heapless::Vec::new(), None);
        for header in headers.iter() {
            let (start, size, flags) = (header.p_vaddr, header.p_memsz, header.p_flags);
            let (offset, file_size) = (header.p_offset, header.p_filesz);
            match header.p_type {
                PT_LOAD => segments.push(Segment { start, size, flags, offset, file_size }).ok()?,
                PT_DYNAMIC => dynamic = Some(start),
                PT_PHDR => own_address = Some(start),
                _ => {}
            }
        }
        let bias = match bias {
            Bias::File => None,
            Bias::AgentAddresses(bias) => Some(bias),
            Bias::FromHeaders => Some((at - own_address?).0),
        };
        let mut image =
            PageBox::new(Self { source, bias, segments, dynamic: dynamic?, tables: Tables::default() }).ok()?;
        let mut tables = Tables::default();
        for (tag, value) in image.entries() {
            *match tag {
                DT_STRTAB => &mut tables.strings,
                DT_SYMTAB => &mut tables.symbols,
                DT_GNU_HASH => &mut tables.gnu_hash,
                DT_HASH => &mut tables.sysv_hash,
                DT_VERSYM => &mut tables.versions,
                _ => continue,
            } = Some(image.unrelocated(value));
        }
        image.tables = tables;
        Some(image)
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// Where a link-time address is in the target.
    pub fn loaded(&self, address: u64) -> Address {
        Address(address) + self.bias.unwrap_or(0)
    }

    /// Whether `address`, in the target, belongs to this object.
    pub fn holds(&self, address: Address) -> bool {
        self.segment_of((address - self.bias.unwrap_or(0)).0).is_some()
    }

    pub(super) fn dynamic_address(&self) -> Address {
        self.loaded(self.dynamic)
    }

    pub(super) fn segment_of(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| (segment.start..segment.end()).contains(&address))
    }

    /// glibc relocates some dynamic entries in place; musl and read-only sections do not.
    pub(super) fn unrelocated(&self, value: u64) -> u64 {
        let original = value.wrapping_sub(self.bias.unwrap_or(0));
        if self.segment_of(original).is_some() { original } else { value }
    }

    /// Reads as much of `buffer` as the segment at link-time `address` holds.
    pub(super) fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let segment = self.segment_of(address)?;
        let inside = address - segment.start;
        let len = segment.file_size.checked_sub(inside)?.min(buffer.len() as u64);
        let buffer = &mut buffer[..len as usize];
        let at = match self.bias {
            Some(bias) => Address(address) + bias,
            None => Address(segment.offset) + inside,
        };
        self.source.read(at, buffer).ok()?;
        Some(buffer)
    }

    /// Element `index` of the array of `T` at link-time `table`.
    pub(super) fn element<T: ParseAt>(&self, table: u64, index: u64) -> Option<T> {
        let size = T::size_for(Class::ELF64);
        let mut bytes = [0; 32];
        let bytes = self.read(table.wrapping_add(index.wrapping_mul(size as u64)), bytes.get_mut(..size)?)?;
        T::parse_at(LittleEndian, Class::ELF64, &mut 0, bytes).ok()
    }

    /// The tags and values of the dynamic section.
    pub fn entries(&self) -> Entries<'_> {
        Entries { image: self, index: 0, block: [0; _], held: 0 }
    }

    pub fn entry(&self, wanted: i64) -> Option<u64> {
        self.entries().find_map(|(tag, value)| (tag == wanted).then_some(value))
    }
}

pub struct Entries<'i> {
    image: &'i Image<'i>,
    index: u64,
    block: [u8; 48 * DYNAMIC_ENTRY as usize],
    held: usize,
}

impl Iterator for Entries<'_> {
    type Item = (i64, u64);

    fn next(&mut self) -> Option<Self::Item> {
        let offset = (self.index < MAX_DYNAMIC_ENTRIES).then_some(self.index * DYNAMIC_ENTRY)?;
        let mut inside = offset as usize % self.block.len();
        if inside == 0 {
            self.held = self.image.read(self.image.dynamic.wrapping_add(offset), &mut self.block)?.len();
        }
        let entry = Dyn::parse_at(LittleEndian, Class::ELF64, &mut inside, &self.block[..self.held]).ok()?;
        (entry.d_tag != DT_NULL).then(|| {
            self.index += 1;
            (entry.d_tag, entry.d_val())
        })
    }
}

fn header(source: &dyn Source, at: Address) -> Option<FileHeader<LittleEndian>> {
    let mut bytes = [0; size_of::<Elf64_Ehdr>()];
    source.read(at, &mut bytes).ok()?;
    let (ident, tail) = bytes.split_at(EI_NIDENT);
    let header = FileHeader::parse_tail(parse_ident(ident).ok()?, tail).ok()?;
    let ours = header.class == Class::ELF64
        && header.e_machine == EM_X86_64
        && matches!(header.osabi, ELFOSABI_SYSV | ELFOSABI_GNU)
        && usize::from(header.e_phentsize) == size_of::<Elf64_Phdr>();
    ours.then_some(header)
}

/// Whether `file` is ELF, but for another kind of machine.
pub fn is_foreign(file: &dyn Source) -> bool {
    let Ok([ident, _, kinds]) = file.words(Address::NULL) else { return false };
    let (class, machine) = ((ident >> 32) as u8, (kinds >> 16) as u16);
    ident.to_le_bytes().starts_with(&ELFMAGIC) && (class, machine) != (ELFCLASS64, EM_X86_64)
}
