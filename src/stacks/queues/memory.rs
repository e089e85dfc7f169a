//! Reads of a target that bring no page into memory and touch no device's registers.

use std::ops::Range;

use rocinject_core::buffer::text::{contains, number};
use rocinject_core::memory::{Address, Source};
use rocinject_core::process::Process;
use rocinject_core::process::maps::Mapping;
use rocinject_core::sys::{PAGE, file};
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

/// ROCr maps each descriptor as one page between guard pages. Without those, a few may merge.
const MAX_DESCRIPTOR_MAPPING: u64 = 16 * PAGE;
const MAX_CANDIDATES: usize = 1 << 16;
/// The bit of a `pagemap` entry that says that the page is in memory.
const PRESENT: u64 = 1 << 63;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Backing {
    /// Ordinary memory, private or shared.
    Anonymous,
    File,
    /// A buffer of the GPU's driver, which copies it out for us as it does for a debugger.
    GpuBuffer,
    /// Possibly registers, such as the doorbells of `/dev/kfd`. It is never read.
    Device,
}

impl Backing {
    fn of(path: &[u8]) -> Self {
        if path.is_empty() || path == b"/dev/zero" || path.starts_with(b"/memfd:") {
            Self::Anonymous
        } else if contains(path, b"/dev/dri/renderD") {
            Self::GpuBuffer
        } else if path.starts_with(b"/sys/") || (path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm/")) {
            Self::Device
        } else {
            Self::File
        }
    }
}

struct Region {
    range: Range<Address>,
    backing: Backing,
    is_writable: bool,
    path: Vec<u8>,
    file_offset: u64,
    is_deleted: bool,
}

impl Region {
    fn parse(line: &[u8]) -> Option<Self> {
        let mapping = Mapping::parse(line)?;
        Some(Self {
            range: mapping.range,
            backing: Backing::of(mapping.path),
            is_writable: mapping.is_writable,
            path: mapping.path.to_vec(),
            file_offset: number(line.split(|&byte| byte == b' ').nth(2)?, 16)?,
            is_deleted: line.ends_with(b" (deleted)"),
        })
    }

    fn len(&self) -> u64 {
        (self.range.end - self.range.start.0).0
    }
}

/// A process's mappings, in order of address.
pub struct AddressSpace(Vec<Region>);

impl AddressSpace {
    pub fn parse(maps: &[u8]) -> Self {
        Self(maps.split(|&byte| byte == b'\n').filter_map(Region::parse).collect())
    }

    fn region(&self, at: Address) -> Option<&Region> {
        let index = self.0.partition_point(|region| region.range.end <= at);
        self.0.get(index).filter(|region| region.range.contains(&at))
    }

    /// The path of the file that is mapped at `at`.
    pub fn path_at(&self, at: Address) -> Option<&[u8]> {
        self.region(at).map(|region| &region.path[..])
    }

    /// Where byte `offset` of the file `path` is mapped, if that file has since been deleted or replaced.
    pub fn in_deleted_file(&self, path: &[u8], offset: u64) -> Option<Address> {
        self.0.iter().filter(|region| region.is_deleted && region.path == path).find_map(|region| {
            let inside = offset.checked_sub(region.file_offset).filter(|&inside| inside < region.len())?;
            Some(region.range.start + inside)
        })
    }
}

/// A process's live memory, less the pages that are not resident and the mappings of devices.
pub struct ResidentMemory<'a> {
    process: &'a Process,
    pub space: &'a AddressSpace,
    /// A sidecar that runs as another user may not open it.
    pagemap: Option<OwnedFd>,
}

impl<'a> ResidentMemory<'a> {
    pub fn new(process: &'a Process, space: &'a AddressSpace) -> Self {
        Self { process, space, pagemap: file::open(process.dir(), b"pagemap", OFlags::RDONLY).ok() }
    }

    /// The pages that could begin with a queue's descriptor. Large mappings cost nothing.
    pub fn descriptor_pages(&self) -> impl Iterator<Item = Address> {
        let is_candidate = |region: &&Region| match region.backing {
            Backing::Anonymous if self.pagemap.is_some() => region.len() <= MAX_DESCRIPTOR_MAPPING,
            // Residency is unknown, so only the exact size is tried.
            Backing::Anonymous | Backing::GpuBuffer => region.len() == PAGE,
            Backing::File | Backing::Device => false,
        };
        let regions = self.space.0.iter().filter(|region| region.is_writable).filter(is_candidate);
        regions.flat_map(|region| pages(region.range.clone())).take(MAX_CANDIDATES)
    }

    fn may_read(&self, page: Address) -> bool {
        self.space.region(page).is_some_and(|region| match region.backing {
            Backing::Anonymous | Backing::File => self.is_resident(page),
            // `pagemap` leaves a driver's pages out. Buffers that only the GPU uses are not writable.
            Backing::GpuBuffer => region.is_writable,
            Backing::Device => false,
        })
    }

    fn is_resident(&self, page: Address) -> bool {
        let Some(pagemap) = &self.pagemap else { return true };
        <dyn Source>::words(pagemap, Address(page.0 / PAGE * 8)).is_ok_and(|[entry]| entry & PRESENT != 0)
    }
}

impl Source for ResidentMemory<'_> {
    fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
        let end = at.0.checked_add(buffer.len() as u64).ok_or(Errno::FAULT)?;
        if !pages(at.align_down(PAGE)..Address(end)).all(|page| self.may_read(page)) {
            return Err(Errno::FAULT);
        }
        self.process.read_live(at, buffer)
    }
}

fn pages(range: Range<Address>) -> impl Iterator<Item = Address> {
    (range.start.0..range.end.0).step_by(PAGE as usize).map(Address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_render_node_counts_as_a_device_that_may_be_read() {
        for (path, backing) in [
            ("", Backing::Anonymous),
            ("/dev/zero", Backing::Anonymous),
            ("/memfd:ring", Backing::Anonymous),
            ("/dev/dri/renderD129", Backing::GpuBuffer),
            ("/chroot/dev/dri/renderD128", Backing::GpuBuffer),
            ("/dev/kfd", Backing::Device),
            ("/dev/infiniband/uverbs0", Backing::Device),
            ("/sys/devices/pci0000:00/0000:00:01.0/resource0", Backing::Device),
            ("/dev/shm/kernels.co", Backing::File),
            ("/home/ada/dev/app", Backing::File),
        ] {
            assert_eq!(Backing::of(path.as_bytes()), backing, "{path}");
        }
    }
}
