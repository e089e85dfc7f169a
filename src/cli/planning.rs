//! What the command asks of each process: which tool, and with which variables.

use rocinject_core::bail;
use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::invariants::traces_something;
use rocinject_core::rocm::output::{FILE_NAME, PATH};
use rocinject_core::rocm::session::{self, Session};
use rocinject_core::rocm::settings::Effective;
use rocinject_core::rocm::tool::Tool;
use rocinject_core::rocm::tool::send::Parcel;
use rocinject_core::rocm::{Plan, Scene, validate};
use rocinject_core::text::Shown;

use crate::args::Arguments;
use crate::commands::Command;
use crate::console::Console;
use crate::facts;
use crate::naming::{self, Policy};
use crate::report::Details;
use crate::trace::FORMAT;

/// Takes each selected session to ready, skipped or failed, and notes where its files will be.
pub fn plan(
    sessions: &mut [Session],
    details: &mut [Details],
    arguments: &Arguments,
    ours: &Environment,
    parcel: Option<&Parcel>,
    is_rehearsal: bool,
    console: &Console,
) -> Result<()> {
    let shared = arguments.variables.over(ours)?;
    // A bare `doctor` asks about the process, not about some particular capture.
    let is_bare = arguments.command == Command::Doctor && arguments.variables.is_empty();
    let policy =
        Policy { is_alone: sessions.len() == 1, may_move: is_bare || arguments.collect.is_some(), is_rehearsal };
    session::prepare(sessions, console, &mut |index, target| {
        Plan::attach(target, console, &mut |scene| {
            let tool = match parcel {
                Some(parcel) => parcel.choose(scene)?,
                None => Tool::choose(scene, arguments.tool.as_deref())?,
            };
            let mut settings = shared.try_clone()?;
            if tool.is_stock && scene.was_attached() {
                follow_older_rocprofv3(scene, &mut settings)?;
                warn_of_late_changes(scene, &settings);
            }
            if tool.is_stock {
                complete_for_stock(scene, &mut settings, is_bare)?;
            }
            if tool.is_stock || settings.get(PATH).or(settings.get(FILE_NAME)).is_some() {
                let rank = facts::rank(&scene.environment);
                details[index].capture = Some(naming::arrange(scene, &mut settings, rank, policy)?);
            }
            Ok((tool, settings))
        })
    });
    Ok(())
}

/// Adds what rocprofv3 always sends.
fn complete_for_stock(scene: &Scene, settings: &mut Environment, is_bare: bool) -> Result<()> {
    // An empty switch is a bad value, not one that is off.
    settings.iter().try_for_each(|(name, value)| validate::variable(name, value))?;
    if !is_bare && !traces_something(Effective { sent: settings, present: &scene.environment }) {
        bail!(NothingToTrace, "the stock tool was given nothing to trace, and would capture nothing");
    }
    for (name, default) in [(FORMAT, &b"rocpd"[..]), ("ROCPROFILER_LIBRARY_CTOR", b"1")] {
        if settings.get(name).is_none() {
            settings.set(name, default)?;
        }
    }
    Ok(())
}

/// Aggregates have grown since ROCm 7.1. After an attach by a rocprofv3 that had the smaller ones, the
/// same options must still mean the same.
fn follow_older_rocprofv3(scene: &Scene, settings: &mut Environment) -> Result<()> {
    const NEWER: &str = "ROCPROF_HIP_GRAPH_TRACE ROCPROF_HIP_EVENT_TRACE ROCPROF_OMPT_TRACE \
        ROCPROF_ROCSHMEM_API_TRACE ROCPROF_HIPFILE_API_TRACE";
    let has = |name| scene.environment.get(name).is_some();
    let is_older = has("ROCPROF_HIP_RUNTIME_API_TRACE") && !has("ROCPROF_HIP_EVENT_TRACE");
    for name in NEWER.split(' ').filter(|name| is_older && !has(name)) {
        if settings.get(name).is_some() {
            *settings = settings.filter(&|other| other != name.as_bytes())?;
            let message = format_args!("{name} stays off, as in its earlier attach by an older rocprofv3");
            scene.warn(message);
        }
    }
    Ok(())
}

/// The stock tool survives a change of these, but rocprofv3 refuses it: the tool acts on them at its first attach.
fn warn_of_late_changes(scene: &Scene, settings: &Environment) {
    let early = ["ROCPROF_COUNTERS", "ROCPROF_PC_SAMPLING_INTERVAL", "ROCPROF_SELECTED_REGIONS", "ROCPROF_KFD_"];
    for (name, value) in settings.iter() {
        if let Ok(name) = str::from_utf8(name)
            && early.iter().any(|start| name.starts_with(start))
            && scene.environment.get(name) != Some(value)
        {
            let message =
                format_args!("{} differs from its earlier attach, and may have no effect", Shown(name.as_bytes()));
            scene.warn(message);
        }
    }
}
