//! Inspecting each process and checking the request against it. Nothing is changed.

use rocinject_core::buffer::pages::PageBox;
use rocinject_core::error::Result;
use rocinject_core::rocm::attach::Plan;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::attach::verdict::{Verdict, check_all};
use rocinject_core::rocm::target::Inspection;
use rocinject_core::rocm::target::attachment::Purpose;
use rocinject_core::rocm::tool::Context;

use super::location::Location;
use super::naming::Naming;
use super::request::AttachRequest;
use super::reserve::{self, Reservation, Reserved};
use super::workers;
use crate::ui::console::Console;
use crate::ui::outcome::{Outcome, Row};

/// An attach that has passed every check.
pub struct Checked<'w> {
    pub target: Target,
    pub plan: PageBox<Plan<'w>>,
    pub naming: Option<Naming>,
}

pub fn attaches<'w>(
    rows: Vec<Row<Target>>,
    wish: &'w AttachRequest,
    console: &Console,
) -> Result<Vec<Row<Checked<'w>>>> {
    let checked = each(rows, Purpose::Attach, console, |target| {
        let helper = target.ready_for(Purpose::Attach)?;
        let context = Context::of(target, console)?;
        let (request, naming) = wish.request(&context)?;
        let plan = Plan::attach(&context, helper, request)?;
        plan.describe(console);
        Ok((plan, naming))
    })?;
    Ok(checked
        .into_iter()
        .map(|row| row.then(|_, (target, (plan, naming))| Ok(Checked { target, plan, naming })))
        .collect())
}

/// A detach takes over whatever the attach reserved.
pub fn detaches(rows: Vec<Row<Target>>, console: &Console) -> Result<Vec<Row<Reserved<'static>>>> {
    let checked = each(rows, Purpose::Detach, console, |target| {
        let plan = Plan::detach(target, console)?;
        plan.describe(console);
        let location = Context::of(target, console).ok().and_then(|context| Location::of_earlier_attach(&context));
        Ok(Reserved { plan, reservation: location.map(Reservation::inherit) })
    })?;
    Ok(reserve::hold(checked.into_iter().map(|row| row.then(|_, (_, reserved)| Ok(reserved))).collect()))
}

/// Checks the rows that are still in, and tells of those that drop out.
pub fn each<T>(
    rows: Vec<Row<Target>>,
    purpose: Purpose,
    console: &Console,
    mut check: impl FnMut(&Inspection) -> Result<T>,
) -> Result<Vec<Row<(Target, T)>>> {
    let targets: Vec<_> = rows.iter().filter_map(|row| row.state.as_ref().ok().copied()).collect();
    let verdicts = check_all(&targets, console, |target| console.killably(|| check(target)))?;
    let (action, workers) = match purpose {
        Purpose::Detach => ("detach from", Vec::new()),
        Purpose::Load => ("record", workers::among_skipped(&targets, &verdicts)),
        _ => ("attach to", workers::among_skipped(&targets, &verdicts)),
    };
    // With nothing else to go on, the user needs the remedy for a skip too.
    let is_all_skipped = targets.iter().zip(verdicts.iter()).all(|(target, verdict)| match verdict {
        Verdict::Ready(_) => false,
        Verdict::Skipped(_) => true,
        Verdict::Failed(_) => target.is_named,
    });
    let mut verdicts = verdicts.into_each();
    let mut judge = |pid, target| match verdicts.next().expect("there is one for each target") {
        Verdict::Ready(ready) => Ok((target, ready)),
        Verdict::Skipped(error) if !workers.contains(&pid) => {
            let reason: &dyn std::fmt::Display = if is_all_skipped { &error } else { &error.detail() };
            let say = if is_all_skipped && purpose != Purpose::Detach { Console::err } else { Console::remark };
            say(console, format_args!("skipping PID {pid}: {reason}"));
            Err(Box::new(Outcome::Skipped(error)))
        }
        Verdict::Skipped(error) | Verdict::Failed(error) => {
            console.err(format_args!("error: cannot {action} PID {pid}: {error}"));
            Err(Outcome::refused(error))
        }
    };
    Ok(rows.into_iter().map(|row| row.then(&mut judge)).collect())
}
