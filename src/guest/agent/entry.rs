//! The functions that the agent exports.

#![allow(unsafe_code)]

use core::ffi::{c_char, c_void};

use rocinject_abi::agent::{Field, Obstacle, Operation, RequestWords, StateWord};
use rocinject_runtime::sys::process;
use rocinject_runtime::{libc, library};

use crate::capture::{self, AGENT, Agent, with_agent};
use crate::request::Request;
use crate::{detour, environment, fork, signals, state, timer};

/// For a child that is forked in the middle of a call.
extern "C" fn undo_call() {
    fork::note_call(detour::is_active());
    environment::undo_in_child();
    signals::restore_in_child();
}

/// # Safety
/// The arguments must be as `rocinject_abi::agent` describes them, and no other such call may be running.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocinject_agent_call(
    words: &RequestWords,
    settings: *const c_char,
    tool: *const c_char,
    paths: *const c_char,
) -> i32 {
    // SAFETY: passed on to the caller.
    let request = unsafe { Request::read(words, settings, tool, paths) };
    // SAFETY: the caller vouches for these addresses.
    unsafe { library::set_loader(words[Field::Dlopen as usize], words[Field::Dlsym as usize]) };
    if !state::is_owner() {
        // A child inherits the hook, with the rest of its parent's agent.
        if state::read(StateWord::Owner) == 0 {
            libc::at_fork(Some(capture::before_fork), Some(capture::after_fork), Some(undo_call));
        }
        state::clear();
        timer::THREAD.forget();
        // SAFETY: until it has an owner, no other thread gets as far as the locks.
        unsafe {
            AGENT.reset(Agent::new());
            detour::reset();
        }
        fork::note_call(false);
        state::set(StateWord::Owner, process::id().into());
    }
    if words[Field::Operation as usize] != Operation::Detach as u64 {
        timer::reap();
    }
    with_agent(|agent| agent.serve(&request)).unwrap_or(Obstacle::Exiting.code(0))
}

/// The register library hands a runtime to the SDK only while it sees a tool, by this name or in
/// the environment. This keeps it doing so once the environment is clean: RCCL and ROCTx register
/// at their first use, which may be hours later. To the SDK, null says that we are no tool.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure() -> *const c_void {
    core::ptr::null()
}
