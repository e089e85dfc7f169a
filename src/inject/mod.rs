//! Runs one call on one thread of another process, and puts the thread back.
//!
//! The invariant: we may be killed between any two instructions, and the target carries on.
//! `docs/injection.md` describes the protocol. In code it reads:
//!
//! ```text
//! Site::find        where the stub and the record are; read-only
//! Held::take        seize a thread, stop it, and check that it was waiting
//! Held::start       frame on its stack, one SETREGS, arguments, record
//! Call::poll        forward signals until the stub is done; restore; detach
//! ```
//!
//! Dropping a `Held` or a `Call` lets the thread go; a started call then finishes alone.

mod call;
mod fate;
mod frame;
mod held;
pub mod record;
mod site;
mod stub;
mod task;
mod tracee;
pub mod wait;

pub use call::Call;
pub use held::Held;
pub use site::Site;
pub use task::Task;
