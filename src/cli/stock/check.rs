//! Inspecting each process and checking the request against it. Nothing is changed.

use rocinject_core::buffer::pages::PageBox;
use rocinject_core::error::Result;
use rocinject_core::rocm::attach::Plan;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::stock::room::Budget;
use rocinject_core::rocm::target::Context;
use rocinject_core::rocm::target::Inspection;
use rocinject_core::rocm::target::attachment::Purpose;

use super::location::Location;
use super::naming::Naming;
use super::request::AttachRequest;

pub use super::reserve::Checked;
use super::reserve::{self, Reservation, Reserved};
use crate::select::check::each;
use crate::ui::console::Console;
use crate::ui::outcome::Row;

pub fn attaches<'w>(
    rows: Vec<Row<Target>>,
    asked: &'w AttachRequest,
    console: &Console,
) -> Result<Vec<Row<Checked<'w>>>> {
    let budget = Budget::new(rows.len());
    let checked = each(rows, Purpose::Attach, console, |target| attach(target, asked, &budget, console))?;
    Ok(checked
        .into_iter()
        .map(|row| row.then(|_, (target, (plan, naming))| Ok(Checked { target, plan, naming })))
        .collect())
}

pub fn attach<'w>(
    target: &Inspection,
    asked: &'w AttachRequest,
    budget: &Budget,
    console: &Console,
) -> Result<(PageBox<Plan<'w>>, Option<Naming>)> {
    let helper = target.ready_for(Purpose::Attach)?;
    let context = Context::of(target, console)?.with_force(asked.is_forced());
    let (request, naming) = asked.request(&context)?;
    let plan = Plan::attach(&context, helper, request, budget)?;
    plan.describe(console);
    Ok((plan, naming))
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
