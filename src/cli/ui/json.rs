//! JSON output, and the values that read one way in JSON and another on the wire between nodes.

use std::collections::BTreeMap;
use std::{fmt, io};

use rocinject_core::buffer::text::{Escaped, is_plain};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::Time;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::ser::Formatter;

/// One line, with its newline.
pub fn line(value: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    let written = value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, SafeForTerminals));
    written.expect("our objects have strings for keys, and a vector takes any length");
    String::from_utf8_lossy(&bytes).into_owned() + "\n"
}

/// Also escapes the characters that JSON allows and a terminal would act on.
struct SafeForTerminals;

impl Formatter for SafeForTerminals {
    fn write_string_fragment<W: io::Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        let mut written = 0;
        for (at, character) in fragment.char_indices().filter(|&(_, character)| !is_plain(character)) {
            write!(out, "{}\\u{:04x}", &fragment[written..at], u32::from(character))?;
            written = at + character.len_utf8();
        }
        out.write_all(&fragment.as_bytes()[written..])
    }
}

/// Bytes from a target or a user. In JSON, those that are not UTF-8 become U+FFFD. It displays escaped.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Text(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.serialize_str(&String::from_utf8_lossy(&self.0)),
            false => serializer.serialize_bytes(&self.0),
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Escaped(&self.0).fmt(out)
    }
}

/// Nanoseconds, which JSON gives as seconds, to the microsecond.
#[derive(Clone, Copy, Deserialize)]
pub struct Seconds(pub u64);

impl From<Time> for Seconds {
    fn from(time: Time) -> Self {
        Self(time.0)
    }
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.serialize_f64(Time(self.0).as_micros() as f64 / 1e6),
            false => serializer.serialize_u64(self.0),
        }
    }
}

pub type Variables = BTreeMap<String, Text>;

pub fn variables(variables: &Environment) -> Variables {
    variables.iter().map(|(name, value)| (String::from_utf8_lossy(name).into(), value.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_and_times_keep_their_microseconds() {
        let value = (Text(b"a\"\x1b\x7f\xe2\x80\xaeb\xff".into()), Seconds(1_800_000_000_123_456_789));
        assert_eq!(line(&value), "[\"a\\\"\\u001b\\u007f\\u202eb\u{fffd}\",1800000000.123456]\n");
    }
}
