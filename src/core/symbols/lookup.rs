//! Finding a symbol by name, through either hash table.

use elf::abi::{PF_X, STB_LOCAL, STT_FUNC, STT_OBJECT};
use elf::gnu_symver::VersionIndex;
use elf::hash::{GnuHashHeader, SysVHashHeader, gnu_hash, sysv_hash};
use elf::symbol::Symbol;

use super::Image;
use crate::memory::Address;

/// Real chains hold a handful of symbols.
const MAX_CHAIN: u64 = 4096;

impl Image<'_> {
    /// A function that this object defines. An IFUNC does not count: its address is a resolver's.
    pub fn function(&self, name: &str) -> Option<Address> {
        let symbol = self.symbol(name).filter(|symbol| symbol.st_symtype() == STT_FUNC)?;
        self.segment_of(symbol.st_value).filter(|segment| segment.flags & PF_X != 0)?;
        Some(self.loaded(symbol.st_value))
    }

    /// A variable that this object defines.
    pub fn variable(&self, name: &str) -> Option<Address> {
        let symbol = self.symbol(name).filter(|symbol| symbol.st_symtype() == STT_OBJECT)?;
        self.segment_of(symbol.st_value)?;
        Some(self.loaded(symbol.st_value))
    }

    fn symbol(&self, name: &str) -> Option<Symbol> {
        match self.tables.gnu_hash {
            Some(table) => self.by_gnu_hash(table, name.as_bytes()),
            None => self.by_sysv_hash(self.tables.sysv_hash?, name.as_bytes()),
        }
    }

    fn by_gnu_hash(&self, table: u64, name: &[u8]) -> Option<Symbol> {
        let header: GnuHashHeader = self.element(table, 0)?;
        let hash = gnu_hash(name);
        // The Bloom filter is skipped: asking it would cost as many reads as it saves.
        let buckets = table.wrapping_add(16 + 8 * u64::from(header.nbloom));
        let first: u32 = self.element(buckets, hash.checked_rem(header.nbucket)?.into())?;
        let chain = u64::from(header.nbucket) + u64::from(first.checked_sub(header.table_start_idx)?);
        for step in 0..MAX_CHAIN {
            let entry: u32 = self.element(buckets, chain + step)?;
            if entry | 1 == hash | 1
                && let Some(symbol) = self.definition(u64::from(first) + step, name)
            {
                return Some(symbol);
            }
            if entry & 1 != 0 {
                break;
            }
        }
        None
    }

    fn by_sysv_hash(&self, table: u64, name: &[u8]) -> Option<Symbol> {
        let header: SysVHashHeader = self.element(table, 0)?;
        let buckets = table.wrapping_add(8);
        let mut link = u64::from(sysv_hash(name).checked_rem(header.nbucket)?);
        for _ in 0..MAX_CHAIN {
            let index = self.element::<u32>(buckets, link).filter(|&index| index != 0)?;
            if let Some(symbol) = self.definition(index.into(), name) {
                return Some(symbol);
            }
            link = u64::from(header.nbucket) + u64::from(index);
        }
        None
    }

    /// Symbol `index`, if it is the default definition of `name`.
    fn definition(&self, index: u64, name: &[u8]) -> Option<Symbol> {
        let symbol: Symbol = self.element(self.tables.symbols?, index)?;
        let at = self.tables.strings?.wrapping_add(symbol.st_name.into());
        let version = || self.element::<VersionIndex>(self.tables.versions?, index);
        let matches = !symbol.is_undefined()
            && symbol.st_bind() != STB_LOCAL
            && self.has_text(at, name)
            && !version().is_some_and(|version| version.is_hidden());
        matches.then_some(symbol)
    }

    /// Whether the C string at link-time `at` is `text`, however long that is.
    fn has_text(&self, at: u64, text: &[u8]) -> bool {
        const PIECE: usize = 64;
        let has = |offset: usize, piece: &[u8]| {
            self.read(at.wrapping_add(offset as u64), &mut [0; PIECE][..piece.len()]) == Some(piece)
        };
        (0..).step_by(PIECE).zip(text.chunks(PIECE)).all(|(offset, piece)| has(offset, piece)) && has(text.len(), b"\0")
    }
}
