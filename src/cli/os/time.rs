//! Wall-clock times as text. There is no libc to know the time zone, so they are in UTC.

use std::fmt;

use rocinject_core::buffer::text::{decimal, split_once};
use rocinject_core::sys::clock::Time;

const DAY: u64 = 86_400;

/// `12` or `12.5`.
pub fn seconds(text: &[u8]) -> Option<Time> {
    let (whole, fraction) = split_once(text, b'.').unwrap_or((text, b"0"));
    let nanos = decimal(fraction)?.checked_mul(10u64.pow(9u32.checked_sub(fraction.len() as u32)?))?;
    Some(Time::from_secs(decimal(whole)?) + Time(nanos))
}

/// `5s`, `1.5 min` or `1h30m`, in any case.
pub fn with_units(text: &[u8]) -> Option<Time> {
    const UNITS: [(&str, u128); 4] = [
        ("ms msec msecs millisecond milliseconds", 1),
        ("s sec secs second seconds", 1000),
        ("m min mins minute minutes", 60_000),
        ("h hr hrs hour hours", 3_600_000),
    ];
    let (mut rest, mut total) = (text.trim_ascii(), None);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.iter().position(u8::is_ascii_alphabetic)?);
        let (unit, after) = after.split_at(after.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let is_named = |names: &str| names.split(' ').any(|name| name.as_bytes().eq_ignore_ascii_case(unit));
        let milliseconds = UNITS.iter().find(|(names, _)| is_named(names))?.1;
        let count = seconds(number.trim_ascii()).filter(|&count| count < Time::MAX)?;
        let part = Time((u128::from(count.0) * milliseconds / 1000).try_into().ok()?);
        (rest, total) = (after, Some(total.unwrap_or_default() + part));
    }
    total
}

/// Unix seconds, with an optional `@`, or an RFC 3339 time with its zone.
pub fn instant(text: &[u8]) -> Option<Time> {
    const YEAR_2500: Time = Time::from_secs(16_725_225_600);
    seconds(text.strip_prefix(b"@").unwrap_or(text)).or_else(|| calendar(text)).filter(|&time| time < YEAR_2500)
}

fn calendar(text: &[u8]) -> Option<Time> {
    let field = |at: usize, len: usize, separators: &[u8]| {
        separators.contains(text.get(at + len)?).then(|| decimal(&text[at..at + len]))?
    };
    let (year, month, day) = (field(0, 4, b"-")?, field(5, 2, b"-")?, field(8, 2, b"T ")?);
    let (hour, minute) = (field(11, 2, b":")?, field(14, 2, b":")?);
    let rest = &text[17..];
    let (second, zone) = rest.split_at(rest.iter().position(|byte| b"Z+-".contains(byte))?);
    let second = seconds(second)?;
    let offset = match zone {
        b"Z" => 0,
        [sign @ (b'+' | b'-'), hours @ .., tens, ones] if matches!(hours, [_, _] | [_, _, b':']) => {
            let hours = decimal(&hours[..2]).filter(|&hours| hours < 24)?;
            let offset = (hours * 60 + decimal(&[*tens, *ones]).filter(|&minutes| minutes < 60)?) as i64 * 60;
            if *sign == b'+' { offset } else { -offset }
        }
        _ => return None,
    };
    let is_valid = year >= 1970 && (1..=12).contains(&month) && (1..=month_length(year, month)).contains(&day);
    if !is_valid || hour > 23 || minute > 59 || second.as_secs() > 60 {
        return None;
    }
    let days = (1970..year).map(year_length).chain((1..month).map(|month| month_length(year, month))).sum::<u64>();
    let whole = ((days + day - 1) * DAY + hour * 3600 + minute * 60).checked_add_signed(-offset)?;
    Some(Time::from_secs(whole) + second)
}

fn year_length(year: u64) -> u64 {
    let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    365 + u64::from(is_leap)
}

fn month_length(year: u64, month: u64) -> u64 {
    match month {
        2 => year_length(year) - 337,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Shows a time as `2030-01-31T12:00:00Z`, or with `{:#}` as `20300131T120000Z`.
pub struct Utc(pub Time);

impl fmt::Display for Utc {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (mut year, mut month, mut day) = (1970, 1, self.0.as_secs() / DAY);
        while day >= month_length(year, month) {
            day -= month_length(year, month);
            (year, month) = if month == 12 { (year + 1, 1) } else { (year, month + 1) };
        }
        let (day, time) = (day + 1, self.0.as_secs() % DAY);
        let (dash, colon) = if out.alternate() { ("", "") } else { ("-", ":") };
        let (hour, minute, second) = (time / 3600, time / 60 % 60, time % 60);
        write!(out, "{year}{dash}{month:02}{dash}{day:02}T{hour:02}{colon}{minute:02}{colon}{second:02}Z")
    }
}
