//! `--manifest`: a file that says what a capture is, for whoever finds its files later.

use rocinject_core::buffer::text::pieces;
use rocinject_core::error::Result;
use rocinject_core::process::Process;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::settings::is_one_of;
use rocinject_core::rocm::target::Context;
use rocinject_core::rocm::target::Inspection;
use rocinject_core::rocm::tool::Version;
use rocinject_core::sys::clock::Time;
use rustix::process::Pid;
use serde::Serialize;

use super::found::Found;
use crate::options::spelling;
use crate::select::rank::Rank;
use crate::select::title::Title;
use crate::ui::console::Console;
use crate::ui::json::{self, Seconds, Text, Variables};
use crate::ui::outcome::Capture;
use crate::ui::process_result::{Failure, FailureFields, FileFields};

pub const ENDING: &[u8] = b"_manifest.json";

/// What is known of a process before the calls, since it may be gone after them.
pub struct ManifestInfo {
    pid: Pid,
    rank: Option<u64>,
    title: Vec<u8>,
    rocm: String,
    variables: Environment,
    /// When the capture began, if an earlier command began it.
    since: Option<Time>,
}

impl ManifestInfo {
    /// `sent` is what an attach is about to set.
    pub fn of(pid: Pid, sent: &Environment, console: &Console) -> Result<Self> {
        let target = Inspection::of(Process::open(pid)?)?;
        let context = Context::of(&target, console)?;
        let is_setting = |name: &[u8]| name.starts_with(b"ROCPROF") && !may_be_secret(name);
        let mut variables = context.environment.filter(&|name| is_setting(name) && sent.value_of(name).is_none())?;
        sent.iter().filter(|(name, _)| is_setting(name)).try_for_each(|(name, value)| variables.push(name, value))?;
        Ok(Self {
            pid,
            rank: Rank::of(&target.process, &context.environment).map(|rank| rank.number),
            title: Title::of(&target.process).public(),
            rocm: Version::of(&context).to_string(),
            variables,
            since: target.state.attached_since.or(target.state.unreported().and_then(|state| state.since)),
        })
    }

    /// One line of JSON. `files` start from the directory `above`, in which the manifest is.
    pub fn manifest(
        &self,
        capture: &Capture,
        files: &[Found],
        above: usize,
        end: &Result<()>,
        console: &Console,
    ) -> String {
        let file =
            |found: &Found| FileFields { path: found.path.get(above..).unwrap_or_default().into(), size: found.size };
        let is_option = |name: &[u8]| name != b"ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC";
        let failure = end.as_ref().err().map(Failure::from);
        json::line(&Manifest {
            pid: self.pid.as_raw_pid(),
            host: crate::os::hostname(),
            rank: self.rank,
            title: self.title[..].into(),
            rocm_version: &self.rocm,
            options: spelling::options(&self.variables, &is_option).0,
            variables: json::variables(&self.variables),
            attached_at: capture.attached_at.or(self.since).map(Seconds::from),
            ended_at: capture.ended_at.map(Seconds::from),
            files: files.iter().map(file).collect(),
            warnings: console.warnings(self.pid),
            failure: failure.as_ref().into(),
        })
    }
}

/// People share a manifest, and other programs keep variables with ROCm's prefix too.
fn may_be_secret(name: &[u8]) -> bool {
    const WORDS: &str = "KEY APIKEY TOKEN SECRET PASSWORD PASSWD AUTH CREDENTIAL CREDENTIALS URL URI";
    pieces(name, b"_").any(|word| is_one_of(word, WORDS))
}

#[derive(Serialize)]
struct Manifest<'m> {
    pid: i32,
    host: String,
    rank: Option<u64>,
    title: Text,
    rocm_version: &'m str,
    options: Vec<String>,
    variables: Variables,
    attached_at: Option<Seconds>,
    ended_at: Option<Seconds>,
    files: Vec<FileFields>,
    warnings: Vec<String>,
    #[serde(flatten)]
    failure: FailureFields<'m>,
}
