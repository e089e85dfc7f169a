//! Whether the target could load a tool. What will surely fail is refused, and what may needs `--force`.

use core::ffi::CStr;
use core::fmt;

use elf::abi::{DF_1_NOOPEN, DF_1_PIE, DT_FLAGS_1, DT_RPATH, DT_RUNPATH, DT_SONAME, DT_SYMTAB};
use rustix::fs::StatVfsMountFlags;

use super::search::{Library, RunPath, Search};
use crate::buffer::pages::{Bytes, PageBox, PageVec};
use crate::buffer::text::{Escaped, contains, split_last};
use crate::error::{Attempt, Cause, Error, Result};
use crate::memory::Source;
use crate::rocm::SDK_LIBRARY;
use crate::rocm::settings::{SDK_PATH, is_one_of};
use crate::rocm::target::Context;
use crate::symbols::Image;
use crate::{bail, error};

pub(super) const NOEXEC: &str = "is on a file system that is mounted noexec";
/// The one name by which every register library looks for the SDK.
const SDK_NAME: &[u8] = b"librocprofiler-sdk.so";
/// The stock tool and the SDK bring about thirty.
const MAX_LIBRARIES: usize = 4096;

/// Follows the target's loader through an attach: the SDK and all that it needs, and then each tool.
pub(super) struct Loader<'a> {
    context: &'a Context<'a>,
    /// What it will have loaded so far, in its own order.
    dependencies: PageVec<Dependency>,
    /// The SDK's path, if ROCm must be told it. A fault of the SDK waits here, since one of a tool says more.
    sdk: Result<Option<Bytes>>,
}

struct Dependency {
    /// What it was asked for by, and its SONAME. Either finds it again.
    names: [Bytes; 2],
    /// Empty if it is not a file of the target's.
    path: Bytes,
    /// The library that asked for it, and the directories that it passes on to those that it asks for.
    parent: Option<usize>,
    passes_on: Option<RunPath>,
}

/// A library that ROCm will load, or one that it needs.
#[derive(Clone, Copy)]
struct Subject<'a> {
    path: &'a [u8],
    is_sdk: bool,
    through: Option<&'a [u8]>,
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.is_sdk { "its SDK " } else { "the tool " })?;
        Escaped(self.path).fmt(out)?;
        self.through.iter().try_for_each(|library| write!(out, ", through {},", Escaped(library)))
    }
}

/// Checks the SDK for a tool that calls `functions`. With `must_be_found`, a doubt is a refusal.
/// Returns its path, if ROCm would not find it.
pub(in crate::rocm) fn check_sdk_for(
    context: &Context,
    functions: &[&CStr],
    must_be_found: bool,
) -> Result<Option<Bytes>> {
    let Loader { dependencies, sdk, .. } = Loader::new(context);
    let told = sdk?;
    // The SDK is the first that is brought, unless it could not be read.
    let Some(Dependency { path, .. }) = dependencies.first() else {
        return if must_be_found {
            Err(error!(NoSdk, "we cannot read a {} in its ROCm", Escaped(SDK_NAME)))
        } else {
            Ok(told)
        };
    };
    let file = context.root.walk(path)?.open().to("read its SDK")?;
    let image = Image::of_file(&file);
    let is_missing = |name: &&str| image.as_ref().is_none_or(|image| image.function(name).is_none());
    match functions.iter().filter_map(|name| name.to_str().ok()).find(is_missing) {
        Some(name) => bail!(SdkUnsupported, "its SDK {} has no {name}", Escaped(path)),
        None => Ok(told),
    }
}

impl<'a> Loader<'a> {
    pub fn new(context: &'a Context) -> Self {
        let mut loader = Self { context, dependencies: PageVec::new(), sdk: Ok(None) };
        loader.sdk = loader.load_sdk();
        loader
    }

    /// Checks the contents of a tool. `given_path` is its absolute path in the target, if it has one.
    pub fn load_tool(&mut self, path: &[u8], file: &dyn Source, size: u64, given_path: Option<&[u8]>) -> Result<()> {
        let (tool, before) = (Subject { path, is_sdk: false, through: None }, self.dependencies.len());
        let image = match self.load(tool, file, size, given_path.unwrap_or_default()) {
            Ok(image) => image,
            Err(error) => {
                while self.dependencies.len() > before {
                    self.dependencies.pop();
                }
                // The SDK may have been meant to bring what the tool lacks.
                return Err(match &self.sdk {
                    Err(fault) if error.cause() == Cause::ToolDependency => {
                        Error::new(fault.cause(), format_args!("{}", fault.detail()))
                    }
                    _ => error,
                });
            }
        };
        let entry_points = ["rocprofiler_configure", "rocprofiler_configure_attach"];
        if let Some(name) = entry_points.into_iter().find(|name| image.function(name).is_none()) {
            self.context.warn(format_args!("{tool} does not export {}, so it will likely not work", name));
        }
        Ok(())
    }

    /// ROCm aborts on an SDK that it cannot load, as on a tool. Returns its path, if ROCm would not find it.
    pub fn finish(self) -> Result<Option<Bytes>> {
        self.sdk
    }

    fn load_sdk(&mut self) -> Result<Option<Bytes>> {
        let context = self.context;
        let mut search = Search::new(context, SDK_NAME);
        let told = context.environment.get_filled(SDK_PATH);
        let loaded = context.target.libraries.modules().find(|module| module.is_named(SDK_LIBRARY));
        let is_told = told.is_some_and(|path| contains(path, b"/") && search.at(path));
        let is_known = is_told || search.in_rocm() || search.in_system();
        if let Some(loaded) = loaded {
            // The loader knows it by this name, even if its file has gone.
            return Ok(if is_known { None } else { Some(Bytes::concat(&[loaded.path()])?) });
        }
        let mut versioned = Search::new(context, b"librocprofiler-sdk.so.1");
        let _ = is_known || versioned.in_rocm() || versioned.in_system();
        let Some(Library { node, given_path }) = search.found.or(versioned.found) else {
            if !search.is_unsure && !versioned.is_unsure && told.is_none_or(|path| contains(path, b"/")) {
                bail!(NoSdk, "its ROCm has no {}", Escaped(SDK_NAME));
            }
            let message = format_args!("we cannot find its {}; ROCm aborts without one", Escaped(SDK_NAME));
            context.risk(Cause::NeedsForce, message)?;
            return Ok(None);
        };
        if let Ok(file) = node.open() {
            self.load(
                Subject { path: &node.path, is_sdk: true, through: None },
                &file,
                node.metadata.size,
                &given_path,
            )?;
        }
        Ok((!is_told && (!is_known || told.is_some())).then_some(given_path))
    }

    /// One `dlopen`: the library, and then what it needs, breadth first.
    fn load<'f>(
        &mut self,
        subject: Subject,
        file: &'f dyn Source,
        size: u64,
        given_path: &[u8],
    ) -> Result<PageBox<Image<'f>>> {
        let image = loadable(file, size).map_err(|defect| error!(ToolInvalid, "{subject} {}", defect))?;
        let first = self.dependencies.len();
        self.add(given_path, given_path, &image, None)?;
        self.load_needed(subject, &image, first)?;
        let mut next = first + 1;
        while let Some(path) = self.dependencies.get(next).map(|library| Bytes::concat(&[&library.path])).transpose()? {
            if let Ok(file) = self.context.root.walk(&path)?.open()
                && let Some(image) = Image::of_file(&file)
            {
                self.load_needed(Subject { through: Some(&path), ..subject }, &image, next)?;
            }
            next += 1;
        }
        Ok(image)
    }

    fn add(&mut self, name: &[u8], path: &[u8], image: &Image, parent: Option<usize>) -> Result<()> {
        if self.dependencies.len() == MAX_LIBRARIES {
            bail!(Limit, "the tool needs more than {MAX_LIBRARIES} libraries");
        }
        let list = image.text_of(DT_RUNPATH).or_else(|| image.text_of(DT_RPATH));
        let passes_on = match list.filter(|_| Search::new(self.context, name).inherits(image)) {
            Some(list) => Some(RunPath { list, origin: Bytes::concat(&[origin_of(path)])? }),
            None => None,
        };
        let names = [Bytes::concat(&[name])?, image.text_of(DT_SONAME).unwrap_or_default()];
        Ok(self.dependencies.push(Dependency { names, path: Bytes::concat(&[path])?, parent, passes_on })?)
    }

    /// `image` is that of the library at `index`.
    fn load_needed(&mut self, subject: Subject, image: &Image, index: usize) -> Result<()> {
        image.needed().try_for_each(|offset| {
            let name = image.text(offset).ok_or_else(|| error!(ToolInvalid, "{subject} has a damaged string table"))?;
            self.load_dependency(subject, image, index, &name)
        })
    }

    fn load_dependency(&mut self, subject: Subject, image: &Image, index: usize, name: &[u8]) -> Result<()> {
        let (context, shown) = (self.context, Escaped(name));
        let mut search = Search::new(context, name);
        let is_musl = search.is_musl;
        let for_musl = is_one_of(name, "libc.so libc.musl-x86_64.so.1");
        if for_musl && is_musl {
            return Ok(());
        }
        if for_musl || (is_musl && name == b"libc.so.6") {
            let [built, used] = if is_musl { ["glibc", "musl"] } else { ["musl", "glibc"] };
            bail!(ToolInvalid, "{subject} was built for {}, and the target uses {}", built, used);
        }
        // musl ignores versions.
        let check_versions = |provider: &Image| match image.missing_version(name, provider).filter(|_| !is_musl) {
            Some(version) => {
                bail!(ToolDependency, "{subject} needs {} from {shown}, and the target's is older", Escaped(&version))
            }
            None => Ok(()),
        };
        if let Some(provider) = context.loaded(name) {
            return check_versions(&provider);
        }
        if let Some(library) =
            self.dependencies.iter().find(|library| library.names.iter().any(|known| **known == *name))
        {
            let Ok(file) = context.root.walk(&library.path)?.open() else { return Ok(()) };
            return Image::of_file(&file).map_or(Ok(()), |provider| check_versions(&provider));
        }
        // The loader also knows a library by the name that it was asked for, which we cannot read.
        search.is_unsure |= context.target.libraries.modules().any(|module| module.file_name() == name);
        if !self.find(&mut search, image, index, name) && !is_musl {
            search.looks_for_variants = true;
            search.is_unsure |= self.find(&mut search, image, index, name);
            search.found = None;
        }
        match search.found {
            Some(Library { node, given_path }) => {
                let unfit =
                    |defect: &str| error!(ToolDependency, "{subject} needs {}, which {}", Escaped(&node.path), defect);
                if node.is_mounted(StatVfsMountFlags::NOEXEC) {
                    return Err(unfit(NOEXEC));
                }
                let Ok(file) = node.open() else { return Ok(()) };
                let provider = loadable(&file, node.metadata.size).map_err(unfit)?;
                check_versions(&provider)?;
                self.add(name, &given_path, &provider, Some(index))
            }
            None if search.is_unsure => {
                let message = format_args!(
                    "{subject} needs {shown}, which the target's loader may not find; ROCm aborts without it"
                );
                context.risk(Cause::NeedsForce, message)
            }
            None => {
                bail!(
                    ToolDependency,
                    "{subject} needs {shown}, which the target's loader will not find or may not read"
                )
            }
        }
    }

    fn find(&self, search: &mut Search, image: &Image, index: usize, name: &[u8]) -> bool {
        let library = &self.dependencies[index];
        if contains(name, b"/") {
            return search.at(name);
        }
        let above = core::iter::successors(library.parent, |&index| self.dependencies[index].parent);
        let inherited = above.filter_map(|index| self.dependencies[index].passes_on.as_ref());
        search.needed_by(image, origin_of(&library.path), inherited)
    }
}

/// A memfd has nothing beside or above it.
fn origin_of(path: &[u8]) -> &[u8] {
    if path.is_empty() { b"/dev/null" } else { split_last(path, b'/').0 }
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
