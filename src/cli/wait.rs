//! Sleeping until it is time to attach or to detach, with no wake-ups in between.

use alloc::vec::Vec;

use rocinject_core::cause::Cause;
use rocinject_core::error::{Context, Result};
use rocinject_core::process::{Identity, Process};
use rocinject_core::sys::clock::{self, Time};
use rocinject_core::sys::file;
use rocinject_core::sys::signal::SignalName;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, pidfd_open};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};

use crate::console::Console;
use crate::runtime::STANDARD;

/// How often a target is looked at where there is no `pidfd_open`, which came with Linux 5.3.
const LOOK_EVERY: Time = Time::from_millis(200);

#[derive(Clone, Copy)]
pub enum Until {
    /// A line, or the end of input.
    Input,
    Elapsed(Time),
    /// By the wall clock.
    Time(Time),
}

struct Watched {
    identity: Identity,
    handle: Option<OwnedFd>,
}

/// `rocinject idle`.
pub fn idle(console: &Console) -> Result<()> {
    console.catch_signals()?;
    console.out(format_args!("Idle until SIGINT or SIGTERM"));
    wait(Until::Time(Time::MAX), &[], console)
}

/// Returns at `until`, on a signal, or when the last of `targets`, if there are any, has exited.
pub fn wait(until: Until, targets: &[Identity], console: &Console) -> Result<()> {
    let timer = match until {
        Until::Input => None,
        Until::Elapsed(Time::ZERO) => return Ok(()),
        Until::Elapsed(duration) => Some(timer(TimerfdClockId::Monotonic, clock::monotonic() + duration)?),
        Until::Time(time) => Some(timer(TimerfdClockId::Realtime, time)?),
    };
    let open = |&identity: &Identity| Watched { identity, handle: pidfd_open(identity.pid, PidfdFlags::empty()).ok() };
    // Targets beyond the limit on descriptors get no handle, and are looked at instead.
    let spare = file::spare_descriptors();
    let mut watched: Vec<Watched> = targets.iter().map(open).collect();
    drop(spare);
    // At first all are looked at, in case a handle is to a later process with the same PID.
    let mut suspects = alloc::vec![true; watched.len()];
    loop {
        let mut suspect = suspects.iter();
        watched.retain(|target| {
            let has_exited = suspect.next() == Some(&true)
                && Process::reopen(target.identity).is_err_and(|error| error.cause() == Cause::TargetExited);
            if has_exited {
                console.err(format_args!("PID {} exited while attached", target.identity.pid));
            }
            !has_exited
        });
        if watched.is_empty() && !targets.is_empty() {
            return Ok(());
        }
        if let Some(signal) = console.caught() {
            console.out(format_args!("\nCaught signal {}", SignalName(signal)));
            return Ok(());
        }

        let trigger = timer.as_ref().map_or(STANDARD[0], AsFd::as_fd);
        let handles = watched.iter().filter_map(|target| target.handle.as_ref().map(AsFd::as_fd));
        let sources = [trigger].into_iter().chain(handles).chain(console.signals());
        let mut sources: Vec<PollFd> = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let tick = watched.iter().any(|target| target.handle.is_none()).then(|| clock::timespec(LOOK_EVERY));
        rustix::io::retry_on_intr(|| poll(&mut sources, tick.as_ref())).to("wait")?;
        let mut fired = sources.iter().map(|source| !source.revents().is_empty());
        if fired.next() == Some(true) && (timer.is_some() || ends_line(trigger)) {
            return Ok(());
        }
        suspects = watched.iter().map(|target| target.handle.is_none() || fired.next() == Some(true)).collect();
    }
}

/// Unlike a timeout of `poll`, a timer has no slack, so every node wakes at the same moment.
fn timer(clock: TimerfdClockId, time: Time) -> Result<OwnedFd> {
    let timer = timerfd_create(clock, TimerfdFlags::CLOEXEC).to("make a timer")?;
    // A time of zero would disarm it.
    let it_value = clock::timespec(time.max(Time(1)));
    timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &Itimerspec { it_interval: Timespec::default(), it_value })
        .to("set a timer")?;
    Ok(timer)
}

/// One byte at a time, to leave the next line for whoever runs after us.
fn ends_line(input: BorrowedFd) -> bool {
    let mut byte = [0];
    match rustix::io::read(input, &mut byte) {
        Ok(1) => byte == *b"\n",
        Err(Errno::AGAIN | Errno::INTR) => false,
        Ok(_) | Err(_) => true,
    }
}
