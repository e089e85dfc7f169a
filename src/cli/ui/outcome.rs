//! What became of each process.

use rocinject_core::error::Error;
use rocinject_core::process::ending::Ending;
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::clock::Time;
use rocinject_profile::model::ProcessId;
use rustix::process::Pid;

use super::json::{self, Seconds, Text};
use super::process_result::{
    AttachFields, CaptureFields, Details, Failure, FileFields, KeptFields, ProcessResult, RecorderState, Status,
};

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
    /// It passed every check of `record --dry-run`.
    Recordable(RecorderState),
    /// `doctor` found that it can be recorded, and this keeps the stock tool out.
    OnlyRecordable(Error),
    /// Its ring is kept, since this time.
    Kept(Time),
    /// The report has what was read from it, if anything was. `error` says why that is not all.
    Recorded {
        id: ProcessId,
        has_exited: bool,
        error: Option<Error>,
    },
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

    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Skipped(error) | Self::Failed(error, _) | Self::OnlyRecordable(error) => Some(error),
            Self::Recorded { error, .. } => error.as_ref(),
            _ => None,
        }
    }

    pub fn into_result(self, pid: Pid, rank: Option<u64>) -> ProcessResult {
        let failure = self.error().map(Failure::from);
        let mut recorder = None;
        let (status, details) = match self {
            Self::Skipped(_) => (Status::Skipped, Capture::default().into()),
            Self::Attachable(DryRun { tool, variables, directory }) => {
                let (tool, output_directory) = (tool.map(Text), directory.map(Text));
                let fields = AttachFields { tool, variables: json::variables(&variables), output_directory };
                (Status::Attachable, Details::Attachable(fields))
            }
            Self::Attached(capture) => (Status::Attached, capture.into()),
            Self::Detached(capture) => (Status::Detached, capture.into()),
            Self::Exited(capture) => (Status::Exited, capture.into()),
            Self::Failed(_, capture) => (Status::Failed, capture.into()),
            Self::Recordable(state) => {
                recorder = Some(state);
                (Status::Recordable, Details::None)
            }
            Self::OnlyRecordable(_) => (Status::Recordable, Capture::default().into()),
            Self::Kept(since) => (Status::Recording, Details::Kept(KeptFields { started_at: since.into() })),
            Self::Recorded { id, error: Some(_), .. } => (Status::Failed, Details::Recorded(id)),
            Self::Recorded { id, has_exited: true, .. } => (Status::Exited, Details::Recorded(id)),
            Self::Recorded { id, .. } => (Status::Recorded, Details::Recorded(id)),
        };
        ProcessResult { failure, details, recorder, ..ProcessResult::new(Some(pid), rank, status) }
    }
}

impl From<Capture> for Details {
    fn from(capture: Capture) -> Self {
        Self::Capture(CaptureFields {
            attached_at: capture.attached_at.map(Seconds::from),
            ended_at: capture.ended_at.map(Seconds::from),
            attach_seconds: capture.attach_took.map(Seconds::from),
            detach_seconds: capture.detach_took.map(Seconds::from),
            exited_at: capture.exited_at.map(Seconds::from),
            exit_status: if let Some(Ending::Exited(status)) = capture.ending { Some(status) } else { None },
            signal: if let Some(Ending::Killed(signal)) = capture.ending { Some(signal) } else { None },
            output_directory: capture.directory.map(Text),
            files: capture.files.map(|files| files.into_iter().map(FileFields::from).collect()),
        })
    }
}

impl From<File> for FileFields {
    fn from(file: File) -> Self {
        Self { path: Text(file.path), size: file.size }
    }
}
