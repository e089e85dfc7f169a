//! Choosing an application thread to borrow, without stopping any.

use rustix::process::Pid;

use super::idle::Wait;
use crate::buffer::text::{contains, decimal, number, words};
use crate::error;
use crate::error::Result;
use crate::process::Process;
use crate::process::stat::Stat;

/// The thread whose wait an interruption harms least, other than those in `tried`.
pub fn idle_thread(process: &Process, tried: &[Pid]) -> Result<Pid> {
    let mut best: Option<(Wait, Pid)> = None;
    process.any_thread(&mut |tid| {
        let wait = if tried.contains(&tid) { None } else { wait_of(process, tid) };
        if let Some(wait) = wait.filter(|&wait| best.is_none_or(|(best, _)| wait < best)) {
            best = Some((wait, tid));
        }
        wait == Some(Wait::Repeatable)
    });
    let none = || error!(NoSafeThread, "none of its threads is idle enough to be borrowed");
    best.map(|(_, tid)| tid).ok_or_else(none)
}

fn wait_of(process: &Process, tid: Pid) -> Option<Wait> {
    Stat::parse(&process.thread_file(tid, "stat").ok()?).filter(|stat| stat.state == b'S')?;
    match process.thread_file(tid, "syscall") {
        Ok(line) => from_syscall(&line),
        // A sidecar may not read that file.
        Err(_) => from_wchan(process.thread_file(tid, "wchan").as_deref().unwrap_or(b"0")),
    }
}

fn from_syscall(line: &[u8]) -> Option<Wait> {
    let mut words = words(line);
    let call = decimal(words.next()?)?;
    let mut argument = || number(words.next()?.strip_prefix(b"0x")?, 16);
    Wait::of(call, [argument()?, argument()?, argument()?, argument()?])
}

/// A guess from the kernel function in which the thread sleeps. Its registers have the last word,
/// but stopping a thread in the middle of a long write would already cut that short.
fn from_wchan(function: &[u8]) -> Option<Wait> {
    let is_any = |parts: &[u8]| words(parts).any(|part| contains(function, part));
    if is_any(b"ep_poll epoll sigtimedwait") {
        Some(Wait::FragileTimed)
    } else if is_any(b"futex pipe_read do_wait pause sigsuspend accept kfd_wait") {
        Some(Wait::Repeatable)
    } else if is_any(b"nanosleep poll select") {
        Some(Wait::Timed)
    } else {
        // These say nothing, or are shared by reads and writes.
        (function == b"0" || is_any(b"wait_woken pipe_wait data_wait stream_read wait_data more_packets"))
            .then_some(Wait::Restarted)
    }
}
