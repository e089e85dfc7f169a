//! `doctor` changes nothing, and says what an attach would.

use std::fs;

use super::{about, cli, host_with, test_tool, tracer};
use crate::support::{Host, Launch, Rocm, Snapshot, command, in_pid_namespace, status_field, threads, wait_until};

/// Checks that `doctor` and both kinds of attach fail alike, with `cause` and each of `phrases`.
#[track_caller]
fn agree(host: &mut Host, cause: &str, phrases: &[&str]) {
    let (pid, before) = (host.pid(), Snapshot::of(host.pid()));
    // Together, since some causes are waited out for a while.
    let started = ["doctor --kernel-trace", "attach --kernel-trace", "-d 0 --kernel-trace"]
        .map(|command| cli(&format!("{command} --json -p {pid}")).current_dir(&host.directory).start());
    let outcomes = started.map(|mut process| process.finish().exits(1));
    for outcome in &outcomes {
        assert_eq!(about(outcome, pid)["cause"], cause, "{outcome}");
        // Besides the same fields, `doctor` tells of the recorder.
        let (report, doctors) = (about(outcome, pid), about(&outcomes[0], pid));
        assert!(report.as_object().unwrap().iter().all(|(name, value)| doctors.get(name) == Some(value)), "{outcome}");
        assert_eq!(outcome.json().len(), outcomes[0].json().len());
        assert_eq!(outcome.stderr, outcomes[0].stderr);
        assert!(phrases.iter().all(|phrase| outcome.stderr.contains(phrase)), "{outcome}");
    }
    assert_eq!(Snapshot::of(pid), before);
    host.ping();
}

#[track_caller]
fn is_attachable(host: &mut Host) {
    cli(&format!("doctor -p {}", host.pid())).current_dir(&host.directory).run().succeeds();
    cli(&format!("-d 0 -p {} {}", host.pid(), test_tool())).run().succeeds();
    host.expect("detached");
}

#[test]
fn a_healthy_process_is_not_even_woken() {
    in_pid_namespace(|| {
        for rocm in [Rocm::current(), Rocm::v7_2()] {
            let mut host = Host::start(&mut rocm.host());
            let pid = host.pid();
            let asleep = |tid| fs::read_to_string(format!("/proc/{tid}/syscall")).unwrap() != "running\n";
            wait_until("it sleeps", || threads(pid).iter().all(|thread| asleep(thread.tid)));
            let sleeps = |tid| status_field(tid, "voluntary_ctxt_switches").unwrap();
            let state =
                || (Snapshot::of(pid), threads(pid).iter().map(|thread| sleeps(thread.tid)).collect::<Vec<_>>());
            let before = state();
            for options in ["", "--kernel-trace --output-directory new -o name --collect copies"] {
                let outcome = cli(&format!("doctor -p {pid} {options}")).current_dir(&host.directory).run().succeeds();
                outcome.stdout_has(&format!("PID {pid} can be attached, with the tool {}", rocm.stock_tool()));
            }
            assert_eq!(state(), before);
            assert_eq!(fs::read_dir(&host.directory).unwrap().count(), 0);
            is_attachable(&mut host);
            assert_ne!(state().1, before.1);
        }
    });
}

#[test]
fn not_rocm() {
    in_pid_namespace(|| agree(&mut Host::with(&["--no-rocm"]), "not_rocm", &["not a ROCm process", "rocinject list"]));
}

#[test]
fn rocm_too_old() {
    in_pid_namespace(|| agree(&mut Host::start(&mut Rocm::v7_0().host()), "rocm_too_old", &["older than 7.1"]));
}

#[test]
fn attach_not_enabled() {
    in_pid_namespace(|| {
        let phrases = ["ROCP_TOOL_ATTACH=1", "Docker", "Kubernetes", "Slurm"];
        for rocm in [Rocm::current(), Rocm::v7_2()] {
            agree(&mut Host::start(rocm.host().env_remove("ROCP_TOOL_ATTACH")), "attach_not_enabled", &phrases);
        }
        agree(&mut host_with("ROCP_TOOL_ATTACH=0", &["--late"]), "attach_not_enabled", &phrases);
    });
}

#[test]
fn runtime_not_started() {
    in_pid_namespace(|| {
        let mut host = Host::with(&["--late", "--title", "a title that hides the environment"]);
        agree(&mut host, "runtime_not_started", &["has not started the GPU runtime"]);
        host.ask("start");
        is_attachable(&mut host);
    });
}

#[test]
fn attach_suppressed() {
    in_pid_namespace(|| {
        let tool = Rocm::current().noop_tool();
        agree(&mut Host::with(&["--load", &tool]), "attach_suppressed", &[&tool, "rocprofiler_configure"]);
        for variable in [&format!("ROCP_TOOL_LIBRARIES={tool}"), "ROCPROFILER_REGISTER_ENABLED=0"] {
            agree(&mut host_with(variable, &[]), "attach_suppressed", &[variable.split('=').next().unwrap()]);
        }
    });
}

#[test]
fn already_traced() {
    in_pid_namespace(|| {
        let mut host = Host::with(&[]);
        let mut tracer = tracer(&host, "rocgdb");
        agree(&mut host, "already_traced", &["rocgdb", &format!("PID {}", tracer.pid())]);
        tracer.finish().succeeds();
        is_attachable(&mut host);
    });
}

#[test]
fn already_attached() {
    in_pid_namespace(|| {
        let host = Host::with(&[]);
        let run = |command: &str| cli(&format!("{command} --json -p {} {}", host.pid(), test_tool())).run();
        run("attach").succeeds();
        for command in ["doctor", "attach"] {
            assert_eq!(about(&run(command).exits(1), host.pid())["cause"], "already_attached");
        }
    });
}

#[test]
fn a_job_that_can_only_be_recorded_is_healthy_unless_the_stock_tool_is_asked_for() {
    in_pid_namespace(|| {
        let job = Host::start(&mut command(Rocm::current().path("bin/job")));
        for selector in [&job.id(), "--all"] {
            let outcome = cli(&format!("doctor {selector}")).run().succeeds().stdout_has("can be recorded");
            assert_eq!(outcome.stdout_has("cannot take the stock tool").stderr, "");
            let object = about(&cli(&format!("doctor {selector} --json")).run().succeeds(), job.pid());
            assert_eq!([&object["outcome"], &object["cause"]], ["recordable", "attach_not_enabled"]);
            cli(&format!("doctor {selector} --kernel-trace")).run().exits(1).stderr_has("ROCP_TOOL_ATTACH=1");
        }
    });
}
