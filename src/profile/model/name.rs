//! Names that millions of events share.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use foldhash::quality::FixedState;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Map;

/// Text that is cheap to clone, hash and compare. It may hold any character, so escape it before showing it.
#[derive(Clone)]
pub struct Name(Rc<Shared>);

struct Shared {
    digest: u64,
    text: Box<str>,
    json: OnceCell<Box<str>>,
}

impl Name {
    pub fn new(text: &str) -> Self {
        Self(Rc::new(Shared { digest: digest(text.as_bytes()), text: text.into(), json: OnceCell::new() }))
    }

    /// Bytes that are not UTF-8 become U+FFFD.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::new(&String::from_utf8_lossy(bytes))
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// A hash of the text. It is not stored, and may differ between releases.
    #[inline]
    pub fn digest(&self) -> u64 {
        self.0.digest
    }

    /// The text as a JSON string, with its quotes, and with nothing in it that a terminal would act on.
    #[inline]
    pub fn json(&self) -> &str {
        self.0.json.get_or_init(|| quote(self.as_str()).into())
    }

    /// About how many bytes it takes to keep this name in a table.
    pub fn footprint(&self) -> usize {
        128 + 2 * self.as_str().len()
    }
}

/// False for control characters, and for those that reorder or break a line.
pub fn is_plain(character: char) -> bool {
    !matches!(character, '\0'..' ' | '\x7f'..='\u{9f}' | '\u{61c}' | '\u{200e}' | '\u{200f}'
        | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    for character in serde_json::Value::from(text).to_string().chars() {
        if is_plain(character) {
            quoted.push(character);
        } else {
            quoted += &format!("\\u{:04x}", u32::from(character));
        }
    }
    quoted
}

#[inline]
fn digest(text: &[u8]) -> u64 {
    FixedState::default().hash_one(text)
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || (self.digest() == other.digest() && self.as_str() == other.as_str())
    }
}

impl Eq for Name {}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest());
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::new(&text))
    }
}

/// Names by number. It starts afresh when it is full, since a job can make a new name for every range.
pub struct NameCache {
    known: Map<u64, Name>,
    size: usize,
    memory: usize,
}

impl NameCache {
    /// `memory` is how many bytes it may take.
    pub fn new(memory: usize) -> Self {
        Self { known: Map::default(), size: 0, memory }
    }

    pub fn get(&self, key: u64) -> Option<&Name> {
        self.known.get(&key)
    }

    pub fn insert(&mut self, key: u64, name: Name) {
        if self.size > self.memory {
            self.known.clear();
            self.size = 0;
        }
        self.size += name.footprint();
        self.known.insert(key, name);
    }
}

/// Gives equal texts one [`Name`], in bounded memory.
pub struct Names(NameCache);

impl Default for Names {
    fn default() -> Self {
        Self(NameCache::new(4 << 20))
    }
}

impl Names {
    pub fn intern(&mut self, text: &str) -> Name {
        self.find(text.as_bytes()).unwrap_or_else(|| {
            let name = Name::new(text);
            self.0.insert(name.digest(), name.clone());
            name
        })
    }

    /// The name that has been made of this text, if it is still known.
    #[inline]
    pub fn find(&self, text: &[u8]) -> Option<Name> {
        self.0.get(digest(text)).filter(|name| name.as_str().as_bytes() == text).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_shared_in_bounded_memory_and_stay_equal() {
        let mut names = Names::default();
        let first = names.intern("gemm");
        assert!(Rc::ptr_eq(&first.0, &names.intern("gemm").0));
        for step in 0..100_000 {
            names.intern(&format!("step {step}"));
        }
        assert!(names.0.known.len() < 40_000);
        assert_eq!(first, names.intern("gemm"));
        assert_eq!(Name::from_bytes(b"a\"\n\xff").json(), "\"a\\\"\\n\u{fffd}\"");
        assert_eq!(Name::new("\x7f\u{202e}").json(), r#""\u007f\u202e""#);
    }
}
