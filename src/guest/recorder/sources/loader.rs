//! Taking turns at the list of loaded libraries.
//!
//! Walking it holds a lock that glibc does not reset in a forked child, which would then hang in its first `dlopen`.
//! So a fork waits for our walk to end, and no walk starts during a fork.

#![allow(unsafe_code)]

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use rocinject_runtime::lock::Lock;
use rocinject_runtime::module;
use rocinject_runtime::sys::time::{self, MILLISECOND};

/// Both waits are bounded, since the job's own locks could close a circle with them.
const WAIT_MILLISECONDS: usize = 200;
/// A child that is forked during a walk finds the loader locked, and a walk can be slow on a network file system.
const FORK_WAIT_MILLISECONDS: usize = 30_000;

static LOCK: Lock<()> = Lock::new(());
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Runs `work`, which may walk the list and change our hooks. `None` if forks kept it from running.
pub fn exclusively<R>(mut work: impl FnMut() -> R) -> Option<R> {
    for _ in 0..WAIT_MILLISECONDS {
        // This read is also a barrier between taking the lock and looking for forks.
        match LOCK.with(|()| (FORKS.fetch_add(0, SeqCst) == 0).then(&mut work))? {
            Some(result) => return Some(result),
            None => time::sleep(MILLISECOND),
        }
    }
    None
}

/// A number that is never 0, and grows whenever a library is loaded or unloaded.
pub fn changes() -> u64 {
    module::find_map(|module| Some(module.changes())).unwrap_or(0) + 1
}

/// Whether the list has changed since the last call. One `dlopen` may bring hundreds of libraries.
pub fn is_news() -> bool {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let changes = changes();
    SEEN.swap(changes, Relaxed) != changes
}

pub extern "C" fn before_fork() {
    FORKS.fetch_add(1, SeqCst);
    (0..FORK_WAIT_MILLISECONDS).take_while(|_| !LOCK.is_free()).for_each(|_| time::sleep(MILLISECOND));
}

pub extern "C" fn after_fork_in_parent() {
    FORKS.fetch_sub(1, SeqCst);
}

pub fn after_fork_in_child() {
    FORKS.store(0, Relaxed);
    // SAFETY: a forked child has one thread, which is here.
    unsafe { LOCK.reset(()) };
}
