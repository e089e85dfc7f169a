//! The things that can be run in a target.

use super::Site;
use super::record::{Record, Word};
use super::stub::Label;
use crate::source::Address;

#[derive(Clone, Copy)]
pub enum Task<'a> {
    /// `int function(const char *, const char *)`.
    Function { function: Address, arguments: [&'a [u8]; 2] },
    /// Starts a thread that blocks signals, takes a name of up to 15 bytes, and waits for ever.
    /// The result is that of `pthread_create`.
    StartThread { pthread_create: Address, name: &'a str },
    /// Makes a memfd. The result is its descriptor, or a negative errno.
    StoreFile { name: &'a [u8], contents: &'a [u8] },
}

impl<'a> Task<'a> {
    /// What is copied into the target for the length of the call. Zeros follow each.
    pub(super) fn buffers(self) -> [&'a [u8]; 2] {
        match self {
            Self::Function { arguments, .. } => arguments,
            Self::StartThread { .. } => [&[], &[]],
            Self::StoreFile { name, contents } => [name, contents],
        }
    }

    /// Fills in the request, given where the record and the buffers are.
    pub(super) fn describe(self, record: &mut Record, site: &Site, at: Address, [first, second]: [Address; 2]) {
        let (function, arguments) = match self {
            Self::Function { function, .. } => (function, [first.0, second.0, 0, 0]),
            Self::StoreFile { contents, .. } => {
                (site.label(Label::Store), [first.0, second.0, contents.len() as u64, 0])
            }
            Self::StartThread { pthread_create, name } => {
                let name = name.bytes().rev().fold(0u128, |packed, byte| packed << 8 | u128::from(byte));
                record.set(Word::Thread, &[name as u64, (name >> 64) as u64, !site.libc_signals.0]);
                (pthread_create, [first.0, 0, site.label(Label::Idle).0, (at + Word::Thread.offset()).0])
            }
        };
        record.set(Word::Function, &[function.0]);
        record.set(Word::Arguments, &arguments);
    }
}
