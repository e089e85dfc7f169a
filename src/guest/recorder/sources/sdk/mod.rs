//! Events from rocprofiler-sdk, for what only it gives: the calls of HSA and of the media libraries, and everything
//! in a process that has no HIP with a hook.

mod api;
mod callbacks;
mod contexts;
mod kernels;

use core::ffi::c_void;

use rocinject_abi::ring::Flaw;
use rocinject_abi::ring::v2::Field;
use rocinject_runtime::once::Once;

use self::api::{SDK, Sdk};
use self::contexts::Contexts;
use crate::header;

static CONTEXTS: Once<Contexts> = Once::new();

/// Finds the SDK that holds the address `inside`.
pub fn connect(version: u32, inside: *const c_void) -> Result<(), Flaw> {
    Sdk::find(version, inside).map(|sdk| SDK.set(sdk))
}

/// Makes contexts for `domains`, which the SDK allows only while it starts. It will call `on_runtime` when the GPU
/// runtime has started.
pub fn configure(domains: u64, on_runtime: fn()) -> Option<()> {
    let sdk = SDK.get()?;
    sdk.learn_gpus();
    callbacks::ON_RUNTIME.set(on_runtime);
    let contexts = Contexts::new(sdk, domains)?;
    let offered = contexts.offered();
    CONTEXTS.set(contexts);
    header::set(Field::SdkDomains, offered);
    Some(())
}

/// Returns those of `domains` that have started.
pub fn start(domains: u64) -> u64 {
    SDK.get().zip(CONTEXTS.get()).map_or(0, |(sdk, contexts)| contexts.start(sdk, domains))
}

pub fn stop() {
    SDK.get().zip(CONTEXTS.get()).inspect(|(sdk, contexts)| contexts.stop(sdk));
}
