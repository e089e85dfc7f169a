//! By which method rocprofiler-sdk can load the recorder into a process.

use rocinject_abi::ring::LoadMethod;

use super::Inspection;
use super::attachment::Purpose;
use super::readiness::{self, Helper};
use crate::bail;
use crate::buffer::text::contains;
use crate::error::Result;
use crate::process::maps::Mapping;
use crate::rocm::{HELPER_LIBRARY, HSA_LIBRARY, SDK_LIBRARY};
use crate::symbols::is_library;

impl Inspection {
    /// Whether it was started so that a tool can attach.
    pub fn has_opted_in(&self) -> bool {
        self.libraries.modules().any(|module| module.is_named(HELPER_LIBRARY))
    }

    /// Fails on ROCm 7.2, whose runtime overruns a buffer when the SDK traces kernels that come fast.
    pub fn check_sdk_may_trace_kernels(&self) -> Result<()> {
        let memory = self.process.memory();
        let helper = self.libraries.modules().find(|module| module.is_named(HELPER_LIBRARY));
        // Only in 7.1 and 7.2 does the helper library lack its thread. The runtime's file name may tell them apart.
        let is_later = helper
            .and_then(|helper| helper.image(memory))
            .is_some_and(|image| readiness::starts_thread(memory, &image));
        let mut is_7_1 =
            |mapping: &Mapping| is_library(mapping.path, HSA_LIBRARY) && contains(mapping.path, b".so.1.18.701");
        if !is_later && self.process.any_mapping(&mut is_7_1) != Ok(true) {
            bail!(SdkUnsafe, "only rocprofiler-sdk can time its kernels, and on ROCm 7.2 that can crash it");
        }
        Ok(())
    }

    /// Checks that the recorder could be loaded now, and returns the method and the thread for that.
    pub fn load_method(&self) -> Result<(LoadMethod, Helper)> {
        let (process, libraries) = (&*self.process, &self.libraries);
        let has = |stem| libraries.modules().any(|module| module.is_named(stem));
        self.check_register()?;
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
