//! Reading a saved trace into a report.

use std::io::{self, ErrorKind, Read};

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::{Cause, Error, Reason, Result};
use rocinject_core::sys::file;
use rocinject_core::sys::stdio::STDIN;
use rocinject_profile::model::{self, Item, Map, ProcessId, Sink};
use rocinject_profile::totals::{Settings, Totals};
use rocinject_profile::trace::reader::{self, DumpPart, Gap};
use rocinject_report::analysis::{Report, analyze};
use rocinject_stacks::saved;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::OwnedFd;
use rustix::fs::{CWD, OFlags};
use rustix::io::{Errno, fcntl_dupfd_cloexec, read, retry_on_intr};
use rustix::termios::isatty;

use super::display;
use crate::ui::console::Console;
use crate::ui::process_result::{Failure, ProcessResult, Status};

pub struct SavedTrace {
    name: String,
    file: OwnedFd,
    failure: Option<Errno>,
}

pub struct Loaded {
    pub report: Report,
    /// What became of each process.
    pub results: Vec<ProcessResult>,
    /// Why the report is of less than the whole recording.
    pub shortfall: Option<Error>,
}

/// Keeps what the recording said of each process besides its figures.
#[derive(Default)]
struct Outcomes(Map<ProcessId, (Vec<String>, Option<model::Failure>)>);

impl Sink for Outcomes {
    fn accept(&mut self, item: &Item) {
        if let Item::End(end) = item {
            self.0.insert(end.process, (end.notes.clone(), end.failure.clone()));
        }
    }
}

impl Outcomes {
    fn into_results(mut self, report: &Report, dumps: Vec<DumpPart>) -> Vec<ProcessResult> {
        let mut parts = Map::<_, Vec<_>>::default();
        // A part that cannot be read is then missing.
        dumps.into_iter().for_each(|part| parts.entry(part.process).or_default().extend(part.parse()));
        let mut results = display::results(report, Status::Recorded);
        for (result, summary) in results.iter_mut().zip(report.summaries()) {
            let (notes, failure) = self.0.remove(&summary.process.id).unwrap_or_default();
            result.warnings = notes;
            match parts.remove(&summary.process.id).map(saved::join) {
                Some(Some(mut dump)) => {
                    result.warnings.append(&mut dump.warnings);
                    result.dump = Some(dump.into());
                }
                Some(None) => result.warnings.push("the trace has only a part of its dump, which is left out".into()),
                None => {}
            }
            if let Some(model::Failure { cause, message, remedy }) = failure {
                let cause = Cause::ALL.iter().copied().find(|known| known.code() == cause).unwrap_or(Cause::BadTrace);
                result.failure =
                    Some(Failure { cause, message: message.as_bytes().into(), remedy: remedy.as_bytes().into() });
                result.status = Status::Failed;
            } else if summary.exit.is_some() && !summary.process.is_from_start {
                // A program that is recorded from its start is expected to end.
                result.status = Status::Exited;
            }
        }
        results
    }
}

/// An error as a trace holds it.
pub fn failure(error: &Error) -> model::Failure {
    let message = String::from_utf8_lossy(error.detail().0).into();
    model::Failure { cause: error.cause().code().into(), message, remedy: error.remedy().into() }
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
        let mut sinks = (Totals::new(settings), (Outcomes::default(), also));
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
        let (mut totals, (outcomes, _)) = sinks;
        let mut summaries = totals.take_summaries();
        summaries.iter_mut().for_each(|summary| summary.shift(about.time_shift));
        let report = analyze(summaries);
        Ok(Loaded {
            results: outcomes.into_results(&report, about.dumps),
            report,
            shortfall: about.gap.map(|gap| shortfall(name, gap)),
        })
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
