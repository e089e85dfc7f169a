//! Dumps as text: processes whose stacks are alike share a group, and the odd ones come first.

mod gpu;
mod labels;
mod summary;
#[cfg(test)]
mod tests;

use std::fmt::Write;

use rocinject_core::buffer::text::Escaped;
use rocinject_profile::model::SortedMap;
use rocinject_profile::order::Order;

use self::labels::Labels;
use self::summary::{Line, Summary};
use crate::model::{Dump, Thread};

/// A process and its dump.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub pid: u32,
    /// Empty unless several nodes are shown.
    pub host: &'a str,
    pub rank: Option<u64>,
    pub dump: &'a Dump,
}

/// A label that is longer than this has a line of its own.
const MAX_LABEL: usize = 24;
const ARROW: &str = " <- ";

struct Group {
    /// Indices of entries.
    members: Vec<usize>,
    summaries: Vec<Summary>,
}

/// Lines are wrapped at `width`, if there is one.
pub fn grouped(entries: &[Entry], width: Option<usize>) -> String {
    let entries = &without_inherited_ranks(entries);
    let mut groups: Vec<Group> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let summary = Summary::of(entry);
        let is_alike = |group: &&mut Group| {
            entries[group.members[0]].rank.is_some() == entry.rank.is_some() && group.summaries[0].is_like(&summary)
        };
        match groups.iter_mut().find(is_alike) {
            Some(group) => {
                group.members.push(index);
                group.summaries.push(summary);
            }
            None => groups.push(Group { members: vec![index], summaries: vec![summary] }),
        }
    }
    // Between groups of one size, those that wait for a GPU or a collective are more likely waiting for the others.
    groups.order_by_key(|group| {
        let first = &entries[group.members[0]];
        (first.rank.is_none(), group.members.len(), group.summaries[0].is_in_gpu_call, first.rank)
    });

    let labels = Labels::new(entries);
    let titles: Vec<_> = groups.iter().map(|group| escape(&labels.of(&group.members))).collect();
    let indent =
        titles.iter().map(|title| title.chars().count()).filter(|&len| len <= MAX_LABEL).max().unwrap_or(0) + 2;
    let mut text = String::new();
    for (group, title) in groups.iter().zip(titles) {
        let mut label = title;
        if label.chars().count() > MAX_LABEL {
            text += &std::mem::take(&mut label);
            text.push('\n');
        }
        for line in group.lines(&labels) {
            let _ = write!(text, "{:indent$}", std::mem::take(&mut label));
            push_wrapped(&mut text, &line, indent, width);
        }
    }
    let folded: usize = groups.iter().flat_map(|group| &group.summaries).map(|summary| summary.folded).sum();
    if folded > 0 {
        let threads = if folded == 1 { "thread is" } else { "threads are" };
        let _ = writeln!(text, "\n{folded} helper {threads} not shown. --verbose shows every thread and frame.");
    }
    text
}

fn without_inherited_ranks<'a>(entries: &[Entry<'a>]) -> Vec<Entry<'a>> {
    let mut owners = SortedMap::new();
    for entry in entries {
        let role = owners.entry(entry.rank).or_insert(entry.dump.role);
        *role = entry.dump.role.max(*role);
    }
    let own_rank = |entry: &Entry| entry.rank.filter(|_| owners[&entry.rank] == entry.dump.role);
    entries.iter().map(|entry| Entry { rank: own_rank(entry), ..*entry }).collect()
}

impl Group {
    /// What all members share, and then the other lines, each with the members that have it.
    fn lines(&self, labels: &Labels) -> Vec<Line> {
        let mut lines = self.summaries[0].stacks.clone();
        let mut extras: Vec<(&Line, Vec<usize>)> = Vec::new();
        for (&member, summary) in self.members.iter().zip(&self.summaries) {
            for line in &summary.extras {
                match extras.iter_mut().find(|(known, _)| *known == line) {
                    Some((_, members)) if members.last() == Some(&member) => {}
                    Some((_, members)) => members.push(member),
                    None => extras.push((line, vec![member])),
                }
            }
        }
        for (line, members) in extras {
            let mut line = line.clone();
            if members.len() < self.members.len() {
                line.prefix.insert_str(0, &format!("in {}, ", labels.of(&members)));
            }
            lines.push(line);
        }
        lines
    }
}

/// Ends the line too. A frame is never split.
fn push_wrapped(text: &mut String, line: &Line, indent: usize, width: Option<usize>) {
    let mut column = indent;
    let first = format!("{}{}", line.prefix, line.frames.first().map_or("", String::as_str));
    let others = line.frames.iter().skip(1).map(|frame| format!("{ARROW}{frame}"));
    for (index, part) in std::iter::once(first).chain(others).enumerate() {
        let part = escape(&part);
        let len = part.chars().count();
        if index > 0 && width.is_some_and(|width| column + len > width) {
            column = indent + 1;
            let _ = write!(text, "\n{:column$}", "");
        }
        column += len;
        *text += &part;
    }
    text.push('\n');
}

/// Every frame of every thread, one process after another.
pub fn full(entries: &[Entry]) -> String {
    let mut lines = Vec::new();
    for entry @ Entry { dump, .. } in entries {
        let rank = entry.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        let python = dump.python.as_ref().map(|version| format!(", Python {version}")).unwrap_or_default();
        lines.push(format!("PID {}{}{rank}{python}", entry.pid, labels::on_host(entry.host)));
        dump.threads.iter().for_each(|thread| describe(thread, &mut lines));
        lines.extend(gpu::lines(dump).into_iter().map(|line| format!("  {line}")));
        lines.push(String::new());
    }
    lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("\n")
}

fn describe(thread: &Thread, lines: &mut Vec<String>) {
    let call = thread.system_call.as_ref().map(|call| format!(" in {call}")).unwrap_or_default();
    lines.push(format!("  thread {} \"{}\", {}{call}", thread.tid, thread.name, summary::state_name(thread.state)));
    for frame in &thread.python {
        let line = if frame.line == 0 { String::new() } else { format!(":{}", frame.line) };
        lines.push(format!("    Python  {} ({}{line})", frame.function.as_str(), frame.file.as_str()));
    }
    for frame in &thread.native {
        let function = frame.function.clone().unwrap_or_else(|| format!("{:#x}", frame.offset));
        lines.push(format!("    native  {function} ({})", frame.library.as_deref().unwrap_or("no file")));
    }
    if thread.truncated {
        lines.push("    ...".into());
    }
}

fn escape(text: &str) -> String {
    Escaped(text.as_bytes()).to_string()
}
