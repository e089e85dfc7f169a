//! Fetching each name from the target once, and making it readable.

use rocinject_abi::ring::{Domain, Event, LONGEST_NAME, flag};
use rocinject_core::ring::{NameBuffer, Store};
use rocinject_profile::model::{Name, NameCache};
use rocinject_stacks::demangle::{self, Detail};

/// How many bytes of names each cache holds before it starts afresh. A marker is cheap to fetch again, and with a
/// small cache an endless run of new ones stays in the CPU's.
const MARKER_MEMORY: usize = 128 << 10;
const OTHER_MEMORY: usize = 8 << 20;

pub struct NameReader {
    demangles: bool,
    /// Markers can have a new name each time, and must not push out kernels, which are slow to demangle.
    markers: NameCache,
    others: NameCache,
    buffer: Box<NameBuffer>,
}

impl NameReader {
    pub fn new(demangles: bool) -> Self {
        Self {
            demangles,
            markers: NameCache::new(MARKER_MEMORY),
            others: NameCache::new(OTHER_MEMORY),
            buffer: Box::new([0; _]),
        }
    }

    #[inline(always)]
    pub fn of(&mut self, event: &Event, store: &Store) -> Name {
        // A call can have the very text of a kernel, and is not demangled.
        let key = event.name << 4 | event.domain as u64;
        if let Some(name) = self.cache(event.domain).get(key) {
            return name.clone();
        }
        self.learn(key, event, store)
    }

    #[cold]
    fn learn(&mut self, key: u64, event: &Event, store: &Store) -> Name {
        let name = self.fetch(event, store);
        if store.layout.is_lasting_name(event.name) {
            self.cache(event.domain).insert(key, name.clone());
        }
        name
    }

    #[inline(always)]
    fn cache(&mut self, domain: Domain) -> &mut NameCache {
        if domain == Domain::Marker { &mut self.markers } else { &mut self.others }
    }

    fn fetch(&mut self, event: &Event, store: &Store) -> Name {
        if event.name == 0 {
            return "(no name)".into();
        }
        match (store.name(event.name, &mut self.buffer), event.domain) {
            (None, _) => "(name lost)".into(),
            (Some((text, true)), _) => Name::from_bytes(&[text, b"... (cut)"].concat()),
            (Some((text, false)), Domain::Kernel) => {
                // The SDK names the kernel's descriptor.
                let symbol = text.strip_suffix(b".kd").unwrap_or(text);
                match self.demangles.then(|| demangle(symbol)).flatten() {
                    Some(readable) => Name::new(&readable),
                    None if event.flags & flag::IN_GRAPH != 0 => Name::new(&respell(&String::from_utf8_lossy(symbol))),
                    None => Name::from_bytes(symbol),
                }
            }
            (Some((text, false)), Domain::Copy) => Name::from_bytes(text.strip_prefix(b"MEMORY_COPY_").unwrap_or(text)),
            (Some((text, false)), _) => Name::from_bytes(text),
        }
    }
}

fn demangle(symbol: &[u8]) -> Option<String> {
    demangle::demangle(symbol, Detail::Signature, LONGEST_NAME).filter(|text| text.len() <= LONGEST_NAME)
}

/// HIP 7.2 demangles a graph's kernels itself, and closes nested templates with `>>` where we write `> >`.
/// With one spelling, a kernel has one row whether or not a graph ran it.
fn respell(name: &str) -> String {
    let mut spelled = String::with_capacity(name.len());
    for character in name.chars() {
        if character == '>' && spelled.ends_with('>') && !spelled.ends_with("operator>") {
            spelled.push(' ');
        }
        spelled.push(character);
    }
    spelled
}
