//! Formatting without `core`'s code for widths and radixes, which would be 3% of the library.
//!
//! That code is linked as soon as one number or `&str` is formatted the usual way. So the core
//! passes those as positional arguments of [`lean!`](crate::lean!), never as `{name}`.

use core::fmt::{self, Display, Formatter, Write};

use rustix::process::Pid;

/// `format_args!`, with each positional argument formatted by [`Lean`].
#[macro_export]
macro_rules! lean {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        format_args!($format $(, $crate::lean::Lean::lean($argument))*)
    };
}

pub trait Lean {
    fn lean(self) -> impl Display;
}

/// Marks a type whose own `Display` is lean.
pub trait AlreadyLean: Display {}

impl<T: AlreadyLean> Lean for T {
    fn lean(self) -> impl Display {
        self
    }
}

impl AlreadyLean for fmt::Arguments<'_> {}

struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(self.0)
    }
}

impl Lean for &str {
    fn lean(self) -> impl Display {
        Text(self)
    }
}

struct Decimal(i64);

impl Display for Decimal {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if self.0 < 0 {
            out.write_char('-')?;
        }
        digits(self.0.unsigned_abs(), 10, out)
    }
}

pub fn digits(number: u64, radix: u64, out: &mut Formatter) -> fmt::Result {
    if number >= radix {
        digits(number / radix, radix, out)?;
    }
    out.write_char(char::from(b"0123456789abcdef"[(number % radix) as usize & 15]))
}

macro_rules! decimal {
    ($($number:ty),*) => {$(
        impl Lean for $number {
            fn lean(self) -> impl Display {
                Decimal(self.try_into().unwrap_or(i64::MAX))
            }
        }
    )*};
}

decimal!(u8, i32, u32, u64, usize);

impl Lean for Pid {
    fn lean(self) -> impl Display {
        self.as_raw_pid().lean()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn agrees_with_the_usual_formatting() {
        let lean = lean!("{} {} {} {}", "text", 0u8, i32::MIN, 1234567890123u64).to_string();
        assert_eq!(lean, format!("text 0 {} 1234567890123", i32::MIN));
    }
}
