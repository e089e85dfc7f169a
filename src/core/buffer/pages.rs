//! A growable array in a block of its own.
//!
//! The library has no allocator and may run on a 128 KiB stack, so whatever has no small bound
//! lives in one of these. Running out of memory is an error, never a panic.

#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};
use core::{fmt, slice};

use rustix::io::Errno;

use super::block;

/// The kernel refused to map more memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OutOfMemory;

impl From<OutOfMemory> for Errno {
    fn from(_: OutOfMemory) -> Self {
        Self::NOMEM
    }
}

pub type Bytes = PageVec<u8>;

pub struct PageVec<T>(Raw, PhantomData<T>);

/// The start of a block; the elements follow. Both sizes are in bytes.
#[repr(align(16))]
struct Header {
    used: usize,
    room: usize,
}

/// Stands for a block until there is one. With no room, it is never written.
static EMPTY: Header = Header { used: 0, room: 0 };

struct Raw(NonNull<Header>);

impl Raw {
    fn header(&self) -> &Header {
        // SAFETY: it points to `EMPTY`, or to a block of ours.
        unsafe { self.0.as_ref() }
    }

    fn data(&self) -> *mut u8 {
        self.0.as_ptr().wrapping_add(1).cast()
    }

    /// Adds `count` bytes at the end, and returns them uninitialised.
    fn extend(&mut self, count: usize) -> Option<NonNull<u8>> {
        let Header { used, room } = *self.header();
        let needed = used.checked_add(count)?;
        if needed > room {
            let (start, size) = block::take(needed.checked_add(size_of::<Header>())?)?;
            let grown = Self(start.cast());
            // SAFETY: the new block is aligned, and holds a header and all the old bytes.
            unsafe {
                grown.0.write(Header { used, room: size - size_of::<Header>() });
                grown.data().copy_from_nonoverlapping(self.data(), used);
            }
            *self = grown;
        }
        self.set_used(needed);
        NonNull::new(self.data().wrapping_add(used))
    }

    fn set_used(&mut self, used: usize) {
        if self.header().room != 0 {
            // SAFETY: with room, the header is in a block of ours.
            unsafe { self.0.as_mut().used = used };
        }
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        if let room @ 1.. = self.header().room {
            // SAFETY: this is the block and the size that `extend` took.
            unsafe { block::give_back(self.0.cast(), room + size_of::<Header>()) };
        }
    }
}

impl<T> PageVec<T> {
    pub const fn new() -> Self {
        const { assert!(size_of::<T>() != 0 && align_of::<T>() <= align_of::<Header>()) };
        Self(Raw(NonNull::from_ref(&EMPTY)), PhantomData)
    }

    pub fn push(&mut self, value: T) -> Result<(), OutOfMemory> {
        let slot = self.0.extend(size_of::<T>()).ok_or(OutOfMemory)?;
        // SAFETY: the slot is ours, and aligned because it follows whole elements.
        unsafe { slot.cast().write(value) };
        Ok(())
    }

    pub fn pop(&mut self) -> Option<T> {
        let used = self.0.header().used.checked_sub(size_of::<T>())?;
        self.0.set_used(used);
        // SAFETY: the element was initialised, and the shorter length gives up ownership of it.
        Some(unsafe { self.0.data().add(used).cast::<T>().read() })
    }

    /// Drops the elements that `keep` rejects, and keeps the order of the rest.
    pub fn retain_mut(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len() {
            if keep(&mut self[index]) {
                self.swap(kept, index);
                kept += 1;
            }
        }
        while self.len() > kept {
            self.pop();
        }
    }

    /// Takes the elements out, in order.
    pub fn into_each(mut self) -> impl Iterator<Item = T> {
        self.reverse();
        core::iter::from_fn(move || self.pop())
    }

    fn elements(&self) -> *mut [T] {
        ptr::slice_from_raw_parts_mut(self.0.data().cast(), self.0.header().used / size_of::<T>())
    }
}

/// One value in a block of its own, for a large one that is passed around a lot.
pub struct PageBox<T>(PageVec<T>);

impl<T> PageBox<T> {
    pub fn new(value: T) -> Result<Self, OutOfMemory> {
        let mut one = PageVec::new();
        one.push(value)?;
        Ok(Self(one))
    }
}

impl<T> Deref for PageBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: there is always exactly one element.
        unsafe { &*self.0.0.data().cast() }
    }
}

impl<T> DerefMut for PageBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and the borrow is exclusive.
        unsafe { &mut *self.0.0.data().cast() }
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
        let added = self.0.extend(count).ok_or(OutOfMemory)?;
        // SAFETY: the bytes are ours, and are initialised before they are borrowed.
        unsafe {
            added.write_bytes(0, count);
            Ok(slice::from_raw_parts_mut(added.as_ptr(), count))
        }
    }
}

impl<T: Copy> PageVec<T> {
    pub fn truncate(&mut self, len: usize) {
        self.0.set_used(self.len().min(len) * size_of::<T>());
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
        // SAFETY: the used part of the block holds initialised elements.
        unsafe { &*self.elements() }
    }
}

impl<T> DerefMut for PageVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and the borrow is exclusive.
        unsafe { &mut *self.elements() }
    }
}

impl<T> Drop for PageVec<T> {
    fn drop(&mut self) {
        // SAFETY: the elements are ours, and nothing uses them again.
        unsafe { self.elements().drop_in_place() };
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
