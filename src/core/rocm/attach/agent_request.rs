//! Putting together the arguments of a call to the agent.

use rocinject_abi::agent::{Field, Operation, RequestWords, flag};

use crate::buffer::pages::Bytes;
use crate::error::Result;
use crate::memory::Address;
use crate::rocm::agent::{AgentOptions, Window};
use crate::rocm::stock::paths::CapturePaths;
use crate::rocm::target::Inspection;

pub struct AgentRequest {
    words: [[u8; 8]; size_of::<RequestWords>() / 8],
    pub paths: CapturePaths,
}

impl AgentRequest {
    /// `function` is what an attach or a plain call runs.
    pub fn new(target: &Inspection, operation: Operation, function: Address) -> Self {
        let mut request = Self { words: [[0; 8]; _], paths: CapturePaths::default() };
        request.set(Field::Operation, operation as u64);
        request.set(Field::Function, function.0);
        request.set(Field::Detach, target.register.detach.0);
        request.add_flag(flag::FOREIGN, target.foreign.has_been_here());
        let is_first = target.state.attaches == 0 && operation != Operation::Detach;
        let is_late = Some(function) == target.register.propagate;
        let is_ready = || is_late || target.register.is_ready(target.process.memory(), &target.libraries);
        request.add_flag(flag::READY, is_first && is_ready());
        request
    }

    /// The end of a capture that the agent began, and so knows all about.
    pub fn detach() -> Self {
        let mut request = Self { words: [[0; 8]; _], paths: CapturePaths::default() };
        request.set(Field::Operation, Operation::Detach as u64);
        request
    }

    pub fn set_options(&mut self, options: AgentOptions) {
        self.add_flag(flag::KEEP_HANDLERS, options.keeps_handlers);
        self.add_flag(flag::NUMBERED, !options.has_new_name);
        let (kind, time) = match options.window {
            Some(Window::For(length)) => (flag::TIMED, length),
            Some(Window::Until(end)) => (flag::UNTIL, end),
            None => return,
        };
        self.add_flag(kind, true);
        self.set(Field::Window, time.0);
    }

    /// Says that the tool is the stock one, and where it writes.
    pub fn set_paths(&mut self, paths: CapturePaths) {
        self.add_flag(flag::STOCK, true);
        self.set(Field::Files, paths.files);
        self.set(Field::Room, paths.room);
        self.paths = paths;
    }

    pub fn set(&mut self, field: Field, value: u64) {
        self.words[field as usize] = value.to_ne_bytes();
    }

    pub fn add_flag(&mut self, flag: u64, applies: bool) {
        let flags = u64::from_ne_bytes(self.words[Field::Flags as usize]);
        self.set(Field::Flags, if applies { flags | flag } else { flags });
    }

    pub fn words(&self) -> &[u8] {
        self.words.as_flattened()
    }

    /// The last argument of the call.
    pub fn path_strings(&self, agent: &[u8]) -> Result<Bytes> {
        let CapturePaths { marker, spill, fallback_dir, .. } = &self.paths;
        Ok(Bytes::concat(&[agent, b"\0", marker, b"\0", spill, b"\0", fallback_dir])?)
    }
}
