//! By which method the recorder can come into a process that does not have it.

use rocinject_abi::ring::LoadMethod;

use super::Inspection;
use super::attachment::Purpose;
use super::readiness::{self, Helper};
use crate::bail;
use crate::error::Result;
use crate::rocm::{HELPER_LIBRARY, SDK_LIBRARY};

impl Inspection {
    /// Checks that the recorder could be loaded now, and returns the method and the thread for that.
    pub fn load_method(&self) -> Result<(LoadMethod, Helper)> {
        let (process, libraries) = (&*self.process, &self.libraries);
        let has = |stem| libraries.modules().any(|module| module.is_named(stem));
        self.state.permits_beside(self.foreign, Purpose::Load)?;
        if has(SDK_LIBRARY) && (self.state.attaches > 0 || self.foreign.has_been_here()) {
            bail!(SdkInUse, "it has been attached with another tool, which ROCm keeps for the life of the process");
        }
        let method = if has(HELPER_LIBRARY) { LoadMethod::Attach } else { LoadMethod::Late };
        if method == LoadMethod::Late {
            if self.register.propagate.is_none() {
                bail!(RocmTooOld, "its ROCm is older than 7.0, and cannot take a tool once it runs");
            }
            if !self.register.has_runtime(process.memory(), libraries) {
                bail!(RuntimeNotStarted, "it has not started the GPU runtime yet");
            }
            readiness::check_own(process, &self.site, &|parent| self.register.has_runtime(parent.memory(), libraries))?;
        }
        if has(SDK_LIBRARY) {
            bail!(SdkInUse, "it has loaded rocprofiler-sdk itself, as PyTorch does, and that takes no tool later");
        }
        let helper = self.thread_for(Purpose::Load, &|| match method {
            LoadMethod::Late => readiness::to_be_started(process, libraries),
            _ => readiness::without_helper(process, libraries, &self.site),
        })?;
        Ok((method, helper))
    }
}
