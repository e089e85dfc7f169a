//! The SDK's contexts. They can be made only while it starts, so there is one for each domain, and
//! every recording chooses its own.
//!
//! The SDK looks at each running context in each call of the job, which costs more than recording the
//! call does. So the usual domains also have one context between them.

use rocinject_abi::ring::{Domain, LoadMethod};

use crate::sdk::{self, Context, Sdk, Service};
use crate::{callbacks, hip, timers};

pub struct Contexts {
    /// In a late load, the one that has heard of the runtime's start and has no more to do.
    spent: Option<Context>,
    /// With the domains that it has.
    usual: Option<(Context, u64)>,
    single: [Option<Context>; Domain::ALL.len()],
}

impl Contexts {
    pub fn new(sdk: &Sdk, way: LoadMethod) -> Option<Self> {
        let runtimes = Service::all(sdk::RUNTIMES, callbacks::runtime, 0);
        let names = Service {
            operations: &[sdk::KERNEL_SYMBOL],
            ..Service::all(sdk::CODE_OBJECTS, callbacks::kernel_symbol, 0)
        };
        let listening = [runtimes].into_iter().chain((way != LoadMethod::Late).then_some(names));
        let is_by_events = |domain| domain == Domain::Kernel && way == LoadMethod::Late;
        let single = core::array::from_fn(|number| match Domain::of(number as u64)? {
            domain if is_by_events(domain) => {
                let (operations, count) = hip::launch_operations(sdk);
                let operations = operations.get(..count).filter(|operations| !operations.is_empty())?;
                sdk.context([Service { operations, ..Service::all(sdk::kind(Domain::Hip), timers::launch, 0) }])
            }
            domain => sdk.context([service(domain)]),
        });
        let shared = || Domain::among(Domain::USUAL).filter(|&domain| !is_by_events(domain));
        let usual = sdk.context(shared().map(service));
        let usual = usual.map(|context| (context, shared().fold(0, |set, domain| set | domain.bit())));
        // One that hears of kernels never stops: the SDK tells of each once, and aborts at its unloading
        // if other such contexts are running by then.
        let listener = sdk.context(listening).filter(|&listener| sdk.start(listener))?;
        Some(Self { spent: (way == LoadMethod::Late).then_some(listener), usual, single })
    }

    /// Returns the domains that are then running.
    pub fn start(&self, sdk: &Sdk, wanted: u64) -> u64 {
        self.spent.inspect(|&context| sdk.stop(context));
        let usual = self.usual.filter(|&(context, domains)| wanted & domains == domains && sdk.start(context));
        let shared = usual.map_or(0, |(_, domains)| domains);
        // Calls come first, so that the call that launches a kernel is there around the launch.
        let started = |&domain: &Domain| self.single[domain as usize].is_some_and(|context| sdk.start(context));
        Domain::among(wanted & !shared).rev().filter(started).fold(shared, |set, domain| set | domain.bit())
    }

    pub fn stop(&self, sdk: &Sdk) {
        let all = self.usual.iter().map(|(context, _)| context).chain(self.single.iter().flatten());
        all.for_each(|&context| sdk.stop(context));
    }
}

fn service(domain: Domain) -> Service<'static> {
    let callback = match domain {
        Domain::Kernel => callbacks::dispatch,
        Domain::Copy => callbacks::copy,
        Domain::Marker => callbacks::marker,
        _ => callbacks::call,
    };
    Service::all(sdk::kind(domain), callback, domain as usize)
}
