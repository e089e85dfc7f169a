//! Telling a thread that gets no CPU, which is waited for, from one that is busy, which is refused.

use rustix::process::Pid;

use crate::bail;
use crate::error::Result;
use crate::frontend::{Frontend, GRACE, Level};
use crate::process::Process;
use crate::sys::clock::{self, Age, Time};

/// A helper thread needs next to none of these to get back into its wait.
const FEW_TICKS: u64 = 5;

/// The wait for one thread, during one step.
pub struct Starvation {
    tid: Pid,
    began: Time,
    ran_before: u64,
    has_warned: bool,
}

impl Starvation {
    /// Whether this is more than the usual moment.
    pub fn is_long(&self) -> bool {
        self.has_warned
    }

    /// Whether the thread lacks only a CPU. Fails once it has for `timeout`.
    pub fn watch(
        watched: &mut Option<Self>,
        process: &Process,
        tid: Pid,
        timeout: Time,
        frontend: &dyn Frontend,
    ) -> Result<bool> {
        let Some(stat) = process.thread_stat(tid).filter(|stat| stat.state == b'R') else { return Ok(false) };
        watched.take_if(|watched| watched.tid != tid);
        let watched =
            watched.get_or_insert(Self { tid, began: clock::monotonic(), ran_before: stat.ran, has_warned: false });
        if stat.ran > watched.ran_before.saturating_add(FEW_TICKS) {
            return Ok(false);
        }
        let waited = clock::since(watched.began);
        if waited > timeout.max(GRACE) {
            bail!(Starved, "its thread {tid} has been ready to run for {}, and gets no CPU", Age(waited));
        }
        if waited > GRACE && !core::mem::replace(&mut watched.has_warned, true) {
            frontend.say(Level::Warning, process.pid, format_args!("its thread {tid} gets no CPU; waiting for it"));
        }
        Ok(true)
    }
}
