//! The interface between rocinject and its agent.
//!
//! An agent stays in a process for its life, and a later rocinject must drive it. So a version only adds to this.
//!
//! | Version | Change |
//! |---|---|
//! | 1 | The first. It does not export [`VERSION_SYMBOL`] |
//! | 2 | Adds [`Field::SpillLimit`] and [`flag::CLAIM`], which version 1 ignores, and the obstacles that they lead to |

pub const VERSION: u64 = 2;
/// A word that holds the agent's version.
pub const VERSION_SYMBOL: &str = "rocinject_agent_version";

/// `int ENTRY(const RequestWords *, const char *settings, const char *tool, const char *paths)`
pub const ENTRY: &str = "rocinject_agent_call";
/// The agent's state, as [`StateWord::COUNT`] words that anybody may read.
pub const STATE: &str = "rocinject_agent_board";
/// How the names of the files start that are written to [`Path::FallbackDir`].
pub const FALLBACK_NAME: &str = "capture";

/// The words of a request.
#[derive(Clone, Copy)]
pub enum Field {
    /// An [`Operation`].
    Operation = 0,
    /// Bits from [`flag`].
    Flags = 1,
    /// The function that an attach or a plain call runs, with the settings and the tool string.
    Function = 2,
    /// `rocprofiler_register_detach`.
    Detach = 3,
    /// When the attach was admitted, in Unix time. It names the capture.
    Since = 4,
    /// With [`flag::TIMED`], the window's length, or with [`flag::UNTIL`] its end in Unix time.
    Window = 5,
    /// How many files, and how many bytes, even a small capture needs.
    Files = 6,
    Room = 7,
    /// The addresses of these functions, which the agent may not find by name, or 0 after its first call.
    Dlopen = 8,
    Dlsym = 9,
    /// How many bytes of records the stock tool may spill before the agent ends the capture, or 0 for any number.
    SpillLimit = 10,
}

pub type RequestWords = [u64; Field::SpillLimit as usize + 1];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Attach = 1,
    Detach = 2,
    /// Loads a tool as an attach does, but begins no capture.
    Call = 3,
}

pub mod flag {
    /// The tool is AMD's stock one, whose faults the agent works around.
    pub const STOCK: u64 = 1;
    pub const KEEP_HANDLERS: u64 = 1 << 1;
    pub const TIMED: u64 = 1 << 2;
    pub const UNTIL: u64 = 1 << 3;
    /// The file name may be that of an earlier capture, so the stock tool should number it.
    pub const NUMBERED: u64 = 1 << 4;
    /// ROCm is known to be ready, so the call will load the SDK.
    pub const READY: u64 = 1 << 5;
    /// Another attacher has been here, and may have left a capture running.
    pub const FOREIGN: u64 = 1 << 6;
    /// The tool decodes instructions, so that zeros will not do for an image that has gone.
    pub const DECODES: u64 = 1 << 7;
    /// Go on in spite of [`super::Obstacle::ImageGone`].
    pub const FORCE: u64 = 1 << 8;
    /// rocinject could not make [`super::Path::Marker`] itself, so the agent must be the first to.
    pub const CLAIM: u64 = 1 << 9;
}

/// The strings of the last argument, each ended by a NUL. Any but the first may be empty.
#[derive(Clone, Copy)]
pub enum Path {
    /// What the agent was loaded as.
    Agent = 0,
    /// A file in the output directory that exists until the capture is whole.
    Marker = 1,
    /// The directory that holds this process's spill files, and nothing else.
    Spill = 2,
    /// Where the capture goes if its own directory fails.
    FallbackDir = 3,
}

impl Path {
    pub const COUNT: usize = Self::FallbackDir as usize + 1;
}

/// The words of the agent's state.
#[derive(Clone, Copy)]
pub enum StateWord {
    /// The PID in the process's own namespace. In a forked child the rest means nothing.
    Owner = 0,
    /// A [`Phase`].
    Phase = 1,
    /// The [`Field::Since`] of the latest capture.
    Since = 2,
    /// When its window ends or ended, in Unix time, or 0.
    Until = 3,
    /// The variables that ROCm sees during a call, in the form of `environ`.
    Variables = 4,
    /// What became of its files: an [`Obstacle`] that was met at its end, or 0.
    Failure = 5,
    /// The address of the directory to which it was redirected, or 0.
    FallbackDir = 6,
    /// The `Since` of the latest capture whose end somebody has seen. Only rocinject writes this.
    Reported = 7,
}

impl StateWord {
    pub const COUNT: usize = Self::Reported as usize + 1;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// There has been no capture.
    Idle = 0,
    Attached = 1,
    /// The timer or the process's exit is detaching.
    Ending = 2,
    Ended = 3,
}

/// Why the agent did not do as asked. As a result it is [`Obstacle::code`]; ROCm's own are small.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    Attached = 1,
    NotAttached = 2,
    NoTimer = 3,
    /// A trial write failed in the output directory, or in the spill directory.
    Output = 4,
    Spill = 5,
    /// The disk was full once the files had been written, so they may be cut.
    Filled = 6,
    Exiting = 7,
    /// Its working directory has been deleted.
    CwdDeleted = 8,
    /// The SDK would read the image of a code object where there is none any more.
    ImageGone = 9,
    /// The records were about to fill a disk (`ENOSPC`), or to pass [`Field::SpillLimit`] (`EFBIG`).
    EndedEarly = 10,
    /// With [`flag::CLAIM`], the marker was there already.
    NameTaken = 11,
}

impl Obstacle {
    const MARK: i32 = 0x7200_0000;
    const ALL: [Self; 11] = [
        Self::Attached,
        Self::NotAttached,
        Self::NoTimer,
        Self::Output,
        Self::Spill,
        Self::Filled,
        Self::Exiting,
        Self::CwdDeleted,
        Self::ImageGone,
        Self::EndedEarly,
        Self::NameTaken,
    ];

    pub const fn code(self, errno: u16) -> i32 {
        Self::MARK | (self as i32) << 16 | errno as i32
    }

    /// With its errno.
    pub fn of(code: i32) -> Option<(Self, u16)> {
        Self::ALL
            .into_iter()
            .map(|obstacle| (obstacle, code as u16))
            .find(|(obstacle, errno)| obstacle.code(*errno) == code)
    }
}
