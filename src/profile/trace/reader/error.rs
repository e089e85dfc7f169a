//! Why a file cannot be read as a trace.

use std::fmt;

use super::super::{FORMAT, MAX_DUMPS, MAX_EVENT};
use super::{MAX_DEPTH, MAX_HELD, MAX_PROCESSES, MAX_UNFINISHED};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Problem {
    /// The input failed. Whoever supplied it knows why.
    Input,
    DamagedGzip,
    Empty,
    /// It starts like the named format.
    OtherFormat(&'static str),
    NotJson,
    /// It is JSON with no event of ours.
    NotOurs,
    Syntax,
    TrailingText,
    TooDeep,
    TooLarge,
    TooManyProcesses,
    TooManyUnfinished,
    DumpsTooLarge,
    /// Too many events come before the metadata that they need.
    OutOfOrder,
    /// Events need metadata that is not there.
    NoMetadata,
    BadText,
    BadEvent,
    BadMetadata(String),
    NewerFormat(u64),
    /// It is cut before its first process.
    CutAtStart,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReadError {
    pub problem: Problem,
    /// How many bytes of text, after decompression, come before the place.
    pub offset: u64,
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let at = self.offset;
        match &self.problem {
            Problem::Input => write!(f, "reading failed at byte {at}"),
            Problem::DamagedGzip => write!(f, "its gzip data is damaged"),
            Problem::Empty => write!(f, "it is empty"),
            Problem::OtherFormat(name) => write!(f, "it is {name}; a trace is JSON, plain or gzipped"),
            Problem::NotJson => write!(f, "it is not a trace, which is JSON, plain or gzipped"),
            Problem::NotOurs => write!(f, "it is JSON, but not a trace that `rocinject record` wrote"),
            Problem::Syntax => write!(f, "its JSON is not valid at byte {at}"),
            Problem::TrailingText => write!(f, "more follows the end of its JSON, at byte {at}"),
            Problem::TooDeep => write!(f, "it nests deeper than the limit of {MAX_DEPTH} levels, at byte {at}"),
            Problem::TooLarge => {
                write!(f, "the event or value at byte {at} is larger than the limit of {} MiB", MAX_EVENT >> 20)
            }
            Problem::TooManyProcesses => write!(f, "it has more than the limit of {MAX_PROCESSES} processes"),
            Problem::TooManyUnfinished => {
                write!(f, "a process has more than the limit of {MAX_UNFINISHED} unfinished events")
            }
            Problem::DumpsTooLarge => write!(f, "its dumps are larger than the limit of {} MiB", MAX_DUMPS >> 20),
            Problem::OutOfOrder => write!(
                f,
                "over {} MiB of events come before the metadata that they need; sort the events by `ts`",
                MAX_HELD >> 20
            ),
            Problem::NoMetadata => write!(f, "it has events whose process or stack no metadata event describes"),
            Problem::BadText => write!(f, "the event at byte {at} has text that is not valid UTF-8"),
            Problem::BadEvent => write!(f, "the event at byte {at} lacks a field, or has a value that cannot be right"),
            Problem::BadMetadata(why) => write!(f, "the metadata at byte {at} is not valid: {why}"),
            Problem::NewerFormat(format) => {
                write!(f, "it has trace format {format}, and this rocinject reads up to {FORMAT}; use a newer one")
            }
            Problem::CutAtStart => write!(f, "it is cut before the first event of a rocinject trace"),
        }
    }
}
