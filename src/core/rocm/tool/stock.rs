//! The stock tool of the ROCm install that a process uses.

use rustix::fd::AsFd;

use crate::buffer::pages::Bytes;
use crate::buffer::text::{Escaped, decimal, pieces, split_last, split_once};
use crate::error;
use crate::error::Result;
use crate::process::root::Obstacle;
use crate::rocm::HELPER_LIBRARY;
use crate::rocm::target::Context;
use crate::sys::file;

pub const STOCK_TOOL: &str = "librocprofiler-sdk-tool";

pub fn find(context: &Context) -> Result<Bytes> {
    let library = context.target.install_library(&context.root);
    beside(context, &library.ok_or_else(|| error!(NoStockTool, "the place of its ROCm cannot be read"))?)
}

/// By the path through which ROCm was loaded, unless a link on it now leads to another install.
pub fn find_as_loaded(context: &Context) -> Option<Bytes> {
    let Context { target, root, .. } = context;
    let helper = target.libraries.modules().find(|module| module.is_named(HELPER_LIBRARY))?;
    let given_path = root.absolute(helper.path()).ok()?;
    (*root.walk(&given_path).ok()?.path == *target.install_library(root)?).then(|| beside(context, &given_path).ok())?
}

fn beside(context: &Context, library: &[u8]) -> Result<Bytes> {
    let root = &context.root;
    let (directory, name) = split_last(library, b'/');
    let stem = Bytes::concat(&[directory, b"/rocprofiler-sdk/", STOCK_TOOL.as_bytes(), b".so"])?;
    // The order is rocprofv3's, so that it can attach later with the same string.
    let own_version = split_once(name, b'.').and_then(|(_, rest)| rest.strip_prefix(b"so")).unwrap_or_default();
    for suffix in [&b""[..], b".1", own_version, &newest_suffix(context, &stem)] {
        let path = Bytes::concat(&[&stem, suffix])?;
        let node = root.walk(&path)?;
        if node.is_file() || node.obstacle == Some(Obstacle::Hidden) {
            return Ok(path);
        }
    }
    Err(error!(NoStockTool, "its ROCm has no stock tool: tried {0}, {0}.1 and {0}.*", Escaped(&stem)))
}

/// The highest version that follows `stem` in a file's name.
fn newest_suffix(context: &Context, stem: &[u8]) -> Bytes {
    let (directory, stem) = split_last(stem, b'/');
    let mut newest = Bytes::new();
    if let Ok(directory) = context.root.walk(directory) {
        // A directory that cannot be listed offers no more names.
        let _ = file::any_entry(directory.file.as_fd(), b".", &mut |name| {
            if let Some(suffix) = name.strip_prefix(stem).filter(|suffix| version(suffix) > version(&newest)) {
                newest = Bytes::concat(&[suffix]).unwrap_or_default();
            }
            false
        });
    }
    newest
}

/// A suffix such as `.1.10.0` as one number that sorts like it, or 0 if it is no version.
fn version(suffix: &[u8]) -> u64 {
    let (mut version, mut weight) = (0, 1 << 48);
    for part in pieces(suffix, b".") {
        let Some(number @ ..=0xffff) = decimal(part) else { return 0 };
        version += number * weight;
        weight >>= 16;
    }
    version
}
