//! Reading bytes at an address, from another process's memory or from a file. None of them is trusted.

use core::fmt;
use core::ops::{Add, Sub};

use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result, pread, retry_on_intr};

use crate::buffer::pages::Bytes;

/// A place in a [`Source`]; never a pointer of ours. Arithmetic wraps, and a read then fails.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    pub const NULL: Self = Self(0);

    /// Rounds down to a multiple of `alignment`, a power of two.
    pub const fn align_down(self, alignment: u64) -> Self {
        Self(self.0 & !(alignment - 1))
    }

    pub fn non_null(self) -> Option<Self> {
        (self != Self::NULL).then_some(self)
    }
}

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, offset: u64) -> Self {
        Self(self.0.wrapping_add(offset))
    }
}

impl Sub<u64> for Address {
    type Output = Self;

    fn sub(self, offset: u64) -> Self {
        Self(self.0.wrapping_sub(offset))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

pub trait Source {
    /// Fills all of `buffer`, or fails.
    fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()>;

    /// Makes later reads see what has changed since earlier ones.
    fn refresh(&self) {}
}

impl dyn Source + '_ {
    pub fn words<const N: usize>(&self, at: Address) -> Result<[u64; N]> {
        let mut bytes = [[0; 8]; N];
        self.read(at, bytes.as_flattened_mut())?;
        Ok(bytes.map(u64::from_ne_bytes))
    }

    pub fn pointer(&self, at: Address) -> Result<Address> {
        self.words(at).map(|[word]| Address(word))
    }

    /// The words from `at` on, up to `limit` of them or the first that cannot be read.
    pub fn each_word(&self, at: Address, limit: u64) -> impl Iterator<Item = u64> {
        (0..limit).map_while(move |index| Some(self.pointer(at + 8 * index).ok()?.0))
    }

    /// Appends the C string at `at` to `text`, terminator included, unless `text` outgrows `limit`.
    pub fn append_string(&self, mut at: Address, text: &mut Bytes, limit: usize) -> Result<()> {
        // Aligned pieces never reach into a page that the string does not.
        let mut piece = [0; 256];
        while text.len() <= limit {
            let rest = &mut piece[at.0 as usize % 256..];
            self.read(at, rest)?;
            let end = rest.iter().position(|&byte| byte == 0);
            text.append(&[end.map_or(rest, |end| &rest[..=end])])?;
            if end.is_some() {
                return Ok(());
            }
            at = at + rest.len() as u64;
        }
        Err(Errno::FBIG)
    }
}

impl Source for OwnedFd {
    fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
        let count = retry_on_intr(|| pread(self, &mut *buffer, at.0))?;
        if count == buffer.len() { Ok(()) } else { Err(Errno::FAULT) }
    }
}

impl Source for Bytes {
    fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
        let bytes = self.get(at.0 as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(Errno::FAULT)?);
        Ok(())
    }
}
