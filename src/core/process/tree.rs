//! Which processes there are, and which descend from which.

use rustix::fs::{CWD, stat};
use rustix::io::Errno;
use rustix::process::Pid;

use super::Process;
use crate::bail;
use crate::buffer::pages::PageVec;
use crate::buffer::text;
use crate::error::{Attempt, Result};
use crate::sys::file;

/// The most processes that one command or library call takes on.
pub const MAX_PROCESSES: usize = 16_384;

/// Passes each visible process to `visit`, until it fails.
pub fn for_each_process(visit: &mut dyn FnMut(&Process) -> Result<()>) -> Result<()> {
    let mut result = Ok(());
    let listed = file::any_entry(CWD, b"/proc", &mut |name| {
        if let Some(process) = text::pid(name).and_then(|pid| Process::open(pid).ok()) {
            result = visit(&process);
        }
        result.is_err()
    });
    listed.to("list /proc").and(result)
}

/// `root` and then its descendants, breadth first.
pub fn family(root: Pid) -> Result<PageVec<Pid>> {
    let (mut family, mut next) = (PageVec::new(), 0);
    // Each process with its parent, read at most once.
    let mut parents = None;
    family.push(root)?;
    while let Some(&pid) = family.get(next) {
        next += 1;
        let Ok(process) = Process::open(pid) else { continue };
        if parents.is_some() || !add_listed_children(&process, &mut family)? {
            let parents = match &parents {
                Some(parents) => parents,
                None => parents.insert(read_parents()?),
            };
            for &(child, _) in parents.iter().filter(|(_, parent)| *parent == Some(pid)) {
                family.push(child)?;
            }
        }
        // A thread's directory shows the children of its whole process.
        if next == 1 && family.len() > 1 && !process.status().is_ok_and(|status| status.process == Some(pid)) {
            family.truncate(1);
        }
        if family.len() > MAX_PROCESSES {
            bail!(Limit, "its tree has more than {} processes", MAX_PROCESSES);
        }
    }
    Ok(family)
}

/// The children of `parent`, without their descendants.
pub fn children(parent: Pid) -> Result<PageVec<Pid>> {
    let mut children = PageVec::new();
    if !add_listed_children(&*Process::open(parent)?, &mut children)? {
        for &(child, _) in read_parents()?.iter().filter(|(_, other)| *other == Some(parent)) {
            children.push(child)?;
        }
    }
    Ok(children)
}

/// Asks each thread for its children. False if the kernel does not list them, or if asking every
/// process for its parent is less work.
fn add_listed_children(process: &Process, family: &mut PageVec<Pid>) -> Result<bool> {
    // /proc counts the processes in its number of links.
    if stat(c"/proc").is_ok_and(|proc| process.stat.threads > 2 * proc.st_nlink) {
        return Ok(false);
    }
    let mut result = Ok(true);
    process.any_thread(&mut |tid| {
        result = match process.thread_file(tid, "children") {
            Ok(list) => text::words(&list).filter_map(text::pid).try_for_each(|pid| family.push(pid)).map(|()| true),
            Err(errno) => Ok(errno != Errno::NOENT || tid != process.pid),
        };
        result != Ok(true)
    });
    Ok(result?)
}

fn read_parents() -> Result<PageVec<(Pid, Option<Pid>)>> {
    let mut parents = PageVec::new();
    for_each_process(&mut |process| Ok(parents.push((process.pid, process.stat.parent))?))?;
    Ok(parents)
}
