//! Inspecting each selected process, and reporting those that drop out. Nothing is changed.

use rocinject_core::error::Result;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::attach::verdict::{Verdict, check_all};
use rocinject_core::rocm::target::Inspection;
use rocinject_core::rocm::target::attachment::Purpose;

use super::workers;
use crate::ui::console::Console;
use crate::ui::outcome::{Outcome, Row};

/// Checks the rows that are still in, and tells of those that drop out.
pub fn each<T>(
    rows: Vec<Row<Target>>,
    purpose: Purpose,
    console: &Console,
    mut check: impl FnMut(&Inspection) -> Result<T>,
) -> Result<Vec<Row<(Target, T)>>> {
    let targets: Vec<_> = rows.iter().filter_map(|row| row.state.as_ref().ok().copied()).collect();
    let verdicts = check_all(&targets, console, |target| console.io.signals.killably(|| check(target)))?;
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
            if is_all_skipped && purpose != Purpose::Detach {
                console.problem("skipping", Some(pid), format_args!("{reason}"));
            } else {
                console.remark(format_args!("skipping PID {pid}: {reason}"));
            }
            Err(Box::new(Outcome::Skipped(error)))
        }
        Verdict::Skipped(error) | Verdict::Failed(error) => {
            console.fail(action, pid, &error);
            Err(Outcome::refused(error))
        }
    };
    Ok(rows.into_iter().map(|row| row.then(&mut judge)).collect())
}
