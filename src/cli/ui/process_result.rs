//! What became of a process, as plain data. A node sends it to the head, and `--json` prints it.

use std::fmt;

use rocinject_core::error::{Cause, Error};
use rocinject_profile::model::{ProcessId, Source};
use rocinject_stacks::json::Fields as DumpFields;
use rocinject_stacks::model::Dump;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::json::{self, Seconds, Text, Variables};
use crate::os::hostname;

#[derive(Serialize, Deserialize)]
pub struct ProcessResult {
    /// `None` for a failure that concerns no one process.
    pub pid: Option<u32>,
    pub host: String,
    pub rank: Option<u64>,
    pub status: Status,
    pub failure: Option<Failure>,
    pub details: Details,
    /// Of `list`, `doctor` and `record --dry-run`.
    pub recorder: Option<RecorderState>,
    /// Of `dump`, and of a recording in which nothing moved.
    pub dump: Option<Box<Dump>>,
    pub warnings: Vec<String>,
}

/// The `outcome` field.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Skipped,
    Failed,
    Exited,
    Attachable,
    Attached,
    Detached,
    Busy,
    Refused,
    Recordable,
    Recording,
    Recorded,
    Dumped,
}

#[derive(Serialize, Deserialize)]
pub enum Details {
    None,
    Capture(CaptureFields),
    Attachable(AttachFields),
    Listed(Box<ListFields>),
    /// A ring that is kept has begun.
    Kept(KeptFields),
    /// The report has the rest, under this number.
    Recorded(ProcessId),
}

#[derive(Default, Serialize, Deserialize)]
pub struct CaptureFields {
    pub attached_at: Option<Seconds>,
    pub ended_at: Option<Seconds>,
    pub attach_seconds: Option<Seconds>,
    pub detach_seconds: Option<Seconds>,
    pub exited_at: Option<Seconds>,
    pub exit_status: Option<u32>,
    pub signal: Option<u32>,
    pub output_directory: Option<Text>,
    pub files: Option<Vec<FileFields>>,
}

#[derive(Serialize, Deserialize)]
pub struct FileFields {
    pub path: Text,
    pub size: u64,
}

/// What an attach would send, and where the files would go.
#[derive(Serialize, Deserialize)]
pub struct AttachFields {
    pub tool: Option<Text>,
    pub variables: Variables,
    pub output_directory: Option<Text>,
}

#[derive(Serialize, Deserialize)]
pub struct ListFields {
    pub inner_pid: u32,
    pub uid: u32,
    pub user: Option<Text>,
    pub job: Option<u64>,
    pub step: Option<Text>,
    pub title: Text,
    pub rocm: Option<Text>,
    pub attached_at: Option<Seconds>,
    /// When the capture will end by itself, or when the one in `files` did.
    pub ends_at: Option<Seconds>,
    /// The files of a capture that has ended, and that no `detach` has reported.
    pub files: Option<Vec<FileFields>>,
}

#[derive(Serialize, Deserialize)]
pub struct KeptFields {
    pub started_at: Seconds,
}

/// Whether and how a process can be recorded.
#[derive(Default, Serialize, Deserialize)]
pub struct RecorderState {
    /// The name of the load method.
    pub method: Option<String>,
    /// What times its kernels.
    pub source: Option<Source>,
    pub recording_since: Option<Seconds>,
    pub obstacle: Option<Failure>,
}

/// An [`Error`] that can travel.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    #[serde(with = "cause_code")]
    pub cause: Cause,
    pub message: Text,
    pub remedy: Text,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self { cause: error.cause(), message: error.detail().0.into(), remedy: error.remedy().as_bytes().into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}. {}.", self.message, self.remedy)
    }
}

mod cause_code {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Cause;

    pub fn serialize<S: Serializer>(cause: &Cause, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(cause.code())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cause, D::Error> {
        let code = String::deserialize(deserializer)?;
        Cause::ALL.iter().copied().find(|cause| cause.code() == code).ok_or_else(|| D::Error::custom("unknown cause"))
    }
}

/// The fields of a failure, which are null where there is none.
#[derive(Serialize)]
pub struct FailureFields<'f> {
    cause: Option<&'static str>,
    message: Option<&'f Text>,
    remedy: Option<&'f Text>,
}

impl<'f> From<Option<&'f Failure>> for FailureFields<'f> {
    fn from(failure: Option<&'f Failure>) -> Self {
        Self {
            cause: failure.map(|failure| failure.cause.code()),
            message: failure.map(|failure| &failure.message),
            remedy: failure.map(|failure| &failure.remedy),
        }
    }
}

#[derive(Serialize)]
struct Object<'r, M> {
    pid: Option<u32>,
    host: &'r str,
    rank: Option<u64>,
    outcome: Status,
    #[serde(flatten)]
    failure: FailureFields<'r>,
    #[serde(flatten)]
    details: Option<DetailFields<'r>>,
    #[serde(flatten)]
    recorder: Option<RecorderFields<'r>>,
    #[serde(flatten)]
    dump: Option<DumpFields<'r>>,
    #[serde(flatten)]
    more: Option<M>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<&'r [String]>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum DetailFields<'r> {
    Capture(&'r CaptureFields),
    Attachable {
        tool: &'r Option<Text>,
        variables: &'r Variables,
        #[serde(flatten)]
        capture: CaptureFields,
    },
    Listed(&'r ListFields),
    Kept(&'r KeptFields),
}

#[derive(Serialize)]
struct RecorderFields<'r> {
    record_way: Option<&'r str>,
    record_source: Option<Source>,
    recording_since: Option<Seconds>,
    record_cause: Option<&'static str>,
}

impl ProcessResult {
    /// For a process on this machine, with no more to say yet.
    pub fn new(pid: Option<Pid>, rank: Option<u64>, status: Status) -> Self {
        let pid = pid.map(|pid| pid.as_raw_pid() as u32);
        let details = Details::None;
        Self {
            pid,
            host: hostname(),
            rank,
            status,
            failure: None,
            details,
            recorder: None,
            dump: None,
            warnings: Vec::new(),
        }
    }

    pub fn failed(pid: Option<Pid>, rank: Option<u64>, error: &Error) -> Self {
        Self { failure: Some(error.into()), ..Self::new(pid, rank, Status::Failed) }
    }

    /// Its line of `--json`.
    pub fn json(&self) -> String {
        self.json_with(None::<()>)
    }

    /// The same with the fields of `more`, which must then have the `warnings`.
    pub fn json_with(&self, more: Option<impl Serialize>) -> String {
        let details = match &self.details {
            Details::None | Details::Recorded(_) => None,
            Details::Capture(capture) => Some(DetailFields::Capture(capture)),
            Details::Attachable(AttachFields { tool, variables, output_directory }) => {
                let capture = CaptureFields { output_directory: output_directory.clone(), ..CaptureFields::default() };
                Some(DetailFields::Attachable { tool, variables, capture })
            }
            Details::Listed(listed) => Some(DetailFields::Listed(listed)),
            Details::Kept(kept) => Some(DetailFields::Kept(kept)),
        };
        let recorder = self.recorder.as_ref().map(|state| RecorderFields {
            record_way: state.method.as_deref(),
            record_source: state.source,
            recording_since: state.recording_since,
            record_cause: state.obstacle.as_ref().map(|obstacle| obstacle.cause.code()),
        });
        let Self { pid, host, rank, status, failure, warnings, .. } = self;
        let failure = failure.as_ref().into();
        let dump = self.dump.as_deref().map(|dump| DumpFields::new(dump, *status == Status::Dumped));
        let has_warnings = more.is_none() && !matches!(self.details, Details::Listed(_));
        let warnings = has_warnings.then_some(&warnings[..]);
        json::line(&Object {
            pid: *pid,
            host,
            rank: *rank,
            outcome: *status,
            failure,
            details,
            recorder,
            dump,
            more,
            warnings,
        })
    }
}
