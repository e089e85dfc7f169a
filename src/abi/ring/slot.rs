//! Seals. The reader copies memory that is being written, in no known order, so whatever spans several words
//! carries a hash of them, and counts only if that matches.

/// Seven words and their seal: one cache line.
pub type Slot = [u64; 8];
pub type Words = [u64; 7];

/// What a slot holds that was taken and not needed.
pub const BLANK: Words = [u64::MAX; 7];

/// The position that seals a slot outside the ring.
pub const NOWHERE: u64 = u64::MAX;

#[inline(always)]
pub fn mix(left: u64, right: u64) -> u64 {
    let product = u128::from(left ^ 0x9e37_79b9_7f4a_7c15) * u128::from(right ^ 0xd6e8_feb8_6659_fd93);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
pub fn seal(position: u64, [a, b, c, d, e, f, g]: Words) -> Slot {
    [a, b, c, d, e, f, g, mix(mix(a, b) ^ mix(c, d).rotate_left(32), mix(e, f) ^ mix(g, position).rotate_left(32))]
}

/// `None` if the slot is blank, half written, or from another turn of the ring.
#[inline(always)]
pub fn unseal(position: u64, [words @ .., found]: Slot) -> Option<Words> {
    (seal(position, words)[7] == found).then_some(words)
}

/// Text as the words that hold it, padded with zeros.
#[inline(always)]
pub fn text_words(text: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = text.as_chunks();
    let last = (!rest.is_empty()).then(|| rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    whole.iter().map(|&word| u64::from_le_bytes(word)).chain(last)
}

/// A name is a seal, `mix(position, digest)`, then its whole length, then up to [`super::LONGEST_NAME`] bytes.
#[inline(always)]
pub fn digest(length: u64, kept: &[u8]) -> u64 {
    text_words(kept).fold(length, mix)
}
