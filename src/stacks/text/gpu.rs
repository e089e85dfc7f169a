//! The lines that say what a process's GPU has yet to do.

use crate::model::Dump;
use crate::queues::Queue;

/// How many different kernels of a queue are named. JSON has more.
const MAX_NAMED: usize = 4;

/// They are not yet escaped.
pub fn lines(dump: &Dump) -> Vec<String> {
    dump.queues.iter().map(queue_line).collect()
}

fn queue_line(queue: &Queue) -> String {
    let waiting = list(&queue.waiting);
    let taken = list(&queue.unconfirmed).map(|names| format!("taken and not known to have ended: {names}"));
    let parts: Vec<_> = waiting.into_iter().chain(taken).collect();
    let held = if parts.is_empty() { "it waits for another queue or a copy".into() } else { parts.join("; ") };
    format!("GPU queue, {}: {held}", if queue.is_moving { "moving" } else { "not moving" })
}

/// The first few names, each once. `None` if there are none.
fn list(names: &[impl AsRef<str>]) -> Option<String> {
    let mut distinct = Vec::new();
    for name in names.iter().map(AsRef::as_ref) {
        if distinct.contains(&name) {
            continue;
        }
        if distinct.len() == MAX_NAMED {
            return Some(distinct.join(", ") + " and more");
        }
        distinct.push(name);
    }
    (!distinct.is_empty()).then(|| distinct.join(", "))
}
