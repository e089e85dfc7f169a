//! Where in a process the stub and the call page are, or will be.

use elf::abi::{PF_R, PF_X};
use rocinject_abi::slot;
use rustix::process::Pid;

use super::call_page::{self, CallPage};
use super::stub::{self, Label};
use crate::error::{Attempt, Result};
use crate::memory::Address;
use crate::process::Process;
use crate::process::auxv::Auxv;
use crate::process::status::Status;
use crate::symbols::{Image, LinkMap};
use crate::sys::PAGE;
use crate::sys::signal::SignalSet;
use crate::{bail, error};

/// Valid until the process calls exec, which [`Site::is_current`] detects.
#[derive(Clone, Copy)]
pub struct Site {
    slot: Address,
    pub(super) errno_location: Address,
    /// The PID in the process's own namespace.
    pub owner: u32,
    /// Signals that its libc sends to every thread and waits for, as in `setuid`.
    pub(super) libc_signals: SignalSet,
    pub(super) is_musl: bool,
    random: Address,
    fingerprint: [u64; 2],
}

impl Site {
    pub fn find(process: &Process, status: &Status, auxv: &Auxv, libraries: &LinkMap) -> Result<Self> {
        let memory = process.memory();
        let libc = libraries.libc();
        let errno_location = libc.and_then(|libc| libc.image(memory)?.function("__errno_location"));
        // The main program comes first, and neither it nor its first libraries can be unloaded.
        let images = libraries.modules().filter_map(|module| module.image(memory));
        let slot = images.filter(|image| !image.holds(auxv.vdso)).find_map(|image| padding(&image));
        let slot = slot.ok_or_else(|| error!(MalformedTarget, "none of its libraries has room for the stub"))?;
        let is_musl = libc.is_some_and(|libc| libc.is_musl());
        Ok(Self {
            slot,
            errno_location: errno_location.ok_or_else(|| error!(MalformedTarget, "its C library cannot be found"))?,
            owner: status.inner_pid,
            libc_signals: SignalSet::of(if is_musl { &[32, 33, 34] } else { &[32, 33] }),
            is_musl,
            random: auxv.random,
            fingerprint: process.live_words(auxv.random).to("read its stack")?,
        })
    }

    /// Whether `process` runs the program image that this site was found in, or a fork of it.
    pub fn is_current(&self, process: &Process) -> bool {
        process.live_words(self.random) == Ok(self.fingerprint)
    }

    /// `None` if no call has ever been made in this process.
    pub fn call_page(&self, process: &Process) -> Result<Option<CallPage>> {
        match self.page_address(process)?.and_then(Address::non_null) {
            Some(at) => CallPage::decode(process.live_words(at).to("read its call page")?, self.owner),
            None => Ok(None),
        }
    }

    /// The address of the call page, null if there is none yet, or `None` if there is no stub.
    fn page_address(&self, process: &Process) -> Result<Option<Address>> {
        let [page, magic] = process.live_words(self.slot + slot::PAGE_ADDRESS_AT).to("read its code")?;
        Ok(call_page::is_magic(magic)?.then_some(Address(page)))
    }

    /// Puts the stub in place unless it is there, and returns the call page's address if it has one.
    pub(super) fn install(&self, process: &Process, tid: Pid) -> Result<Option<Address>> {
        let Some(page) = self.page_address(process)? else {
            process.write_code(tid, self.slot, stub::slot()).to("write the stub")?;
            return Ok(None);
        };
        let [code @ .., _, magic]: [u64; slot::SIZE as usize / 8] =
            process.live_words(self.slot).to("read its code")?;
        if !code.iter().zip(stub::slot().as_chunks().0).all(|(word, ours)| word.to_ne_bytes() == *ours) {
            bail!(MalformedTarget, "something has overwritten the stub that an earlier call left in it");
        }
        // Every version so far has this same stub. An older rocinject refuses the process from here on.
        if magic != slot::MAGIC {
            let raised = slot::MAGIC.to_ne_bytes();
            process.write_code(tid, self.slot + slot::MAGIC_AT, &raised).to("raise the version of its stub")?;
        }
        Ok(page.non_null())
    }

    /// Makes the page at `page` the call page, in one write.
    pub(super) fn publish(&self, process: &Process, tid: Pid, page: Address) -> Result<()> {
        process.write_code(tid, self.slot + slot::PAGE_ADDRESS_AT, &page.0.to_ne_bytes()).to("publish the call page")
    }

    pub(super) fn label(&self, label: Label) -> Address {
        self.slot + label.offset()
    }
}

/// The end of the last page of an executable segment, if enough of it belongs to no segment.
fn padding(image: &Image) -> Option<Address> {
    let segments = image.segments();
    let mut executable = segments.iter().filter(|segment| segment.flags == PF_R | PF_X);
    executable.find_map(|segment| {
        let end = segment.end().checked_next_multiple_of(PAGE)?;
        // Another segment in the same page would also decide its protection.
        let sharing = segments.iter().filter(|other| other.start < end && end.saturating_sub(PAGE) < other.end());
        (end - segment.end() >= slot::SIZE && sharing.count() == 1).then(|| image.loaded(end - slot::SIZE))
    })
}
