//! The head's view of one node: its step, its clock, and what it has said.

use std::rc::Rc;

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::{Error, Result};
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::signal::SignalName;
use rocinject_core::{bail, error};
use rustix::process::{Signal, kill_process};

use super::child::Child;
use super::clock::Clock;
use super::codec::Decoder;
use super::inbox::Parcel;
use super::merge::Merge;
use super::wire::{self, Fields, Frame, GREETING, PAD, damaged, order, relayed, told};
use crate::ui::listing::Cells;

/// A node is lost when this many pings in a row bring nothing. Counting them leaves out time in which we were held up.
const UNANSWERED: u32 = 20;
pub const PING_EVERY: Time = Time::from_millis(500);
/// How much of a node's text is held, in all. One rank's object with every table full is a tenth of it.
const TEXT_SHARE: usize = 256 << 20;

pub struct Node<'m> {
    pub name: Rc<str>,
    /// `None` once we have done with it.
    pub step: Option<Child>,
    pub has_greeted: bool,
    unanswered: u32,
    /// What has come, and is not yet a whole frame: of the relay, and of the command.
    frames: [Vec<u8>; 2],
    /// Likewise of lines: of the command's standard output, and of the step's standard error.
    lines: [Vec<u8>; 2],
    held: usize,
    pub clock: Clock,
    /// Set once it waits for the start, to the time of its earliest event or 0.
    pub earliest: Option<u64>,
    pub has_started: bool,
    pub is_stopping: bool,
    pub is_idle: bool,
    pub recording: Option<u64>,
    pub decoder: Decoder,
    /// Lines of its standard output that are kept for the end.
    pub text: Vec<Vec<u8>>,
    pub rows: Vec<Cells>,
    parcel: Option<Parcel<'m>>,
    /// The path of each file on the node, and that of its copy.
    pub copies: Vec<[Vec<u8>; 2]>,
    pub status: Option<u64>,
    pub error: Option<Error>,
}

impl<'m> Node<'m> {
    pub fn new(name: &str, step: Result<Child>) -> Self {
        let (name, (step, error)) = (Rc::<str>::from(name), step.map_or_else(|e| (None, Some(e)), |s| (Some(s), None)));
        Self {
            decoder: Decoder::new(name.clone()),
            name,
            step,
            has_greeted: false,
            unanswered: 0,
            frames: Default::default(),
            lines: Default::default(),
            held: 0,
            clock: Clock::default(),
            earliest: None,
            has_started: false,
            is_stopping: false,
            is_idle: false,
            recording: None,
            text: Vec::new(),
            rows: Vec::new(),
            parcel: None,
            copies: Vec::new(),
            status: None,
            error,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.step.is_some() && self.earliest.is_some() && self.clock.is_measured()
    }

    /// From here on, its times are turned into ours.
    pub fn fix_clock(&mut self) {
        self.decoder.offset = self.clock.fix();
    }

    /// `start` is by our clock.
    pub fn start(&mut self, start: Time, wants_spans: bool) {
        self.fix_clock();
        self.order(order::START, &[start.0.saturating_add_signed(self.decoder.offset), wants_spans.into()]);
        self.has_started = true;
    }

    pub fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            self.order(order::STOP, &[]);
        }
    }

    /// To be called every [`PING_EVERY`].
    pub fn tick(&mut self) {
        self.unanswered += u32::from(self.has_greeted);
        if self.unanswered > UNANSWERED {
            self.give_up(error!(NodeFailed, "it stopped answering"));
        } else if self.has_greeted {
            self.ping();
        }
    }

    fn ping(&self) {
        self.order(order::PING, &[clock::wall().0]);
    }

    /// A pipe takes so short a write whole or not at all, and if it is full the node is lost.
    fn order(&self, kind: u8, numbers: &[u64]) {
        let mut bytes = Vec::new();
        Frame::new(&mut bytes, kind).numbers(numbers);
        bytes.push(PAD);
        let _ = self.step.as_ref().map(|step| rustix::io::write(&step.input, &bytes));
    }

    /// Closing its input asks the command to finish. A step that has yet to start is left to do so, since that is
    /// what removes its copy of the program.
    pub fn give_up(&mut self, error: Error) {
        if let Some(step) = self.step.take() {
            if self.unanswered > UNANSWERED {
                let _ = kill_process(step.pid, Signal::TERM);
            }
            self.error = self.status.is_none().then_some(error);
        }
    }

    /// Takes in what has come.
    pub fn read(&mut self, merge: &mut Merge<'m>) {
        let Some(step) = &mut self.step else { return };
        let (mut frames, known) = (std::mem::take(&mut self.frames[0]), self.lines[1].len());
        step.read(0, &mut frames);
        step.read(1, &mut self.lines[1]);
        let has_closed = step.has_closed();
        if self.lines[1].len() > known || has_closed {
            // A message that never ends is shown in parts.
            if has_closed || self.lines[1].len() > 1 << 16 {
                self.lines[1].push(b'\n');
            }
            take_lines(&mut self.lines[1]).iter().for_each(|line| merge.complaint(&self.name, line));
        }
        if !self.has_greeted {
            self.find_greeting(&mut frames);
        }
        let mut result = Ok(());
        if self.has_greeted {
            result = wire::drain(&mut frames, &mut |kind, fields| self.take(kind, fields, merge));
        }
        self.frames[0] = frames;
        match result {
            Err(error) => {
                self.status = None;
                self.give_up(error)
            }
            Ok(()) if has_closed && self.has_greeted => self.give_up(error!(NodeFailed, "its step ended early")),
            Ok(()) if has_closed => self.give_up(error!(NodeFailed, "srun could not run rocinject there")),
            Ok(()) => {}
        }
    }

    fn find_greeting(&mut self, bytes: &mut Vec<u8>) {
        let found = bytes.windows(GREETING.len()).position(|window| window == GREETING.as_bytes());
        bytes.drain(..found.map_or(bytes.len().saturating_sub(GREETING.len()), |at| at + GREETING.len()));
        self.has_greeted = found.is_some();
        if self.has_greeted {
            self.ping();
        }
    }

    fn take(&mut self, kind: u8, mut fields: Fields, merge: &mut Merge<'m>) -> Result<()> {
        self.unanswered = 0;
        match kind {
            relayed::PONG => {
                let [sent, theirs] = fields.numbers()?;
                self.clock.add(sent, theirs, clock::wall().0);
                if !self.clock.is_measured() {
                    self.ping();
                }
            }
            relayed::TEXT => {
                self.lines[0].extend_from_slice(fields.0);
                if fields.0.contains(&b'\n') {
                    for line in take_lines(&mut self.lines[0]) {
                        if let Some(line) = merge.line(&self.name, line)? {
                            self.held += size_of_val(&line) + line.len();
                            self.text.push(line);
                        }
                    }
                }
            }
            relayed::DATA => {
                let mut frames = std::mem::take(&mut self.frames[1]);
                frames.extend_from_slice(fields.0);
                wire::drain(&mut frames, &mut |kind, fields| self.take_told(kind, fields, merge))?;
                self.frames[1] = frames;
            }
            relayed::EXIT => match fields.numbers()? {
                [0] if self.parcel.is_some() || !self.frames[1].is_empty() => return Err(damaged()),
                [status @ ..=3] => self.status = Some(status),
                [status @ 129..=255] => {
                    bail!(NodeFailed, "rocinject was ended by {}", SignalName((status - 128) as u32))
                }
                [status] => bail!(NodeFailed, "rocinject ended with status {status}"),
            },
            _ => return Err(damaged()),
        }
        if self.held + self.lines[0].len() > TEXT_SHARE {
            bail!(Limit, "it printed more than {} MiB", TEXT_SHARE >> 20);
        }
        Ok(())
    }

    fn take_told(&mut self, kind: u8, mut fields: Fields, merge: &mut Merge<'m>) -> Result<()> {
        match kind {
            told::READY => self.earliest = Some(fields.numbers::<1>()?[0]),
            told::RECORDING => self.recording = Some(fields.numbers::<1>()?[0]),
            told::IDLE => self.is_idle = true,
            told::CELLS => {
                self.held += size_of::<Cells>() + fields.0.len();
                let mut cells = Cells::default();
                for cell in &mut cells {
                    *cell = Escaped(fields.text()?).to_string();
                }
                self.rows.push(cells);
            }
            told::FILE => {
                self.held += 2 * fields.0.len();
                self.parcel = Some(merge.inbox.ok_or_else(damaged)?.expect(&self.name, fields)?);
                self.add_chunk(&[], merge)?;
            }
            told::CHUNK => self.add_chunk(fields.0, merge)?,
            _ => {
                if let Some((who, span)) = self.decoder.take(kind, fields, &mut merge.shared)? {
                    merge.trace.iter_mut().for_each(|trace| trace.add(who.number(), who, &span));
                }
            }
        }
        Ok(())
    }

    fn add_chunk(&mut self, chunk: &[u8], merge: &Merge) -> Result<()> {
        if let Some(copy) = self.parcel.as_mut().ok_or_else(damaged)?.add(chunk)? {
            merge.console.out(format_args!("{}: collected {}", self.name, Escaped(&copy)));
            self.copies.extend(self.parcel.take().map(|parcel| [parcel.original, copy]));
        }
        Ok(())
    }

    /// Its text, with nothing in it that a terminal would act on.
    pub fn shown(&self) -> impl Iterator<Item = String> {
        self.text.iter().map(|line| Escaped(line).to_string())
    }
}

/// Removes the whole lines from `bytes`, and gives those that are not empty.
fn take_lines(bytes: &mut Vec<u8>) -> Vec<Vec<u8>> {
    let end = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    let lines = rocinject_core::buffer::text::pieces(&bytes[..end], b"\n").map(<[u8]>::to_vec).collect();
    bytes.drain(..end);
    lines
}
