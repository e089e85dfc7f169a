//! `rocinject attach`, and the run with no command, which also waits and detaches.

use alloc::vec::Vec;

use rocinject_core::error::{Attempt, Result};
use rocinject_core::frontend::Frontend;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::sys::clock::{self, Age, Time};

use crate::args::Arguments;
use crate::capture::collect::Collector;
use crate::capture::request::Wish;
use crate::capture::{check, files, reserve, run};
use crate::report::console::Console;
use crate::report::exit::Exit;
use crate::report::outcome::Row;
use crate::time::Utc;
use crate::{report, select};

/// How long before `--start-at` the checks are made: late enough to hold, early enough to finish.
const LEAD: Time = Time::from_secs(3);

pub fn attach(arguments: &Arguments, ours: &Environment, console: &Console) -> Result<Exit> {
    let mut selected = select::rows(&arguments.selectors, ours, console)?;
    let wish = Wish::of(arguments, ours, selected.len())?;
    let collector = arguments.collect.as_deref().map(Collector::new).transpose()?;
    console.catch_signals()?;
    if let Some(start) = arguments.start_at {
        selected = approach(start, selected, &wish, console)?;
    }
    let checked = check::attaches(selected, &wish, console)?;
    let ended = run::run(reserve::all(checked, console), arguments, console)?;
    Ok(report::finish(files::gather(ended, collector.as_ref(), console), console))
}

/// Waits until shortly before `start`, after a first round of checks that fails early.
fn approach(start: Time, selected: Vec<Row<Target>>, wish: &Wish, console: &Console) -> Result<Vec<Row<Target>>> {
    let now = clock::wall();
    if now >= start {
        console.err(format_args!("warning: the start time passed {} ago; attaching now", Age(now - start)));
    }
    if start - now <= LEAD {
        return Ok(selected);
    }
    let checked = check::attaches(selected, wish, console)?;
    let passed: Vec<_> = checked.into_iter().map(|row| row.then(|_, checked| Ok(checked.target))).collect();
    if passed.iter().any(|row| row.state.is_ok()) {
        console.out(format_args!("Waiting until {}", Utc(start)));
        while clock::wall() < start - LEAD && console.interrupts() == 0 {
            console.sleep(&mut Vec::new(), Some(start - LEAD - clock::wall())).to("wait")?;
        }
    }
    Ok(passed)
}
