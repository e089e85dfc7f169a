//! The functions that the agent exports, and its one piece of state.

#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_void};

use rocinject_abi::agent::{Field, Obstacle, Operation, Order, Path, Post};
use rocinject_runtime::lock::Lock;
use rocinject_runtime::sys::process;
use rocinject_runtime::{libc, library};

use crate::capture::Agent;
use crate::rocm::Functions;
use crate::{board, environment, signals, timer};

static AGENT: Lock<Agent> = Lock::new(Agent::new());

/// The arguments of a call. They last only as long as it does.
pub struct Request<'a> {
    order: &'a Order,
    pub functions: Functions,
    /// As ROCm takes them, and as names and values.
    pub settings: &'a [u8],
    pub variables: Vec<(&'a CStr, &'a CStr)>,
    pub tool: &'a CStr,
    paths: [&'a CStr; Path::COUNT],
}

impl Request<'_> {
    pub fn get(&self, field: Field) -> u64 {
        self.order[field as usize]
    }

    pub fn has(&self, flag: u64) -> bool {
        self.get(Field::Flags) & flag != 0
    }

    pub fn path(&self, path: Path) -> &CStr {
        self.paths[path as usize]
    }
}

/// Runs `work` under the lock. `None` in a forked child, and on a thread that is already in a call.
pub fn with_agent<R>(work: impl FnOnce(&mut Agent) -> R) -> Option<R> {
    is_owner().then(|| AGENT.with(work))?
}

/// The same with a forked child's copy of its parent's agent, unless that was in the middle of a call.
pub fn with_inherited_agent(work: impl FnOnce(&mut Agent)) {
    if !is_owner() && AGENT.is_free() {
        AGENT.with(work);
    }
}

/// For a child that is forked in the middle of a call.
extern "C" fn undo_call() {
    environment::undo_in_child();
    signals::restore_in_child();
}

fn is_owner() -> bool {
    board::read(Post::Owner) == process::id().into()
}

/// # Safety
/// The arguments must be as `interface` describes them, and there must be no other such call running.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocinject_agent_call(
    order: &Order,
    settings: *const c_char,
    mut tool: *const c_char,
    mut paths: *const c_char,
) -> i32 {
    let next = |text: &mut *const c_char| {
        // SAFETY: the caller gives as many strings as are taken here.
        let string = unsafe { CStr::from_ptr(*text) };
        *text = text.wrapping_add(string.count_bytes() + 1);
        string
    };
    // SAFETY: the settings start with their count.
    let (count, mut end) = (unsafe { settings.cast::<u32>().read_unaligned() }, settings.wrapping_add(4));
    let request = Request {
        order,
        variables: (0..count).map(|_| (next(&mut end), next(&mut end))).collect(),
        // SAFETY: those bytes have just been read.
        settings: unsafe { core::slice::from_raw_parts(settings.cast(), end.addr() - settings.addr()) },
        // SAFETY: the caller vouches for the addresses.
        functions: unsafe { Functions::at(order[Field::Function as usize], order[Field::Detach as usize]) },
        tool: next(&mut tool),
        paths: core::array::from_fn(|_| next(&mut paths)),
    };
    // SAFETY: and for these.
    unsafe { library::set_loader(order[Field::Dlopen as usize], order[Field::Dlsym as usize]) };
    if !is_owner() {
        // A child inherits the hook, with the rest of its parent's agent.
        if board::read(Post::Owner) == 0 {
            libc::at_fork(None, None, Some(undo_call));
        }
        board::clear();
        timer::THREAD.forget();
        // SAFETY: until it has an owner, no other thread gets as far as the lock.
        unsafe { AGENT.reset(Agent::new()) };
        board::post(Post::Owner, process::id().into());
    }
    if order[Field::Operation as usize] != Operation::Detach as u64 {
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
