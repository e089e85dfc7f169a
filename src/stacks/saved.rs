//! A dump as a trace holds it: in parts, since one event could not hold a thousand threads.

use rocinject_profile::order::Order;
use serde::{Deserialize, Serialize};

use crate::model::{Dump, Role, Thread};
use crate::queues::Queue;

/// The arguments of one event. This is a stored format, and its threads and queues are those of `dump --json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    index: usize,
    parts: usize,
    role: Role,
    python_version: Option<String>,
    gpu_queues: Vec<Queue>,
    warnings: Vec<String>,
    threads: Vec<Thread>,
}

/// One part for the process, and one for each thread.
pub fn split(dump: &Dump) -> impl Iterator<Item = Part> {
    let parts = 1 + dump.threads.len();
    let empty =
        move |index| Part { index, parts, role: dump.role, python_version: dump.python.clone(), ..Part::default() };
    let first = Part { gpu_queues: dump.queues.clone(), warnings: dump.warnings.clone(), ..empty(0) };
    let threads =
        dump.threads.iter().zip(1..).map(move |(thread, index)| Part { threads: vec![thread.clone()], ..empty(index) });
    [first].into_iter().chain(threads)
}

/// `None` unless every part is there once, in any order. With a thread missing, a rank could look like the odd one.
pub fn join(mut all: Vec<Part>) -> Option<Dump> {
    all.order_by_key(|part| part.index);
    let count = all.len();
    let mut dump = Dump::default();
    for (expected, Part { index, parts, role, python_version, gpu_queues, warnings, threads }) in
        all.into_iter().enumerate()
    {
        if (index, parts) != (expected, count) {
            return None;
        }
        if index == 0 {
            dump = Dump { role, python: python_version, queues: gpu_queues, warnings, ..dump };
        }
        dump.threads.extend(threads);
    }
    (count > 0).then_some(dump)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dump_comes_back_from_its_parts_in_any_order_but_not_from_some() {
        let threads = [7, 3, 9].map(|tid| Thread { tid, ..Thread::default() }).into();
        let queues = vec![Queue { id: 1, is_moving: true, packets: 2, waiting: vec!["k".into()], unconfirmed: vec![] }];
        let dump = Dump { role: Role::HasOpenedGpu, threads, queues, warnings: vec!["w".into()], ..Dump::default() };
        let join_of = |indexes: &[usize]| join(indexes.iter().filter_map(|&index| split(&dump).nth(index)).collect());
        assert_eq!(join_of(&[2, 0, 3, 1]).as_ref(), Some(&dump));
        for indexes in [&[][..], &[0, 1, 2], &[1, 2, 3], &[0, 1, 1, 3], &[0, 1, 2, 3, 3]] {
            assert_eq!(join_of(indexes), None, "{indexes:?}");
        }
    }
}
