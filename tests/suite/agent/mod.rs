//! A capture leaves the job as it found it. Most tests also run without the agent, to show that the
//! stand-in does the harm. `real::harms` has the same on real ROCm.

mod absent;
mod disk;
mod environment;
mod exit;
mod failures;
mod foreign;
mod gpu;
mod preload;
mod room;
mod signals;
mod spill;

pub mod window;
mod writes;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::capture::{on, only};
use crate::support::{Host, Launch, Rocm, has, wait_until};

const PLAIN: &str = "--no-agent";

fn installs() -> impl Iterator<Item = Rocm> {
    let musl = has(&["musl-gcc"]).then(|| Rocm::build("current", &[("CC", "musl-gcc")]));
    [Rocm::current(), Rocm::v7_2()].into_iter().chain(musl)
}

/// A host whose stock tool spills, leaves a late record and counts its sessions, as on a busy job.
pub fn busy(rocm: &Rocm, options: &[&str]) -> Host {
    Host::start(rocm.host().args(options).env("STANDIN_BUSY_GPU", "1").env("STANDIN_SESSION_SUFFIX", "1"))
}

#[track_caller]
fn row(host: &Host) -> Value {
    only(&on(host, "list --json --attach-children=false").run().succeeds())
}

/// Waits until `list` shows a capture that has ended unseen, and returns its row.
#[track_caller]
fn ended(host: &Host) -> Value {
    wait_until("the window has ended", || row(host)["files"].is_array());
    row(host)
}

/// Every name below `directory`, those of directories too.
pub fn everything_in(directory: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            names.extend(everything_in(&entry.path()).into_iter().map(|below| format!("{name}/{below}")));
        }
        names.push(name);
    }
    names.sort();
    names
}

fn session_file(host: &Host) -> String {
    format!("/tmp/rocprofv3_attach_{}.session", host.pid())
}
