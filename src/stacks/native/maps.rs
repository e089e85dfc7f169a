//! `/proc/<pid>/maps`, with the file offsets that lead from an address to its library's ELF header.

use std::ops::Range;

use rocinject_core::buffer::text::{decimal, number, split_once};

const VDSO: &[u8] = b"[vdso]";

#[derive(Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub is_executable: bool,
    pub offset: u64,
    pub inode: u64,
    /// Without ` (deleted)`.
    pub path: Vec<u8>,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = split_once(fields.next()?, b'-')?;
        let is_executable = fields.next()?.contains(&b'x');
        let offset = number(fields.next()?, 16)?;
        let inode = decimal(fields.nth(1)?)?;
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path).to_vec();
        Some(Self { range: number(start, 16)?..number(end, 16)?, is_executable, offset, inode, path })
    }

    fn is_of_same_file(&self, other: &Self) -> bool {
        self.inode == other.inode && self.path == other.path
    }
}

/// In ascending order.
#[derive(Default)]
pub struct Maps(Vec<Mapping>);

impl Maps {
    pub fn parse(text: &[u8]) -> Self {
        Self(text.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
    }

    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|mapping| &mapping.path[..])
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.0.partition_point(|mapping| mapping.range.end <= address);
        self.0.get(index)?.range.contains(&address).then_some(index)
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        self.0.get(self.index_of(address)?)
    }

    /// The mapping of the first page of the file whose code is at `address`.
    pub fn head_of(&self, address: u64) -> Option<&Mapping> {
        let (code, before) = self.0[..=self.index_of(address)?].split_last()?;
        if !code.is_executable || (code.inode == 0 && code.path != VDSO) {
            return None;
        }
        // A small library's segments can all start in the first page of its file, and the lowest is its head.
        let same_file = before.iter().rev().take_while(|mapping| mapping.inode == 0 || mapping.is_of_same_file(code));
        let mut candidates = std::iter::once(code).chain(same_file.filter(|mapping| mapping.is_of_same_file(code)));
        let mut head = candidates.find(|mapping| mapping.offset == 0)?;
        if std::ptr::eq(head, code) {
            head = candidates
                .next()
                .filter(|first| first.offset == 0 && first.range.end == code.range.start)
                .unwrap_or(head);
        }
        Some(head)
    }

    /// Where the byte at `offset` in the file of `head` is mapped.
    pub fn address_in_file(&self, head: &Mapping, offset: u64) -> Option<u64> {
        let from_head = self.0.get(self.index_of(head.range.start)?..)?;
        from_head.iter().filter(|mapping| mapping.is_of_same_file(head)).find_map(|mapping| {
            let address = mapping.range.start.checked_add(offset.checked_sub(mapping.offset)?)?;
            mapping.range.contains(&address).then_some(address)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAPS: &[u8] = b"\
        1000-2000 r--p 00000000 08:01 7      /a b/x.so (deleted)\n\
        2000-4000 r-xp 00001000 08:01 7      /a b/x.so (deleted)\n\
        4000-5000 rw-p 00000000 00:00 0 \n\
        5000-6000 rw-p 00009000 08:01 7      /a b/x.so (deleted)\n\
        6000-7000 r--p 00000000 08:01 8      /small.so\n\
        7000-8000 r-xp 00000000 08:01 8      /small.so\n\
        8000-9000 rwxp 00000000 00:00 0 \n\
        9000-a000 r-xp 00000000 00:00 0      [vdso]\n";

    #[test]
    fn code_leads_to_the_first_page_of_its_file() {
        let maps = Maps::parse(MAPS);
        let head = |address| maps.head_of(address).map(|head| head.range.start);
        let expected = [None, Some(0x1000), Some(0x6000), None, Some(0x9000), None];
        assert_eq!([0x1000, 0x3fff, 0x7000, 0x8000, 0x9000, 0xa000].map(head), expected);
        let first = maps.at(0x1000).unwrap();
        assert_eq!(first.path, b"/a b/x.so");
        assert_eq!(
            [0x40, 0x9010, 0x8000].map(|offset| maps.address_in_file(first, offset)),
            [Some(0x1040), Some(0x5010), None]
        );
    }
}
