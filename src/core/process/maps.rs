//! `/proc/<pid>/maps`. It is slow in a large process, so an attach reads it only where it must.

use core::ops::Range;

use rustix::fd::AsFd;
use rustix::fs::OFlags;
use rustix::io::Result;

use super::Process;
use crate::buffer::text::{number, split_once};
use crate::memory::Address;
use crate::sys::file;

#[derive(Debug, PartialEq, Eq)]
pub struct Mapping<'a> {
    pub range: Range<Address>,
    pub is_writable: bool,
    pub is_executable: bool,
    /// As the kernel prints it, with `\012` for a newline, but without ` (deleted)`. Empty for no file.
    pub path: &'a [u8],
}

impl<'a> Mapping<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (range, rest) = split_once(line, b' ')?;
        let (start, end) = split_once(range, b'-')?;
        let &[_, write, execute, ..] = rest else { return None };
        // No field before the path has a slash, and a name without one is no file.
        let path = &rest[rest.iter().position(|&byte| byte == b'/').unwrap_or(rest.len())..];
        Some(Self {
            range: Address(number(start, 16)?)..Address(number(end, 16)?),
            is_writable: write == b'w',
            is_executable: execute == b'x',
            path: path.strip_suffix(b" (deleted)").unwrap_or(path),
        })
    }
}

impl Process {
    /// Passes each mapping to `wanted` until it returns true, and says whether it did.
    pub fn any_mapping(&self, wanted: &mut dyn FnMut(&Mapping) -> bool) -> Result<bool> {
        let maps = file::open(self.dir(), b"maps", OFlags::RDONLY)?;
        file::any_record(maps.as_fd(), b'\n', &mut |line| Mapping::parse(line).is_some_and(|mapping| wanted(&mapping)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_blanks_and_loses_the_deleted_mark() {
        let mapping = Mapping::parse(b"1000-2000 r-xp 00000000 08:01 77       /a  b/c.so (deleted)").unwrap();
        let range = Address(0x1000)..Address(0x2000);
        assert_eq!(mapping, Mapping { range, is_writable: false, is_executable: true, path: b"/a  b/c.so" });
    }
}
