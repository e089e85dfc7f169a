//! Telling the profiler's code from the job's.

#![allow(unsafe_code)]

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const DT_NEEDED: usize = 1;
const DT_STRTAB: usize = 5;
const DT_SONAME: usize = 14;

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

type Visit<'a> = &'a mut dyn FnMut(&Module) -> bool;

// SAFETY: this is the standard declaration, with our own type for the data.
#[allow(improper_ctypes, reason = "libc only passes the pointer on")]
unsafe extern "C" {
    safe fn dl_iterate_phdr(visit: extern "C" fn(&Module, usize, &mut Visit) -> c_int, data: &mut Visit) -> c_int;
}

/// Visits the loaded modules until one is accepted. A library comes before those that it brought in.
fn any_module(mut accepts: Visit) {
    #[allow(improper_ctypes_definitions, reason = "libc only passes the pointer on")]
    extern "C" fn visit(module: &Module, _: usize, accepts: &mut Visit) -> c_int {
        accepts(module).into()
    }
    dl_iterate_phdr(visit, &mut accepts);
}

/// Whether `address` is in one of ROCm's profiling libraries, in one of the colon-separated
/// `tools`, or in a library that one of those needs, other than libc.
pub fn is_profiler(address: usize, tools: &CStr) -> bool {
    let mut names: Vec<_> = tools.to_bytes().split(|&byte| byte == b':').map(|path| file_name(path).to_vec()).collect();
    let mut verdict = false;
    any_module(&mut |module| {
        let name = file_name(module.path().to_bytes());
        let is_named = name.starts_with(b"librocprof") || names.iter().any(|known| known == name);
        let is_profiler = is_named && !name.is_empty() && !name.starts_with(b"libc.") && !name.starts_with(b"ld-");
        if is_profiler {
            names.extend(module.strings(DT_NEEDED).into_iter().map(|needed| file_name(needed).to_vec()));
        }
        let holds = module.holds(address);
        verdict = holds && is_profiler;
        holds
    });
    verdict
}

/// What the library `stem` was loaded as. A wheel adds a hash to its name, and one that came as a
/// memfd is known only by its SONAME.
pub fn path_of(stem: &str) -> Option<CString> {
    let is_named = |name: &[u8]| {
        let tag = name.strip_prefix(stem.as_bytes()).and_then(|rest| rest.split(|&byte| byte == b'.').next());
        tag.is_some_and(|tag| tag.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-'))
    };
    let mut path = None;
    any_module(&mut |module| {
        let is_memfd = module.path().to_bytes().starts_with(b"/proc/");
        let is_it = is_named(file_name(module.path().to_bytes()))
            || (is_memfd && module.strings(DT_SONAME).into_iter().any(is_named));
        path = is_it.then(|| module.path().into());
        is_it
    });
    path
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

impl Module {
    fn path(&self) -> &CStr {
        // SAFETY: the loader gives a string, which lasts as long as the visit.
        if self.path.is_null() { c"" } else { unsafe { CStr::from_ptr(self.path) } }
    }

    fn segments(&self) -> &[Segment] {
        // SAFETY: the loader gives that many.
        unsafe { core::slice::from_raw_parts(self.segments, self.count.into()) }
    }

    fn holds(&self, address: usize) -> bool {
        let offset = |segment: &Segment| address.wrapping_sub(self.bias.wrapping_add(segment.start));
        self.segments().iter().any(|segment| segment.kind == PT_LOAD && offset(segment) < segment.size)
    }

    /// The strings that the entries with this tag in its dynamic table name.
    fn strings(&self, wanted: usize) -> Vec<&[u8]> {
        let Some(dynamic) = self.segments().iter().find(|segment| segment.kind == PT_DYNAMIC) else {
            return Vec::new();
        };
        let first = core::ptr::with_exposed_provenance::<[usize; 2]>(self.bias.wrapping_add(dynamic.start));
        // SAFETY: the loader has mapped and used this table.
        let table = unsafe { core::slice::from_raw_parts(first, dynamic.size / 16) };
        let values = |wanted| {
            table
                .iter()
                .take_while(|[tag, _]| *tag != 0)
                .filter(move |[tag, _]| *tag == wanted)
                .map(|[_, value]| *value)
        };
        // glibc mostly adds the bias in place, and musl does not.
        let start =
            values(DT_STRTAB).flat_map(|start| [start, start.wrapping_add(self.bias)]).find(|&start| self.holds(start));
        // SAFETY: the loader has read these strings.
        let string = |at: usize| unsafe { CStr::from_ptr(core::ptr::with_exposed_provenance(at)) }.to_bytes();
        start.map_or(Vec::new(), |start| values(wanted).map(|offset| string(start + offset)).collect())
    }
}
