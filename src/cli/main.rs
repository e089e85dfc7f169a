//! The `rocinject` command.

#![no_std]
#![no_main]

extern crate alloc;
// Only for lexopt, in `args`, and for the panic hook, in `runtime`.
extern crate std;

mod args;
mod capture;
mod collect;
mod commands;
mod console;
mod diagnosis;
mod exit;
mod facts;
mod harvest;
mod help;
mod json;
mod list;
mod naming;
mod options;
mod planning;
mod report;
mod run;
mod runtime;
mod select;
mod time;
mod trace;
mod values;
mod wait;

use args::{Arguments, Parsed};
use commands::Command;
use console::Console;
use exit::Exit;
use rocinject_core::bail;
use rocinject_core::error::{Context, Result};
use rocinject_core::process::check_proc;
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::privilege;
use runtime::Startup;
use rustix::process::{getegid, geteuid, getgid, getuid};

fn main(startup: &Startup) -> u8 {
    console::fill_standard_descriptors();
    // Before the arguments are parsed, since an option can name a file to read.
    if startup.is_secure
        && let Err(error) = lower_privilege()
    {
        report::fatal(&Console::new(false, startup.arguments.contains(&&b"--json"[..])), &error);
        return Exit::Failure as u8;
    }
    let ours = Environment::from_block(&startup.variables.join(&0)).unwrap_or_default();
    #[cfg(debug_assertions)]
    assert!(ours.get("ROCINJECT_TEST_PANIC").is_none(), "asked to");
    let exit = match args::parse(&startup.arguments, &ours) {
        Ok(Parsed::Print(text)) => console::print_text(&text),
        Ok(Parsed::Do(arguments)) => {
            let console = Console::new(arguments.verbose, arguments.json);
            execute(&arguments, &ours, &console).unwrap_or_else(|error| {
                report::fatal(&console, &error);
                Exit::Failure
            })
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

fn execute(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    match arguments.command {
        Command::Idle => wait::idle(console).map(|()| Exit::Success),
        Command::List => check_proc().and_then(|()| list::list(arguments, ours, console)),
        _ => check_proc().and_then(|()| run::run(arguments, ours, console)),
    }
}
