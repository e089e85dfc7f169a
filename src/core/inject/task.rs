//! What to run in a target: a function, and its arguments.

use rocinject_abi::slot::Word;

use super::Site;
use super::call_page::CallPage;
use super::stub::Label;
use crate::error::{Attempt, Result};
use crate::memory::Address;
use crate::process::Process;

/// A call of a function that takes up to four words and returns an `int`.
pub struct Task<'a> {
    function: Address,
    arguments: [Argument<'a>; 4],
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Word(u64),
    /// The address of a copy that lasts as long as the call. Zeros follow it.
    Bytes(&'a [u8]),
    /// The address of a copy in the call page, which a new thread can still read after the call.
    Lasting([u64; 3]),
}

impl<'a> Task<'a> {
    pub fn new<const N: usize>(function: Address, given: [Argument<'a>; N]) -> Self {
        const { assert!(N <= 4) };
        let arguments = core::array::from_fn(|index| given.get(index).copied().unwrap_or(Argument::Word(0)));
        Self { function, arguments }
    }

    /// Starts a thread that blocks signals, takes a name of up to 15 bytes, and waits for ever.
    /// The result is that of `pthread_create`.
    pub fn start_thread(site: &Site, pthread_create: Address, name: &str) -> Self {
        let name = name.bytes().rev().fold(0u128, |packed, byte| packed << 8 | u128::from(byte));
        let setup = Argument::Lasting([name as u64, (name >> 64) as u64, !site.libc_signals.0]);
        let (handle, attributes) = (Argument::Bytes(&[]), Argument::Word(0));
        Self::new(pthread_create, [handle, attributes, Argument::Word(site.label(Label::Idle).0), setup])
    }

    /// Makes a memfd. The result is its descriptor, or a negative errno.
    pub fn store_file(site: &Site, name: &'a [u8], contents: &'a [u8]) -> Self {
        let size = Argument::Word(contents.len() as u64);
        Self::new(site.label(Label::Store), [Argument::Bytes(name), Argument::Bytes(contents), size])
    }

    /// The same with a file that is open, which is closed if that fails.
    pub fn fill_file(site: &Site, descriptor: i32, contents: &'a [u8]) -> Self {
        let size = Argument::Word(contents.len() as u64);
        Self::new(site.label(Label::Write), [Argument::Word(descriptor as u64), Argument::Bytes(contents), size])
    }

    /// The room that the copies of its arguments take.
    pub(super) fn size(&self) -> u64 {
        self.arguments.iter().map(Argument::room).sum()
    }

    /// Copies the arguments to `area`, and describes the call in the call page that belongs at `page_at`.
    pub(super) fn write(
        &self,
        process: &Process,
        mut area: Address,
        page: &mut CallPage,
        page_at: Address,
    ) -> Result<()> {
        let mut words = [0; 4];
        for (word, argument) in words.iter_mut().zip(&self.arguments) {
            *word = match *argument {
                Argument::Word(word) => word,
                Argument::Bytes([]) => area.0,
                Argument::Bytes(bytes) => process.write(area, bytes).to("write the arguments").map(|()| area.0)?,
                Argument::Lasting(words) => {
                    page.set(Word::Thread, &words);
                    (page_at + Word::Thread.offset()).0
                }
            };
            area = area + argument.room();
        }
        page.set(Word::Function, &[self.function.0]);
        page.set(Word::Arguments, &words);
        Ok(())
    }
}

impl Argument<'_> {
    fn room(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => (bytes.len() as u64 + 1).next_multiple_of(16),
            Self::Word(_) | Self::Lasting(_) => 0,
        }
    }
}
