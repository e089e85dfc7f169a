//! The `rocinject` program: the command's library, on a runtime that needs no libc.

#![no_std]
#![no_main]

extern crate alloc;
extern crate std;

mod heap;
mod runtime;

fn main(startup: &rocinject_cli::Startup) -> u8 {
    // Lets the tests see how the runtime reports a bug of each kind.
    #[cfg(debug_assertions)]
    {
        assert!(!startup.variables.contains(&&b"ROCINJECT_TEST_PANIC=1"[..]), "asked to");
        if startup.variables.contains(&&b"ROCINJECT_TEST_LIBC=1"[..]) {
            let _ = std::env::current_dir();
        }
    }
    rocinject_cli::main(startup)
}
