//! The head's view of one node: how far it has got, its clock, and what it has sent.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::{Error, Result};
use rocinject_core::sys::clock;
use rocinject_core::sys::signal::SignalName;
use rocinject_core::{bail, error};
use rocinject_profile::model::Map;
use rocinject_profile::model::Sink;
use rocinject_profile::totals::Summary;

use super::clock::Clock;
use super::codec::{Decoder, Shared};
use super::inbox::{Inbox, IncomingFile};
use super::message::NodeMessage;
use super::step::FAILED;
use super::wire::{FrameReader, GREETING, damaged};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::notice::Notice;
use crate::ui::process_result::{CaptureFields, Details, ProcessResult};

/// How many bytes of one node's messages are held. Eight ranks with every table full take about half.
const NODE_SHARE: usize = 512 << 20;

/// How far a node has got. It only moves forwards.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Launching,
    /// Its task runs, and reads the program.
    Arrived,
    /// The program runs, and waits for an order.
    Greeted,
    /// It has answered a ping, so the command runs.
    Running,
    /// It waits for the common start.
    Ready,
    Started,
    Done,
}

/// What the nodes share on the head.
pub struct Context<'a> {
    pub console: &'a Console,
    pub inbox: Option<&'a Inbox>,
    pub shared: Shared,
}

pub struct Node<'a> {
    pub name: String,
    pub stage: Stage,
    /// How many pings have gone out since it last sent anything.
    pub silent_for: u32,
    /// The time of the latest ping that it has answered.
    pub answered_ping: u64,
    pub clock: Clock,
    /// When its oldest kept ring began, by its own clock.
    pub earliest: Option<u64>,
    pub is_stopping: bool,
    pub has_no_rank: bool,
    /// How many processes it records, once it knows.
    pub recording: Option<u32>,
    pub owes_cut: bool,
    /// Its answer to the latest cut.
    pub cut: Option<Vec<Summary>>,
    pub summaries: Vec<Summary>,
    pub results: Vec<ProcessResult>,
    /// Set once it is done.
    pub exit: Option<Result<Exit>>,
    frames: FrameReader,
    decoder: Decoder,
    held: usize,
    incoming: Option<IncomingFile<'a>>,
    /// The path of each file's copy, by its path on the node.
    copies: Map<Vec<u8>, Vec<u8>>,
}

impl<'a> Node<'a> {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            stage: Stage::Launching,
            silent_for: 0,
            answered_ping: 0,
            clock: Clock::default(),
            earliest: None,
            is_stopping: false,
            has_no_rank: false,
            recording: None,
            owes_cut: false,
            cut: None,
            summaries: Vec::new(),
            results: Vec::new(),
            exit: None,
            frames: FrameReader::default(),
            decoder: Decoder::new(name),
            held: 0,
            incoming: None,
            copies: Map::default(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.stage != Stage::Done
    }

    pub fn can_start(&self) -> bool {
        self.stage == Stage::Ready && self.clock.is_measured()
    }

    /// From here on, its times are turned into ours. Gives how far it is ahead.
    pub fn fix_clock(&mut self) -> i64 {
        self.decoder.clock = self.clock.fix();
        self.decoder.clock.ahead
    }

    /// Its summaries may be only some of its processes', which would mislead.
    pub fn give_up(&mut self, error: Error) {
        self.stage = Stage::Done;
        self.exit = Some(Err(error));
        self.summaries.clear();
        self.incoming = None;
        self.frames = FrameReader::default();
    }

    /// Ends the items of a node that was lost.
    pub fn cut_short(&mut self, sink: &mut dyn Sink) {
        if matches!(self.exit, Some(Err(_))) {
            self.decoder.cut_short(sink);
        }
    }

    /// Takes a line of its task's standard output.
    pub fn read(&mut self, line: &[u8], context: &mut Context<'a>, sink: &mut dyn Sink) -> Result<()> {
        self.silent_for = 0;
        match self.stage {
            Stage::Done => {}
            Stage::Launching | Stage::Arrived if line == GREETING.as_bytes() => self.stage = Stage::Greeted,
            Stage::Launching | Stage::Arrived if line == FAILED.as_bytes() => {
                let remedy =
                    "Where the nodes' /tmp is full or noexec, name another directory in SLURM_BCAST, ending in /";
                return Err(error!(NodeFailed, "srun could not run rocinject there").with_remedy(remedy));
            }
            Stage::Launching | Stage::Arrived => {}
            _ => {
                self.frames.push_line(line);
                while self.is_live()
                    && let Some(frame) = self.frames.next_frame()?
                {
                    match frame.message()? {
                        NodeMessage::Item(item) => self.decoder.decode(item, &mut context.shared, sink)?,
                        message => {
                            let size = frame.0.len();
                            self.take(message, size, context)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, message: NodeMessage, size: usize, context: &mut Context<'a>) -> Result<()> {
        match message {
            NodeMessage::Item(_) => unreachable!("items go to the sink"),
            NodeMessage::Pong { sent, answered } => {
                self.clock.add(sent, answered, clock::wall().0);
                if self.stage == Stage::Started {
                    self.fix_clock();
                }
                self.answered_ping = sent;
                self.stage = self.stage.max(Stage::Running);
            }
            NodeMessage::Notice(notice) => context.console.relay(&self.name, notice),
            NodeMessage::Ready { earliest } => {
                self.earliest = earliest;
                self.stage = self.stage.max(Stage::Ready);
            }
            NodeMessage::Recording { processes } => self.recording = Some(processes),
            NodeMessage::NoRankHere => self.has_no_rank = true,
            NodeMessage::Summary(mut summary) => {
                self.hold(size + size_of::<Summary>())?;
                self.decoder.adopt_summary(&mut summary, &mut context.shared)?;
                self.summaries.push(*summary);
            }
            NodeMessage::CutDone => {
                self.cut = Some(std::mem::take(&mut self.summaries));
                self.owes_cut = false;
                self.held = 0;
            }
            NodeMessage::Result(mut result) => {
                self.hold(size + size_of::<ProcessResult>())?;
                self.adopt(&mut result);
                self.results.push(*result);
            }
            NodeMessage::File(header) => {
                self.hold(2 * size)?;
                self.incoming = Some(context.inbox.ok_or_else(damaged)?.expect(&self.name, header)?);
                self.add_chunk(&[], context.console)?;
            }
            NodeMessage::Chunk(chunk) => self.add_chunk(&chunk, context.console)?,
            NodeMessage::Exited { status: 0 } if self.incoming.is_some() => return Err(damaged()),
            NodeMessage::Exited { status } => {
                let exit =
                    Exit::of_node(status).ok_or_else(|| error!(NodeFailed, "rocinject ended with status {status}"))?;
                self.exit = Some(Ok(exit));
                self.stage = Stage::Done;
            }
            NodeMessage::Killed { signal } => bail!(NodeFailed, "rocinject was ended by {}", SignalName(signal)),
        }
        Ok(())
    }

    /// Makes a result speak of what is known here: the node's name, our number for the process, the files' copies.
    fn adopt(&self, result: &mut ProcessResult) {
        result.host.clone_from(&self.name);
        match &mut result.details {
            Details::Recorded(id) => result.details = self.decoder.id(*id).map_or(Details::None, Details::Recorded),
            Details::Capture(CaptureFields { files: Some(files), .. }) => {
                for file in files {
                    if let Some(copy) = self.copies.get(&file.path.0) {
                        file.path.0.clone_from(copy);
                    }
                }
            }
            _ => {}
        }
    }

    fn hold(&mut self, size: usize) -> Result<()> {
        self.held += size;
        if self.held > NODE_SHARE {
            bail!(Limit, "its results take more than {} MiB", NODE_SHARE >> 20);
        }
        Ok(())
    }

    fn add_chunk(&mut self, chunk: &[u8], console: &Console) -> Result<()> {
        if let Some(copy) = self.incoming.as_mut().ok_or_else(damaged)?.add(chunk)? {
            console.relay(&self.name, Notice::Line(format!("collected {}", Escaped(&copy))));
            self.copies.extend(self.incoming.take().map(|file| (file.original.clone(), copy)));
        }
        Ok(())
    }
}
