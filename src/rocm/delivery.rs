//! Storing the files of `--send-tool` in the target, as memfds.

use rustix::io::Errno;

use super::Plan;
use super::state::Step;
use super::tool::add_element;
use super::tool::send::Parcel;
use crate::error::{Error, Result};
use crate::front::{Front, GRACE, Level, Patience};
use crate::inject::Task;
use crate::process::Process;
use crate::sys::clock::Time;
use crate::sys::file;
use crate::sys::pages::PageVec;
use crate::text::{Shown, split_last};

/// The longest name that `memfd_create` takes. It is only a label, shown in `maps`.
const MAX_LABEL: usize = 249;

impl Plan {
    /// Delivers the files if the plan is still waiting for them. Its helper thread must be running.
    pub fn deliver(&mut self, parcel: &Parcel, timeout: Time, front: &dyn Front) -> Result<()> {
        if self.tool().is_none_or(|tool| !tool.string.is_empty()) {
            return Ok(());
        }
        let process = Process::reopen(self.identity)?;
        let inner_pid = process.status()?.inner_pid;
        let mut string = PageVec::new();
        for (path, contents) in parcel.files() {
            let name = split_last(path, b'/').1;
            let task = Task::StoreFile { name: &name[..name.len().min(MAX_LABEL)], contents };
            let patience = Patience::new(front, GRACE);
            let call = loop {
                match self.start_task(&process, Step::SendTool, task, front) {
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
        self.set_tool_string(string)
    }
}
