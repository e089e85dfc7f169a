//! Numbers as text, eight digits at a time and straight into their place.
//!
//! An event is mostly numbers. Formatting each into a buffer and copying it from there made a trace a fifth slower.

/// Room for any number. The bytes after its text are overwritten too.
pub type Digits = [u8; 32];

const EIGHT_DIGITS: u64 = 100_000_000;
const ZEROS: u64 = u64::from_le_bytes(*b"00000000");

/// The digits of a value below [`EIGHT_DIGITS`], one in each byte, the first in the lowest.
///
/// Each step halves the lanes: two of four digits, four of two, eight of one. The multiplications divide by 100 and 10.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let fours = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - 10 * tens) << 8)
}

/// Returns how many bytes the text takes.
#[inline(never)]
pub fn integer(value: u64, out: &mut Digits) -> usize {
    if value < 10 {
        out[0] = b'0' + value as u8;
        return 1;
    }
    if value >= EIGHT_DIGITS {
        let length = integer(value / EIGHT_DIGITS, out) % 16;
        out[length..][..8].copy_from_slice(&(spread(value % EIGHT_DIGITS) + ZEROS).to_le_bytes());
        return length + 8;
    }
    let digits = spread(value);
    let leading_zeros = (digits | 1 << 56).trailing_zeros() / 8;
    out[..8].copy_from_slice(&((digits + ZEROS) >> (8 * leading_zeros)).to_le_bytes());
    8 - leading_zeros as usize
}

/// The same for `value / 1000`, with three decimals.
#[inline(never)]
pub fn thousandths(value: u64, out: &mut Digits) -> usize {
    let (length, fraction) = (integer(value / 1000, out).min(20), (value % 1000) as u32);
    let text = (fraction / 100) << 8 | (fraction / 10 % 10) << 16 | (fraction % 10) << 24;
    out[length..][..4].copy_from_slice(&(text + u32::from_le_bytes(*b".000")).to_le_bytes());
    length + 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_the_standard_library_writes_them() {
        let edges = (0..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power), u64::MAX / 10u64.pow(power)]);
        for value in edges.chain((0..10_000).map(|half| half * 10_001)) {
            let text = |write: fn(u64, &mut Digits) -> usize| {
                let mut out = [0; _];
                let length = write(value, &mut out);
                String::from_utf8_lossy(&out[..length]).into_owned()
            };
            assert_eq!(text(integer), value.to_string());
            assert_eq!(text(thousandths), format!("{}.{:03}", value / 1000, value % 1000));
        }
    }
}
