//! On a node: how the command hands its results to the head, instead of showing them.

use std::cell::{Cell, RefCell};

use rocinject_core::buffer::text::{Escaped, split_last};
use rocinject_core::error::{Attempt, Reason, Result};
use rocinject_core::sys::clock::Time;
use rocinject_core::sys::file::{self, Metadata};
use rocinject_core::sys::stdio::STDIN;
use rocinject_core::{bail, error};
use rocinject_profile::model::{Item, Sink};
use rocinject_profile::totals::Summary;
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{CWD, OFlags};
use rustix::io::{self, Errno};
use rustix::process::Pid;

use super::child;
use super::codec::Encoder;
use super::message::{FileHeader, Instruction, NodeMessage};
use super::wire::{self, FrameReader};
use crate::options::Action;
use crate::ui::console::{Console, Outlet};
use crate::ui::meter::Meter;
use crate::ui::notice::Notice;
use crate::ui::outcome::{Capture, File, Outcome};
use crate::ui::process_result::ProcessResult;

const BLOCK: usize = 64 << 10;

pub struct Uplink {
    /// To the relay. Its instructions come on standard input.
    pipe: OwnedFd,
    /// The number of each part of the job.
    job_ids: Vec<u64>,
    encoder: RefCell<Encoder>,
    instructions: RefCell<FrameReader>,
    wants_items: Cell<bool>,
    wants_files: Cell<bool>,
}

impl Uplink {
    pub fn new(pipe: OwnedFd, job_ids: Vec<u64>) -> Self {
        Self {
            pipe,
            job_ids,
            encoder: RefCell::default(),
            instructions: RefCell::default(),
            wants_items: Cell::new(false),
            wants_files: Cell::new(false),
        }
    }

    /// Turns the options that were typed into those of one node.
    pub fn adapt(&self, action: &mut Action, console: &Console) -> Result<()> {
        if let Some(selectors) = action.selectors_mut().filter(|_| self.job_ids.len() > 1) {
            selectors.job_parts.clone_from(&self.job_ids);
        }
        let files = match action {
            Action::Capture(options) => {
                // A recording waits later, once its recorders are loaded.
                if !options.only_checks() {
                    options.timing.start_at = Some(self.await_start(None, console)?);
                }
                &mut options.files
            }
            Action::Detach(options) => &mut options.files,
            _ => return Ok(()),
        };
        self.wants_files.set(files.collect.take().is_some());
        Ok(())
    }

    /// Says that this node is ready, with the start of its oldest kept ring if it reads any. Gives the common start.
    pub fn await_start(&self, earliest: Option<Time>, console: &Console) -> Result<Time> {
        self.send(&NodeMessage::Ready { earliest: earliest.map(|time| time.0) });
        while console.io.signals.caught().is_none() {
            match self.instruction() {
                Some(Instruction::Start { at, wants_items }) => {
                    self.wants_items.set(wants_items);
                    return Ok(Time(at));
                }
                Some(_) => {}
                None => {
                    let mut sources = vec![PollFd::from_borrowed_fd(STDIN, PollFlags::IN)];
                    console.io.sleep(&mut sources, None).to("wait")?;
                }
            }
        }
        bail!(Interrupted, "interrupted before the start")
    }

    /// Whether the head has asked for the totals so far. [`Self::send_cut`] answers.
    pub fn is_cut_wanted(&self) -> bool {
        matches!(self.instruction(), Some(Instruction::Cut))
    }

    /// It does not wait. If the relay has gone, a signal is on its way.
    fn instruction(&self) -> Option<Instruction> {
        let mut instructions = self.instructions.borrow_mut();
        child::read(STDIN, instructions.buffer());
        instructions.next_frame().ok()??.message().ok()
    }

    pub fn recording(&self, processes: usize) {
        self.send(&NodeMessage::Recording { processes: processes as u32 });
    }

    pub fn has_no_rank(&self) {
        self.send(&NodeMessage::NoRankHere);
    }

    pub fn send_summaries(&self, summaries: Vec<Summary>) {
        summaries.into_iter().for_each(|summary| self.send(&NodeMessage::Summary(Box::new(summary))));
    }

    pub fn send_cut(&self, summaries: Vec<Summary>) {
        self.send_summaries(summaries);
        self.send(&NodeMessage::CutDone);
    }

    /// Sends the files of a capture, if `--collect` was given. Its outcome is then a failure unless they all went.
    pub fn collect(&self, pid: Pid, outcome: Outcome, console: &Console) -> Outcome {
        let sent = match &outcome {
            _ if !self.wants_files.get() => Ok(()),
            Outcome::Detached(capture) | Outcome::Exited(capture) | Outcome::Failed(_, capture) => {
                self.files(capture, &Meter::new(console))
            }
            _ => Ok(()),
        };
        match (sent, outcome) {
            (Err(error), Outcome::Detached(capture) | Outcome::Exited(capture)) => {
                console.problem("error:", Some(pid), format_args!("{error}"));
                Outcome::Failed(error, capture)
            }
            (_, outcome) => outcome,
        }
    }

    fn files(&self, capture: &Capture, meter: &Meter) -> Result<()> {
        // A recording that was ended has no files, and took no call.
        if capture.files.is_none() && (capture.detach_took.is_some() || capture.exited_at.is_some()) {
            bail!(CollectFailed, "its files could not be listed; attach with an --output-directory that you can read");
        }
        for File { path, .. } in capture.files.iter().flatten() {
            let below = capture.directory.as_deref().and_then(|directory| path.strip_prefix(directory));
            self.file(path, below.unwrap_or(split_last(path, b'/').1), meter)
                .map_err(|errno| error!(CollectFailed, "cannot send {}: {}", Escaped(path), Reason(errno)))?;
        }
        Ok(())
    }

    fn file(&self, path: &[u8], name: &[u8], meter: &Meter) -> io::Result<()> {
        let source = file::open(CWD, path, OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK)?;
        let (Metadata { size, mode, .. }, mut buffer) = (Metadata::of(&source)?, vec![0; BLOCK]);
        self.send(&NodeMessage::File(FileHeader { path: path.into(), name: name.into(), size, mode }));
        for done in (0..size).step_by(BLOCK) {
            meter.check()?;
            let block = &mut buffer[..BLOCK.min((size - done) as usize)];
            if file::fill(source.as_fd(), block)? < block.len() {
                return Err(Errno::NODATA);
            }
            self.send(&NodeMessage::Chunk(block.to_vec()));
        }
        Ok(())
    }

    fn send(&self, message: &NodeMessage) {
        wire::push_frame(self.encoder.borrow_mut().frames(), message);
        self.flush();
    }

    /// A write fails only if the relay has gone, and then a signal is on its way.
    pub fn flush(&self) {
        let mut encoder = self.encoder.borrow_mut();
        let frames = encoder.frames();
        let _ = file::write_all(self.pipe.as_fd(), frames);
        frames.clear();
    }
}

/// An item goes with the next [`Uplink::flush`], or sooner.
impl Sink for &Uplink {
    fn accept(&mut self, item: &Item) {
        if self.wants_items.get() {
            self.encoder.borrow_mut().accept(item);
            if self.encoder.borrow().backlog() >= BLOCK {
                self.flush();
            }
        }
    }
}

impl Outlet for Uplink {
    fn notice(&self, notice: Notice) {
        self.send(&NodeMessage::Notice(notice));
    }

    fn result(&self, result: ProcessResult) {
        self.send(&NodeMessage::Result(Box::new(result)));
    }
}
