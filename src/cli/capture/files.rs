//! After the calls: listing each capture's files, and copying them out if asked.

use alloc::vec::Vec;

use rocinject_core::bail;
use rocinject_core::buffer::text::Shown;
use rocinject_core::error::{Reason, Result};
use rocinject_core::frontend::{Frontend, Level};
use rustix::process::Pid;

use super::collect::Collector;
use super::location::{Location, leads_to};
use super::session::{End, Ended};
use crate::report::console::Console;
use crate::report::outcome::{Capture, File, Outcome, Row};

pub fn gather(rows: Vec<Row<Ended>>, collector: Option<&Collector>, console: &Console) -> Vec<Row<Outcome>> {
    let gather = |pid, Ended { end, mut capture, reservation }| {
        let location = reservation.as_ref().map(|reservation| &reservation.location);
        let listed = match end {
            End::StillAttached => return Ok(Outcome::Attached(capture)),
            End::Failed(error) => return Ok(Outcome::Failed(error, capture)),
            End::Detached | End::Exited => {
                list(pid, location, matches!(end, End::Exited), &mut capture, collector, console)
            }
        };
        Ok(match listed {
            Ok(()) if matches!(end, End::Exited) => Outcome::Exited(capture),
            Ok(()) => Outcome::Detached(capture),
            Err(error) => {
                console.err(format_args!("error: PID {pid}: {error}"));
                Outcome::Failed(error, capture)
            }
        })
    };
    rows.into_iter().map(|row| row.then(gather)).collect()
}

fn list(
    pid: Pid,
    location: Option<&Location>,
    has_exited: bool,
    capture: &mut Capture,
    collector: Option<&Collector>,
    console: &Console,
) -> Result<()> {
    let Some(location) = location else {
        if collector.is_some() {
            bail!(CollectFailed, "where its tool writes is not known; attach with --output-directory");
        }
        return Ok(());
    };
    let directory = Shown(&location.ours);
    let found = match location.files() {
        Ok(found) => found,
        Err(errno) if collector.is_some() => bail!(CollectFailed, "cannot list {directory}/: {}", Reason(errno)),
        Err(errno) => {
            console.say(Level::Warning, pid, format_args!("cannot list its files in {directory}/: {}", Reason(errno)));
            return Ok(());
        }
    };
    if found.is_empty() && has_exited {
        bail!(TargetExited, "it ended while attached and wrote no files to {directory}/, as after a crash or a kill");
    }
    if found.is_empty() {
        let message = format_args!(
            "no files were written to {directory}/; the tool writes none if the GPU did nothing that it traces"
        );
        console.say(Level::Warning, pid, message);
    }
    let files = capture.files.insert(Vec::new());
    for found in &found {
        let path = match collector {
            Some(collector) => collector.copy(found)?,
            None => [&location.ours[..], b"/", &found.path].concat(),
        };
        console.out(format_args!("PID {pid} wrote {} ({} bytes)", Shown(&path), found.size));
        files.push(File { path, size: found.size });
    }
    if collector.is_none() && files.iter().zip(&found).any(|(file, found)| !leads_to(&file.path, &found.file)) {
        let message = format_args!(
            "those paths went with the process; look in its {}/ if that is a volume, and use --collect next time",
            Shown(&location.theirs)
        );
        console.say(Level::Warning, pid, message);
    }
    Ok(())
}
