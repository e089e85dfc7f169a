//! Code objects that were loaded from memory, which the job may have unmapped since.
//!
//! When the SDK starts, it reads each one's image again, and would fault. It only looks for
//! alternative kernel names there, and passes over an image that it cannot parse. So zeros will do.

#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;

use rocinject_runtime::library::Library;
use rocinject_runtime::sys::memory::{self, PAGE, ZeroPage};

use crate::rocm::RUNTIME;

type GetExtension = extern "C" fn(u16, u16, usize, &mut Extension) -> c_int;
type Visit = extern "C" fn(u64, &mut Search) -> c_int;
type VisitObject = extern "C" fn(u64, u64, &mut Search) -> c_int;

/// `hsa_ven_amd_loader_1_03_pfn_t`.
#[derive(Default)]
#[repr(C)]
struct Extension {
    _queries: [usize; 3],
    each_object: Option<extern "C" fn(u64, VisitObject, &mut Search) -> c_int>,
    describe: Option<extern "C" fn(u64, c_int, &mut usize) -> c_int>,
    _make_reader: usize,
    each_executable: Option<extern "C" fn(Visit, &mut Search) -> c_int>,
}

#[derive(Default)]
struct Search {
    extension: Extension,
    images: Vec<Range<usize>>,
}

/// Zeros in the gaps of the images, until this is dropped.
pub struct Patches {
    pages: Vec<ZeroPage>,
    /// False if a gap has become something else that cannot be read, such as a guard page.
    pub is_complete: bool,
}

impl Patches {
    pub fn apply() -> Self {
        let mut patches = Self { pages: Vec::new(), is_complete: true };
        let pages = images().into_iter().flat_map(|image| (image.start / PAGE * PAGE..image.end).step_by(PAGE));
        for page in pages.filter(|&page| !memory::is_readable(page)) {
            match ZeroPage::at(page) {
                Some(zeros) => patches.pages.push(zeros),
                None => patches.is_complete = false,
            }
        }
        patches
    }

    pub fn were_needed(&self) -> bool {
        !self.pages.is_empty()
    }
}

fn images() -> Vec<Range<usize>> {
    const LOADER_EXTENSION: u16 = 0x201;
    let mut search = Search::default();
    let Some(runtime) = Library::named(RUNTIME) else { return Vec::new() };
    // SAFETY: that is its type, and it fills in as much of the table as it is told.
    let get = unsafe { runtime.function::<GetExtension>(c"hsa_system_get_major_extension_table") };
    if get.is_some_and(|get| get(LOADER_EXTENSION, 1, size_of::<Extension>(), &mut search.extension) == 0)
        && let Some(each_executable) = search.extension.each_executable
    {
        each_executable(visit_executable, &mut search);
    }
    search.images
}

extern "C" fn visit_executable(executable: u64, search: &mut Search) -> c_int {
    search.extension.each_object.map(|each_object| each_object(executable, visit_object, search));
    0
}

extern "C" fn visit_object(_: u64, object: u64, search: &mut Search) -> c_int {
    const STORAGE_TYPE: c_int = 4;
    const BASE: c_int = 5;
    const SIZE: c_int = 6;
    const IN_MEMORY: usize = 2;
    let [storage, base, size] = [STORAGE_TYPE, BASE, SIZE].map(|attribute| {
        let mut value = 0;
        search.extension.describe.map(|describe| describe(object, attribute, &mut value));
        value
    });
    if storage == IN_MEMORY {
        search.images.push(base..base.saturating_add(size));
    }
    0
}
