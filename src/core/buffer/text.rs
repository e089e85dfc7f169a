//! Byte strings: taking them apart, and showing them safely.

use core::fmt::{self, Write};

use rustix::process::Pid;

/// Shows untrusted bytes as plain text: whatever a terminal would act on is escaped.
pub struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let escape =
            |bytes: &[u8], out: &mut fmt::Formatter| bytes.iter().try_for_each(|byte| write!(out, r"\x{byte:02x}"));
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if is_plain(character) {
                    out.write_char(character)?;
                } else {
                    escape(character.encode_utf8(&mut [0; 4]).as_bytes(), out)?;
                }
            }
            escape(chunk.invalid(), out)?;
        }
        Ok(())
    }
}

/// False for control characters, and for those that reorder or break a line.
pub fn is_plain(character: char) -> bool {
    !matches!(character, '\0'..' ' | '\x7f'..='\u{9f}' | '\u{61c}' | '\u{200e}' | '\u{200f}'
        | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Digits and nothing else, in `radix`.
pub fn number(digits: &[u8], radix: u32) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |value, &digit| {
        value.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}

pub fn decimal(digits: &[u8]) -> Option<u64> {
    number(digits, 10)
}

pub fn pid(digits: &[u8]) -> Option<Pid> {
    Pid::from_raw(decimal(digits)?.try_into().ok()?)
}

/// The pieces of `text` between any of `separators`, empty ones left out.
pub fn pieces<'a>(text: &'a [u8], separators: &'a [u8]) -> Pieces<'a> {
    Pieces { text, separators }
}

#[derive(Clone)]
pub struct Pieces<'a> {
    text: &'a [u8],
    separators: &'a [u8],
}

impl<'a> Iterator for Pieces<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let mut table = [0u64; 4];
        self.separators.iter().for_each(|&byte| table[usize::from(byte >> 6)] |= 1 << (byte & 63));
        let separates = |byte: u8| table[usize::from(byte >> 6)] >> (byte & 63) & 1 != 0;
        let text = &self.text[self.text.iter().position(|&byte| !separates(byte))?..];
        let (piece, rest) = text.split_at(text.iter().position(|&byte| separates(byte)).unwrap_or(text.len()));
        self.text = rest;
        Some(piece)
    }
}

/// The pieces between blanks.
pub fn words(text: &[u8]) -> Pieces<'_> {
    pieces(text, b" \t\n")
}

/// The rest of the line of `table` whose first word is `key`.
pub fn look_up<'t>(table: &'t [u8], key: &[u8]) -> Option<&'t [u8]> {
    pieces(table, b"\n").find_map(|line| line.strip_prefix(key)?.strip_prefix(b" "))
}

pub fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

/// Splits at the last `separator`. Without one, everything is in the second part.
pub fn split_last(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    match text.iter().rposition(|&byte| byte == separator) {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (&[], text),
    }
}

pub fn contains(text: &[u8], part: &[u8]) -> bool {
    let Some(first) = part.first() else { return true };
    text.windows(part.len()).any(|window| window.first() == Some(first) && window == part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_shown_can_steer_a_terminal() {
        let shown = Escaped(b"caf\xc3\xa9 \x1b[2J\n\xff\xc2\x9b\xe2\x80\xae").to_string();
        assert_eq!(shown, r"café \x1b[2J\x0a\xff\xc2\x9b\xe2\x80\xae");
    }

    #[test]
    fn numbers_are_whole_or_refused() {
        assert_eq!(decimal(b"18446744073709551615"), Some(u64::MAX));
        for bad in ["", "-1", "+1", "1 ", "0x1", "18446744073709551616"] {
            assert_eq!(decimal(bad.as_bytes()), None, "{bad:?}");
        }
        assert_eq!([pid(b"0"), pid(b"2147483648")], [None, None]);
    }

    #[test]
    fn pieces_are_never_empty() {
        assert!(pieces(b":a::b,c:", b":,").eq([b"a", b"b", b"c"]));
    }
}
