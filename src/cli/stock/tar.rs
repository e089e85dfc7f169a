//! The headers of a tar archive, in GNU's form, which has room for any name and size.

use std::ops::Range;

pub const BLOCK: usize = 512;
const NAME_FIELD: usize = 100;

/// What goes before the contents of a regular file. Whoever unpacks it owns it.
/// Only its `extents` follow, and the rest of it is holes.
pub fn header(path: &[u8], size: u64, extents: &[Range<u64>], mode: u32, modified: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if path.len() >= NAME_FIELD {
        bytes.extend(with_checksum(block(b"././@LongLink", b'L', path.len() as u64 + 1, 0, 0)));
        bytes.extend(path);
        bytes.resize((bytes.len() + 1).next_multiple_of(BLOCK), 0);
    }
    let (name, stored) = (&path[..path.len().min(NAME_FIELD - 1)], stored_size(extents));
    if stored == size {
        bytes.extend(with_checksum(block(name, b'0', size, mode & 0o777, modified)));
        return bytes;
    }
    let mut first = block(name, b'S', stored, mode & 0o777, modified);
    put_number(&mut first[483..495], size);
    let mut rest = put_extents(&mut first[386..483], extents);
    bytes.extend(with_checksum(first));
    while !rest.is_empty() {
        let mut more = [0; BLOCK];
        rest = put_extents(&mut more[..505], rest);
        bytes.extend(more);
    }
    bytes
}

pub fn stored_size(extents: &[Range<u64>]) -> u64 {
    extents.iter().map(|extent| extent.end - extent.start).sum()
}

/// Fills a list of offsets and lengths, whose last byte says whether another block goes on with it. Returns the rest.
fn put_extents<'e>(list: &mut [u8], extents: &'e [Range<u64>]) -> &'e [Range<u64>] {
    let (fields, flag) = list.as_chunks_mut::<24>();
    for (field, extent) in fields.iter_mut().zip(extents) {
        put_number(&mut field[..12], extent.start);
        put_number(&mut field[12..], extent.end - extent.start);
    }
    let rest = extents.get(fields.len()..).unwrap_or_default();
    flag.fill((!rest.is_empty()).into());
    rest
}

/// What goes after them.
pub fn padding(size: u64) -> &'static [u8] {
    &END[..size.wrapping_neg() as usize % BLOCK]
}

/// What ends an archive.
pub static END: [u8; 2 * BLOCK] = [0; _];

fn block(name: &[u8], kind: u8, size: u64, mode: u32, modified: u64) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    block[..name.len()].copy_from_slice(name);
    let (owner, group) = (0, 0);
    for (field, value) in
        [(100..108, mode.into()), (108..116, owner), (116..124, group), (124..136, size), (136..148, modified)]
    {
        put_number(&mut block[field], value);
    }
    block[156] = kind;
    block[257..264].copy_from_slice(b"ustar  ");
    block
}

fn with_checksum(mut block: [u8; BLOCK]) -> [u8; BLOCK] {
    // The checksum counts its own field as blanks.
    block[148..156].fill(b' ');
    let sum = block.iter().map(|&byte| u64::from(byte)).sum();
    put_number(&mut block[148..155], sum);
    block
}

/// In octal with a terminator, or if that does not fit, in binary after a mark.
fn put_number(field: &mut [u8], value: u64) {
    let width = field.len() - 1;
    let octal = format!("{value:0width$o}\0");
    if octal.len() == field.len() {
        field.copy_from_slice(octal.as_bytes());
    } else {
        field.copy_from_slice(&u128::from(value).to_be_bytes()[15 - width..]);
        field[0] = 0x80;
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn tar_reads_every_length_of_name_and_a_size_past_the_octal_field() {
        for (length, size) in [(99, 0), (100, (8 << 30) - 1), (511, 8 << 30), (512, 1 << 50)] {
            let name = "n".repeat(length);
            let mut tar = Command::new("tar");
            let mut tar = tar.arg("tv").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
            tar.as_mut()
                .unwrap()
                .stdin
                .take()
                .unwrap()
                .write_all(&header(name.as_bytes(), size, std::slice::from_ref(&(0..size)), 0o640, 0))
                .unwrap();
            let listing = String::from_utf8(tar.unwrap().wait_with_output().unwrap().stdout).unwrap();
            let words: Vec<_> = listing.split_whitespace().collect();
            assert_eq!([words[0], words[2], words[5]], ["-rw-r-----", &size.to_string(), &name]);
        }
    }
}
