//! The thread that ends a capture on time, and watches what the stock tool spills. It ends with the capture.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use rocinject_runtime::sys::time::Clock;
use rocinject_runtime::sys::{self, futex, process};
use rocinject_runtime::thread::{Start, Thread};

/// The tool writes its files on this stack.
const STACK_SIZE: usize = 8 << 20;

pub type Deadline = (Clock, u64);

/// Counts the windows that have ended. A thread serves the one that was next when it started.
static ENDED: AtomicU32 = AtomicU32::new(0);

/// The latest thread, and the window that it serves.
pub static THREAD: Thread = Thread::none();
static SERVED: AtomicU32 = AtomicU32::new(0);

/// The thread inherits the call's signal mask, which blocks all but faults. `run` must call [`serve`].
pub fn start(run: Start) -> sys::Result<()> {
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

/// Calls `work` at each deadline that it returns, while the window is open.
pub fn serve(window: usize, work: fn(&dyn Fn() -> bool) -> Option<Deadline>) {
    let window = window as u32;
    let is_open = || ENDED.load(SeqCst) == window;
    process::name_thread(c"rocinject-timer");
    while is_open()
        && let Some(deadline) = work(&is_open)
    {
        while is_open() && futex::wait(&ENDED, window, Some(deadline)) != Err(sys::ETIMEDOUT) {}
    }
}
