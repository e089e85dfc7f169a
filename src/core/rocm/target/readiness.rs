//! Whether a ROCm process is ready for a call: it has a helper thread to run one on, or can be given one.

use elf::abi::PF_W;
use rustix::process::Pid;

use super::detect::holds_gpu;
use crate::buffer::pages::PageBox;
use crate::buffer::text::{Escaped, contains};
use crate::error::{Error, Result};
use crate::inject::Site;
use crate::memory::{Address, Source};
use crate::process::Process;
use crate::process::status::Status;
use crate::rocm::settings::{SDK_PATH, TOOL_LIBRARIES, WAS_ATTACHED, is_true};
use crate::rocm::{HELPER_LIBRARY, HELPER_THREAD, SDK_LIBRARY};
use crate::symbols::{Image, LinkMap};
use crate::{bail, error};

/// The real helper library has about 1 MiB of code and constants.
const MAX_SEARCH: u64 = 64 << 20;
const FORCE_LOAD: &str = "ROCPROFILER_REGISTER_FORCE_LOAD";

#[derive(Clone, Copy)]
pub enum Helper {
    Running { tid: Pid, inner_id: u32 },
    Missing { pthread_create: Address },
}

impl Helper {
    /// The oldest thread of that name, since threads that a tool starts inherit it. `known` is
    /// its inner id from the call page, which saves reading every thread's name.
    pub fn find(process: &Process, known: u32) -> Option<(Self, PageBox<Status>)> {
        let named = |tid| process.thread_is_named(tid, HELPER_THREAD).then(|| process.thread_status(tid))?;
        let with_status = |tid, status: PageBox<Status>| (Self::Running { tid, inner_id: status.inner_id }, status);
        if let Some(tid) = i32::try_from(known).ok().and_then(Pid::from_raw)
            && let Some(status) = named(tid).filter(|status| status.inner_id == known)
        {
            return Some(with_status(tid, status));
        }
        let mut found = None;
        process.any_thread(&mut |tid| {
            found = named(tid).map(|status| with_status(tid, status));
            found.is_some()
        });
        found
    }
}

/// A process with no helper thread is either on ROCm 7.1 or 7.2, or cannot be attached.
pub fn without_helper(process: &Process, libraries: &LinkMap, site: &Site) -> Result<Helper> {
    let Some(library) = libraries.modules().find(|module| module.is_named(HELPER_LIBRARY)) else {
        return Err(without_library(process, libraries)?);
    };
    let starting =
        || error!(RuntimeStarting, "its ROCm runtime is still starting: there is no {} thread yet", HELPER_THREAD);
    let image = library.image(process.memory()).filter(|_| libraries.is_settled).ok_or_else(starting)?;
    check_own(process, site, &|parent| library.image(parent.memory()).is_some())?;
    if starts_thread(process.memory(), &image) {
        return Err(starting());
    }
    to_be_started(process, libraries)
}

pub fn to_be_started(process: &Process, libraries: &LinkMap) -> Result<Helper> {
    match libraries.function(process.memory(), "pthread_create") {
        Some((_, pthread_create)) => Ok(Helper::Missing { pthread_create }),
        None => bail!(NoSafeThread, "it has no {} thread, and no thread library to start one with", HELPER_THREAD),
    }
}

/// The SDK takes the runtimes' tables once. An attach hands them over again, on which it aborts.
pub fn check_sdk_unused(process: &Process, libraries: &LinkMap) -> Result<()> {
    if !libraries.modules().any(|module| module.is_named(SDK_LIBRARY)) {
        return Ok(());
    }
    // The SDK sets these as it starts. Had they been set from the beginning, there would be no helper library.
    let environment = process.environment(Some(libraries))?;
    let has_started =
        environment.get_filled(SDK_PATH).is_some() || environment.get_filled(FORCE_LOAD).is_some_and(is_true);
    if has_started && environment.get(WAS_ATTACHED).is_none() {
        bail!(SdkInUse, "it has started rocprofiler-sdk for a profiler of its own, and an attach would abort it");
    }
    Ok(())
}

/// Adds to an error from borrowing a thread why one had to be borrowed.
pub fn for_lack_of_helper(error: Error) -> Error {
    Error::new(error.cause(), format_args!("it has no helper thread yet, and {}", error.detail()))
        .with_remedy(error.remedy())
}

/// Fails if the runtime came with a fork, and was not started by this process.
pub fn check_own(process: &Process, site: &Site, has_runtime: &dyn Fn(&Process) -> bool) -> Result<()> {
    if inherited(process, site, has_runtime) {
        bail!(ForkOnly, "it is a fork-only child: it has its parent's ROCm libraries, but no GPU runtime of its own");
    }
    Ok(())
}

fn inherited(process: &Process, site: &Site, has_runtime: &dyn Fn(&Process) -> bool) -> bool {
    if !process.stat.is_fork_only {
        return false;
    }
    // A child that has started one may have a parent without the library. An orphan cannot tell.
    let parent = process.stat.parent.and_then(|parent| Process::open(parent).ok());
    let parent = parent.filter(|parent| site.is_current(parent));
    parent.is_none_or(|parent| has_runtime(&parent)) && !holds_gpu(process)
}

/// Whether this helper library starts a helper thread, which those of ROCm 7.1 and 7.2 do not.
pub fn starts_thread(memory: &dyn Source, helper: &Image) -> bool {
    mentions(memory, helper, HELPER_THREAD.as_bytes())
}

fn mentions(memory: &dyn Source, image: &Image, word: &[u8]) -> bool {
    let mut block = [0; 8192];
    let stride = block.len() - word.len();
    // Constants follow code, so from the end they are found sooner.
    image.segments().iter().rev().filter(|segment| segment.flags & PF_W == 0).any(|segment| {
        (0..segment.size.min(MAX_SEARCH)).step_by(stride).any(|offset| {
            let len = (segment.size - offset).min(block.len() as u64);
            let block = &mut block[..len as usize];
            memory.read(image.loaded(segment.start) + offset, block).is_ok() && contains(block, word)
        })
    })
}

/// Why the register library has not loaded the helper library.
fn without_library(process: &Process, libraries: &LinkMap) -> Result<Error> {
    let environment = process.environment(Some(libraries))?;
    let flag = |name| environment.get_filled(name).map(is_true);
    if flag("ROCP_TOOL_ATTACH") != Some(true) {
        return Ok(error!(AttachNotEnabled, "it was started without ROCP_TOOL_ATTACH=1"));
    }
    let exporter = libraries.function(process.memory(), "rocprofiler_configure");
    let suppressors = [
        ("ROCPROFILER_REGISTER_ENABLED", flag("ROCPROFILER_REGISTER_ENABLED") == Some(false)),
        (FORCE_LOAD, flag(FORCE_LOAD) == Some(true)),
        (TOOL_LIBRARIES, flag(TOOL_LIBRARIES).is_some()),
        // Once a tool has brought the SDK in, the SDK sets this one itself.
        (SDK_PATH, exporter.is_none() && flag(SDK_PATH).is_some()),
    ];
    if let Some((name, _)) = suppressors.into_iter().find(|(_, applies)| *applies) {
        return Ok(error!(AttachSuppressed, "attach support is suppressed by {} in its environment", name));
    }
    Ok(match exporter {
        Some((module, _)) => {
            let name = Some(module.path()).filter(|path| !path.is_empty()).unwrap_or(b"the program itself");
            error!(
                AttachSuppressed,
                "attach support is suppressed by {}, which exports rocprofiler_configure",
                Escaped(name)
            )
        }
        None => error!(RuntimeNotStarted, "it has not started the GPU runtime yet"),
    })
}
