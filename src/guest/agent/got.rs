//! Redirecting the calls that one library makes to another, through its global offset table.

#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

use rocinject_runtime::module;
use rocinject_runtime::sys::memory::{READ, WRITE, protect_page};

/// Entries of a library that is never unloaded.
pub struct Imports(Vec<Entry>);

struct Entry {
    address: usize,
    is_read_only: bool,
}

impl Imports {
    /// The entries through which the library `stem` calls any of `names`.
    pub fn of(stem: &str, names: &[&CStr]) -> Self {
        let entries = module::find_map(|module| {
            let imports = module.is_named(stem).then(|| module.dynamic())??.imports();
            let wanted = imports.filter(|import| names.contains(&import.name));
            Some(
                wanted
                    .map(|import| Entry { address: import.entry, is_read_only: module.is_relro(import.entry) })
                    .collect(),
            )
        });
        Self(entries.unwrap_or_default())
    }

    /// # Safety
    /// `function` must be able to stand in for each of the imported functions.
    pub unsafe fn replace(&self, function: usize) {
        for entry in &self.0 {
            entry.swap(function);
        }
    }

    /// For functions that return an integer. A function with no parameters can stand in for any such.
    pub fn replace_during(&self, function: extern "C" fn() -> usize, work: impl FnOnce()) {
        let originals: Vec<_> = self.0.iter().map(|entry| entry.swap(function as usize)).collect();
        work();
        for (entry, original) in self.0.iter().zip(originals) {
            original.and_then(|original| entry.swap(original));
        }
    }
}

impl Entry {
    /// `None` if its page cannot be made writable.
    fn swap(&self, function: usize) -> Option<usize> {
        // SAFETY: the entry is an aligned word of data, and its page gets back the protection that it had.
        unsafe {
            self.is_read_only.then(|| protect_page(self.address, READ | WRITE)).transpose().ok()?;
            let original =
                AtomicUsize::from_ptr(core::ptr::with_exposed_provenance_mut(self.address)).swap(function, SeqCst);
            let _ = self.is_read_only.then(|| protect_page(self.address, READ));
            Some(original)
        }
    }
}
