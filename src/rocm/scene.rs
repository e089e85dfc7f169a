//! A process, with what judging a path or a setting for it takes.

use super::Inspection;
use super::settings::WAS_ATTACHED;
use crate::error::Result;
use crate::front::{Front, Level};
use crate::process::environment::Environment;
use crate::process::root::Root;

pub struct Scene<'a> {
    pub target: &'a Inspection,
    pub root: Root<'a>,
    pub environment: Environment,
    pub front: &'a dyn Front,
}

impl<'a> Scene<'a> {
    pub fn of(target: &'a Inspection, front: &'a dyn Front) -> Result<Self> {
        let environment = target.process.environment(Some(&target.libraries))?;
        Ok(Self { target, root: Root::of(&target.process, &target.status)?, environment, front })
    }

    pub fn warn(&self, message: core::fmt::Arguments) {
        self.front.say(Level::Warning, self.target.process.pid, message);
    }

    pub fn was_attached(&self) -> bool {
        self.environment.get(WAS_ATTACHED).is_some()
    }
}
