//! What every command works with, and the stages that begin and end it: selecting processes, and reporting on them.

use std::cell::Cell;

use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;
use rocinject_core::rocm::attach::targets::Target;

use crate::cluster::uplink::Uplink;
use crate::options::selectors::Selectors;
use crate::select::{self, Selection, rank};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::outcome::{Outcome, Row};
use crate::ui::results;

pub struct Context<'a> {
    /// Our own environment.
    pub ours: &'a Environment,
    pub console: &'a Console,
    /// Where results go instead, on a node of `--all-nodes`.
    pub uplink: Option<&'a Uplink>,
    /// The exit status to use instead of 0 when a selector matched nothing.
    best_exit: Cell<Exit>,
}

impl<'a> Context<'a> {
    pub fn new(ours: &'a Environment, console: &'a Console, uplink: Option<&'a Uplink>) -> Self {
        Self { ours, console, uplink, best_exit: Cell::new(Exit::Success) }
    }

    /// The selected processes, as the rows that the later stages work on.
    pub fn select(&self, selectors: &Selectors) -> Result<Vec<Row<Target>>> {
        select::await_named(selectors, self.console);
        self.select_any(selectors)
    }

    /// The same for a command that takes a process without ROCm too, and so need not wait for a new one to load it.
    pub fn select_any(&self, selectors: &Selectors) -> Result<Vec<Row<Target>>> {
        let selection = select::patiently(selectors, self.ours, self.console)?;
        self.report_coverage(&selection);
        selection.missing.iter().for_each(|(rank, error)| results::missing(self.console, *rank, error));
        if !selection.missing.is_empty() {
            self.best_exit.set(if selection.targets.is_empty() { Exit::Failure } else { Exit::Partial });
        }
        let row = |&target: &Target| {
            // Only JSON shows the rank.
            let rank = self.console.options.json.then(|| rank::rank_of(target.pid)).flatten();
            Row { pid: target.pid, rank, state: Ok(target) }
        };
        Ok(selection.targets.iter().map(row).collect())
    }

    /// Says which part of a Slurm job this node cannot reach.
    pub fn report_coverage(&self, selection: &Selection) {
        if let (Some((step, job)), None) = (selection.partial_step, self.uplink) {
            self.console.err(format_args!(
                "warning: this step runs on {step} of the job's {job} nodes; \
                give srun -N{job} -n{job} --ntasks-per-node=1 to reach every rank"
            ));
        }
        match self.uplink {
            _ if !selection.is_elsewhere => {}
            Some(uplink) => uplink.has_no_rank(),
            None => self.console.err(format_args!("none of the wanted ranks is on this node")),
        }
    }

    /// On a node of `--all-nodes`, sends the files of each capture to the head.
    pub fn send_files(&self, rows: Vec<Row<Outcome>>) -> Vec<Row<Outcome>> {
        let Some(uplink) = self.uplink else { return rows };
        let send = |row: Row<Outcome>| row.then(|pid, outcome| Ok(uplink.collect(pid, outcome, self.console)));
        rows.into_iter().map(send).collect()
    }

    pub fn exit_status(&self, exit: Exit) -> Exit {
        if exit == Exit::Success { self.best_exit.get() } else { exit }
    }
}
