//! Threads of the target's C library. Code that calls into libc or ROCm cannot run on a bare `clone`.

#![allow(unsafe_code)]

use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::library::of_libc;
use crate::sys::{ENOSYS, Result};
use crate::weak;

pub type Start = extern "C" fn(usize) -> usize;

/// As large as `pthread_attr_t`.
type Attributes = [u64; 7];
type SignalSet = [u64; 16];

// SAFETY: these are the standard declarations, and every libc has them in its main library.
unsafe extern "C" {
    safe fn pthread_attr_init(attributes: &mut Attributes) -> c_int;
    safe fn sigfillset(set: &mut SignalSet) -> c_int;
    safe fn sigprocmask(how: c_int, set: &SignalSet, old: Option<&mut SignalSet>) -> c_int;
}

/// A place for one thread that has been started and not yet joined.
#[derive(Default)]
pub struct Thread(AtomicUsize);

impl Thread {
    pub const fn none() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// The thread has the caller's signal mask. The size is given since musl's default is only 128 KiB.
    pub fn spawn(&self, start: Start, argument: usize, stack_size: usize) -> Result<()> {
        type Create = extern "C" fn(&mut usize, &Attributes, Start, usize) -> c_int;
        type SetStackSize = extern "C" fn(&mut Attributes, usize) -> c_int;
        let create = import(weak!(pthread_create: Create), c"pthread_create").ok_or(ENOSYS)?;
        let set_stack_size = import(weak!(pthread_attr_setstacksize: SetStackSize), c"pthread_attr_setstacksize");
        let (mut attributes, mut handle) = (Attributes::default(), 0);
        pthread_attr_init(&mut attributes);
        // glibc takes the program's thread-local variables out of the stack, and would leave us as little as 2 KiB.
        let taken = weak!(__pthread_get_minstack: extern "C" fn(&Attributes) -> usize).map_or(0, |of| of(&attributes));
        set_stack_size.ok_or(ENOSYS)?(&mut attributes, stack_size + taken);
        let result = create(&mut handle, &attributes, start, argument);
        self.0.store(if result == 0 { handle } else { 0 }, Relaxed);
        if result == 0 { Ok(()) } else { Err(result as u16) }
    }

    pub fn join(&self) {
        if let handle @ 1.. = self.0.swap(0, Relaxed) {
            let join = import(weak!(pthread_join: extern "C" fn(usize, usize) -> c_int), c"pthread_join");
            join.map(|join| join(handle, 0));
        }
    }

    /// Lets the thread free its own stack when it ends.
    pub fn detach(&self) {
        if let handle @ 1.. = self.0.swap(0, Relaxed) {
            import(weak!(pthread_detach: extern "C" fn(usize) -> c_int), c"pthread_detach")
                .map(|detach| detach(handle));
        }
    }

    /// For a forked child, which does not have the thread.
    pub fn forget(&self) {
        self.0.store(0, Relaxed);
    }
}

/// The function `name` as we imported it, or else from a libpthread that we could not see.
fn import<F: Copy>(imported: Option<F>, name: &CStr) -> Option<F> {
    // SAFETY: each caller has imported the function of that name with this type.
    imported.or_else(|| unsafe { of_libc(name) })
}

/// A thread that `work` starts takes none of the job's signals. The C library leaves its own unblocked.
pub fn with_signals_blocked<R>(work: impl FnOnce() -> R) -> R {
    const SIG_SETMASK: c_int = 2;
    let (mut all, mut before) = ([0; 16], [0; 16]);
    sigfillset(&mut all);
    sigprocmask(SIG_SETMASK, &all, Some(&mut before));
    let result = work();
    sigprocmask(SIG_SETMASK, &before, None);
    result
}
