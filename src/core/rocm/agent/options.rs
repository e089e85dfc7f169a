//! What a front end asks of the agent.

use crate::process::environment::Environment;
use crate::rocm::settings::is_true;
use crate::sys::clock::Time;

#[derive(Clone, Copy, Default)]
pub struct AgentOptions {
    /// When the target ends the capture by itself.
    pub window: Option<Window>,
    /// Whether nobody else will, so that the capture must not begin without the agent.
    pub needs_timer: bool,
    pub keeps_handlers: bool,
    /// Whether the file name is known to be new, so that the stock tool need not number it.
    pub has_new_name: bool,
    pub forbids_agent: bool,
    /// Whether to go on where the attach is likely to crash the target.
    pub is_forced: bool,
}

impl AgentOptions {
    /// What our own environment asks for.
    pub fn of(ours: &Environment) -> Self {
        let is_on = |name| ours.get_filled(name).is_some_and(is_true);
        Self {
            keeps_handlers: is_on("ROCINJECT_KEEP_HANDLERS"),
            forbids_agent: is_on("ROCINJECT_NO_AGENT"),
            is_forced: is_on("ROCINJECT_FORCE"),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy)]
pub enum Window {
    /// From the end of the attach.
    For(Time),
    /// By the wall clock.
    Until(Time),
}
