//! A recording stays within the job's limits, or is refused.

use std::fs;
use std::process::Command;

use super::refusals::assert_refused;
use super::{Job, SCALE, Way, only, recording, stop};
use crate::support::{
    Launch, Process, Rocm, Snapshot, binary, command, fixture, in_pid_namespace, rocinject, status_field, wait_until,
};

const MIB: u64 = 1 << 20;

fn bytes(job: &Job, field: &str) -> u64 {
    status_field(job.pid(), field).unwrap().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
}

fn limit(job: &Job, resource: &str, value: &str) {
    command("prlimit").args(["--pid", &job.id(), &format!("--{resource}={value}:")]).run().succeeds();
}

#[test]
fn the_ring_takes_at_most_half_of_the_address_space_that_is_left() {
    for (resource, field, words) in [("as", "VmSize", "ulimit -v"), ("data", "VmData", "ulimit -d")] {
        let mut job = Job::start(Way::Late);
        let used = bytes(&job, field);
        limit(&job, resource, &(used + 12 * MIB).to_string());
        job.rocinject(&["record", "--dry-run"]).run().exits(1).stderr_has(words);
        assert_eq!(only(&job.rocinject(&["record", "--json"]).run().exits(1))["cause"], "no_room");
        assert_eq!(bytes(&job, field), used);

        limit(&job, resource, &(used + 44 * MIB).to_string());
        let recorder = job.recorder(&["-o", "/dev/null"]);
        job.ask("work 1");
        assert!(bytes(&job, field) <= used + 22 * MIB);
        stop(recorder).succeeds().stdout_has(SCALE).stderr_has("its ring is 4M").stderr_has(words);
        job.ends_well();
    }
}

#[test]
fn a_limit_on_file_size_never_raises_its_signal() {
    let mut job = Job::start(Way::Late);
    limit(&job, "fsize", "4096");
    assert_refused(&mut job, "no_room", "--fsize");

    let mut job = Job::start(Way::Late);
    limit(&job, "fsize", &MIB.to_string());
    assert_eq!(job.record(&[], &["work 1"])["events"], 13);
    job.ends_well();
}

/// Covers the cgroup file system of this mount namespace with plain files, and sets some in its top directory.
/// That is an ancestor of every process's group.
fn fake_cgroup(controller: &str, files: &[(&str, u64)]) {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    let mounts: Vec<Vec<_>> = mounts.lines().map(|line| line.split(' ').collect()).collect();
    let v1 = mounts.iter().find(|mount| mount[2] == "cgroup" && mount[3].split(',').any(|option| option == controller));
    let top = v1.or_else(|| mounts.iter().find(|mount| mount[2] == "cgroup2")).expect("no cgroups are mounted")[1];
    command("mount").args(["-t", "tmpfs", "none", top]).run().succeeds();
    files.iter().for_each(|(name, value)| fs::write(format!("{top}/{name}"), value.to_string()).unwrap());
}

/// In the files of both versions.
fn fake_memory_left(left: u64) {
    let [limit, usage] = [1024 * MIB, 1024 * MIB - left];
    let v1 = [("memory.limit_in_bytes", limit), ("memory.usage_in_bytes", usage)];
    fake_cgroup("memory", &[v1, [("memory.max", limit), ("memory.current", usage)]].concat());
}

#[test]
fn ranks_share_the_room_of_their_memory_cgroup() {
    in_pid_namespace(|| {
        let mut jobs = [Way::Late; 2].map(Job::start);
        fake_memory_left(98 * MIB);
        jobs[0].rocinject(&["record", "--dry-run"]).run().succeeds().stderr_has("its ring is 8M");
        let mut both = jobs[0].rocinject(&["record", "--json", "-o", "/dev/null", "-p", &jobs[1].id()]);
        let mut recorder = recording(&mut both);
        recorder.signal(libc::SIGSTOP);
        jobs[0].ask("calls 100000");
        recorder.signal(libc::SIGCONT);
        let outcome =
            stop(recorder).succeeds().stderr_has("its ring is 4M, since its memory cgroup has no room for 16M");
        assert!(!outcome.stderr_has("has no room for a larger ring").stderr.contains("--ring-size"));

        fake_memory_left(5 * MIB);
        assert_refused(&mut Job::start(Way::Late), "no_room", "its memory cgroup has 5 MiB left");
    });
}

#[test]
fn the_last_thread_that_a_cgroup_allows_is_left_to_the_job() {
    in_pid_namespace(|| {
        fake_cgroup("pids", &[("pids.max", 100), ("pids.current", 99)]);
        assert_refused(&mut Job::start(Way::Late), "no_room", "pids.max");
    });
}

fn confined(rule: &str, program: &str) -> Command {
    let mut confine = command(fixture("cc", "safety/confine.c", &[&format!("{}/common.c", Rocm::SOURCES)]));
    confine.args([rule, program]);
    confine
}

#[test]
fn a_filter_that_forbids_a_memfd_does_no_harm_whether_or_not_we_can_read_it() {
    let program = Rocm::current().path("bin/job");
    for verdict in ["kill", "deny"] {
        // A process that has a filter itself may not read another's.
        for mut rocinject in [command(binary()), confined("deny:9999", binary().to_str().unwrap())] {
            let inner = confined(&format!("{verdict}:{}", libc::SYS_memfd_create), &program);
            let mut job = Job::of(confined("deny:9999", inner.get_program().to_str().unwrap()).args(inner.get_args()));
            let recorder = recording(rocinject.args(["record", "--json", "-o", "/dev/null", "-p", &job.id()]));
            job.ask("work 1");
            assert!(!Snapshot::of(job.pid()).maps.iter().any(|line| line.contains("memfd")));
            assert_eq!(only(&stop(recorder).succeeds())["events"], 13);
            job.ends_well();
        }
    }
}

#[test]
fn a_loader_that_refuses_the_library_leaves_no_descriptor_behind() {
    let auditor = fixture("cc", "agent/no_memfd.c", &["-shared", "-fPIC"]);
    let mut job = Job::of(command(Rocm::current().path("bin/job")).env("LD_AUDIT", auditor));
    let before = Snapshot::of(job.pid());
    assert_eq!(only(&job.rocinject(&["record", "--json"]).run().exits(1))["cause"], "load_failed");
    let after = Snapshot::of(job.pid());
    assert_eq!((after.fds, after.threads), (before.fds, before.threads));
    job.ends_well();
}

#[test]
fn our_own_memory_counts_where_we_share_the_jobs_cgroup() {
    in_pid_namespace(|| {
        let mut job = Job::start(Way::Late);
        fake_memory_left(20 * MIB);
        assert_refused(&mut job, "no_room", "run rocinject outside that cgroup");

        let mut job = Job::start(Way::Late);
        job.rocinject(&["record", "--keep"]).run().succeeds();
        job.rocinject(&["record", "--last"]).run().exits(1).stderr_has("has 20 MiB left");
        fake_cgroup("memory", &[]);
        let recorder = job.recorder(&["-o", "/dev/null"]);
        assert_eq!(fs::read_to_string(format!("/proc/{}/oom_score_adj", recorder.pid())).unwrap(), "1000\n");
        stop(recorder).succeeds();
        job.ends_well();
    });
}

#[test]
fn each_launched_process_takes_a_small_share_of_what_is_left_at_its_start() {
    in_pid_namespace(|| {
        let program = Rocm::current().path("bin/job");
        // `launch` itself sees no limit, since the worker starts later.
        let launch = || {
            let mut launch = rocinject(&["launch", "--keep", "--", "sh", "-c"]);
            launch.args([r#"echo waiting; read -r _; exec "$0""#, &program]);
            launch.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).start()
        };
        let mut workers = [launch(), launch()];
        workers.iter_mut().for_each(|worker| drop(worker.expect("waiting")));
        for (worker, left) in workers.iter_mut().zip([512 * MIB, 64 * MIB]) {
            fake_memory_left(left);
            worker.send("go\nwork 1");
            worker.expect("ok");
        }
        fake_cgroup("memory", &[]);
        let ring = |worker: &Process| {
            let files = fs::read_dir(format!("/proc/{}/fd", worker.pid())).unwrap().map(|entry| entry.unwrap().path());
            let mut rings = files.filter(|path| fs::read_link(path).unwrap().to_string_lossy().contains("-ring"));
            rings.next().map(|path| fs::metadata(path).unwrap().len() / MIB)
        };
        assert_eq!(workers.each_ref().map(ring), [Some(7), None]);
        let last = rocinject(&["record", "--last", "-p", &workers[1].pid().to_string()]).run();
        last.exits(1).stderr_has("too little memory left for a ring");
    });
}

#[test]
fn an_abrupt_end_loses_nothing_under_a_limit_on_file_size_or_says_that_it_may_have() {
    for (most, warning) in [(10 * MIB, "its ring is 2M"), (MIB, "end_missing")] {
        let mut job = Job::start(Way::Late);
        limit(&job, "fsize", &most.to_string());
        let mut recorder = job.recorder(&["--json", "-o", "/dev/null"]);
        recorder.signal(libc::SIGSTOP);
        job.send("work 100\nquit 0");
        job.expect("ok");
        wait_until("the job ends", || status_field(job.pid(), "State").is_none_or(|state| state.starts_with('Z')));
        recorder.signal(libc::SIGCONT);
        let report = only(&recorder.wait());
        let warnings = report["warnings"].as_array().unwrap();
        assert!(warnings.len() == 1 && warnings[0].as_str().unwrap().starts_with(warning), "{report}");
        assert_eq!(report["events"].as_u64().unwrap() >= 1300, most > MIB, "{report}");
    }
}

#[test]
fn a_ring_that_is_launched_under_a_harmless_filter_outlives_a_crash() {
    let mut launch = confined("deny:9999", binary().to_str().unwrap());
    launch.args(["launch", "--keep", "--", &Rocm::current().path("bin/job")]);
    let mut job = Job::of(launch.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")));
    job.ask("work 1");
    assert!(Snapshot::of(job.pid()).maps.iter().any(|line| line.contains("memfd:rocinject-ring")));
    job.ends_well();
}
