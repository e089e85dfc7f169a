//! Loading the recorder that uses HIP's hook, and starting any recorder's thread. Neither needs the agent or ROCm's
//! help, and no thread is left behind: the calls are `write`, `dlopen` and the recorder's own `wake`.

use linux_raw_sys::general::{__NR_memfd_create, MFD_CLOEXEC, O_CLOEXEC, O_RDWR, O_TMPFILE};
use rustix::io::Errno;

use super::caller::Caller;
use super::{route, temp_file};
use crate::buffer::text::{Escaped, decimal, look_up, words};
use crate::error::{Error, Reason, Result};
use crate::frontend::{Backoff, GRACE};
use crate::inject::{Argument, Held, Site, Task, Tracer, choose};
use crate::memory::Address;
use crate::process::root::Root;
use crate::process::{Identity, Process, freezer, own_status};
use crate::rocm::target::attachment::{Purpose, State};
use crate::rocm::target::recorder::Location;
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
    /// Whether a seccomp filter of the process, which we may not be able to read, is more than its container's.
    has_own_filter: bool,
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
    open: Address,
    close: Address,
    /// Where the process can make a file with no name, and run code from it.
    directories: heapless::Vec<&'static [u8], { temp_file::DIRECTORIES.len() }>,
    /// Whether to make a memfd even if a filter may kill the process for that.
    is_forced: bool,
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
        Self::new(target, Recorder::Loaded(location))
    }

    /// Checks that the target can load `contents`, the recorder's library.
    pub fn loading(target: &Inspection, contents: &'static [u8], is_forced: bool) -> Result<Self> {
        Self::check_callable(target)?;
        let (memory, libraries) = (target.process.memory(), &target.libraries);
        let root = Root::of(&target.process, &target.status)?;
        check_proc(target, &root)?;
        // The kernel would send SIGXFSZ, even for a memfd.
        let limits = target.process.file("limits").unwrap_or_default();
        let file_limit = look_up(&limits, b"Max file size").and_then(|limit| decimal(words(limit).next()?));
        if let Some(limit) = file_limit.filter(|&limit| limit < contents.len() as u64) {
            let error =
                error!(NoRoom, "it may write files of only {limit} bytes, and the recorder's library is larger");
            return Err(error.with_remedy("Raise its limit (prlimit --pid PID --fsize=unlimited:)"));
        }
        let libc = libraries.libc().and_then(|libc| libc.image(memory));
        let function = |name| libc.as_ref()?.function(name);
        let (Some([dlopen, _]), Some(open), Some(close)) =
            (route::loader(memory, libraries), function("open"), function("close"))
        else {
            bail!(LoadFailed, "it has no dlopen");
        };
        let directories = temp_file::directories(&root).collect();
        Ok(Self::new(target, Recorder::Absent(Library { contents, dlopen, open, close, directories, is_forced })))
    }

    fn new(target: &Inspection, recorder: Recorder) -> Self {
        let filters = target.status.filters;
        let has_own_filter = filters > 0 && own_status().is_none_or(|ours| filters > ours.filters);
        Self { identity: target.process.identity(), site: target.site, has_own_filter, recorder }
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
        let mut caller = Caller::new(&process, self.site, tracer, timeout);
        let woken = self.call(&mut caller);
        caller.finish().and(woken)
    }

    fn call(&mut self, caller: &mut Caller) -> Result<Woken> {
        let is_fatal = caller.ask(|held| held.would_die_of(__NR_memfd_create, MFD_CLOEXEC))?;
        let allows_memfd = !is_fatal.unwrap_or(self.has_own_filter);
        let location = match &self.recorder {
            Recorder::Loaded(location) => *location,
            Recorder::Absent(library) => {
                library.load(caller, &self.site, allows_memfd || (library.is_forced && is_fatal.is_none()))?
            }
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
    /// Tries a memfd, and then a file with no name in each directory.
    fn load(&self, caller: &mut Caller, site: &Site, may_use_memfd: bool) -> Result<Location> {
        let mut failure = if may_use_memfd {
            error!(LoadFailed, "it could not load the recorder:")
        } else {
            error!(LoadFailed, "its seccomp filter may kill it for making a memfd, and no directory took the recorder:")
        };
        let places = may_use_memfd.then_some(None).into_iter().chain(self.directories.iter().copied().map(Some));
        for directory in places {
            // Another rocinject may have loaded it since our checks.
            if let Some(location) = loaded(caller.process, true)? {
                return Ok(location);
            }
            let place = Escaped(directory.unwrap_or(b"a memfd"));
            let descriptor = match self.store(caller, site, directory)? {
                Ok(descriptor) => descriptor,
                Err(errno @ (Errno::MFILE | Errno::NFILE)) => return Err(no_descriptors(errno)),
                Err(errno) => {
                    failure.add(format_args!(" {place}: {};", Reason(errno)));
                    continue;
                }
            };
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
            failure.add(format_args!(" {place}: dlopen failed;"));
        }
        failure.add(format_args!(" nothing was left in it"));
        Err(failure)
    }

    /// Puts the library in a new file of the process, and returns the descriptor.
    fn store(&self, caller: &mut Caller, site: &Site, directory: Option<&[u8]>) -> Result<Result<i32, Errno>> {
        let task = match directory {
            None => match abandoned_copy(caller.process, site, self.contents.len()) {
                Some(descriptor) => return Ok(Ok(descriptor)),
                None => Task::store_file(site, LABEL.as_bytes(), self.contents),
            },
            Some(directory) => {
                let flags = Argument::Word((O_TMPFILE | O_RDWR | O_CLOEXEC).into());
                let open = Task::new(self.open, [Argument::Bytes(directory), flags, Argument::Word(0o700)]);
                match caller.call(Purpose::StartRecorder, &open)? {
                    descriptor @ 0.. => Task::fill_file(site, descriptor, self.contents),
                    // The errno is in the thread's memory, where the stub has already restored it.
                    _ => return Ok(Err(Errno::OPNOTSUPP)),
                }
            }
        };
        Ok(match caller.call(Purpose::SendRecorder, &task)? {
            error @ -4095..0 => Err(Errno::from_raw_os_error(-error)),
            descriptor => Ok(descriptor),
        })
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
