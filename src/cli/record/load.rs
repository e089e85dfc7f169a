//! Finding the recorder in each process, and loading it into those that lack it.

use linux_raw_sys::general::{SIGTSTP, SIGTTOU};
use rocinject_abi::ring::{Field, LoadMethod};
use rocinject_core::buffer::pages::PageBox;
use rocinject_core::error::{Attempt, Error, Result};
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::inject::Tracer;
use rocinject_core::process::{Identity, Process, freezer};
use rocinject_core::ring::RecorderHandle;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::attach::{Batch, Plan, Work};
use rocinject_core::rocm::target::Inspection;
use rocinject_core::rocm::target::attachment::Purpose;
use rocinject_core::sys::clock::Time;
use rocinject_core::sys::signal::SignalSet;
use rocinject_core::{bail, error};
use rustix::process::Pid;

use super::library::RECORDER;
use super::ring_source;
use crate::select::check;
use crate::ui::console::Console;
use crate::ui::outcome::{Outcome, Row};
use crate::ui::process_result::RecorderState;

/// What a command needs the recorder to be doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    AtRest,
    /// Such a recorder can be read even in a process that is stopped.
    Running,
    Any,
}

/// How the recorder is or would be in a process.
pub struct LoadPlan {
    identity: Identity,
    pub way: LoadMethod,
    /// When the running recording began.
    pub since: Option<Time>,
    /// `None` if it is there.
    plan: Option<PageBox<Plan<'static>>>,
}

impl LoadPlan {
    /// Changes nothing.
    pub fn of(target: &Inspection, need: Need, frontend: &dyn Frontend) -> Result<Self> {
        let identity = target.process.identity();
        let Some(link) = RecorderHandle::of(target)? else {
            if need == Need::Running {
                let is_no_worker = |error: &Error| error.cause().is_non_candidate();
                return Err(target
                    .load_method()
                    .err()
                    .filter(is_no_worker)
                    .unwrap_or_else(|| error!(NotRecording, "it has no recorder")));
            }
            let (way, plan) = Plan::load(target, RECORDER.contents, frontend)?;
            return Ok(Self { identity, way, since: None, plan: Some(plan) });
        };
        let (header, status) = link.settled()?;
        match (need, status.is_running()) {
            (Need::AtRest, true) => return Err(ring_source::occupied(&header, &status)),
            (Need::Running, false) => bail!(NotRecording, "its recorder is not running"),
            (_, false) if matches!(link.process.stat.state, b'T' | b't') => bail!(Stopped, "it is stopped"),
            (_, false) if freezer::is_frozen(&link.process) => bail!(Frozen, "it is frozen by its cgroup"),
            _ => {}
        }
        let since = status.is_running().then(|| Time(status.started.wrapping_add(header.get(Field::Epoch))));
        Ok(Self { identity, way: header.way, since, plan: None })
    }

    /// For `list` and `doctor`.
    pub fn seen(target: &Result<Inspection>) -> Result<Self> {
        let copy = |error: &Error| Error::new(error.cause(), format_args!("{}", error.detail()));
        Self::of(target.as_ref().map_err(copy)?, Need::Any, &Quiet)
    }
}

/// Keeps warnings about a load that nobody has asked for to itself.
struct Quiet;

impl Frontend for Quiet {
    fn say(&self, _: Level, _: Pid, _: std::fmt::Arguments) {}
}

/// What `list` and `doctor` say of a plan.
pub fn state(plan: &Result<LoadPlan>) -> RecorderState {
    let name = |plan: &LoadPlan| match plan.way {
        LoadMethod::Launch => "launch",
        LoadMethod::Attach => "attach",
        LoadMethod::Late => "late",
    };
    RecorderState {
        method: plan.as_ref().ok().map(|plan| name(plan).into()),
        recording_since: plan.as_ref().ok().and_then(|plan| plan.since).map(Into::into),
        obstacle: plan.as_ref().err().map(Into::into),
    }
}

/// What the way means for the user.
pub fn describe(way: LoadMethod) -> &'static str {
    match way {
        LoadMethod::Launch => "through `rocinject launch`",
        LoadMethod::Attach => "through ROCm's attach",
        LoadMethod::Late => "by a late load, with kernels timed by HIP events",
    }
}

fn check(rows: Vec<Row<Target>>, need: Need, console: &Console) -> Result<Vec<Row<LoadPlan>>> {
    let checked = check::each(rows, Purpose::Load, console, |target| LoadPlan::of(target, need, console))?;
    Ok(checked.into_iter().map(|row| row.then(|_, (_, approach)| Ok(approach))).collect())
}

/// `record --dry-run`.
pub fn dry_run(rows: Vec<Row<Target>>, console: &Console) -> Result<Vec<Row<Outcome>>> {
    let tell = |pid, approach: LoadPlan| {
        if !console.options.json {
            console.out(format_args!("PID {pid} can be recorded, {}", describe(approach.way)));
        }
        Ok(Outcome::Recordable(state(&Ok(approach))))
    };
    Ok(check(rows, Need::AtRest, console)?.into_iter().map(|row| row.then(tell)).collect())
}

pub fn links(rows: Vec<Row<Target>>, need: Need, timeout: Time, console: &Console) -> Result<Vec<Row<RecorderHandle>>> {
    let mut rows = check(rows, need, console)?;
    let mut failures: Vec<_> = rows.iter().map(|_| None).collect();
    console.without_waiting(|| {
        // Ctrl-Z waits: a thread that we hold would be suspended with us.
        let suspension = SignalSet::of(&[SIGTSTP, SIGTTOU]);
        suspension.set_blocked(true).to("block signals")?;
        let tracer = Tracer::new(console);
        let mut batch = Batch::new(&tracer, timeout);
        for (index, row) in rows.iter_mut().enumerate() {
            if let Some(plan) = row.state.as_mut().ok().and_then(|approach| approach.plan.take()) {
                batch.add(index, Work::Planned(plan))?;
            }
        }
        batch.finish(&mut |index, result| failures[index] = result.err());
        drop(tracer);
        suspension.set_blocked(false).to("unblock signals")
    })?;
    let link = |(row, failure): (Row<LoadPlan>, Option<_>)| {
        row.then(|pid, approach| -> Result<_, Box<Outcome>> {
            // A load that lost to another rocinject's has still left the recorder there.
            let found = Process::reopen(approach.identity)
                .and_then(Inspection::of)
                .and_then(|target| RecorderHandle::of(&target));
            let absent = || error!(RocmError, "ROCm reported success, but did not load the recorder");
            let link = found.and_then(|link| link.ok_or_else(absent)).and_then(|link| link.header().map(|_| link));
            link.map_err(|error| {
                let error = failure.unwrap_or(error);
                console.fail("record", pid, &error);
                Outcome::refused(error)
            })
        })
    };
    Ok(rows.into_iter().zip(failures).map(link).collect())
}
