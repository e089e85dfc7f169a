//! Which version of ROCm a process uses.

use core::fmt;

use rustix::fd::AsFd;

use crate::buffer::pages::Bytes;
use crate::buffer::text::{Escaped, split_last, words};
use crate::rocm::HELPER_LIBRARY;
use crate::rocm::target::Context;
use crate::sys::file;

pub struct Version {
    /// From the install's `.info/version`, which distributions and Python wheels leave out.
    release: Option<Bytes>,
    /// The helper library's own file, whose name ends in the SDK's version.
    library: Option<Bytes>,
}

impl Version {
    pub fn of(context: &Context) -> Self {
        let Context { root, target, .. } = context;
        // By the loader's name for it, which saves reading `maps`.
        let helper = target.libraries.modules().find(|module| module.is_named(HELPER_LIBRARY));
        let node = helper.and_then(|helper| root.absolute(helper.path()).and_then(|path| root.walk(&path)).ok());
        let library = node.filter(|node| node.is_file()).map(|mut node| core::mem::take(&mut node.path));
        let release = library.as_ref().and_then(|library| {
            let path = Bytes::concat(&[split_last(library, b'/').0, b"/../.info/version"]).ok()?;
            let mut text = [0; 64];
            let length = file::fill(root.walk(&path).ok()?.open().ok()?.as_fd(), &mut text).ok()?;
            Bytes::concat(&[words(&text[..length]).next()?]).ok()
        });
        Self { release, library }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.library.as_ref().map(|library| split_last(library, b'/').1);
        let sdk = name.and_then(|name| name.strip_prefix(HELPER_LIBRARY.as_bytes())?.strip_prefix(b".so."));
        match (&self.release, sdk) {
            (Some(release), Some(sdk)) => {
                write!(out, "ROCm {} with rocprofiler-sdk {}", Escaped(release), Escaped(sdk))
            }
            (Some(release), None) => write!(out, "ROCm {}", Escaped(release)),
            (None, Some(sdk)) => write!(out, "a ROCm with rocprofiler-sdk {}", Escaped(sdk)),
            (None, None) => out.write_str("a ROCm of unknown version"),
        }
    }
}
