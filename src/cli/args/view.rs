//! The options that `record`, `top` and `report` share.

use rocinject_profile::totals::Settings;

use super::given::Given;
use crate::options::table::Own;
use crate::options::values::{self, Usage};
use crate::options::view::{self, ViewOptions};

pub fn options(given: &Given) -> Usage<ViewOptions> {
    Ok(ViewOptions {
        rows: given.last(Own::Top, values::count)?.map(|rows| rows as usize),
        settings: Settings {
            by_grid: given.last(Own::By, view::is_by_grid)?.unwrap_or(false),
            collectives: given.all(Own::Collective, view::collective)?,
        },
        fail_on: given.all(Own::FailOn, view::verdicts)?.concat(),
    })
}
