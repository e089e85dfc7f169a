//! Delivering tools that exist only on our side, as memfds in the target.

use rustix::fd::AsFd;
use rustix::fs::{CWD, FileType, OFlags, fstat};
use rustix::io::Errno;

use super::{Scene, Tool, add_element, check, elements};
use crate::error::{Error, Reason, Result};
use crate::front::{Front, GRACE, Level, Patience};
use crate::inject::Task;
use crate::process::Process;
use crate::process::stat::Stat;
use crate::rocm::Plan;
use crate::rocm::state::Step;
use crate::sys::clock::Time;
use crate::sys::file;
use crate::sys::pages::{Bytes, PageVec};
use crate::text::{Shown, split_last};
use crate::{bail, error};

/// The longest name that `memfd_create` takes. It is only a label, shown in `maps`.
const MAX_LABEL: usize = 249;

/// The files, read once, so that what is checked is what every target gets.
pub struct Parcel<'a> {
    list: &'a [u8],
    files: PageVec<Bytes>,
    hash: u64,
}

impl<'a> Parcel<'a> {
    pub fn read(list: &'a [u8]) -> Result<Self> {
        let (mut files, mut hash) = (PageVec::new(), 0xcbf2_9ce4_8422_2325u64);
        for path in elements(list) {
            let unreadable =
                |errno| error!(ToolMissing, "cannot read the tool {} to send it: {}", Shown(path), Reason(errno));
            let file = file::open(CWD, path, OFlags::RDONLY | OFlags::NONBLOCK).map_err(unreadable)?;
            if FileType::from_raw_mode(fstat(&file).map_err(unreadable)?.st_mode) != FileType::RegularFile {
                bail!(ToolInvalid, "the tool path {} does not refer to a regular file", Shown(path));
            }
            let contents = file::read_all(file.as_fd()).map_err(unreadable)?;
            // FNV-1a: this only has to notice that the user has rebuilt the tool.
            hash = contents.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
            files.push(contents)?;
        }
        Ok(Self { list, files, hash: hash | 1 })
    }

    /// The tool for one target: the copy that it already has, or one still to be delivered.
    pub fn choose(&self, scene: &Scene) -> Result<Tool> {
        match Tool::earlier(scene)? {
            Some(earlier) if earlier.sent == self.hash => return Ok(earlier),
            Some(earlier) => return Err(earlier.changed(self.list)),
            None => {}
        }
        for (path, contents) in elements(self.list).zip(self.files.iter()) {
            check::check_library(scene, path, contents, contents.len() as u64, None)?;
        }
        check::check_sdk(scene);
        check_proc(scene)?;
        Ok(Tool { string: PageVec::new(), loaded: None, sent: self.hash, is_stock: super::has_stock(self.list) })
    }

    /// Delivers the files if `plan` is still waiting for them. Its helper thread must be running.
    pub fn deliver(&self, plan: &mut Plan, timeout: Time, front: &dyn Front) -> Result<()> {
        if plan.tool().is_none_or(|tool| !tool.string.is_empty()) {
            return Ok(());
        }
        let process = Process::reopen(plan.identity)?;
        let inner_pid = process.status()?.inner_pid;
        let mut string = PageVec::new();
        for (path, contents) in elements(self.list).zip(self.files.iter()) {
            let name = split_last(path, b'/').1;
            let task = Task::StoreFile { name: &name[..name.len().min(MAX_LABEL)], contents };
            let patience = Patience::new(front, GRACE);
            let call = loop {
                match plan.start_task(&process, Step::SendTool, task, front) {
                    Err(error) if error.cause().is_passing() && patience.wait() => {}
                    result => break result?.0,
                }
            };
            let descriptor = match call.finish(&process, timeout)? {
                error @ -4095..0 => {
                    return Err(Error::system("store the tool in it", Errno::from_raw_os_error(-error)));
                }
                descriptor => descriptor,
            };
            // Not /proc/self: children inherit the string, and abort if it means nothing to them.
            let inner_path = file::name(format_args!("/proc/{inner_pid}/fd/{descriptor}"));
            front.say(Level::Step, process.pid, format_args!("sent {} as {inner_path}", Shown(path)));
            add_element(&mut string, inner_path.as_bytes())?;
        }
        plan.set_tool_string(string)
    }
}

/// A memfd has a path only if the target has a `/proc` in which it is under its own PID.
fn check_proc(scene: &Scene) -> Result<()> {
    let target = scene.target;
    let node = scene.root.walk(file::name(format_args!("/proc/{}/stat", target.status.inner_pid)).as_bytes())?;
    let stat = node.open().and_then(|file| file::read_all(file.as_fd())).ok().and_then(|text| Stat::parse(&text));
    if stat.is_none_or(|stat| stat.started != target.process.identity().started || stat.is_dead) {
        bail!(NoProc, "the target has no /proc of its own, through which to load a tool that is sent");
    }
    Ok(())
}
