//! Whether a process is attached. ROCm does not keep track, so we do, in the target's record.

use crate::bail;
use crate::error::Result;
use crate::inject::Site;
use crate::inject::record::{Notes, Record};
use crate::process::Process;
use crate::sys::clock::Age;
use crate::sys::clock::{self, Time};

/// What a call is for. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Attach = 1,
    Detach = 2,
    StartHelper = 3,
    SendTool = 4,
}

/// The notes hold the state from before the last call; that call's result gives the state now.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct State {
    pub last: Option<LastCall>,
    /// By the wall clock. It also tells one attachment from the next.
    pub attached_since: Option<Time>,
    /// How many attaches have succeeded.
    pub attaches: u64,
    /// The helper thread's id in the target's namespace, or 0.
    pub helper: u32,
    /// A hash of the files behind the tool string, if they were sent into the target, or 0.
    pub sent: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LastCall {
    pub purpose: Purpose,
    pub started: Time,
    /// `None` while it runs.
    pub result: Option<i32>,
}

impl Purpose {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Attach => "an attach",
            Self::Detach => "a detach",
            Self::StartHelper => "the start of its helper thread",
            Self::SendTool => "the delivery of a tool",
        }
    }
}

impl State {
    pub(in crate::rocm) fn read(process: &Process, site: &Site) -> Result<Self> {
        Ok(site.record(process)?.map(|record| Self::of(&record)).unwrap_or_default())
    }

    pub fn of(record: &Record) -> Self {
        let [purpose, started, since, attaches, helper, sent, ..] = record.notes();
        let purposes = [Purpose::Attach, Purpose::Detach, Purpose::StartHelper, Purpose::SendTool];
        let last = purposes.into_iter().find(|&known| known as u64 == purpose);
        let last = last.map(|purpose| LastCall { purpose, started: Time(started), result: record.result() });
        let attached_since = (since != 0).then_some(Time(since));
        let mut state = Self { last, attached_since, attaches, helper: helper as u32, sent };
        match last {
            Some(LastCall { purpose: Purpose::Attach, started, result: Some(0) }) => {
                state.attached_since = Some(started);
                state.attaches = attaches.wrapping_add(1);
            }
            Some(LastCall { purpose: Purpose::Detach, result: Some(0), .. }) => state.attached_since = None,
            _ => {}
        }
        state
    }

    /// The notes for a call that starts at `now`.
    pub(in crate::rocm) fn notes(&self, purpose: Purpose, now: Time) -> Notes {
        [
            purpose as u64,
            now.0,
            self.attached_since.unwrap_or_default().0,
            self.attaches,
            self.helper.into(),
            self.sent,
            0,
            0,
        ]
    }

    /// Refuses a call that would be nested in another, or that ROCm would wrongly repeat.
    pub fn permits(&self, purpose: Purpose) -> Result<()> {
        let age = |time| Age(clock::wall() - time);
        match (self.last, self.attached_since) {
            (Some(LastCall { purpose, started, result: None }), _) => {
                bail!(Busy, "{} has been running in it for {}", purpose.noun(), age(started))
            }
            (_, Some(_)) if purpose == Purpose::Detach => Ok(()),
            (_, Some(since)) => bail!(AlreadyAttached, "it is already attached, since {} ago", age(since)),
            _ if purpose != Purpose::Detach => Ok(()),
            (Some(LastCall { purpose: Purpose::Detach, started, .. }), _) => {
                bail!(NotAttached, "it is not attached: it was detached {} ago", age(started))
            }
            _ => bail!(NotAttached, "it is not attached by rocinject"),
        }
    }

    /// What the last call returned, if it was `purpose` and has finished.
    pub(in crate::rocm) fn result_of(&self, purpose: Purpose) -> Option<i32> {
        self.last.filter(|last| last.purpose == purpose)?.result
    }
}
