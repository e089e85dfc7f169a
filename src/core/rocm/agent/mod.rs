//! Our side of the agent in `src/guest/agent`: finding it in a target, and reading its state.

mod options;
mod state;

pub use options::{AgentOptions, Window};
pub use state::{AgentState, obstacle};

use rocinject_abi::agent::{ENTRY, STATE, VERSION, VERSION_SYMBOL};

use crate::bail;
use crate::buffer::pages::Bytes;
use crate::error::Result;
use crate::memory::{Address, Source};
use crate::symbols::LinkMap;

/// The shared library.
pub const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));
/// What its memfd is called, as `maps` shows it.
pub const LABEL: &[u8] = b"rocinject-agent";

/// Whether `path`, as `/proc` shows it, is that of its memfd.
pub fn is_its_memfd(path: &[u8]) -> bool {
    path.strip_prefix(b"/memfd:").is_some_and(|name| name.starts_with(LABEL))
}

/// An agent that a target has loaded.
pub struct Agent {
    pub entry: Address,
    pub state_address: Address,
    pub path: Bytes,
}

impl Agent {
    pub fn find(memory: &dyn Source, libraries: &LinkMap) -> Result<Option<Self>> {
        let found = libraries.modules().filter(|module| module.path().starts_with(b"/proc/")).find_map(|module| {
            let image = module.image(memory)?;
            Some((image.function(ENTRY)?, image.variable(STATE)?, image.variable(VERSION_SYMBOL), module.path()))
        });
        let Some((entry, state_address, version, path)) = found else { return Ok(None) };
        if let Some(Ok([newer])) = version.map(|at| memory.words(at))
            && newer > VERSION
        {
            bail!(NewerFormat, "its agent has interface {newer}, and this rocinject knows up to {VERSION}");
        }
        Ok(Some(Self { entry, state_address, path: Bytes::concat(&[path])? }))
    }
}
