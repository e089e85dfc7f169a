//! glibc's `ld.so.cache`.

use crate::buffer::text::split_once;

/// The flags of an x86_64 library.
const X86_64: usize = 0x303;

/// The path that the loader takes from `cache` for the library `name`.
pub fn cached_path<'c>(cache: &'c [u8], name: &[u8]) -> Option<&'c [u8]> {
    let number = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    // Before glibc 2.32, a table in an older format comes first.
    let start = if cache.starts_with(b"ld.so-") { (16 + 12 * number(cache, 12)?).next_multiple_of(8) } else { 0 };
    let cache = cache.get(start..)?;
    let string = |at| Some(split_once(cache.get(number(cache, at)?..)?, 0)?.0);
    // Each entry starts with its flags, and with the offsets of its name and its path.
    for entry in (0..number(cache, 20)?).map(|index| 48 + 24 * index) {
        if number(cache, entry)? == X86_64 && string(entry + 4)? == name {
            return string(entry + 8);
        }
    }
    None
}
