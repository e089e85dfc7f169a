//! The ways in which the recorder is started and ended: by rocinject, by the loader, and at a fork or an exit.

#![allow(unsafe_code)]

use core::ffi::c_int;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use rocinject_abi::ring::v2::{AUTOSTART_VARIABLE, Autostart, EXIT_WAIT, Field, Layout, Request};
use rocinject_abi::ring::{Flaw, LoadMethod, RING_ORDERS, mix};
use rocinject_runtime::sys::time::{self, Clock, MILLISECOND};
use rocinject_runtime::sys::{ENOSYS, futex, process};
use rocinject_runtime::thread::{self, Thread as OwnThread};
use rocinject_runtime::{libc, once::Once};

use crate::control::{Control, IS_EXITING};
use crate::os::{self, Limit};
use crate::recording::Recording;
use crate::threads::Thread;
use crate::{cgroup, clock, header, mapping, sources};

/// The second is for a C library that refuses the first, and does not say what thread-local variables take of it.
const STACK_SIZES: [usize; 2] = [256 << 10, 8 << 20];

/// A [`LoadMethod`], or 0 until it is known.
static METHOD: AtomicU32 = AtomicU32::new(0);
/// The process that the state below belongs to, or 0 if the thread has never been started.
static OWNER: AtomicU32 = AtomicU32::new(0);
static IS_RUNNING: AtomicBool = AtomicBool::new(false);
/// What `launch` has asked for. It is read early, since a program may change its environment.
static AUTOSTART: Once<Autostart> = Once::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        header::set(Field::Method, method() as u64);
        header::mark_valid();
    }
    construct
};

fn method() -> LoadMethod {
    LoadMethod::of(METHOD.load(Relaxed).into()).unwrap_or(LoadMethod::Late)
}

pub fn set_method(method: LoadMethod) {
    METHOD.store(method as u32, Relaxed);
    header::set(Field::Method, method as u64);
}

#[unsafe(no_mangle)]
extern "C" fn rocinject_wake() -> c_int {
    start().err().map_or(0, c_int::from)
}

/// The start-up code of every library calls this if it can see it, which it can only if we were preloaded. So a
/// launched program that never loads HIP gets no thread and no handler, and one that does gets them at its first call.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    if METHOD.load(Relaxed) == 0 {
        set_method(LoadMethod::Launch);
    }
    let trigger = (OWNER.load(Acquire) == 0).then_some(first_call as sources::Trigger);
    if method() == LoadMethod::Launch && sources::library_loaded(trigger) {
        libc::variable_text(AUTOSTART_VARIABLE).and_then(Autostart::parse).inspect(|&wish| AUTOSTART.set(wish));
        watch_forks();
    }
}

/// Holds the job's first calls back until the window that `launch` asked for is ready.
fn first_call() {
    let waits = start().is_ok() && AUTOSTART.get().is_some();
    wait_while(|| waits && sources::is_armed() && IS_RUNNING.load(Acquire));
    sources::disarm();
}

fn wait_while(is_waiting: impl Fn() -> bool) {
    let deadline = Clock::Monotonic.now() + EXIT_WAIT;
    while is_waiting() && Clock::Monotonic.now() < deadline {
        time::sleep(MILLISECOND / 2);
    }
}

/// Starts the thread, unless it runs. The error is an errno.
pub fn start() -> Result<(), u16> {
    if METHOD.load(Relaxed) == 0 {
        set_method(LoadMethod::Late);
    }
    let pid = process::id();
    // A child of a bare `clone` has had no fork handler.
    if ![0, pid].contains(&OWNER.load(Acquire)) {
        in_child();
    }
    if IS_EXITING.load(Acquire) != 0 || IS_RUNNING.swap(true, AcqRel) {
        return Ok(());
    }
    let is_first = OWNER.swap(pid, AcqRel) == 0;
    watch_exit();
    header::set(Field::Thread, 1);
    header::set(Field::Owner, pid.into());
    let result = Thread::prepare().ok_or(ENOSYS).and_then(|()| spawn(is_first));
    if result.is_err() {
        note_thread_end();
    }
    if [0, Flaw::NoThread as u64].contains(&header::get(Field::Flaw)) {
        header::set(Field::Flaw, result.map_or(Flaw::NoThread as u64, |()| 0));
    }
    result
}

fn spawn(is_first: bool) -> Result<(), u16> {
    let thread = OwnThread::none();
    let [small, large] = STACK_SIZES.map(|size| move |thread: &OwnThread| thread.spawn(run, is_first.into(), size));
    thread::with_signals_blocked(|| small(&thread).or_else(|_| large(&thread)))?;
    thread.detach();
    Ok(())
}

extern "C" fn run(is_first: usize) -> usize {
    // Not on the borrowed thread: that may be in a fork handler, and so hold the lock that this takes.
    watch_forks();
    os::name_thread(b"rocinject-rec");
    header::set(Field::Epoch, clock::epoch());
    let autostart = AUTOSTART.get().filter(|_| is_first != 0).map(autostart_request);
    Control::new(method() == LoadMethod::Launch, autostart).run();
    note_thread_end();
    0
}

fn note_thread_end() {
    header::set(Field::Thread, 0);
    IS_RUNNING.store(false, Release);
}

/// No reader has checked this process's limits, so the ring takes only a small part of them.
fn autostart_request(wish: &Autostart) -> Request {
    const SHARE: u64 = 64;
    let room = os::limit(Limit::AddressSpace).min(os::limit(Limit::Data)) / SHARE;
    let largest = Layout::largest_order(room).unwrap_or(*RING_ORDERS.start());
    Request {
        ticket: mix(Clock::Wall.now(), process::id().into()) | 1,
        domains: wish.domains,
        is_kept: wish.is_kept,
        from_start: false,
        forces_graphs: false,
        may_share: wish.may_share,
        // No ring has the order 0, so that window ends at once, for lack of memory.
        ring_order: wish.order_within(cgroup::memory_left()).map_or(0, |order| order.min(largest)),
        start_at: 0,
        duration: u64::MAX,
    }
}

fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        libc::at_fork(Some(sources::before_fork), Some(sources::after_fork_in_parent), Some(in_child));
    }
}

/// This comes after HIP has registered its own handlers, so ours runs first.
fn watch_exit() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        libc::at_exit(finish);
    }
}

/// Ends every window, and gives the readers a moment to take what is left.
pub extern "C" fn finish(_: usize) {
    // With no owner this is a forked child, whose destructors must not start a recording.
    if [0, process::id()].contains(&OWNER.load(Acquire)) {
        // The SDK calls this too, and one wait is enough.
        let is_first = IS_EXITING.swap(1, AcqRel) == 0;
        futex::wake_all(&IS_EXITING);
        wait_while(|| is_first && IS_RUNNING.load(Acquire));
    }
}

/// The child has none of the parent's recording. If it was launched, its own first HIP call starts one.
extern "C" fn in_child() {
    Recording::close();
    clock::forget_rate();
    mapping::forget_in_child();
    header::free_seats();
    header::set(Field::Owner, 0);
    note_thread_end();
    OWNER.store(0, Release);
    IS_EXITING.store(0, Release);
    sources::after_fork_in_child((method() == LoadMethod::Launch).then_some(first_call));
}

/// No index or sum here can fail. If one did, the job would lose this thread and no more.
#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    rocinject_runtime::panic::park()
}
