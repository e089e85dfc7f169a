//! `rocinject attach`, and the run with no command, which also waits and detaches.

use rocinject_core::error::{Attempt, Result};
use rocinject_core::frontend::Frontend;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::sys::clock::{self, Age, Time};

use super::context::Context;
use crate::options::capture::{CaptureMode, CaptureOptions};
use crate::os::time::Utc;
use crate::stock::check::Checked;
use crate::stock::files::FileHandler;
use crate::stock::request::AttachRequest;
use crate::stock::rounds::{self, LEAD};
use crate::stock::run::Calls;
use crate::stock::{check, reserve, run};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::outcome::{Outcome, Row};
use crate::ui::results;

pub fn attach(options: &CaptureOptions, context: &Context) -> Result<Exit> {
    let &Context { ours, console, .. } = context;
    let calls = if options.mode == CaptureMode::Run { Calls::AttachAndDetach } else { Calls::Attach };
    let mut handler = FileHandler::new(&options.files, console)?;
    let exit = rounds::repeat(options, &mut handler, console, |start, handler| {
        let mut selected = context.select(&options.selectors)?;
        let request = AttachRequest::of(options, start, ours, selected.len())?;
        console.io.signals.catch()?;
        if let Some(start) = start {
            selected = wait_for_start(start, selected, &request, console)?;
        }
        let reserved = reserve::all(check::attaches(selected, &request, console)?, console);
        handler.prepare_manifests(&reserved);
        let ended = run::run(reserved, calls, options.timing, start, console)?;
        Ok(results::finish(context.send_files(handler.handle_all(ended)), console))
    })?;
    handler.close(exit)
}

/// Waits until shortly before `start`, after a first round of checks that fails early.
fn wait_for_start(
    start: Time,
    selected: Vec<Row<Target>>,
    request: &AttachRequest,
    console: &Console,
) -> Result<Vec<Row<Target>>> {
    let now = clock::wall();
    if now >= start {
        console.err(format_args!("warning: the start time passed {} ago; attaching now", Age(now - start)));
    }
    if start - now <= LEAD {
        return Ok(selected);
    }
    let checked = check::attaches(selected, request, console)?;
    if checked.iter().any(|row| row.state.is_ok()) {
        console.out(format_args!("Waiting until {}", Utc(start)));
        while clock::wall() < start - LEAD && console.interrupts() == 0 {
            console.io.sleep(&mut Vec::new(), Some(start - LEAD - clock::wall())).to("wait")?;
        }
    }
    // It was a candidate, so whatever has become of it since is no reason to skip it.
    let still_there = |pid, checked: Checked| match checked.plan.reopen() {
        Ok(_) => Ok(Target { pid, root: pid, is_named: true }),
        Err(error) => {
            console.fail("attach to", pid, &error);
            Err(Outcome::refused(error))
        }
    };
    Ok(checked.into_iter().map(|row| row.then(still_there)).collect())
}
