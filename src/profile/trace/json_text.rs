//! Building JSON piece by piece. serde_json takes several times as long for an event, and there are millions.

use serde::Serialize;

use crate::model::Name;

#[derive(Default)]
pub struct JsonText(Vec<u8>);

impl JsonText {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    #[inline(always)]
    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    #[inline]
    pub fn number(&mut self, value: impl Into<u64>) -> &mut Self {
        self.raw(itoa::Buffer::new().format(value.into()))
    }

    /// As microseconds, which is the format's unit.
    #[inline]
    pub fn micros(&mut self, nanoseconds: u64) -> &mut Self {
        let fraction = nanoseconds % 1000;
        let digit = |power| b'0' + (fraction / power % 10) as u8;
        self.number(nanoseconds / 1000).0.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        self
    }

    /// The microseconds from `origin` to `time`, which may be negative.
    #[inline]
    pub fn offset(&mut self, time: u64, origin: u64) -> &mut Self {
        if time < origin {
            self.raw("-");
        }
        self.micros(time.abs_diff(origin))
    }

    pub fn sizes(&mut self, [x, y, z]: [u32; 3]) -> &mut Self {
        self.raw("[").number(x).raw(",").number(y).raw(",").number(z).raw("]")
    }

    /// Starts a member of the object that is open.
    #[inline(always)]
    pub fn key(&mut self, key: &str) -> &mut Self {
        if self.0.last() != Some(&b'{') {
            self.raw(",");
        }
        self.raw("\"").raw(key).raw("\":")
    }

    /// For what is rare. Characters that a terminal would act on are escaped, as in a name.
    pub fn value(&mut self, value: &impl Serialize) -> &mut Self {
        let json = serde_json::to_string(value).unwrap_or_default();
        for character in json.chars() {
            if character.is_ascii_graphic() {
                self.0.push(character as u8);
            } else {
                let name = Name::new(character.encode_utf8(&mut [0; 4]));
                self.raw(name.json().trim_matches('"'));
            }
        }
        self
    }
}
