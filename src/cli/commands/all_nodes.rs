//! Any command with `--all-nodes`, where it was typed.

use rocinject_core::error::Result;
use rocinject_core::process::environment::Environment;

use super::{record, top};
use crate::cluster::head::{Head, RECORDER_LEAD, STOCK_LEAD, Schedule};
use crate::cluster::inbox::Inbox;
use crate::cluster::slurm::Job;
use crate::cluster::step::Program;
use crate::options::Action;
use crate::record::dumps;
use crate::record::output::Output;
use crate::record::pump::{Next, pump};
use crate::ui::console::Console;
use crate::ui::exit::Exit;
use crate::ui::{listing, results};

/// `typed` are the arguments as they were given, which each node gets too.
pub fn run(job: u64, typed: &[&[u8]], action: &Action, ours: &Environment, console: &Console) -> Result<Exit> {
    let job = Job::find(job, ours)?;
    if action.is_dry_run() {
        let typed: Vec<_> = typed.iter().copied().filter(|&word| word != b"--dry-run").collect();
        console.out(format_args!("{}", Program::new(&job, &typed, ours)?.shown(&job)));
        return Ok(Exit::Success);
    }
    // Before any node is touched.
    let program = Program::new(&job, typed, ours)?;
    let inbox = action.files().and_then(|files| files.collect.as_deref()).map(Inbox::new).transpose()?;
    console.io.signals.catch()?;
    let traced = action.record().filter(|options| options.file.as_deref() != Some(b"/dev/null"));
    let output = traced.map(|options| record::open_output(options, console)).transpose()?.flatten();

    let mut head = match Head::launch(job, program, schedule(action, output.is_some()), inbox.as_ref(), console) {
        Ok(head) => head,
        Err(error) => {
            output.into_iter().for_each(Output::discard);
            return Err(error);
        }
    };
    match action {
        Action::Record(options) => return Ok(record::record_job(head, output, options, console)),
        Action::Top(options) => return Ok(top::top_job(head, options, console)),
        _ => pump(&mut head, &mut Vec::new(), console, |_, _| Next::Continue),
    }
    let gathered = head.finish();
    if !console.options.json {
        listing::print(&gathered.results, gathered.node_count > 1, console);
        console.prompt(&dumps::text(&gathered.results, console));
    }
    let (all, exit) = gathered.sum_up(console);
    all.into_iter().for_each(|result| results::publish(result, console));
    Ok(exit)
}

/// `None` if the nodes need not wait for one another.
fn schedule(action: &Action, wants_items: bool) -> Option<Schedule> {
    let lead = match action {
        Action::Capture(_) if !action.is_doctor() => STOCK_LEAD,
        Action::Record(_) | Action::Top(_) => RECORDER_LEAD,
        _ => return None,
    };
    let reads_last = action.record().is_some_and(|options| options.reads_last);
    let timing = action.timing();
    Some(Schedule {
        lead,
        start_at: timing.start_at,
        duration: timing.duration,
        may_join_late: !reads_last,
        wants_items,
    })
}
