//! What a process's user may do with a file. We may be someone else, so we cannot just try.

use core::ffi::CStr;

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{Access, AtFlags, CWD, accessat, getxattr};
use rustix::io::Errno;
use rustix::process::geteuid;
use rustix::thread::CapabilitySet;

use super::Process;
use super::handle::own_status;
use super::status::{Fields, Status};
use crate::buffer::text::{decimal, pieces, words};
use crate::sys::file::{self, Metadata};

pub struct User<'p> {
    pub(super) process: &'p Process,
    pub(super) status: &'p Status,
}

/// A path that reaches the same file as an `O_PATH` descriptor.
pub fn path_of(file: &OwnedFd) -> heapless::String<64> {
    file::name(format_args!("/proc/self/fd/{}", file.as_raw_fd()))
}

impl User<'_> {
    pub fn uid(&self) -> u32 {
        self.status.uid.files
    }

    /// False only if the access will surely be denied.
    pub fn may(&self, access: Access, file: &OwnedFd, metadata: &Metadata) -> bool {
        let path = file::name(format_args!("{}\0", path_of(file).as_str()));
        let path = CStr::from_bytes_until_nul(path.as_bytes()).unwrap_or_default();
        let writes = access.contains(Access::WRITE_OK);
        let allowed = self.mode_allows(access, metadata)
            || self.overrides(writes, metadata)
            // An access control list may allow what the mode does not.
            || getxattr(path, c"system.posix_acl_access", &mut [0u8; 0][..]).is_ok();
        // A network file system has rules of its own, which we can ask about if we are that user.
        allowed && !(writes && self.is_us() && accessat(CWD, path, access, AtFlags::empty()) == Err(Errno::ACCESS))
    }

    fn mode_allows(&self, access: Access, metadata: &Metadata) -> bool {
        let allows = |shift: u32| (metadata.mode >> shift) & access.bits() == access.bits();
        match (allows(3), allows(0)) {
            _ if metadata.uid == self.uid() => allows(6),
            (group, other) if group != other && self.is_in_group(metadata.gid) => group,
            (_, other) => other,
        }
    }

    fn is_in_group(&self, gid: u32) -> bool {
        let lists = |status: &[u8]| {
            Fields::of(status)
                .is_some_and(|fields| fields.get("Groups:").any(|group| decimal(group) == Some(gid.into())))
        };
        gid == self.status.gid.files || self.process.file("status").is_ok_and(|status| lists(&status))
    }

    /// A capability counts only for files whose owner exists in the holder's user namespace.
    fn overrides(&self, writes: bool, metadata: &Metadata) -> bool {
        let reading = if writes { CapabilitySet::empty() } else { CapabilitySet::DAC_READ_SEARCH };
        if !self.status.capabilities.has(CapabilitySet::DAC_OVERRIDE | reading) {
            return false;
        }
        let column = usize::from(!self.process.shares(b"ns/user", b"/proc/self/ns/user"));
        let covers = |line: &[u8]| {
            let (first, count) = (decimal(words(line).nth(column)?)?, decimal(words(line).nth(2)?)?);
            Some(u64::from(metadata.uid).wrapping_sub(first) < count)
        };
        match self.process.file("uid_map") {
            Ok(map) => pieces(&map, b"\n").any(|line| covers(line) == Some(true)),
            Err(_) => true,
        }
    }

    fn is_us(&self) -> bool {
        geteuid().as_raw() == self.uid()
            && own_status().is_some_and(|ours| {
                ours.gid == self.status.gid && ours.capabilities.effective == self.status.capabilities.effective
            })
    }
}
