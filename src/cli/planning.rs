//! What the command asks of each process: which tool, and with which variables.

use rocinject_core::bail;
use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::Plan;
use rocinject_core::rocm::invariants::traces_something;
use rocinject_core::rocm::output::{FILE_NAME, PATH};
use rocinject_core::rocm::session::{self, Session};
use rocinject_core::rocm::settings::Effective;
use rocinject_core::rocm::tool::send::Parcel;
use rocinject_core::rocm::tool::{Scene, Tool};

use crate::args::Arguments;
use crate::commands::Command;
use crate::console::Console;
use crate::facts;
use crate::naming::{self, Policy};
use crate::report::Details;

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
    if !is_bare && !traces_something(Effective { sent: settings, present: &scene.environment }) {
        bail!(NothingToTrace, "the stock tool was given nothing to trace, and would capture nothing");
    }
    for (name, default) in [("ROCPROF_OUTPUT_FORMAT", &b"rocpd"[..]), ("ROCPROFILER_LIBRARY_CTOR", b"1")] {
        if settings.get(name).is_none() {
            settings.set(name, default)?;
        }
    }
    Ok(())
}
