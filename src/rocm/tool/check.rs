//! Whether the target could load a tool. What will surely fail is refused; the rest is a warning.

use elf::abi::{DF_1_NOOPEN, DF_1_PIE, DT_FLAGS_1, DT_SONAME, DT_SYMTAB};
use rustix::fs::StatVfsMountFlags;

use super::search::Search;
use crate::error::Result;
use crate::process::root::Node;
use crate::rocm::Scene;
use crate::rocm::settings::is_one_of;
use crate::source::Source;
use crate::symbols::Image;
use crate::sys::pages::PageBox;
use crate::text::{Shown, contains};
use crate::{bail, error, lean};

const SDK: &str = "librocprofiler-sdk";
pub(super) const NOEXEC: &str = "is on a file system that is mounted noexec";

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
        scene.warn(lean!("the tool {tool} does not export {}, so it will likely not work", name));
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
            scene.warn(lean!("the tool {tool} needs {}, which is not in any place that we may look into", Shown(name)));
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
        scene.warn(lean!("no {}.so was found for it, and ROCm aborts if it cannot load one", SDK));
    }
}
