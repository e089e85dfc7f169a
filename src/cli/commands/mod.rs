//! The commands, one in each file. Each strings together the stages that it needs.

mod attach;
mod detach;
mod doctor;
mod idle;
mod launch;
mod list;
mod record;
mod top;

use rocinject_core::error::Result;
use rocinject_core::process::check_proc;
use rocinject_core::process::environment::Environment;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use self::launch::{Launch, become_program};
pub use self::list::{Cells, print_rows};
pub use self::record::present;
pub use self::top::{has_lost_reader, show, show_last};
use crate::args::Arguments;
use crate::args::commands::Command;
use crate::ui::console::Console;
use crate::ui::exit::Exit;

pub fn execute(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    let command = match arguments.command {
        Command::Idle => return idle::idle(console),
        Command::Launch => return launch::launch(arguments, ours, console),
        Command::Record => record::record,
        Command::Top => top::top,
        Command::List => list::list,
        Command::Detach => detach::detach,
        _ if arguments.is_dry_run() => doctor::doctor,
        Command::Run | Command::Attach | Command::Doctor => attach::attach,
        Command::Help => unreachable!("the parser answers it"),
    };
    check_proc()?;
    raise_file_limit();
    command(arguments, ours, console)
}

/// More descriptors let more calls, or more steps, run at once.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
