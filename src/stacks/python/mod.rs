//! CPython's threads and frames, read from memory. The value of a variable is never looked at.

mod chain;
mod code;
mod layout;
pub mod lines;

use std::fmt;

use rocinject_core::memory::{Address, Source};
use rocinject_core::symbols::{Image, LinkMap};

pub use self::chain::{Chain, Follower, MAX_FRAMES};
pub use self::code::FrameNames;
pub use self::layout::Layout;
use crate::memory::read_array;

/// No program has this many interpreters and thread states together.
const MAX_STATES: usize = 1 << 14;

/// Where the C libraries keep a thread's id in the structure that a `pthread_t` points to.
const GLIBC_TID: u64 = 0x2d0;
const MUSL_TID: u64 = 0x30;

/// As in `sys.hexversion`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Exact(u32),
    /// Before 3.11, only its exports tell the version.
    Minor(u8),
    Before37,
}

impl Version {
    fn of(image: &Image, memory: &dyn Source) -> Option<Self> {
        if let Some(address) = image.variable("Py_Version") {
            return read_array(memory, address).map(|bytes| Self::Exact(u32::from_le_bytes(bytes)));
        }
        let first_exported = [(10, "Py_NewRef"), (9, "PyFrame_GetCode"), (8, "PyConfig_Clear"), (7, "PyContext_New")];
        let newest = first_exported.into_iter().find(|(_, function)| image.function(function).is_some());
        Some(newest.map_or(Self::Before37, |(minor, _)| Self::Minor(minor)))
    }

    /// The second number of Python 3. `None` also for an alpha or a beta, whose structures were still changing.
    fn minor(self) -> Option<u8> {
        match self {
            Self::Exact(version) => match version.to_be_bytes() {
                [3, minor, _, 0xc0..=0xff] => Some(minor),
                _ => None,
            },
            Self::Minor(minor) => Some(minor),
            Self::Before37 => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Exact(version) => {
                let [major, minor, micro, release] = version.to_be_bytes();
                write!(out, "{major}.{minor}.{micro}")?;
                match release >> 4 {
                    0xa => write!(out, "a{}", release & 0xf),
                    0xb => write!(out, "b{}", release & 0xf),
                    0xc => write!(out, "rc{}", release & 0xf),
                    _ => Ok(()),
                }
            }
            Self::Minor(minor) => write!(out, "3.{minor}"),
            Self::Before37 => out.write_str("3.6 or older"),
        }
    }
}

/// A CPython whose structures we do not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unsupported(pub Version);

impl fmt::Display for Unsupported {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "it runs Python {}, and only the frames of CPython 3.9 to 3.14 can be read", self.0)
    }
}

/// The CPython in a process.
pub struct Runtime {
    pub version: Version,
    pub layout: Layout,
    /// Of `_PyRuntime`.
    pub address: Address,
    /// Of `PyCode_Type`.
    pub code_type: Address,
    pub is_musl: bool,
}

/// What one interpreter keeps for one thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ThreadState {
    address: Address,
    pthread: Address,
    /// The thread's id in its own PID namespace.
    pub tid: u32,
}

impl Runtime {
    /// `None` if the process has no CPython. It goes by exports, which every build keeps for extension modules.
    pub fn find(memory: &dyn Source, libraries: &LinkMap) -> Option<Result<Self, Unsupported>> {
        let images = || libraries.modules().filter_map(|module| module.image(memory));
        let image = images().find(|image| image.function("Py_GetVersion").is_some())?;
        let version = Version::of(&image, memory)?;
        // A program that embeds Python may hold its own copy of a variable, which is then the live one.
        let variable = |name| images().find_map(|image| image.variable(name));
        let known = || {
            let address = variable("_PyRuntime")?;
            let layout = Layout::of(version.minor()?, memory, address)?;
            let is_musl = libraries.libc().is_some_and(|libc| libc.is_musl());
            Some(Self { version, layout, address, code_type: variable("PyCode_Type")?, is_musl })
        };
        Some(known().ok_or(Unsupported(version)))
    }

    /// The newest interpreter's come first. `None` if the lists cannot be followed to their ends.
    pub fn thread_states(&self, memory: &dyn Source) -> Option<Vec<ThreadState>> {
        // A thread that ends frees its state, perhaps while we are there.
        (0..4).find_map(|_| self.walk_states(memory))
    }

    fn walk_states(&self, memory: &dyn Source) -> Option<Vec<ThreadState>> {
        let layout = &self.layout;
        let pointer = |base: Address, offset: usize| memory.pointer(base + offset as u64).ok();
        let (mut states, mut budget) = (Vec::new(), MAX_STATES);
        let mut interpreter = pointer(self.address, layout.first_interpreter)?;
        while interpreter != Address::NULL {
            budget = budget.checked_sub(1)?;
            let mut address = pointer(interpreter, layout.first_thread)?;
            while address != Address::NULL {
                budget = budget.checked_sub(1)?;
                let pthread = pointer(address, layout.pthread)?;
                states.extend(self.tid(memory, address, pthread).map(|tid| ThreadState { address, pthread, tid }));
                address = pointer(address, layout.next_thread)?;
            }
            interpreter = pointer(interpreter, layout.next_interpreter)?;
        }
        Some(states)
    }

    /// The C library's record comes first: before 3.11 Python has none, and early 3.11 kept the parent's in a fork.
    fn tid(&self, memory: &dyn Source, state: Address, pthread: Address) -> Option<u32> {
        let at = match self.layout.native_id {
            Some(offset) if self.is_musl => state + offset as u64,
            None if self.is_musl => pthread + MUSL_TID,
            _ => pthread + GLIBC_TID,
        };
        read_array(memory, at).map(u32::from_le_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_named_and_only_a_finished_one_has_a_layout() {
        let cases = [
            (Version::Exact(0x030c_04f0), "3.12.4", Some(12)),
            (Version::Exact(0x030e_00c2), "3.14.0rc2", Some(14)),
            (Version::Exact(0x030e_00a7), "3.14.0a7", None),
            (Version::Exact(0x040c_00f0), "4.12.0", None),
            (Version::Minor(9), "3.9", Some(9)),
        ];
        for (version, name, minor) in cases {
            assert_eq!((version.to_string().as_str(), version.minor()), (name, minor));
        }
    }
}
