//! The modules that the loader has mapped: the program and each copy of each library.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;

use crate::elf::Dynamic;

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;

/// The start of `struct dl_phdr_info`. It lasts only as long as the visit.
#[repr(C)]
pub struct Module {
    bias: usize,
    path: *const c_char,
    segments: *const Segment,
    count: u16,
    loads: u64,
    unloads: u64,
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

// SAFETY: this is the standard declaration.
unsafe extern "C" {
    fn dl_iterate_phdr(visit: extern "C" fn(&Module, usize, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
}

/// Visits the modules until one is accepted. A library comes before those that it brought in.
///
/// The loader unloads nothing meanwhile. The visitor must not call `dlopen` or `dlsym`. A module that another
/// thread is loading is visited too, possibly before it is relocated.
fn any(mut accepts: &mut dyn FnMut(&Module) -> bool) {
    extern "C" fn visit(module: &Module, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: `data` is the reference below.
        (unsafe { &mut *data.cast::<&mut dyn FnMut(&Module) -> bool>() })(module).into()
    }
    // SAFETY: `visit` takes the pointer for what it is.
    unsafe { dl_iterate_phdr(visit, (&raw mut accepts).cast()) };
}

/// The first result of `visit`, which must not call into the loader.
pub fn find_map<T>(mut visit: impl FnMut(&Module) -> Option<T>) -> Option<T> {
    let mut found = None;
    any(&mut |module| {
        found = visit(module);
        found.is_some()
    });
    found
}

/// `visit` must not call into the loader.
pub fn for_each(mut visit: impl FnMut(&Module)) {
    any(&mut |module| {
        visit(module);
        false
    });
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

impl Module {
    /// What it was loaded as. The program's is empty under glibc.
    pub fn path(&self) -> &CStr {
        // SAFETY: the loader gives a string, which lasts as long as the visit.
        if self.path.is_null() { c"" } else { unsafe { CStr::from_ptr(self.path) } }
    }

    /// What the loader has added to each address in the file.
    pub fn bias(&self) -> usize {
        self.bias
    }

    /// How many libraries the process has ever loaded or unloaded.
    pub fn changes(&self) -> u64 {
        self.loads.wrapping_add(self.unloads)
    }

    /// Whether it is the library `stem`. A wheel adds a hash to the name, and a memfd is known only by its SONAME.
    pub fn is_named(&self, stem: &str) -> bool {
        let matches = |name: &[u8]| {
            let tag = name.strip_prefix(stem.as_bytes()).and_then(|rest| rest.split(|&byte| byte == b'.').next());
            tag.is_some_and(|tag| tag.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-'))
        };
        let path = self.path().to_bytes();
        matches(file_name(path))
            || (path.starts_with(b"/proc/") && self.dynamic().and_then(Dynamic::soname).is_some_and(matches))
    }

    pub fn holds(&self, address: usize) -> bool {
        self.ranges(PT_LOAD).any(|range| range.contains(&address))
    }

    /// Whether the loader has made the page at `address` read-only after relocating it.
    pub fn is_relro(&self, address: usize) -> bool {
        const PAGE_MASK: usize = !0xfff;
        self.ranges(PT_GNU_RELRO).any(|range| (range.start & PAGE_MASK..range.end & PAGE_MASK).contains(&address))
    }

    /// Its dynamic tables.
    pub fn dynamic(&self) -> Option<Dynamic<'_>> {
        let table = self.ranges(PT_DYNAMIC).next()?;
        // SAFETY: the loader has mapped this module and used its table.
        unsafe { Dynamic::new(table, self.bias, |address| self.holds(address)) }
    }

    fn ranges(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the loader gives that many.
        let segments = unsafe { core::slice::from_raw_parts(self.segments, self.count.into()) };
        segments.iter().filter(move |segment| segment.kind == kind).map(|segment| {
            let start = self.bias.wrapping_add(segment.start);
            start..start.wrapping_add(segment.size)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::library::Library;

    #[test]
    fn a_symbol_is_where_the_loader_finds_it() {
        let in_libc =
            |name| find_map(|module| module.is_named("libc").then(|| module.dynamic()?.symbol(name))).unwrap();
        // `pthread_cond_wait` has two versions, and the loader takes the default one.
        for name in [c"getpid", c"qsort", c"pthread_cond_wait"] {
            // SAFETY: the address is only compared.
            let expected = unsafe { Library::named("libc").unwrap().function::<usize>(name) };
            assert!(expected.is_some());
            assert_eq!(in_libc(name), expected, "{name:?}");
        }
        assert_eq!(in_libc(c"getpi"), None);
    }

    #[test]
    fn an_import_is_found_in_the_got() {
        let (here, function) = (file_name as *const () as usize, dl_iterate_phdr as *const () as usize);
        let found = find_map(|module| {
            let dynamic = module.dynamic().filter(|_| module.holds(here))?;
            assert!(dynamic.needed().any(|name| name == b"libc.so.6"));
            assert_eq!(dynamic.symbol(c"dl_iterate_phdr"), None);
            let import = dynamic.imports().find(|import| import.name == c"dl_iterate_phdr")?;
            // SAFETY: the entry is a word of this program.
            Some((unsafe { *(import.entry as *const usize) }, module.is_relro(import.entry)))
        });
        assert_eq!(found, Some((function, true)));
    }
}
