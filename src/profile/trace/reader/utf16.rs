//! UTF-16, which is what a redirection in Windows PowerShell saves, as UTF-8.
//!
//! The crate for this, encoding_rs, brings the tables of forty other encodings into the binary.

use std::io::{self, BufReader, Bytes, Cursor, Read};

/// How many characters are decoded at a time.
const BATCH: usize = 4096;

pub struct Utf16<R> {
    bytes: Bytes<BufReader<R>>,
    unit: fn([u8; 2]) -> u16,
    decoded: Cursor<String>,
    failure: Option<io::Error>,
}

impl<R: Read> Utf16<R> {
    pub fn new(reader: R, unit: fn([u8; 2]) -> u16) -> Self {
        Self { bytes: BufReader::new(reader).bytes(), unit, decoded: Cursor::default(), failure: None }
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() == self.decoded.get_ref().len() as u64 && self.failure.is_none() {
            let mut byte = || self.bytes.next()?.map_err(|error| self.failure = Some(error)).ok();
            let units = std::iter::from_fn(|| Some((self.unit)([byte()?, byte()?]))).fuse();
            let characters = char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER));
            self.decoded = Cursor::new(characters.take(BATCH).collect());
        }
        match self.decoded.read(buffer)? {
            0 => self.failure.take().map_or(Ok(0), Err),
            count => Ok(count),
        }
    }
}
