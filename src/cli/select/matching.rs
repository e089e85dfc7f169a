//! `--match`: which processes a text selects, by their own titles or by those of their launchers.

use rocinject_core::buffer::text::{contains, words};
use rocinject_core::process::Process;
use rocinject_core::rocm::target::detect::is_rocm;
use rocinject_profile::model::Map;
use rustix::process::{Pid, getpid};

use super::rank::MAX_ANCESTORS;
use super::title::Title;

/// The processes that have been looked at, by PID.
pub struct Titles {
    known: Map<i32, Titled>,
    /// Our own title and those of our ancestors, which hold the very text that is looked for.
    ours: Vec<Vec<u8>>,
}

struct Titled {
    title: Vec<u8>,
    parent: Option<Pid>,
}

/// Case counts only if the text has a capital.
pub fn matches(title: &[u8], text: &[u8]) -> bool {
    contains(title, text)
        || str::from_utf8(text).is_ok_and(|text| {
            !text.chars().any(char::is_uppercase) && String::from_utf8_lossy(title).to_lowercase().contains(text)
        })
}

impl Titles {
    pub fn new() -> Self {
        let mut titles = Self { known: Map::default(), ours: Vec::new() };
        let lineage = titles.lineage(getpid());
        titles.ours = lineage.iter().map(|pid| titles.known[&pid.as_raw_pid()].title.clone()).collect();
        titles
    }

    /// Those of `pids` that `text` selects.
    pub fn select(&mut self, text: &[u8], pids: &[Pid], with_children: bool) -> Vec<Pid> {
        let reach = if with_children { MAX_ANCESTORS } else { 1 };
        let lineages: Vec<Vec<Pid>> = pids.iter().map(|&pid| self.lineage(pid)).collect();
        let mut verdicts = Map::default();
        let mut selects = |pid: &Pid| {
            *verdicts.entry(pid.as_raw_pid()).or_insert_with(|| {
                // The title of `sh -c 'train & serve'` names each of its programs, and stands for none of them.
                let has_own = |lineage: &Vec<Pid>| {
                    let below = lineage.iter().position(|ancestor| ancestor == pid).unwrap_or(0);
                    lineage[..below].iter().any(|&pid| self.is_match(pid, text))
                };
                self.is_match(*pid, text) && !(is_inline_script(self.title_of(*pid)) && lineages.iter().any(has_own))
            })
        };
        let selected = lineages.iter().filter(|lineage| lineage.iter().take(reach).any(&mut selects));
        selected.map(|lineage| lineage[0]).collect()
    }

    /// Whether `title`, which may be a subshell's copy, is that of a rocinject or of what ran this one.
    pub fn is_ours(&self, title: &[u8]) -> bool {
        self.ours.iter().any(|ours| ours == title) || (contains(title, b"rocinject") && contains(title, b" --match"))
    }

    /// An application may well run us on itself.
    fn is_match(&self, pid: Pid, text: &[u8]) -> bool {
        let title = self.title_of(pid);
        matches(title, text) && (!self.is_ours(title) || Process::open(pid).is_ok_and(|process| is_rocm(&process)))
    }

    fn title_of(&self, pid: Pid) -> &[u8] {
        &self.known[&pid.as_raw_pid()].title
    }

    /// `pid` and its ancestors, the nearest first.
    fn lineage(&mut self, pid: Pid) -> Vec<Pid> {
        let (mut lineage, mut next) = (Vec::new(), Some(pid));
        while let Some(pid) = next.filter(|_| lineage.len() < MAX_ANCESTORS) {
            let read = || {
                let Ok(process) = Process::open(pid) else { return Titled { title: Vec::new(), parent: None } };
                Titled { title: Title::of(&process).whole(), parent: process.stat.parent }
            };
            next = self.known.entry(pid.as_raw_pid()).or_insert_with(read).parent;
            lineage.push(pid);
        }
        lineage
    }
}

fn is_inline_script(title: &[u8]) -> bool {
    let mut words = words(title);
    words.next().is_some_and(|program| program.ends_with(b"sh"))
        && words.take_while(|word| word.starts_with(b"-")).any(|option| option.ends_with(b"c"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_counts_only_with_a_capital() {
        let matched = ["vllm::", "VLLM::W", "été", "Vllm", "worKer"]
            .map(|text| matches("VLLM::Worker ÉTÉ".as_bytes(), text.as_bytes()));
        assert_eq!(matched, [true, true, true, false, false]);
    }
}
