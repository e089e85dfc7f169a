//! Native stacks: unwound by each library's `.eh_frame`, and named from its symbols.

mod call;
mod cfi;
mod frame_pointer;
mod library;
mod maps;
mod state;
mod symbols;
mod unwind;

pub use self::library::{AddressSpace, Libraries, Location};
pub use self::maps::Maps;
pub use self::state::{Registers, StackCopy};
pub use self::symbols::demangle;
pub use self::unwind::{Ending, Unwound, unwind};
