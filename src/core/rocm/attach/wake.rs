//! Loading the recorder that uses HIP's hook, and starting any recorder's thread. Neither needs the agent or ROCm's
//! help, and no thread is left behind: the calls are `write`, `dlopen` and the recorder's own `wake`.

use rustix::io::Errno;

use super::caller::Caller;
use super::route;
use super::sandbox::{Permission, Sandbox};
use super::storage::{Progress, Storage};
use crate::error::{Error, Reason, Result};
use crate::frontend::{Backoff, GRACE};
use crate::inject::{Argument, Held, Site, Task, Tracer, choose};
use crate::memory::Address;
use crate::process::room::file_size_limit;
use crate::process::root::Root;
use crate::process::{Identity, Process, freezer};
use crate::ring::Location;
use crate::rocm::target::attachment::{Purpose, State};
use crate::rocm::target::{Helper, Inspection};
use crate::rocm::tool::delivery::check_proc;
use crate::symbols::LinkMap;
use crate::sys::clock::Time;
use crate::sys::file;
use crate::{bail, error};

/// What its memfd is called, as `maps` shows it.
const LABEL: &str = "rocinject-recorder";
const RTLD_NOW: u64 = 2;

/// The calls that make a process's recorder ready for a request. It holds no descriptor.
#[derive(Clone)]
pub struct Wake {
    identity: Identity,
    site: Site,
    sandbox: Sandbox,
    recorder: Recorder,
}

#[derive(Clone)]
enum Recorder {
    Loaded(Location),
    Absent(Library),
}

#[derive(Clone)]
struct Library {
    contents: &'static [u8],
    dlopen: Address,
    close: Address,
}

/// What a [`Wake`] has learnt.
pub struct Woken {
    pub location: Location,
    /// Whether `memfd_create` is known not to kill the process.
    pub allows_memfd: bool,
}

impl Wake {
    /// For a recorder that is there. This checks nothing, since its thread may well be running.
    pub fn of(target: &Inspection, location: Location) -> Self {
        Self::new(target, Recorder::Loaded(location), false)
    }

    /// Checks that the target can load `contents`, the recorder's library.
    pub fn loading(target: &Inspection, contents: &'static [u8], is_forced: bool) -> Result<Self> {
        Self::check_callable(target)?;
        let (memory, libraries) = (target.process.memory(), &target.libraries);
        let root = Root::of(&target.process, &target.status)?;
        check_proc(target, &root)?;
        // The kernel would send SIGXFSZ, even for a memfd.
        let file_limit = file_size_limit(&target.process);
        if let Some(limit) = file_limit.filter(|&limit| limit < contents.len() as u64) {
            let error =
                error!(NoRoom, "it may write files of only {limit} bytes, and the recorder's library is larger");
            return Err(error.with_remedy("Raise its limit (prlimit --pid PID --fsize=unlimited:)"));
        }
        let libc = libraries.libc().and_then(|libc| libc.image(memory));
        let close = libc.and_then(|libc| libc.function("close"));
        let (Some([dlopen, _]), Some(close)) = (route::loader(memory, libraries), close) else {
            bail!(LoadFailed, "it has no dlopen");
        };
        let wake = Self::new(target, Recorder::Absent(Library { contents, dlopen, close }), is_forced);
        Storage::check(&target.process, &wake.sandbox)?;
        Ok(wake)
    }

    fn new(target: &Inspection, recorder: Recorder, is_forced: bool) -> Self {
        let mut sandbox = Sandbox::for_library(&target.process, &target.status, is_forced);
        sandbox.try_memfd_ourselves(&target.process, &target.status);
        Self { identity: target.process.identity(), site: target.site, sandbox, recorder }
    }

    /// Checks that a call could be made in the target now.
    pub fn check_callable(target: &Inspection) -> Result<()> {
        let process = &*target.process;
        target.state.permits(Purpose::StartRecorder)?;
        Held::check(&target.status)?;
        if freezer::is_frozen(process) {
            bail!(Frozen, "it is frozen by its cgroup");
        }
        match Helper::find(process, target.state.helper) {
            Some((_, status)) => Held::check(&status),
            None => choose::check_not_stuck(process, &target.site),
        }
    }

    /// Makes the calls. `timeout` bounds each.
    pub fn run(&mut self, tracer: &Tracer, timeout: Time) -> Result<Woken> {
        let process = Process::reopen(self.identity)?;
        if !self.site.is_current(&process) {
            bail!(TargetExeced, "the process has run another program (exec) since the checks");
        }
        if let Recorder::Absent(_) = self.recorder {
            let backoff = Backoff::new(tracer.frontend, GRACE);
            while libraries(&process).is_ok_and(|now| now.is_locked(process.memory())) && backoff.wait() {}
        }
        let mut caller = Caller::new(&process, self.site, self.sandbox, tracer, timeout);
        let woken = self.call(&mut caller);
        caller.finish().and(woken)
    }

    fn call(&mut self, caller: &mut Caller) -> Result<Woken> {
        let sandbox = caller.sandbox()?;
        let allows_memfd = sandbox.memfd != Permission::Unsafe;
        let location = match &self.recorder {
            Recorder::Loaded(location) => *location,
            Recorder::Absent(library) => library.load(caller, &self.site, &sandbox)?,
        };
        self.recorder = Recorder::Loaded(location);
        let wake =
            location.wake.ok_or_else(|| error!(RecorderDamaged, "its recorder lacks the function that starts it"))?;
        match caller.call(Purpose::StartRecorder, &Task::new(wake, []))? {
            0 => Ok(Woken { location, allows_memfd }),
            errno => {
                let reason = Reason(Errno::from_raw_os_error(errno.clamp(1, 4095)));
                Err(error!(NoRoom, "it cannot start a thread for the recorder: {reason}"))
            }
        }
    }
}

impl Library {
    /// Tries each kind of file until the process can load one.
    fn load(&self, caller: &mut Caller, site: &Site, sandbox: &Sandbox) -> Result<Location> {
        let (mut storage, mut abandoned) =
            (Storage::default(), abandoned_copy(caller.process, site, self.contents.len()));
        let mut has_stored = false;
        loop {
            // Another rocinject may have loaded it since our checks.
            if let Some(location) = loaded(caller.process, true)? {
                return Ok(location);
            }
            let stored = match abandoned.take() {
                None => self.store(caller, site, &mut storage, sandbox)?,
                abandoned => abandoned,
            };
            let Some(descriptor) = stored else { break };
            // The loader takes a library of the same path for this one. The agent's path has one slash fewer, in case
            // the job closes our descriptor and the agent gets its number.
            let path = file::name(format_args!("/proc/{}/fd//{descriptor}", site.owner));
            let arguments = [Argument::Bytes(path.as_bytes()), Argument::Word(RTLD_NOW)];
            caller.call(Purpose::StartRecorder, &Task::new(self.dlopen, arguments))?;
            // Only the loader's list tells the outcome: the result is half a pointer.
            if let Some(location) = loaded(caller.process, false)? {
                return Ok(location);
            }
            caller.call(Purpose::StartRecorder, &Task::new(self.close, [Argument::Word(descriptor as u64)]))?;
            has_stored = true;
            storage.reject();
        }
        Err(match (Storage::refusal(sandbox), storage.errno) {
            _ if has_stored => error!(LoadFailed, "its dlopen failed on each file that held the recorder"),
            (Some(refusal), _) => refusal,
            (None, errno) => {
                error!(LoadFailed, "it can make no file for the recorder: {}", Reason(errno.unwrap_or(Errno::NOENT)))
            }
        })
    }

    /// Puts the library in a new file of the process, and returns the descriptor. `None` if no kind of file is left.
    fn store(&self, caller: &mut Caller, site: &Site, storage: &mut Storage, sandbox: &Sandbox) -> Result<Option<i32>> {
        while storage.choose(caller.process, sandbox)? {
            let purpose = if storage.is_last_call() { Purpose::SendRecorder } else { Purpose::StartRecorder };
            let result = caller.call(purpose, &storage.task(site, LABEL.as_bytes(), self.contents))?;
            match storage.advance(result) {
                Progress::Unfinished => {}
                Progress::Stored(descriptor) => return Ok(Some(descriptor)),
                Progress::Failed(errno @ (Errno::MFILE | Errno::NFILE)) => return Err(no_descriptors(errno)),
                Progress::Failed(errno) => bail!(LoadFailed, "it cannot store the recorder: {}", Reason(errno)),
            }
        }
        Ok(None)
    }
}

fn libraries(process: &Process) -> Result<LinkMap> {
    let auxv = process.auxv().ok_or_else(|| error!(MalformedTarget, "its auxiliary vector cannot be read"))?;
    process.memory().refresh();
    LinkMap::read(process.memory(), auxv.executable)
}

/// The recorder for HIP's hook, as the process is now. With `before_dlopen`, fails if none is there and another
/// thread is in the loader.
fn loaded(process: &Process, before_dlopen: bool) -> Result<Option<Location>> {
    let libraries = libraries(process)?;
    let found = Location::all(process.memory(), &libraries).find(|location| !location.is_sdk_tool);
    if found.is_none() && before_dlopen && libraries.is_locked(process.memory()) {
        bail!(RuntimeStarting, "it is in the middle of loading a library");
    }
    Ok(found)
}

/// The descriptor of a library whose sender died before it could have it loaded.
fn abandoned_copy(process: &Process, site: &Site, size: usize) -> Option<i32> {
    let descriptor = State::read(process, site).ok()?.result_of(Purpose::SendRecorder)?;
    let link = file::name(format_args!("fd/{descriptor}\0"));
    let name = process.link(core::ffi::CStr::from_bytes_with_nul(link.as_bytes()).ok()?).ok()?;
    let metadata = file::Metadata::at(process.dir(), link.trim_end_matches('\0').as_bytes()).ok()?;
    (name.strip_prefix(b"/memfd:")?.starts_with(LABEL.as_bytes()) && metadata.size == size as u64).then_some(descriptor)
}

fn no_descriptors(errno: Errno) -> Error {
    let error = error!(NoDescriptors, "it has no free descriptor for the recorder's library: {}", Reason(errno));
    error.with_remedy("Raise its limit (prlimit --pid PID --nofile=N:)")
}
