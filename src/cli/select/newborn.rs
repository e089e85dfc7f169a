//! Waiting for a process that has only just been started, and has yet to load ROCm.

use rocinject_core::frontend::{Backoff, GRACE};
use rocinject_core::process::Process;
use rocinject_core::process::tree::{family, for_each_process};
use rocinject_core::rocm::target::detect::{has_loaded_rocm, is_rocm};
use rocinject_core::sys::clock::{self, Time};
use rustix::process::Pid;

use super::matching::{Titles, matches};
use super::title::Title;
use crate::options::selectors::Selectors;
use crate::ui::console::Console;

/// An older process that has no ROCm is refused at once.
const YOUNG: Time = Time::from_secs(5);

/// Waits a little while a tree that is given by PID is young and has no ROCm in it.
pub fn await_named(selectors: &Selectors, console: &Console) {
    let backoff = Backoff::new(console, GRACE);
    for &pid in &selectors.pids {
        while Process::open(pid).is_ok_and(|process| is_newborn(&process, selectors)) && backoff.wait() {}
    }
}

/// Whether some young process with no ROCm has a title that is looked for.
pub fn is_expected(selectors: &Selectors) -> bool {
    let (titles, mut is_found) = (Titles::new(), false);
    let _ = for_each_process(&mut |process| {
        if !is_found && is_young(process) {
            let title = Title::of(process).whole();
            is_found = selectors.texts.iter().any(|text| matches(&title, text)) && !titles.is_ours(&title);
        }
        Ok(())
    });
    is_found
}

fn is_young(process: &Process) -> bool {
    // `/proc` counts in hundredths of a second.
    clock::boot() - Time::from_millis(process.identity().started.saturating_mul(10)) < YOUNG
}

fn is_newborn(process: &Process, selectors: &Selectors) -> bool {
    let has_rocm = |&pid: &Pid| Process::open(pid).is_ok_and(|process| is_rocm(&process));
    let has_rocm_below = || {
        selectors.children != Some(false) && family(process.pid).is_ok_and(|family| family[1..].iter().any(has_rocm))
    };
    is_young(process) && !has_loaded_rocm(process) && !is_rocm(process) && !has_rocm_below()
}
