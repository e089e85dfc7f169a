//! The processes that a command or a library call is about.

use rustix::process::{Pid, getpid};

use crate::bail;
use crate::buffer::pages::PageVec;
use crate::error::Result;
use crate::process::tree::{MAX_PROCESSES, family};

#[derive(Clone, Copy)]
pub struct Target {
    pub pid: Pid,
    /// The top of the tree in which it was found.
    pub root: Pid,
    /// Whether the user asked for this very process.
    pub is_named: bool,
}

/// Adds `pid`, and its descendants if `with_children`, each unless it is there already.
pub fn add_tree(targets: &mut PageVec<Target>, pid: Pid, is_named: bool, with_children: bool) -> Result<()> {
    let (earlier, ours) = (targets.len(), getpid());
    let family = if with_children && pid != ours { Some(family(pid)?) } else { None };
    for &member in family.as_deref().unwrap_or(&[pid]) {
        match targets[..earlier].iter_mut().find(|target| target.pid == member) {
            Some(target) if member == pid => target.is_named |= is_named,
            Some(target) => target.root = pid,
            None if member == ours && member != pid => {}
            None => targets.push(Target { pid: member, root: pid, is_named: is_named && member == pid })?,
        }
    }
    if targets.len() > MAX_PROCESSES {
        bail!(Limit, "more than {MAX_PROCESSES} processes are selected");
    }
    Ok(())
}
