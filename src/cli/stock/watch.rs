//! Sleeping until a deadline, a line of input or the exit of a target, with no wake-ups in between.

use rocinject_core::error::{Attempt, Cause, Result};
use rocinject_core::process::ending::Ending;
use rocinject_core::process::{Identity, Process};
use rocinject_core::sys::clock::{self, Deadline, Time};
use rocinject_core::sys::file;
use rocinject_core::sys::stdio::STDIN;
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsFd, OwnedFd};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, pidfd_open};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};

use crate::ui::console::Console;

/// How often a target is looked at where there is no `pidfd_open`, which came with Linux 5.3.
const LOOK_EVERY: Time = Time::from_millis(200);

/// One target, whose exit ends its window.
pub struct Watched {
    identity: Identity,
    handle: Option<OwnedFd>,
    /// Whether it must be looked at, since it may have exited.
    may_have_exited: bool,
}

impl Watched {
    pub fn new(identity: Identity) -> Self {
        // The calls need the other descriptors. Targets that get no handle are looked at instead.
        let handle =
            pidfd_open(identity.pid, PidfdFlags::empty()).ok().filter(|handle| file::is_within_share(handle, 2));
        // The handle could be to a later process with the same PID, hence one look in any case.
        Self { identity, handle, may_have_exited: true }
    }

    /// `Some` once it has exited, with how if that can still be told.
    pub fn ending(&mut self) -> Option<Option<Ending>> {
        let has_exited = std::mem::take(&mut self.may_have_exited)
            && Process::reopen(self.identity).is_err_and(|error| error.cause() == Cause::TargetExited);
        has_exited.then(|| Ending::of(self.identity, self.handle.as_ref()))
    }
}

/// What ends a window that has no deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Line,
    End,
}

/// What a sleep waits for, besides a signal.
pub struct WakeSources<'a> {
    pub deadline: Option<Deadline>,
    pub reads_input: bool,
    pub targets: Vec<&'a mut Watched>,
}

impl WakeSources<'_> {
    /// Sleeps, or with `may_sleep` false only looks.
    pub fn wait(mut self, may_sleep: bool, console: &Console) -> Result<Option<Input>> {
        let timer = self.deadline.filter(|_| may_sleep).map(timer).transpose()?;
        let handles = self.targets.iter().filter_map(|target| target.handle.as_ref());
        let sources = self.reads_input.then_some(STDIN).into_iter().chain(handles.chain(&timer).map(AsFd::as_fd));
        let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let tick = self.targets.iter().any(|target| target.handle.is_none()).then_some(LOOK_EVERY);
        console.io.sleep(&mut sources, if may_sleep { tick } else { Some(Time::ZERO) }).to("wait")?;
        let fired: Vec<_> = sources.iter().map(|source| !source.revents().is_empty()).collect();
        let mut fired = fired.into_iter();
        let has_input = self.reads_input && fired.next() == Some(true);
        for target in &mut self.targets {
            target.may_have_exited |= if target.handle.is_some() { fired.next() == Some(true) } else { may_sleep };
        }
        Ok(has_input.then(read_input).flatten())
    }
}

/// Unlike a timeout of `poll`, a timer has no slack, so every node wakes at the same moment.
fn timer(deadline: Deadline) -> Result<OwnedFd> {
    let (clock, time) = match deadline {
        Deadline::Monotonic(time) => (TimerfdClockId::Monotonic, time),
        Deadline::Wall(time) => (TimerfdClockId::Realtime, time),
    };
    let timer = timerfd_create(clock, TimerfdFlags::CLOEXEC).to("make a timer")?;
    // A time of zero would disarm it.
    let it_value = clock::timespec(time.max(Time(1)));
    timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &Itimerspec { it_interval: Timespec::default(), it_value })
        .to("set a timer")?;
    Ok(timer)
}

/// One byte at a time, to leave the next line for whoever runs after us.
fn read_input() -> Option<Input> {
    let mut byte = [0];
    match rustix::io::read(STDIN, &mut byte) {
        Ok(1) => (byte == *b"\n").then_some(Input::Line),
        Err(Errno::AGAIN | Errno::INTR) => None,
        Ok(_) | Err(_) => Some(Input::End),
    }
}
