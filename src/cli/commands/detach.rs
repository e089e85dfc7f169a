//! `rocinject detach`: ending a capture that another process began.

use rocinject_core::error::Result;
use rocinject_core::process::Process;

use super::context::Context;
use crate::options::capture::DetachOptions;
use crate::record;
use crate::stock::files::FileHandler;
use crate::stock::run::Calls;
use crate::stock::{check, run};
use crate::ui::exit::Exit;
use crate::ui::results;

pub fn detach(options: &DetachOptions, context: &Context) -> Result<Exit> {
    let console = context.console;
    let mut selected = context.select(&options.selectors)?;
    let mut handler = FileHandler::new(&options.files, console)?;
    console.io.signals.catch()?;
    if options.if_attached {
        // Of a process that we cannot see into, we cannot say that it is not attached.
        for target in selected.iter_mut().filter_map(|row| row.state.as_mut().ok()) {
            target.is_named &= !Process::open(target.pid).is_ok_and(|process| process.is_traceable());
        }
    }
    let (stopped, selected) = record::stop::recordings(selected, console);
    let reserved = check::detaches(selected, console)?;
    handler.prepare_manifests(&reserved);
    let ended = run::run(reserved, Calls::Detach, options.timing, None, console)?;
    let rows = stopped.into_iter().chain(context.send_files(handler.handle_all(ended)));
    let exit = if options.if_attached {
        let all = results::of(rows, console);
        let exit = results::exit_status(&all).unwrap_or(Exit::Success);
        all.into_iter().for_each(|result| results::publish(result, console));
        exit
    } else {
        results::finish(rows, console)
    };
    handler.close(exit)
}
