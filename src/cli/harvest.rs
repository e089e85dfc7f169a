//! After a detach: listing the capture's files, and copying them out if asked.

use alloc::vec::Vec;

use rocinject_core::bail;
use rocinject_core::error::{Reason, Result};
use rocinject_core::front::{Front, Level};
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::settings::Effective;
use rocinject_core::rocm::{Inspection, Scene, output};
use rocinject_core::text::Shown;
use rustix::process::Pid;

use crate::capture::{Capture, leads_to};
use crate::collect::Collector;
use crate::console::Console;
use crate::report::Details;

/// Where an attach by another process told the tool to write: the target still has the variables.
pub fn rediscover(target: &Inspection, console: &Console) -> Option<Capture> {
    let scene = Scene::of(target, console).ok()?;
    // A name that ends in a key cannot be told from other processes' files.
    scene.environment.get_filled(output::FILE_NAME).filter(|name| !name.ends_with(b"%") && !name.ends_with(b"}"))?;
    let prefix =
        output::prefix(&scene.root, Effective { sent: &Environment::default(), present: &scene.environment }).ok()?;
    Capture::at(&scene, &prefix).ok()
}

pub fn harvest(pid: Pid, details: &mut Details, collector: Option<&Collector>, console: &Console) -> Result<()> {
    let Some(capture) = &details.capture else {
        if collector.is_some() {
            bail!(CollectFailed, "where its tool writes is not known; attach with --output-directory");
        }
        return Ok(());
    };
    let directory = Shown(&capture.ours);
    let found = match capture.files() {
        Ok(found) => found,
        Err(errno) if collector.is_some() => bail!(CollectFailed, "cannot list {directory}/: {}", Reason(errno)),
        Err(errno) => {
            console.say(Level::Warning, pid, format_args!("cannot list its files in {directory}/: {}", Reason(errno)));
            return Ok(());
        }
    };
    if found.is_empty() && details.has_exited {
        bail!(TargetExited, "it ended while attached and wrote no files to {directory}/, as after a crash or a kill");
    }
    if found.is_empty() {
        let message = format_args!(
            "no files were written to {directory}/; the tool writes none if the GPU did nothing that it traces"
        );
        console.say(Level::Warning, pid, message);
    }
    let files = details.files.insert(Vec::new());
    for found in &found {
        let path = match collector {
            Some(collector) => collector.copy(found)?,
            None => [&capture.ours[..], b"/", &found.path].concat(),
        };
        console.out(format_args!("PID {pid} wrote {} ({} bytes)", Shown(&path), found.size));
        files.push((path, found.size));
    }
    if collector.is_none() && files.iter().zip(&found).any(|((path, _), found)| !leads_to(path, &found.file)) {
        let message = format_args!(
            "those paths went with the process; look in its {}/ if that is a volume, and use --collect next time",
            Shown(&capture.theirs)
        );
        console.say(Level::Warning, pid, message);
    }
    Ok(())
}
