//! `--collect`: bringing a capture's files to our side, into a directory or as a tar stream.

use rocinject_core::error::Result;
use rustix::fd::OwnedFd;

use super::archive::Archive;
use super::copies::Copies;
use super::found::Found;
use crate::options::capture::STREAM;
use crate::ui::meter::Meter;

pub enum Collector {
    Directory(Copies),
    Stream(Archive),
}

impl Collector {
    /// Tries it before the capture, so that a bad place does not waste that.
    pub fn new(given: &[u8]) -> Result<Self> {
        if given == STREAM { Archive::new().map(Self::Stream) } else { Copies::new(given).map(Self::Directory) }
    }

    /// Checks as much as can be checked without a write.
    pub fn check(given: &[u8]) -> Result<()> {
        if given == STREAM { Ok(()) } else { Copies::check(given).map(drop) }
    }

    /// Copies the files of one capture from `from`, never over others, and adds each copy to `copies`.
    pub fn copy(&self, from: &OwnedFd, files: &[Found], meter: &Meter, copies: &mut Vec<Found>) -> Result<()> {
        match self {
            Self::Directory(directory) => directory.copy(from, files, meter, copies),
            Self::Stream(archive) => archive.copy(from, files, meter, copies),
        }
    }

    /// Returns once the copies so far no longer depend on their originals.
    pub fn make_durable(&self, copies: &[Found], meter: &Meter) -> Result<()> {
        match self {
            Self::Directory(directory) => directory.make_durable(copies),
            Self::Stream(archive) => archive.make_durable(meter),
        }
    }

    /// What the user knows a copy by.
    pub fn path_of(&self, copy: &Found) -> Vec<u8> {
        match self {
            Self::Directory(directory) => directory.path_of(&copy.path),
            Self::Stream(_) => copy.path.clone(),
        }
    }

    /// Whether no later capture could be collected.
    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Stream(archive) if archive.is_broken())
    }
}
