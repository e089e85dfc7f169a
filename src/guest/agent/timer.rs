//! The thread that ends a window. It lives only as long as the window does.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use rocinject_runtime::sys::time::Clock;
use rocinject_runtime::sys::{self, futex, process};
use rocinject_runtime::thread::Thread;

use crate::capture;

/// The tool writes its files on this stack.
const STACK_SIZE: usize = 8 << 20;

pub type Deadline = (Clock, u64);

/// Counts the windows that have ended. A thread serves the one that was next when it started.
static ENDED: AtomicU32 = AtomicU32::new(0);

/// The latest thread, and the window that it serves.
pub static THREAD: Thread = Thread::none();
static SERVED: AtomicU32 = AtomicU32::new(0);

/// The thread inherits the call's signal mask, which blocks all but faults.
pub fn start() -> sys::Result<()> {
    SERVED.store(ENDED.load(SeqCst), SeqCst);
    THREAD.spawn(run, SERVED.load(SeqCst) as usize, STACK_SIZE)
}

/// Waits for a thread whose window has ended, and frees it. It may need the lock to get there.
pub fn reap() {
    if SERVED.load(SeqCst) != ENDED.load(SeqCst) {
        THREAD.join();
    }
}

pub fn cancel() {
    ENDED.fetch_add(1, SeqCst);
    futex::wake_all(&ENDED);
}

extern "C" fn run(window: usize) -> usize {
    let window = window as u32;
    let is_open = || ENDED.load(SeqCst) == window;
    process::name_thread(c"rocinject-timer");
    while is_open()
        && let Some(deadline) = capture::end_if_due(is_open)
    {
        while is_open() && futex::wait(&ENDED, window, Some(deadline)) != Err(sys::ETIMEDOUT) {}
    }
    0
}
