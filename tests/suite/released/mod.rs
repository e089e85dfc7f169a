//! The promises to users of earlier releases, held against real builds of those: what was written
//! for one keeps working, and what one attached, recorded or saved we take over.
//!
//! We may add to what a release did and reword it, so these tests ask for supersets.

mod caller;
mod causes;
mod flags;
mod handover;
mod history;
mod library;
mod recordings;
mod reports;
mod situations;
mod variables;

use std::path::Path;
use std::process::Command;

use history::Release;
use serde_json::Value;

use crate::support::{Host, Outcome, command, in_pid_namespace, state, threads, wait_until};

/// The commit of each release, oldest first.
const RELEASES: [&str; 2] = ["e60dbd2733c9ebf8ee0df4ec883cb72eafa1fc44", "67ce521e8b0d7aab1d51459826f1fdce4f461181"];

fn each_release(test: impl Fn(&Release)) {
    RELEASES.into_iter().filter_map(Release::build).for_each(|release| test(&release));
}

/// Like [`in_pid_namespace`], this must be the test's only statement.
fn each_release_in_pid_namespace(test: impl Fn(&Release)) {
    // Built out here, where the time limit of the inner run does not apply.
    let releases: Vec<_> = RELEASES.into_iter().filter_map(Release::build).collect();
    in_pid_namespace(|| releases.iter().for_each(test));
}

/// A release's command or ours, with blank-separated `arguments`.
fn cli(binary: &Path, arguments: &str) -> Command {
    let mut rocinject = command(binary);
    rocinject.args(arguments.split_whitespace());
    rocinject
}

/// `list` looks only once, and would refuse a host that is still on its way to a wait.
#[track_caller]
fn settle(host: &Host) {
    let is_running = |tid| matches!(state(tid), 'R' | 'D');
    wait_until("the host is idle", || !threads(host.pid()).iter().any(|thread| is_running(thread.tid)));
}

/// How many attaches and detaches the test tool has finished in a host and its children.
#[track_caller]
fn counts(host: &mut Host) -> [usize; 2] {
    host.ping();
    ["attached", "detached"].map(|call| host.lines(call).len())
}

/// The one object that a command printed.
#[track_caller]
fn only(outcome: &Outcome) -> Value {
    let [object] = outcome.json().try_into().unwrap_or_else(|_| panic!("not one object\n{outcome}"));
    object
}

/// The words in backquotes in the first column of the tables in `page`.
fn first_column(page: &str) -> Vec<String> {
    let cells = page.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
    let words: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect();
    assert!(!words.is_empty(), "no table in\n{page}");
    words
}
