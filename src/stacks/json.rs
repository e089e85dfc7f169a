//! A dump as the fields of a process's JSON object.

use rocinject_report::format::json::{Open, open};
use serde::Serialize;

use crate::model::{Dump, Thread};
use crate::queues::Queue;

#[derive(Serialize)]
pub struct Fields<'d> {
    python_version: Option<&'d str>,
    threads: &'d [Thread],
    gpu_queues: &'d [Queue],
    #[serde(skip_serializing_if = "Option::is_none")]
    unfinished: Option<Vec<Open<'d>>>,
}

impl<'d> Fields<'d> {
    /// Unless the dump `is_alone`, it follows a recording, which has the field `unfinished` already.
    pub fn new(dump: &'d Dump, is_alone: bool) -> Self {
        Self {
            python_version: dump.python.as_deref(),
            threads: &dump.threads,
            gpu_queues: &dump.queues,
            unfinished: is_alone.then(|| dump.unfinished.iter().map(open).collect()),
        }
    }
}
