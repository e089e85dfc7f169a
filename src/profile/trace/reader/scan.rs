//! Reading JSON tokens from a buffer that may end in the middle of one.
//!
//! This is written by hand for three things that serde_json does not give: it stops at the end of the buffer and can
//! start again, it reads decimal microseconds as exact nanoseconds, and it keeps up with millions of events a second.
//! Escapes in strings, and the arguments of metadata, still go to serde_json.

use std::borrow::Cow;

use super::MAX_DEPTH;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The buffer ends before the value does.
    NeedsMore,
    Syntax,
    TooDeep,
}

pub type Scanned<T> = Result<T, Stop>;

/// A JSON string with its quotes, as it is in the file.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    json: &'a [u8],
    has_escapes: bool,
}

impl<'a> Quoted<'a> {
    pub const EMPTY: Self = Self { json: b"\"\"", has_escapes: false };

    /// Takes a string that has no escapes off the start of `text`.
    #[inline(always)]
    pub fn split_plain(text: &mut &'a [u8]) -> Option<Self> {
        let (length, b'"') = find_quote_or_backslash(text.strip_prefix(b"\"")?)? else { return None };
        Some(Self { json: text.split_off(..length + 2)?, has_escapes: false })
    }

    /// `None` if an escape is not valid.
    #[inline(always)]
    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        match self.json {
            [_, inner @ .., _] if !self.has_escapes => Some(Cow::Borrowed(inner)),
            json => unescape(json).map(Cow::Owned),
        }
    }
}

#[cold]
fn unescape(json: &[u8]) -> Option<Vec<u8>> {
    serde_json::from_slice::<String>(json).ok().map(String::into_bytes)
}

pub struct Scanner<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// What was read from `start` on.
    #[inline(always)]
    pub fn since(&self, start: usize) -> &'a [u8] {
        self.bytes.get(start..self.position).unwrap_or_default()
    }

    /// Skips white space, and returns the next byte without taking it.
    #[inline(always)]
    pub fn peek(&mut self) -> Scanned<u8> {
        loop {
            match *self.bytes.get(self.position).ok_or(Stop::NeedsMore)? {
                byte if byte > b' ' => return Ok(byte),
                b' ' | b'\n' | b'\r' | b'\t' => self.position += 1,
                _ => return Err(Stop::Syntax),
            }
        }
    }

    /// Takes `byte` if it is next.
    #[inline(always)]
    pub fn accept(&mut self, byte: u8) -> Scanned<bool> {
        let is_next = self.peek()? == byte;
        if is_next {
            self.position += 1;
        }
        Ok(is_next)
    }

    /// Takes `text` if it is next, with no white space before it.
    #[inline(always)]
    pub fn accept_exactly<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        let is_next = self.bytes.get(self.position..).and_then(<[u8]>::first_chunk) == Some(text);
        if is_next {
            self.position += N;
        }
        is_next
    }

    /// The next key of the object that opened at `start`, or `None` once its end has been taken.
    pub fn next_key(&mut self, start: usize) -> Scanned<Option<Cow<'a, [u8]>>> {
        let has_next = if self.position == start + 1 { !self.accept(b'}')? } else { self.has_next(b'}')? };
        if has_next { self.key().map(Some) } else { Ok(None) }
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Scanned<()> {
        if self.accept(byte)? { Ok(()) } else { Err(Stop::Syntax) }
    }

    /// After a member or an element: whether another follows, or else `closing`.
    #[inline(always)]
    pub fn has_next(&mut self, closing: u8) -> Scanned<bool> {
        if self.accept(b',')? { Ok(true) } else { self.expect(closing).map(|()| false) }
    }

    pub fn string(&mut self) -> Scanned<Quoted<'a>> {
        self.expect(b'"')?;
        let start = self.position - 1;
        let mut has_escapes = false;
        loop {
            let rest = self.bytes.get(self.position..).ok_or(Stop::NeedsMore)?;
            let (offset, byte) = find_quote_or_backslash(rest).ok_or(Stop::NeedsMore)?;
            self.position += offset + 1;
            if byte == b'"' {
                return Ok(Quoted { json: self.since(start), has_escapes });
            }
            has_escapes = true;
            self.position += 1;
        }
    }

    /// A member's name and the colon after it.
    #[inline(always)]
    pub fn key(&mut self) -> Scanned<Cow<'a, [u8]>> {
        let key = self.string()?.bytes().ok_or(Stop::Syntax)?;
        self.expect(b':')?;
        Ok(key)
    }

    /// A number times ten to the power of `DECIMALS`, rounded. Any other value is skipped, and gives `None`.
    #[inline(never)]
    pub fn number<const DECIMALS: usize>(&mut self, depth: usize) -> Scanned<Option<i128>> {
        self.peek()?;
        let start = self.position;
        // Nearly every number is in the form that we write.
        let (mut value, mut count) = self.digits(0);
        let mut is_ours = count > 0;
        if DECIMALS > 0 {
            is_ours &= self.bytes.get(self.position) == Some(&b'.');
            self.position += 1;
            let (scaled, decimals) = self.digits(value);
            is_ours &= decimals == DECIMALS;
            value = scaled;
            count += decimals;
        }
        if is_ours && count < 20 && matches!(self.bytes.get(self.position), Some(b',' | b'}' | b']')) {
            return Ok(Some(value.into()));
        }
        self.position = start;
        self.any_number(DECIMALS, depth)
    }

    /// Appends decimal digits to `value`, which may wrap, and counts them.
    #[inline(always)]
    fn digits(&mut self, mut value: u64) -> (u64, usize) {
        let rest = self.bytes.get(self.position..).unwrap_or_default();
        let mut count = 0;
        while let Some(digit @ b'0'..=b'9') = rest.get(count) {
            value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            count += 1;
        }
        self.position += count;
        (value, count)
    }

    /// Trace Event JSON also allows a number in quotes.
    #[inline(never)]
    fn any_number(&mut self, decimals: usize, depth: usize) -> Scanned<Option<i128>> {
        let text = self.value(depth)?;
        Ok(if let [b'"', inner @ .., b'"'] = text { scaled(inner, decimals) } else { scaled(text, decimals) })
    }

    /// Skips a value that is inside `depth` arrays and objects, and returns its text.
    #[inline(never)]
    pub fn value(&mut self, depth: usize) -> Scanned<&'a [u8]> {
        let first = self.peek()?;
        let start = self.position;
        match first {
            b'"' => drop(self.string()?),
            b'[' | b'{' if depth >= MAX_DEPTH => return Err(Stop::TooDeep),
            b'[' | b'{' => {
                let closing = if first == b'[' { b']' } else { b'}' };
                self.position += 1;
                let mut has_next = !self.accept(closing)?;
                while has_next {
                    if first == b'{' {
                        self.key()?;
                    }
                    self.value(depth + 1)?;
                    has_next = self.has_next(closing)?;
                }
            }
            _ => {
                let rest = self.bytes.get(start..).unwrap_or_default();
                let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
                self.position += rest.iter().position(|byte| !is_in_word(byte)).ok_or(Stop::NeedsMore)?;
                if !matches!(self.since(start), b"true" | b"false" | b"null" | [b'-' | b'0'..=b'9', ..]) {
                    self.position = start;
                    return Err(Stop::Syntax);
                }
            }
        }
        Ok(self.since(start))
    }
}

/// Looks at eight bytes at a time. Most strings are too short to repay the call of a vectorized search.
#[inline(always)]
fn find_quote_or_backslash(bytes: &[u8]) -> Option<(usize, u8)> {
    const ONES: u64 = u64::MAX / 255;
    // The lowest bit that this sets is the top bit of the first byte that equals `byte`.
    let matches = |word: u64, byte: u8| {
        let differences = word ^ (ONES * u64::from(byte));
        differences.wrapping_sub(ONES) & !differences & (ONES << 7)
    };
    let mut offset = 0;
    while let Some(chunk) = bytes.get(offset..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let found = matches(word, b'"') | matches(word, b'\\');
        if found != 0 {
            let index = found.trailing_zeros() / 8;
            return Some((offset + index as usize, (word >> (8 * index)) as u8));
        }
        offset += 8;
    }
    bytes.iter().copied().enumerate().skip(offset).find(|(_, byte)| matches!(byte, b'"' | b'\\'))
}

/// The number that `text` spells in any of JSON's forms, times ten to the power of `decimals`, rounded.
fn scaled(text: &[u8], decimals: usize) -> Option<i128> {
    /// Further digits are far below what is kept.
    const ENOUGH: i128 = 10i128.pow(30);
    let text = str::from_utf8(text).ok()?;
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |text| (-1, text));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut power = i64::from(exponent.parse::<i32>().ok()?) + decimals as i64 - fraction.len() as i64;
    let mut value = 0;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = i128::from(digit.to_digit(10)?);
        if value < ENOUGH { value = value * 10 + digit } else { power += 1 }
    }
    let factor = u32::try_from(power.unsigned_abs()).ok().and_then(|power| 10i128.checked_pow(power));
    match factor {
        _ if whole.is_empty() => None,
        _ if power > 0 && value != 0 => Some(sign * value.checked_mul(factor?)?),
        Some(divisor) => Some(sign * ((value + divisor / 2) / divisor)),
        None => Some(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microseconds_in_any_form_are_exact_nanoseconds() {
        let cases = [
            ("30.001", Some(30_001)),
            ("30", Some(30_000)),
            ("30.0", Some(30_000)),
            ("30.000999999999998", Some(30_001)),
            ("3.0001E+1", Some(30_001)),
            ("1e-3", Some(1)),
            ("1e-400", Some(0)),
            ("-0.250", Some(-250)),
            ("\"12.5\"", Some(12_500)),
            ("18446744073709551.615", Some(u64::MAX.into())),
            ("0.1000000000000000055511151231257827021181583404541015625", Some(100)),
            ("1e400", None),
            ("1.2.3", None),
            ("null", None),
            ("[1]", None),
        ];
        for (text, expected) in cases {
            assert_eq!(Scanner::new(format!(" {text},").as_bytes()).number::<3>(0), Ok(expected), "{text}");
        }
    }

    #[test]
    fn every_prefix_of_a_value_needs_more() {
        let text = br#"{"a\"b":[1,-2.5e3,true,{}],"a longer key \\":"x"}"#;
        for length in 0..text.len() {
            assert_eq!(Scanner::new(&text[..length]).value(0), Err(Stop::NeedsMore), "{length}");
        }
        assert_eq!(Scanner::new(text).value(0), Ok(&text[..]));
    }
}
