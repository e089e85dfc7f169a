//! The SDK's contexts. They can be made only while it starts, so there is one for each domain, and every recording
//! chooses its own.

use rocinject_abi::ring::Domain;

use super::api::{self, Context, Sdk, Service};
use super::callbacks;

pub struct Contexts {
    by_domain: [Option<Context>; Domain::ALL.len()],
}

impl Contexts {
    pub fn new(sdk: &Sdk, domains: u64) -> Option<Self> {
        let by_domain = core::array::from_fn(|number| {
            sdk.context([service(Domain::of(number as u64).filter(|domain| domains & domain.bit() != 0)?)])
        });
        let runtimes = Service::all(api::RUNTIMES, callbacks::runtime, 0);
        let kernels = Service {
            operations: &[api::KERNEL_SYMBOL],
            ..Service::all(api::CODE_OBJECTS, callbacks::kernel_symbol, 0)
        };
        // This one never stops: the SDK tells of each kernel once, and aborts at its unloading if other such contexts
        // are running by then.
        let listening = [runtimes].into_iter().chain((domains & Domain::Kernel.bit() != 0).then_some(kernels));
        sdk.context(listening).filter(|&listener| sdk.start(listener))?;
        Some(Self { by_domain })
    }

    pub fn offered(&self) -> u64 {
        bits(Domain::ALL.iter().copied().filter(|&domain| self.by_domain[domain as usize].is_some()))
    }

    /// Returns the domains that are then running.
    pub fn start(&self, sdk: &Sdk, wanted: u64) -> u64 {
        // Calls come first, so that the call that launches a kernel is there around the launch.
        let starts = |&domain: &Domain| self.by_domain[domain as usize].is_some_and(|context| sdk.start(context));
        bits(Domain::among(wanted).rev().filter(starts))
    }

    pub fn stop(&self, sdk: &Sdk) {
        self.by_domain.iter().flatten().for_each(|&context| sdk.stop(context));
    }
}

fn bits(domains: impl Iterator<Item = Domain>) -> u64 {
    domains.fold(0, |set, domain| set | domain.bit())
}

fn service(domain: Domain) -> Service<'static> {
    let callback = match domain {
        Domain::Kernel => callbacks::dispatch,
        Domain::Copy => callbacks::copy,
        Domain::Marker => callbacks::marker,
        _ => callbacks::call,
    };
    Service::all(api::kind(domain), callback, domain as usize)
}
