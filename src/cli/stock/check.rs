//! Inspecting each process and checking the request against it. Nothing is changed.

use rocinject_core::buffer::pages::PageBox;
use rocinject_core::error::Result;
use rocinject_core::rocm::attach::Plan;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::target::Context;
use rocinject_core::rocm::target::attachment::Purpose;

use super::location::Location;
use super::naming::Naming;
use super::request::AttachRequest;
use super::reserve::{self, Reservation, Reserved};
use crate::select::check::each;
use crate::ui::console::Console;
use crate::ui::outcome::Row;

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
