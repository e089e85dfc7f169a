//! Choosing an application thread to borrow, without stopping any.

use rustix::process::Pid;

use super::Site;
use super::idle::{Wait, is_lock};
use crate::buffer::text::{contains, decimal, number, words};
use crate::error;
use crate::error::{Error, Result};
use crate::process::Process;

/// What a thread is doing.
#[derive(Clone, Copy)]
enum Activity {
    Idling(Wait),
    /// It waits, but all that we may read does not tell whether to read or to write.
    Unclear,
    Running,
    AwaitingLock,
    /// It is stuck in the kernel, or in a call that an interruption would cut short.
    Blocked,
}

/// The thread whose wait an interruption harms least, other than those in `tried`.
pub fn idle_thread(process: &Process, site: &Site, tried: &[Pid], is_forced: bool) -> Result<Pid> {
    let mut best: Option<(Wait, Pid)> = None;
    let mut unclear = None;
    let (mut running, mut locked, mut blocked) = (0, 0, 0);
    process.any_thread(&mut |tid| {
        match if tried.contains(&tid) { Some(Activity::Running) } else { activity(process, tid, site.is_musl) } {
            Some(Activity::Idling(wait)) if best.is_none_or(|(best, _)| wait < best) => best = Some((wait, tid)),
            Some(Activity::Unclear) => unclear = unclear.or(Some(tid)),
            Some(Activity::Running) => running += 1,
            Some(Activity::AwaitingLock) => locked += 1,
            Some(Activity::Blocked) => blocked += 1,
            Some(Activity::Idling(_)) | None => {}
        }
        matches!(best, Some((Wait::Repeatable, _)))
    });
    match (best, unclear) {
        (Some((_, tid)), _) => Ok(tid),
        (None, Some(tid)) if is_forced => Ok(tid),
        (None, Some(tid)) => {
            let error = error!(NoSafeThread, "its thread {tid} may be in a write, which stopping it would cut short");
            Err(error
                .with_remedy("Run rocinject as its user or as root, which can tell, or add --force to accept the risk"))
        }
        (None, None) => Err(none_idle(running, locked, blocked)),
    }
}

/// A thread that is running, other than those in `tried`.
pub fn running_thread(process: &Process, tried: &[Pid]) -> Option<Pid> {
    process.any_thread(&mut |tid| !tried.contains(&tid) && process.is_runnable(tid))
}

/// Fails if no thread is either idle or running.
pub fn check_not_stuck(process: &Process, site: &Site) -> Result<()> {
    let mut is_usable = |tid| {
        matches!(
            activity(process, tid, site.is_musl),
            Some(Activity::Idling(_) | Activity::Unclear | Activity::Running)
        )
    };
    if process.any_thread(&mut is_usable).is_some() { Ok(()) } else { idle_thread(process, site, &[], true).map(drop) }
}

fn none_idle(running: u32, locked: u32, blocked: u32) -> Error {
    let mut error = error!(NoSafeThread, "none of its threads is idle enough to be borrowed");
    if running > 0 || locked + blocked == 0 {
        return error;
    }
    if blocked == 0 {
        error.add(format_args!(": each waits for a lock, so it looks deadlocked"));
    } else {
        error.add(format_args!(": none runs; {blocked} are blocked in the kernel, and {locked} wait for a lock"));
    }
    error.with_remedy("Look at what they wait for with gdb or py-spy; no profiler can be loaded until one gets on")
}

/// `None` if it has exited.
fn activity(process: &Process, tid: Pid, is_musl: bool) -> Option<Activity> {
    Some(match process.thread_stat(tid).filter(|stat| !stat.is_dead)?.state {
        b'S' => match process.system_call(tid) {
            Ok(line) => from_syscall(&line, is_musl).unwrap_or(Activity::Running),
            // A sidecar may not read that file.
            Err(_) => from_wchan(process.thread_file(tid, "wchan").as_deref().unwrap_or(b"0")),
        },
        b'D' => Activity::Blocked,
        _ => Activity::Running,
    })
}

fn from_syscall(line: &[u8], is_musl: bool) -> Option<Activity> {
    let mut words = words(line);
    let call = decimal(words.next()?)?;
    let mut argument = || number(words.next()?.strip_prefix(b"0x")?, 16);
    let arguments = [argument()?, argument()?, argument()?, argument()?];
    let otherwise = if is_lock(call, arguments, is_musl) { Activity::AwaitingLock } else { Activity::Blocked };
    Some(Wait::of(call, arguments, is_musl).map_or(otherwise, Activity::Idling))
}

/// A guess from the kernel function in which the thread sleeps. Its registers have the last word,
/// but stopping a thread in the middle of a long write would already cut that short.
fn from_wchan(function: &[u8]) -> Activity {
    let is_any = |parts: &[u8]| words(parts).any(|part| contains(function, part));
    if is_any(b"ep_poll epoll sigtimedwait") {
        Activity::Idling(Wait::FragileTimed)
    } else if is_any(b"futex pipe_read do_wait pause sigsuspend accept kfd_wait") {
        Activity::Idling(Wait::Repeatable)
    } else if is_any(b"nanosleep poll select") {
        Activity::Idling(Wait::Timed)
    } else if is_any(b"data_wait stream_read wait_data more_packets") {
        // A read from a socket, which may have a timeout.
        Activity::Idling(Wait::Restarted)
    } else if function == b"0" || is_any(b"wait_woken pipe_wait") {
        Activity::Unclear
    } else {
        Activity::Blocked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_reads_and_writes_share_is_not_taken_for_idle() {
        assert!(
            ["0", "wait_woken", "pipe_wait"].iter().all(|it| matches!(from_wchan(it.as_bytes()), Activity::Unclear))
        );
        assert!(matches!(from_wchan(b"anon_pipe_read"), Activity::Idling(_)));
        assert!(matches!(from_wchan(b"anon_pipe_write"), Activity::Blocked));
    }
}
