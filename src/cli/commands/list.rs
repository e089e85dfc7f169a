//! `rocinject list`.

use rocinject_core::buffer::text::{Escaped, decimal, pieces};
use rocinject_core::error::Cause;
use rocinject_core::error::{Error, Result};
use rocinject_core::process::Process;
use rocinject_core::process::status::Status;
use rocinject_core::rocm::target::attachment::{Purpose, attached_by_another};
use rocinject_core::rocm::target::{self, ForeignAttach, Inspection, detect};
use rocinject_core::sys::clock::Time;
use rocinject_core::sys::file;
use rustix::fs::CWD;
use rustix::process::Pid;

use super::context::Context;
use crate::options::selectors::Selectors;
use crate::os::time::Utc;
use crate::record::load::{self, LoadPlan};
use crate::record::objects::way_name;
use crate::select;
use crate::select::description::Description;
use crate::stock::found::Found;
use crate::stock::location::Location;
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::listing::{Cells, print_rows};
use crate::ui::outcome::File;
use crate::ui::results;

struct Entry {
    pid: Pid,
    status: Status,
    user: Option<Vec<u8>>,
    description: Description,
    location: Option<Vec<u8>>,
    attached_since: Option<Time>,
    /// When the capture will end by itself, or when the one in `unreported` did.
    ends_at: Option<Time>,
    /// The files of a capture that has ended, and that no `detach` has reported.
    unreported: Option<Vec<File>>,
    obstacle: Option<Error>,
    recorder: Result<LoadPlan>,
}

pub fn list(selectors: &Selectors, context: &Context) -> Result<Exit> {
    let (console, selection) = (context.console, select::now(selectors, context.ours)?);
    context.report_coverage(&selection);
    let users = file::read_at(CWD, b"/etc/passwd").ok();
    let (mut rows, mut exit) = (Vec::new(), Exit::Success);
    for target in selection.targets.iter() {
        match Entry::of(target.pid, users.as_deref().unwrap_or_default(), console) {
            Ok(row) if target.is_named || row.obstacle.as_ref().is_none_or(|error| error.cause() != Cause::NotRocm) => {
                rows.push(row)
            }
            Err(error) if target.is_named => {
                let error = detect::explain_number(target.pid, error);
                console.err(format_args!("error: PID {}: {error}", target.pid));
                if console.options.json {
                    console.object(results::object(Some(target.pid), None, "failed").error(Some(&error)).finish());
                }
                exit = Exit::Failure;
            }
            _ => {}
        }
    }
    if console.options.json {
        rows.iter().for_each(|row| console.object(row.json()));
    } else if !rows.is_empty() {
        print_table(&rows, context);
    } else if selectors.is_empty() {
        console.err(format_args!("no ROCm process is visible"));
    }
    Ok(exit)
}

impl Entry {
    fn of(pid: Pid, users: &[u8], console: &Console) -> Result<Self> {
        let process = Process::open(pid)?;
        let (status, description) = (*process.status()?, Description::of(&process));
        let location = detect::location(&process).map(|path| path.to_vec());
        let target = Inspection::of(process);
        let attached_since = target.as_ref().ok().and_then(|target| target.state.attached_since);
        let state = target.as_ref().ok().and_then(|target| target.state.agent);
        let ends_at =
            state.filter(|state| state.is_unreported || attached_since.is_some()).and_then(|state| state.until);
        let unreported = target.as_ref().ok().filter(|target| target.state.unreported().is_some());
        let unreported = unreported.map(|target| files_of(target, console).unwrap_or_default());
        let recorder = LoadPlan::seen(&target);
        let obstacle = target
            .and_then(|target| {
                target.ready_for(Purpose::Attach)?;
                // An attach would ask the process itself, which a list does not.
                if target.foreign == ForeignAttach::Likely { Err(attached_by_another()) } else { Ok(()) }
            })
            .err();
        Ok(Self {
            pid,
            status,
            user: user_name(users, status.uid.effective),
            description,
            location,
            attached_since,
            ends_at,
            unreported,
            obstacle,
            recorder,
        })
    }

    fn outcome(&self) -> &'static str {
        match self.obstacle.as_ref().map(|error| error.cause()) {
            None => "attachable",
            Some(Cause::AlreadyAttached) => "attached",
            Some(Cause::Busy) => "busy",
            Some(_) => "refused",
        }
    }

    fn json(&self) -> String {
        results::object(Some(self.pid), self.description.rank, self.outcome())
            .error(self.obstacle.as_ref().filter(|error| error.cause() != Cause::AlreadyAttached))
            .number("inner_pid", Some(self.status.inner_pid))
            .number("uid", Some(self.status.uid.effective))
            .text("user", self.user.as_ref())
            .number("job", self.description.job)
            .text("step", self.description.step.as_ref())
            .text("title", Some(&self.description.title))
            .text("rocm", self.location.as_ref())
            .seconds("attached_at", self.attached_since)
            .seconds("ends_at", self.ends_at)
            .array("files", self.unreported.as_ref().map(|files| files.iter().map(results::file)))
            .and(&load::fields(&self.recorder))
            .finish()
    }

    fn cells(&self) -> Cells {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let shown = |text: &Option<Vec<u8>>| text.as_deref().map(|text| Escaped(text).to_string());
        let step = shown(&self.description.step).map(|step| format!(".{step}")).unwrap_or_default();
        let state = match (&self.obstacle, self.attached_since) {
            (Some(error), Some(since)) if error.cause() == Cause::AlreadyAttached => {
                let until = self.ends_at.map(|end| format!(" until {}", Utc(end))).unwrap_or_default();
                format!("attached since {}{until}", Utc(since))
            }
            (Some(error), None) if error.cause() == Cause::AlreadyAttached => "attached by another".into(),
            (Some(error), _) => error.cause().code().into(),
            (None, _) => self.outcome().into(),
        };
        [
            self.pid.to_string(),
            self.status.inner_pid.to_string(),
            shown(&self.user).unwrap_or_else(|| self.status.uid.effective.to_string()),
            or_dash(self.description.rank.map(|rank| rank.to_string())),
            or_dash(self.description.job.map(|job| format!("{job}{step}"))),
            state,
            match &self.recorder {
                Ok(LoadPlan { since: Some(_), .. }) => "recording".into(),
                Ok(approach) => way_name(approach.way).into(),
                Err(error) => error.cause().code().into(),
            },
            or_dash(shown(&self.location)),
            Escaped(&self.description.title).to_string(),
        ]
    }
}

fn files_of(target: &Inspection, console: &Console) -> Option<Vec<File>> {
    let location = Location::of_earlier_attach(&target::Context::of(target, console).ok()?)?;
    let file = |found: Found| File { path: [&location.ours[..], b"/", &found.path].concat(), size: found.size };
    Some(location.files().ok()?.into_iter().map(file).collect())
}

fn print_table(rows: &[Entry], &Context { console, uplink, .. }: &Context) {
    let cells: Vec<_> = rows.iter().map(Entry::cells).collect();
    match uplink {
        Some(uplink) => cells.iter().for_each(|cells| uplink.cells(cells)),
        None => print_rows(&cells.iter().map(|cells| ("", cells)).collect::<Vec<_>>(), false, console),
    }
    for row in rows {
        if let (Some(files), Some(end)) = (&row.unreported, row.ends_at) {
            console.out(format_args!("\nPID {} ended a capture at {}", row.pid, Utc(end)));
            files.iter().for_each(|file| console.out(format_args!("  {} ({} bytes)", Escaped(&file.path), file.size)));
        }
    }
    let mut explained = vec![Cause::AlreadyAttached];
    let errors = rows
        .iter()
        .flat_map(|row| row.obstacle.iter().chain(row.recorder.as_ref().err()).map(move |error| (row, error)));
    for (row, error) in errors {
        if !explained.contains(&error.cause()) {
            explained.push(error.cause());
            console.out(format_args!("\n{} (PID {}): {error}", error.cause().code(), row.pid));
        }
    }
}

fn user_name(users: &[u8], uid: u32) -> Option<Vec<u8>> {
    pieces(users, b"\n").find_map(|line| {
        let mut fields = line.split(|&byte| byte == b':');
        let name = fields.next()?;
        (decimal(fields.nth(1)?)? == uid.into()).then(|| name.to_vec())
    })
}
