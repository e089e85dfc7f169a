//! Telling the profiler's code from the job's.

#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const DT_NEEDED: usize = 1;
const DT_STRTAB: usize = 5;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct Module {
    bias: usize,
    path: *const c_char,
    segments: *const Segment,
    count: u16,
}

/// `Elf64_Phdr`.
#[repr(C)]
struct Segment {
    kind: u32,
    _flags: u32,
    _offset: usize,
    start: usize,
    _physical: usize,
    _file_size: usize,
    size: usize,
    _alignment: usize,
}

// SAFETY: this is the standard declaration, with our own type for the data.
#[allow(improper_ctypes, reason = "libc only passes the pointer on")]
unsafe extern "C" {
    safe fn dl_iterate_phdr(visit: extern "C" fn(&Module, usize, &mut Search) -> c_int, search: &mut Search) -> c_int;
}

struct Search {
    address: usize,
    /// The file names of the tools, and of all that the profiler's libraries need.
    names: Vec<Vec<u8>>,
    is_profiler: bool,
}

/// Whether `address` is in one of ROCm's profiling libraries, in one of the colon-separated
/// `tools`, or in a library that one of those needs, other than libc.
pub fn is_profiler(address: usize, tools: &CStr) -> bool {
    let names = tools.to_bytes().split(|&byte| byte == b':').map(|path| file_name(path).to_vec()).collect();
    let mut search = Search { address, names, is_profiler: false };
    dl_iterate_phdr(visit, &mut search);
    search.is_profiler
}

/// The loader lists a library before those that it brought in.
extern "C" fn visit(module: &Module, _: usize, search: &mut Search) -> c_int {
    let name = file_name(module.path());
    let is_named = name.starts_with(b"librocprof") || search.names.iter().any(|known| known == name);
    let is_profiler = is_named && !name.is_empty() && !name.starts_with(b"libc.") && !name.starts_with(b"ld-");
    let holds = |segment: &Segment| search.address.wrapping_sub(module.bias.wrapping_add(segment.start)) < segment.size;
    if module.segments().iter().any(|segment| segment.kind == PT_LOAD && holds(segment)) {
        search.is_profiler = is_profiler;
        return 1;
    }
    if is_profiler {
        module.add_needs(&mut search.names);
    }
    0
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

impl Module {
    fn path(&self) -> &[u8] {
        // SAFETY: the loader gives a string, which lasts as long as the visit.
        if self.path.is_null() { b"" } else { unsafe { CStr::from_ptr(self.path) }.to_bytes() }
    }

    fn segments(&self) -> &[Segment] {
        // SAFETY: the loader gives that many.
        unsafe { core::slice::from_raw_parts(self.segments, self.count.into()) }
    }

    fn add_needs(&self, names: &mut Vec<Vec<u8>>) {
        let Some(dynamic) = self.segments().iter().find(|segment| segment.kind == PT_DYNAMIC) else { return };
        let first = core::ptr::with_exposed_provenance::<[usize; 2]>(self.bias.wrapping_add(dynamic.start));
        // SAFETY: the loader has mapped and used this table.
        let entries =
            unsafe { core::slice::from_raw_parts(first, dynamic.size / 16) }.iter().take_while(|[tag, _]| *tag != 0);
        let Some(&[_, strings]) = entries.clone().find(|[tag, _]| *tag == DT_STRTAB) else { return };
        // glibc adds the bias in place, and musl does not.
        let strings = if strings < self.bias { strings + self.bias } else { strings };
        for [_, offset] in entries.filter(|[tag, _]| *tag == DT_NEEDED) {
            // SAFETY: the loader has read this string.
            let name = unsafe { CStr::from_ptr(core::ptr::with_exposed_provenance(strings + offset)) };
            names.push(file_name(name.to_bytes()).to_vec());
        }
    }
}
