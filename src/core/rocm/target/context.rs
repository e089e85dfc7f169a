//! What a tool or a setting is judged against: the target's files, environment and libraries.

use core::cell::{Cell, RefCell};

use elf::abi::DT_SONAME;
use elf::hash::gnu_hash;

use super::Inspection;
use crate::buffer::pages::{PageBox, PageVec};
use crate::error::{Cause, Error, Result};
use crate::frontend::{Frontend, Level};
use crate::process::environment::Environment;
use crate::process::root::Root;
use crate::rocm::SDK_LIBRARY;
use crate::rocm::settings::WAS_ATTACHED;
use crate::symbols::Image;

pub struct Context<'a> {
    pub target: &'a Inspection,
    pub root: Root<'a>,
    /// As ROCm will see it in a call: the job's own, with the agent's variables over it.
    pub environment: Environment,
    pub frontend: &'a dyn Frontend,
    /// Whether the user accepts what may harm the target.
    pub is_forced: bool,
    /// Whether that has been needed so far.
    pub(in crate::rocm) has_taken_risk: Cell<bool>,
    /// A hash of the SONAME of each library that has been looked at. PyTorch loads hundreds.
    sonames: RefCell<PageVec<u32>>,
}

impl<'a> Context<'a> {
    pub fn of(target: &'a Inspection, frontend: &'a dyn Frontend) -> Result<Self> {
        let kept = target.state.agent.map(|state| state.variables(&target.process)).transpose()?.unwrap_or_default();
        let mut environment = target.environment()?.filter(&|name| kept.value_of(name).is_none())?;
        kept.iter().try_for_each(|(name, value)| environment.push(name, value))?;
        Ok(Self {
            target,
            root: Root::of(&target.process, &target.status)?,
            environment,
            frontend,
            is_forced: false,
            has_taken_risk: Cell::new(false),
            sonames: RefCell::default(),
        })
    }

    pub fn with_force(self, is_forced: bool) -> Self {
        Self { is_forced, ..self }
    }

    /// The loaded library with the SONAME `name`.
    pub(in crate::rocm) fn loaded(&self, name: &[u8]) -> Option<PageBox<Image<'_>>> {
        let (mut hashes, wanted) = (self.sonames.borrow_mut(), gnu_hash(name));
        for (index, module) in self.target.libraries.modules().enumerate() {
            if hashes.get(index).is_some_and(|&hash| hash != wanted) {
                continue;
            }
            let image = module.image(self.target.process.memory());
            let soname = image.as_ref().and_then(|image| image.text_of(DT_SONAME)).unwrap_or_default();
            if *soname == *name {
                return image;
            }
            if index == hashes.len() {
                // Without the hash, it is only read again.
                let _ = hashes.push(gnu_hash(&soname));
            }
        }
        None
    }

    pub fn warn(&self, message: core::fmt::Arguments) {
        self.frontend.say(Level::Warning, self.target.process.pid, message);
    }

    /// For a harm that cannot be ruled out: a refusal, or with `--force` a warning.
    pub fn risk(&self, cause: Cause, message: core::fmt::Arguments) -> Result<()> {
        if !self.is_forced {
            return Err(Error::new(cause, message));
        }
        self.has_taken_risk.set(true);
        self.warn(message);
        Ok(())
    }

    pub fn was_attached(&self) -> bool {
        // A program may have inherited the variable alone.
        let has_sdk = || self.target.libraries.modules().any(|module| module.is_named(SDK_LIBRARY));
        self.environment.get(WAS_ATTACHED).is_some() && has_sdk()
    }
}
