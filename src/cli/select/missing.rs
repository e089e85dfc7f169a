//! What was asked for, by a text or a rank, and is not there.

use std::ops::RangeInclusive;

use rocinject_core::buffer::text::Escaped;
use rocinject_core::error;
use rocinject_core::error::Error;
use rocinject_profile::order::Order;
use rustix::process::Pid;

use super::description::Description;
use crate::options::selectors::Selectors;

/// An error for each, with the first rank that it concerns. `here` are the processes that all the selectors but
/// the ranks leave, and `titled` those of each text.
pub fn find(selectors: &Selectors, here: &[&(Pid, Description)], titled: &[Vec<Pid>]) -> Vec<(Option<u64>, Error)> {
    // On another node of a Slurm job, another of us may find it.
    let has_other_nodes = !selectors.job_parts.is_empty()
        || selectors.job.is_some() && here.iter().all(|(_, process)| process.job_nodes != Some(1));
    let mut missing = Vec::new();
    for (text, pids) in selectors.texts.iter().zip(titled) {
        if !has_other_nodes && !here.iter().any(|(pid, _)| pids.contains(pid)) {
            missing.push((None, error!(NoMatch, "nothing matches \"{}\"", Escaped(text))));
        }
    }
    let ranked =
        || here.iter().map(|(_, process)| process).filter(|process| process.rank.is_some() || process.is_opaque);
    // One that we may not read could be any rank, and is reported itself.
    let Some(mut ranks) = ranked().map(|process| process.rank).collect::<Option<Vec<_>>>() else { return missing };
    ranks.order();
    let world =
        ranked().map(|process| process.world).collect::<Option<Vec<_>>>().and_then(|sizes| sizes.into_iter().max());
    let Some(first_nowhere) = (if has_other_nodes { world } else { Some(0) }) else { return missing };
    for wanted in &selectors.ranks {
        for (first, last) in gaps(first_nowhere.max(*wanted.start())..=*wanted.end(), &ranks) {
            let error = match last - first {
                0 => error!(NoMatch, "there is no rank {first}"),
                _ => error!(NoMatch, "there are no ranks {first}-{last}"),
            };
            missing.push((Some(first), error));
        }
    }
    missing
}

/// The first and last of each part of `range` that is not in the sorted `present`.
fn gaps(range: RangeInclusive<u64>, present: &[u64]) -> Vec<(u64, u64)> {
    let (mut gaps, mut next) = (Vec::new(), Some(*range.start()));
    for &rank in present.iter().filter(|rank| range.contains(rank)) {
        gaps.extend(next.filter(|&next| next < rank).map(|next| (next, rank - 1)));
        next = rank.checked_add(1);
    }
    gaps.extend(next.filter(|next| next <= range.end()).map(|next| (next, *range.end())));
    gaps
}
