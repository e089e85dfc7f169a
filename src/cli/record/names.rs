//! Fetching each name from the target once, and making it readable.

use std::collections::BTreeMap;
use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};
use rocinject_abi::ring::{Domain, Event, LONGEST_NAME};
use rocinject_core::ring::Store;
use rocinject_profile::model::Name;

/// How many bytes of names are remembered. Markers can have a new one each time.
const MEMORY: usize = 8 << 20;

pub struct Names {
    demangles: bool,
    known: BTreeMap<u64, Name>,
    size: usize,
}

impl Names {
    pub fn new(demangles: bool) -> Self {
        Self { demangles, known: BTreeMap::new(), size: 0 }
    }

    pub fn of(&mut self, event: &Event, store: &Store) -> Name {
        // A marker can have the very text of a kernel, and is not demangled.
        let key = event.name << 4 | event.domain as u64;
        if let Some(name) = self.known.get(&key) {
            return name.clone();
        }
        let name = Name::from_bytes(&match store.name(event.name) {
            Some((text, true)) => [&text[..], b"... (cut)"].concat(),
            Some((text, false)) => self.readable(event.domain, &text),
            None if event.name == 0 => b"(no name)".into(),
            None => b"(name lost)".into(),
        });
        if self.size > MEMORY {
            (self.known, self.size) = (BTreeMap::new(), 0);
        }
        self.size += name.footprint();
        self.known.insert(key, name.clone());
        name
    }

    fn readable(&self, domain: Domain, text: &[u8]) -> Vec<u8> {
        match domain {
            Domain::Kernel => {
                // The SDK names the kernel's descriptor.
                let symbol = text.strip_suffix(b".kd").unwrap_or(text);
                self.demangles.then(|| demangle(symbol)).flatten().unwrap_or_else(|| symbol.into())
            }
            Domain::Copy => text.strip_prefix(b"MEMORY_COPY_").unwrap_or(text).into(),
            _ => text.into(),
        }
    }
}

fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    /// A short symbol can stand for a text of any length.
    struct Bounded(Vec<u8>);
    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.extend(text.as_bytes());
            if self.0.len() <= LONGEST_NAME { Ok(()) } else { Err(fmt::Error) }
        }
    }
    // Without the prefix, a kernel called `f` would be taken for the type `float`.
    let symbol = Symbol::new(Some(symbol).filter(|symbol| symbol.starts_with(b"_Z"))?).ok()?;
    let mut text = Bounded(Vec::new());
    symbol.structured_demangle(&mut text, &DemangleOptions::default()).ok()?;
    Some(text.0)
}
