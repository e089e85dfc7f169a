//! `rocinject dump`.

use rocinject_core::error::{Cause, Result};
use rocinject_core::rocm::target::detect;

use super::context::Context;
use crate::options::selectors::Selectors;
use crate::record::dumps;
use crate::ui::exit::Exit;
use crate::ui::process_result::{ProcessResult, Status};
use crate::ui::results;

pub fn dump(selectors: &Selectors, context: &Context) -> Result<Exit> {
    let console = context.console;
    let rows = context.select_any(selectors)?;
    let pids: Vec<_> = rows.iter().map(|row| row.pid).collect();
    let mut all = Vec::new();
    for (row, dump) in rows.into_iter().zip(dumps::take(&pids, console)) {
        let mut result = ProcessResult::new(Some(row.pid), row.rank, Status::Dumped);
        let is_named = row.state.is_ok_and(|target| target.is_named);
        match dump {
            Ok(mut dump) => {
                dump.unfinished = dumps::unfinished(row.pid).unwrap_or_default();
                dumps::add(&mut result, row.pid, dump, console);
            }
            // A descendant may end at any time.
            Err(error)
                if !is_named && matches!(error.cause(), Cause::NoSuchProcess | Cause::Zombie | Cause::TargetExited) =>
            {
                continue;
            }
            Err(error) => {
                let error = detect::explain_number(row.pid, error);
                console.fail("dump", row.pid, &error);
                result = ProcessResult::failed(Some(row.pid), row.rank, &error);
            }
        }
        all.push(result);
    }
    if context.uplink.is_none() && !console.options.json {
        console.prompt(&dumps::text(&all, console));
    }
    let exit = results::exit_status(&all).unwrap_or(Exit::Failure);
    all.into_iter().for_each(|result| results::publish(result, console));
    Ok(exit)
}
