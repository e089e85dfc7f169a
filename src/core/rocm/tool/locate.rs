//! Which file a tool's path names to the target, and whether the target may read it.

use rustix::fs::{Access, CWD, StatVfsMountFlags};

use super::check::{Loader, NOEXEC};
use super::search::{Library, Search};
use super::stock::{self, STOCK_TOOL};
use crate::bail;
use crate::buffer::pages::{Bytes, PageBox};
use crate::buffer::text::{Escaped, contains};
use crate::error::Cause;
use crate::error::{Error, Result};
use crate::process::path::from_our_directory;
use crate::process::root::{Node, Obstacle, Root};
use crate::rocm::target::Context;
use crate::symbols::is_library;
use crate::sys::file::Metadata;

/// Checks the stock tool, and returns the spelling to send.
pub(super) fn stock(context: &Context, loader: &mut Loader) -> Result<Bytes> {
    stock::find(context).and_then(|path| checked(context, loader, &path)).or_else(|error| {
        // In a tree of links, as in a Spack view, only the way through the tree may lead to all the parts.
        stock::find_as_loaded(context).and_then(|path| checked(context, loader, &path).ok()).ok_or(error)
    })
}

/// Checks the tool `path`, and returns the spelling to send.
pub(super) fn checked(context: &Context, loader: &mut Loader, path: &[u8]) -> Result<Bytes> {
    let (path, library) = find(context, path)?;
    if contains(&path, b":") {
        bail!(ToolMissing, "the tool path {} holds a colon, at which ROCm would split it", Escaped(&path));
    }
    let root = &context.root;
    if let Some(Library { node, given_path }) = &library {
        if !node.allows(root, Access::READ_OK) {
            bail!(
                ToolUnreadable,
                "the tool {} is not readable by the target's user, uid {}",
                Escaped(&path),
                root.user.uid()
            );
        }
        if node.is_mounted(StatVfsMountFlags::NOEXEC) {
            bail!(ToolUnreadable, "the tool {} {}", Escaped(&path), NOEXEC);
        }
        if let Ok(file) = node.open() {
            loader.load_tool(&path, &file, node.metadata.size, Some(given_path))?;
            return Ok(path);
        }
    }
    context.risk(
        Cause::NeedsForce,
        format_args!("we may not read the tool {}, so it is unchecked; ROCm aborts on a bad one", Escaped(&path)),
    )?;
    Ok(path)
}

/// The spelling to send, and the file unless it is hidden from us.
pub(super) fn find(context: &Context, path: &[u8]) -> Result<(Bytes, Option<Library>)> {
    let root = &context.root;
    let as_given = |path: &[u8], node: Option<PageBox<Node>>| {
        let given_path = Bytes::concat(&[path])?;
        Ok((Bytes::concat(&[path])?, node.map(|node| Library { node, given_path })))
    };
    if path.starts_with(b"/") {
        return as_given(path, check_exists(root, path)?);
    }
    let ours = own_path(path);
    for candidate in ours.iter().chain(root.absolute(path).ok().iter()) {
        if let Ok(Some(node)) = check_exists(root, candidate) {
            return as_given(candidate, Some(node));
        }
    }
    if !contains(path, b"/") {
        // AMD's default, which its loader finds through a run path that is not ours to see.
        if is_library(path, STOCK_TOOL) {
            return find(context, &stock::find(context).or_else(|error| stock::find_as_loaded(context).ok_or(error))?);
        }
        let mut search = Search::new(context, path);
        if search.in_system() {
            return Ok((Bytes::concat(&[path])?, search.found));
        }
        if search.in_rocm() {
            return Ok((
                Bytes::concat(&[search.found.as_ref().map_or(path, |library| &library.given_path)])?,
                search.found,
            ));
        }
    }
    match ours {
        Some(ours) => as_given(&ours, check_exists(root, &ours)?),
        None => bail!(
            ToolMissing,
            "the tool {} is not in our directory, in the target's, or on its library path",
            Escaped(path)
        ),
    }
}

/// The absolute path of `path` on our side, if something is there.
fn own_path(path: &[u8]) -> Option<Bytes> {
    Metadata::at(CWD, path).ok()?;
    from_our_directory(path).ok()
}

/// Checks that the absolute `path` is a regular file to the target. `None` if we cannot tell.
pub fn check_exists(root: &Root, path: &[u8]) -> Result<Option<PageBox<Node>>> {
    let node = root.walk(path)?;
    let shown = Escaped(path);
    // AMD's tests look for the first and last of these phrases.
    match node.obstacle {
        None if node.is_file() => Ok(Some(node)),
        Some(Obstacle::Hidden) => Ok(None),
        Some(Obstacle::Missing | Obstacle::NotDirectory) => {
            let is_ours = Metadata::at(CWD, path).is_ok_and(|ours| ours.is_file());
            let (cause, more) =
                if is_ours { (Cause::ToolNotVisible, ", only in ours") } else { (Cause::ToolMissing, "") };
            let detail = format_args!(
                "the tool path {shown} is absolute but is not visible in the target's file system{}",
                more
            );
            Err(Error::new(cause, detail))
        }
        Some(Obstacle::Closed) => {
            bail!(
                ToolUnreadable,
                "the tool {shown} is in {}, which the target's user, uid {}, may not enter",
                Escaped(&node.path),
                root.user.uid()
            )
        }
        None => bail!(ToolInvalid, "the tool path {shown} does not refer to a regular file"),
    }
}
