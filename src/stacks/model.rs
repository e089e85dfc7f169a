//! Where the threads of one process were, as plain data that a node can send.

use rocinject_profile::model::Frame;
use rocinject_profile::totals::Unfinished;
use serde::{Deserialize, Serialize};

use crate::queues::Queue;

/// Any text in it comes from the target, so escape it before showing it.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dump {
    pub role: Role,
    /// The version of its CPython, if it has one.
    pub python: Option<String>,
    /// The main thread is first, unless it has exited.
    pub threads: Vec<Thread>,
    /// Those that have work, with their kernels' names demangled.
    pub queues: Vec<Queue>,
    /// What its ring, if it keeps one, has seen begin and not end. The oldest is first.
    pub unfinished: Vec<Unfinished>,
    /// Why something is missing, each as a clause such as "it runs Python 3.8, ...".
    pub warnings: Vec<String>,
}

/// Launchers and data loaders inherit a rank. Among processes that have the same, it belongs to the last of these.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Forked,
    #[default]
    Plain,
    HasLoadedHip,
    HasOpenedGpu,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// In our PID namespace.
    pub tid: u32,
    pub name: String,
    pub state: State,
    /// The system call that it waits in. Where that is hidden from us, the function of the kernel.
    pub system_call: Option<String>,
    /// The innermost first.
    pub python: Vec<Frame>,
    /// The innermost first.
    pub native: Vec<NativeFrame>,
    /// Whether outer frames of either kind are missing.
    pub truncated: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    #[default]
    Sleeping,
    /// In a wait that no signal ends, as for a disk or a network file system.
    Uninterruptible,
    /// By a signal or a debugger.
    Stopped,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NativeFrame {
    /// `None` if no symbol covers the address.
    pub function: Option<String>,
    /// The path of the program or library. `None` for code that was made at run time.
    pub library: Option<String>,
    /// The address as the library was linked, which `addr2line` takes. In a caller it is inside the call.
    pub offset: u64,
}
