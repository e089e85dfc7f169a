//! Choosing the track on which a viewer shows a span.

use crate::model::{Map, ProcessId};

/// Tracks that are no thread are numbered from here, above any thread id.
pub const FIRST_TRACK: u64 = 1 << 23;
/// A viewer shows spans on one track only if they nest, so those that overlap get up to this many.
const MAX_LANES: usize = 64;
/// Queues that come and go are forgotten beyond this many, and get new tracks if they return.
const MAX_PLACES: usize = 1 << 14;
/// So many more for each process.
const PLACES_EACH: usize = 64;

/// Where spans that are not on a thread of this machine belong.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Queue {
        gpu: u16,
        queue: u32,
        is_event_timed: bool,
    },
    Copies {
        gpu: u16,
    },
    Ranges,
    /// A thread on another node, whose id may be in use on a third.
    Thread(u32),
    /// The stack samples of a thread.
    Python(u32),
}

struct Lane {
    track: u64,
    free_from: u64,
}

struct Lanes {
    title: String,
    lanes: Vec<Lane>,
}

#[derive(Default)]
pub struct Tracks {
    places: Map<(ProcessId, Place), Lanes>,
    /// How many queues each GPU of each process has shown.
    queues: Map<(ProcessId, u16), usize>,
    processes: usize,
    count: u64,
}

impl Tracks {
    pub fn add_process(&mut self) {
        self.processes += 1;
    }

    /// A track of `place` that is free from `start` to `end`, and its title if it is new.
    pub fn find(&mut self, process: ProcessId, place: Place, start: u64, end: u64) -> (u64, Option<String>) {
        if self.places.len() > MAX_PLACES + PLACES_EACH * self.processes {
            self.places.clear();
        }
        let Lanes { title, lanes } = self.places.entry((process, place)).or_insert_with(|| {
            let title = match place {
                Place::Queue { gpu, is_event_timed, .. } => {
                    let number = self.queues.entry((process, gpu)).and_modify(|count| *count += 1).or_insert(1);
                    let (noun, note) = if is_event_timed { ("stream", ", timed by HIP events") } else { ("queue", "") };
                    format!("GPU {gpu} {noun} {number}{note}")
                }
                Place::Copies { gpu } => format!("GPU {gpu} copies"),
                Place::Ranges => "Ranges".into(),
                Place::Thread(thread) => format!("thread {thread}"),
                Place::Python(thread) => format!("Python stacks of thread {thread}"),
            };
            Lanes { title, lanes: Vec::new() }
        });
        let free = lanes.iter().position(|lane| lane.free_from <= start).or((lanes.len() == MAX_LANES).then_some(0));
        if let Some(lane) = free.map(|index| &mut lanes[index]) {
            lane.free_from = lane.free_from.max(end);
            return (lane.track, None);
        }
        self.count += 1;
        let track = FIRST_TRACK + self.count;
        let title = if lanes.is_empty() { title.clone() } else { format!("{title} (overlap)") };
        lanes.push(Lane { track, free_from: end });
        (track, Some(title))
    }
}
