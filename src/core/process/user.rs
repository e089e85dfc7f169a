//! What a process's user may do with a file. We may be someone else, so we cannot just try.

use core::ffi::CStr;

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{Access, AtFlags, CWD, accessat, fstatfs, getxattr};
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
        let is_allowed = self.mode_allows(access, metadata) || self.overrides(writes, metadata);
        // A file system can have rules of its own, which we can ask about if we are that user.
        if (writes || !is_allowed) && self.is_us() {
            return accessat(CWD, path, access, AtFlags::empty()) != Err(Errno::ACCESS);
        }
        is_allowed
            || (metadata.uid != self.uid() && self.posix_list_allows(access, path))
            || has_foreign_list(file, path)
    }

    fn posix_list_allows(&self, access: Access, path: &CStr) -> bool {
        // The kernel's tags for a named user, a named group and the mask over both.
        const TAGS: [u8; 3] = [0x02, 0x08, 0x10];
        let mut list = [0; 1024];
        let length = match getxattr(path, c"system.posix_acl_access", &mut list[..]) {
            Ok(length) => length,
            Err(errno) => return errno == Errno::RANGE,
        };
        let entries = || list.get(4..length).unwrap_or_default().as_chunks::<8>().0.iter();
        let grants = |tag, is_ours: &dyn Fn(u32) -> bool| {
            entries().any(|&[kind, _, rights, _, a, b, c, d]| {
                kind == tag
                    && u32::from(rights) & access.bits() == access.bits()
                    && is_ours(u32::from_le_bytes([a, b, c, d]))
            })
        };
        let [user, group, mask] = TAGS;
        grants(mask, &|_| true)
            && (grants(user, &|uid| uid == self.uid()) || grants(group, &|gid| self.is_in_group(gid)))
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
        let has_our_groups = || {
            let (ours, theirs) = (file::read_at(CWD, b"/proc/self/status").ok()?, self.process.file("status").ok()?);
            Some(Fields::of(&ours)?.get("Groups:").eq(Fields::of(&theirs)?.get("Groups:")))
        };
        geteuid().as_raw() == self.uid()
            && own_status().is_some_and(|ours| {
                ours.gid == self.status.gid && ours.capabilities.effective == self.status.capabilities.effective
            })
            && has_our_groups() == Some(true)
            // Capabilities in another user namespace are not ours, though they read the same.
            && self.process.shares(b"ns/user", b"/proc/self/ns/user")
    }
}

/// Whether the file may have an access list whose names only its server can match to a user.
fn has_foreign_list(file: &OwnedFd, path: &CStr) -> bool {
    // GPFS, both kinds of AFS, CIFS and SMB2, whose lists we cannot read.
    const OPAQUE: [u32; 5] = [0x4750_4653, 0x5346_414f, 0x6b41_4653, 0xff53_4d42, 0xfe53_4d42];
    let mut list = [0; 1024];
    match getxattr(path, c"system.nfs4_acl", &mut list[..]) {
        // Every file on NFSv4 has one. If it names only these three, it says what the mode does.
        Ok(length) => {
            let count = |name: &[u8]| list[..length].windows(name.len()).filter(|word| *word == name).count();
            let entries = u32::from_be_bytes([list[0], list[1], list[2], list[3]]) as usize;
            entries > words(b"OWNER@ GROUP@ EVERYONE@").map(count).sum()
        }
        Err(errno) => errno == Errno::RANGE || fstatfs(file).is_ok_and(|mount| OPAQUE.contains(&(mount.f_type as u32))),
    }
}
