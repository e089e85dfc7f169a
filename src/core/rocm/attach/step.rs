//! The kinds of call that a plan is made of.

use crate::memory::Address;
use crate::rocm::target::attachment::Purpose;

#[derive(Clone, Copy)]
pub enum Step<'p> {
    /// The one step that runs on a thread of the application.
    StartHelper {
        pthread_create: Address,
    },
    SendAgent,
    LoadAgent {
        dlopen: Address,
    },
    /// These take the place of a `LoadAgent` that failed, in turn. The first makes another file, to
    /// tell a policy from a lack of descriptors, on which the tool would abort.
    ProbeDescriptors {
        close: Address,
    },
    DropProbe {
        close: Address,
        descriptor: i32,
    },
    DropAgent {
        close: Address,
        probed: i32,
    },
    SendTool {
        path: &'p [u8],
        contents: &'p [u8],
    },
    Attach(Address),
    Detach(Address),
    Load(Address),
}

impl Step<'_> {
    pub fn purpose(self) -> Purpose {
        match self {
            Self::StartHelper { .. } => Purpose::StartHelper,
            Self::SendAgent => Purpose::SendAgent,
            Self::LoadAgent { .. } => Purpose::LoadAgent,
            Self::ProbeDescriptors { .. } | Self::DropProbe { .. } | Self::DropAgent { .. } => Purpose::DropAgent,
            Self::SendTool { .. } => Purpose::SendTool,
            Self::Attach(_) => Purpose::Attach,
            Self::Detach(_) => Purpose::Detach,
            Self::Load(_) => Purpose::Load,
        }
    }
}
