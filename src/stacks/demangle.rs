//! C++ symbols as people read them.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

#[derive(Clone, Copy)]
pub enum Detail {
    /// With the return type and the parameters.
    Signature,
    NameOnly,
}

/// The text, which ends soon after `limit` bytes if it is longer. `None` if the symbol is not one of C++.
pub fn demangle(symbol: &[u8], detail: Detail, limit: usize) -> Option<String> {
    // Without the prefix, a function called `f` would be taken for the type `float`.
    let symbol = Symbol::new(Some(symbol).filter(|symbol| symbol.starts_with(b"_Z"))?).ok()?;
    let options = match detail {
        Detail::Signature => DemangleOptions::new(),
        Detail::NameOnly => DemangleOptions::new().no_params().no_return_type(),
    };
    let mut out = Bounded { text: String::new(), limit };
    let is_whole = symbol.structured_demangle(&mut out, &options).is_ok();
    (is_whole || out.text.len() > limit).then_some(out.text)
}

/// A short symbol can stand for a text of any length.
struct Bounded {
    text: String,
    limit: usize,
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.push_str(text);
        if self.text.len() <= self.limit { Ok(()) } else { Err(fmt::Error) }
    }
}
