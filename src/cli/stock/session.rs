//! One process during the run: attaching, in its window, detaching, and what we say at each change.

use linux_raw_sys::general::SIGKILL;
use rocinject_core::buffer::text::Escaped;
use rocinject_core::error::{Cause, Error, Result};
use rocinject_core::process::ending::Ending;
use rocinject_core::rocm::attach::{CaptureId, Done};
use rocinject_core::sys::clock::{self, Age, Deadline};
use rustix::process::Pid;

use super::reserve::Reservation;
use super::watch::Watched;
use crate::os::time::Utc;
use crate::ui::console::Console;
use crate::ui::outcome::Capture;

/// What stands for the attach library in the lines that scripts expect of `rocprof-attach`.
const LIBRARY: &str = "rocinject";

pub struct Session {
    pid: Pid,
    pub phase: Phase,
    pub capture: Capture,
    reservation: Option<Reservation>,
    has_agent: bool,
}

pub enum Phase {
    Attaching,
    Open(Window),
    Detaching,
    Over(End),
}

pub struct Window {
    pub capture: CaptureId,
    /// `None` if it lasts until the user ends it.
    pub deadline: Option<Deadline>,
    /// Made once there is time to sleep.
    pub watched: Option<Watched>,
}

pub enum End {
    StillAttached,
    Detached,
    /// `is_cut` if it is known not to have finished its files.
    Exited {
        is_cut: bool,
    },
    Failed(Error),
}

/// What the run leaves of a session.
pub struct Ended {
    pub end: End,
    pub capture: Capture,
    pub reservation: Option<Reservation>,
}

impl Session {
    pub fn new(pid: Pid, phase: Phase, reservation: Option<Reservation>, console: &Console) -> Self {
        if matches!(phase, Phase::Attaching) {
            console.out(format_args!("Attaching to PID {pid} using library {LIBRARY}"));
        }
        let directory = reservation.as_ref().map(|reservation| reservation.location.ours.clone());
        Self { pid, phase, capture: Capture { directory, ..Capture::default() }, reservation, has_agent: false }
    }

    pub fn window(&mut self) -> Option<&mut Window> {
        if let Phase::Open(window) = &mut self.phase { Some(window) } else { None }
    }

    /// Takes in the result of the call that was running. `deadline` is for a window that opens.
    pub fn conclude(&mut self, result: Result<Done>, deadline: Option<Deadline>, console: &Console) {
        let pid = self.pid;
        self.phase = match result {
            Ok(Done::Attached { capture, took, has_agent }) => {
                (self.capture.attached_at, self.capture.attach_took) = (Some(capture.since), Some(took));
                self.has_agent = has_agent;
                console.out(format_args!("Attaching to PID {pid} using library {LIBRARY} :: success"));
                if let Some(reservation) = &self.reservation {
                    console.out(format_args!("PID {pid} will write to {}/", Escaped(&reservation.location.theirs)));
                }
                Phase::Open(Window { capture, deadline, watched: None })
            }
            Ok(Done::Detached { took, ended_at, used_fallback }) => {
                if used_fallback {
                    self.follow_files(console);
                }
                (self.capture.ended_at, self.capture.detach_took) = (Some(ended_at), Some(took));
                console.out(format_args!("Detaching from PID {pid} using library {LIBRARY} :: success"));
                Phase::Over(End::Detached)
            }
            Ok(Done::Exited) => {
                self.report_exit(console);
                let is_marked =
                    || self.reservation.as_ref().is_some_and(|reservation| reservation.location.is_marked());
                // With no agent to say more, only a kill is sure to have given the tool no chance.
                let is_cut =
                    if self.has_agent { is_marked() } else { self.capture.ending == Some(Ending::Killed(SIGKILL)) };
                Phase::Over(End::Exited { is_cut: is_cut && self.reservation.is_some() })
            }
            Ok(Done::Loaded) => unreachable!("no capture loads the recorder"),
            Err(error) => return self.fail(error, console),
        };
        self.set_capturing(matches!(self.phase, Phase::Open(_)));
    }

    fn report_exit(&mut self, console: &Console) {
        let now = *self.capture.exited_at.insert(clock::wall());
        self.capture.ended_at.get_or_insert(now);
        let age = Age(now - self.capture.attached_at.unwrap_or(now));
        let how = self.capture.ending.map(|ending| format!(", {ending}")).unwrap_or_default();
        console.err(format_args!(
            "PID {} exited while attached{how}, at {}, {age} after its attach",
            self.pid,
            Utc(now)
        ));
    }

    fn follow_files(&mut self, console: &Console) {
        self.set_capturing(false);
        let location = self.reservation.take().and_then(|reservation| reservation.location.after_fallback(console));
        self.capture.directory = location.as_ref().map(|location| location.ours.clone());
        self.reservation = location.map(Reservation::inherit);
    }

    fn fail(&mut self, mut error: Error, console: &Console) {
        let pid = self.pid;
        if matches!(self.phase, Phase::Attaching) {
            console.fail("attach to", pid, &error);
            // The call finishes alone, and may yet succeed.
            self.set_capturing(matches!(error.cause(), Cause::Timeout | Cause::Interrupted));
        } else {
            if !error.cause().ends_capture() {
                error.add(format_args!("; it may stay attached until `rocinject detach -p {pid}` succeeds"));
            }
            console.fail("detach from", pid, &error);
            self.set_capturing(!error.cause().ends_capture());
        }
        self.phase = Phase::Over(End::Failed(error));
    }

    fn set_capturing(&mut self, may_be_capturing: bool) {
        self.reservation.iter_mut().for_each(|reservation| reservation.is_in_use = may_be_capturing);
    }

    pub fn end(self) -> Ended {
        let end = if let Phase::Over(end) = self.phase { end } else { End::StillAttached };
        Ended { end, capture: self.capture, reservation: self.reservation }
    }
}
