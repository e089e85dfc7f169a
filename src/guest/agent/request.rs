//! Reading the arguments of a call from rocinject.

#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ffi::{CStr, c_char};

use rocinject_abi::agent::{Field, Path, RequestWords};

use crate::rocm::Functions;

/// The arguments of a call. They last only as long as it does.
pub struct Request<'a> {
    words: &'a RequestWords,
    pub functions: Functions,
    /// As ROCm takes them, and as names and values.
    pub settings: &'a [u8],
    pub variables: Vec<(&'a CStr, &'a CStr)>,
    pub tool: &'a CStr,
    paths: [&'a CStr; Path::COUNT],
}

impl<'a> Request<'a> {
    /// # Safety
    /// The arguments must be as `rocinject_abi::agent` describes them, and last for `'a`.
    pub unsafe fn read(
        words: &'a RequestWords,
        settings: *const c_char,
        mut tool: *const c_char,
        mut paths: *const c_char,
    ) -> Self {
        let next = |text: &mut *const c_char| {
            // SAFETY: the caller gives as many strings as are taken here.
            let string = unsafe { CStr::from_ptr(*text) };
            *text = text.wrapping_add(string.count_bytes() + 1);
            string
        };
        // SAFETY: the settings start with their count.
        let (count, mut end) = (unsafe { settings.cast::<u32>().read_unaligned() }, settings.wrapping_add(4));
        Self {
            words,
            variables: (0..count).map(|_| (next(&mut end), next(&mut end))).collect(),
            // SAFETY: those bytes have just been read.
            settings: unsafe { core::slice::from_raw_parts(settings.cast(), end.addr() - settings.addr()) },
            // SAFETY: the caller vouches for the addresses.
            functions: unsafe { Functions::at(words[Field::Function as usize], words[Field::Detach as usize]) },
            tool: next(&mut tool),
            paths: core::array::from_fn(|_| next(&mut paths)),
        }
    }

    pub fn get(&self, field: Field) -> u64 {
        self.words[field as usize]
    }

    pub fn has(&self, flag: u64) -> bool {
        self.get(Field::Flags) & flag != 0
    }

    pub fn path(&self, path: Path) -> &CStr {
        self.paths[path as usize]
    }
}
