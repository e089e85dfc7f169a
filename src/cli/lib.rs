//! The `rocinject` command, as a library so that unit tests can reach it. It is not a public Rust API.

#![cfg_attr(not(test), no_std)]
#![doc(hidden)]

extern crate alloc;
// Only for lexopt. Anything in it that calls libc would end the program; see `asm/libc.s`.
#[cfg(not(test))]
extern crate std;

mod args;
mod capture;
mod commands;
mod record;
mod report;
mod select;
mod time;
mod yaml;

use alloc::vec::Vec;

use rocinject_core::bail;
use rocinject_core::error::{Attempt, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::privilege;
use rustix::process::{getegid, geteuid, getgid, getuid};

use crate::args::Parsed;
use crate::report::console::{self, Console};

/// What the kernel handed to the program.
pub struct Startup {
    pub arguments: Vec<&'static [u8]>,
    pub variables: Vec<&'static [u8]>,
    /// Whether exec gave us privileges that our caller lacks.
    pub is_secure: bool,
}

/// Runs the command, and returns its exit status.
pub fn main(startup: &Startup) -> u8 {
    console::fill_standard_descriptors();
    // Before the arguments are parsed, since an option can name a file to read.
    if startup.is_secure
        && let Err(error) = lower_privilege()
    {
        return report::fatal(&Console::new(false, startup.arguments.contains(&&b"--json"[..])), &error) as u8;
    }
    let ours = Environment::from_block(&startup.variables.join(&0)).unwrap_or_default();
    let exit = match args::parse(&startup.arguments, &ours) {
        Ok(Parsed::Print(text)) => console::print_text(&text),
        Ok(Parsed::Do(arguments)) => {
            let console = Console::of(&arguments);
            let exit =
                commands::execute(&arguments, &ours, &console).unwrap_or_else(|error| report::fatal(&console, &error));
            console.settle(exit, !arguments.only_reports_progress())
        }
        Err(usage) => console::print_usage_error(&usage),
    };
    exit as u8
}

fn lower_privilege() -> Result<()> {
    if getuid() != geteuid() || getgid() != getegid() {
        bail!(Setuid, "rocinject refuses to run setuid or setgid: it would let any user into any process");
    }
    privilege::shelve().to("give up our capabilities")
}
