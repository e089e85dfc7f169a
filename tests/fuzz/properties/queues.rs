//! ROCr's queues and code objects, which are read from a target that keeps running.

use rocinject_core::memory::Address;
use rocinject_stacks::queues::aql::{Descriptor, MAX_KERNELS};
use rocinject_stacks::queues::code_objects::{Origin, kernel_name, read_list};

use super::{BASE, Memory, bytes_of, contains};

const KERNEL_AT: u64 = 0x980;

/// A descriptor, its doorbell, a pending signal, and a ring of four packets of which two have been taken.
pub fn queues() -> Vec<Vec<u8>> {
    let (doorbell, signal, ring) = (BASE + 8 * 18, BASE + 8 * 25, BASE + 8 * 32);
    let descriptor = [0, ring, doorbell, 4, 7, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0, 0, 6, 128];
    let signals = [[u64::MAX, 0, 0, 0, 0, 0, BASE], [1, 1, 0, 0, 0, 0, 0]];
    let kernel = [2, 0, 0, 0, KERNEL_AT, 0, 0, 0];
    let packets = [kernel, [3, 0, 0, 0, 0, 0, 0, signal], kernel, kernel];
    vec![bytes_of(&[&descriptor, signals.as_flattened(), packets.as_flattened()].concat())]
}

/// A backlog fits its ring, and each of its kernels is in the memory.
pub fn backlog(input: &[u8]) -> bool {
    let memory = Memory::mapped(input);
    let Some(descriptor) = Descriptor::read(&memory, Address(BASE)) else { return false };
    let capacity = u32::from_le_bytes(memory.bytes[24..28].try_into().unwrap());
    let backlog = descriptor.backlog(&memory);
    assert!(backlog.packets <= capacity.into());
    assert!((backlog.waiting.len() + backlog.unconfirmed.len()) as u64 <= backlog.packets);
    for kernels in [backlog.waiting, backlog.unconfirmed] {
        assert!(kernels.len() <= MAX_KERNELS);
        assert!(kernels.iter().all(|kernel| contains(&memory.bytes, &kernel.0.to_le_bytes())));
    }
    true
}

/// An `r_debug` with two nodes, and then their URIs.
pub fn lists() -> Vec<Vec<u8>> {
    let (first, second, uris) = (BASE + 16, BASE + 56, BASE + 96);
    let words = [11, first, 0x1000, uris, 0, second, 0, 0x2000, uris + 32, 0, 0, first];
    vec![[&bytes_of(&words)[..], b"memory://7#offset=0x1f0&size=64\0file:///a%20b#offset=4096&size=9\0"].concat()]
}

/// The walk visits no node twice, and makes up no origin.
pub fn code_object_list(input: &[u8]) -> bool {
    let memory = Memory::mapped(input);
    let objects = read_list(&memory, Address(BASE));
    assert!(objects.len() <= memory.bytes.len());
    for object in &objects {
        match object.origin {
            Some(Origin::Memory { .. }) => assert!(contains(input, b"memory://")),
            Some(Origin::File { .. }) => assert!(contains(input, b"file://")),
            None => {}
        }
    }
    objects.iter().any(|object| object.origin.is_some())
}

/// An ELF header, the sections of the symbols and of their names, one symbol, and its name.
pub fn code_objects() -> Vec<Vec<u8>> {
    let header = [0x0001_0102_464c_457f, 0, 224 << 16, 0, 0, 64, 0, 2 << 32];
    let sections = [[11 << 32, 0, 0, 192, 24, 1, 0, 0], [3 << 32, 0, 0, 216, 16, 0, 0, 0]];
    let symbol = [1 << 48 | 1, KERNEL_AT, 64];
    vec![[&bytes_of(&[&header, sections.as_flattened(), &symbol].concat())[..], b"\0a_kernel.kd\0"].concat()]
}

/// A name is that of a kernel descriptor in the object.
pub fn kernel_symbol(input: &[u8]) -> bool {
    let memory = Memory::mapped(input);
    let Some(name) = kernel_name(&memory, Address(BASE), KERNEL_AT) else { return false };
    assert!(String::from_utf8_lossy(&memory.bytes).contains(&format!("{name}.kd\0")));
    true
}
