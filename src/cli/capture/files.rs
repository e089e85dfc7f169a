//! After the calls: listing each capture's files, and copying them out if asked.

use alloc::vec::Vec;

use rocinject_core::buffer::text::Shown;
use rocinject_core::error::{Reason, Result};
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::{bail, error};
use rustix::io::Errno;
use rustix::process::Pid;

use super::collect::Collector;
use super::directory::leads_to;
use super::location::{Found, Location};
use super::session::{End, Ended};
use super::whole;
use crate::report::console::Console;
use crate::report::meter::Meter;
use crate::report::outcome::{Capture, File, Outcome, Row};

struct Gatherer<'a> {
    collector: Option<&'a Collector>,
    console: &'a Console,
    meter: Meter<'a>,
}

pub fn gather(rows: Vec<Row<Ended>>, collector: Option<&Collector>, console: &Console) -> Vec<Row<Outcome>> {
    let gatherer = Gatherer { collector, console, meter: Meter::new(console) };
    let gather = |pid, Ended { end, mut capture, reservation }| {
        let location = reservation.as_ref().map(|reservation| &reservation.location);
        let listed = match end {
            End::StillAttached => return Ok(Outcome::Attached(capture)),
            End::Failed(error) => return Ok(Outcome::Failed(error, capture)),
            End::Detached => gatherer.list(pid, location, false, &mut capture),
            End::Exited { is_cut } => gatherer.list(pid, location, true, &mut capture).and_then(|()| match is_cut {
                true => bail!(Incomplete, "it ended before its tool had finished, so files may be cut or missing"),
                false => Ok(()),
            }),
        };
        Ok(match listed {
            Ok(()) if matches!(end, End::Exited { .. }) => Outcome::Exited(capture),
            Ok(()) => Outcome::Detached(capture),
            Err(error) => {
                console.err(format_args!("error: PID {pid}: {error}"));
                Outcome::Failed(error, capture)
            }
        })
    };
    rows.into_iter().map(|row| row.then(gather)).collect()
}

impl Gatherer<'_> {
    fn list(&self, pid: Pid, location: Option<&Location>, has_exited: bool, capture: &mut Capture) -> Result<()> {
        let Some(location) = location else {
            if self.collector.is_some() {
                bail!(CollectFailed, "where its tool writes is not known; attach with --output-directory");
            }
            return Ok(());
        };
        let shown = Shown(&location.ours);
        let found = match self.console.killably(|| location.files()) {
            Ok(found) => found,
            Err(errno) => return self.unlisted(pid, location, errno),
        };
        if found.is_empty() && has_exited {
            bail!(TargetExited, "it ended while attached and wrote no files to {shown}/, as after a crash or a kill");
        }
        let files = capture.files.insert(Vec::new());
        if found.is_empty() {
            let message = format_args!(
                "no files were written to {shown}/. It runs {}, whose tool writes none if it cannot trace that on \
                an attach (PC sampling needs ROCm 7.13), or if the GPU did nothing that it traces",
                location.rocm
            );
            self.console.say(Level::Warning, pid, message);
            return Ok(());
        }
        let directory =
            location.open(false).map_err(|errno| error!(System, "cannot open {shown}/: {}", Reason(errno)))?;
        // What there is of a cut capture is still worth a copy.
        let whole = whole::check(&directory, &found, &location.formats, &self.meter);
        let mut add = |path: Vec<u8>| {
            let size = found[files.len()].size;
            self.console.out(format_args!("PID {pid} wrote {} ({size} bytes)", Shown(&path)));
            files.push(File { path, size });
        };
        let mut copies = 0;
        let copied = self.collector.map_or(Ok(()), |collector| {
            self.meter.start(pid, found.iter().map(|found| found.size).sum());
            collector.copy(&directory, &found, &self.meter, |path| {
                copies += 1;
                add(path);
            })
        });
        let original = |found: &Found| [&location.ours[..], b"/", &found.path].concat();
        found[copies..].iter().map(original).for_each(add);
        if found.get(copies).is_some_and(|found| !leads_to(&original(found), found.id)) {
            let message = format_args!(
                "those paths went with the process; look in its {}/ if that is a volume, and use --collect next time",
                Shown(&location.theirs)
            );
            self.console.say(Level::Warning, pid, message);
        }
        copied.and(whole)
    }

    /// Only a directory that is closed to us, as another user's is to a sidecar, is no sign of trouble.
    fn unlisted(&self, pid: Pid, location: &Location, errno: Errno) -> Result<()> {
        let (ours, theirs, reason) = (Shown(&location.ours), Shown(&location.theirs), Reason(errno));
        match errno {
            Errno::SRCH => Err(error!(TargetExited, "it has exited, and its {theirs}/ went with it")
                .with_remedy("Look there if that is a volume. With a higher `ulimit -n` it is kept open")),
            _ if self.collector.is_some() => bail!(CollectFailed, "cannot list {ours}/: {reason}"),
            Errno::ACCESS | Errno::PERM => {
                let message = format_args!("cannot list its files in {ours}/, so they are unchecked: {reason}");
                self.console.say(Level::Warning, pid, message);
                Ok(())
            }
            _ => bail!(System, "cannot list its files in {ours}/: {reason}"),
        }
    }
}
