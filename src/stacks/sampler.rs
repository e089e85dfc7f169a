//! Sampling the Python stacks of chosen threads, which keep running.

use rocinject_core::process::Process;
use rocinject_core::symbols::LinkMap;
use rocinject_core::sys::clock::Time;
use rocinject_profile::model::{SortedMap, Stack, Stacks};

use crate::memory::Live;
use crate::python::{Follower, FrameNames, Runtime, ThreadState, Unsupported};

/// How often the interpreter's list of threads is read again, while a thread has no frames.
const RELIST: Time = Time::from_millis(100);

/// Samples one process. Its memory has a bound, however long it runs.
pub struct Sampler {
    runtime: Runtime,
    names: FrameNames,
    stacks: Stacks,
    states: Vec<ThreadState>,
    next_listing: Time,
    /// For each thread, one for each interpreter that it is in.
    followers: SortedMap<u32, Vec<Follower>>,
}

impl Sampler {
    /// `None` if the process has no CPython.
    pub fn new(process: &Process) -> Option<Result<Self, Unsupported>> {
        let libraries = LinkMap::read(process, process.auxv()?.executable).ok()?;
        Some(Runtime::find(process, &libraries)?.map(|runtime| Self {
            states: runtime.thread_states(&Live(process)).unwrap_or_default(),
            runtime,
            names: FrameNames::default(),
            stacks: Stacks::default(),
            next_listing: Time::ZERO,
            followers: SortedMap::new(),
        }))
    }

    /// The stack of the thread whose id in its own namespace is `tid`. `None` if it is not in Python.
    pub fn sample(&mut self, process: &Process, tid: u32, now: Time) -> Option<Stack> {
        let memory = Live(process);
        let stack = self.read(&memory, tid);
        // The thread may be new. A native one also gets a new state each time that it calls into Python.
        if stack.is_none() && now >= self.next_listing {
            self.next_listing = now + RELIST;
            self.states = self.runtime.thread_states(&memory)?;
            self.followers.clear();
            return self.read(&memory, tid);
        }
        stack
    }

    fn read(&mut self, memory: &Live, tid: u32) -> Option<Stack> {
        let states = self.states.iter().filter(|state| state.tid == tid);
        let followers = self.followers.entry(tid).or_insert_with(|| states.copied().map(Follower::new).collect());
        let mut frames = Vec::new();
        for follower in followers {
            self.names.append(&self.runtime, memory, &follower.read(&self.runtime, memory)?, &mut frames)?;
        }
        (!frames.is_empty()).then(|| self.stacks.intern(&frames))
    }
}
