//! `rocinject launch`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{Job, OFFSET, SCALE, Way, assert_counts, like_pytorch, only, stop};
use crate::support::{Launch, Rocm, TempDir, binary, command, rocinject, threads};

#[test]
fn it_becomes_the_program() {
    let script = "echo $$ \"$1\" \"$2\"; grep -E '^Sig(Blk|Ign)' /proc/self/status; exit 7";
    let mut launched = Way::Launch.command("sh").args(["-c", script, "sh", "--json", "a  b"]).start();
    let expected = format!("{} --json a  b\nSigBlk:\t{1}\nSigIgn:\t{1}\n", launched.pid(), "0".repeat(16));
    assert_eq!(launched.finish().exits(7).stdout, expected);
    Way::Launch.command("sh").args(["-c", "kill -TERM $$"]).run().dies_of(libc::SIGTERM);
    Way::Launch.command("no such program").run().exits(1).stderr_has("cannot run \"no such program\": no such file");
}

#[test]
fn a_worker_is_recorded_whether_it_was_forked_or_spawned_and_its_launcher_is_skipped() {
    let program = Rocm::current().path("bin/job");
    let (mut forked, mut spawned) = (Way::Launch.command(&program), Way::Launch.command("sh"));
    for command in [forked.arg("--fork"), spawned.args(["-c", "\"$0\"; exit $?", &program])] {
        let mut job = Job::of(command);
        assert_eq!(threads(job.pid()).iter().filter(|thread| thread.name == "rocinject-rec").count(), 0);
        let [launcher, worker] = &job.record_with(&["--json", "-o", "/dev/null"], &["work 2"]).json()[..] else {
            panic!()
        };
        assert_eq!([&launcher["outcome"], &worker["outcome"]], ["skipped", "recorded"]);
        assert_counts(worker, "kernels", &[(SCALE, 2), (OFFSET, 4)]);
        job.rocinject(&["record", "--keep"]).run().succeeds();
        job.rocinject(&["detach"]).run().succeeds();
        job.ends_well();
    }
}

#[test]
fn the_applications_own_profiler_works_beside_it() {
    let mut job = Job::of(like_pytorch(&mut Way::Launch.command(&Rocm::current().path("bin/job"))));
    job.ask("work 1");
    assert_counts(&job.record(&[], &["work 2"]), "kernels", &[(SCALE, 2), (OFFSET, 4)]);
    job.ask("work 1");
    job.ends_well().stdout_has("counted kernels=12\n");
}

#[test]
fn stock_tool_keeps_such_an_application_attachable() {
    let rocm = Rocm::current();
    let cache = TempDir::private();
    let mut launch = rocinject(&["launch", "--stock-tool", &rocm.path("bin/job")]);
    let mut job = Job::of(like_pytorch(&mut launch).env("XDG_CACHE_HOME", &*cache));
    assert_eq!(job.listed()["outcome"], "attachable");
    for _ in 0..2 {
        let report = only(&job.rocinject(&["--kernel-trace", "-f", "csv", "-d", "0", "--json"]).run().succeeds());
        assert!(report["files"].to_string().contains("kernel_trace.csv"), "{report}");
    }
    job.ask("work 1");
    job.ends_well().stdout_has("counted kernels=3\n");
}

#[test]
fn the_file_is_named_by_its_content_repaired_and_listed_once() {
    let cache = TempDir::private();
    let tools = || {
        let mut nested =
            rocinject(&["launch", binary().to_str().unwrap(), "launch", "printenv", "ROCP_TOOL_LIBRARIES"]);
        nested.env("XDG_CACHE_HOME", &*cache).env("ROCP_TOOL_LIBRARIES", "/own.so").run().succeeds().stdout
    };
    let listed = tools();
    let [name] = &cache.files()[..] else { panic!("{:?}", cache.files()) };
    let path = cache.path(name);
    assert_eq!(listed, format!("/own.so:{path}:\n"));
    let contents = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    fs::write(&path, &contents[..100]).unwrap();
    assert_eq!(tools(), listed);
    assert!(fs::read(&path).unwrap() == contents);
    let dynamic = command("readelf").args(["-d", &path]).run().succeeds().stdout_has("NODELETE");
    assert!(!dynamic.stdout.contains("NEEDED"), "{dynamic}");
}

#[test]
fn a_directory_that_others_can_change_is_passed_over() {
    // What it falls back on must not be this machine's own.
    let script = "mount -t tmpfs none /var/lib && mount -t tmpfs none /var/tmp && HOME= exec \"$@\"";
    let Some(mut shell) = crate::support::pid_namespace_shell(script) else { return };
    let cache = TempDir::private();
    fs::create_dir(cache.path("rocinject")).unwrap();
    fs::set_permissions(cache.path("rocinject"), Permissions::from_mode(0o777)).unwrap();
    shell.arg(binary()).args(["launch", "printenv", "ROCP_TOOL_LIBRARIES"]).env("XDG_CACHE_HOME", &*cache);
    assert!(shell.run().succeeds().stdout.starts_with("/var/"));
    assert_eq!(cache.files(), [""; 0]);
}

#[test]
fn with_no_program_it_supplies_the_file_and_the_variables() {
    let volume = TempDir::private();
    let supplied = rocinject(&["launch", "--library-directory", "a/b"]).current_dir(&volume).run().succeeds();
    let supplied =
        supplied.stdout_has(&format!("ROCP_TOOL_LIBRARIES={}\n", volume.path("a/b/librocinject-recorder.so")));
    let variables = supplied.stdout.lines().map(|line| line.split_once('=').unwrap());
    let mut job = Job::of(command(Rocm::current().path("bin/job")).envs(variables));
    let recorder = job.recorder(&["-o", "/dev/null"]);
    job.ask("work 1");
    stop(recorder).succeeds().stdout_has("KERNEL\n");
    rocinject(&["launch", "--library-directory", &volume.path("a:b"), "true"]).run().exits(1).stderr_has("is split");
}
