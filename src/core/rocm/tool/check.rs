//! Whether the target could load a tool. What will surely fail is refused; the rest is a warning.

use core::fmt;

use elf::abi::{DF_1_NOOPEN, DF_1_PIE, DT_FLAGS_1, DT_SONAME, DT_SYMTAB};
use rustix::fs::StatVfsMountFlags;

use super::Context;
use super::search::Search;
use crate::buffer::pages::PageBox;
use crate::buffer::text::{Shown, contains, split_last};
use crate::error::Result;
use crate::memory::Source;
use crate::process::root::Node;
use crate::rocm::settings::{SDK_PATH, is_one_of};
use crate::symbols::Image;
use crate::{bail, error};

const SDK: &str = "librocprofiler-sdk";
pub(super) const NOEXEC: &str = "is on a file system that is mounted noexec";

/// A library that ROCm will load: a tool, or before it the SDK.
struct Subject<'a> {
    context: &'a Context<'a>,
    path: &'a [u8],
    /// Its directory in the target.
    origin: &'a [u8],
    is_sdk: bool,
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.is_sdk { "its SDK " } else { "the tool " })?;
        Shown(self.path).fmt(out)
    }
}

/// Checks the contents of a tool. `origin` is its directory in the target, if it has one.
pub(super) fn check_library(
    context: &Context,
    path: &[u8],
    file: &dyn Source,
    size: u64,
    origin: Option<&[u8]>,
) -> Result<()> {
    // Like a memfd, this has nothing beside or above it.
    let tool = Subject { context, path, origin: origin.unwrap_or(b"/dev/null"), is_sdk: false };
    let image = tool.check(file, size)?;
    let entry_points = ["rocprofiler_configure", "rocprofiler_configure_attach"];
    if let Some(name) = entry_points.into_iter().find(|name| image.function(name).is_none()) {
        context.warn(format_args!("{tool} does not export {}, so it will likely not work", name));
    }
    Ok(())
}

/// ROCm aborts on an SDK that it cannot load, as on a tool.
pub(super) fn check_sdk(context: &Context) -> Result<()> {
    if context.target.libraries.modules().any(|module| module.is_named(SDK)) {
        return Ok(());
    }
    match find_sdk(context) {
        Ok(node) => {
            let Ok(file) = node.open() else { return Ok(()) };
            let sdk = Subject { context, path: &node.path, origin: split_last(&node.path, b'/').0, is_sdk: true };
            sdk.check(&file, node.metadata.size)?;
        }
        Err(Absent::Surely) => bail!(NoSdk, "its ROCm has no {}.so", SDK),
        Err(Absent::Perhaps) => context.warn(format_args!("we cannot find its {}.so; ROCm aborts without one", SDK)),
    }
    Ok(())
}

impl Subject<'_> {
    fn check<'f>(&self, file: &'f dyn Source, size: u64) -> Result<PageBox<Image<'f>>> {
        let invalid = |flaw: &str| error!(ToolInvalid, "{self} {}", flaw);
        let image = loadable(file, size).map_err(invalid)?;
        for offset in image.needed() {
            self.check_dependency(&image, &image.text(offset).ok_or_else(|| invalid("has a damaged string table"))?)?;
        }
        Ok(image)
    }

    fn check_dependency(&self, image: &Image, name: &[u8]) -> Result<()> {
        let (context, shown) = (self.context, Shown(name));
        let mut search = Search::new(context, name);
        let is_musl = search.is_musl;
        let for_musl = is_one_of(name, "libc.so libc.musl-x86_64.so.1");
        if for_musl && is_musl {
            return Ok(());
        }
        if for_musl || (is_musl && name == b"libc.so.6") {
            let [built, used] = if is_musl { ["glibc", "musl"] } else { ["musl", "glibc"] };
            bail!(ToolInvalid, "{self} was built for {}, and the target uses {}", built, used);
        }
        // musl ignores versions.
        let check_versions = |provider: &Image| match image.missing_version(name, provider).filter(|_| !is_musl) {
            Some(version) => {
                bail!(ToolDependency, "{self} needs {} from {shown}, and the target's is older", Shown(&version))
            }
            None => Ok(()),
        };
        if let Some(provider) = context.loaded(name) {
            return check_versions(&provider);
        }
        // The loader also knows a library by the name that it was asked for, which we cannot read.
        search.is_unsure |= context.target.libraries.modules().any(|module| module.file_name() == name);
        let is_found = if contains(name, b"/") {
            search.at(name)
        } else {
            search.on_behalf_of(image, self.origin) || (!self.is_sdk && is_loaded_with_sdk(context, name))
        };
        match search.found {
            Some(node) => {
                let unfit = |flaw: &str| error!(ToolDependency, "{self} needs {}, which {}", Shown(&node.path), flaw);
                if node.is_mounted(StatVfsMountFlags::NOEXEC) {
                    return Err(unfit(NOEXEC));
                }
                let Ok(file) = node.open() else { return Ok(()) };
                check_versions(&*loadable(&file, node.metadata.size).map_err(unfit)?)
            }
            None if is_found => Ok(()),
            None if search.is_unsure => {
                context.warn(format_args!("{self} needs {shown}, which the target's loader may not find"));
                Ok(())
            }
            None => {
                bail!(ToolDependency, "{self} needs {shown}, which the target's loader will not find or may not read")
            }
        }
    }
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

enum Absent {
    Surely,
    /// There is a place that we could not look into.
    Perhaps,
}

fn find_sdk(context: &Context) -> Result<PageBox<Node>, Absent> {
    let mut is_unsure = context.environment.get_filled(SDK_PATH).is_some();
    for name in [&b"librocprofiler-sdk.so"[..], b"librocprofiler-sdk.so.1"] {
        let mut search = Search::new(context, name);
        let _ = search.in_rocm() || search.in_system();
        is_unsure |= search.is_unsure;
        if let Some(node) = search.found {
            return Ok(node);
        }
    }
    Err(if is_unsure { Absent::Perhaps } else { Absent::Surely })
}

/// ROCm loads its SDK, and so the SDK's own dependencies, before any tool.
fn is_loaded_with_sdk(context: &Context, name: &[u8]) -> bool {
    let Ok(Ok(file)) = find_sdk(context).map(|sdk| sdk.open()) else { return false };
    Image::of_file(&file).is_some_and(|sdk| {
        sdk.entry(DT_SONAME)
            .into_iter()
            .chain(sdk.needed())
            .any(|offset| sdk.text(offset).is_some_and(|text| *text == *name))
    })
}
