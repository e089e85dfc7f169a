//! The dynamic tables of a mapped module. Reading them takes no lock and finds symbols that `dlsym` cannot reach.

#![allow(unsafe_code)]

use core::ffi::CStr;
use core::ops::Range;
use core::ptr::with_exposed_provenance;
use core::slice;

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_STRSZ: usize = 10;
const DT_SONAME: usize = 14;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;

const R_X86_64_GLOB_DAT: u32 = 6;
const R_X86_64_JUMP_SLOT: u32 = 7;
const STT_OBJECT: u8 = 1;
const STT_FUNC: u8 = 2;
const VERSYM_HIDDEN: u16 = 0x8000;

/// `Elf64_Sym`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    _other: u8,
    section: u16,
    value: usize,
    _size: usize,
}

/// `Elf64_Rela`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    _addend: isize,
}

/// An entry of the global offset table, through which a module reaches a symbol.
pub struct Import<'a> {
    pub name: &'a CStr,
    /// The entry's address. Until its first call, a lazily bound entry points into the module itself.
    pub entry: usize,
}

#[derive(Clone, Copy)]
pub struct Dynamic<'a> {
    table: &'a [[usize; 2]],
    bias: usize,
    /// What the table's addresses still lack: glibc mostly adds the bias in place, and musl does not.
    correction: usize,
    strings: usize,
}

impl<'a> Dynamic<'a> {
    /// # Safety
    /// `table` must be the dynamic segment of a module that the loader has accepted, and that stays mapped for `'a`.
    pub(crate) unsafe fn new(table: Range<usize>, bias: usize, is_inside: impl Fn(usize) -> bool) -> Option<Self> {
        // SAFETY: passed on to the caller.
        let table = unsafe { slice::from_raw_parts(with_exposed_provenance(table.start), table.len() / 16) };
        let raw = Self { table, bias, correction: 0, strings: 0 };
        let strings = raw.address(DT_STRTAB)?;
        let correction = [0, bias].into_iter().find(|&correction| is_inside(strings.wrapping_add(correction)))?;
        Some(Self { correction, strings: strings.wrapping_add(correction), ..raw })
    }

    pub fn soname(self) -> Option<&'a [u8]> {
        self.values(DT_SONAME).next().map(|offset| self.string(offset).to_bytes())
    }

    /// The whole string table.
    pub fn strings(self) -> &'a [u8] {
        // SAFETY: the size comes from the module's tables, which the loader trusts as well.
        unsafe {
            slice::from_raw_parts(with_exposed_provenance(self.strings), self.values(DT_STRSZ).next().unwrap_or(0))
        }
    }

    pub fn needed(self) -> impl Iterator<Item = &'a [u8]> {
        self.values(DT_NEEDED).map(move |offset| self.string(offset).to_bytes())
    }

    /// The address of a function or variable that this module itself defines, in its default version.
    pub fn symbol(self, name: &CStr) -> Option<usize> {
        let (symbols, versions) = (self.address(DT_SYMTAB)?, self.address(DT_VERSYM));
        let definition = |index: usize| {
            let symbol: Symbol = self.item(symbols, index);
            let is_default = versions.is_none_or(|versions| self.item::<u16>(versions, index) & VERSYM_HIDDEN == 0);
            let is_defined = symbol.section != 0 && matches!(symbol.info & 0xf, STT_OBJECT | STT_FUNC);
            (is_defined && is_default && self.string(symbol.name as usize) == name)
                .then(|| self.bias.wrapping_add(symbol.value))
        };
        match self.address(DT_GNU_HASH) {
            Some(table) => self.gnu_chain(table, name)?.find_map(definition),
            // The older table is rare, so it serves only to count the symbols.
            None => (0..self.item::<u32>(self.address(DT_HASH)?, 1) as usize).find_map(definition),
        }
    }

    pub fn imports(self) -> impl Iterator<Item = Import<'a>> {
        let tables = [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].into_iter();
        let tables = tables.filter_map(move |(table, size)| self.address(table).zip(self.values(size).next()));
        let relocations = tables.flat_map(move |(table, size)| {
            (0..size / size_of::<Relocation>()).map(move |index| self.item::<Relocation>(table, index))
        });
        let symbols = self.address(DT_SYMTAB);
        relocations.filter(|entry| matches!(entry.kind, R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT)).filter_map(
            move |entry| {
                let symbol: Symbol = self.item(symbols?, entry.symbol as usize);
                Some(Import { name: self.string(symbol.name as usize), entry: self.bias.wrapping_add(entry.offset) })
            },
        )
    }

    /// The indexes of the symbols whose names share a bucket with `name`.
    fn gnu_chain(self, table: usize, name: &CStr) -> Option<impl Iterator<Item = usize>> {
        let word = move |index: usize| self.item::<u32>(table, index) as usize;
        let (bucket_count, first_hashed, filter_size) = (word(0), word(1), word(2));
        let hash = name.to_bytes().iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let buckets = 4 + 2 * filter_size;
        let first = word(buckets + (hash as usize).checked_rem(bucket_count)?);
        let is_last = move |index: usize| word(buckets + bucket_count + index - first_hashed) & 1 != 0;
        let first = (first != 0 && first >= first_hashed).then_some(first);
        Some(core::iter::successors(first, move |&index| (!is_last(index)).then_some(index + 1)))
    }

    fn values(self, wanted: usize) -> impl Iterator<Item = usize> {
        let entries = self.table.iter().take_while(|[tag, _]| *tag != 0);
        entries.filter(move |[tag, _]| *tag == wanted).map(|[_, value]| *value)
    }

    fn address(self, tag: usize) -> Option<usize> {
        self.values(tag).next().map(|address| address.wrapping_add(self.correction))
    }

    fn string(self, offset: usize) -> &'a CStr {
        // SAFETY: the offset comes from the module's tables, which the loader trusts as well.
        unsafe { CStr::from_ptr(with_exposed_provenance(self.strings.wrapping_add(offset))) }
    }

    fn item<T: Copy>(self, table: usize, index: usize) -> T {
        // SAFETY: so do the table and the index, and each `T` here is made of integers.
        unsafe { with_exposed_provenance::<T>(table).wrapping_add(index).read_unaligned() }
    }
}
