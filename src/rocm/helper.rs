//! The idle thread on which every call runs: finding ROCm's, or starting one where ROCm has none.

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::Pid;

use super::state::{State, Step};
use super::{HELPER_THREAD, borrow};
use crate::error::{Context, Error, Result};
use crate::front::{Front, GRACE, Level, Patience};
use crate::inject::{Held, Site, Task};
use crate::process::Process;
use crate::process::status::Status;
use crate::source::Address;
use crate::sys::clock::{self, Time};
use crate::sys::file;
use crate::sys::lock::try_lock;
use crate::sys::pages::PageBox;
use crate::{bail, lean};

/// Longer than another rocinject takes to find an idle thread and start the helper.
const LOCK_LIMIT: Time = Time::from_secs(10);

#[derive(Clone, Copy)]
pub enum Helper {
    Running { tid: Pid, inner_id: u32 },
    Missing { pthread_create: Address },
}

impl Helper {
    /// The oldest thread of that name, since threads that a tool starts inherit it. `known` is
    /// its inner id from the record, which saves reading every thread's name.
    pub fn find(process: &Process, known: u32) -> Option<(Self, PageBox<Status>)> {
        let named = |tid| process.thread_is_named(tid, HELPER_THREAD).then(|| process.thread_status(tid))?;
        let with_status = |tid, status: PageBox<Status>| (Self::Running { tid, inner_id: status.inner_id }, status);
        if let Some(tid) = i32::try_from(known).ok().and_then(Pid::from_raw)
            && let Some(status) = named(tid).filter(|status| status.inner_id == known)
        {
            return Some(with_status(tid, status));
        }
        let mut found = None;
        process.any_thread(&mut |tid| {
            found = named(tid).map(|status| with_status(tid, status));
            found.is_some()
        });
        found
    }

    /// Starts the thread, unless another rocinject has done so meanwhile.
    pub fn start(
        process: &Process,
        site: &Site,
        pthread_create: Address,
        timeout: Time,
        front: &dyn Front,
    ) -> Result<Self> {
        let _lock = lock(process, site, front)?;
        let mut patience = Patience::new(front, GRACE);
        let mut tried = heapless::Vec::<Pid, 64>::new();
        loop {
            // In this order, so that a thread which another rocinject started cannot be missed.
            let state = State::read(process, site)?;
            if let Some((helper, _)) = Self::find(process, state.helper) {
                return Ok(helper);
            }
            let attempt = state.permits(Step::StartHelper).and_then(|()| {
                if state.result_of(Step::StartHelper) == Some(0) {
                    bail!(RuntimeStarting, "the helper thread that was started in it has not appeared");
                }
                let tid = borrow::choose(process, &tried).inspect_err(|_| tried.clear())?;
                if tried.push(tid).is_err() {
                    tried.clear();
                }
                create(process, site, &state, tid, pthread_create, timeout, front)
            });
            match attempt {
                Ok(()) => patience = Patience::new(front, GRACE),
                Err(error) if error.cause().is_passing() && patience.wait() => {}
                Err(error) => return Err(error),
            }
        }
    }
}

#[inline(never)]
fn create(
    process: &Process,
    site: &Site,
    state: &State,
    tid: Pid,
    pthread_create: Address,
    timeout: Time,
    front: &dyn Front,
) -> Result<()> {
    let notes = state.notes(Step::StartHelper, clock::wall());
    let held = Held::take(process, site, tid, front)?;
    let since = held.since;
    let task = Task::StartThread { pthread_create, name: HELPER_THREAD };
    match held.start(process, task, &notes)?.finish(process, timeout)? {
        0 => {}
        errno @ 1..4096 => return Err(Error::system("start a helper thread in it", Errno::from_raw_os_error(errno))),
        other => bail!(System, "pthread_create failed in it with {}", other),
    }
    let micros = clock::since(since).as_micros();
    front.say(Level::Step, process.pid, lean!("borrowed thread {} for {} us to start {}", tid, micros, HELPER_THREAD));
    Ok(())
}

/// Two of us could borrow different threads, so ptrace alone does not make one win. A namespace
/// is one inode from every container, needs no writable file system, and unlocks if we die. Each
/// process in it has the byte at its PID.
fn lock(process: &Process, site: &Site, front: &dyn Front) -> Result<OwnedFd> {
    let namespace = file::open(process.dir(), b"ns/pid", OFlags::RDONLY).to("open its PID namespace")?;
    let patience = Patience::new(front, LOCK_LIMIT);
    while !try_lock(namespace.as_fd(), site.owner).to("lock its PID namespace")? {
        if !patience.wait() {
            bail!(Busy, "another rocinject is starting a helper thread");
        }
    }
    Ok(namespace)
}
