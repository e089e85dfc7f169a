//! A growable array in a mapping of its own.
//!
//! The library has no allocator and may run on a 128 KiB stack, so whatever has no small bound
//! lives in one of these.

#![allow(unsafe_code)]

use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};
use core::{fmt, slice};

use rustix::mm::{MapFlags, MremapFlags, ProtFlags, mmap_anonymous, mremap, munmap};

/// The kernel refused to map more memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OutOfMemory;

pub type Bytes = PageVec<u8>;

pub struct PageVec<T> {
    start: NonNull<T>,
    mapped: usize,
    len: usize,
}

/// Untouched pages cost nothing, and a first mapping of this size seldom has to grow.
const FIRST_MAPPING: usize = 64 << 10;

/// Grows a mapping of `mapped` bytes, or makes one if that is 0, to at least `needed` bytes.
///
/// # Safety
///
/// Unless `mapped` is 0, the range must be a whole mapping with no references into it.
unsafe fn grow(start: *mut u8, mapped: usize, needed: usize) -> Option<(NonNull<u8>, usize)> {
    let size = needed.checked_next_power_of_two()?.max(FIRST_MAPPING);
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping disturbs nothing, and the caller gives up the old one.
    let start = unsafe {
        match mapped {
            0 => mmap_anonymous(ptr::null_mut(), size, protection, MapFlags::PRIVATE),
            _ => mremap(start.cast(), mapped, size, MremapFlags::MAYMOVE),
        }
    };
    Some((NonNull::new(start.ok()?.cast())?, size))
}

impl<T> PageVec<T> {
    pub const fn new() -> Self {
        Self { start: NonNull::dangling(), mapped: 0, len: 0 }
    }

    fn reserve(&mut self, more: usize) -> Result<(), OutOfMemory> {
        let needed = self.len.saturating_add(more).saturating_mul(size_of::<T>());
        if needed > self.mapped {
            // SAFETY: the mapping is ours, and `&mut self` rules out references into it.
            let grown = unsafe { grow(self.start.as_ptr().cast(), self.mapped, needed) };
            let (start, mapped) = grown.ok_or(OutOfMemory)?;
            (self.start, self.mapped) = (start.cast(), mapped);
        }
        Ok(())
    }

    pub fn push(&mut self, value: T) -> Result<(), OutOfMemory> {
        self.reserve(1)?;
        // SAFETY: `reserve` made room, and a page is aligned for any `T` used here.
        unsafe { self.start.add(self.len).write(value) };
        self.len += 1;
        Ok(())
    }

    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the element was initialised, and the shorter length gives up ownership of it.
        Some(unsafe { self.start.add(self.len).read() })
    }
}

impl Bytes {
    /// The parts, joined.
    pub fn concat(parts: &[&[u8]]) -> Result<Self, OutOfMemory> {
        let mut bytes = Self::new();
        bytes.append(parts)?;
        Ok(bytes)
    }

    pub fn append(&mut self, parts: &[&[u8]]) -> Result<(), OutOfMemory> {
        for part in parts {
            self.extend_zeroed(part.len())?.copy_from_slice(part);
        }
        Ok(())
    }

    /// Appends `count` zero bytes and returns them.
    pub fn extend_zeroed(&mut self, count: usize) -> Result<&mut [u8], OutOfMemory> {
        self.reserve(count)?;
        let end = self.len;
        self.len += count;
        // SAFETY: `reserve` made room, and the bytes are initialised before they are borrowed.
        unsafe {
            let added = self.start.add(end);
            added.write_bytes(0, count);
            Ok(slice::from_raw_parts_mut(added.as_ptr(), count))
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl<T> Default for PageVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Deref for PageVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` elements are initialised.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for PageVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for PageVec<T> {
    fn drop(&mut self) {
        if self.mapped != 0 {
            // SAFETY: the elements and the mapping are ours, and nothing uses them again.
            unsafe {
                ptr::drop_in_place::<[T]>(&raw mut **self);
                let _ = munmap(self.start.as_ptr().cast(), self.mapped);
            }
        }
    }
}

impl fmt::Write for Bytes {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.append(&[text.as_bytes()]).map_err(|_| fmt::Error)
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn keeps_its_elements_when_it_moves_and_drops_each_once() {
        let owner = Rc::new(());
        let mut list = PageVec::new();
        for number in 0..100_000 {
            list.push((number, Rc::clone(&owner))).unwrap();
        }
        assert!(list.iter().map(|(number, _)| *number).eq(0..100_000));
        assert_eq!(list.pop().map(|(number, _)| number), Some(99_999));
        drop(list);
        assert_eq!(Rc::strong_count(&owner), 1);
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert_eq!(Bytes::new().extend_zeroed(usize::MAX), Err(OutOfMemory));
    }
}
