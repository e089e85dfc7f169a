//! The options that several commands share: which processes, and when.

use rocinject_core::buffer::text::decimal;
use rocinject_core::process::environment::Environment;

use super::given::{Given, inherited};
use crate::options::commands::Command;
use crate::options::selectors::Selectors;
use crate::options::table::Own;
use crate::options::values::{self, SlurmJob, Timing, Usage};

pub fn of(given: &Given, ours: &Environment) -> Usage<Selectors> {
    let mut jobs = given.all(Own::SlurmJob, values::slurm_job)?;
    jobs.dedup();
    if jobs.len() > 1 {
        return Err("--slurm-job can name only one job or step".into());
    }
    let lenient = |text: &[u8]| Ok(values::lenient_bool(text));
    let mut selectors = Selectors {
        pids: given.all(Own::Pid, values::pids)?.concat(),
        texts: given.all(Own::Match, |text| values::filled("the text to match", text))?,
        all: given.has(Own::All),
        job: jobs.pop(),
        ranks: given.all(Own::Ranks, values::ranks)?.concat(),
        children: given.last(Own::Children, lenient)?.or(inherited(ours, "ROCPROF_ATTACH_CHILDREN", lenient)?),
        all_nodes_of: None,
        job_parts: Vec::new(),
    };
    let (is_list, all_nodes) = (given.command == Command::List, given.has(Own::AllNodes));
    if selectors.is_empty() && !is_list && !all_nodes {
        selectors.pids = inherited(ours, "ROCPROF_ATTACH_PID", values::pids)?.unwrap_or_default();
    }

    let own_job = ours.get("SLURM_JOB_ID").and_then(decimal);
    let is_bare_list = is_list && selectors.is_empty();
    match &mut selectors.job {
        Some(SlurmJob { job: job @ None, .. }) => {
            *job = Some(own_job.ok_or("--slurm-job needs a job number outside a Slurm job")?)
        }
        None if own_job.is_some() && selectors.pids.is_empty() && !selectors.all && !is_bare_list => {
            selectors.job = Some(SlurmJob { job: own_job, step: None });
        }
        _ => {}
    }
    if all_nodes {
        let job = selectors.job.as_ref().and_then(|wanted| wanted.job).or(own_job);
        selectors.all_nodes_of = Some(job.ok_or("--all-nodes needs a job: give --slurm-job JOB")?);
        if !selectors.pids.is_empty() {
            return Err("a PID does not go with --all-nodes; give --ranks or --match".into());
        }
    }
    if selectors.is_empty() && !is_bare_list {
        return Err("no process is selected: give -p PID, --match TEXT, --slurm-job JOB or --all".into());
    }
    Ok(selectors)
}

pub fn timing(given: &Given) -> Usage<Timing> {
    Ok(Timing {
        duration: given.last(Own::Duration, values::duration)?,
        start_at: given.last(Own::StartAt, values::start)?,
        timeout: given.last(Own::Timeout, values::timeout)?.unwrap_or(Timing::default().timeout),
    })
}
