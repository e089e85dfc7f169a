//! Naming the function at an address, from a table of ELF symbols.

use std::ops::Range;

use elf::abi::{DT_GNU_HASH, DT_HASH, DT_NULL, DT_STRTAB, DT_SYMTAB, SHN_UNDEF, SHT_SYMTAB, STT_FUNC};
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader};
use elf::section::SectionHeaderTable;
use rocinject_core::buffer::pages::Bytes;
use rocinject_core::memory::{Address, Source};

use crate::demangle::{self, Detail};
use crate::memory::{field, read_array, read_vec, word};

const SYMBOL: usize = 24;
const SECTION_HEADER: usize = 64;
/// PyTorch's largest library has under a million.
const MAX_SYMBOLS: u64 = 1 << 24;
const MAX_DYNAMIC_ENTRIES: u64 = 4096;
const MAX_CHAIN: u64 = 4096;
/// How many symbols are read at once.
const BATCH: usize = 2048;
/// How many names of one function are compared. A linker can fold thousands of functions into one.
const MAX_ALIASES: usize = 16;
const MAX_MANGLED: usize = 16 << 10;
/// Of a longer name, this many bytes are kept.
const MAX_NAME: usize = 1024;

pub struct SymbolTable<'s> {
    source: &'s dyn Source,
    symbols: Address,
    pub count: u64,
    strings: Address,
}

/// Where in a function an address must be to get its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Anywhere,
    Start,
}

impl<'s> SymbolTable<'s> {
    /// `.symtab`, which a stripped file lacks.
    pub fn of_file(file: &'s dyn Source, header: &FileHeader<LittleEndian>) -> Option<Self> {
        let bytes = read_vec(file, Address(header.e_shoff), usize::from(header.e_shnum) * SECTION_HEADER)?;
        let sections = SectionHeaderTable::new(LittleEndian, Class::ELF64, &bytes);
        let symbols = sections.iter().find(|section| section.sh_type == SHT_SYMTAB)?;
        let strings = Address(sections.get(symbols.sh_link as usize).ok()?.sh_offset);
        Some(Self {
            source: file,
            symbols: Address(symbols.sh_offset),
            count: symbols.sh_size / SYMBOL as u64,
            strings,
        })
    }

    /// `.dynsym` of a loaded library, whose dynamic section and segments were linked at `dynamic` and `extent`.
    pub fn exported(memory: &'s dyn Source, bias: u64, dynamic: u64, extent: &Range<u64>) -> Option<Self> {
        let entries =
            (0..MAX_DYNAMIC_ENTRIES).map_while(|index| memory.words(Address(dynamic) + bias + 16 * index).ok());
        let entries: Vec<[u64; 2]> = entries.take_while(|&[tag, _]| tag != DT_NULL as u64).collect();
        let table = |wanted: i64| {
            let &[_, value] = entries.iter().find(|&&[tag, _]| tag == wanted as u64)?;
            // glibc relocates these in place. musl and the vDSO do not.
            Some(if extent.contains(&value.wrapping_sub(bias)) { Address(value) } else { Address(value) + bias })
        };
        let count = match table(DT_HASH) {
            Some(hash) => half_word(memory, hash + 4)?,
            None => count_by_gnu_hash(memory, table(DT_GNU_HASH)?)?,
        };
        Some(Self { source: memory, symbols: table(DT_SYMTAB)?, count, strings: table(DT_STRTAB)? })
    }

    /// For each of the ascending `addresses`, the function that holds it. The nearest symbol is not enough: the
    /// address may be in a function that has none.
    pub fn functions_at(&self, addresses: &[u64], position: Position) -> Vec<Option<String>> {
        let mut aliases = vec![Vec::new(); addresses.len()];
        let mut batch = vec![[0; SYMBOL]; BATCH];
        let count = self.count.min(MAX_SYMBOLS) as usize;
        for first in (0..count).step_by(BATCH) {
            let batch = &mut batch[..BATCH.min(count - first)];
            if self.source.read(self.symbols + (first * SYMBOL) as u64, batch.as_flattened_mut()).is_err() {
                break;
            }
            for (name, code) in batch.iter().filter_map(function) {
                let first = addresses.partition_point(|&address| address < code.start);
                let is_named =
                    |address| address < code.end && (position == Position::Anywhere || address == code.start);
                let inside = addresses[first..].iter().take_while(|&&address| is_named(address)).count();
                for names in aliases[first..first + inside].iter_mut().filter(|names| names.len() < MAX_ALIASES) {
                    names.push(name);
                }
            }
        }
        aliases.iter().map(|names| self.best_name(names)).collect()
    }

    /// The name that a programmer would call: `read` rather than `__read` or `__libc_read`.
    fn best_name(&self, offsets: &[u32]) -> Option<String> {
        let underscores = |name: &[u8]| name.iter().take_while(|&&byte| byte == b'_').count();
        let names = offsets.iter().filter_map(|&offset| self.string(offset));
        names.min_by_key(|name| (underscores(name), name.len())).map(|name| demangle(&name))
    }

    /// Without the version that may follow an `@`.
    fn string(&self, offset: u32) -> Option<Vec<u8>> {
        let mut text = Bytes::new();
        self.source.append_string(self.strings + offset.into(), &mut text, MAX_MANGLED).ok()?;
        text.split(|&byte| byte == 0 || byte == b'@').next().filter(|name| !name.is_empty()).map(<[u8]>::to_vec)
    }
}

/// The offset of its name and the addresses of its code, if the symbol defines a function.
fn function(symbol: &[u8; SYMBOL]) -> Option<(u32, Range<u64>)> {
    if symbol[4] & 0xf != STT_FUNC || u16::from_le_bytes(field(symbol, 6)?) == SHN_UNDEF {
        return None;
    }
    let start = word(symbol, 8)?;
    Some((u32::from_le_bytes(field(symbol, 0)?), start..start.checked_add(word(symbol, 16)?)?))
}

fn half_word(memory: &dyn Source, at: Address) -> Option<u64> {
    read_array(memory, at).map(|bytes| u32::from_le_bytes(bytes).into())
}

/// The last symbol ends the chain of the last bucket that is in use.
fn count_by_gnu_hash(memory: &dyn Source, table: Address) -> Option<u64> {
    let (buckets, first_hashed) = (half_word(memory, table)?, half_word(memory, table + 4)?);
    let chains = table + 16 + 8 * half_word(memory, table + 8)? + 4 * buckets;
    let from_the_last = (1..=buckets.min(MAX_CHAIN)).map_while(|back| half_word(memory, chains - 4 * back));
    let last_chain = from_the_last.into_iter().find(|&symbol| symbol != 0)?.checked_sub(first_hashed)?;
    let hashes = (last_chain..last_chain + MAX_CHAIN).map_while(|index| half_word(memory, chains + 4 * index));
    let length = hashes.into_iter().position(|hash| hash & 1 != 0)? as u64 + 1;
    Some(first_hashed + last_chain + length)
}

/// A C++ function's name without its parameters. Any other symbol stays as it is.
pub fn demangle(symbol: &[u8]) -> String {
    let name = demangle::demangle(symbol, Detail::NameOnly, MAX_NAME);
    let mut name = name.unwrap_or_else(|| String::from_utf8_lossy(symbol).into_owned());
    if name.len() > MAX_NAME {
        name.truncate(name.floor_char_boundary(MAX_NAME));
        name.push_str("...");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_named_only_inside_a_function_and_by_its_plainest_alias() {
        let symbol = |name: u64, kind: u8, start: u64, size: u64| [name | u64::from(kind) << 32 | 1 << 48, start, size];
        let symbols = [
            symbol(0, STT_FUNC, 100, 10),
            symbol(7, STT_FUNC, 100, 10),
            symbol(16, STT_FUNC, 120, 5),
            symbol(7, 1, 130, 8),
        ];
        let symbols: Vec<u8> = symbols.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
        let file = Bytes::concat(&[&symbols, b"__read\0read@@V1\0_ZN2at3addEii\0", &[0; 256]]).unwrap();
        let table =
            SymbolTable { source: &file, symbols: Address::NULL, count: 4, strings: Address(symbols.len() as u64) };
        let names = table.functions_at(&[99, 100, 109, 110, 124, 125, 130], Position::Anywhere);
        let names: Vec<_> = names.iter().map(Option::as_deref).collect();
        assert_eq!(names, [None, Some("read"), Some("read"), None, Some("at::add"), None, None]);
        let starts = table.functions_at(&[100, 101, 120, 130], Position::Start);
        assert_eq!(starts, [Some("read".into()), None, Some("at::add".into()), None]);
    }

    #[test]
    fn a_name_is_bounded_and_a_c_name_is_left_alone() {
        assert_eq!([demangle(b"f"), demangle(b"_Zbroken")], ["f", "_Zbroken"]);
        let long = demangle(format!("_Z5000{}v", "x".repeat(5000)).as_bytes());
        assert_eq!(long, format!("{}...", "x".repeat(MAX_NAME)));
    }
}
