//! `/proc/<pid>/task/<tid>/status`.

use rustix::process::Pid;
use rustix::thread::CapabilitySet;

use crate::sys::signal::SignalSet;
use crate::text::{decimal, number, pid, pieces, split_once, words};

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

/// Each name with its value. The kernel escapes newlines in the one field that the target sets.
pub fn fields(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    pieces(text, b"\n").filter_map(|line| split_once(line, b':'))
}

impl Status {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut status = Self::default();
        for (name, value) in fields(text) {
            let first = words(value).next().unwrap_or_default();
            match name {
                b"State" => status.state = *first.first()?,
                b"Tgid" | b"NStgid" => (status.process, status.inner_pid) = (pid(first), id(words(value).last())?),
                b"TracerPid" => status.tracer = pid(first),
                b"Pid" | b"NSpid" => {
                    status.inner_id = id(words(value).last())?;
                    status.is_nested = words(value).nth(1).is_some();
                }
                b"Uid" => status.uid = ids(value)?,
                b"Gid" => status.gid = ids(value)?,
                b"CapInh" => status.capabilities.inheritable = number(first, 16)?,
                b"CapPrm" => status.capabilities.permitted = number(first, 16)?,
                b"CapEff" => status.capabilities.effective = number(first, 16)?,
                b"CapBnd" => status.capabilities.bounding = number(first, 16)?,
                b"Seccomp" => status.seccomp = id(Some(first))?,
                b"SigPnd" | b"ShdPnd" | b"SigCgt" => status.signals_in_use.0 |= number(first, 16)?,
                b"x86_Thread_features" => status.has_shadow_stack = words(value).any(|word| word == b"shstk"),
                _ => {}
            }
        }
        status.process.and(Some(status))
    }
}

fn id(digits: Option<&[u8]>) -> Option<u32> {
    decimal(digits?)?.try_into().ok()
}

fn ids(value: &[u8]) -> Option<Ids> {
    let mut words = words(value);
    let mut next = || id(words.next());
    Some(Ids { real: next()?, effective: next()?, saved: next()?, files: next()? })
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
        assert_eq!((status.inner_id, status.is_nested, status.seccomp), (2, true, 2));
        assert_eq!(status.uid, Ids { real: 1, effective: 2, saved: 3, files: 4 });
        assert_eq!(status.signals_in_use, SignalSet::of(&[1, 23]));
        assert!(status.has_shadow_stack);
    }

    #[test]
    fn a_locked_feature_is_not_an_enabled_one() {
        let text = b"Tgid:\t1\nx86_Thread_features:\t\nx86_Thread_features_locked:\tshstk\n";
        assert!(!Status::parse(text).unwrap().has_shadow_stack);
    }
}
