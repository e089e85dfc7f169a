//! The stock tool's writes are tried first, as the target, at the attach and again at the detach.

use std::fs;

use super::{PLAIN, busy, ended, everything_in, row};
use crate::capture::{author, capture, contained, files_of, listed, on, only};
use crate::support::{Host, Launch, Rocm, TempDir, command, in_pid_namespace};

fn limit(host: &Host, limit: &str) {
    command("prlimit").args([&format!("--pid={}", host.pid()), limit]).run().succeeds();
}

fn mount(directory: &str, options: &str) {
    fs::create_dir_all(directory).unwrap();
    command("mount").args(["-t", "tmpfs", "-o", options, "none", directory]).run().succeeds();
}

fn fill(directory: &str) {
    assert!(fs::write(format!("{directory}/filler"), vec![1; 4 << 20]).is_err());
}

/// A host whose only place for temporary files is `scratch`.
fn with_scratch(scratch: &TempDir) -> Host {
    Host::start(Rocm::current().host().env("TMPDIR", &**scratch))
}

#[test]
fn a_directory_with_no_inodes_or_no_room_is_refused() {
    in_pid_namespace(|| {
        for options in ["nr_inodes=1", "nr_inodes=3", "size=8k"] {
            let mut host = contained(&format!("mkdir out; mount -t tmpfs -o {options} none out"), &[]);
            let outcome = capture(&host, "-f csv --output-directory out").run().exits(1).stderr_has("o space left");
            assert_eq!(only(&outcome)["cause"], "bad_output");
            assert_eq!(everything_in(format!("/proc/{}/cwd", host.pid()).as_ref()), ["out"]);
            assert_eq!(files_of(&mut capture(&host, "-f csv")).len(), 2);
            host.finish().succeeds();
        }
    });
}

#[test]
fn a_target_that_is_short_of_descriptors_is_refused_and_a_detach_waits() {
    let mut host = Host::with(&[]);
    for free in [0, 1, 3] {
        limit(&host, &format!("--nofile={}:", 3 + free));
        assert_eq!(only(&capture(&host, "").run().exits(1))["cause"], "no_descriptors", "{free}");
    }
    limit(&host, "--nofile=64:");
    on(&host, "attach --kernel-trace").run().succeeds();
    limit(&host, "--nofile=4:");
    assert_eq!(only(&on(&host, "detach --json").run().exits(1).stderr_has("goes on"))["cause"], "no_descriptors");
    assert_eq!(row(&host)["outcome"], "attached");
    limit(&host, "--nofile=64:");
    assert_eq!(author(&files_of(&mut on(&host, "detach --json"))[0]), host.pid());
    host.finish().succeeds();

    let mut host = Host::with(&[]);
    limit(&host, "--nofile=3:");
    capture(&host, PLAIN).run().exits(1);
    host.wait().dies_of(libc::SIGABRT);
}

#[test]
fn a_limit_on_the_size_of_files_is_refused() {
    let mut host = Host::with(&[]);
    limit(&host, "--fsize=1000:");
    assert_eq!(only(&capture(&host, "--force").run().exits(1).stderr_has("too large"))["cause"], "bad_spill");
    host.finish().succeeds();
}

#[test]
fn a_directory_that_fails_in_the_window_is_replaced_by_one_that_works() {
    for option in ["", PLAIN] {
        let scratch = TempDir::shared();
        let mut host = with_scratch(&scratch);
        let mut capturing = on(&host, &format!("--json --kernel-trace --output-directory out {option}")).start();
        capturing.expect_stderr("Press Enter");
        let _ = fs::remove_dir_all(host.directory.join("out"));
        fs::write(host.directory.join("out"), "in the way").unwrap();
        let outcome = capturing.finish();
        if option == PLAIN {
            host.wait().dies_of(libc::SIGABRT);
            continue;
        }
        let [file] = listed(&only(&outcome.succeeds().stderr_has("so it wrote to"))).try_into().unwrap();
        assert!(file.starts_with(scratch.to_str().unwrap()) && author(&file) == host.pid(), "{file}");
        assert_eq!(files_of(&mut capture(&host, "-o next")), [host.directory.path("next_results.db")]);
    }
}

#[test]
fn a_detach_waits_while_no_directory_works_and_the_timer_does_not() {
    in_pid_namespace(|| {
        let disk = TempDir::shared();
        let path = disk.to_str().unwrap();
        mount(path, "size=2m");
        let mut host = with_scratch(&disk);
        on(&host, "attach --kernel-trace -o x --output-directory").arg(path).run().succeeds();
        fill(path);
        assert_eq!(only(&on(&host, "detach --json").run().exits(1).stderr_has("goes on"))["cause"], "bad_output");
        fs::remove_file(disk.join("filler")).unwrap();
        assert_eq!(files_of(&mut on(&host, "detach --json")), [disk.path("x_results.db")]);

        on(&host, "attach -o y -d 1500 --output-directory").arg(path).run().succeeds();
        host.signal(libc::SIGSTOP);
        fill(path);
        host.signal(libc::SIGCONT);
        ended(&host);
        assert_eq!(only(&on(&host, "detach --json").run().exits(1).stderr_has("dropped"))["cause"], "output_lost");
        assert_eq!(everything_in(&disk), ["filler", "x_results.db"]);
        host.finish().succeeds();
        command("umount").arg(path).run().succeeds();
    });
}

#[test]
fn a_disk_that_fills_while_the_files_are_written_is_no_success() {
    in_pid_namespace(|| {
        let (disk, gates) = (TempDir::shared(), TempDir::shared());
        let (path, gate) = (disk.to_str().unwrap(), gates.fifo("gate"));
        mount(path, "size=2m");
        let mut host = Host::start(Rocm::current().host().env("STANDIN_OUTPUT_FIFO", &gate));
        let mut capturing = capture(&host, "--output-directory").arg(path).start();
        host.expect("blocked");
        fill(path);
        fs::write(&gate, "").unwrap();
        assert_eq!(only(&capturing.wait().exits(1).stderr_has("filled up"))["cause"], "output_lost");
        command("umount").arg(path).run().succeeds();
    });
}

#[test]
fn a_working_directory_that_is_deleted_in_the_window_does_no_harm() {
    let (mut host, elsewhere) = (busy(&Rocm::current(), &[]), TempDir::shared());
    on(&host, "attach --kernel-trace -o x --output-directory")
        .arg(&*elsewhere)
        .env("ROCPROF_TMPDIR", &*elsewhere)
        .run()
        .succeeds();
    fs::remove_dir(&host.directory).unwrap();
    assert_eq!(files_of(on(&host, "detach --json").current_dir("/")), [elsewhere.path("x_results.db")]);
    assert!(fs::read_link(format!("/proc/{}/cwd", host.pid())).unwrap().to_str().unwrap().ends_with("(deleted)"));
    host.finish().succeeds();
    fs::create_dir(&host.directory).unwrap();
}
