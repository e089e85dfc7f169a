//! `--manifest`: a file that says what a capture is, for whoever finds its files later.

use rocinject_core::error::Result;
use rocinject_core::process::Process;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::target::Context;
use rocinject_core::rocm::target::Inspection;
use rocinject_core::rocm::tool::Version;
use rocinject_core::sys::clock::Time;
use rustix::process::Pid;

use super::found::Found;
use crate::options::spelling;
use crate::select::rank::Rank;
use crate::select::title::Title;
use crate::ui::console::Console;
use crate::ui::json::{self, Object};
use crate::ui::outcome::{Capture, File};
use crate::ui::results;

pub const ENDING: &[u8] = b"_manifest.json";

/// What is known of a process before the calls, since it may be gone after them.
pub struct Subject {
    pid: Pid,
    rank: Option<u64>,
    title: Vec<u8>,
    rocm: String,
    variables: Environment,
    /// When the capture began, if an earlier command began it.
    since: Option<Time>,
}

impl Subject {
    /// `sent` is what an attach is about to set.
    pub fn of(pid: Pid, sent: &Environment, console: &Console) -> Result<Self> {
        let target = Inspection::of(Process::open(pid)?)?;
        let context = Context::of(&target, console)?;
        let is_setting = |name: &[u8]| name.starts_with(b"ROCPROF");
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
        let file = |found: &Found| {
            results::file(&File { path: found.path.get(above..).unwrap_or_default().into(), size: found.size })
        };
        let is_option = |name: &[u8]| name != b"ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC";
        let object = Object::default()
            .number("pid", Some(self.pid))
            .text("host", Some(crate::os::hostname()))
            .number("rank", self.rank)
            .text("title", Some(&self.title))
            .text("rocm_version", Some(&self.rocm))
            .texts("options", spelling::options(&self.variables, &is_option).0)
            .object("variables", Some(json::variables(&self.variables)))
            .seconds("attached_at", capture.attached_at.or(self.since))
            .seconds("ended_at", capture.ended_at)
            .array("files", Some(files.iter().map(file)))
            .texts("warnings", console.warnings(self.pid))
            .error(end.as_ref().err());
        object.finish() + "\n"
    }
}
