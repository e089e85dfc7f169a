//! One recorder in one process. Talking to it stops no thread.

use rocinject_abi::ring::{Phase, v2};
use rustix::io;

use super::header::{Header, gone};
use super::location::{Location, Version};
use super::seat::Seat;
use super::store::Layout;
use crate::buffer::pages::PageBox;
use crate::error::Result;
use crate::memory::{Address, Source};
use crate::process::{Identity, Process};

pub struct RecorderHandle {
    pub process: PageBox<Process>,
    pub location: Location,
    /// The PID in the process's own namespace.
    owner: u32,
    /// The address of sixteen bytes that are new after each exec, and those bytes.
    program: (Address, [u64; 2]),
}

impl Source for RecorderHandle {
    fn read(&self, at: Address, buffer: &mut [u8]) -> io::Result<()> {
        self.process.read_live(at, buffer)
    }
}

impl RecorderHandle {
    pub fn open(identity: Identity, location: Location) -> Result<Self> {
        let process = Process::reopen(identity)?;
        let random = process.auxv().ok_or_else(gone)?.random;
        let program = (random, process.live_words(random).map_err(|_| gone())?);
        Ok(Self { owner: process.status()?.inner_pid, process, location, program })
    }

    pub fn header(&self) -> Result<Header> {
        let header = Header::read(self, self.location.header, self.location.version, self.owner);
        // After an exec, the address can be the new program's.
        if header.as_ref().is_ok_and(|header| header.is_own) || self.runs_same_program() { header } else { Err(gone()) }
    }

    fn runs_same_program(&self) -> bool {
        self.process.live_words(self.program.0) == Ok(self.program.1)
    }

    /// Looks through another thread, since the one that we used may have exited alone. False if there is none.
    pub fn reopen(&mut self) -> bool {
        Process::reopen(self.process.identity()).is_ok_and(|process| {
            self.process = process;
            self.runs_same_program()
        })
    }

    pub fn seat_count(&self) -> usize {
        if self.location.version == Version::V1 { 1 } else { v2::SEATS }
    }

    /// `index` is taken modulo the number of seats.
    pub fn seat(&self, index: usize) -> Seat<'_> {
        let Location { version, header, .. } = self.location;
        Seat { process: &self.process, version, header, index: index % self.seat_count() }
    }

    /// Passes on the number and the status of each seat that is taken.
    pub fn each_window(&self, each: &mut dyn FnMut(usize, v2::Status)) -> Result<()> {
        if !self.header()?.is_own {
            return Ok(());
        }
        for index in 0..self.seat_count() {
            let status = self.seat(index).status()?;
            if status.phase != Phase::Idle {
                each(index, status);
            }
        }
        Ok(())
    }

    pub fn layout(&self, status: &v2::Status) -> Result<Layout> {
        Layout::new(self.location.version, self.location.header, status.ring)
    }
}
