//! The variables that put our libraries into a program from its start.
//!
//! They go in `LD_PRELOAD`, since the loader passes over a file that it cannot open. ROCm would abort the program
//! for such a file in `ROCP_TOOL_LIBRARIES`.

use rocinject_abi::ring::v2::{AUTOSTART_VARIABLE, Autostart};
use rocinject_core::buffer::text::{contains, pieces, split_last};
use rocinject_core::error::Result;
use rocinject_core::process::Process;
use rocinject_core::process::environment::Environment;
use rustix::process::getpid;

use super::library::{HOOK_RECORDER, Library, PRELOAD, SDK_RECORDER};
use super::ring_size::{Headroom, Overhead, RingSize};
use crate::options::record::needs_sdk;

/// Each process of the program that uses HIP gets a ring, and we cannot count them beforehand.
const LIKELY_PROCESSES: usize = 8;
const ASAN_OPTIONS: &str = "ASAN_OPTIONS";
const ASAN_ORDER_CHECK: &[u8] = b"verify_asan_link_order";
const INTERPOSITION: &str = "ROCPROFILER_QUEUE_INTERPOSITION";

/// What a program is to start with.
#[derive(Default)]
pub struct Preload {
    /// Whether the stock tool must be able to attach, though the program has a profiler of its own.
    pub stock_tool: bool,
    /// Whether rocprofiler-sdk starts with the program, with the recorder for a tool.
    pub sdk: bool,
    pub ring: Option<Autostart>,
}

impl Preload {
    /// The SDK, if any of `domains` needs it.
    pub fn for_domains(domains: u64) -> Self {
        Self { sdk: needs_sdk(domains, &|_| false), ..Self::default() }
    }

    /// Adds a ring that runs from the first HIP call, of the size that fits the limits which the program inherits.
    pub fn add_ring(&mut self, wanted: Autostart) -> Result<RingSize> {
        let overhead = if self.sdk { Overhead::SDK } else { Overhead::HOOK };
        let ourselves = Process::open(getpid())?;
        let headroom = if wanted.is_kept { Headroom::of(&ourselves) } else { Headroom::beside_reader(&ourselves)? };
        let shared: Vec<_> = (0..LIKELY_PROCESSES).flat_map(|_| headroom.shared_limits()).collect();
        let mut size = headroom.fit(wanted.ring_order, overhead, &shared)?;
        size.shrink_to(headroom.at_start(wanted));
        self.ring = Some(Autostart { ring_order: size.order, ..wanted });
        Ok(size)
    }

    pub fn libraries(&self) -> Vec<&'static Library> {
        let all = [
            (&PRELOAD, self.stock_tool || self.sdk),
            (&SDK_RECORDER, self.sdk),
            (&HOOK_RECORDER, self.ring.is_some() && !self.sdk),
        ];
        all.into_iter().filter_map(|(library, is_needed)| is_needed.then_some(library)).collect()
    }

    /// `paths` are those of [`Self::libraries`], and `ours` the environment to add to.
    pub fn variables(&self, paths: &[Vec<u8>], ours: &Environment) -> Vec<(&'static str, Vec<u8>)> {
        if paths.is_empty() {
            return Vec::new();
        }
        // An outer `launch` gives way to this one. The user's libraries keep their place at the front.
        let is_users = |path: &&[u8]| !split_last(path, b'/').1.starts_with(b"librocinject-");
        let users = pieces(ours.get("LD_PRELOAD").unwrap_or_default(), b": ").filter(is_users);
        let preloads: Vec<_> = users.chain(paths.iter().map(Vec::as_slice)).collect();
        let mut variables = vec![("LD_PRELOAD", preloads.join(&b':'))];

        // AddressSanitizer aborts a program in which any library comes before its own.
        let asan = ours.get(ASAN_OPTIONS).unwrap_or_default();
        if !contains(asan, ASAN_ORDER_CHECK) {
            variables.push((
                ASAN_OPTIONS,
                [asan, if asan.is_empty() { b"" } else { b":" }, ASAN_ORDER_CHECK, b"=0"].concat(),
            ));
        }
        if self.stock_tool {
            // The preloaded library starts ROCm's helper library, which must not happen twice.
            variables.push(("ROCP_TOOL_ATTACH", b"0".into()));
        }
        if self.sdk {
            variables.push(("ROCINJECT_START_SDK", b"1".into()));
        }
        // With the SDK's default, a trace that starts late races with the job's launches.
        if self.sdk && ours.get(INTERPOSITION).is_none() {
            variables.push((INTERPOSITION, b"0".into()));
        }
        let name = AUTOSTART_VARIABLE.to_str().expect("it is ASCII");
        variables.extend(self.ring.map(|ring| (name, ring.to_string().into())));
        variables
    }

    /// Writes the libraries, and returns the whole environment of the program.
    pub fn environment(&self, directory: Option<&[u8]>, ours: &Environment) -> Result<Environment> {
        let install = |library: &Library| match directory {
            Some(directory) => library.install_in(directory).map(|installed| installed.by_content),
            None => library.install(ours),
        };
        let paths = self.libraries().into_iter().map(install).collect::<Result<Vec<_>>>()?;
        let mut environment = ours.try_clone()?;
        for (name, value) in self.variables(&paths, ours) {
            environment.set(name, &value)?;
        }
        Ok(environment)
    }
}
