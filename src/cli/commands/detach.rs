//! `rocinject detach`: ending a capture that another process began.

use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;

use crate::args::Arguments;
use crate::capture::collect::Collector;
use crate::capture::{check, files, run};
use crate::report::console::Console;
use crate::report::exit::Exit;
use crate::{record, report, select};

pub fn detach(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    let selected = select::rows(&arguments.selectors, ours, console)?;
    let collector = arguments.collect.as_deref().map(Collector::new).transpose()?;
    console.catch_signals()?;
    let (stopped, selected) = record::stop::recordings(selected, console);
    let ended = run::run(check::detaches(selected, console)?, arguments, console)?;
    Ok(report::finish(stopped.into_iter().chain(files::gather(ended, collector.as_ref(), console)), console))
}
