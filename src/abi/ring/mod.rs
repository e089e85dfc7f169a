//! What the recorder keeps in a target, and rocinject reads. Everything is a 64-bit word.
//!
//! This is a stored format. A change needs a new version, and every older version keeps its module, since its
//! recorders stay in running jobs. What the versions share is at this level.

/// Defines an enum whose numbers are stored.
macro_rules! stored {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $number:literal,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$doc])* $variant = $number,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn of(number: u64) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

mod event;
mod slot;
pub mod v1;
pub mod v2;

pub use event::{Domain, Event, Grid, Shape, flag};
pub use slot::{BLANK, NOWHERE, Slot, Words, digest, mix, seal, text_words, unseal};

/// Set while the SDK loads the recorder into a running process, to the digit of its [`LoadMethod`].
pub const WAY_VARIABLE: &core::ffi::CStr = c"ROCINJECT_RECORDER_WAY";

/// What it calls in the SDK.
pub const SDK_FUNCTIONS: [&core::ffi::CStr; 6] = [
    c"rocprofiler_create_context",
    c"rocprofiler_configure_callback_tracing_service",
    c"rocprofiler_start_context",
    c"rocprofiler_stop_context",
    c"rocprofiler_query_callback_tracing_kind_operation_name",
    c"rocprofiler_query_available_agents",
];

/// A longer name is cut, and marked as such.
pub const LONGEST_NAME: usize = 1 << 16;
/// The sizes that a ring may have, as powers of two of slots: 64 KiB to 1 GiB.
pub const RING_ORDERS: core::ops::RangeInclusive<u64> = 10..=24;

/// Slots that have been taken and not yet filled are in at most this many runs, of up to this length.
pub const LANES: usize = 64;
pub const LONGEST_RUN: u64 = 64;

/// A window that is not kept ends when its reader has been silent for this many nanoseconds.
pub const LEASE: u64 = 5_000_000_000;

/// The first word of a header: seven letters and the version.
pub const fn magic(version: u8) -> u64 {
    u64::from_le_bytes([b'r', b'o', b'c', b'r', b'i', b'n', b'g', version])
}

/// The address and the order that a status holds in one word.
#[inline(always)]
pub fn split_ring(ring: u64) -> (u64, u64) {
    (ring & !63, ring & 63)
}

stored! {
    /// How the recorder came into the process.
    LoadMethod {
        Launch = 1,
        /// Through ROCm's attach.
        Attach = 2,
        /// Into a process that nobody prepared.
        Late = 3,
    }
}

stored! {
    /// Why the recorder cannot work in this process.
    Flaw {
        SdkVersion = 1,
        SdkFunction = 2,
        NoThread = 3,
    }
}

stored! {
    Phase {
        /// There is nothing to read.
        Idle = 0,
        Recording = 1,
        /// The window is over, and work that began in it may still finish.
        Draining = 2,
        /// The window has all its events.
        Ended = 3,
        /// The request has been accepted, and its start time has not come.
        Waiting = 4,
    }
}

stored! {
    /// Why a window ended.
    Ending {
        None = 0,
        Deadline = 1,
        Stopped = 2,
        /// The reader sent no heartbeat for [`LEASE`].
        Silence = 3,
        Exit = 4,
        NoMemory = 5,
        /// Another tool took HIP's hook, or ROCTx's.
        Displaced = 6,
    }
}
