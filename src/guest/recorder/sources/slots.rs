//! Taking and leaving the slots of HIP and `libroctx64`.
//!
//! A slot is changed only by compare-and-swap, so that a tool that takes it from us keeps it. It is touched only
//! during a walk of the loaded libraries, in which its library cannot be unloaded.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_int};
use core::mem::transmute;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use rocinject_abi::hook::{HIP_SETTER, ROCTX_SETTER, SETTER_BYTES, can_time_graphs, slot_of};
use rocinject_abi::ring::v2::Field;
use rocinject_runtime::module::{self, Module};
use rocinject_runtime::sys::memory;

use super::hip;
use super::hook::{ALL, Callback, HOOKS, Hip, Hook, NO, Site};
use crate::recording::Recording;
use crate::{header, os, ranges};

const RANGES: u32 = 6;

/// Called at the start of each call until [`disarm`].
pub type Trigger = fn();

static TRIGGER: AtomicUsize = AtomicUsize::new(0);
static RANGES_TRIGGER: AtomicBool = AtomicBool::new(false);

pub fn arm(trigger: Trigger, by_ranges_too: bool) {
    RANGES_TRIGGER.store(by_ranges_too, Relaxed);
    TRIGGER.store(trigger as usize, Release);
}

pub fn is_armed() -> bool {
    TRIGGER.load(Acquire) != 0
}

pub fn disarm() {
    TRIGGER.store(0, Release);
}

/// A callback is not told whose it is, so each hook has its own.
macro_rules! callbacks {
    ($($index:literal)*) => { [$(numbered::<$index>),*] };
}

static CALLBACKS: [Callback; HOOKS] =
    callbacks!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

unsafe extern "C" fn numbered<const INDEX: usize>(domain: u32, operation: u32, data: usize) -> c_int {
    // SAFETY: only the slot's library calls this, or a tool that passes on its call.
    unsafe { callback(domain, operation, data, INDEX) }
}

/// # Safety
/// The first three arguments must come from the library that hook number `index` was made for.
#[inline(never)]
unsafe extern "C" fn callback(domain: u32, operation: u32, data: usize, index: usize) -> c_int {
    let hook = &ALL[index % HOOKS];
    let Some(site) = hook.site.get() else { return NO };
    // SAFETY: only `arm` stores there. The rest is passed on to the caller.
    unsafe {
        if let Some(trigger) = transmute::<usize, Option<Trigger>>(TRIGGER.load(Acquire))
            && (domain == hip::CALLS || domain == RANGES && RANGES_TRIGGER.load(Relaxed))
        {
            trigger();
        }
        match (Recording::current().filter(|_| hook.is_active.load(Relaxed)), &site.hip) {
            (Some(recording), Some(library)) => {
                hip::Context { recording, index: index as u8, hook, site, library }.callback(domain, operation, data)
            }
            (Some(_), None) if domain == RANGES => {
                range(site, operation, data);
                site.pass_on(domain, operation, data)
            }
            _ => site.pass_on(domain, operation, data),
        }
    }
}

/// # Safety
/// `data` must be what `libroctx64` gives with `operation`.
unsafe fn range(site: &Site, operation: u32, data: usize) {
    // SAFETY: it points at a message and an id, and the message lasts for the call.
    unsafe {
        let call = ranges::Call::ALL.get(operation as usize).copied();
        if let Some((call, &[message, id])) = call.zip((data as *const [u64; 2]).as_ref()) {
            let message = call.has_message().then(|| os::text(message)).flatten();
            ranges::record(call, message.unwrap_or_default(), site.slot as u64, id);
        }
    }
}

/// The setter called `name` and its slot, if the library has it with code that we know.
pub fn find_slot(module: &Module, name: &CStr) -> Option<(usize, usize)> {
    let setter = module.dynamic()?.symbol(name).filter(|setter| module.holds(setter + SETTER_BYTES - 1))?;
    // SAFETY: those bytes are in the library's code.
    let slot = unsafe { decode(setter) }?;
    module.holds(slot).then_some((setter, slot))
}

/// # Safety
/// [`SETTER_BYTES`] bytes at `setter` must be readable.
unsafe fn decode(setter: usize) -> Option<usize> {
    // SAFETY: passed on to the caller.
    slot_of(setter as u64, unsafe { &*(setter as *const [u8; SETTER_BYTES]) }).map(|slot| slot as usize)
}

fn hip_site(module: &Module) -> Option<Site> {
    let (setter, slot) = find_slot(module, HIP_SETTER)?;
    Some(Site { setter, slot, previous: 0, hip: Some(Hip::of(module.dynamic()?)?) })
}

pub fn has_usable_hip() -> bool {
    module::find_map(hip_site).is_some()
}

/// Whether some hooked HIP may be of a version in which a graph must not be traced.
pub fn has_fragile_graphs() -> bool {
    ALL.iter().filter_map(|hook| hook.active()?.hip).any(|hip| !can_time_graphs(hip.release.version()))
}

/// Takes the slot of each copy of the libraries that are asked for, unless we have it.
pub fn take_all(wants_hip: bool, wants_ranges: bool) {
    if !wants_hip && !wants_ranges {
        return;
    }
    let (mut hooked, mut unknown) = (0, 0);
    module::for_each(|module| {
        if wants_hip {
            hip::note_caller(module);
        }
        if wants_hip && module.dynamic().is_some_and(|dynamic| dynamic.symbol(HIP_SETTER).is_some()) {
            match hip_site(module).and_then(take).and_then(|site| site.hip) {
                Some(hip) => {
                    hooked += 1;
                    header::set(Field::HipVersion, header::get(Field::HipVersion).max(hip.release.version().into()));
                }
                None => unknown += 1,
            }
        }
        if let Some((setter, slot)) = find_slot(module, ROCTX_SETTER).filter(|_| wants_ranges) {
            take(Site { setter, slot, previous: 0, hip: None });
        }
    });
    if wants_hip {
        header::set(Field::HipCopies, hooked);
        header::set(Field::UnknownCopies, unknown);
    }
}

/// `None` if every hook is in use.
fn take(site: Site) -> Option<Site> {
    loop {
        let site = Site { previous: cell(&site).load(Acquire), ..site };
        let is_there = |(hook, callback): &(&Hook, usize)| {
            *callback == site.previous && hook.site.get().is_some_and(|known| known.slot == site.slot)
        };
        if let Some((hook, _)) = each_hook().find(is_there) {
            hook.is_active.store(true, Relaxed);
            return Some(site);
        }
        let (hook, callback) = each_hook().find(|(hook, _)| hook.site.get().is_none_or(|known| *known == site))?;
        hook.site.set(site);
        hook.is_active.store(true, Relaxed);
        if cell(&site).compare_exchange(site.previous, callback, AcqRel, Acquire).is_ok() {
            return Some(site);
        }
        hook.is_active.store(false, Relaxed);
    }
}

/// Whether every slot that we took still holds our hook. One that does not is no longer ours.
pub fn are_in_place() -> bool {
    let mut are_all = true;
    for_each_active(|hook, site, callback| {
        if cell(site).load(Acquire) != callback {
            hook.is_active.store(false, Relaxed);
            are_all = false;
        }
    });
    are_all
}

pub fn leave_all() {
    for_each_active(leave);
}

/// A child cannot walk the libraries, since another thread may have held the loader's lock. It has only one thread,
/// so it is enough to see that the setter is still there.
pub fn reset_in_child(stays_in_hip: bool) {
    for (hook, callback) in each_hook() {
        let Some(site) = hook.site.get() else { continue };
        let is_readable = [site.setter, site.setter + SETTER_BYTES - 8, site.slot].into_iter().all(memory::is_readable);
        // SAFETY: the bytes are readable.
        if !is_readable || unsafe { decode(site.setter) } != Some(site.slot) {
            hook.is_active.store(false, Relaxed);
        } else if stays_in_hip && site.hip.is_some() {
            let found = cell(site).compare_exchange(site.previous, callback, AcqRel, Acquire);
            hook.is_active.store(found.is_ok() || found == Err(callback), Relaxed);
        } else {
            leave(hook, site, callback);
        }
    }
}

fn leave(hook: &Hook, site: &Site, callback: usize) {
    let _ = cell(site).compare_exchange(callback, site.previous, AcqRel, Acquire);
    hook.is_active.store(false, Relaxed);
}

/// Hooks whose library has been unloaded are retired instead.
fn for_each_active(mut visit: impl FnMut(&Hook, &Site, usize)) {
    for (hook, callback) in each_hook() {
        let Some(site) = hook.active() else { continue };
        // SAFETY: it is called only for a library that holds the setter.
        let is_unchanged = || unsafe { decode(site.setter) } == Some(site.slot);
        let is_same = |module: &Module| module.holds(site.setter) && module.holds(site.slot) && is_unchanged();
        if module::find_map(|module| is_same(module).then(|| visit(hook, site, callback))).is_none() {
            hook.is_active.store(false, Relaxed);
        }
    }
}

fn each_hook() -> impl Iterator<Item = (&'static Hook, usize)> {
    ALL.iter().zip(CALLBACKS.iter().map(|&callback| callback as usize))
}

fn cell(site: &Site) -> &AtomicUsize {
    // SAFETY: each caller has seen that the library is loaded, and the slot is an aligned atomic pointer of its.
    unsafe { &*(site.slot as *const AtomicUsize) }
}
