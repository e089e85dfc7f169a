//! The three formats in which a code object maps its bytecode to lines.

/// The line of the instruction that is `offset` bytes into the bytecode. `None` if it has none.
pub fn line_at(minor: u8, table: &[u8], first_line: i32, offset: i64) -> Option<u32> {
    let further = match minor {
        // The frame has not started.
        _ if offset < 0 => 0,
        ..=9 => by_starts(table, offset),
        10 => by_lengths(table, offset)?,
        _ => by_locations(table, offset)?,
    };
    (i64::from(first_line) + further).try_into().ok()
}

/// Each pair says how far on the next line starts, and by how much its number differs.
fn by_starts(table: &[u8], offset: i64) -> i64 {
    let (mut start, mut line) = (0, 0);
    for &[bytes, lines] in table.as_chunks().0 {
        start += i64::from(bytes);
        if start > offset {
            break;
        }
        line += i64::from(lines as i8);
    }
    line
}

/// Each pair gives the length of a run of instructions, and how its line differs from the last one.
fn by_lengths(table: &[u8], offset: i64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for &[bytes, lines] in table.as_chunks().0 {
        let has_line = lines as i8 != i8::MIN;
        end += i64::from(bytes);
        line += if has_line { i64::from(lines as i8) } else { 0 };
        if offset < end {
            return has_line.then_some(line);
        }
    }
    None
}

/// An entry starts with the only byte of it whose top bit is set. That byte holds its form and its length.
fn by_locations(table: &[u8], offset: i64) -> Option<i64> {
    const NO_LOCATION: u8 = 15;
    let (mut end, mut line) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (head, rest) = entry.split_first()?;
        let form = head >> 3 & 0xf;
        end += 2 * (i64::from(head & 7) + 1);
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(rest)?,
            _ => 0,
        };
        if offset < end {
            return (form != NO_LOCATION).then_some(line);
        }
    }
    None
}

/// Six bits in each byte, the lowest first, and bit 6 set in all but the last. The lowest bit is the sign.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let value = bytes[..=last].iter().rev().fold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    Some(if value & 1 == 0 { value >> 1 } else { -(value >> 1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(minor: u8, table: &[u8]) -> Vec<Option<u32>> {
        (-1..5).map(|index| line_at(minor, table, 100, 2 * index)).collect()
    }

    #[test]
    fn each_format_goes_forward_and_back_and_can_have_no_line() {
        assert_eq!(lines(9, &[0, 1, 4, 127, 0, 3, 2, 0xfe]), [100, 101, 101, 231, 229, 229].map(Some));
        let expected = [Some(100), Some(101), None, Some(231), Some(229), None];
        assert_eq!(lines(10, &[2, 1, 2, 0x80, 0, 127, 2, 3, 2, 0xfe]), expected);
        assert_eq!(lines(11, &[0xd8, 4, 9, 0xf8, 0xe8, 0x44, 4, 0xf0, 5, 0, 1, 1]), expected);
    }
}
