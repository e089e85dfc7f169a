//! Giving each selected process a recorder that is ready for a request.

use std::cell::OnceCell;

use linux_raw_sys::general::{SIGTSTP, SIGTTOU};
use rocinject_abi::hook::Release;
use rocinject_abi::ring::{Domain, LoadMethod, RING_ORDERS};
use rocinject_core::error;
use rocinject_core::error::{Attempt, Error, Result};
use rocinject_core::frontend::{Frontend, GRACE, Level};
use rocinject_core::inject::Tracer;
use rocinject_core::process::Process;
use rocinject_core::process::room::Limit;
use rocinject_core::ring::{Location, RecorderHandle};
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::attach::{Batch, Wake, Work};
use rocinject_core::rocm::target::Inspection;
use rocinject_core::rocm::target::attachment::Purpose;
use rocinject_core::sys::clock::Time;
use rocinject_core::sys::file;
use rocinject_core::sys::signal::SignalSet;
use rocinject_profile::model::Source;
use rustix::fd::AsFd;
use rustix::fs::{CWD, OFlags};
use rustix::process::Pid;

use super::load_plan::{LoadPlan, Need, Steps};
use super::ring_size::{Headroom, Overhead, RingSize};
use crate::options::record::{DEFAULT_RING_ORDER, RecordOptions};
use crate::select::check;
use crate::ui::console::Console;
use crate::ui::outcome::{Outcome, Row};
use crate::ui::process_result::RecorderState;

/// A recorder in a process, and what may be asked of it.
pub struct Recorder {
    pub handle: RecorderHandle,
    pub ring: RingSize,
    /// Whether it may keep the recording in a memfd.
    pub may_share: bool,
    pub is_forced: bool,
    pub release: Option<Release>,
}

impl Recorder {
    /// Starts its thread again, which ends whenever no window is open or asked for.
    pub fn wake(&mut self) -> Result<()> {
        let target = Inspection::of(Process::reopen(self.handle.process.identity())?)?;
        self.ring.shrink_to(Headroom::of(&target.process).fit(self.ring.order, Overhead::HOOK, &[])?);
        let woken = with_tracer(&Quiet, |tracer| Wake::of(&target, self.handle.location).run(tracer, GRACE))??;
        self.may_share = woken.allows_memfd;
        Ok(())
    }
}

/// Keeps warnings about a load that nobody has asked for to itself.
pub struct Quiet;

impl Frontend for Quiet {
    fn say(&self, _: Level, _: Pid, _: std::fmt::Arguments) {}
}

impl From<&RecordOptions> for Need {
    fn from(options: &RecordOptions) -> Self {
        let RecordOptions { domains, ring_order, is_forced, .. } = *options;
        if options.reads_last { Self::Last } else { Self::Window { domains, ring_order, is_forced } }
    }
}

/// A process that has passed every check.
struct Checked {
    plan: LoadPlan,
    ring: RingSize,
}

impl Checked {
    /// `shared` is as for [`Headroom::fit`].
    fn new(plan: LoadPlan, need: Need, headroom: &Headroom, shared: &[Limit]) -> Result<Self> {
        let ring = match (need, plan.overhead()) {
            (Need::Last, _) => RingSize::unlimited(DEFAULT_RING_ORDER),
            (Need::Window { ring_order, .. }, Some(overhead)) => headroom.fit(ring_order, overhead, shared)?,
            // The size counts only if the running ring ends just now.
            (Need::Window { ring_order, .. }, None) => {
                headroom.fit(ring_order, Overhead::HOOK, shared).unwrap_or(RingSize::unlimited(*RING_ORDERS.start()))
            }
        };
        Ok(Self { plan, ring })
    }

    /// Checks one process by itself, as if it had been named.
    fn alone(target: &Inspection, need: Need) -> Result<Self> {
        let plan = LoadPlan::of(target, need, &|_| true, &Quiet)?;
        Self::new(plan, need, &Headroom::beside_reader(&target.process)?, &[])
    }

    /// Makes the calls that are left, after any load through the SDK.
    fn into_recorder(self, need: Need, tracer: &Tracer, timeout: Time) -> Result<Recorder> {
        let LoadPlan { identity, release, steps, .. } = self.plan;
        let (location, may_share) = match steps {
            Steps::None(location) => (location, Process::reopen(identity)?.status()?.filters == 0),
            Steps::Wake(mut wake) => wake.run(tracer, timeout).map(|woken| (woken.location, woken.allows_memfd))?,
            Steps::LoadThroughSdk(_) => unreachable!("that load comes first"),
        };
        let handle = RecorderHandle::open(identity, location)?;
        handle.header()?;
        let is_forced = matches!(need, Need::Window { is_forced: true, .. });
        Ok(Recorder { handle, ring: self.ring, may_share, is_forced, release })
    }
}

/// For `list` and `doctor`: what a plain `record -p` would do.
pub fn state(target: &Result<Inspection>) -> (RecorderState, Option<&'static str>) {
    let usual = Need::Window { domains: Domain::USUAL, ring_order: DEFAULT_RING_ORDER, is_forced: false };
    let plan = match target {
        Ok(target) => Checked::alone(target, usual).map(|checked| checked.plan).or_else(|error| {
            // A ring that runs in a stopped process can still be read.
            LoadPlan::of(target, Need::Last, &|_| true, &Quiet).map_err(|_| error)
        }),
        Err(error) => return (RecorderState { obstacle: Some(error.into()), ..RecorderState::default() }, None),
    };
    match plan {
        Ok(plan) => (state_of(&plan), Some(describe(&plan))),
        Err(error) => (RecorderState { obstacle: Some((&error).into()), ..RecorderState::default() }, None),
    }
}

fn state_of(plan: &LoadPlan) -> RecorderState {
    let method = match plan.method {
        LoadMethod::Launch => "launch",
        LoadMethod::Attach => "attach",
        LoadMethod::Late => "late",
    };
    let recording_since = plan.since.map(Into::into);
    RecorderState { method: Some(method.into()), source: Some(plan.source), recording_since, obstacle: None }
}

/// Completes the words "can be recorded, ...".
fn describe(plan: &LoadPlan) -> &'static str {
    match (plan.source, &plan.steps) {
        (Source::Hip, Steps::LoadThroughSdk(_)) => "by loading rocprofiler-sdk, which then stays in it",
        (Source::Hip, _) => "through HIP's tracer hook",
        (Source::Sdk, _) => "through rocprofiler-sdk",
        (Source::HipEvents, _) => "by the recorder of an older release, with kernels timed by HIP events",
    }
}

/// Which of the selected processes have a GPU open. That is looked up only once one of them turns out to have none.
struct GpuUsers {
    selected: Vec<Target>,
    users: OnceCell<Vec<Target>>,
}

impl GpuUsers {
    /// Whether `process`, which has no GPU open, is wanted all the same. A launcher is not, beside its workers.
    fn accepts(&self, process: &Process, is_recording: bool) -> bool {
        let find = |pid| self.selected.iter().find(|target| target.pid == pid);
        let Some(target) = find(process.pid) else { return false };
        let users = self.users.get_or_init(|| {
            let has_gpu =
                |pid| Process::open(pid).and_then(Inspection::of).is_ok_and(|found| found.check_gpu_open().is_ok());
            self.selected.iter().copied().filter(|target| has_gpu(target.pid)).collect()
        });
        let has_no_user = |root| users.iter().all(|user| user.root != root);
        let is_below_named = find(target.root).is_some_and(|root| root.is_named) && !process.stat.is_fork_only;
        (target.is_named && has_no_user(target.pid))
            || (is_below_named && has_no_user(target.root))
            || (is_recording && users.is_empty())
    }
}

fn check(rows: Vec<Row<Target>>, options: &RecordOptions, console: &Console) -> Result<Vec<Row<Checked>>> {
    let need = Need::from(options);
    let selected = rows.iter().filter_map(|row| row.state.as_ref().ok().copied()).collect();
    let gpu_users = GpuUsers { selected, users: OnceCell::new() };
    let planned = check::each(rows, Purpose::Load, console, |target| {
        let plan =
            LoadPlan::of(target, need, &|is_recording| gpu_users.accepts(&target.process, is_recording), console)?;
        let process = &target.process;
        Ok((plan, if options.keeps { Headroom::of(process) } else { Headroom::beside_reader(process)? }))
    })?;
    let new_rings =
        planned.iter().filter_map(|row| row.state.as_ref().ok()).filter(|(_, (plan, _))| plan.since.is_none());
    let shared: Vec<_> = new_rings.flat_map(|(_, (_, headroom))| headroom.shared_limits()).collect();
    let fit = |pid, (_, (plan, headroom)): (Target, (LoadPlan, Headroom))| {
        let checked = Checked::new(plan, need, &headroom, &shared).map_err(|error| refuse(pid, error, console))?;
        if let Some(shrinkage) = checked.ring.shrinkage().filter(|_| checked.plan.since.is_none()) {
            console.say(Level::Warning, pid, format_args!("{shrinkage}"));
        }
        Ok(checked)
    };
    Ok(planned.into_iter().map(|row| row.then(fit)).collect())
}

/// `record --dry-run`.
pub fn dry_run(rows: Vec<Row<Target>>, options: &RecordOptions, console: &Console) -> Result<Vec<Row<Outcome>>> {
    let tell = |pid, Checked { plan, .. }| {
        if !console.options.json {
            console.out(format_args!("PID {pid} can be recorded, {}", describe(&plan)));
        }
        Ok(Outcome::Recordable(state_of(&plan)))
    };
    Ok(check(rows, options, console)?.into_iter().map(|row| row.then(tell)).collect())
}

/// Checks each process, and loads a recorder into those that need one.
pub fn recorders(rows: Vec<Row<Target>>, options: &RecordOptions, console: &Console) -> Result<Vec<Row<Recorder>>> {
    let (need, timeout) = (Need::from(options), options.timing.timeout);
    let rows = check(rows, options, console)?;
    volunteer_for_oom_kill();
    console.without_waiting(|| {
        with_tracer(console, |tracer| {
            let ready = |pid, checked: Checked| {
                checked.into_recorder(need, tracer, timeout).map_err(|error| refuse(pid, error, console))
            };
            let rows = load_through_sdk(rows, tracer, timeout, console)?;
            Ok(rows.into_iter().map(|row| row.then(ready)).collect())
        })
    })?
}

/// If memory runs out all the same, the kernel ends us and not the job.
fn volunteer_for_oom_kill() {
    let score = file::open(CWD, b"/proc/self/oom_score_adj", OFlags::WRONLY);
    let _ = score.and_then(|score| file::write_all(score.as_fd(), b"1000"));
}

/// The same for one process, which is a child of ours that has begun to record.
pub fn recorder_of(target: &Inspection, location: Location, options: &RecordOptions) -> Result<Recorder> {
    let (need, mut plan) = (Need::from(options), LoadPlan::of(target, Need::Last, &|_| true, &Quiet)?);
    plan.steps = Steps::None(location);
    let checked = Checked::new(plan, need, &Headroom::of(&target.process), &[])?;
    checked.into_recorder(need, &Tracer::new(&Quiet), options.timing.timeout)
}

/// These loads take long, so they are made all at once.
fn load_through_sdk(
    mut rows: Vec<Row<Checked>>,
    tracer: &Tracer,
    timeout: Time,
    console: &Console,
) -> Result<Vec<Row<Checked>>> {
    let mut batch = Batch::new(tracer, timeout);
    let mut results: Vec<_> = rows.iter().map(|_| None).collect();
    for (index, row) in rows.iter_mut().enumerate() {
        if let Ok(Checked { plan: LoadPlan { steps: Steps::LoadThroughSdk(load), .. }, .. }) = &mut row.state
            && let Some(load) = load.take()
        {
            batch.add(index, Work::Planned(load))?;
        }
    }
    batch.finish(&mut |index, result| results[index] = Some(result));
    let find = |(row, result): (Row<Checked>, Option<Result<_>>)| {
        row.then(|pid, mut checked| {
            let Some(result) = result else { return Ok(checked) };
            // A load that lost to another rocinject's has still left the recorder there.
            let found = sdk_recorder(&checked.plan).map_err(|error| result.err().unwrap_or(error));
            checked.plan.steps = Steps::Wake(found.map_err(|error| refuse(pid, error, console))?.into());
            Ok(checked)
        })
    };
    Ok(rows.into_iter().zip(results).map(find).collect())
}

fn sdk_recorder(plan: &LoadPlan) -> Result<Wake> {
    let target = Inspection::of(Process::reopen(plan.identity)?)?;
    let found = Location::all(target.process.memory(), &target.libraries).find(|location| location.is_sdk_tool);
    let location = found.ok_or_else(|| error!(RocmError, "ROCm reported success, but did not load the recorder"))?;
    Ok(Wake::of(&target, location))
}

/// Ctrl-Z waits meanwhile: a thread that we hold would be suspended with us.
fn with_tracer<T>(frontend: &dyn Frontend, work: impl FnOnce(&Tracer) -> T) -> Result<T> {
    let suspension = SignalSet::of(&[SIGTSTP, SIGTTOU]);
    suspension.set_blocked(true).to("block signals")?;
    let result = work(&Tracer::new(frontend));
    suspension.set_blocked(false).to("unblock signals")?;
    Ok(result)
}

pub fn refuse(pid: Pid, error: Error, console: &Console) -> Box<Outcome> {
    console.fail("record", pid, &error);
    Outcome::refused(error)
}
