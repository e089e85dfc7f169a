//! Putting together the arguments of a call to the agent.

use super::interface::{self, Field, Operation, flag};
use crate::buffer::pages::Bytes;
use crate::error::Result;
use crate::memory::Address;
use crate::process::environment::Environment;
use crate::rocm::settings::is_true;
use crate::rocm::settings::places::Places;
use crate::rocm::target::Inspection;
use crate::sys::clock::Time;

/// What a front end asks of the agent.
#[derive(Clone, Copy, Default)]
pub struct Care {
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

impl Care {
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

pub struct Order {
    words: [[u8; 8]; size_of::<interface::Order>() / 8],
    pub places: Places,
}

impl Order {
    /// `function` is what an attach or a plain call runs.
    pub fn new(target: &Inspection, operation: Operation, function: Address) -> Self {
        let mut order = Self { words: [[0; 8]; _], places: Places::default() };
        order.set(Field::Operation, operation as u64);
        order.set(Field::Function, function.0);
        order.set(Field::Detach, target.register.detach.0);
        order.add_flag(flag::FOREIGN, target.stranger.has_been_here());
        let is_first = target.state.attaches == 0 && operation != Operation::Detach;
        let is_late = Some(function) == target.register.propagate;
        let is_ready = || is_late || target.register.is_ready(target.process.memory(), &target.libraries);
        order.add_flag(flag::READY, is_first && is_ready());
        order
    }

    /// The end of a capture that the agent began, and so knows all about.
    pub fn detach() -> Self {
        let mut order = Self { words: [[0; 8]; _], places: Places::default() };
        order.set(Field::Operation, Operation::Detach as u64);
        order
    }

    pub fn take_care(&mut self, care: Care) {
        self.add_flag(flag::KEEP_HANDLERS, care.keeps_handlers);
        self.add_flag(flag::NUMBERED, !care.has_new_name);
        self.add_flag(flag::FORCE, care.is_forced);
        let (kind, time) = match care.window {
            Some(Window::For(length)) => (flag::TIMED, length),
            Some(Window::Until(end)) => (flag::UNTIL, end),
            None => return,
        };
        self.add_flag(kind, true);
        self.set(Field::Window, time.0);
    }

    /// Says that the tool is the stock one, and where it writes.
    pub fn set_places(&mut self, places: Places) {
        self.add_flag(flag::STOCK, true);
        self.set(Field::Files, places.files);
        self.set(Field::Room, places.room);
        self.places = places;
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
    pub fn paths(&self, agent: &[u8]) -> Result<Bytes> {
        let Places { marker, spill, refuge, .. } = &self.places;
        Ok(Bytes::concat(&[agent, b"\0", marker, b"\0", spill, b"\0", refuge])?)
    }
}
