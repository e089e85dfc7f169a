//! The attachments that this library has made and not yet ended.
//!
//! It has no lock, so a host may fork at any moment. A child's copy counts for nothing.

use core::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use rocinject_core::process::Identity;
use rocinject_core::process::tree::MAX_PROCESSES;
use rocinject_core::rocm::attach::CaptureId;
use rocinject_core::sys::clock::Time;
use rustix::process::{Pid, getpid};

/// Who made an attachment, and so which call ends it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Single,
    Legacy,
    Tree(Pid),
}

pub struct Slot {
    /// Our PID if the slot is filled, its negative while one thread has it to itself, else free.
    owner: AtomicI32,
    pid: AtomicI32,
    group: AtomicI32,
    started: AtomicU64,
    since: AtomicU64,
}

static SLOTS: [Slot; MAX_PROCESSES] = [const {
    Slot {
        owner: AtomicI32::new(0),
        pid: AtomicI32::new(0),
        group: AtomicI32::new(0),
        started: AtomicU64::new(0),
        since: AtomicU64::new(0),
    }
}; _];

/// A slot that one thread has to itself. Dropping it frees the slot.
pub struct Claim(&'static Slot);

/// An empty slot, claimed before the attach so that a full table is refused in time.
pub fn reserve() -> Option<Claim> {
    let us = getpid().as_raw_pid();
    SLOTS.iter().find_map(|slot| {
        let owner = slot.owner.load(Ordering::Relaxed);
        (owner.abs() != us).then(|| slot.claim(owner, us))?
    })
}

/// Claims each attachment that `wanted` accepts.
pub fn take(wanted: &dyn Fn(Pid, Group) -> bool) -> impl Iterator<Item = (Claim, CaptureId)> {
    let us = getpid().as_raw_pid();
    let is_wanted = move |slot: &Slot| slot.read().filter(|(capture, group)| wanted(capture.identity.pid, *group));
    SLOTS.iter().filter(move |slot| slot.owner.load(Ordering::Acquire) == us && is_wanted(slot).is_some()).filter_map(
        move |slot| {
            let claim = slot.claim(us, us)?;
            // Another thread may have emptied and filled it since we looked.
            match is_wanted(slot) {
                Some((capture, _)) => Some((claim, capture)),
                None => {
                    claim.keep();
                    None
                }
            }
        },
    )
}

impl Slot {
    fn claim(&'static self, owner: i32, us: i32) -> Option<Claim> {
        self.owner.compare_exchange(owner, -us, Ordering::Acquire, Ordering::Relaxed).ok().map(|_| Claim(self))
    }

    fn read(&self) -> Option<(CaptureId, Group)> {
        let identity = Identity {
            pid: Pid::from_raw(self.pid.load(Ordering::Relaxed))?,
            started: self.started.load(Ordering::Relaxed),
        };
        let group = match self.group.load(Ordering::Relaxed) {
            ..0 => Group::Legacy,
            root => Pid::from_raw(root).map_or(Group::Single, Group::Tree),
        };
        Some((CaptureId { identity, since: Time(self.since.load(Ordering::Relaxed)), known: None }, group))
    }
}

impl Claim {
    pub fn fill(self, capture: CaptureId, group: Group) {
        let group = match group {
            Group::Legacy => -1,
            Group::Single => 0,
            Group::Tree(root) => root.as_raw_pid(),
        };
        self.0.pid.store(capture.identity.pid.as_raw_pid(), Ordering::Relaxed);
        self.0.group.store(group, Ordering::Relaxed);
        self.0.started.store(capture.identity.started, Ordering::Relaxed);
        self.0.since.store(capture.since.0, Ordering::Relaxed);
        self.keep();
    }

    /// Puts the attachment back in the table.
    pub fn keep(self) {
        self.0.owner.store(getpid().as_raw_pid(), Ordering::Release);
        core::mem::forget(self);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.owner.store(0, Ordering::Release);
    }
}
