//! After the calls: listing each capture's files and, if asked, copying, describing and deleting them.

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::{Reason, Result};
use rocinject_core::frontend::{Frontend, Level};
use rocinject_core::sys::file::Metadata;
use rocinject_core::{bail, error};
use rustix::fd::OwnedFd;
use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::process::Pid;

use super::collect::Collector;
use super::directory::leads_to;
use super::found::Found;
use super::location::Location;
use super::manifest::{self, ManifestInfo};
use super::removal::{self, CaptureFiles};
use super::reserve::Reserved;
use super::session::{End, Ended};
use super::transfer::CopyError;
use super::{copies, verify};
use crate::options::capture::FileOptions;
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::meter::Meter;
use crate::ui::outcome::{Capture, File, Outcome, Row};

pub struct FileHandler<'a> {
    options: &'a FileOptions,
    console: &'a Console,
    pub collector: Option<Collector>,
    manifests: Vec<(Pid, Result<ManifestInfo>)>,
    /// What the captures have left, if that may have to go later.
    pub kept_files: Vec<CaptureFiles>,
}

/// The files of one capture. `copies` are those of the first of the `originals`.
#[derive(Default)]
struct Files {
    originals: Vec<Found>,
    copies: Vec<Found>,
}

impl<'a> FileHandler<'a> {
    pub fn new(options: &'a FileOptions, console: &'a Console) -> Result<Self> {
        let collector = options.collect.as_deref().map(Collector::new).transpose()?;
        Ok(Self { options, console, collector, manifests: Vec::new(), kept_files: Vec::new() })
    }

    /// Notes what the manifests will say of the processes.
    pub fn prepare_manifests(&mut self, rows: &[Row<Reserved>]) {
        let plans = rows.iter().filter_map(|row| Some((row.pid, &row.state.as_ref().ok()?.plan)));
        let wanted = plans.filter(|_| self.options.writes_manifest);
        self.manifests = wanted.map(|(pid, plan)| (pid, ManifestInfo::of(pid, &plan.settings, self.console))).collect();
    }

    pub fn handle_all(&mut self, rows: Vec<Row<Ended>>) -> Vec<Row<Outcome>> {
        let meter = Meter::new(self.console);
        rows.into_iter().map(|row| row.then(|pid, ended| Ok(self.conclude(pid, ended, &meter)))).collect()
    }

    /// Ends the stream, if there is one. `exit` is what the captures came to.
    pub fn close(self, exit: Exit) -> Result<Exit> {
        match &self.collector {
            Some(Collector::Stream(archive)) if archive.is_broken() => Ok(Exit::Failure),
            Some(Collector::Stream(archive)) => archive.close(self.console).map(|()| exit),
            _ => Ok(exit),
        }
    }

    fn conclude(&mut self, pid: Pid, ended: Ended, meter: &Meter) -> Outcome {
        let Ended { end, mut capture, reservation } = ended;
        let mut files = Files::default();
        let handled = match (end, &reservation) {
            (End::StillAttached, _) => return Outcome::Attached(capture),
            (End::Failed(error), _) => return Outcome::Failed(error, capture),
            (_, None) if self.collector.is_some() || self.options.writes_manifest => {
                Err(error!(CollectFailed, "where its tool writes is not known; attach with --output-directory"))
            }
            (_, None) => Ok(()),
            (end, Some(reservation)) => self.handle(pid, &reservation.location, &end, &mut capture, &mut files, meter),
        };
        if let Some(reservation) = reservation.filter(|_| self.options.keep_last.is_some()) {
            let Files { originals, copies } = files;
            self.kept_files.push(CaptureFiles { location: reservation.location.clone(), originals, copies });
        }
        match handled {
            Ok(()) if capture.exited_at.is_some() => Outcome::Exited(capture),
            Ok(()) => Outcome::Detached(capture),
            Err(error) => {
                self.console.problem("error:", Some(pid), format_args!("{error}"));
                Outcome::Failed(error, capture)
            }
        }
    }

    fn handle(
        &self,
        pid: Pid,
        location: &Location,
        end: &End,
        capture: &mut Capture,
        files: &mut Files,
        meter: &Meter,
    ) -> Result<()> {
        files.originals = match self.console.io.signals.killably(|| location.files()) {
            Ok(found) => found,
            Err(errno) => return self.unlisted(pid, location, errno).and(check_end(end)),
        };
        let copied_and_checked = if files.originals.is_empty() {
            self.explain_absence(pid, location, end)?;
            Ok(())
        } else {
            self.check_and_copy(pid, location, files, meter)
        };
        let copied_and_checked = copied_and_checked.and(check_end(end));
        let copied = files.copies.len();
        let is_all_copied = self.collector.is_some() && copied == files.originals.len();
        let described = self.describe(pid, location, capture, files, &copied_and_checked);
        capture.files = Some(self.list(pid, location, files, copied));
        let removed = match &self.collector {
            Some(collector) if is_all_copied && self.options.removes_originals => {
                remove_originals(collector, location, files, meter)
            }
            _ => Ok(()),
        };
        copied_and_checked.and(described).and(removed)
    }

    fn explain_absence(&self, pid: Pid, location: &Location, end: &End) -> Result<()> {
        let shown = Escaped(&location.ours);
        if matches!(end, End::Exited { .. }) {
            bail!(TargetExited, "it ended while attached and wrote no files to {shown}/, as after a crash or a kill");
        }
        let message = format_args!(
            "no files were written to {shown}/. It runs {}, whose tool writes none if it cannot trace that on \
            an attach (PC sampling needs ROCm 7.13), or if the GPU did nothing that it traces",
            location.rocm
        );
        self.console.say(Level::Warning, pid, message);
        Ok(())
    }

    fn check_and_copy(&self, pid: Pid, location: &Location, files: &mut Files, meter: &Meter) -> Result<()> {
        let directory = open(location)?;
        // What there is of a cut capture is still worth a copy.
        let verified = verify::check(&directory, &files.originals, &location.formats, meter);
        let copied = self.collector.as_ref().map_or(Ok(()), |collector| {
            // If the originals have gone with their container, a copy that fits at all is better than none.
            if let (Collector::Directory(copies), Ok(_)) = (collector, Metadata::at(CWD, &location.ours)) {
                copies.check_room(&directory, &files.originals)?;
            }
            meter.start(pid, files.originals.iter().map(|found| found.size).sum());
            collector.copy(&directory, &files.originals, meter, &mut files.copies)
        });
        copied.and(verified)
    }

    /// Writes the manifest beside the copies, or with no `--collect` beside the originals, and adds it to those.
    fn describe(
        &self,
        pid: Pid,
        location: &Location,
        capture: &Capture,
        files: &mut Files,
        end: &Result<()>,
    ) -> Result<()> {
        let Some((_, info)) = self.manifests.iter().find(|(known, _)| *known == pid) else { return Ok(()) };
        let failure = |why: &dyn std::fmt::Display| {
            error!(CollectFailed, "cannot write its manifest: {why}").with_remedy("Give --collect a place for it")
        };
        let info = info.as_ref().map_err(|error| failure(&error.detail()))?;
        // It tells as much as the files do, so it is no more open than they are.
        let model =
            files.originals.first().and_then(|first| Metadata::of(&first.open(&location.open(false).ok()?).ok()?).ok());
        let listed = if self.collector.is_some() { &mut files.copies } else { &mut files.originals };
        let (stem, name_at) = location.stem(listed);
        let (path, text) =
            ([&stem, manifest::ENDING].concat(), info.manifest(capture, listed, name_at, end, self.console));
        let publish = |directory| copies::add(&directory, &path, name_at, text.as_bytes(), model.as_ref());
        let written = match &self.collector {
            None => location.open(false).and_then(publish),
            Some(Collector::Directory(copies)) => copies.open(true).and_then(publish),
            Some(Collector::Stream(archive)) => {
                let added = archive.add(&path, text.as_bytes(), model.map_or(0o600, |model| model.mode), self.console);
                added.map(|()| Found { path, name_at, size: text.len() as u64, ..Found::default() })
            }
        };
        listed.push(written.map_err(|errno| failure(&CopyError(errno)))?);
        Ok(())
    }

    /// The copies, and then the originals that have none.
    fn list(&self, pid: Pid, location: &Location, files: &Files, copied: usize) -> Vec<File> {
        let original =
            |found: &Found| File { path: [&location.ours[..], b"/", &found.path].concat(), size: found.size };
        let copies = self.collector.iter().flat_map(|collector| {
            files.copies.iter().map(|copy| File { path: collector.path_of(copy), size: copy.size })
        });
        let listed: Vec<_> = copies.chain(files.originals[copied..].iter().map(original)).collect();
        for File { path, size } in &listed {
            self.console.out(format_args!("PID {pid} wrote {} ({size} bytes)", Escaped(path)));
        }
        if files.originals.get(copied).is_some_and(|found| !leads_to(&original(found).path, found.id)) {
            let message = format_args!(
                "those paths went with the process; look in its {}/ if that is a volume, and use --collect next time",
                Escaped(&location.theirs)
            );
            self.console.say(Level::Warning, pid, message);
        }
        listed
    }

    /// Only a directory that is closed to us, as another user's is to a sidecar, is no sign of trouble.
    fn unlisted(&self, pid: Pid, location: &Location, errno: Errno) -> Result<()> {
        let (ours, theirs, reason) = (Escaped(&location.ours), Escaped(&location.theirs), Reason(errno));
        match errno {
            Errno::SRCH => Err(error!(TargetExited, "it has exited, and its {theirs}/ went with it")
                .with_remedy("Look there if that is a volume. With a higher `ulimit -n` it is kept open")),
            _ if self.collector.is_some() || self.options.writes_manifest || self.options.keep_last.is_some() => {
                bail!(CollectFailed, "cannot list {ours}/: {reason}")
            }
            Errno::ACCESS | Errno::PERM => {
                let message = format_args!("cannot list its files in {ours}/, so they are unchecked: {reason}");
                self.console.say(Level::Warning, pid, message);
                Ok(())
            }
            _ => bail!(System, "cannot list its files in {ours}/: {reason}"),
        }
    }
}

fn open(location: &Location) -> Result<OwnedFd> {
    location.open(false).map_err(|errno| error!(System, "cannot open {}/: {}", Escaped(&location.ours), Reason(errno)))
}

fn check_end(end: &End) -> Result<()> {
    if matches!(end, End::Exited { is_cut: true }) {
        bail!(Incomplete, "it ended before its tool had finished, so files may be cut or missing");
    }
    Ok(())
}

fn remove_originals(collector: &Collector, location: &Location, files: &mut Files, meter: &Meter) -> Result<()> {
    collector.make_durable(&files.copies, meter)?;
    // A file that was written where it was to be collected is its own copy.
    let is_own_copy = |found: &Found| {
        matches!(collector, Collector::Directory(_)) && files.copies.iter().any(|copy| copy.id == found.id)
    };
    files.originals.retain(|found| !is_own_copy(found));
    removal::originals(location, &files.originals).map(|()| files.originals.clear())
}
