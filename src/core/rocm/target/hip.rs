//! Finding each copy of HIP in a process, and judging its tracer hook without running any of it.

use rocinject_abi::hook::{self, HIP_SETTER, Release, SETTER_BYTES};

use crate::buffer::text::Escaped;
use crate::error::Result;
use crate::memory::{Address, Source};
use crate::rocm::HIP_LIBRARY;
use crate::symbols::{LinkMap, Module};
use crate::{bail, error};

/// A library that exports HIP's hook is a copy of HIP, whatever its file is called.
fn copies<'m>(memory: &dyn Source, libraries: &'m LinkMap) -> impl Iterator<Item = (Module<'m>, Address)> {
    libraries.modules().filter_map(|module| Some((module, module.image(memory)?.function(HIP_SETTER.to_str().ok()?)?)))
}

/// Any copy, even one that has no hook.
pub fn find<'m>(memory: &dyn Source, libraries: &'m LinkMap) -> Option<Module<'m>> {
    let named = libraries.modules().find(|module| module.is_named(HIP_LIBRARY));
    named.or_else(|| copies(memory, libraries).next().map(|(module, _)| module))
}

/// The newest release among the copies. Fails unless the hook of every copy is known, or if `is_forced` of any.
pub fn check_hooks(memory: &dyn Source, libraries: &LinkMap, is_forced: bool) -> Result<Release> {
    let (mut newest, mut unknown) = (None, None);
    for (module, setter) in copies(memory, libraries) {
        match check_hook(memory, module, setter) {
            Ok(release) => newest = newest.max(Some(release)),
            Err(error) => unknown = Some(error),
        }
    }
    match (newest, unknown) {
        (Some(_), Some(error)) if !is_forced => {
            Err(error.with_remedy("Use a newer rocinject, or add --force to record only its other copies of HIP"))
        }
        (Some(release), _) => Ok(release),
        (None, Some(error)) => Err(error),
        (None, None) => Err(match find(memory, libraries) {
            Some(module) => error!(HipUnsupported, "its HIP, {}, has no tracer hook", name(module)),
            None => error!(NoHip, "it has not loaded HIP"),
        }),
    }
}

fn check_hook(memory: &dyn Source, module: Module, setter: Address) -> Result<Release> {
    let unreadable = || error!(MalformedTarget, "its HIP, {}, cannot be read", name(module));
    let image = module.image(memory).ok_or_else(unreadable)?;
    let Some(release) = Release::of(&image.strings().ok_or_else(unreadable)?) else {
        bail!(HipUnsupported, "its HIP, {}, does not show its version", name(module));
    };
    if release.block_tail().is_none() {
        let (oldest, newest) = (Release::OLDEST, Release::NEWEST);
        bail!(
            HipUnsupported,
            "its HIP, {}, is of version {}.{}, and this rocinject knows the hook of {}.{} to {}.{}",
            name(module),
            release.major,
            release.minor,
            oldest.major,
            oldest.minor,
            newest.major,
            newest.minor
        );
    }
    let mut code = [0; SETTER_BYTES];
    memory.read(setter, &mut code).map_err(|_| unreadable())?;
    if !hook::slot_of(setter.0, &code).is_some_and(|slot| image.holds(Address(slot))) {
        bail!(HipUnsupported, "its HIP, {}, sets its tracer hook in a way that is not known", name(module));
    }
    Ok(release)
}

fn name(module: Module<'_>) -> Escaped<'_> {
    Escaped(Some(module.path()).filter(|path| !path.is_empty()).unwrap_or(b"in the program itself"))
}
