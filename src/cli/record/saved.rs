//! Reading a saved trace into a report.

use std::io::{self, ErrorKind, Read};

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::{Error, Reason, Result};
use rocinject_core::sys::file;
use rocinject_core::sys::stdio::STDIN;
use rocinject_profile::analysis::{Report, Settings, Totals, analyze};
use rocinject_profile::format::trace::reader::{self, Gap};
use rocinject_profile::model::Sink;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::OwnedFd;
use rustix::fs::{CWD, OFlags};
use rustix::io::{Errno, fcntl_dupfd_cloexec, read, retry_on_intr};
use rustix::termios::isatty;

use super::display;
use crate::ui::console::Console;
use crate::ui::process_result::{ProcessResult, Status};

pub struct SavedTrace {
    name: String,
    file: OwnedFd,
    failure: Option<Errno>,
}

pub struct Loaded {
    pub report: Report,
    /// Why the report is of less than the whole recording.
    pub shortfall: Option<Error>,
}

impl Loaded {
    /// What became of each process.
    pub fn results(&self) -> Vec<ProcessResult> {
        let mut results = display::results(&self.report, Status::Recorded);
        for (result, _) in results.iter_mut().zip(self.report.summaries()).filter(|(_, summary)| summary.exit.is_some())
        {
            result.status = Status::Exited;
        }
        results
    }
}

impl SavedTrace {
    /// `-` is standard input.
    pub fn open(path: &[u8]) -> Result<Self> {
        let name = if path == b"-" { "standard input".into() } else { Escaped(path).to_string() };
        let opened = if path == b"-" { fcntl_dupfd_cloexec(STDIN, 0) } else { file::open(CWD, path, OFlags::RDONLY) };
        let file = opened.map_err(|errno| error!(BadTrace, "cannot read {name}: {}", Reason(errno)))?;
        if isatty(&file) {
            return Err(error!(BadTrace, "cannot read {name}: it is a terminal"));
        }
        Ok(Self { name, file, failure: None })
    }

    pub fn load(self, settings: &Settings, console: &Console) -> Result<Loaded> {
        self.load_into(settings, &mut None::<Totals>, console)
    }

    /// `also` gets every item too.
    pub fn load_into(mut self, settings: &Settings, also: &mut dyn Sink, console: &Console) -> Result<Loaded> {
        let mut sinks = (Totals::new(settings), also);
        let result = reader::read(&mut self, &mut sinks);
        let name = &self.name;
        let about = result.map_err(|error| match self.failure {
            Some(errno) => error!(BadTrace, "cannot read {name}: {}", Reason(errno)),
            None => error!(BadTrace, "cannot read {name}: {}", Escaped(error.to_string().as_bytes())),
        })?;
        if about.has_estimated_windows {
            console.remark(format_args!(
                "{name} has the first trace format, which has no windows; each runs from a process's first event to its last"
            ));
        }
        let mut summaries = sinks.0.take_summaries();
        summaries.iter_mut().for_each(|summary| summary.shift(about.time_shift));
        Ok(Loaded { report: analyze(summaries), shortfall: about.gap.map(|gap| shortfall(name, gap)) })
    }
}

fn shortfall(name: &str, gap: Gap) -> Error {
    let why = match gap {
        Gap::Cut => "is cut short".into(),
        Gap::StoppedEarly => "was stopped early for lack of room".into(),
        Gap::NoEnding => "lacks the end of a process's window".into(),
        Gap::Edited { written, found } => format!("has {found} events of a process for which {written} were written"),
    };
    error!(IncompleteTrace, "{name} {why}; the figures are for what it holds")
}

impl Read for SavedTrace {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match retry_on_intr(|| read(&self.file, &mut *buffer)) {
                Ok(count) => return Ok(count),
                // Whoever gave us a pipe may have made it non-blocking.
                Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&self.file, PollFlags::IN)], None)),
                Err(errno) => {
                    self.failure = Some(errno);
                    return Err(ErrorKind::Other.into());
                }
            }
        }
    }
}
