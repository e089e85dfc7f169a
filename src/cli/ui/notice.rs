//! Messages for people as values, so that a node can send them, and what many processes share is shown once.

use std::fmt;

use rocinject_core::buffer::text::Escaped;
use rocinject_profile::model::SortedMap;
use serde::{Deserialize, Serialize};

/// How many processes a line names before it only counts the rest.
const MAX_NAMED: usize = 64;
/// How many different problems are remembered.
const MAX_GROUPS: usize = 256;
/// The opening of a warning, whose figures are what it has to say.
pub const WARNING: &str = "warning:";

#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// For standard output.
    Line(String),
    /// For standard error.
    Message(String),
    /// For standard error, and the same for every process.
    Note(String),
    Problem(Problem),
}

/// It reads `OPENING PID N: REASON`.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    /// Such as `error: cannot record`.
    pub opening: String,
    pub pid: Option<u32>,
    pub reason: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", Escaped(self.opening.as_bytes()))?;
        self.pid.iter().try_for_each(|pid| write!(out, " PID {pid}:"))?;
        write!(out, " {}", Escaped(self.reason.as_bytes()))
    }
}

/// The problems that have been shown, and the processes that have had one of them since.
#[derive(Default)]
pub struct Repeats {
    /// By the opening, and the reason without its digits: a thread's number or an age makes no other error.
    groups: SortedMap<(String, String), Group>,
}

struct Group {
    first: String,
    others: Vec<String>,
}

impl Repeats {
    /// False if the problem is new, and so is to be shown. `node` is where it happened, if not here.
    pub fn absorb(&mut self, node: Option<&str>, problem: &Problem) -> bool {
        let subject = match (problem.pid, node) {
            (Some(pid), Some(node)) => format!("PID {pid} on {node}"),
            (Some(pid), None) => format!("PID {pid}"),
            (None, Some(node)) => format!("node {node}"),
            (None, None) => return false,
        };
        let is_incidental = |letter: char| letter.is_ascii_digit() && problem.opening != WARNING;
        let key = (problem.opening.clone(), problem.reason.replace(is_incidental, ""));
        let has_room = self.groups.len() < MAX_GROUPS;
        match self.groups.get_mut(&key) {
            Some(group) if group.first != subject => {
                group.others.push(subject);
                return true;
            }
            None if has_room => drop(self.groups.insert(key, Group { first: subject, others: Vec::new() })),
            _ => {}
        }
        false
    }

    /// A line for each problem that has been absorbed since the last call.
    pub fn take_lines(&mut self) -> Vec<String> {
        let repeated = self.groups.iter_mut().filter(|(_, group)| !group.others.is_empty());
        let line = |((opening, _), group): (&(String, String), &mut Group)| {
            let others = std::mem::take(&mut group.others);
            format!("{} {}: as for {}", Escaped(opening.as_bytes()), enumerate(&others), group.first)
        };
        repeated.map(line).collect()
    }
}

/// With commas between them. Of very many, the last are only counted.
pub fn enumerate(subjects: &[String]) -> String {
    match subjects.split_at_checked(MAX_NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => subjects.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_given_once_and_every_process_is_named() {
        let mut repeats = Repeats::default();
        let mut absorb = |node, pid, reason: &str| {
            repeats.absorb(node, &Problem { opening: "error: cannot record".into(), pid, reason: reason.into() })
        };
        assert!(!absorb(None, Some(1), "thread 11 is traced"));
        assert!(!absorb(None, Some(2), "it is stopped"));
        assert!(absorb(None, Some(3), "thread 333 is traced"));
        assert!(absorb(Some("n2"), Some(4), "thread 4 is traced"));
        assert_eq!(repeats.take_lines(), ["error: cannot record PID 3, PID 4 on n2: as for PID 1"]);
        assert!(repeats.take_lines().is_empty());
    }
}
