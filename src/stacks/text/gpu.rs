//! The lines that say what a process's GPU has yet to do.

use rocinject_profile::model::Kind;
use rocinject_profile::totals::Unfinished;

use crate::model::Dump;
use crate::queues::Queue;

/// How many different kernels of a queue are named. JSON has more.
const MAX_NAMED: usize = 4;

/// They are not yet escaped.
pub fn lines(dump: &Dump) -> Vec<String> {
    dump.queues.iter().map(queue_line).chain(unfinished_line(&dump.unfinished)).collect()
}

/// The work on a GPU, and then the ranges. A call that has not ended is in its thread's stack already.
fn unfinished_line(unfinished: &[Unfinished]) -> Option<String> {
    let name = |span: &Unfinished| match &span.collective {
        Some(call) => format!("{} ({})", span.name.as_str(), call.as_str()),
        None => span.name.as_str().into(),
    };
    let work: Vec<_> = unfinished.iter().filter(|span| span.kind.is_on_gpu()).collect();
    let ranges: Vec<_> = unfinished.iter().rev().filter(|span| span.kind == Kind::Marker).map(name).collect();
    let doubt = if work.iter().any(|span| span.is_batched) { " (reported together, so some may have)" } else { "" };
    let work = list(&work.into_iter().map(name).collect::<Vec<_>>()).map(|names| names + doubt);
    let parts: Vec<_> = work.into_iter().chain(list(&ranges).map(|names| format!("the range {names}"))).collect();
    (!parts.is_empty()).then(|| format!("not ended: {}", parts.join("; ")))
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
