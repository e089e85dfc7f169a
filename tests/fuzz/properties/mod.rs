//! What must hold of every parser, whatever the input. The fuzzer and the test suite share these.

mod cluster;
mod loader;
mod object;
mod process;
mod queues;
mod ring;
mod rocm;
mod stacks;
mod trace;

use rocinject_core::memory::{Address, Source};
use rustix::io::{Errno, Result};

pub struct Property {
    pub name: &'static str,
    /// Panics on a violation. True if the input got far enough for a result to be checked.
    pub check: fn(&[u8]) -> bool,
    /// Inputs for which `check` is true.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! properties {
    ($($module:ident::$check:ident from $seeds:expr,)*) => {
        pub const ALL: &[Property] = &[$(Property { name: stringify!($check), check: $module::$check, seeds: $seeds }),*];
    };
}

properties! {
    cluster::node_stream from cluster::streams,
    cluster::node_round_trip from noise,
    loader::elf from loader::files,
    loader::elf_round_trip from noise,
    loader::version_needs from loader::files,
    loader::version_round_trip from noise,
    loader::link_map from loader::address_spaces,
    loader::link_map_round_trip from noise,
    loader::cache from loader::caches,
    process::auxv from process::stacks,
    process::auxv_round_trip from noise,
    process::environment from process::environments,
    process::environment_round_trip from noise,
    process::maps from process::maps_lines,
    process::maps_round_trip from noise,
    process::stat from process::stat_files,
    process::stat_round_trip from noise,
    process::status from process::status_files,
    process::status_round_trip from noise,
    queues::backlog from queues::queues,
    queues::code_object_list from queues::lists,
    queues::kernel_symbol from queues::code_objects,
    ring::damaged from ring::stores,
    ring::round_trip from noise,
    rocm::record from rocm::records,
    rocm::setting from rocm::settings,
    trace::any_file from trace::files,
    trace::file_round_trip from noise,
    stacks::python_frames from stacks::interpreters,
    stacks::line_table from noise,
    stacks::native_frames from stacks::libraries,
    stacks::dump_text from noise,
}

fn noise() -> Vec<Vec<u8>> {
    [37u8, 101, 203].map(|step| (1..=255u8).map(|index| index.wrapping_mul(step)).collect()).into()
}

/// Where [`Memory`] starts, unless it is a file.
const BASE: u64 = 0x7f00_0000_0000;

/// The only bytes that can be read.
struct Memory {
    start: u64,
    bytes: Vec<u8>,
}

impl Memory {
    fn file(bytes: &[u8]) -> Self {
        Self { start: 0, bytes: bytes.to_vec() }
    }

    /// Whole pages at [`BASE`].
    fn mapped(bytes: &[u8]) -> Self {
        let mut pages = vec![0; bytes.len().next_multiple_of(4096)];
        pages[..bytes.len()].copy_from_slice(bytes);
        Self { start: BASE, bytes: pages }
    }
}

impl Source for Memory {
    fn read(&self, at: Address, buffer: &mut [u8]) -> Result<()> {
        let rest = self.bytes.get(at.0.wrapping_sub(self.start) as usize..);
        buffer.copy_from_slice(rest.and_then(|rest| rest.get(..buffer.len())).ok_or(Errno::FAULT)?);
        Ok(())
    }
}

/// Values drawn from the input, and zeros once it is used up.
struct Draw<'a>(&'a [u8]);

impl Draw<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn flag(&mut self) -> bool {
        self.byte() & 1 != 0
    }

    fn word(&mut self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|_| self.byte()))
    }

    /// Fewer than `limit` bytes, none of them NUL.
    fn text(&mut self, limit: u8) -> Vec<u8> {
        (0..self.byte() % limit).map(|_| self.byte().max(1)).collect()
    }

    /// A short word from few letters, so that equal ones and prefixes are common.
    fn name(&mut self) -> String {
        // Some are long, and differ only at the end.
        let stem = "x".repeat([0, 0, 62, 200][usize::from(self.byte() % 4)]);
        stem.chars().chain((0..=self.byte() % 4).map(|_| char::from(b'a' + self.byte() % 3))).collect()
    }

    fn list<T>(&mut self, limit: u8, mut element: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.byte() % limit).map(|_| element(self)).collect()
    }
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    part.is_empty() || text.windows(part.len()).any(|window| window == part)
}
