//! What the agent says of its capture. Unlike the call page, it knows when the timer has ended one.

use rocinject_abi::agent::{Obstacle, Phase, StateWord};
use rustix::io::Errno;

use crate::buffer::pages::Bytes;
use crate::error::{Attempt, Result};
use crate::memory::{Address, Source};
use crate::process::Process;
use crate::process::environment::Environment;
use crate::sys::clock::Time;

const MAX_PATH: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AgentState {
    pub address: Address,
    pub phase: Phase,
    /// When the latest capture began, and when it ended or will, by the wall clock.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// What went wrong with its files when it ended.
    pub failure: Option<(Obstacle, Errno)>,
    /// Whether it has ended with nobody there to see it: by the timer, or in a call that was left alone.
    pub is_unreported: bool,
    fallback_dir: Address,
}

impl AgentState {
    /// `None` if the agent has not been called yet in the process with the inner PID `owner`.
    pub fn read(process: &Process, address: Address, owner: u32) -> Result<Option<Self>> {
        let words: [u64; StateWord::COUNT] = process.live_words(address).to("read its agent's state")?;
        let word = |post: StateWord| words[post as usize];
        let time = |post| (word(post) != 0).then(|| Time(word(post)));
        let phases = [Phase::Attached, Phase::Ending, Phase::Ended];
        Ok((word(StateWord::Owner) == owner.into()).then(|| Self {
            address,
            phase: phases.into_iter().find(|&phase| phase as u64 == word(StateWord::Phase)).unwrap_or(Phase::Idle),
            since: time(StateWord::Since),
            until: time(StateWord::Until),
            failure: obstacle(word(StateWord::Failure) as i32),
            is_unreported: word(StateWord::Phase) == Phase::Ended as u64
                && word(StateWord::Reported) != word(StateWord::Since),
            fallback_dir: Address(word(StateWord::FallbackDir)),
        }))
    }

    /// Notes that we have seen the latest capture end, so that a further detach is one too many.
    pub fn acknowledge(process: &Process, address: Address) {
        let at = |post: StateWord| address + post as u64 * 8;
        // If this fails, the files are only listed once more.
        let _ = process
            .live_words(at(StateWord::Since))
            .and_then(|[since]| process.write(at(StateWord::Reported), &since.to_ne_bytes()));
    }

    /// The variables of the attaches so far, which ROCm sees again in each call.
    pub fn variables(&self, process: &Process) -> Result<Environment> {
        Environment::live(process, self.address + StateWord::Variables as u64 * 8).to("read its agent's variables")
    }

    /// The directory to which the latest capture was redirected.
    pub fn fallback_dir(&self, process: &Process) -> Option<Bytes> {
        let (mut path, memory): (_, &dyn Source) = (Bytes::new(), process);
        memory.append_string(self.fallback_dir.non_null()?, &mut path, MAX_PATH).ok()?;
        path.pop();
        Some(path)
    }
}

/// What the result of a call says, if it is the agent's and not ROCm's.
pub fn obstacle(result: i32) -> Option<(Obstacle, Errno)> {
    Obstacle::of(result).map(|(obstacle, errno)| (obstacle, Errno::from_raw_os_error(errno.clamp(1, 4095).into())))
}
