//! The commands, one in each file. Each strings together the stages that it needs.

pub mod all_nodes;
mod attach;
mod context;
mod detach;
mod diff;
mod doctor;
mod dump;
mod idle;
mod launch;
mod list;
mod record;
mod record_program;
mod report;
mod top;

use rocinject_core::error::Result;
use rocinject_core::process::check_proc;

pub use self::context::Context;
use crate::options::Action;
use crate::os::raise_file_limit;
use crate::ui::exit::Exit;

pub fn execute(action: &Action, context: &Context) -> Result<Exit> {
    if action.selectors().is_some() {
        check_proc()?;
        raise_file_limit();
    }
    let exit = match action {
        Action::Capture(options) if options.only_checks() => doctor::doctor(options, context),
        Action::Capture(options) => attach::attach(options, context),
        Action::Detach(options) => detach::detach(options, context),
        Action::List(selectors) => list::list(selectors, context),
        Action::Dump(selectors) => dump::dump(selectors, context),
        Action::Record(options) => record::record(options, context),
        Action::RecordProgram(options) => record_program::record_program(options, context),
        Action::Top(options) => top::top(options, context),
        Action::Report(options) => report::report(options, context.console),
        Action::Diff(options) => diff::diff(options, context.console),
        Action::Launch(options) => launch::launch(options, context),
        Action::Idle => idle::idle(context.console),
    };
    Ok(context.exit_status(exit?))
}
