//! Finding a recorder that a process has loaded.

use rocinject_abi::ring::SYMBOL;

use crate::memory::{Address, Source};
use crate::symbols::{LinkMap, Module};

/// Where the recorder's store is, if it is loaded.
pub fn locate(memory: &dyn Source, libraries: &LinkMap) -> Option<Address> {
    // It is a memfd or a file of `launch`. The hundreds of other libraries need not be read.
    let may_be = |module: &Module| {
        module.path().starts_with(b"/proc/") || module.file_name().starts_with(b"librocinject-recorder")
    };
    libraries.modules().filter(may_be).find_map(|module| module.image(memory)?.variable(SYMBOL))
}
