//! `rocinject detach`: ending a capture that another process began.

use rocinject_core::error::Result;
use rocinject_core::process::Process;
use rocinject_core::process::environment::Environment;

use crate::args::Arguments;
use crate::stock::files::Gatherer;
use crate::stock::{check, run};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::json::Object;
use crate::{record, select, ui};

pub fn detach(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    let mut selected = select::rows(&arguments.selectors, ours, console)?;
    let mut gatherer = Gatherer::new(arguments, console)?;
    console.catch_signals()?;
    if arguments.if_attached {
        // Of a process that we cannot see into, we cannot say that it is not attached.
        for target in selected.iter_mut().filter_map(|row| row.state.as_mut().ok()) {
            target.is_named &= !Process::open(target.pid).is_ok_and(|process| process.is_traceable());
        }
    }
    let (stopped, selected) = record::stop::recordings(selected, console);
    let reserved = check::detaches(selected, console)?;
    gatherer.introduce(&reserved);
    let rows = stopped.into_iter().chain(gatherer.gather(run::run(reserved, arguments, None, console)?));
    let exit = match arguments.if_attached {
        true => ui::tally(rows, console, |_| Object::default()).unwrap_or(Exit::Success),
        false => ui::finish(rows, console),
    };
    gatherer.close(exit)
}
