//! Where the agent cannot be loaded, a capture is refused. With `--force` it works, and one warning says what is lost.

use std::process::Command;

use super::{PLAIN, row};
use crate::capture::{author, capture, contained, files_of, listed, on, only};
use crate::safety::confined::confine;
use crate::support::{Host, Launch, Rocm, Snapshot, command, in_pid_namespace};

fn under(rule: &str) -> Option<Host> {
    let mut confined: Command = command(confine(rule)?);
    Some(Host::start(confined.args([rule, &Rocm::current().path("bin/host")]).env("ROCP_TOOL_ATTACH", "1")))
}

#[track_caller]
fn works_without(host: &mut Host, reason: &str) {
    let descriptors = Snapshot::of(host.pid()).fds;
    assert_eq!(only(&capture(host, "").run().exits(1).stderr_has(reason))["cause"], "no_agent");
    assert!(!Snapshot::of(host.pid()).maps.concat().contains("librocprofiler-sdk-tool"));
    for _ in 0..2 {
        let outcome =
            capture(host, "--force").run().succeeds().stderr_has(reason).stderr_has("keeps the tool's signal handlers");
        assert_eq!(outcome.stderr.matches("warning").count(), 1, "{outcome}");
        assert_eq!(author(&listed(&only(&outcome))[0]), host.pid());
    }
    assert_eq!(only(&on(host, "attach --json -d 100 --force").run().exits(1))["cause"], "no_agent");
    assert_eq!(row(host)["outcome"], "attachable");
    on(host, "attach --force").run().succeeds();
    assert_eq!(files_of(&mut on(host, "detach --json")).len(), 1);
    assert_eq!(only(&on(host, "detach --json").run().exits(1))["cause"], "not_attached");
    assert_eq!(Snapshot::of(host.pid()).fds, descriptors);
}

#[test]
fn a_filter_against_memfds_does_not_keep_the_agent_out() {
    for verdict in ["deny", "kill"] {
        let Some(mut host) = under(&format!("{verdict}:{}", libc::SYS_memfd_create)) else { return };
        host.ask("handle 15");
        assert!(!capture(&host, "").run().succeeds().stderr.contains("warning"));
        host.signal(libc::SIGTERM);
        host.expect("handled 15");
    }
}

#[test]
fn where_the_loader_may_not_map_one() {
    let refuser = crate::support::fixture("cc", "agent/no_memfd.c", &["-shared", "-fPIC"]);
    works_without(&mut Host::start(Rocm::current().host().env("LD_AUDIT", refuser)), "may not run code from a memfd");
}

#[test]
fn with_no_proc() {
    in_pid_namespace(|| {
        // The loader needs /proc to find `$ORIGIN`, so it goes only afterwards.
        let mut host = contained("true", &[]);
        command("nsenter").args(["-m", "-t", &host.id(), "mount", "-t", "tmpfs", "none", "/proc"]).run().succeeds();
        works_without(&mut host, "no /proc of its own");
    });
}

#[test]
fn memfd_noexec_does_not_stop_a_library() {
    in_pid_namespace(|| {
        // The setting belongs to the PID namespace, and is about `execve`.
        if std::fs::write("/proc/sys/vm/memfd_noexec", "2").is_ok() {
            let host = Host::with(&[]);
            let outcome = capture(&host, "").run().succeeds();
            assert!(!outcome.stderr.contains("no agent"), "{outcome}");
        }
    });
}

#[test]
fn when_it_is_turned_off() {
    let host = Host::with(&[]);
    let outcome = capture(&host, PLAIN).run().succeeds();
    assert!(!outcome.stderr.contains("warning") && !Snapshot::of(host.pid()).maps.concat().contains("memfd"));
    assert_eq!(only(&on(&host, "attach --json -d 100 --no-agent").run().exits(1))["cause"], "no_agent");
    assert_eq!(files_of(&mut capture(&host, "")).len(), 1);
    assert!(Snapshot::of(host.pid()).maps.concat().contains("memfd:rocinject-agent"));
}
