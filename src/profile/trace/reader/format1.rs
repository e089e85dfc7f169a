//! What trace format 1 says only indirectly: who a process is, and which thread launched what.

use std::collections::VecDeque;

use super::super::tracks::FIRST_TRACK;
use crate::model::{Kind, Map, Process, ProcessId, Source, Span};

/// How many kernels and copies wait for their arrow. It follows at once, unless the events were sorted.
const MAX_WAITING: usize = 64;
/// Starts of arrows, and names of tracks, are forgotten beyond this many.
const MAX_REMEMBERED: usize = 1 << 17;

/// The process whose name is such as `rank 3: python train.py --lr 1 on node7, PID 41`.
pub fn process(name: &str, number: u64, started_at: u64) -> Option<Process> {
    let number = u32::try_from(number).ok()?;
    let (command, place) = name.rsplit_once(" on ")?;
    let ranked = command.strip_prefix("rank ").and_then(|rest| rest.split_once(": "));
    let ranked = ranked.and_then(|(rank, command)| Some((rank.parse().ok()?, command)));
    let remote = place.rsplit_once(", PID ").and_then(|(host, pid)| Some((host, pid.parse().ok()?)));
    // The rest of the command line can hold secrets.
    let words = ranked.map_or(command, |(_, command)| command).split(' ');
    let title: Vec<_> = words.take_while(|word| !word.starts_with('-')).take(2).collect();
    Some(Process {
        id: ProcessId(number),
        pid: remote.map_or(number, |(_, pid)| pid),
        host: remote.map_or(place, |(host, _)| host).into(),
        is_remote: remote.is_some(),
        rank: ranked.map(|(rank, _)| rank),
        title: title.join(" "),
        source: Source::Sdk,
        kinds: Kind::ALL.into_iter().collect(),
        started_at,
        ..Process::default()
    })
}

/// The number in `12 events dropped`.
pub fn dropped(name: &str) -> Option<u64> {
    name.strip_suffix(" events dropped")?.parse().ok()
}

#[derive(Default)]
pub struct Links {
    /// The threads on other nodes, by their tracks.
    threads: Map<u64, u32>,
    /// The thread and the time of each arrow's start.
    starts: Map<u64, (u32, u64)>,
    /// With their tracks.
    waiting: VecDeque<(u64, Span)>,
}

impl Links {
    pub fn name_track(&mut self, track: u64, name: &str) {
        let thread = name.strip_prefix("thread ").and_then(|thread| thread.parse().ok());
        if let Some(thread) = thread.filter(|_| self.threads.len() < MAX_REMEMBERED) {
            self.threads.insert(track, thread);
        }
    }

    /// `None` for a track that is no thread.
    pub fn thread(&self, track: u64) -> Option<u32> {
        if track < FIRST_TRACK { Some(track as u32) } else { self.threads.get(&track).copied() }
    }

    /// Keeps work on a GPU until its arrow comes, and returns any that has waited too long.
    pub fn wait(&mut self, track: u64, span: Span) -> Option<Span> {
        self.waiting.push_back((track, span));
        if self.waiting.len() > MAX_WAITING { self.take_oldest() } else { None }
    }

    pub fn take_oldest(&mut self) -> Option<Span> {
        self.waiting.pop_front().map(|(_, span)| span)
    }

    pub fn start_arrow(&mut self, id: u64, track: u64, time: u64) {
        if self.starts.len() >= MAX_REMEMBERED {
            self.starts.clear();
        }
        self.starts.insert(id, (self.thread(track).unwrap_or(0), time));
    }

    /// The work that the arrow points to, with its launch filled in.
    pub fn end_arrow(&mut self, id: u64, track: u64, time: u64) -> Option<Span> {
        let (thread, launched) = self.starts.remove(&id)?;
        let is_target = |(on, span): &(u64, Span)| *on == track && span.start.max(launched).min(span.end) == time;
        let (_, span) = self.waiting.remove(self.waiting.iter().rposition(is_target)?)?;
        Some(Span { thread, launched, ..span })
    }
}
