//! The words through which a reader asks for a window, keeps it open and ends it.
//!
//! Version 1 has one such seat, in its header.

use rocinject_abi::ring::v2::{self, Request, Status};
use rocinject_abi::ring::{Slot, v1};

use super::header::{damaged, gone};
use super::location::Version;
use crate::error::Result;
use crate::memory::Address;
use crate::process::Process;
use crate::sys::clock::{self, Time};

/// The recorder writes a status in nanoseconds, unless its thread is descheduled in the middle.
const STATUS_TRIES: usize = 250;

/// Read the recorder's header before each write. That shows that the process still runs the same program.
#[derive(Clone, Copy)]
pub struct Seat<'p> {
    pub(super) process: &'p Process,
    pub(super) version: Version,
    pub(super) header: Address,
    pub(super) index: usize,
}

impl Seat<'_> {
    pub fn status(self) -> Result<Status> {
        for _ in 0..STATUS_TRIES {
            let slot = self.read(v2::Seat::Status)?;
            let status = match self.version {
                Version::V1 => v1::Status::decode(slot).map(upgrade),
                Version::V2 => Status::decode(slot),
            };
            match status {
                Some(status) => return Ok(status),
                None => clock::sleep(Time::from_millis(1)),
            }
        }
        Err(damaged("its status cannot be read"))
    }

    pub fn request(self, request: &Request) -> Result<()> {
        self.write(v2::Seat::Request, &self.encode(request))
    }

    /// Takes `request` back, unless another reader's has replaced it.
    pub fn withdraw(self, request: &Request) -> Result<()> {
        if self.read(v2::Seat::Request)? == self.encode(request) {
            self.write(v2::Seat::Request, &[0; 8])
        } else {
            Ok(())
        }
    }

    /// Shows that the reader is alive.
    pub fn beat(self) -> Result<()> {
        self.write(v2::Seat::Beat, &[clock::monotonic().0])
    }

    /// Ends the window, and leaves its events for its reader.
    pub fn stop(self, ticket: u64) -> Result<()> {
        self.write(v2::Seat::Stop, &[ticket])
    }

    /// Ends the window, and frees the seat.
    pub fn release(self, ticket: u64) -> Result<()> {
        // Version 1 releases only what has stopped.
        self.stop(ticket)?;
        self.write(v2::Seat::Release, &[ticket])
    }

    fn encode(self, request: &Request) -> Slot {
        let Request { ticket, domains, is_kept, ring_order, start_at, duration, .. } = *request;
        match self.version {
            Version::V1 => v1::Request { ticket, domains, is_kept, ring_order, start_at, duration }.encode(),
            Version::V2 => request.encode(),
        }
    }

    fn read(self, word: v2::Seat) -> Result<Slot> {
        self.process.live_words(self.address(word)).map_err(|_| gone())
    }

    fn write(self, word: v2::Seat, values: &[u64]) -> Result<()> {
        let bytes: heapless::Vec<_, 8> = values.iter().map(|value| value.to_le_bytes()).collect();
        self.process.write_live(self.address(word), bytes.as_flattened()).map_err(|_| gone())
    }

    fn address(self, word: v2::Seat) -> Address {
        let index = match (self.version, word) {
            (Version::V2, _) => word.of(self.index),
            (Version::V1, v2::Seat::Status) => v1::Field::Status as usize,
            (Version::V1, v2::Seat::Request) => v1::Field::Request as usize,
            (Version::V1, v2::Seat::Beat) => v1::Field::Beat as usize,
            (Version::V1, v2::Seat::Stop) => v1::Field::Stop as usize,
            (Version::V1, v2::Seat::Release) => v1::Field::Release as usize,
        };
        self.header + 8 * index as u64
    }
}

fn upgrade(status: v1::Status) -> Status {
    let v1::Status { ticket, phase, ending, is_kept, domains, ring, first, started, ended } = status;
    // Its ring stops with its one window, so the head is the last position.
    Status { ticket, phase, ending, is_kept, domains, ring, first, last: u64::MAX, started, ended }
}
