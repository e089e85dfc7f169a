//! The stock tool of the ROCm install that a process uses.

use rustix::fd::AsFd;

use super::{STOCK_TOOL, Scene};
use crate::error;
use crate::error::Result;
use crate::process::root::Obstacle;
use crate::sys::file;
use crate::sys::pages::Bytes;
use crate::text::{Shown, decimal, pieces, split_last};

pub fn find(scene: &Scene) -> Result<Bytes> {
    let root = &scene.root;
    let library = scene
        .target
        .install_library(root)
        .ok_or_else(|| error!(NoStockTool, "the place of its ROCm cannot be read"))?;
    let (directory, name) = split_last(&library, b'/');
    let stem = Bytes::concat(&[directory, b"/rocprofiler-sdk/", STOCK_TOOL.as_bytes(), b".so"])?;
    // The order is rocprofv3's, so that it can attach later with the same string.
    let own_version = name.windows(4).position(|window| window == b".so.").map_or(&b""[..], |at| &name[at + 3..]);
    for suffix in [&b""[..], b".1", own_version, &newest_suffix(scene, &stem)] {
        let path = Bytes::concat(&[&stem, suffix])?;
        let node = root.walk(&path)?;
        if node.is_file() || node.obstacle == Some(Obstacle::Hidden) {
            return Ok(path);
        }
    }
    Err(error!(NoStockTool, "its ROCm has no stock tool: tried {0}, {0}.1 and {0}.*", Shown(&stem)))
}

/// The highest version that follows `stem` in a file's name.
fn newest_suffix(scene: &Scene, stem: &[u8]) -> heapless::Vec<u8, 64> {
    let (directory, stem) = split_last(stem, b'/');
    let mut newest = heapless::Vec::new();
    if let Ok(directory) = scene.root.walk(directory) {
        // A directory that cannot be listed offers no more names.
        let _ = file::any_entry(directory.file.as_fd(), b".", &mut |name| {
            let is_newer = |suffix: &&[u8]| {
                pieces(suffix, b".").all(|part| decimal(part).is_some())
                    && pieces(suffix, b".").map(decimal).gt(pieces(&newest, b".").map(decimal))
            };
            if let Some(Ok(suffix)) = name.strip_prefix(stem).filter(is_newer).map(heapless::Vec::from_slice) {
                newest = suffix;
            }
            false
        });
    }
    newest
}
