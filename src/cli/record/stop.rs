//! `rocinject detach`, for the processes that have our recorder.

use rocinject_abi::ring::{Field, Phase};
use rocinject_core::error::Result;
use rocinject_core::frontend::Backoff;
use rocinject_core::process::Process;
use rocinject_core::ring::RecorderHandle;
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::target::Inspection;
use rocinject_core::sys::clock::Time;
use rustix::process::Pid;

use super::ring_source;
use crate::ui::console::Console;
use crate::ui::outcome::{Capture, Outcome, Row};

const LIMIT: Time = Time::from_secs(3);

/// Ends each recording. Returns those rows, and the others, which are the stock tool's to judge.
pub fn recordings(rows: Vec<Row<Target>>, console: &Console) -> (Vec<Row<Outcome>>, Vec<Row<Target>>) {
    let (mut asked, mut others) = (Vec::new(), Vec::new());
    for row in rows {
        match ask(row.pid) {
            Some(recording) => asked.push((row, recording)),
            None => others.push(row),
        }
    }
    // Their launcher is then no failure.
    for target in others.iter_mut().filter_map(|row| row.state.as_mut().ok()) {
        target.is_named &=
            !asked.iter().any(|(row, _)| row.state.as_ref().is_ok_and(|worker| worker.root == target.root));
    }
    let backoff = Backoff::new(console, LIMIT);
    let end = |(row, (link, ticket)): (Row<Target>, (RecorderHandle, u64))| {
        row.then(|pid, _| match wait(&link, ticket, &backoff) {
            Ok(()) => {
                console.out(format_args!("PID {pid} has stopped recording"));
                Ok(Outcome::Detached(Capture::default()))
            }
            Err(error) => {
                console.fail("detach from", pid, &error);
                Err(Outcome::refused(error))
            }
        })
    };
    (asked.into_iter().map(end).collect(), others)
}

/// `None` unless a recording is running.
fn ask(pid: Pid) -> Option<(RecorderHandle, u64)> {
    let link = RecorderHandle::of(&Inspection::of(Process::open(pid).ok()?).ok()?).ok()??;
    let status = link.settled().ok().filter(|(_, status)| status.is_running())?.1;
    // A recording that is not kept has a reader, which is not done with the ring.
    let words = [status.ticket, if status.is_kept { status.ticket } else { 0 }];
    link.write(Field::Stop, &words).ok().map(|()| (link, status.ticket))
}

fn wait(link: &RecorderHandle, ticket: u64, backoff: &Backoff) -> Result<()> {
    loop {
        let status = link.settled()?.1;
        if status.ticket != ticket || matches!(status.phase, Phase::Ended | Phase::Idle) {
            return Ok(());
        }
        if !backoff.wait() {
            return Err(ring_source::silent());
        }
    }
}
