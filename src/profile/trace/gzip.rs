//! Writing gzip a piece at a time.
//!
//! flate2's own encoder cannot go back to the end of an earlier piece, which a trace must do when the disk fills up.

use flate2::{Compress, Compression, Crc, FlushCompress};

/// Deflate, no name and no time, made on Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
/// An empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];
/// Each part is compressed alone, and fits the compressor's buffer. Moving its window on would take a third of the time.
const PART: usize = 63 << 10;

/// A place between two pieces.
pub struct Mark(Crc);

pub struct Gzip {
    deflate: Compress,
    checksum: Crc,
    has_header: bool,
    bytes: Vec<u8>,
}

impl Default for Gzip {
    fn default() -> Self {
        let deflate = Compress::new(Compression::fast(), false);
        Self { deflate, checksum: Crc::new(), has_header: false, bytes: Vec::new() }
    }
}

impl Gzip {
    /// The most text whose bytes are sure to fit in `room`.
    pub fn text_within(room: u64) -> u64 {
        room - room / 8
    }

    /// The next bytes of the file. They hold all of `text`, so a file that is cut after them can be read that far.
    pub fn piece(&mut self, text: &[u8]) -> &[u8] {
        self.bytes.clear();
        if !std::mem::replace(&mut self.has_header, true) {
            self.bytes.extend(HEADER);
        }
        self.checksum.update(text);
        text.chunks(PART).for_each(|part| self.compress(part));
        &self.bytes
    }

    fn compress(&mut self, mut text: &[u8]) {
        self.deflate.reset();
        loop {
            self.bytes.reserve(text.len() / 4 + 1024);
            let before = self.deflate.total_in();
            let status = self.deflate.compress_vec(text, &mut self.bytes, FlushCompress::Sync);
            status.expect("deflate fails only when it is misused");
            text = &text[(self.deflate.total_in() - before) as usize..];
            if text.is_empty() && self.bytes.len() < self.bytes.capacity() {
                return;
            }
        }
    }

    pub fn mark(&self) -> Mark {
        let mut copy = Crc::new();
        copy.combine(&self.checksum);
        Mark(copy)
    }

    /// Forgets the pieces since `mark`. The caller takes them out of the file.
    pub fn go_back(&mut self, Mark(checksum): Mark) {
        self.checksum = checksum;
    }

    /// The last bytes of the file.
    pub fn end(&self) -> Vec<u8> {
        [&LAST_BLOCK[..], &self.checksum.sum().to_le_bytes(), &self.checksum.amount().to_le_bytes()].concat()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_file_that_goes_back_is_still_one_valid_member() {
        let noise: Vec<_> = (0..300_000u64).map(|index| (index.wrapping_pow(3) % 251) as u8).collect();
        let mut gzip = Gzip::default();
        let mut file = gzip.piece(&noise).to_vec();
        let mark = gzip.mark();
        gzip.piece(b"the end, which is lost");
        gzip.go_back(mark);
        file.extend(gzip.piece(b"the end"));
        file.extend(gzip.end());

        let mut text = Vec::new();
        flate2::read::GzDecoder::new(&file[..]).read_to_end(&mut text).unwrap();
        assert!(text == [&noise[..], b"the end"].concat());
    }
}
