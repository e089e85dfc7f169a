//! Calling into ROCm so that the job keeps its environment and its signal handlers.

use alloc::vec::Vec;
use core::ffi::CStr;

use rocinject_abi::agent::{Obstacle, Path, StateWord, flag};
use rocinject_runtime::library::Library;

use crate::environment::{Additions, Entry, Variables};
use crate::images::Patches;
use crate::request::Request;
use crate::{signals, state};

/// What ROCm sets by itself.
const ROCM_SETS: [&[u8]; 3] =
    [b"ROCP_TOOL_LIBRARIES", b"ROCPROFILER_REGISTER_TOOL_ATTACHED", b"ROCPROFILER_REGISTER_LIBRARY"];

const DEFAULTS: [Entry; 2] = [
    // The SDK sets this one too.
    Entry::fixed(c"HSA_TOOLS_ROCPROFILER_V1_TOOLS=0"),
    // Otherwise queues that are made after the first attach yield no kernel records.
    Entry::fixed(c"ROCPROFILER_QUEUE_INTERPOSITION=0"),
];

/// A program that starts in mid-call, in a way that `detour` does not hold back, sees our variables.
/// With this it ignores them. Our own process goes by the agent's symbol instead.
const INERT: Entry = Entry::fixed(c"ROCPROFILER_REGISTER_FORCE_LOAD=0");

pub struct Loader {
    variables: Variables,
    /// Whether the register library can see the agent's `rocprofiler_configure`.
    is_global: bool,
    has_loaded: bool,
}

impl Loader {
    pub const fn with(variables: Variables) -> Self {
        Self { variables, is_global: false, has_loaded: false }
    }

    /// Runs `call`, which may load the SDK and the tool of `request`.
    pub fn load(&mut self, request: &Request, call: impl FnOnce() -> i32) -> i32 {
        // Only the call that loads the SDK reads the images.
        let patches = (!self.has_loaded && !request.has(flag::FOREIGN)).then(Patches::apply);
        let is_fatal =
            |patches: &Patches| !patches.is_complete || (patches.were_needed() && request.has(flag::DECODES));
        if patches.as_ref().is_some_and(is_fatal) && !request.has(flag::FORCE) {
            return Obstacle::ImageGone.code(0);
        }
        // Were the call to fail early, a runtime that registers next would load the SDK with no tool.
        self.show_symbol_if(request.has(flag::READY), request.path(Path::Agent));
        let names: Vec<_> = request.variables.iter().map(|(name, _)| name.to_bytes()).chain(ROCM_SETS).collect();
        let overrides = self.inert();
        let result = self.show(&Additions { names: &names, defaults: &DEFAULTS, overrides, only: None }, || {
            if request.has(flag::KEEP_HANDLERS) { call() } else { signals::keeping_handlers(request.tool, call) }
        });
        self.has_loaded |= result == 0;
        self.show_symbol_if(result == 0, request.path(Path::Agent));
        result
    }

    /// Runs `call` with the variables of the earlier calls, and `overrides` in place of some.
    pub fn again<R>(&mut self, overrides: &[Entry], call: impl FnOnce() -> R) -> R {
        let overrides = &[overrides, self.inert()].concat();
        self.show(&Additions { overrides, ..Additions::default() }, call)
    }

    /// The same, with only those whose names `only` accepts.
    pub fn again_with_only(&mut self, only: fn(&[u8]) -> bool, call: impl FnOnce() -> i32) -> i32 {
        self.show(&Additions { only: Some(only), ..Additions::default() }, call)
    }

    fn show<R>(&mut self, additions: &Additions, call: impl FnOnce() -> R) -> R {
        let result = self.variables.during(additions, call);
        state::set(StateWord::Variables, self.variables.address());
        result
    }

    fn show_symbol_if(&mut self, is_wanted: bool, agent: &CStr) {
        self.is_global = self.is_global || (is_wanted && Library::make_global(agent).is_some());
    }

    fn inert(&self) -> &'static [Entry] {
        if self.is_global { &[INERT] } else { &[] }
    }
}
