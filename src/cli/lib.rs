//! The `rocinject` command, as a library so that unit tests can reach it. It is not a public Rust API.

#![doc(hidden)]
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

mod args;
mod cluster;
mod commands;
mod record;
mod select;
mod stock;
mod time;
mod ui;
mod yaml;

use rocinject_core::bail;
use rocinject_core::error::{Attempt, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::privilege;
use rustix::process::{getegid, geteuid, getgid, getuid};

use crate::args::{Arguments, Parsed};
use crate::ui::console::{self, Console};
use crate::ui::exit::Exit;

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
        return ui::fatal(&Console::new(false, startup.arguments.contains(&&b"--json"[..])), &error) as u8;
    }
    let ours = Environment::from_block(&startup.variables.join(&0)).unwrap_or_default();
    let mut typed = startup.arguments.clone();
    let uplink = match cluster::relay::interpose(&mut typed) {
        Ok(uplink) => uplink,
        Err(error) => return ui::fatal(&Console::new(false, false), &error) as u8,
    };
    let exit = match args::parse(&typed, &ours) {
        Ok(Parsed::Print(text)) => console::print_text(&text),
        Ok(Parsed::Do(mut arguments)) => {
            let mut console = Console::of(&arguments);
            console.uplink = uplink;
            let exit = execute(&typed, &mut arguments, &ours, &console);
            let exit = exit.unwrap_or_else(|error| ui::fatal(&console, &error));
            console.settle(exit, !arguments.only_reports_progress())
        }
        Err(usage) => console::print_usage_error(&usage),
    };
    exit as u8
}

fn execute(typed: &[&[u8]], arguments: &mut Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    match &console.uplink {
        Some(uplink) => uplink.adapt(arguments, console)?,
        None if arguments.all_nodes => return cluster::head::run(&typed[1..], arguments, ours, console),
        None => {}
    }
    commands::execute(arguments, ours, console)
}

fn lower_privilege() -> Result<()> {
    if getuid() != geteuid() || getgid() != getegid() {
        bail!(Setuid, "rocinject refuses to run setuid or setgid: it would let any user into any process");
    }
    privilege::shelve().to("give up our capabilities")
}
