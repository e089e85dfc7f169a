//! Whether a process is attached. ROCm does not keep track, so we do: in the target's call page,
//! and in its agent's state.

use rocinject_abi::agent::Phase;
use rocinject_abi::slot::{Note, Notes, purpose};

use crate::bail;
use crate::error;
use crate::error::{Cause, Error, Result};
use crate::inject::{CallPage, Site};
use crate::memory::Address;
use crate::process::Process;
use crate::rocm::agent::AgentState;
use crate::sys::clock::Age;
use crate::sys::clock::{self, Time};

/// What a call is for. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Purpose {
    Attach = purpose::ATTACH,
    Detach = purpose::DETACH,
    StartHelper = purpose::START_HELPER,
    SendTool = purpose::SEND_TOOL,
    SendAgent = purpose::SEND_AGENT,
    LoadAgent = purpose::LOAD_AGENT,
    /// Closing the memfd of an agent that could not be loaded.
    DropAgent = purpose::DROP_AGENT,
    /// Having the SDK load the recorder.
    Load = purpose::LOAD_THROUGH_SDK,
    SendRecorder = purpose::SEND_RECORDER,
    /// Any other call that loads the recorder without the SDK, or starts its thread.
    StartRecorder = purpose::START_RECORDER,
}

/// What is known of captures by another attacher, such as AMD's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ForeignAttach {
    None,
    /// The process was attached without the agent. Only a call can tell whether it still is.
    Possible,
    /// And its last attach is newer than the last spill file. A capture of nothing looks the same.
    Likely,
    /// And it has spill files now, which the stock tool removes when it detaches.
    Capturing,
}

impl ForeignAttach {
    pub fn has_been_here(self) -> bool {
        self != Self::None
    }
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
    /// Where the agent's state is, once a call has gone through the agent, or null.
    pub agent_address: Address,
    /// That state. It then decides whether the process is attached.
    pub agent: Option<AgentState>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LastCall {
    pub purpose: Purpose,
    pub started: Time,
    /// `None` while it runs.
    pub result: Option<i32>,
}

impl Purpose {
    const ALL: [Self; 10] = [
        Self::Attach,
        Self::Detach,
        Self::StartHelper,
        Self::SendTool,
        Self::SendAgent,
        Self::LoadAgent,
        Self::DropAgent,
        Self::Load,
        Self::SendRecorder,
        Self::StartRecorder,
    ];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Attach => "an attach",
            Self::Detach => "a detach",
            Self::StartHelper => "the start of its helper thread",
            Self::Load | Self::SendRecorder | Self::StartRecorder => "the loading of the recorder",
            Self::SendTool => "the delivery of a tool",
            Self::SendAgent | Self::LoadAgent | Self::DropAgent => "the delivery of the agent",
        }
    }
}

impl State {
    pub(in crate::rocm) fn read(process: &Process, site: &Site) -> Result<Self> {
        let mut state = site.call_page(process)?.map(|page| Self::of(&page)).unwrap_or_default();
        if let Some(address) = state.agent_address.non_null() {
            state.agent = AgentState::read(process, address, site.owner)?;
            let running = state.agent.filter(|state| matches!(state.phase, Phase::Attached | Phase::Ending));
            state.attached_since = running.and_then(|state| state.since);
        }
        Ok(state)
    }

    pub fn of(page: &CallPage) -> Self {
        let note = |note: Note| page.notes()[note as usize];
        let purpose = Purpose::ALL.into_iter().find(|&known| known as u64 == note(Note::Purpose));
        let last =
            purpose.map(|purpose| LastCall { purpose, started: Time(note(Note::Started)), result: page.result() });
        let attaches = note(Note::Attaches);
        let mut state = Self {
            last,
            attached_since: Some(Time(note(Note::AttachedSince))).filter(|&since| since != Time::ZERO),
            attaches,
            helper: note(Note::Helper) as u32,
            sent: note(Note::SentTools),
            agent_address: Address(note(Note::Agent)),
            agent: None,
        };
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
        let mut notes = Notes::default();
        notes[Note::Purpose as usize] = purpose as u64;
        notes[Note::Started as usize] = now.0;
        notes[Note::AttachedSince as usize] = self.attached_since.unwrap_or_default().0;
        notes[Note::Attaches as usize] = self.attaches;
        notes[Note::Helper as usize] = self.helper.into();
        notes[Note::SentTools as usize] = self.sent;
        notes[Note::Agent as usize] = self.agent_address.0;
        notes
    }

    /// The capture that has ended, if no detach has reported it yet.
    pub fn unreported(&self) -> Option<AgentState> {
        self.agent.filter(|state| state.is_unreported)
    }

    /// As [`Self::permits`], but a capture that is not ours may be ended, and stands in the way of an attach.
    pub fn permits_beside(&self, foreign: ForeignAttach, purpose: Purpose) -> Result<()> {
        match self.permits(purpose) {
            Err(error) if error.cause() == Cause::NotAttached && foreign.has_been_here() => Ok(()),
            Ok(()) if purpose == Purpose::Attach && foreign == ForeignAttach::Capturing => Err(attached_by_another()),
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
            _ if purpose == Purpose::StartRecorder => Ok(()),
            (_, Some(_)) if purpose == Purpose::Detach => Ok(()),
            _ if self.agent.is_some_and(|state| state.phase == Phase::Ending) => {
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

pub fn attached_by_another() -> Error {
    error!(AlreadyAttached, "it is already attached, by another attacher")
}
