//! What a set of processes is called: `ranks 0-4,6-7`, or `PID 812 on n2`.

use rocinject_profile::model::SortedMap;
use rocinject_profile::order::Order;

use super::Entry;

pub struct Labels<'a> {
    entries: &'a [Entry<'a>],
    /// How many processes have each rank. Two jobs on one machine both have a rank 0.
    holders: SortedMap<u64, usize>,
}

impl<'a> Labels<'a> {
    pub fn new(entries: &'a [Entry]) -> Self {
        let mut holders = SortedMap::new();
        for rank in entries.iter().filter_map(|entry| entry.rank) {
            *holders.entry(rank).or_default() += 1;
        }
        Self { entries, holders }
    }

    pub fn of(&self, members: &[usize]) -> String {
        let (mut ranks, mut pids) = (Vec::new(), SortedMap::<_, Vec<_>>::new());
        for entry in members.iter().map(|&member| &self.entries[member]) {
            match entry.rank.filter(|rank| self.holders[rank] == 1) {
                Some(rank) => ranks.push(rank),
                None => pids.entry(entry.host).or_default().push(entry.pid.into()),
            }
        }
        let ranks = (!ranks.is_empty()).then(|| numbered("rank", ranks));
        let pids = pids.into_iter().map(|(host, pids)| numbered("PID", pids) + &on_host(host));
        ranks.into_iter().chain(pids).collect::<Vec<_>>().join(", ")
    }
}

pub fn on_host(host: &str) -> String {
    if host.is_empty() { String::new() } else { format!(" on {host}") }
}

fn numbered(noun: &str, mut numbers: Vec<u64>) -> String {
    numbers.order();
    let run = |run: &[u64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<_> = numbers.chunk_by(|number, next| number.checked_add(1) == Some(*next)).map(run).collect();
    format!("{noun}{} {}", if numbers.len() == 1 { "" } else { "s" }, runs.join(","))
}
