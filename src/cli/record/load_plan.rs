//! Deciding which recorder serves a process, and how it gets there. Nothing here changes the process.

use rocinject_abi::hook::Release;
use rocinject_abi::ring::v2::Status;
use rocinject_abi::ring::{Domain, LoadMethod};
use rocinject_core::buffer::pages::PageBox;
use rocinject_core::error::{Cause, Error, Result};
use rocinject_core::frontend::Frontend;
use rocinject_core::process::{Identity, freezer};
use rocinject_core::ring::{Header, Location, RecorderHandle, Version};
use rocinject_core::rocm::attach::{Plan, Wake};
use rocinject_core::rocm::target::{Inspection, hip};
use rocinject_core::sys::clock::Time;
use rocinject_core::{bail, error};
use rocinject_profile::model::Source;

use super::last::{running_window, why_not_running};
use super::library::{HOOK_RECORDER, SDK_RECORDER};
use super::ring_size::Overhead;
use crate::options::record::needs_sdk;

/// What a command needs of a recorder.
#[derive(Clone, Copy)]
pub enum Need {
    /// A ring that is running. It can be read even in a process that is stopped.
    Last,
    Window {
        domains: u64,
        ring_order: u64,
        is_forced: bool,
    },
}

pub struct LoadPlan {
    pub identity: Identity,
    pub method: LoadMethod,
    /// What times its kernels.
    pub source: Source,
    /// That of its newest copy of HIP.
    pub release: Option<Release>,
    /// When the running recording began.
    pub since: Option<Time>,
    pub steps: Steps,
}

pub enum Steps {
    /// It is there, and its thread runs or is not needed.
    None(Location),
    /// Starting its thread, after loading it if it is not there.
    Wake(Box<Wake>),
    /// Having rocprofiler-sdk load it. The plan is taken out when its calls are made.
    LoadThroughSdk(Option<PageBox<Plan<'static>>>),
}

/// A recorder that the process has.
struct Present {
    location: Location,
    header: Header,
    running: Option<Status>,
}

impl LoadPlan {
    /// `accepts_no_gpu` says whether the process is wanted even with no GPU open, given whether it is recording.
    pub fn of(
        target: &Inspection,
        need: Need,
        accepts_no_gpu: &dyn Fn(bool) -> bool,
        frontend: &dyn Frontend,
    ) -> Result<Self> {
        let (present, unusable) = present_recorders(target)?;
        let is_recording = present.iter().any(|recorder| recorder.running.is_some());
        let is_forced = matches!(need, Need::Window { is_forced: true, .. });
        let hook = hip::check_hooks(target.process.memory(), &target.libraries, is_forced);
        let release = hook.as_ref().ok().copied();
        let has_hip = hook.as_ref().err().is_none_or(|error| error.cause() != Cause::NoHip);
        target
            .check_gpu_open()
            .or_else(|error| if has_hip && accepts_no_gpu(is_recording) { Ok(()) } else { Err(error) })?;
        let Need::Window { domains, .. } = need else {
            let oldest =
                present.iter().filter(|recorder| recorder.since().is_some()).min_by_key(|recorder| recorder.since());
            return match (oldest, unusable) {
                (Some(recorder), _) => Ok(recorder.plan(target, release, Steps::None(recorder.location))),
                (None, Some(error)) => Err(error),
                (None, None) if present.is_empty() => bail!(NotRecording, "it has no recorder"),
                (None, None) => Err(present
                    .into_iter()
                    .find_map(|recorder| {
                        let handle = RecorderHandle::open(target.process.identity(), recorder.location).ok()?;
                        why_not_running(&handle, &recorder.header)
                    })
                    .unwrap_or_else(|| error!(NotRecording, "its recorder is not running"))),
            };
        };

        let needs_sdk = needs_sdk(domains, &|stem| target.libraries.modules().any(|module| module.is_named(stem)));
        let suitable = present.iter().filter(|recorder| recorder.suits(needs_sdk, hook.is_ok()));
        let chosen = suitable.max_by_key(|recorder| (recorder.running.is_some(), recorder.location.is_sdk_tool));
        if is_recording && chosen.is_none_or(|chosen| chosen.running.is_none()) && domains & Domain::USUAL != 0 {
            let error =
                error!(AlreadyRecording, "it is being recorded without rocprofiler-sdk, which these traces need");
            return Err(
                error.with_remedy("Ask for those traces alone, or first end that recording with `rocinject detach`")
            );
        }
        if let Some(recorder) = chosen {
            return Ok(recorder.plan(target, release, recorder.steps(target)?));
        }
        let plan = |method, source, steps| Self {
            identity: target.process.identity(),
            method,
            source,
            release,
            since: None,
            steps,
        };
        match hook {
            Ok(_) if !needs_sdk => {
                let wake = Wake::loading(target, HOOK_RECORDER.contents(), is_forced)?;
                Ok(plan(LoadMethod::Late, Source::Hip, Steps::Wake(wake.into())))
            }
            _ if unusable.is_some() => Err(unusable.expect("it has just been looked at")),
            Err(error) if error.cause().is_transient() || !(needs_sdk || target.has_opted_in()) => Err(error),
            _ => {
                let load = Plan::load(target, SDK_RECORDER.contents(), is_forced, frontend);
                // If the SDK was only to stand in for the hook, the hook's refusal is the one that helps.
                let (method, load) = match (load, &hook) {
                    (Err(error), Err(_)) if !needs_sdk && error.cause() == Cause::SdkInUse => {
                        return Err(hook.expect_err("it has just been looked at"));
                    }
                    (load, _) => load?,
                };
                let times_kernels = hook.is_err() && method == LoadMethod::Attach;
                if times_kernels && !is_forced {
                    target.check_sdk_may_trace_kernels()?;
                }
                Ok(plan(
                    method,
                    if times_kernels { Source::Sdk } else { Source::Hip },
                    Steps::LoadThroughSdk(Some(load)),
                ))
            }
        }
    }

    /// What the process must have room for beside the ring. `None` if it has a ring already.
    pub fn overhead(&self) -> Option<Overhead> {
        let is_sdk_load = matches!(self.steps, Steps::LoadThroughSdk(_));
        self.since.is_none().then_some(if is_sdk_load { Overhead::SDK } else { Overhead::HOOK })
    }
}

impl Present {
    fn since(&self) -> Option<Time> {
        self.running.map(|status| Time(status.started.wrapping_add(self.header.epoch)))
    }

    fn suits(&self, needs_sdk: bool, has_hook: bool) -> bool {
        match self.location.version {
            // HIP's hook times kernels better than the events of a late load do.
            Version::V1 if self.header.method == LoadMethod::Late && has_hook && !needs_sdk => self.running.is_some(),
            // It starts with the GPU runtime, and cannot be woken before.
            Version::V1 => self.header.is_own,
            Version::V2 if needs_sdk => self.header.sdk_domains != 0,
            Version::V2 => has_hook || self.header.sdk_domains != 0,
        }
    }

    fn steps(&self, target: &Inspection) -> Result<Steps> {
        if target.process.stat.state == b'T' {
            bail!(Stopped, "it is stopped");
        }
        if freezer::is_frozen(&target.process) {
            bail!(Frozen, "it is frozen by its cgroup");
        }
        // A debugger that has stopped one thread has usually stopped the recorder's too.
        if self.header.is_awake && target.process.stat.state != b't' {
            return Ok(Steps::None(self.location));
        }
        Wake::check_callable(target)?;
        Ok(Steps::Wake(Wake::of(target, self.location).into()))
    }

    fn plan(&self, target: &Inspection, release: Option<Release>, steps: Steps) -> LoadPlan {
        let source = match self.location.version {
            Version::V2 if self.running.is_none() => release.map_or(Source::Sdk, |_| Source::Hip),
            version => timed_by(version, &self.header),
        };
        LoadPlan {
            identity: target.process.identity(),
            method: self.header.method,
            source,
            release,
            since: self.since(),
            steps,
        }
    }
}

/// Also returns why a recorder cannot work with the SDK that loaded it, which leaves HIP's hook free for another.
fn present_recorders(target: &Inspection) -> Result<(Vec<Present>, Option<Error>)> {
    let (mut present, mut unusable) = (Vec::new(), None);
    for location in Location::all(target.process.memory(), &target.libraries) {
        let handle = RecorderHandle::open(target.process.identity(), location)?;
        match handle.header() {
            Ok(header) => {
                let running = running_window(&handle)?.map(|(_, status)| status);
                present.push(Present { location, header, running });
            }
            Err(error) if matches!(error.cause(), Cause::SdkUnsupported | Cause::Limit) => unusable = Some(error),
            Err(error) => return Err(error),
        }
    }
    Ok((present, unusable))
}

/// What times the kernels of the present recording.
pub fn timed_by(version: Version, header: &Header) -> Source {
    match version {
        Version::V1 if header.method == LoadMethod::Late => Source::HipEvents,
        _ if header.from_sdk & Domain::Kernel.bit() != 0 => Source::Sdk,
        _ => Source::Hip,
    }
}
