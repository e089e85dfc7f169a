//! A binary installed with raised privilege lets no user into another's process. That it passes
//! Yama is in `yama`.

use super::{Attacher, ROCINJECT, aimed_at, assert_untouched, host, install, sh, staged, user};
use crate::support::{Host, Launch, Rocm};

const SECRET: &str = "424242";

fn with_file_capability(body: impl FnOnce()) {
    staged(&["setpriv", "setcap"], || {
        install(&Rocm::current());
        sh("setcap cap_sys_ptrace=ep \"$1\"", &[ROCINJECT]);
        body();
    });
}

/// The secret is in variables that rocinject reads and would print.
fn host_with_secret(launcher: &str) -> Host {
    host(&format!("{launcher} env RANK={SECRET} SLURM_JOB_ID={SECRET}"))
}

#[track_caller]
fn assert_closed_to_uid_1000(mut target: Host) {
    let (caller, pid) = (user(1000), target.pid());
    // Only a process that holds the capability gives this cause.
    caller.is_refused(&aimed_at(&target), "not_owner", "file capability");

    let as_counters = |file| format!("doctor -p {pid} --pmc X -E /proc/{pid}/{file}");
    for file in ["environ", "maps"] {
        caller.command(&as_counters(file)).run().exits(2).stderr_has("cannot read");
    }
    let shows_secret = |attacher: &str, arguments: &str| {
        let ran = attacher.command(arguments).run();
        ran.stdout.contains(SECRET) || ran.stderr.contains(SECRET)
    };
    for arguments in ["list", "list --json", "doctor --all --json", "doctor --match nothing"] {
        assert!(shows_secret("", arguments), "root's `{arguments}` should show it");
        assert!(!shows_secret(&caller, arguments), "`{arguments}` shows it");
    }
    assert_untouched(&mut target);

    "".reports(&format!("attach {}", aimed_at(&target)), "attached");
    caller.command(&format!("detach -p {pid} --json")).run().exits(1).stdout_has("not_owner");
    target.ping();
    assert_eq!((target.lines("attached").len(), target.lines("detach").len()), (1, 0));
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn the_caller_attaches_to_its_own_process() {
    with_file_capability(|| {
        let mut target = host_with_secret(&user(1000));
        assert_eq!(user(1000).reports("list", "attachable")["rank"].to_string(), SECRET);
        user(1000).captures(&aimed_at(&target), &mut target);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn another_users_process_stays_closed() {
    with_file_capability(|| {
        assert_closed_to_uid_1000(host_with_secret(&user(2000)));
        assert_closed_to_uid_1000(host_with_secret(""));
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_process_that_is_not_dumpable_stays_closed() {
    with_file_capability(|| {
        sh("chmod 711 /run/rocm/bin/host", &[]);
        assert_closed_to_uid_1000(host_with_secret(&user(1000)));
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_more_capable_process_stays_closed() {
    with_file_capability(|| {
        for capability in ["ipc_lock", "sys_ptrace"] {
            let launcher = format!("{} --inh-caps +{capability} --ambient-caps +{capability}", user(1000));
            assert_closed_to_uid_1000(host_with_secret(&launcher));
        }
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn setuid_and_setgid_are_refused_before_any_file_is_read() {
    staged(&["setpriv"], || {
        install(&Rocm::current());
        let mut target = host(&user(2000));
        for mode in ["u=rwxs,g-s", "u-s,g=rxs"] {
            sh("chmod \"$1\" \"$2\"", &[mode, ROCINJECT]);
            let refuses =
                |arguments: &str| user(1000).command(arguments).run().exits(1).stderr_has("refuses to run setuid");
            user(1000).is_refused(&aimed_at(&target), "setuid", "refuses to run setuid");
            refuses("list");
            // A usage error here would tell the caller whether a file exists.
            refuses("--all --pmc X -E /run/absent");
        }
        assert_untouched(&mut target);
    });
}
