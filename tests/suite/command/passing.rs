//! A state that may pass is waited out, and a refusal names the real cause.

use std::fs;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use super::{assert_profiled_once, cycle, through_shell};
use crate::support::{DEADLINE, Host, Launch, Rocm, command, fixture, has, rocinject, skip, threads, wait_until};

#[test]
fn a_musl_helper_thread_that_waits_on_a_condition_variable_is_idle() {
    if !has(&["musl-gcc"]) {
        return;
    }
    let rocm = Rocm::build("current", &[("CC", "musl-gcc")]);
    let mut host = Host::start(&mut rocm.host());
    let wait = fs::read_to_string(format!("/proc/{}/syscall", threads(host.pid())[1].tid)).unwrap();
    assert_eq!(wait.split(' ').nth(3), Some("0x2"), "{wait}");
    rocinject(&["-d", "0", "-p", &host.id(), "-t", &rocm.test_tool()]).run().succeeds();
    assert_profiled_once(&mut host);
    host.finish().succeeds();
}

#[test]
fn a_shell_that_is_about_to_start_the_job_is_waited_for() {
    for script in [r#"sleep 0.3; exec "$@""#, r#"sleep 0.3; "$@"; exit"#] {
        let rocm = Rocm::current();
        let mut job = through_shell(script, &rocm.host()).env("ROCP_TOOL_ATTACH", "1").start();
        cycle(&job.pid().to_string()).run().succeeds();
        job.expect("detached");
    }
}

#[test]
#[ignore = "slow"]
fn children_that_come_and_go_are_no_failure() {
    let mut restless = command(fixture("cc", "command/restless.c", &[]));
    let host = Host::start(restless.arg(Rocm::current().register()).env("ROCP_TOOL_ATTACH", "1"));
    let doctor = rocinject(&["doctor", "-p", &host.id(), "-t", &Rocm::current().noop_tool()]);
    let script = r#"for run in $(seq 1500); do said=$("$@" 2>&1) || { echo "$said"; exit 1; }; done"#;
    through_shell(script, &doctor).start().wait_within(5 * DEADLINE).succeeds();
}

#[test]
fn an_exec_or_an_exit_while_the_start_is_awaited_is_named() {
    // The later start is awaited in two steps, with a second round of checks.
    for delay in [2, 5] {
        let start = (UNIX_EPOCH.elapsed().unwrap().as_secs() + 1 + delay).to_string();
        let mut hosts = [Host::with(&["--worker", "--title exits"]), Host::with(&[])];
        let child = hosts[0].child();
        let mut run = cycle(&format!("{},{}", hosts[0].pid(), hosts[1].pid()));
        let mut run = run.args(["-v", "--json", "--start-at", &start]).start();
        run.expect_stderr(&format!("PID {}: sending", hosts[1].pid()));
        command("kill").args(["-9", &child.to_string()]).run().succeeds();
        hosts[1].send(&format!("attach {} ROCP_TEST_ATTACH=exec", Rocm::current().test_tool()));
        let causes: Vec<_> = run.wait().exits(3).json().iter().map(|report| report["cause"].clone()).collect();
        assert_eq!(serde_json::json!(causes), serde_json::json!([null, "target_exited", "target_execed"]));
    }
}

/// A cgroup that gives one process a thousandth of a CPU.
struct Quota(PathBuf, u32);

impl Quota {
    fn on(pid: u32) -> Option<Self> {
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let v1 = [("cpu.cfs_period_us", "1000000"), ("cpu.cfs_quota_us", "1000")];
        [("/cpu", ":cpu:", &v1[..]), ("", "0::", &[("cpu.max", "1000 1000000")])].into_iter().find_map(
            |(mount, key, limits)| {
                let ours = groups.lines().find_map(|line| line.split_once(key))?.1;
                let quota = Self(format!("/sys/fs/cgroup{mount}{ours}/rocinject-test-{pid}").into(), pid);
                (quota.0.with_file_name("cgroup.procs").exists() && fs::create_dir(&quota.0).is_ok()).then_some(())?;
                limits.iter().try_for_each(|(name, value)| fs::write(quota.0.join(name), value)).ok()?;
                fs::write(quota.0.join("cgroup.procs"), pid.to_string()).ok().map(|()| quota)
            },
        )
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        let _ = fs::write(self.0.with_file_name("cgroup.procs"), self.1.to_string());
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
#[ignore = "slow"]
fn a_helper_thread_that_gets_no_cpu_is_waited_for_until_the_timeout() {
    let mut host = Host::with(&[]);
    let hog = fixture("cc", "command/hog.c", &["-shared", "-fPIC"]);
    let Some(quota) = Quota::on(host.pid()) else { return skip("cannot make a cgroup with a CPU quota") };
    host.send(&format!("load {hog}"));
    wait_until("it is in debt", || {
        let ran = fs::read_to_string(format!("/proc/{}/schedstat", host.pid())).unwrap();
        ran.split(' ').next().unwrap().parse::<u64>().unwrap() > 40_000_000
    });
    let refused = cycle(&host.id()).args(["--json", "--timeout", "3"]).run().exits(1);
    assert_eq!(refused.json()[0]["cause"], "starved", "{refused}");
    let mut run = cycle(&host.id()).start();
    run.expect_stderr("gets no CPU; waiting");
    drop(quota);
    run.wait().succeeds();
    assert_profiled_once(&mut host);
}
