//! The command's allocator. Freed blocks are used again, so that a long run does not grow.

#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};
use core::cell::Cell;
use core::ptr;

use rustix::mm::{MapFlags, MremapFlags, ProtFlags, mmap_anonymous, mremap, munmap};

const PAGE: usize = rocinject_core::sys::PAGE as usize;
/// A larger block is a mapping of its own, which goes back to the kernel.
const LARGEST: usize = 64 << 10;
/// Smaller ones are cut from mappings of this size. Untouched pages cost nothing.
const CHUNK: usize = 1 << 20;

struct Heap {
    /// What is left of the latest chunk.
    next: Cell<usize>,
    end: Cell<usize>,
    /// For each power of two, the first free block of that size. Each starts with a pointer to the next.
    free: [Cell<*mut u8>; LARGEST.ilog2() as usize + 1],
}

// SAFETY: the command never starts a second thread.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = Heap { next: Cell::new(0), end: Cell::new(0), free: [const { Cell::new(ptr::null_mut()) }; _] };

/// A block is aligned to its size, up to a page, and has room for a pointer.
fn block_size(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(size_of::<*mut u8>()).next_power_of_two()
}

/// Null if the kernel refuses.
fn map(size: usize) -> *mut u8 {
    // SAFETY: a new mapping disturbs nothing.
    let mapping =
        unsafe { mmap_anonymous(ptr::null_mut(), size, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE) };
    mapping.unwrap_or_default().cast()
}

impl Heap {
    fn cut(&self, size: usize) -> *mut u8 {
        let mut block = self.next.get().next_multiple_of(size.min(PAGE));
        if block + size > self.end.get() {
            block = map(CHUNK) as usize;
            if block == 0 {
                return ptr::null_mut();
            }
            self.end.set(block + CHUNK);
        }
        self.next.set(block + size);
        block as *mut u8
    }
}

// SAFETY: blocks are aligned, lie inside a mapping of ours, and have one owner at a time.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = block_size(layout);
        match self.free.get(size.ilog2() as usize) {
            _ if layout.align() > PAGE => ptr::null_mut(),
            None => map(size),
            Some(list) if list.get().is_null() => self.cut(size),
            // SAFETY: `dealloc` left a pointer there.
            Some(list) => list.replace(unsafe { list.get().cast::<*mut u8>().read() }),
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let size = block_size(layout);
        match self.free.get(size.ilog2() as usize) {
            // SAFETY: the block is ours again, and is large and aligned enough for a pointer.
            Some(list) => unsafe { block.cast::<*mut u8>().write(list.replace(block)) },
            // SAFETY: it is a whole mapping, which the caller gives up.
            None => unsafe { munmap(block.cast(), size) }.unwrap_or_default(),
        }
    }

    /// The kernel moves a mapping without copying it, so a large buffer is never in memory twice.
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, wanted: usize) -> *mut u8 {
        let Ok(new_layout) = Layout::from_size_align(wanted, layout.align()) else { return ptr::null_mut() };
        let (size, new_size) = (block_size(layout), block_size(new_layout));
        if size == new_size {
            return block;
        }
        if size.min(new_size) > LARGEST {
            // SAFETY: it is a whole mapping, which the caller gives up if this succeeds.
            return unsafe { mremap(block.cast(), size, new_size, MremapFlags::MAYMOVE) }.unwrap_or_default().cast();
        }
        // SAFETY: the new block is apart from the old one, both hold that much, and the caller gives the old one up.
        unsafe {
            let moved = self.alloc(new_layout);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(wanted));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
