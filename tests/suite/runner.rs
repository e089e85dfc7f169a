//! How the suite was started must not reach the processes that it starts.

use crate::support::{Launch, command, status_field};

/// Runs itself again, with signals ignored and blocked.
#[test]
fn a_child_inherits_no_ignored_or_blocked_signal() {
    const INNER: &str = "SUITE_HAS_ODD_SIGNALS";
    if std::env::var_os(INNER).is_none() {
        let mut again = command("env");
        again.args(["--ignore-signal=HUP,INT,QUIT,RTMAX", "--block-signal=TERM,USR1,RTMAX"]);
        again.arg(std::env::current_exe().unwrap()).args(["--exact", std::thread::current().name().unwrap()]);
        again.env(INNER, "1").run().succeeds().stdout_has(" 1 passed");
        return;
    }
    let child = command("cat").start();
    for field in ["SigIgn", "SigBlk"] {
        let mask = |id| u64::from_str_radix(&status_field(id, field).unwrap(), 16).unwrap();
        assert_ne!(mask(rustix::thread::gettid().as_raw_pid() as u32) >> (libc::SIGRTMAX() - 1), 0, "our {field}");
        assert_eq!(mask(child.pid()), 0, "the child's {field}");
    }
}
