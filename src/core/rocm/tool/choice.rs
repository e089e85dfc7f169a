//! Choosing the tool string: the one that is asked for, that of an earlier attach, or the stock tool.

use super::check::Loader;
use super::locate;
use super::stock::STOCK_TOOL;
use crate::bail;
use crate::buffer::pages::Bytes;
use crate::buffer::text::{Escaped, pieces};
use crate::error::Result;
use crate::process::environment::Environment;
use crate::rocm::agent;
use crate::rocm::settings::{ATTACH_TOOL, SDK_PATH, TOOL_LIBRARIES};
use crate::rocm::target::Context;
use crate::rocm::target::attachment::Purpose;
use crate::symbols::is_library;

/// Set in the hash of sent tools if the stock tool is among them: the path of a memfd does not show it.
pub(super) const HAS_STOCK: u64 = 2;

#[derive(Default)]
pub struct Tool {
    /// The second argument of the call. Empty until a tool that is to be sent has been.
    pub string: Bytes,
    /// What `ROCP_TOOL_LIBRARIES` must stay, if that is not the string.
    pub(in crate::rocm) loaded: Option<Bytes>,
    /// The SDK's path, if ROCm would not find it by itself.
    pub(super) sdk: Option<Bytes>,
    pub(in crate::rocm) sent: u64,
    pub is_stock: bool,
}

/// The tools that our environment asks for, as a colon list.
///
/// The callers of ROCm 7.1 and 7.2 put the attach library where later ones put the tool.
pub fn requested(ours: &Environment) -> Option<&[u8]> {
    let is_attacher = |path| {
        ["librocprofv3-attach", "librocprofiler-sdk-rocattach", "librocinject"]
            .iter()
            .any(|name| is_library(path, name))
    };
    match ours.get(ATTACH_TOOL) {
        Some(path) if is_attacher(path) => ours.get_filled(TOOL_LIBRARIES),
        other => other,
    }
}

/// Refuses a colon list that names no tool.
pub fn check_filled(wanted: Option<&[u8]>) -> Result<()> {
    if wanted.is_some_and(|list| elements(list).next().is_none()) {
        bail!(ToolMissing, "the tool path is empty");
    }
    Ok(())
}

pub(super) fn elements(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    pieces(list, b":")
}

/// Adds to a list. SDKs before ROCm 10.2 drop whatever follows the last colon.
pub(in crate::rocm) fn add_element(list: &mut Bytes, path: &[u8]) -> Result<()> {
    match list.last() {
        None => list.append(&[path]),
        Some(b':') => list.append(&[path, b":"]),
        Some(_) => list.append(&[b":", path, b":"]),
    }?;
    Ok(())
}

impl Tool {
    /// The tools in the colon list `wanted`; without one, the earlier tool or else the stock one.
    pub fn choose(context: &Context, wanted: Option<&[u8]>) -> Result<Self> {
        check_filled(wanted)?;
        let Some(earlier) = Self::earlier(context)? else {
            let (mut string, mut loader) = (Bytes::new(), Loader::new(context));
            match wanted {
                Some(list) => elements(list)
                    .try_for_each(|path| add_element(&mut string, &locate::checked(context, &mut loader, path)?))?,
                None => string = locate::stock(context, &mut loader)?,
            }
            return Ok(Self { is_stock: has_stock(&string), string, loaded: None, sdk: loader.finish()?, sent: 0 });
        };
        match wanted {
            Some(list) if !earlier.is_same(context, list) => Err(earlier.changed(list)),
            _ => Ok(earlier),
        }
    }

    /// Adds what ROCm needs to load it.
    pub(in crate::rocm) fn prepare(&self, settings: &mut Environment) -> Result<()> {
        Ok(self.sdk.iter().try_for_each(|path| settings.set(SDK_PATH, path))?)
    }

    /// The tool of an earlier attach by any program, all of which leave the string in a variable.
    pub(in crate::rocm) fn earlier(context: &Context) -> Result<Option<Self>> {
        let (environment, state) = (&context.environment, &context.target.state);
        // A failed attach sets the variables, but ROCm may not have kept its tool.
        let reached_rocm = state.result_of(Purpose::Attach).is_some_and(|result| agent::obstacle(result).is_none());
        let has_only_failed = state.attaches == 0 && reached_rocm;
        let Some(loaded) =
            environment.get_filled(TOOL_LIBRARIES).filter(|_| context.was_attached() && !has_only_failed)
        else {
            return Ok(None);
        };
        let string = environment.get_filled(ATTACH_TOOL).unwrap_or(loaded);
        Ok(Some(Self {
            string: Bytes::concat(&[string])?,
            loaded: (loaded != string).then(|| Bytes::concat(&[loaded])).transpose()?,
            sdk: None,
            sent: state.sent,
            is_stock: has_stock(loaded) || state.sent & HAS_STOCK != 0,
        }))
    }

    /// Whether `wanted` is this tool under any spelling.
    fn is_same(&self, context: &Context, wanted: &[u8]) -> bool {
        let inode = |path: &[u8]| {
            let library = locate::find(context, path).ok()?.1?;
            Some(library.node.metadata.id)
        };
        let same = |(ours, theirs): (&[u8], &[u8])| {
            ours == theirs || inode(ours).is_some_and(|ours| inode(theirs) == Some(ours))
        };
        let matches = |list: &[u8]| {
            elements(list).count() == elements(wanted).count() && elements(list).zip(elements(wanted)).all(same)
        };
        matches(&self.string) || self.loaded.as_deref().is_some_and(matches)
    }

    pub(super) fn changed(&self, wanted: &[u8]) -> crate::error::Error {
        let loaded = self.loaded.as_ref().unwrap_or(&self.string);
        crate::error!(
            ToolChanged,
            "the tool {} differs from {}, which it was first attached with",
            Escaped(wanted),
            Escaped(loaded)
        )
    }
}

pub(super) fn has_stock(list: &[u8]) -> bool {
    elements(list).any(|path| is_library(path, STOCK_TOOL))
}
