//! `rocinject list`.

use rocinject_core::buffer::text::{decimal, pieces};
use rocinject_core::error::Cause;
use rocinject_core::error::{Error, Result};
use rocinject_core::process::Process;
use rocinject_core::rocm::attach::Wake;
use rocinject_core::rocm::target::attachment::{Purpose, attached_by_another};
use rocinject_core::rocm::target::{self, ForeignAttach, Inspection, detect};
use rocinject_core::sys::file;
use rustix::fs::CWD;
use rustix::process::Pid;

use super::context::Context;
use crate::options::selectors::Selectors;
use crate::record::load;
use crate::select;
use crate::select::description::Description;
use crate::stock::found::Found;
use crate::stock::location::Location;
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::json::Text;
use crate::ui::outcome::File;
use crate::ui::process_result::{Details, ListFields, ProcessResult, Status};
use crate::ui::{listing, results};

pub fn list(selectors: &Selectors, context: &Context) -> Result<Exit> {
    let (console, selection) = (context.console, select::now(selectors, context.ours)?);
    context.report_coverage(&selection);
    let users = file::read_at(CWD, b"/etc/passwd").ok();
    let (mut rows, mut exit) = (Vec::new(), Exit::Success);
    let is_rocm = |row: &ProcessResult| row.failure.as_ref().is_none_or(|failure| failure.cause != Cause::NotRocm);
    for target in selection.targets.iter() {
        match inspect(target.pid, users.as_deref().unwrap_or_default(), console) {
            Ok(row) if target.is_named || is_rocm(&row) => rows.push(row),
            Err(error) if target.is_named => {
                let error = detect::explain_number(target.pid, error);
                console.problem("error:", Some(target.pid), format_args!("{error}"));
                results::publish(ProcessResult::failed(Some(target.pid), None, &error), console);
                exit = Exit::Failure;
            }
            _ => {}
        }
    }
    if console.options.json || context.uplink.is_some() {
        rows.into_iter().for_each(|row| results::publish(row, console));
    } else if !rows.is_empty() {
        listing::print(&rows, false, console);
    } else if selectors.is_empty() {
        console.err(format_args!("no ROCm process is visible"));
    }
    Ok(exit)
}

fn inspect(pid: Pid, users: &[u8], console: &Console) -> Result<ProcessResult> {
    let process = Process::open(pid)?;
    let (status, description) = (*process.status()?, Description::of(&process));
    let location = detect::location(&process).map(|path| path.to_vec());
    let target = Inspection::of(process);
    let attached_since = target.as_ref().ok().and_then(|target| target.state.attached_since);
    let state = target.as_ref().ok().and_then(|target| target.state.agent);
    let ends_at = state.filter(|state| state.is_unreported || attached_since.is_some()).and_then(|state| state.until);
    let unreported = target.as_ref().ok().filter(|target| target.state.unreported().is_some());
    let unreported = unreported.map(|target| files_of(target, console).unwrap_or_default());
    let recorder = load::state(&target).0;
    let obstacle = target
        .and_then(|target| {
            // One look may catch every thread at work. An attach waits for one to rest, so only being stuck counts.
            target.ready_for(Purpose::Attach).map(drop).or_else(|error| match error.cause() {
                Cause::NoSafeThread => Wake::check_callable(&target),
                _ => Err(error),
            })?;
            // An attach would ask the process itself, which a list does not.
            if target.foreign == ForeignAttach::Likely { Err(attached_by_another()) } else { Ok(()) }
        })
        .err();
    let outcome = match obstacle.as_ref().map(Error::cause) {
        None => Status::Attachable,
        Some(Cause::AlreadyAttached) => Status::Attached,
        Some(Cause::Busy) => Status::Busy,
        Some(_) => Status::Refused,
    };
    let fields = ListFields {
        inner_pid: status.inner_pid,
        uid: status.uid.effective,
        user: user_name(users, status.uid.effective).map(Text),
        job: description.job,
        step: description.step.map(Text),
        title: Text(description.title),
        rocm: location.map(Text),
        attached_at: attached_since.map(Into::into),
        ends_at: ends_at.map(Into::into),
        files: unreported.map(|files| files.into_iter().map(Into::into).collect()),
    };
    Ok(ProcessResult {
        failure: obstacle.as_ref().filter(|_| outcome != Status::Attached).map(Into::into),
        details: Details::Listed(Box::new(fields)),
        recorder: Some(recorder),
        ..ProcessResult::new(Some(pid), description.rank, outcome)
    })
}

fn files_of(target: &Inspection, console: &Console) -> Option<Vec<File>> {
    let location = Location::of_earlier_attach(&target::Context::of(target, console).ok()?)?;
    let file = |found: Found| File { path: [&location.ours[..], b"/", &found.path].concat(), size: found.size };
    Some(location.files().ok()?.into_iter().map(file).collect())
}

fn user_name(users: &[u8], uid: u32) -> Option<Vec<u8>> {
    pieces(users, b"\n").find_map(|line| {
        let mut fields = line.split(|&byte| byte == b':');
        let name = fields.next()?;
        (decimal(fields.nth(1)?)? == u64::from(uid)).then(|| name.to_vec())
    })
}
