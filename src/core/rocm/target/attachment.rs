//! Whether a process is attached. ROCm does not keep track, so we do: in the target's record,
//! and on its agent's board.

use super::ForeignAttach;
use crate::bail;
use crate::error;
use crate::error::{Cause, Error, Result};
use crate::inject::Site;
use crate::inject::record::{Notes, Record};
use crate::memory::Address;
use crate::process::Process;
use crate::rocm::agent::Board;
use crate::rocm::agent::interface::Phase;
use crate::sys::clock::Age;
use crate::sys::clock::{self, Time};

/// What a call is for. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Attach = 1,
    Detach = 2,
    StartHelper = 3,
    SendTool = 4,
    SendAgent = 5,
    LoadAgent = 6,
    /// Closing the memfd of an agent that could not be loaded.
    DropAgent = 7,
    /// Loading the recorder.
    Load = 8,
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
    /// Where the agent's board is, once a call has gone through the agent, or null.
    pub board: Address,
    /// What is on it. It then decides whether the process is attached.
    pub agent: Option<Board>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LastCall {
    pub purpose: Purpose,
    pub started: Time,
    /// `None` while it runs.
    pub result: Option<i32>,
}

impl Purpose {
    const ALL: [Self; 8] = [
        Self::Attach,
        Self::Detach,
        Self::StartHelper,
        Self::SendTool,
        Self::SendAgent,
        Self::LoadAgent,
        Self::DropAgent,
        Self::Load,
    ];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Attach => "an attach",
            Self::Detach => "a detach",
            Self::StartHelper => "the start of its helper thread",
            Self::Load => "the loading of the recorder",
            Self::SendTool => "the delivery of a tool",
            Self::SendAgent | Self::LoadAgent | Self::DropAgent => "the delivery of the agent",
        }
    }
}

impl State {
    pub(in crate::rocm) fn read(process: &Process, site: &Site) -> Result<Self> {
        let mut state = site.record(process)?.map(|record| Self::of(&record)).unwrap_or_default();
        if let Some(address) = state.board.non_null() {
            state.agent = Board::read(process, address, site.owner)?;
            let running = state.agent.filter(|board| matches!(board.phase, Phase::Attached | Phase::Ending));
            state.attached_since = running.and_then(|board| board.since);
        }
        Ok(state)
    }

    pub fn of(record: &Record) -> Self {
        let [purpose, started, since, attaches, helper, sent, board, _] = record.notes();
        let last = Purpose::ALL.into_iter().find(|&known| known as u64 == purpose);
        let last = last.map(|purpose| LastCall { purpose, started: Time(started), result: record.result() });
        let attached_since = (since != 0).then_some(Time(since));
        let mut state =
            Self { last, attached_since, attaches, helper: helper as u32, sent, board: Address(board), agent: None };
        match last {
            Some(LastCall { purpose: Purpose::Attach, started, result: Some(0) }) => {
                state.attached_since = Some(started);
                state.attaches = attaches.wrapping_add(1);
            }
            // It makes the checks of every other plan stale, as an attach does.
            Some(LastCall { purpose: Purpose::Load, result: Some(0), .. }) => state.attaches = attaches.wrapping_add(1),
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
            self.board.0,
            0,
        ]
    }

    /// The capture that has ended, if no detach has reported it yet.
    pub fn unreported(&self) -> Option<Board> {
        self.agent.filter(|board| board.is_unreported)
    }

    /// As [`Self::permits`], but a capture that is not ours may be ended, and stands in the way of an attach.
    pub fn permits_beside(&self, stranger: ForeignAttach, purpose: Purpose) -> Result<()> {
        match self.permits(purpose) {
            Err(error) if error.cause() == Cause::NotAttached && stranger.has_been_here() => Ok(()),
            Ok(()) if purpose == Purpose::Attach && stranger == ForeignAttach::Capturing => Err(attached_by_stranger()),
            permitted => permitted,
        }
    }

    /// Refuses a call that would be nested in another, or that ROCm would wrongly repeat.
    pub fn permits(&self, purpose: Purpose) -> Result<()> {
        let age = |time| Age(clock::wall() - time);
        match (self.last, self.attached_since) {
            (Some(LastCall { purpose, started, result: None }), _) => {
                bail!(Busy, "{} has been running in it for {}", purpose.noun(), age(started))
            }
            (_, Some(_)) if purpose == Purpose::Detach => Ok(()),
            _ if self.agent.is_some_and(|board| board.phase == Phase::Ending) => {
                bail!(Busy, "its window has ended, and it is writing its files")
            }
            (_, Some(since)) => bail!(AlreadyAttached, "it is already attached, since {} ago", age(since)),
            _ if purpose != Purpose::Detach || self.unreported().is_some() => Ok(()),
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

pub fn attached_by_stranger() -> Error {
    error!(AlreadyAttached, "it is already attached, by another attacher")
}
