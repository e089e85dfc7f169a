//! What the stock tool needs of the target besides its libraries. It aborts without them, mostly at the detach.

use rustix::fs::FileType;

use crate::buffer::pages::Bytes;
use crate::buffer::text::{Escaped, split_last};
use crate::error;
use crate::error::{Cause, Result};
use crate::process::path::join;
use crate::process::root::Obstacle;
use crate::rocm::settings::{Effective, THREAD_TRACE, is_true};
use crate::rocm::target::{Context, Inspection};
use crate::rocm::tool::Search;

const DECODER: &[u8] = b"librocprof-trace-decoder.so";

pub fn check(context: &Context, settings: Effective) -> Result<()> {
    check_working_directory(context)?;
    if settings.is_on(THREAD_TRACE) {
        check_decoder(context, settings.get_filled("ROCPROF_ATT_LIBRARY_PATH"))?;
    }
    if settings.writes_rocpd() && settings.get_filled("ROCPD_SCHEMA_PATH").is_none() {
        check_schema(context)?;
    }
    Ok(())
}

/// The tool asks for it whenever it makes a path, even an absolute one.
pub fn check_working_directory(context: &Context) -> Result<()> {
    if context.root.has_lost_directory() {
        return Err(error!(BadOutput, "its working directory has been deleted, on which the stock tool aborts it")
            .with_remedy("Restart it in a directory that stays; making one of that name again does not help"));
    }
    Ok(())
}

fn check_decoder(context: &Context, directory: Option<&[u8]>) -> Result<()> {
    let mut search = Search::new(context, DECODER);
    let is_found = match directory {
        Some(directory) => search.at(&join(directory, DECODER)?),
        None => search.in_rocm() || search.in_system(),
    };
    let place = Escaped(directory.unwrap_or(b"its library path"));
    if !is_found && search.is_unsure {
        let message = format_args!("we cannot find {} in {place}; ROCm aborts it without one", Escaped(DECODER));
        context.risk(Cause::NeedsForce, message)?;
    } else if !is_found {
        return Err(error!(ToolDependency, "thread trace needs {}, which is not in {place}", Escaped(DECODER))
            .with_remedy(
                "Install the decoder, and name its directory in ROCPROF_ATT_LIBRARY_PATH; ROCm aborts without it",
            ));
    }
    Ok(())
}

/// An image that copies only ROCm's `lib` has the library that writes databases, but not its SQL.
fn check_schema(context: &Context) -> Result<()> {
    let mut search = Search::new(context, b"librocprofiler-sdk-rocpd.so.1");
    let Some(library) = search.beside_loaded().then_some(search.found).flatten() else { return Ok(()) };
    for directory in [&library.given_path, &library.node.path].map(|path| split_last(path, b'/').0) {
        // A distribution keeps its libraries one level deeper.
        for up in [&b"/.."[..], b"/../.."] {
            let node = context.root.walk(&Bytes::concat(&[directory, up, b"/share/rocprofiler-sdk-rocpd"])?)?;
            if node.obstacle.map_or(node.kind() == FileType::Directory, |obstacle| obstacle == Obstacle::Hidden) {
                return Ok(());
            }
        }
    }
    Err(error!(NoSdk, "its ROCm has no share/rocprofiler-sdk-rocpd, without which the rocpd format aborts it")
        .with_remedy("Install that directory, or choose another format, such as -f csv"))
}

/// The SDK reads SPM's switch again at the first kernel, when the agent has long since hidden what we sent.
pub fn spm_beside_agent(target: &Inspection, settings: Effective) -> Result<()> {
    const SWITCH: &str = "ROCPROFILER_SPM_BETA_ENABLED";
    if settings.is_on("ROCPROF_SPM_COUNTER_COLLECTION")
        && !target.process.environment(Some(&target.libraries))?.get(SWITCH).is_some_and(is_true)
    {
        return Err(error!(BadSetting, "SPM aborts a process that lacks {SWITCH} in its own environment")
            .with_remedy("Restart it with that set to 1, or attach without the agent (--no-agent)"));
    }
    Ok(())
}
