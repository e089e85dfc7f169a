//! What the head and the nodes say to each other.

use rocinject_profile::model::{End, Loss, Process, ProcessId, Sample, Stack};
use rocinject_profile::totals::Summary;
use serde::{Deserialize, Serialize};

use crate::ui::notice::Notice;
use crate::ui::process_result::ProcessResult;

/// From the head. Slurm gives it to every node.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The one node that it is for, if it is not for all.
    pub node: Option<String>,
    pub instruction: Instruction,
}

#[derive(Serialize, Deserialize)]
pub enum Instruction {
    /// With the head's time.
    Ping {
        sent: u64,
    },
    /// `at` is by the node's clock. Without a trace to write, the head wants only the totals.
    Start {
        at: u64,
        wants_items: bool,
    },
    /// End the windows of `top`, send their totals, and begin the next ones.
    Cut,
    Stop,
}

/// From a node. Times are by its own clock.
#[derive(Serialize, Deserialize)]
pub enum NodeMessage {
    Item(WireItem),
    /// The ping's time, and the node's own.
    Pong {
        sent: u64,
        answered: u64,
    },
    /// Text for people.
    Notice(Notice),
    /// It waits for the start. With the time at which the oldest kept ring began.
    Ready {
        earliest: Option<u64>,
    },
    /// Every recorder has answered, and so many are at work.
    Recording {
        processes: u32,
    },
    /// None of the wanted ranks is here, so its success says nothing.
    NoRankHere,
    Summary(Box<Summary>),
    /// The summaries since the last of these answer an [`Instruction::Cut`].
    CutDone,
    Result(Box<ProcessResult>),
    /// Its chunks follow.
    File(FileHeader),
    Chunk(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The command has ended. Nothing follows either of these.
    Exited {
        status: u8,
    },
    Killed {
        signal: u32,
    },
}

/// A part of a recording, with numbers for its names and stacks.
#[derive(Serialize, Deserialize)]
pub enum WireItem {
    Spans {
        process: ProcessId,
        #[serde(with = "serde_bytes")]
        packed: Vec<u8>,
    },
    Sample(Sample<u32>),
    /// It takes the next number.
    Name(String),
    /// It takes the next number.
    Stack(Stack),
    /// Names and stacks are numbered from 0 again.
    Forget,
    Process(Box<Process>),
    Loss(Loss),
    End(Box<End>),
}

#[derive(Serialize, Deserialize)]
pub struct FileHeader {
    /// Its path on the node.
    pub path: Vec<u8>,
    /// Its path below the capture's directory.
    pub name: Vec<u8>,
    pub size: u64,
    pub mode: u32,
}
