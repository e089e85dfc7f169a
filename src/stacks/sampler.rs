//! Sampling the Python stacks of chosen threads, which keep running.

use std::collections::BTreeMap;

use rocinject_core::process::Process;
use rocinject_core::symbols::LinkMap;
use rocinject_core::sys::clock::Time;
use rocinject_profile::model::{Stack, Stacks};

use crate::memory::Live;
use crate::python::{Follower, FrameNames, Runtime, Unsupported};

/// How often the interpreter's list of threads is read again for a thread that has no frames.
const RELIST: Time = Time::from_millis(100);

/// Samples one process. Its memory has a bound, however long it runs.
pub struct Sampler {
    runtime: Runtime,
    names: FrameNames,
    stacks: Stacks,
    threads: BTreeMap<u32, Followed>,
}

#[derive(Default)]
struct Followed {
    /// One for each interpreter that the thread is in.
    followers: Vec<Follower>,
    next_listing: Time,
}

impl Sampler {
    /// `None` if the process has no CPython.
    pub fn new(process: &Process) -> Option<Result<Self, Unsupported>> {
        let libraries = LinkMap::read(process, process.auxv()?.executable).ok()?;
        let new = |runtime| Self {
            runtime,
            names: FrameNames::default(),
            stacks: Stacks::default(),
            threads: BTreeMap::new(),
        };
        Some(Runtime::find(process, &libraries)?.map(new))
    }

    /// The stack of the thread whose id in its own namespace is `tid`. `None` if it is not in Python.
    pub fn sample(&mut self, process: &Process, tid: u32, now: Time) -> Option<Stack> {
        let Self { runtime, names, stacks, threads } = self;
        let (memory, thread) = (Live(process), threads.entry(tid).or_default());
        if thread.followers.is_empty() && now >= thread.next_listing {
            thread.next_listing = now + RELIST;
            let states = runtime.thread_states(&memory)?;
            thread.followers = states.into_iter().filter(|state| state.tid == tid).map(Follower::new).collect();
        }
        let mut frames = Vec::new();
        let mut append =
            |follower: &mut Follower| names.append(runtime, &memory, follower.read(runtime, &memory)?, &mut frames);
        let is_whole = thread.followers.iter_mut().all(|follower| append(follower).is_some());
        if is_whole && !frames.is_empty() {
            return Some(stacks.intern(&frames));
        }
        // A native thread gets a new state each time that it calls into Python.
        if now >= thread.next_listing {
            thread.followers.clear();
        }
        None
    }

    pub fn forget(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }
}
