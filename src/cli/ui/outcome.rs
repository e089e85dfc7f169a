//! What became of each process.

use rocinject_core::error::Error;
use rocinject_core::process::ending::Ending;
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::Time;
use rustix::process::Pid;

use super::json::Object;

/// One process on its way through the stages. Once it has an outcome, later stages pass it by.
pub struct Row<T> {
    pub pid: Pid,
    pub rank: Option<u64>,
    pub state: Result<T, Box<Outcome>>,
}

pub enum Outcome {
    /// It was no candidate, like a launcher in a tree.
    Skipped(Error),
    /// It passed every check, and was left alone.
    Attachable(DryRun),
    Attached(Capture),
    Detached(Capture),
    /// It ended by itself while attached, which ends the capture too.
    Exited(Capture),
    /// With as much of the capture as there was.
    Failed(Error, Capture),
    /// Of our own recorder: the name of the outcome, its other fields, and what went wrong.
    Recorder(&'static str, Object, Option<Error>),
}

/// What an attach would send.
pub struct DryRun {
    /// `None` if the tool is still to be sent.
    pub tool: Option<Vec<u8>>,
    pub variables: Environment,
    pub directory: Option<Vec<u8>>,
}

/// Paths are ones that work from our side.
#[derive(Default)]
pub struct Capture {
    pub attached_at: Option<Time>,
    /// When the window closed.
    pub ended_at: Option<Time>,
    pub attach_took: Option<Time>,
    pub detach_took: Option<Time>,
    /// When we found that the process had exited, and how it did if that is known.
    pub exited_at: Option<Time>,
    pub ending: Option<Ending>,
    pub directory: Option<Vec<u8>>,
    pub files: Option<Vec<File>>,
}

pub struct File {
    pub path: Vec<u8>,
    pub size: u64,
}

impl<T> Row<T> {
    /// Takes the process through one more stage, unless it has dropped out.
    pub fn then<U>(self, stage: impl FnOnce(Pid, T) -> Result<U, Box<Outcome>>) -> Row<U> {
        Row { pid: self.pid, rank: self.rank, state: self.state.and_then(|value| stage(self.pid, value)) }
    }
}

impl Outcome {
    /// A failure before there was any capture.
    pub fn refused(error: Error) -> Box<Self> {
        Box::new(Self::Failed(error, Capture::default()))
    }

    /// The `outcome` field of `--json`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Skipped(_) => "skipped",
            Self::Attachable(_) => "attachable",
            Self::Attached(_) => "attached",
            Self::Detached(_) => "detached",
            Self::Exited(_) => "exited",
            Self::Failed(..) => "failed",
            Self::Recorder(name, ..) => name,
        }
    }

    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Skipped(error) | Self::Failed(error, _) => Some(error),
            Self::Recorder(.., error) => error.as_ref(),
            _ => None,
        }
    }
}
