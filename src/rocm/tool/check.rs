//! Whether the target could load a tool. What will surely fail is refused; the rest is a warning.

use core::fmt;

use elf::abi::{DF_1_NOOPEN, DF_1_PIE, DT_FLAGS_1, DT_SONAME, DT_SYMTAB};
use rustix::fs::{Access, CWD, StatVfsMountFlags};

use super::search::Search;
use super::{STOCK_TOOL, Scene, stock};
use crate::cause::Cause;
use crate::error::{Error, Result};
use crate::front::Level;
use crate::process::root::{Node, Obstacle, Root, join};
use crate::rocm::settings::is_one_of;
use crate::source::Source;
use crate::symbols::{Image, is_library};
use crate::sys::file::{self, Metadata};
use crate::sys::pages::{Bytes, PageBox};
use crate::text::{Shown, contains, split_last};
use crate::{bail, error, lean};

const SDK: &str = "librocprofiler-sdk";
const NOEXEC: &str = "is on a file system that is mounted noexec";

/// Checks the tool `path`, and returns the spelling to send.
pub(super) fn locate(scene: &Scene, path: &[u8]) -> Result<Bytes> {
    let (path, node) = find(scene, path)?;
    if contains(&path, b":") {
        bail!(ToolMissing, "the tool path {} holds a colon, at which ROCm would split it", Shown(&path));
    }
    let root = &scene.root;
    if let Some(node) = &node {
        if !node.allows(root, Access::READ_OK) {
            bail!(
                ToolUnreadable,
                "the tool {} is not readable by the target's user, uid {}",
                Shown(&path),
                root.user.uid()
            );
        }
        if node.is_mounted(StatVfsMountFlags::NOEXEC) {
            bail!(ToolUnreadable, "the tool {} {}", Shown(&path), NOEXEC);
        }
        if let Ok(file) = node.open() {
            // The loader takes $ORIGIN from the path as spelt, links and all.
            let origin = split_last(if path.starts_with(b"/") { &path } else { &node.path }, b'/').0;
            check_library(scene, &path, &file, node.metadata.size, Some(origin))?;
            return Ok(path);
        }
    }
    warn(scene, lean!("we may not read the tool {}, so it is unchecked; ROCm aborts on a bad one", Shown(&path)));
    Ok(path)
}

/// The spelling to send, and the file unless it is hidden from us.
pub(super) fn find(scene: &Scene, path: &[u8]) -> Result<(Bytes, Option<PageBox<Node>>)> {
    let root = &scene.root;
    if path.starts_with(b"/") {
        return Ok((Bytes::concat(&[path])?, check_exists(root, path)?));
    }
    let ours = own_path(path);
    for candidate in ours.iter().chain(root.absolute(path).ok().iter()) {
        if let Ok(Some(node)) = check_exists(root, candidate) {
            return Ok((Bytes::concat(&[candidate])?, Some(node)));
        }
    }
    if !contains(path, b"/") {
        // AMD's default, which its loader finds through a run path that is not ours to see.
        if is_library(path, STOCK_TOOL) {
            return find(scene, &stock::find(scene)?);
        }
        let mut search = Search::new(scene, path);
        if search.in_system() {
            return Ok((Bytes::concat(&[path])?, search.found));
        }
        if search.in_rocm() {
            return Ok((Bytes::concat(&[search.found.as_ref().map_or(path, |node| &node.path)])?, search.found));
        }
    }
    match ours {
        Some(ours) => Ok((Bytes::concat(&[&ours])?, check_exists(root, &ours)?)),
        None => bail!(
            ToolMissing,
            "the tool {} is not in our directory, in the target's, or on its library path",
            Shown(path)
        ),
    }
}

/// The absolute path of `path` on our side, if something is there.
fn own_path(path: &[u8]) -> Option<Bytes> {
    Metadata::at(CWD, path).ok()?;
    join(&file::link(CWD, c"/proc/self/cwd").ok()?, path).ok()
}

/// Checks that the absolute `path` is a regular file to the target. `None` if we cannot tell.
pub fn check_exists(root: &Root, path: &[u8]) -> Result<Option<PageBox<Node>>> {
    let node = root.walk(path)?;
    let shown = Shown(path);
    // AMD's tests look for the first and last of these phrases.
    match node.obstacle {
        None if node.is_file() => Ok(Some(node)),
        Some(Obstacle::Hidden) => Ok(None),
        Some(Obstacle::Missing | Obstacle::NotDirectory) => {
            let is_ours = Metadata::at(CWD, path).is_ok_and(|ours| ours.is_file());
            let (cause, more) =
                if is_ours { (Cause::ToolNotVisible, ", only in ours") } else { (Cause::ToolMissing, "") };
            let detail =
                lean!("the tool path {shown} is absolute but is not visible in the target's file system{}", more);
            Err(Error::new(cause, detail))
        }
        Some(Obstacle::Closed) => {
            bail!(
                ToolUnreadable,
                "the tool {shown} is in {}, which the target's user, uid {}, may not enter",
                Shown(&node.path),
                root.user.uid()
            )
        }
        None => bail!(ToolInvalid, "the tool path {shown} does not refer to a regular file"),
    }
}

/// Checks the contents of a tool. `origin` is its directory in the target, if it has one.
pub(super) fn check_library(
    scene: &Scene,
    path: &[u8],
    file: &dyn Source,
    size: u64,
    origin: Option<&[u8]>,
) -> Result<()> {
    let tool = Shown(path);
    let image = loadable(file, size).map_err(|flaw| error!(ToolInvalid, "the tool {tool} {}", flaw))?;
    // Like a memfd, this has nothing beside or above it.
    let origin = origin.unwrap_or(b"/dev/null");
    for offset in image.needed() {
        let name =
            image.text(offset).ok_or_else(|| error!(ToolInvalid, "the tool {tool} has a damaged string table"))?;
        check_dependency(scene, &tool, &image, origin, &name)?;
    }
    let entry_points = ["rocprofiler_configure", "rocprofiler_configure_attach"];
    if let Some(name) = entry_points.into_iter().find(|name| image.function(name).is_none()) {
        warn(scene, lean!("the tool {tool} does not export {}, so it will likely not work", name));
    }
    Ok(())
}

/// The library in `file`, or the words for what is wrong with it.
fn loadable(file: &dyn Source, size: u64) -> Result<PageBox<Image<'_>>, &'static str> {
    let image = Image::of_file(file).ok_or("is not an x86_64 ELF shared library")?;
    if image.segments().iter().any(|segment| segment.file_end() > size) || image.entry(DT_SYMTAB).is_none() {
        return Err("is truncated, or holds only debug information");
    }
    if image.entry(DT_FLAGS_1).is_some_and(|flags| flags as i64 & (DF_1_PIE | DF_1_NOOPEN) != 0) {
        return Err("is a program, or otherwise marked as not to be loaded");
    }
    Ok(image)
}

fn check_dependency(scene: &Scene, tool: &Shown, image: &Image, origin: &[u8], name: &[u8]) -> Result<()> {
    let (process, libraries) = (&scene.target.process, &scene.target.libraries);
    let mut search = Search::new(scene, name);
    let is_musl = search.is_musl;
    let for_musl = is_one_of(name, "libc.so libc.musl-x86_64.so.1");
    if for_musl && is_musl {
        return Ok(());
    }
    if for_musl || (is_musl && name == b"libc.so.6") {
        let [built, used] = if is_musl { ["glibc", "musl"] } else { ["musl", "glibc"] };
        bail!(ToolInvalid, "the tool {tool} was built for {}, and the target uses {}", built, used);
    }
    // musl ignores versions.
    let check_versions = |provider: &Image| match image.missing_version(name, provider).filter(|_| !is_musl) {
        Some(version) => {
            bail!(
                ToolDependency,
                "the tool {tool} needs {} from {}, and the target's is older",
                Shown(&version),
                Shown(name)
            )
        }
        None => Ok(()),
    };
    let by_file_name = libraries.modules().find(|module| module.file_name() == name);
    let by_soname = || {
        libraries.modules().find(|module| {
            module
                .image(process.memory())
                .and_then(|image| image.text_of(DT_SONAME))
                .is_some_and(|soname| *soname == *name)
        })
    };
    if let Some(loaded) = by_file_name.or_else(by_soname) {
        return loaded.image(process.memory()).map_or(Ok(()), |provider| check_versions(&provider));
    }
    let is_found = if contains(name, b"/") {
        search.at(name)
    } else {
        // ROCm loads its SDK, and so the SDK's own dependencies, before any tool.
        search.on_behalf_of(image, origin) || is_loaded_with_sdk(scene, name)
    };
    match search.found {
        Some(node) => {
            let unfit =
                |flaw: &str| error!(ToolDependency, "the tool {tool} needs {}, which {}", Shown(&node.path), flaw);
            if node.is_mounted(StatVfsMountFlags::NOEXEC) {
                return Err(unfit(NOEXEC));
            }
            let Ok(file) = node.open() else { return Ok(()) };
            check_versions(&*loadable(&file, node.metadata.size).map_err(unfit)?)
        }
        None if is_found => Ok(()),
        None if search.is_unsure => {
            warn(
                scene,
                lean!("the tool {tool} needs {}, which is not in any place that we may look into", Shown(name)),
            );
            Ok(())
        }
        None => bail!(
            ToolDependency,
            "the tool {tool} needs {}, which the target's loader will not find or may not read",
            Shown(name)
        ),
    }
}

fn find_sdk(scene: &Scene) -> Option<PageBox<Node>> {
    [&b"librocprofiler-sdk.so"[..], b"librocprofiler-sdk.so.1"].into_iter().find_map(|name| {
        let mut search = Search::new(scene, name);
        (search.in_rocm() || search.in_system()).then_some(search.found)?
    })
}

fn is_loaded_with_sdk(scene: &Scene, name: &[u8]) -> bool {
    let Some(Ok(file)) = find_sdk(scene).map(|sdk| sdk.open()) else { return false };
    Image::of_file(&file).is_some_and(|sdk| {
        sdk.entry(DT_SONAME)
            .into_iter()
            .chain(sdk.needed())
            .any(|offset| sdk.text(offset).is_some_and(|text| *text == *name))
    })
}

/// ROCm aborts without its SDK too, but may know of places for it that we do not.
pub(super) fn check_sdk(scene: &Scene) {
    if !scene.target.libraries.modules().any(|module| module.is_named(SDK)) && find_sdk(scene).is_none() {
        warn(scene, lean!("no {}.so was found for it, and ROCm aborts if it cannot load one", SDK));
    }
}

fn warn(scene: &Scene, message: fmt::Arguments) {
    scene.front.say(Level::Warning, scene.target.process.pid, message);
}
