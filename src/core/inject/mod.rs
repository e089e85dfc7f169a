//! Runs one call on one thread of another process, and puts the thread back.
//!
//! The invariant: we may be killed between any two instructions, and the target carries on.
//! `docs/safety.md` describes the protocol. In code it reads:
//!
//! ```text
//! Site::find        where the stub and the call page are; read-only
//! Stopping          seize a thread, and stop it
//! Held              check that it was waiting, and save its state
//! Launch            frame on its stack, one SETREGS, arguments, record
//! Call              forward signals until the stub is done; restore; detach
//! ```
//!
//! Each state is polled and never waits, so one thread of ours can serve many targets. Dropping
//! any of them lets the thread go; a started call then finishes alone.

mod call;
mod call_page;
pub mod choose;
mod exit;
mod frame;
mod held;
mod idle;
mod launch;
mod pause;
mod safe_point;
mod seccomp;
mod site;
mod stack;
mod stub;
mod task;
mod tracee;
mod tracer;

pub use call::Call;
pub use call_page::CallPage;
pub use held::{Held, Role, Stopping};
pub use launch::Launch;
pub use pause::Pause;
pub use site::Site;
pub use task::{Argument, Task};
pub use tracer::Tracer;
