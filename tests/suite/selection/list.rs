//! `rocinject list`.

use std::fs;

use serde_json::{Value, json};

use super::{about, cli, date, host_with, hostname, now, task, test_tool, tracer};
use crate::support::{Host, Launch, Rocm, Snapshot, command, in_pid_namespace};

/// The cells of the table's row for `pid`, cut where the headings start.
#[track_caller]
fn row(table: &str, pid: u32) -> Vec<&str> {
    let heading = table.lines().next().unwrap();
    let names = ["PID", "NSPID", "USER", "RANK", "JOB", "STATE", "RECORD", "ROCM", "TITLE"];
    let starts = names.map(|name| heading.find(name).unwrap());
    let line = table.lines().find(|line| line.starts_with(&format!("{pid} "))).expect(table);
    let ends = starts[1..].iter().copied().chain([line.len()]);
    starts.iter().zip(ends).map(|(&start, end)| line[start..end].trim_end()).collect()
}

#[test]
fn every_column_in_text_and_json() {
    in_pid_namespace(|| {
        let (rocm, title) = (Rocm::current(), "VLLM::Worker_TP3 with a title far beyond fifteen bytes");
        let (ranked, plain) = (task(42, 7, 3, title), host_with("", &["--threads", "1"]));
        let mut unshare = command("unshare");
        unshare.args(["--pid", "--kill-child", &rocm.path("bin/host")]).env("ROCP_TOOL_ATTACH", "1");
        let outer = Host::start(&mut unshare);
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", outer.pid())).unwrap();
        let inner: u32 = children.trim().parse().unwrap();
        let before = Snapshot::of(ranked.pid());

        let (table, lib) = (cli("list").run().succeeds().stdout, rocm.path("lib"));
        let (id, plain_id, command_line) = (ranked.id(), plain.id(), rocm.path("bin/host --threads 1"));
        assert_eq!(row(&table, ranked.pid()), [&id, &id, "root", "3", "42.7", "attachable", "attach", &lib, title]);
        assert_eq!(
            row(&table, plain.pid()),
            [&plain_id, &plain_id, "root", "-", "-", "attachable", "attach", &lib, &command_line]
        );
        assert_eq!(row(&table, inner)[1], "1");
        assert_eq!(table.lines().take_while(|line| !line.is_empty()).count(), 4, "{table}");
        assert_eq!(row(&table, inner)[6], "no_proc");

        let outcome = cli("list --json").run().succeeds();
        let expected = json!({
            "pid": ranked.pid(), "inner_pid": ranked.pid(), "host": hostname(), "uid": 0, "user": "root", "rank": 3,
            "job": 42, "step": "7", "title": title, "rocm": lib, "outcome": "attachable", "attached_at": null,
            "ends_at": null, "files": null, "record_way": "attach", "recording_since": null, "record_cause": null,
            "record_source": "sdk", "cause": null, "message": null, "remedy": null,
        });
        assert_eq!(about(&outcome, ranked.pid()), expected);
        assert_eq!(about(&outcome, inner)["inner_pid"], 1);
        assert_eq!(outcome.json().len(), 3);
        assert_eq!(Snapshot::of(ranked.pid()), before);
    });
}

#[test]
fn the_state_follows_an_attach() {
    in_pid_namespace(|| {
        let mut host = Host::with(&[]);
        let pid = host.pid();
        let state = || (about(&cli("list --json").run().succeeds(), pid), cli("list").run().succeeds().stdout);
        let started = now();
        let mut attach = cli(&format!("attach -p {pid} {} --env ROCP_TEST_ATTACH=block", test_tool())).start();
        host.expect("blocked");
        let (object, table) = state();
        assert_eq!((object["outcome"].as_str(), row(&table, pid)[5]), (Some("busy"), "busy"));

        host.ask("release");
        attach.finish().succeeds();
        let (object, table) = state();
        let since = object["attached_at"].as_f64().unwrap();
        assert!((started..now()).contains(&since), "{object}");
        assert_eq!((&object["outcome"], &object["cause"]), (&json!("attached"), &Value::Null));
        assert_eq!(row(&table, pid)[5], format!("attached since {}", date(since as u64, "+%FT%TZ")));

        cli(&format!("detach -p {pid}")).run().succeeds();
        let (object, table) = state();
        assert_eq!((&object["attached_at"], row(&table, pid)[5]), (&Value::Null, "attachable"));
    });
}

#[test]
fn each_refusal_is_named_and_explained() {
    in_pid_namespace(|| {
        let (mut parent, traced) = (Host::with(&[]), Host::with(&[]));
        let _tracer = tracer(&traced, "gdb");
        parent.ask("fork");
        let hosts = [
            (Host::start(&mut Rocm::v7_0().host()), "rocm_too_old"),
            (host_with("ROCP_TOOL_ATTACH=0", &[]), "attach_not_enabled"),
            (Host::with(&["--late"]), "runtime_not_started"),
            (Host::with(&["--load", &Rocm::current().noop_tool()]), "attach_suppressed"),
        ];
        let others = [(parent.child(), "fork_only"), (traced.pid(), "already_traced")];
        let old = Host::start(&mut Rocm::v7_2().host());

        let (table, outcome) = (cli("list").run().succeeds().stdout, cli("list --json").run().succeeds());
        for (pid, cause) in hosts.iter().map(|(host, cause)| (host.pid(), *cause)).chain(others) {
            let object = about(&outcome, pid);
            assert_eq!([&object["outcome"], &object["cause"]], ["refused", cause]);
            assert_eq!(row(&table, pid)[5], cause);
            let [message, remedy] = ["message", "remedy"].map(|name| object[name].as_str().unwrap());
            assert!(table.contains(&format!("{cause} (PID {pid}): {message}. {remedy}.")), "{table}");
        }
        assert_eq!([row(&table, parent.pid())[5], row(&table, old.pid())[5]], ["attachable"; 2]);
    });
}

#[test]
fn other_processes_are_shown_only_when_named() {
    in_pid_namespace(|| {
        let host = Host::with(&["--no-rocm", "--map", &Rocm::current().register()]);
        assert_eq!(cli("list").run().succeeds().stderr_has("no ROCm process is visible").stdout, "");
        assert_eq!(cli("list --json").run().succeeds().stdout, "");
        let outcome = cli(&format!("list --json -p {},99999", host.pid())).run().exits(1).stderr_has("99999");
        assert_eq!(about(&outcome, host.pid())["cause"], "not_rocm");
        assert_eq!(about(&outcome, 99999)["cause"], "no_such_process");
    });
}

#[test]
fn ranks_come_from_each_launcher_with_or_without_a_title() {
    in_pid_namespace(|| {
        let cases = [
            ("SLURM_PROCID=1 SLURM_LOCALID=0", json!(1)),
            ("OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_LOCAL_RANK=0", json!(2)),
            ("PMI_RANK=3", json!(3)),
            ("PMIX_RANK=4", json!(4)),
            ("RANK=5 LOCAL_RANK=1", json!(5)),
            // A launcher inside a Slurm job hands its own Slurm rank to all its workers.
            ("SLURM_PROCID=0 RANK=6", json!(6)),
            ("SLURM_PROCID=0 OMPI_COMM_WORLD_RANK=7", json!(7)),
            ("RANK=captain PMI_RANK=8", json!(8)),
            ("RANK=-1 LOCAL_RANK=1", json!(null)),
        ];
        for (words, rank) in cases {
            let hosts = [host_with(words, &[]), host_with(words, &["--title", "worker"])];
            assert!(fs::read(format!("/proc/{}/environ", hosts[1].pid())).unwrap().iter().all(|&byte| byte == 0));
            let outcome = cli("list --json").run().succeeds();
            hosts.iter().for_each(|host| assert_eq!(about(&outcome, host.pid())["rank"], rank, "{words}"));
        }
        let mut late = Host::with(&[]);
        late.ask("setenv RANK=9");
        assert_eq!(about(&cli("list --json --ranks 9").run().succeeds(), late.pid())["rank"], 9);
    });
}

#[test]
fn a_job_is_known_without_a_step_variable() {
    in_pid_namespace(|| {
        let batch = host_with("SLURM_JOB_ID=5 ENVIRONMENT=BATCH", &[]);
        let mut daemon = Host::with(&["--no-rocm", "--title", "slurmstepd: [6.2]", "--worker", ""]);
        for (selector, pid) in [("5.batch", batch.pid()), ("6.2", daemon.child())] {
            let outcome = cli(&format!("list --json --slurm-job {selector}")).run().succeeds();
            let object = about(&outcome, pid);
            assert_eq!(format!("{}.{}", object["job"], object["step"].as_str().unwrap()), selector);
            assert_eq!(outcome.json().len(), 1);
        }
    });
}
