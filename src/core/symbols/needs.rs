//! What an object asks of the loader: libraries by name, and symbol versions from them.

use elf::abi::{DT_NEEDED, DT_STRSZ, DT_VERDEF, DT_VERNEED, VER_FLG_WEAK};
use elf::gnu_symver::{VerDef, VerNeed, VerNeedAux};

use super::Image;
use crate::buffer::pages::Bytes;
use crate::sys::file::PATH_MAX;

/// glibc defines about 50 versions, and libstdc++ as many.
const MAX_LINKS: usize = 256;

impl Image<'_> {
    pub fn text(&self, offset: u64) -> Option<Bytes> {
        let at = self.tables.strings?.wrapping_add(offset);
        // Nearly every string fits the first size.
        for size in [128, PATH_MAX] {
            let mut text = Bytes::new();
            if let Some(len) = self.read(at, text.extend_zeroed(size).ok()?)?.iter().position(|&byte| byte == 0) {
                text.truncate(len);
                return Some(text);
            }
        }
        None
    }

    /// The whole dynamic string table.
    pub fn strings(&self) -> Option<Bytes> {
        const LIMIT: u64 = 64 << 20;
        let mut table = Bytes::new();
        let buffer = table.extend_zeroed(self.entry(DT_STRSZ).filter(|&size| size <= LIMIT)? as usize).ok()?;
        let length = self.read(self.tables.strings?, buffer)?.len();
        table.truncate(length);
        Some(table)
    }

    /// The string of the dynamic entry `tag`, such as `DT_RUNPATH`.
    pub fn text_of(&self, tag: i64) -> Option<Bytes> {
        self.text(self.entry(tag)?)
    }

    /// Where in the string table the names of the direct dependencies are.
    pub fn needed(&self) -> impl Iterator<Item = u64> {
        self.entries().filter_map(|(tag, value)| (tag == DT_NEEDED).then_some(value))
    }

    /// A symbol version that this object needs from the library `name`, and `provider` lacks.
    pub fn missing_version(&self, name: &[u8], provider: &Image) -> Option<Bytes> {
        let first = self.unrelocated(self.entry(DT_VERNEED)?);
        let need = self.links(first, 3).find(|&at| {
            let file = self.element::<VerNeed>(at, 0).and_then(|need| self.text(need.vn_file.into()));
            file.is_some_and(|file| *file == *name)
        })?;
        // The loader accepts a library that has no versions at all.
        let definitions = provider.unrelocated(provider.entry(DT_VERDEF)?);
        let mut defined = heapless::Vec::<u32, MAX_LINKS>::new();
        for at in provider.links(definitions, 4) {
            defined.push(provider.element::<VerDef>(at, 0)?.vd_hash).ok()?;
        }
        let missing = self
            .links(need.wrapping_add(self.element::<u32>(need, 2)?.into()), 3)
            .map_while(|at| self.element::<VerNeedAux>(at, 0))
            .find(|version| version.vna_flags & VER_FLG_WEAK == 0 && !defined.contains(&version.vna_hash))?;
        self.text(missing.vna_name.into())
    }

    /// Walks a list whose entries hold the distance to the next in their 32-bit word `field`,
    /// which the `elf` crate keeps private.
    fn links(&self, first: u64, field: u64) -> impl Iterator<Item = u64> {
        let next = move |&at: &u64| match self.element::<u32>(at, field)? {
            0 => None,
            distance => Some(at.wrapping_add(distance.into())),
        };
        core::iter::successors(Some(first), next).take(MAX_LINKS)
    }
}
