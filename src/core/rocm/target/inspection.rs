//! Everything that is learnt about a process before it is touched.

use core::cell::OnceCell;

use rustix::process::getpid;

use super::attachment::{ForeignAttach, Purpose, State};
use super::readiness::{self, Helper};
use super::register::Register;
use super::{detect, hip};
use crate::buffer::pages::{Bytes, PageBox};
use crate::error::{Cause, Result};
use crate::inject::{Held, Site, choose};
use crate::process::environment::Environment;
use crate::process::root::Root;
use crate::process::status::Status;
use crate::process::{Process, access, freezer};
use crate::ring::Location;
use crate::rocm::{HELPER_LIBRARY, HSA_LIBRARY, SDK_LIBRARY};
use crate::symbols::LinkMap;
use crate::{bail, error};

pub struct Inspection {
    pub process: PageBox<Process>,
    pub status: PageBox<Status>,
    pub libraries: LinkMap,
    pub state: State,
    pub foreign: ForeignAttach,
    environment: OnceCell<Environment>,
    is_secure: bool,
    pub(in crate::rocm) site: Site,
    pub(in crate::rocm) register: Register,
}

impl Inspection {
    /// Finds ROCm and our call page in the process.
    pub fn of(process: PageBox<Process>) -> Result<Self> {
        let status = process.status()?;
        match status.process {
            Some(leader) if leader != process.pid => bail!(NotAProcess, "that is a thread of process {}", leader),
            _ if process.pid == getpid() => bail!(OwnProcess, "that is our own process"),
            _ if process.stat.is_kernel_thread => bail!(NotRocm, "it is not a ROCm process, but a kernel thread"),
            _ => access::check(&process)?,
        }
        if process.stat.stack.non_null().is_some_and(|stack| stack.0 <= u32::MAX.into()) {
            bail!(Not64Bit, "it is a 32-bit process");
        }
        let auxv = process.auxv().ok_or_else(|| error!(MalformedTarget, "its auxiliary vector cannot be read"))?;
        let libraries = LinkMap::read(process.memory(), auxv.executable)?;
        let register = Register::find(process.memory(), &libraries).or_else(|error| {
            hip::find(process.memory(), &libraries).map(|hip| Register::absent(hip.address())).ok_or(error)
        })?;
        let site = Site::find(&process, &status, &auxv, &libraries)?;
        let state = State::read(&process, &site)?;
        let (foreign, environment, is_secure) = (ForeignAttach::None, OnceCell::new(), auxv.is_secure);
        let target = Self { process, status, libraries, state, foreign, environment, is_secure, site, register };
        Ok(Self { foreign: target.find_foreign_attach(), ..target })
    }

    fn find_foreign_attach(&self) -> ForeignAttach {
        let has_sdk = || self.libraries.modules().any(|module| module.is_named(SDK_LIBRARY));
        let environment = (self.state.attached_since.is_none() && has_sdk()).then(|| self.environment().ok()).flatten();
        environment.map_or(ForeignAttach::None, |environment| {
            ForeignAttach::find(&self.process, &self.status, &self.state, environment)
        })
    }

    /// The job's own variables.
    pub fn environment(&self) -> Result<&Environment> {
        if let Some(known) = self.environment.get() {
            return Ok(known);
        }
        let read = self.process.environment(Some(&self.libraries))?;
        Ok(self.environment.get_or_init(|| read))
    }

    /// Checks that a call could be made now, and returns the thread for it.
    pub fn ready_for(&self, purpose: Purpose) -> Result<Helper> {
        if Location::all(self.process.memory(), &self.libraries).any(|recorder| recorder.is_sdk_tool) {
            match purpose {
                Purpose::Detach => bail!(NotAttached, "its recorder is not running"),
                _ => bail!(
                    RecorderLoaded,
                    "its SDK has rocinject's recorder for a tool, and ROCm takes no tool after its first"
                ),
            }
        }
        self.check_register()?;
        self.register.check_attach(&self.libraries)?;
        self.state.permits_beside(self.foreign, purpose)?;
        let without_helper = || readiness::without_helper(&self.process, &self.libraries, &self.site);
        // A late load that was cut short leaves a helper thread in a process that ROCm cannot attach to.
        if self.state.last.is_some() && !self.libraries.modules().any(|module| module.is_named(HELPER_LIBRARY)) {
            without_helper()?;
        }
        self.thread_for(purpose, &without_helper)
    }

    /// Fails if ROCm's SDK has no way into the process.
    pub(super) fn check_register(&self) -> Result<()> {
        const REMEDY: &str = "Use `rocinject record` with its default traces, which needs only HIP";
        if !self.register.is_absent() {
            return Ok(());
        }
        match Register::find(self.process.memory(), &self.libraries) {
            Err(error) if error.cause() == Cause::NotRocm => {
                Err(error!(AttachNotEnabled, "its HIP was built without rocprofiler-register").with_remedy(REMEDY))
            }
            Err(error) if error.cause() == Cause::RocmTooOld => Err(error.with_remedy(REMEDY)),
            found => found.map(drop),
        }
    }

    /// Fails unless the process has started a GPU runtime of its own.
    pub fn check_gpu_open(&self) -> Result<()> {
        let has_runtime = |process: &Process| {
            let memory = process.memory();
            // ROCr lists there the code that it has loaded onto GPUs.
            let gpu_code = || {
                let hsa = self.libraries.modules().find(|module| module.is_named(HSA_LIBRARY));
                memory.pointer(hsa?.image(memory)?.variable("_amdgpu_r_debug")? + 8).ok()?.non_null()
            };
            (!self.register.is_absent() && self.register.has_runtime(memory, &self.libraries)) || gpu_code().is_some()
        };
        if has_runtime(&self.process) {
            readiness::check_own(&self.process, &self.site, &has_runtime)
        } else if detect::holds_gpu(&self.process) {
            Ok(())
        } else {
            let error = error!(RuntimeNotStarted, "it has not started the GPU runtime yet");
            Err(error.with_remedy("Try again once it uses the GPU, or give its PID with -p to record it from now on"))
        }
    }

    /// `without_helper` judges a process that has no helper thread.
    pub(super) fn thread_for(&self, purpose: Purpose, without_helper: &dyn Fn() -> Result<Helper>) -> Result<Helper> {
        let helper = match Helper::find(&self.process, self.state.helper) {
            Some((helper, status)) => Held::check(&status).map(|()| helper)?,
            None => without_helper()?,
        };
        if self.is_secure && purpose != Purpose::Detach {
            bail!(SecureTarget, "it gained privileges at exec, so ROCm loads no tool in it");
        }
        if purpose == Purpose::Attach && self.state.attaches == 0 {
            readiness::check_sdk_unused(&self.process, &self.libraries)?;
        }
        // A debugger on the first thread alone could be holding a lock, too.
        Held::check(&self.status)?;
        if freezer::is_frozen(&self.process) {
            bail!(Frozen, "it is frozen by its cgroup");
        }
        if let Helper::Missing { .. } = helper {
            choose::idle_thread(&self.process, &self.site, &[], true).map_err(readiness::for_lack_of_helper)?;
        }
        Ok(helper)
    }

    /// The path of the library that shows which ROCm install the process uses.
    pub fn install_library(&self, root: &Root) -> Option<Bytes> {
        let helper = self.libraries.modules().find(|module| module.is_named(HELPER_LIBRARY));
        root.path_at(helper.map_or(self.register.address, |helper| helper.address()))
    }
}
