//! The `rocinject` command, as a library so that unit tests can reach it. It is not a public Rust API.

#![doc(hidden)]
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

mod args;
mod cluster;
mod commands;
mod options;
mod os;
mod record;
mod select;
mod stock;
mod ui;

use std::rc::Rc;

use rocinject_core::bail;
use rocinject_core::error::{Attempt, Result};
use rocinject_core::process::environment::Environment;
use rocinject_core::sys::privilege;
use rustix::process::{getegid, geteuid, getgid, getuid};

use crate::args::Parsed;
use crate::cluster::uplink::Uplink;
use crate::commands::Context;
use crate::options::{Action, OutputOptions};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::results;

/// What the nodes of `--all-nodes` speak, for the tests that simulate or fuzz one.
pub mod protocol {
    pub use crate::cluster::codec::{Decoder, Encoder, Shared};
    pub use crate::cluster::message::{FileHeader, Instruction, NodeMessage, Order};
    pub use crate::cluster::step::ARRIVED;
    pub mod wire {
        pub use crate::cluster::wire::{FrameReader, GREETING, push_frame, push_lines};
    }
    pub use crate::ui::notice::Notice;
}

/// What the kernel handed to the program.
pub struct Startup {
    pub arguments: Vec<&'static [u8]>,
    pub variables: Vec<&'static [u8]>,
    /// Whether exec gave us privileges that our caller lacks.
    pub is_secure: bool,
}

/// Runs the command, and returns its exit status.
pub fn main(startup: &Startup) -> u8 {
    os::io::fill_standard_descriptors();
    let early = |error| {
        let json = startup.arguments.contains(&&b"--json"[..]);
        results::fatal(&Console::new(OutputOptions { json, ..OutputOptions::default() }), &error)
    };
    run(startup).unwrap_or_else(early) as u8
}

/// Fails only before the command line has been parsed.
fn run(startup: &Startup) -> Result<Exit> {
    // Before the arguments are parsed, since an option can name a file to read.
    if startup.is_secure {
        lower_privilege()?;
    }
    let ours = Environment::from_block(&startup.variables.join(&0)).unwrap_or_default();
    let mut typed = startup.arguments.clone();
    let uplink = cluster::relay::interpose(&mut typed, &ours)?.map(Rc::new);
    Ok(match args::parse(&typed, &ours) {
        Ok(Parsed::Print(text)) => Exit::after_printing(&text),
        Ok(Parsed::Do { action, output, warning }) => {
            let mut console = Console::new(output);
            console.outlet = uplink.clone().map(|uplink| uplink as _);
            // The head has said it for all nodes.
            if let Some(warning) = warning.filter(|_| uplink.is_none()) {
                console.err(format_args!("warning: {warning}"));
            }
            let exit = execute(&typed, action, &ours, &console, uplink.as_deref());
            let exit = exit.unwrap_or_else(|error| results::fatal(&console, &error));
            console.flush();
            exit.unless_output_was_lost(&console)
        }
        Err(usage) => Exit::after_usage_error(&usage),
    })
}

fn execute(
    typed: &[&[u8]],
    mut action: Action,
    ours: &Environment,
    console: &Console,
    uplink: Option<&Uplink>,
) -> Result<Exit> {
    match (uplink, action.selectors().and_then(|selectors| selectors.all_nodes_of)) {
        (Some(uplink), _) => uplink.adapt(&mut action, console)?,
        (None, Some(job)) => return commands::all_nodes::run(job, &typed[1..], &action, ours, console),
        (None, None) => {}
    }
    commands::execute(&action, &Context::new(ours, console, uplink))
}

fn lower_privilege() -> Result<()> {
    if getuid() != geteuid() || getgid() != getegid() {
        bail!(Setuid, "rocinject refuses to run setuid or setgid: it would let any user into any process");
    }
    privilege::drop_effective().to("give up our capabilities")
}
