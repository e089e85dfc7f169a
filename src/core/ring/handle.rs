//! The recorder of one process. Talking to it stops no thread.

use rustix::io;

use super::store::{damaged, gone};
use super::{Header, Store};
use crate::buffer::pages::PageBox;
use crate::error::Result;
use crate::memory::{Address, Source};
use crate::process::Process;
use crate::rocm::target::Inspection;
use crate::symbols::{LinkMap, Module};
use crate::sys::clock::{self, Time};
use rocinject_abi::ring::{Field, SYMBOL, Status};

pub struct RecorderHandle {
    pub process: PageBox<Process>,
    owner: u32,
    at: Address,
}

impl Source for RecorderHandle {
    fn read(&self, at: Address, buffer: &mut [u8]) -> io::Result<()> {
        self.process.read_live(at, buffer)
    }
}

impl RecorderHandle {
    /// Where the recorder's store is, if it is loaded.
    pub fn locate(memory: &dyn Source, libraries: &LinkMap) -> Option<Address> {
        // It is a memfd or a file of `launch`. The hundreds of other libraries need not be read.
        let may_be = |module: &Module| {
            module.path().starts_with(b"/proc/") || module.file_name().starts_with(b"librocinject-recorder")
        };
        libraries.modules().filter(may_be).find_map(|module| module.image(memory)?.variable(SYMBOL))
    }

    /// `None` if the process has no recorder.
    pub fn of(target: &Inspection) -> Result<Option<Self>> {
        let Some(at) = Self::locate(target.process.memory(), &target.libraries) else { return Ok(None) };
        Ok(Some(Self { process: Process::reopen(target.process.identity())?, owner: target.status.inner_pid, at }))
    }

    pub fn store(&self) -> Store<'_> {
        Store { memory: self, at: self.at }
    }

    pub fn header(&self) -> Result<Header> {
        self.store().header(self.owner)
    }

    /// The header with its status, which takes the recorder only a moment to write.
    pub fn settled(&self) -> Result<(Header, Status)> {
        for _ in 0..100 {
            let header = self.header()?;
            if let Some(status) = header.status {
                return Ok((header, status));
            }
            clock::sleep(Time::from_millis(1));
        }
        Err(damaged("its status cannot be read"))
    }

    /// Writes up to a slot.
    pub fn write(&self, field: Field, words: &[u64]) -> Result<()> {
        let bytes: heapless::Vec<_, 8> = words.iter().map(|word| word.to_le_bytes()).collect();
        // After an exec the address could be the new program's.
        self.header()?;
        self.process.write_live(self.at + field as u64 * 8, bytes.as_flattened()).map_err(|_| gone())
    }
}
