//! Giving the job back the signal handlers that a tool replaces.

use core::ffi::CStr;

use rocinject_runtime::lock::ForkVisible;
use rocinject_runtime::sys::signal::Disposition;

use crate::modules;

type Dispositions = [Disposition; 64];

/// Those from before the call that is running, for a child that is forked meanwhile.
static SAVED: ForkVisible<Dispositions> = ForkVisible::new();

/// Runs `call`, which may load the colon-separated `tools`. The job may make changes of its own
/// meanwhile, so only handlers in the profiler's code go afterwards.
pub fn keeping_handlers<R>(tools: &CStr, call: impl FnOnce() -> R) -> R {
    let saved = core::array::from_fn(|index| Disposition::of(index + 1));
    SAVED.expose(&saved, || {
        let result = call();
        restore(&saved, |handler| modules::is_profiler(handler, tools));
        result
    })
}

/// The loader's lock may be held for good in a child, so the tool's handler is known instead as
/// the one that has taken SIGILL.
pub fn restore_in_child() {
    const SIGILL: usize = 4;
    SAVED.take_in_child(|saved| {
        let taken = Disposition::of(SIGILL).handler;
        restore(saved, |handler| handler == taken && taken != saved[SIGILL - 1].handler);
    });
}

fn restore(saved: &Dispositions, is_tools: impl Fn(usize) -> bool) {
    for (signal, saved) in (1..).zip(saved) {
        let present = Disposition::of(signal);
        if present != *saved && is_tools(present.handler) && Disposition::of(signal) == present {
            saved.apply_to(signal);
        }
    }
}
