//! Writes small ELF shared objects.

use elf::abi::*;
use elf::hash::{gnu_hash, sysv_hash};

use super::bytes_of;

/// The ELF header and four program headers. The first segment, the executable one, holds just these.
pub const CODE_SIZE: u64 = 64 + 4 * 56;
pub const LIBRARY: &str = "libneeded.so";
const BUCKETS: u32 = 3;

pub struct Symbol {
    pub name: String,
    pub kind: u8,
    /// From the link base.
    pub offset: u64,
    pub is_defined: bool,
    pub is_local: bool,
    /// Of a version other than the default one.
    pub is_hidden: bool,
}

#[derive(Default)]
pub struct Object {
    pub link_base: u64,
    pub has_gnu_hash: bool,
    pub symbols: Vec<Symbol>,
    /// The versions that it needs from [`LIBRARY`], and whether only weakly.
    pub needs: Vec<(String, bool)>,
    pub defines: Vec<String>,
    /// What the loader has added to the pointers in the dynamic section.
    pub relocation: u64,
    pub debug: u64,
}

impl Object {
    /// The file, and the offset of its dynamic section.
    pub fn write(&self) -> (Vec<u8>, u64) {
        let mut symbols: Vec<_> = self.symbols.iter().collect();
        symbols.sort_by_key(|symbol| gnu_hash(symbol.name.as_bytes()) % BUCKETS);
        let mut strings = format!("\0{LIBRARY}\0").into_bytes();
        let mut string = |text: &str| {
            strings.extend(text.bytes().chain([0]));
            (strings.len() - text.len() - 1) as u32
        };

        let (mut table, mut versions) = (vec![0; 24], vec![0; 2]);
        for symbol in &symbols {
            let info = u64::from(if symbol.is_local { STB_LOCAL } else { STB_GLOBAL } << 4 | symbol.kind);
            let head = u64::from(string(&symbol.name)) | info << 32 | u64::from(symbol.is_defined) << 48;
            table.extend(bytes_of(&[head, self.link_base + symbol.offset, 0]));
            versions.extend([2, u8::from(symbol.is_hidden) << 7]);
        }
        let next = |index: usize, count: usize, size: u32| if index + 1 == count { 0 } else { size };
        let mut needs = vec![1 | (self.needs.len() as u32) << 16, 1, 16, 0];
        for (index, (name, is_weak)) in self.needs.iter().enumerate() {
            let flags = if *is_weak { VER_FLG_WEAK.into() } else { 0 };
            needs.extend([sysv_hash(name.as_bytes()), flags, string(name), next(index, self.needs.len(), 16)]);
        }
        let mut defines = Vec::new();
        for (index, name) in self.defines.iter().enumerate() {
            let next = next(index, self.defines.len(), 28);
            defines.extend([1, 1 << 16, sysv_hash(name.as_bytes()), 20, next, string(name), 0]);
        }
        let hash = if self.has_gnu_hash { (DT_GNU_HASH, gnu_table(&symbols)) } else { (DT_HASH, sysv_table(&symbols)) };

        let halves = |values: &[u32]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let tables: [(i64, Vec<u8>); 6] = [
            (hash.0, halves(&hash.1)),
            (DT_SYMTAB, table),
            (DT_VERSYM, versions),
            (DT_VERNEED, halves(if self.needs.is_empty() { &[] } else { &needs })),
            (DT_VERDEF, halves(&defines)),
            (DT_STRTAB, strings),
        ];
        let mut file = vec![0; CODE_SIZE as usize];
        let mut dynamic = vec![DT_NEEDED as u64, 1, DT_DEBUG as u64, self.debug];
        for (tag, bytes) in tables.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
            dynamic.extend([tag as u64, (self.link_base + file.len() as u64).wrapping_add(self.relocation)]);
            file.extend(bytes);
            file.resize(file.len().next_multiple_of(8), 0);
        }
        let dynamic_at = file.len() as u64;
        file.extend(bytes_of(&dynamic).into_iter().chain([0; 16]));
        let headers = self.headers(dynamic_at, file.len() as u64);
        file[..headers.len()].copy_from_slice(&headers);
        (file, dynamic_at)
    }

    fn headers(&self, dynamic_at: u64, size: u64) -> Vec<u8> {
        let kind = u64::from(ET_DYN) | u64::from(EM_X86_64) << 16 | 1 << 32;
        let mut words = vec![u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), 0, kind, 0, 64, 0, 64 << 32 | 56 << 48, 4];
        for (kind, flags, start, end) in [
            (PT_PHDR, PF_R, 64, CODE_SIZE),
            (PT_LOAD, PF_R | PF_X, 0, CODE_SIZE),
            (PT_LOAD, PF_R | PF_W, CODE_SIZE, size),
            (PT_DYNAMIC, PF_R | PF_W, dynamic_at, size),
        ] {
            let (address, size) = (self.link_base + start, end - start);
            words.extend([u64::from(kind) | u64::from(flags) << 32, start, address, address, size, size, 8]);
        }
        bytes_of(&words)
    }
}

/// `symbols` are in the order of their buckets.
fn gnu_table(symbols: &[&Symbol]) -> Vec<u32> {
    let hashes: Vec<_> = symbols.iter().map(|symbol| gnu_hash(symbol.name.as_bytes())).collect();
    let first = |bucket| hashes.iter().position(|hash| hash % BUCKETS == bucket).map_or(0, |index| index as u32 + 1);
    let link = |(index, hash): (usize, &u32)| {
        hash & !1 | u32::from(hashes.get(index + 1).is_none_or(|next| next % BUCKETS != hash % BUCKETS))
    };
    let header = [BUCKETS, 1, 1, 0, u32::MAX, u32::MAX];
    header.into_iter().chain((0..BUCKETS).map(first)).chain(hashes.iter().enumerate().map(link)).collect()
}

fn sysv_table(symbols: &[&Symbol]) -> Vec<u32> {
    let (mut buckets, mut chain) = (vec![0; BUCKETS as usize], vec![0]);
    for (index, symbol) in (1..).zip(symbols) {
        chain.push(std::mem::replace(&mut buckets[(sysv_hash(symbol.name.as_bytes()) % BUCKETS) as usize], index));
    }
    [vec![BUCKETS, chain.len() as u32], buckets, chain].concat()
}
