//! `rocinject launch`. A program that runs without it runs the same with it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{Job, OFFSET, SCALE, Way, assert_counts, like_pytorch, only, stop};
use crate::support::{Launch, Rocm, TempDir, binary, command, fixture, rocinject, threads};

/// Each way in which `launch` adds something to the program.
const PRELOADS: [&[&str]; 3] = [&["--keep"], &["--stock-tool"], &["--keep", "-s"]];

fn launch(options: &[&str], cache: &TempDir) -> Command {
    let mut launch = rocinject(&["launch"]);
    launch.args(options).arg("--").env("XDG_CACHE_HOME", &**cache);
    launch
}

#[track_caller]
fn last(job: &Job) -> serde_json::Value {
    job.rocinject(&["record", "--last", "--json", "-o", "/dev/null"]).run().succeeds().json().pop().unwrap()
}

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
fn with_no_option_it_changes_nothing() {
    let cache = TempDir::private();
    let plain = command("env").env("XDG_CACHE_HOME", &*cache).run().succeeds();
    assert_eq!(launch(&[], &cache).arg("env").run().succeeds().stdout, plain.stdout);
    assert_eq!(cache.files(), [""; 0]);
}

#[test]
fn a_script_needs_no_interpreter_line() {
    let directory = TempDir::private();
    fs::write(directory.path("script"), "echo ran \"$1\"\n").unwrap();
    fs::set_permissions(directory.path("script"), Permissions::from_mode(0o755)).unwrap();
    Way::Launch.command(&directory.path("script")).arg("a b").run().succeeds().stdout_has("ran a b\n");
}

#[test]
fn keep_records_a_worker_from_its_start_whether_it_was_forked_or_spawned() {
    let (cache, program) = (TempDir::private(), Rocm::current().path("bin/job"));
    for words in [&[&*program][..], &[&program, "--fork"], &["sh", "-c", "\"$0\"; exit $?", &program]] {
        let mut job = Job::of(launch(&["--keep", "--kernel-trace"], &cache).args(words));
        assert!(words[0] != "sh" || threads(job.pid()).len() == 1);
        job.ask("work 2");
        let report = last(&job);
        assert_counts(&report, "kernels", &[(SCALE, 2), (OFFSET, 4)]);
        assert_eq!(report["events"], 6);
        job.rocinject(&["detach"]).run().succeeds();
        job.ends_well();
    }
}

#[test]
fn a_trace_that_needs_the_sdk_starts_it_beside_the_applications_own_profiler() {
    let (cache, program) = (TempDir::private(), Rocm::current().path("bin/job"));
    let mut job = Job::of(like_pytorch(launch(&["--hsa-trace"], &cache).arg(program)));
    job.ask("work 1");
    assert_eq!(job.listed()["record_way"], "launch");
    assert_counts(&job.record(&["--hsa-trace"], &["work 2"]), "calls", &[("hsa_signal_store_screlease", 6)]);
    job.ends_well().stdout_has("counted kernels=9\n");
}

#[test]
fn stock_tool_keeps_such_an_application_attachable() {
    let (cache, program) = (TempDir::private(), Rocm::current().path("bin/job"));
    let mut job = Job::of(like_pytorch(launch(&["--stock-tool"], &cache).arg(program)));
    assert_eq!(job.listed()["outcome"], "attachable");
    for _ in 0..2 {
        let report = only(&job.rocinject(&["--kernel-trace", "-f", "csv", "-d", "0", "--json"]).run().succeeds());
        assert!(report["files"].to_string().contains("kernel_trace.csv"), "{report}");
    }
    job.ask("work 1");
    job.ends_well().stdout_has("counted kernels=3\n");
}

#[test]
fn the_program_runs_with_no_sdk_with_a_cleared_cache_and_with_no_place_for_the_library() {
    let directory = TempDir::private();
    let rocm = Rocm::current().copy_to(&directory);
    for name in directory.files().iter().filter(|name| name.starts_with("lib/librocprofiler-sdk.so")) {
        fs::remove_file(directory.path(name)).unwrap();
    }
    for options in PRELOADS {
        let cache = TempDir::private();
        let script = r#"echo work 1 | "$0" && rm -r "$XDG_CACHE_HOME/rocinject" && echo work 1 | "$0""#;
        let outcome = launch(options, &cache).args(["sh", "-c", script, &rocm.path("bin/job")]).run().succeeds();
        assert_eq!(outcome.stdout.matches("done\n").count(), 2);

        let mut nowhere = launch(&[options, &["--library-directory", "/proc/none"]].concat(), &cache);
        nowhere.args(["echo", "ran"]).run().succeeds().stdout_has("ran\n").stderr_has("runs without");
        let mut limited = command("prlimit");
        limited
            .arg("--fsize=100")
            .arg(binary())
            .arg("launch")
            .args(options)
            .args(["--library-directory", &cache.path("a")]);
        limited.args(["echo", "ran"]).run().succeeds().stdout_has("ran\n");
    }
}

#[test]
fn the_recorders_thread_does_not_keep_the_program_alive() {
    let cache = TempDir::private();
    let mut job = Job::of(launch(&["--keep"], &cache).arg(Rocm::current().path("bin/job")));
    job.ask("work 1");
    job.send("thread-exit");
    job.wait().succeeds();
}

#[test]
fn the_users_own_settings_stay() {
    let cache = TempDir::private();
    let mut launched = launch(&["--keep", "-s"], &cache);
    launched.envs([
        ("ROCPROFILER_QUEUE_INTERPOSITION", "1"),
        ("ROCP_TOOL_LIBRARIES", "/own.so"),
        ("LD_PRELOAD", "libm.so.6"),
    ]);
    let outcome = launched.arg("env").run().succeeds().stdout_has("ROCPROFILER_QUEUE_INTERPOSITION=1\n");
    outcome.stdout_has("ROCP_TOOL_LIBRARIES=/own.so\n").stdout_has("LD_PRELOAD=libm.so.6:");
}

#[test]
fn a_program_built_with_address_sanitizer_runs() {
    let program = fixture("cc", "record/empty.c", &["-fsanitize=address"]);
    launch(&["--keep"], &TempDir::private()).arg(program).run().succeeds();
}

#[test]
fn the_file_is_named_by_its_content_repaired_listed_once_and_open_to_every_user() {
    let cache = TempDir::private();
    let preloads = || {
        let mut nested = command("sh");
        nested.args(["-c", r#"umask 077; "$0" launch --keep "$0" launch --keep printenv LD_PRELOAD"#]).arg(binary());
        nested.env("XDG_CACHE_HOME", cache.path("new")).run().succeeds().stdout
    };
    let listed = preloads();
    let [name] = &cache.files()[..] else { panic!("{:?}", cache.files()) };
    let path = cache.path(name);
    assert_eq!(listed, format!("{path}\n"));
    let modes = || {
        ["new", "new/rocinject", name].map(|name| fs::metadata(cache.path(name)).unwrap().permissions().mode() & 0o777)
    };
    assert_eq!(modes(), [0o755, 0o755, 0o555]);

    let contents = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    fs::write(&path, &contents[..100]).unwrap();
    fs::set_permissions(cache.path("new/rocinject"), Permissions::from_mode(0o750)).unwrap();
    assert_eq!(preloads(), listed);
    assert!(fs::read(&path).unwrap() == contents && modes() == [0o755, 0o755, 0o555]);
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
    shell.arg(binary()).args(["launch", "--keep", "printenv", "LD_PRELOAD"]).env("XDG_CACHE_HOME", &*cache);
    assert!(shell.run().succeeds().stdout.starts_with("/var/"));
    assert_eq!(cache.files(), [""; 0]);
}

#[test]
fn with_no_program_it_supplies_the_file_and_the_variables_that_the_manual_shows() {
    let volume = TempDir::private();
    let supplied = rocinject(&["launch", "--keep", "--library-directory", "a/b"]).current_dir(&volume).run().succeeds();
    let variables: Vec<_> = supplied.stdout.lines().map(|line| line.split_once('=').unwrap()).collect();
    let manual = include_str!("../../../docs/recording.md");
    for (name, value) in variables.iter().filter(|(name, _)| *name != "ASAN_OPTIONS") {
        let row = format!("{{name: {name}, value: \"{}\"}}", value.replace(&volume.path("a/b"), "/recorder"));
        assert!(manual.contains(&row), "{row}");
    }
    let mut job = Job::of(command(Rocm::current().path("bin/job")).envs(variables));
    job.ask("work 1");
    assert_counts(&last(&job), "kernels", &[(SCALE, 1), (OFFSET, 2)]);
    rocinject(&["launch", "--library-directory", &volume.path("a:b")]).run().exits(1).stderr_has("is split");
}

#[test]
fn a_manifest_that_names_the_recorder_as_a_tool_of_the_sdk_works() {
    let volume = TempDir::private();
    assert_eq!(rocinject(&["launch", "--library-directory", "."]).current_dir(&volume).run().succeeds().stdout, "");
    let mut program = command(Rocm::current().path("bin/job"));
    program
        .env("ROCP_TOOL_LIBRARIES", volume.path("librocinject-recorder.so"))
        .env("ROCPROFILER_QUEUE_INTERPOSITION", "0");
    let mut job = Job::of(&mut program);
    assert_eq!(job.listed()["record_way"], "launch");
    let recorder = job.recorder(&["-o", "/dev/null"]);
    job.ask("work 1");
    stop(recorder).succeeds().stdout_has(SCALE);
    job.ends_well();
}
