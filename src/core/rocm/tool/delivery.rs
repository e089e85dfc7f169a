//! Tools that exist only on our side, and are to be sent into the target.

use rustix::fd::AsFd;
use rustix::fs::{CWD, OFlags};

use super::check::Loader;
use super::choice::{HAS_STOCK, Tool, elements, has_stock};
use crate::buffer::pages::{Bytes, PageVec};
use crate::buffer::text::Escaped;
use crate::error::{Reason, Result};
use crate::process::root::Root;
use crate::process::stat::Stat;
use crate::rocm::target::{Context, Inspection};
use crate::sys::file::{self, Metadata};
use crate::{bail, error};

/// The files, read once, so that what is checked is what every target gets.
pub struct ToolFiles<'a> {
    list: &'a [u8],
    files: PageVec<Bytes>,
    hash: u64,
}

impl<'a> ToolFiles<'a> {
    pub fn read(list: &'a [u8]) -> Result<Self> {
        let (mut files, mut hash) = (PageVec::new(), 0xcbf2_9ce4_8422_2325u64);
        for path in elements(list) {
            let unreadable =
                |errno| error!(ToolMissing, "cannot read the tool {} to send it: {}", Escaped(path), Reason(errno));
            let file = file::open(CWD, path, OFlags::RDONLY | OFlags::NONBLOCK).map_err(unreadable)?;
            if !Metadata::of(&file).map_err(unreadable)?.is_file() {
                bail!(ToolInvalid, "the tool path {} does not refer to a regular file", Escaped(path));
            }
            let contents = file::read_all(file.as_fd()).map_err(unreadable)?;
            // FNV-1a: this only has to notice that the user has rebuilt the tool.
            hash = contents.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
            files.push(contents)?;
        }
        Ok(Self { list, files, hash: hash << 2 | 1 | if has_stock(list) { HAS_STOCK } else { 0 } })
    }

    /// Each path with its contents.
    pub fn files(&self) -> impl Iterator<Item = (&[u8], &Bytes)> {
        elements(self.list).zip(self.files.iter())
    }

    /// The tool for one target: the copy that it already has, or one still to be delivered.
    pub fn choose(&self, context: &Context) -> Result<Tool> {
        match Tool::earlier(context)? {
            Some(earlier) if earlier.sent == self.hash => return Ok(earlier),
            Some(earlier) => return Err(earlier.changed(self.list)),
            None => {}
        }
        let mut loader = Loader::new(context);
        for (path, contents) in self.files() {
            loader.load_tool(path, contents, contents.len() as u64, None)?;
        }
        let sdk = loader.finish()?;
        check_proc(context.target, &context.root)?;
        Ok(Tool { string: PageVec::new(), loaded: None, sdk, sent: self.hash, is_stock: self.hash & HAS_STOCK != 0 })
    }
}

/// A memfd has a path only if the target has a `/proc` in which it is under its own PID.
pub(in crate::rocm) fn check_proc(target: &Inspection, root: &Root) -> Result<()> {
    let node = root.walk(file::name(format_args!("/proc/{}/stat", target.status.inner_pid)).as_bytes())?;
    let stat = node.open().and_then(|file| file::read_all(file.as_fd())).ok().and_then(|text| Stat::parse(&text));
    if stat.is_none_or(|stat| stat.started != target.process.identity().started || stat.is_dead) {
        bail!(NoProc, "the target has no /proc of its own, through which to load a tool that is sent");
    }
    Ok(())
}
