//! `rocinject detach`, for the processes that are being recorded.

use rocinject_abi::ring::Phase;
use rocinject_abi::ring::v2::Status;
use rocinject_core::error::{Cause, Result};
use rocinject_core::frontend::Backoff;
use rocinject_core::process::Process;
use rocinject_core::ring::{Location, RecorderHandle};
use rocinject_core::rocm::attach::targets::Target;
use rocinject_core::rocm::target::Inspection;
use rocinject_core::sys::clock::Time;

use super::lease::silent;
use crate::ui::console::Console;
use crate::ui::outcome::{Capture, Outcome, Row};

const LIMIT: Time = Time::from_secs(3);

/// The windows of one recorder that have been asked to end, each by its seat and its ticket.
struct Ending {
    handle: RecorderHandle,
    windows: Vec<(usize, u64)>,
}

/// Ends each recording. Returns the rows that are done with, and the others, which are the stock tool's to judge.
pub fn recordings(rows: Vec<Row<Target>>, console: &Console) -> (Vec<Row<Outcome>>, Vec<Row<Target>>) {
    let (mut asked, mut others) = (Vec::new(), Vec::new());
    for row in rows {
        let target = Process::open(row.pid).and_then(Inspection::of).ok();
        let endings: Vec<_> = target.iter().flat_map(ask_all).collect();
        let has_capture = target.is_some_and(|target| target.state.attached_since.is_some());
        if endings.is_empty() { others.push(row) } else { asked.push((row, endings, has_capture)) }
    }
    // Their launcher is then no failure.
    for target in others.iter_mut().filter_map(|row| row.state.as_mut().ok()) {
        target.is_named &=
            !asked.iter().any(|(row, ..)| row.state.as_ref().is_ok_and(|worker| worker.root == target.root));
    }
    let (backoff, mut done) = (Backoff::new(console, LIMIT), Vec::new());
    for (row, endings, has_capture) in asked {
        let pid = row.pid;
        match endings.iter().try_for_each(|ending| ending.wait(&backoff)) {
            Ok(()) => {
                console.out(format_args!("PID {pid} has stopped recording"));
                if has_capture {
                    others.push(row)
                } else {
                    done.push(row.then(|_, _| Ok(Outcome::Detached(Capture::default()))))
                }
            }
            Err(error) => {
                console.fail("detach from", pid, &error);
                done.push(row.then(|_, _| Err(Outcome::refused(error))));
            }
        }
    }
    (done, others)
}

fn ask_all(target: &Inspection) -> Vec<Ending> {
    let locations = Location::all(target.process.memory(), &target.libraries);
    let endings = locations
        .filter_map(|location| Ending::ask(RecorderHandle::open(target.process.identity(), location).ok()?).ok());
    endings.filter(|ending| !ending.windows.is_empty()).collect()
}

fn is_open(status: &Status) -> bool {
    status.is_running() || status.phase == Phase::Waiting
}

impl Ending {
    fn ask(handle: RecorderHandle) -> Result<Self> {
        let mut open = Vec::new();
        handle.each_window(&mut |seat, status| open.extend(is_open(&status).then_some((seat, status))))?;
        for &(seat, Status { ticket, is_kept, .. }) in &open {
            // A window that is not kept has a reader, which is not done with the ring.
            if is_kept { handle.seat(seat).release(ticket) } else { handle.seat(seat).stop(ticket) }?;
        }
        Ok(Self { handle, windows: open.into_iter().map(|(seat, status)| (seat, status.ticket)).collect() })
    }

    fn wait(&self, backoff: &Backoff) -> Result<()> {
        for &(seat, ticket) in &self.windows {
            loop {
                match self.handle.seat(seat).status() {
                    Ok(status) if status.ticket == ticket && is_open(&status) => {}
                    Err(error) if error.cause() != Cause::TargetExited => return Err(error),
                    _ => break,
                }
                if !backoff.wait() {
                    return Err(silent());
                }
            }
        }
        Ok(())
    }
}
