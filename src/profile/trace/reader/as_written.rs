//! Reading a span or an arrow that is spelled exactly as we write it, which is much faster.
//!
//! Anything else, and an event near the end of the buffer, is left to [`Event::read`].

use super::event::{Arguments, Event};
use super::scan::Quoted;

/// Fills in a blank event from the span that `text` starts with, and returns its length with the comma after it.
#[inline(always)]
pub fn span<'a>(text: &'a [u8], event: &mut Event<'a>) -> Option<usize> {
    let mut rest = Rest(text);
    event.phase = b'X';
    event.pid = Some(rest.take(b"\n{\"ph\":\"X\",\"pid\":")?.integer()?);
    event.tid = rest.take(b",\"tid\":")?.integer()?;
    event.time = Some(rest.take(b",\"ts\":")?.nanoseconds()? as i64);
    event.duration = Some(rest.take(b",\"dur\":")?.nanoseconds()?);
    event.category = rest.take(b",\"cat\":")?.string()?;
    event.name = rest.take(b",\"name\":")?.string()?;
    if rest.take(b",\"args\":{").is_some() {
        rest.arguments(&mut event.arguments)?;
    }
    let length = text.len() - rest.take(b"},")?.0.len();
    event.json = text.get(1..length - 1)?;
    Some(length)
}

/// The length of the end of an arrow that `text` starts with, with the comma after it.
#[inline(always)]
pub fn arrow(text: &[u8]) -> Option<usize> {
    let mut rest = Rest(text);
    rest.take(b"\n{\"ph\":\"")?.0.split_off_first().filter(|phase| matches!(phase, b's' | b'f'))?;
    rest.take(b"\",\"pid\":")?.integer()?;
    rest.take(b",\"tid\":")?.integer()?;
    rest.take(b",\"ts\":")?.nanoseconds()?;
    rest.take(br#","name":"launch","cat":"launch","bp":"e","id":"#)?.integer()?;
    Some(text.len() - rest.take(b"},")?.0.len())
}

struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    #[inline(always)]
    fn arguments(&mut self, arguments: &mut Arguments) -> Option<()> {
        if self.take(b"\"gpu\":").is_some() {
            arguments.gpu = Some(self.integer()?.try_into().ok()?);
            arguments.queue = Some(self.take(b",\"queue\":")?.integer()?.try_into().ok()?);
            if self.take(b",\"grid\":").is_some() {
                arguments.grid = Some(self.sizes()?);
                arguments.workgroup = Some(self.take(b",\"workgroup\":")?.sizes()?);
            } else if self.take(b",\"bytes\":").is_some() {
                arguments.bytes = Some(self.integer()?);
            }
            if self.take(b",\"thread\":").is_some() {
                arguments.thread = Some(self.integer()?.try_into().ok()?);
            }
            if self.take(b",\"launched\":").is_some() {
                arguments.launched = Some(self.nanoseconds()? as i64);
            }
            if self.take(b",\"correlation\":").is_some() {
                arguments.correlation = self.integer()?;
            }
        } else if self.take(b"\"correlation\":").is_some() {
            arguments.correlation = self.integer()?;
        }
        self.take(b"}").map(drop)
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self, text: &[u8; N]) -> Option<&mut Self> {
        self.0 = self.0.split_first_chunk().filter(|(first, _)| *first == text)?.1;
        Some(self)
    }

    /// Of up to 15 digits, so that a thousand times as much still fits.
    #[inline(always)]
    fn integer(&mut self) -> Option<u64> {
        const POWERS: [u64; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];
        let (mut value, mut count) = leading_digits(self.0.first_chunk()?);
        if count == 8 {
            let (low, more) = leading_digits(self.0.get(8..)?.first_chunk()?);
            (value, count) = (value * POWERS.get(more)? + low, 8 + more);
        }
        self.0 = self.0.get(count..)?;
        (count > 0).then_some(value)
    }

    #[inline(always)]
    fn nanoseconds(&mut self) -> Option<u64> {
        let whole = self.integer()?;
        let (fraction, 3) = leading_digits(self.take(b".")?.0.first_chunk()?) else { return None };
        self.0 = self.0.get(3..)?;
        Some(1000 * whole + fraction)
    }

    #[inline(always)]
    fn sizes(&mut self) -> Option<[u32; 3]> {
        let x = self.take(b"[")?.integer()?.try_into().ok()?;
        let y = self.take(b",")?.integer()?.try_into().ok()?;
        let z = self.take(b",")?.integer()?.try_into().ok()?;
        self.take(b"]").map(|_| [x, y, z])
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Quoted<'a>> {
        Quoted::split_plain(&mut self.0)
    }
}

/// The number that the first digits spell, and how many they are. All eight bytes are worked on at once.
#[inline(always)]
fn leading_digits(bytes: &[u8; 8]) -> (u64, usize) {
    const ONES: u64 = u64::MAX / 255;
    let values = u64::from_le_bytes(*bytes) ^ (ONES * u64::from(b'0'));
    // The top bit is set in the first byte that is over 9.
    let count = ((values.wrapping_add(ONES * 0x76) | values) & (ONES << 7)).trailing_zeros() / 8;
    let digits = values.checked_shl(64 - 8 * count).unwrap_or(0);
    // Each step joins neighbours: into pairs, fours, and all eight.
    let pairs = (digits.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(1 + (10_000 << 32)) >> 32, count as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_of_any_length_is_read_exactly_or_not_at_all() {
        for length in 0..20 {
            let digits = &"98765432109876543210"[..length];
            for after in [",", "/", ":", "\u{ff}"] {
                let text = format!("{digits}{after}12345678");
                assert_eq!(Rest(text.as_bytes()).integer(), digits.parse().ok().filter(|_| length < 16), "{text}");
            }
        }
        let nanoseconds = |text: &str| Rest(format!("{text},12345678").as_bytes()).nanoseconds();
        assert_eq!(["0.007", "12.500", "12.5", "12.5000"].map(nanoseconds), [Some(7), Some(12_500), None, None]);
    }
}
