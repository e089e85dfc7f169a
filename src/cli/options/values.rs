//! The values of rocinject's own options. An error is the text of a usage message.

use std::ops::RangeInclusive;

use rocinject_core::buffer::text::{self, Escaped, decimal, split_once};
use rocinject_core::error::Reason;
use rocinject_core::rocm::DEFAULT_TIMEOUT;
use rocinject_core::rocm::settings::is_one_of;
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::file;
use rustix::fs::CWD;
use rustix::process::Pid;

use crate::os::time;

pub type Usage<T> = Result<T, String>;

/// Ten years: above any real use, and far below where clock arithmetic saturates.
const LONGEST: Time = Time::from_secs(10 * 365 * 86_400);

pub fn bad(what: &str, value: &[u8], expected: &str) -> String {
    format!("invalid {what} \"{}\": expected {expected}", Escaped(value))
}

/// When a command works on its targets.
#[derive(Clone, Copy)]
pub struct Timing {
    pub duration: Option<Time>,
    pub start_at: Option<Time>,
    /// How long one call in a target is waited for.
    pub timeout: Time,
}

impl Default for Timing {
    fn default() -> Self {
        Self { duration: None, start_at: None, timeout: DEFAULT_TIMEOUT }
    }
}

pub fn filled(what: &str, value: &[u8]) -> Usage<Vec<u8>> {
    if value.is_empty() { Err(format!("{what} is empty")) } else { Ok(value.into()) }
}

pub fn path(option: &str, what: &str, value: &[u8]) -> Usage<Vec<u8>> {
    check_tilde(option, value)?;
    filled(what, value)
}

pub fn pids(list: &[u8]) -> Usage<Vec<Pid>> {
    let pid =
        |item: &[u8]| text::pid(item.trim_ascii()).ok_or_else(|| bad("PID", item, "a number from 1 to 2147483647"));
    list.split(|&byte| byte == b',').map(pid).collect()
}

pub fn ranks(list: &[u8]) -> Usage<Vec<RangeInclusive<u64>>> {
    let range = |item| {
        let (first, last) = split_once(item, b'-').unwrap_or((item, item));
        Some(decimal(first.trim_ascii())?..=decimal(last.trim_ascii())?).filter(|range| !range.is_empty())
    };
    let ranges: Option<_> = list.split(|&byte| byte == b',').map(range).collect();
    ranges.ok_or_else(|| bad("ranks", list, "numbers and ranges, such as 0,4-7"))
}

pub fn duration(text: &[u8]) -> Usage<Time> {
    let duration = decimal(text.trim_ascii()).map(Time::from_millis).or_else(|| time::with_units(text));
    duration.filter(|&duration| duration <= LONGEST).ok_or_else(|| {
        let message = bad("duration", text, "whole milliseconds, or a time such as 5s, 500ms or 2m, up to ten years");
        let is_path = text.contains(&b'/') || !matches!(text.first(), None | Some(b'0'..=b'9' | b'-' | b'+'));
        if is_path {
            format!("{message}. Unlike in rocprofv3, -d is the duration; use --output-directory")
        } else {
            message
        }
    })
}

pub fn timeout(text: &[u8]) -> Usage<Time> {
    span(text)
        .ok_or_else(|| bad("timeout", text, "seconds, or a time such as 90s or 5m, above zero and up to ten years"))
}

/// A bare number is refused, since it means milliseconds to `-d` and seconds to `--timeout`.
pub fn period(text: &[u8]) -> Usage<Time> {
    let period = time::with_units(text).filter(|&period| period > Time::ZERO && period <= LONGEST);
    period.ok_or_else(|| bad("period", text, "a time with its unit, such as 30s or 10m, up to ten years"))
}

pub fn start(text: &[u8]) -> Usage<Time> {
    let start = match text.trim_ascii() {
        [b'+', delay @ ..] => span(delay).map(|delay| clock::wall() + delay),
        instant => time::instant(instant),
    };
    let expected =
        "Unix seconds, or a time with its zone such as 2030-01-31T12:00:00Z, before 2500, or a delay such as +10s";
    start.ok_or_else(|| bad("time", text, expected))
}

/// Seconds, or a time with units.
fn span(text: &[u8]) -> Option<Time> {
    time::seconds(text.trim_ascii())
        .or_else(|| time::with_units(text))
        .filter(|&span| span > Time::ZERO && span <= LONGEST)
}

pub fn count(text: &[u8]) -> Usage<u64> {
    decimal(text.trim_ascii()).filter(|&count| count > 0).ok_or_else(|| bad("count", text, "a number above zero"))
}

/// `15`, `0xF`, `64M` or `1 GiB`.
pub fn amount(text: &[u8]) -> Option<u64> {
    let lower = text.trim_ascii().to_ascii_lowercase();
    if let Some(digits) = lower.strip_prefix(b"0x") {
        return text::number(digits, 16);
    }
    let (digits, unit) = lower.split_at(lower.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let units = ["k kb kib", "m mb mib", "g gb gib"];
    let power =
        if unit.is_empty() { 0 } else { 1 + units.iter().position(|names| is_one_of(unit.trim_ascii(), names))? };
    decimal(digits)?.checked_mul(1 << (10 * power))
}

pub fn text_file(path: &[u8]) -> Usage<Vec<u8>> {
    match file::read_at(CWD, path) {
        Ok(text) if text.contains(&0) => Err(format!("{} is not a text file in UTF-8", Escaped(path))),
        Ok(text) => Ok(text.to_vec()),
        Err(errno) => Err(format!("cannot read {}: {}", Escaped(path), Reason(errno))),
    }
}

/// A shell leaves the `~` in `--option=~/path` alone, and a directory of that name is never what was meant.
pub fn check_tilde(option: &str, path: &[u8]) -> Usage<()> {
    if path == b"~" || path.starts_with(b"~/") {
        return Err(format!("--{option} starts with a ~ that the shell did not expand; write $HOME"));
    }
    Ok(())
}

/// `rocprof-attach`'s rule: four words mean false, and anything else true.
pub fn lenient_bool(text: &[u8]) -> bool {
    !is_one_of(text, "0 false no off")
}

/// rocprofv3's rule for a switch that is given a value.
pub fn strict_bool(text: &[u8]) -> Option<bool> {
    let is_true = is_one_of(text, "1 y yes t true on");
    (is_true || is_one_of(text, "0 n no f false off")).then_some(is_true)
}

pub fn yes_or_no(option: &str, text: &[u8]) -> Usage<bool> {
    strict_bool(text).ok_or_else(|| bad(option, text, "yes or no"))
}

#[derive(Clone, Default, PartialEq)]
pub struct SlurmJob {
    /// `None` for the job that we run in.
    pub job: Option<u64>,
    pub step: Option<Vec<u8>>,
}

pub fn slurm_job(text: &[u8]) -> Usage<SlurmJob> {
    let (job, step) = split_once(text, b'.').map_or((text, None), |(job, step)| (job, Some(step)));
    let is_step = |step: &[u8]| decimal(step).is_some() || is_one_of(step, "batch extern interactive");
    if (job.is_empty() || decimal(job).is_some()) && step.is_none_or(is_step) {
        Ok(SlurmJob { job: decimal(job), step: step.map(<[u8]>::to_ascii_lowercase) })
    } else {
        Err(bad("Slurm job", text, "JOB, JOB.STEP or .STEP"))
    }
}
