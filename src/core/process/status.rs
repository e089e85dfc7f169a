//! `/proc/<pid>/task/<tid>/status`.

use rustix::process::Pid;
use rustix::thread::CapabilitySet;

use crate::buffer::pages::{PageBox, PageVec};
use crate::buffer::text::{Pieces, decimal, number, pid, words};
use crate::sys::signal::SignalSet;

/// Real, effective, saved and file system ids, as our user namespace sees them.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Ids {
    pub real: u32,
    pub effective: u32,
    pub saved: u32,
    pub files: u32,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Status {
    pub state: u8,
    pub process: Option<Pid>,
    /// Also `None` if the tracer is outside our PID namespace.
    pub tracer: Option<Pid>,
    /// The thread's id in its own PID namespace.
    pub inner_id: u32,
    /// The same for its process.
    pub inner_pid: u32,
    /// Whether that namespace is below the one of `/proc`.
    pub is_nested: bool,
    pub uid: Ids,
    pub gid: Ids,
    pub capabilities: Capabilities,
    pub seccomp: u32,
    /// How many seccomp filters it has. Before Linux 5.9, several count as one.
    pub filters: u32,
    /// Signals that have a handler or are waiting for one.
    pub signals_in_use: SignalSet,
    pub has_shadow_stack: bool,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Capabilities {
    pub inheritable: u64,
    pub permitted: u64,
    pub effective: u64,
    pub bounding: u64,
}

impl Capabilities {
    pub fn has(self, any_of: CapabilitySet) -> bool {
        self.effective & any_of.bits() != 0
    }
}

/// The lines of the file. The kernel escapes newlines in the one field that the target sets, so
/// none can be forged.
pub struct Fields<'t>(PageVec<&'t [u8]>);

impl<'t> Fields<'t> {
    pub fn of(text: &'t [u8]) -> Option<Self> {
        let mut lines = PageVec::new();
        text.split(|&byte| byte == b'\n').try_for_each(|line| lines.push(line)).ok()?;
        Some(Self(lines))
    }

    /// The words after `name`, which includes the colon.
    pub fn get(&self, name: &str) -> Pieces<'t> {
        let name = name.as_bytes();
        let line = self.0.iter().find(|line| line.first() == name.first() && line.starts_with(name));
        words(line.and_then(|line| line.get(name.len()..)).unwrap_or_default())
    }
}

impl Status {
    pub fn parse(text: &[u8]) -> Option<PageBox<Self>> {
        let fields = Fields::of(text)?;
        let first = |name| fields.get(name).next().unwrap_or_default();
        let mask = |name| number(first(name), 16).unwrap_or(0);
        // A kernel without PID namespaces has only the second field.
        let inner = |nested, plain| fields.get(nested).last().unwrap_or_else(|| first(plain));
        let ids = |name| {
            let mut ids = [0; 4];
            ids.iter_mut().zip(fields.get(name)).for_each(|(slot, digits)| *slot = id(digits));
            let [real, effective, saved, files] = ids;
            Ids { real, effective, saved, files }
        };
        let status = Self {
            state: *first("State:").first()?,
            process: Some(pid(first("Tgid:"))?),
            tracer: pid(first("TracerPid:")),
            inner_id: id(inner("NSpid:", "Pid:")),
            inner_pid: id(inner("NStgid:", "Tgid:")),
            is_nested: fields.get("NSpid:").nth(1).is_some(),
            uid: ids("Uid:"),
            gid: ids("Gid:"),
            capabilities: Capabilities {
                inheritable: mask("CapInh:"),
                permitted: mask("CapPrm:"),
                effective: mask("CapEff:"),
                bounding: mask("CapBnd:"),
            },
            seccomp: id(first("Seccomp:")),
            filters: fields.get("Seccomp_filters:").next().map_or((first("Seccomp:") == b"2").into(), id),
            signals_in_use: SignalSet(mask("SigPnd:") | mask("ShdPnd:") | mask("SigCgt:")),
            has_shadow_stack: fields.get("x86_Thread_features:").any(|word| word == b"shstk"),
        };
        PageBox::new(status).ok()
    }
}

/// What is no id becomes the one that nobody has.
fn id(digits: &[u8]) -> u32 {
    decimal(digits).and_then(|id| id.try_into().ok()).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_thread_in_a_container() {
        let text = b"Name:\tTgid: 1\nState:\tS (sleeping)\nTgid:\t40\nPid:\t41\nTracerPid:\t0\nUid:\t1\t2\t3\t4\n\
            NSpid:\t41\t2\nShdPnd:\t0000000000000001\nSigCgt:\t0000000000400000\nSeccomp:\t2\n\
            x86_Thread_features:\tshstk wrss \n";
        let status = Status::parse(text).unwrap();
        assert_eq!((status.state, status.process, status.tracer), (b'S', Pid::from_raw(40), None));
        assert_eq!((status.inner_id, status.is_nested, status.seccomp, status.filters), (2, true, 2, 1));
        assert_eq!(status.uid, Ids { real: 1, effective: 2, saved: 3, files: 4 });
        assert_eq!(status.signals_in_use, SignalSet::of(&[1, 23]));
        assert!(status.has_shadow_stack);
    }

    #[test]
    fn a_locked_feature_is_not_an_enabled_one() {
        let text = b"State:\tS\nTgid:\t1\nx86_Thread_features:\t\nx86_Thread_features_locked:\tshstk\n";
        assert!(!Status::parse(text).unwrap().has_shadow_stack);
    }
}
