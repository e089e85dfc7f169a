//! Writing JSON objects.

use std::fmt::Display;

use rocinject_core::buffer::text::is_plain;
use rocinject_core::error::Error;
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::Time;

/// A value that is absent is written as `null`.
#[derive(Default)]
pub struct Object(String);

impl Object {
    fn field(mut self, name: &str, value: Option<String>) -> Self {
        let separator = if self.0.is_empty() { "" } else { "," };
        self.0 += &format!("{separator}{}:{}", quote(name.as_bytes()), value.as_deref().unwrap_or("null"));
        self
    }

    pub fn number(self, name: &str, value: Option<impl Display>) -> Self {
        self.field(name, value.map(|value| format!("{value}")))
    }

    pub fn text(self, name: &str, value: Option<impl AsRef<[u8]>>) -> Self {
        self.field(name, value.map(|value| quote(value.as_ref())))
    }

    /// To the microsecond.
    pub fn seconds(self, name: &str, value: Option<Time>) -> Self {
        self.field(name, value.map(|value| format!("{}.{:06}", value.as_secs(), value.as_micros() % 1_000_000)))
    }

    pub fn object(self, name: &str, value: Option<Self>) -> Self {
        self.field(name, value.map(Self::finish))
    }

    pub fn array(self, name: &str, values: Option<impl Iterator<Item = Self>>) -> Self {
        let items = values.map(|values| values.map(Self::finish).collect::<Vec<_>>().join(","));
        self.field(name, items.map(|items| format!("[{items}]")))
    }

    pub fn texts(self, name: &str, values: Vec<String>) -> Self {
        let items: Vec<_> = values.iter().map(|value| quote(value.as_bytes())).collect();
        self.field(name, Some(format!("[{}]", items.join(","))))
    }

    pub fn error(self, error: Option<&Error>) -> Self {
        self.text("cause", error.map(|error| error.cause().code()))
            .text("message", error.map(|error| error.detail().0))
            .text("remedy", error.map(Error::remedy))
    }

    /// Adds the fields of `more`.
    pub fn and(mut self, more: &Self) -> Self {
        self.0.extend([if self.0.is_empty() || more.0.is_empty() { "" } else { "," }, &more.0]);
        self
    }

    pub fn finish(self) -> String {
        format!("{{{}}}", self.0)
    }
}

pub fn variables(variables: &Environment) -> Object {
    variables.iter().fold(Object::default(), |all, (name, value)| all.text(&String::from_utf8_lossy(name), Some(value)))
}

/// Bytes that are not UTF-8 become U+FFFD. What a terminal would act on is escaped here too.
pub fn quote(bytes: &[u8]) -> String {
    let mut quoted = String::from('"');
    for character in String::from_utf8_lossy(bytes).chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            _ if is_plain(character) => quoted.push(character),
            _ => quoted += &format!("\\u{:04x}", u32::from(character)),
        }
    }
    quoted + "\""
}
