//! Reserving a name against other nodes and containers, whose files do not exist yet either.

use rocinject_core::buffer::pages::PageBox;
use rocinject_core::error::Result;
use rocinject_core::rocm::attach::Plan;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::settings::output::FILE_NAME;
use rocinject_core::sys::file;
use rustix::fd::AsFd;
use rustix::fs::{AtFlags, Mode, OFlags, unlinkat};
use rustix::io::Errno;

use super::directory::OpenDirectories;
use super::location::Location;
use super::naming::{Naming, warn_of_suffix};
use crate::ui::console::Console;
use crate::ui::outcome::{Outcome, Row};

/// An attach that has passed every check.
pub struct Checked<'w> {
    pub target: Target,
    pub plan: PageBox<Plan<'w>>,
    pub naming: Option<Naming>,
}

pub struct Reserved<'w> {
    pub plan: PageBox<Plan<'w>>,
    pub reservation: Option<Reservation>,
}

/// The place of a capture. Dropping it releases the name, which the files themselves hold from then on.
pub struct Reservation {
    pub location: Location,
    /// Set while the capture may be running. The name then stays reserved for whoever ends it.
    pub is_in_use: bool,
    /// Set if the agent is to make the marker, which may then be somebody else's.
    is_left_to_agent: bool,
}

pub fn all<'w>(rows: Vec<Row<Checked<'w>>>, console: &Console) -> Vec<Row<Reserved<'w>>> {
    hold(rows.into_iter().map(|row| row.then(|_, checked| reserve(checked, console))).collect())
}

/// Lets the captures' files be found even after their targets have gone.
pub fn hold(mut rows: Vec<Row<Reserved>>) -> Vec<Row<Reserved>> {
    let mut held = OpenDirectories::default();
    let reservations = rows.iter_mut().filter_map(|row| row.state.as_mut().ok()?.reservation.as_mut());
    reservations.for_each(|reservation| reservation.location.hold(&mut held));
    rows
}

fn reserve<'w>(checked: Checked<'w>, console: &Console) -> Result<Reserved<'w>, Box<Outcome>> {
    let Checked { mut plan, naming, target } = checked;
    match naming.map(|naming| Reservation::make(naming, &mut plan, console)).transpose() {
        Ok(reservation) => Ok(Reserved { plan, reservation }),
        Err(error) => {
            console.fail("attach to", target.pid, &error);
            Err(Outcome::refused(error))
        }
    }
}

impl Reservation {
    /// Takes over the reservation of a capture that is running.
    pub fn inherit(location: Location) -> Self {
        Self { location, is_in_use: true, is_left_to_agent: false }
    }

    fn make(naming: Naming, plan: &mut Plan, console: &Console) -> Result<Self> {
        let Naming { location, claim } = naming;
        let new = |location, is_left_to_agent| Self { location, is_in_use: false, is_left_to_agent };
        let Some(claim) = claim else { return Ok(new(location, false)) };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let directory = location.open(claim.may_make_directory);
        match directory
            .and_then(|directory| file::create(directory.as_fd(), &location.claim_name(), flags, Mode::from(0o644)))
        {
            Ok(_) => {
                let reservation = new(location, false);
                // Somebody may have finished a capture of that name since the checks.
                if reservation.location.is_unused() {
                    return Ok(reservation);
                }
            }
            // Only the target's user can make the directory, or write in it.
            Err(Errno::NOENT | Errno::ACCESS) if plan.claim_name() => return Ok(new(location, true)),
            Err(_) => {}
        }
        warn_of_suffix(console, plan.identity.pid, plan.settings.get(FILE_NAME).unwrap_or_default());
        let (name, location) = claim.otherwise?;
        plan.rename(&name)?;
        Ok(new(location, false))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.is_in_use && !self.is_left_to_agent {
            let name = self.location.claim_name();
            let _ = self.location.open(false).and_then(|directory| unlinkat(directory, &name[..], AtFlags::empty()));
        }
    }
}
