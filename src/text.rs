//! Byte strings: taking them apart, and showing them safely.

use core::fmt::{self, Write};

use rustix::process::Pid;

use crate::lean;
use crate::lean::{AlreadyLean, digits};
use crate::sys::clock::Time;

/// Shows untrusted bytes as plain text: whatever a terminal would act on is escaped.
pub struct Shown<'a>(pub &'a [u8]);

impl AlreadyLean for Shown<'_> {}
impl AlreadyLean for Age {}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut rest = self.0;
        while let [byte, after @ ..] = rest {
            rest = match first_character(rest).filter(|&(character, _)| is_plain(character)) {
                Some((character, after)) => out.write_char(character).map(|()| after),
                None => escape(*byte, out).map(|()| after),
            }?;
        }
        Ok(())
    }
}

/// The UTF-8 character that starts `bytes`, and what follows. `core`'s decoder is twice the size.
fn first_character(bytes: &[u8]) -> Option<(char, &[u8])> {
    let ones = bytes.first()?.leading_ones().min(7);
    let (encoded, rest) = bytes.split_at_checked(ones.max(1) as usize)?;
    let add = |code: u32, byte: &u8| (byte >> 6 == 2).then_some(code << 6 | u32::from(byte & 0x3f));
    let character = char::from_u32(encoded[1..].iter().try_fold(u32::from(encoded[0]) & 0x7f >> ones, add)?)?;
    (ones != 1 && character.len_utf8() == encoded.len()).then_some((character, rest))
}

/// False for control characters, and for those that reorder or break a line.
pub fn is_plain(character: char) -> bool {
    !matches!(character, '\0'..' ' | '\x7f'..='\u{9f}' | '\u{61c}' | '\u{200e}' | '\u{200f}'
        | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(byte: u8, out: &mut fmt::Formatter) -> fmt::Result {
    out.write_str(if byte < 16 { r"\x0" } else { r"\x" })?;
    digits(byte.into(), 16, out)
}

/// Shows a span of time in its two largest units.
pub struct Age(pub Time);

impl fmt::Display for Age {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0.as_secs() {
            seconds @ ..60 => out.write_fmt(lean!("{}.{} s", seconds, self.0.as_millis() / 100 % 10)),
            seconds @ ..3600 => out.write_fmt(lean!("{} min {} s", seconds / 60, seconds % 60)),
            seconds => out.write_fmt(lean!("{} h {} min", seconds / 3600, seconds / 60 % 60)),
        }
    }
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
        let shown = Shown(b"caf\xc3\xa9 \x1b[2J\n\xff\xc2\x9b\xe2\x80\xae").to_string();
        assert_eq!(shown, r"café \x1b[2J\x0a\xff\xc2\x9b\xe2\x80\xae");
    }

    #[test]
    fn characters_are_decoded_as_core_does() {
        let edges = [0, 0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xff];
        for (first, second) in (0..=255).flat_map(|first| edges.map(|second| (first, second))) {
            for rest in [&[][..], &[0x80], &[0xbf, 0xbf], &[0x80, 0x41], &[0x80; 6]] {
                let bytes = [&[first, second], rest].concat();
                let expected = bytes.utf8_chunks().next().unwrap().valid().chars().next();
                let expected = expected.map(|character| (character, &bytes[character.len_utf8()..]));
                assert_eq!(first_character(&bytes), expected, "{bytes:x?}");
            }
        }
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
