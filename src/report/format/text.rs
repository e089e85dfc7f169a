//! Amounts, names and columns as text for people.

use std::fmt::Write;

use rocinject_profile::model::is_plain;

/// Spells out the characters that a terminal would act on.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_plain(character) {
            escaped.push(character);
        } else {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                // Writing to a string cannot fail.
                let _ = write!(escaped, r"\x{byte:02x}");
            }
        }
    }
    escaped
}

/// At least as many columns as a terminal gives it. No character before U+1100 is wide.
pub fn character_width(character: char) -> usize {
    if character < '\u{1100}' { 1 } else { 2 }
}

pub fn width(text: &str) -> usize {
    text.chars().map(character_width).sum()
}

/// As much of the start of `text` as fits in so many columns.
pub fn head(text: &str, mut columns: usize) -> &str {
    for (position, character) in text.char_indices() {
        let Some(left) = columns.checked_sub(character_width(character)) else { return &text[..position] };
        columns = left;
    }
    text
}

/// Breaks a sentence at its spaces. A word that is too long has a line of its own.
pub fn wrap(sentence: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in sentence.split(' ') {
        match lines.last_mut().filter(|line| width(line) + 1 + width(word) <= columns) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines
}

/// Every column is set right but the last, which is text of any length. No rows give no lines.
pub fn align(heading: &[&str], rows: Vec<Vec<String>>) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    let widths = column_widths(heading, &rows);
    let line = |row: Vec<String>| {
        let pad = |(cell, &columns): (&String, &usize)| " ".repeat(columns.saturating_sub(width(cell))) + cell;
        row.iter().zip(widths.iter().chain(&[0])).map(pad).collect::<Vec<_>>().join("  ")
    };
    [heading.iter().map(|&cell| cell.into()).collect()].into_iter().chain(rows).map(line).collect()
}

/// Of all columns but the last.
pub fn column_widths(heading: &[&str], rows: &[Vec<String>]) -> Vec<usize> {
    let widest = |(column, title): (usize, &&str)| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| width(cell)).fold(title.len(), usize::max)
    };
    heading.iter().enumerate().take(heading.len().saturating_sub(1)).map(widest).collect()
}

pub fn percent(part: u64, whole: u64) -> String {
    let tenths = (u128::from(part) * 1000 + u128::from(whole / 2)) / u128::from(whole.max(1));
    format!("{}.{}%", tenths / 10, tenths % 10)
}

pub fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000, &["ns", "us", "ms", "s"])
}

pub fn bytes(count: u64) -> String {
    scaled(count, 1024, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Three digits, in the largest unit that leaves a whole part.
fn scaled(value: u64, step: u64, units: &[&str]) -> String {
    let power = (value.max(1).ilog(step) as usize).min(units.len() - 1);
    let (hundredths, unit) = (u128::from(value) * 100 / u128::from(step.pow(power as u32)), units[power]);
    match (power, hundredths / 100) {
        (0, whole) | (_, whole @ 100..) => format!("{whole} {unit}"),
        (_, whole @ 10..) => format!("{whole}.{} {unit}", hundredths / 10 % 10),
        (_, whole) => format!("{whole}.{:02} {unit}", hundredths % 100),
    }
}

/// Such as `SIGSEGV`, by Linux's numbers.
pub fn signal(number: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
        TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let found = (1..).zip(NAMES.split(' ')).find(|&(known, _)| known == number);
    found.map_or_else(|| format!("signal {number}"), |(_, name)| format!("SIG{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_three_digits() {
        let shown = [0, 999, 1000, 12_345, 999_999, 1_050_000_000, 7_200_000_000_000].map(time);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 us", "12.3 us", "999 us", "1.05 s", "7200 s"]);
        assert_eq!([1023, 1536, 5 << 30].map(bytes), ["1023 B", "1.50 KiB", "5.00 GiB"]);
        assert_eq!([percent(2, 3), percent(0, 0), percent(u64::MAX, u64::MAX)], ["66.7%", "0.0%", "100.0%"]);
    }

    #[test]
    fn signals_have_their_names() {
        assert_eq!([6, 11, 24, 31, 40].map(signal), ["SIGABRT", "SIGSEGV", "SIGXCPU", "SIGSYS", "signal 40"]);
    }
}
