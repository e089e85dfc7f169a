//! What `--collect` makes is like the original, and is there whole or not at all.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::time::{Duration, UNIX_EPOCH};

use super::{after, capture, files_of, listed, on, only};
use crate::support::{Host, Launch, Process, Rocm, TempDir, command, in_pid_namespace, is_root, skip, wait_until};

/// A host whose capture `x` is running.
fn attached() -> Host {
    let host = Host::with(&[]);
    on(&host, "attach --kernel-trace -o x").run().succeeds();
    host
}

/// A detach that is in the middle of a copy which it cannot finish.
fn copying(host: &Host, ours: &TempDir) -> Process {
    // Its holes are too short to be left out of a copy.
    let large = File::create(host.directory.join("x_large")).unwrap();
    (0..4u64 << 30).step_by(900 << 10).for_each(|offset| large.write_all_at(b"x", offset).unwrap());
    let process = after("ulimit -f 4000000", on(host, "detach --json --collect").arg(&**ours)).start();
    wait_until("the copy is under way", || {
        let counters = fs::read_to_string(format!("/proc/{}/io", process.pid())).unwrap();
        counters.lines().any(|line| line.strip_prefix("wchar: ").is_some_and(|bytes| bytes.len() > 6))
    });
    process
}

#[test]
fn the_holes_of_a_sparse_file_are_kept() {
    let data: Vec<u64> = (1..30).map(|index| index * (1 << 30) + index).collect();
    for is_streamed in [false, true] {
        let host = attached();
        let sparse = File::create(host.directory.join("x_sparse")).unwrap();
        sparse.set_len(64 << 30).unwrap();
        data.iter().for_each(|&offset| sparse.write_all_at(&offset.to_le_bytes(), offset).unwrap());
        let (outcome, ours) = if is_streamed {
            super::stream::unpacked(&mut on(&host, "detach --collect -"))
        } else {
            let ours = TempDir::shared();
            (on(&host, "detach --collect").arg(&*ours).run(), ours)
        };
        outcome.succeeds();
        let copy = File::open(ours.join("x_sparse")).unwrap();
        let metadata = copy.metadata().unwrap();
        assert!(metadata.len() == 64 << 30 && metadata.blocks() < 4096, "{metadata:?}");
        for &offset in &data {
            let mut word = [0; 8];
            copy.read_exact_at(&mut word, offset).unwrap();
            assert_eq!(u64::from_le_bytes(word), offset);
        }
    }
}

#[test]
fn a_copy_has_the_permissions_and_time_of_its_original() {
    let (host, ours) = (attached(), TempDir::shared());
    let then = UNIX_EPOCH + Duration::new(1_000_000_000, 123_456_789);
    fs::create_dir(host.directory.join("x_parts")).unwrap();
    let modes = [("x_parts/open", 0o664), ("x_private", 0o600), ("x_setuid", 0o4755), ("x_parts", 0o700)];
    for (name, mode) in modes {
        let _ = File::create(host.directory.join(name)).map(|file| file.set_modified(then).unwrap());
        fs::set_permissions(host.directory.join(name), Permissions::from_mode(mode)).unwrap();
    }
    after("umask 022", on(&host, "detach --collect").arg(&*ours)).run().succeeds();
    for (name, mode) in modes {
        let copy = fs::metadata(ours.join(name)).unwrap();
        assert_eq!(copy.mode() & 0o7777, mode & 0o777, "{name}");
        assert!(copy.is_dir() || copy.modified().unwrap() == then, "{name}");
    }
}

#[test]
fn a_signal_stops_a_long_copy_and_the_originals_are_listed() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let (host, ours) = (attached(), TempDir::shared());
        let mut copy = copying(&host, &ours);
        copy.signal(signal);
        let report = only(&copy.wait().exits(1).stderr_has("copying 4095 MiB").stderr_has("x_large: interrupted"));
        assert_eq!(report["cause"], "collect_failed");
        assert_eq!(listed(&report), ["x_large", "x_results.db"].map(|name| host.directory.path(name)));
        assert_eq!(ours.files(), [""; 0]);
    }
}

#[test]
fn a_kill_during_a_copy_leaves_no_part_of_it() {
    let (host, ours) = (attached(), TempDir::shared());
    let mut copy = copying(&host, &ours);
    copy.signal(libc::SIGKILL);
    copy.wait().dies_of(libc::SIGKILL);
    assert_eq!(ours.files(), [""; 0]);
}

#[test]
fn an_original_that_shrinks_under_the_copy_is_a_failure() {
    let (host, ours) = (attached(), TempDir::shared());
    let mut copy = copying(&host, &ours);
    File::create(host.directory.join("x_large")).unwrap();
    copy.wait().exits(1).stderr_has("it is still being written");
    assert_eq!(ours.files(), [""; 0]);
}

#[test]
fn a_limit_on_file_size_is_an_error_and_not_our_death() {
    let (host, ours) = (attached(), TempDir::shared());
    fs::write(host.directory.join("x_large"), vec![0; 1 << 20]).unwrap();
    after("ulimit -f 8", on(&host, "detach --collect").arg(&*ours)).run().exits(1).stderr_has("the file is too large");
    assert_eq!(ours.files(), [""; 0]);
}

#[test]
fn the_files_of_one_capture_get_one_prefix() {
    let (host, ours) = (attached(), TempDir::shared());
    fs::create_dir(host.directory.join("x_parts")).unwrap();
    fs::write(host.directory.join("x_parts/0.evt"), "").unwrap();
    fs::write(ours.join("x_results.db"), "earlier").unwrap();
    let files = files_of(on(&host, "detach --json --collect").arg(&*ours));
    assert_eq!(files, ["1-x_parts/0.evt", "1-x_results.db"].map(|name| ours.path(name)));
}

#[test]
fn root_can_collect_into_the_new_directory_that_another_user_writes() {
    if !is_root() {
        return skip("needs root");
    }
    let install = TempDir::shared();
    let host = Host::start(Rocm::current().copy_to(&install).host().uid(1000).gid(1000));
    for (output, copies) in [("same", "same"), ("above/below", "above"), ("top", "top/below")] {
        let files = files_of(&mut capture(&host, &format!("--output-directory {output} --collect {copies}")));
        assert!(files[0].starts_with(&host.directory.path(copies)), "{files:?}");
    }
}

#[test]
fn a_directory_that_takes_no_file_is_refused_first_with_its_own_remedy() {
    in_pid_namespace(|| {
        let (host, ours) = (Host::with(&[]), TempDir::shared());
        symlink("nowhere", ours.join("broken")).unwrap();
        let script = "mkdir ro inodes full; mount -t tmpfs -o ro none ro; mount -t tmpfs -o nr_inodes=1 none inodes
            mount -t tmpfs -o size=4k none full; echo >full/filler";
        command("sh").args(["-ec", script]).current_dir(&ours).run().succeeds();
        for name in ["ro", "inodes", "full/new", "broken/below", &format!("new/{}", "n".repeat(256))] {
            let report = only(&capture(&host, "--collect").arg(ours.join(name)).run().exits(1));
            assert_eq!(report["cause"], "collect_failed", "{name}");
            assert_eq!(report["remedy"], "Give --collect a directory that you can write", "{name}");
        }
        assert_eq!(host.directory.files(), [""; 0]);
        command("umount").args(["ro", "inodes", "full"]).current_dir(&ours).run().succeeds();
    });
}

#[test]
fn a_refused_attach_leaves_no_directory() {
    let host = Host::with(&["--no-rocm"]);
    capture(&host, "--collect copies").run().exits(1);
    assert!(!host.directory.join("copies").exists());
}

/// As NFS answers: it has no unnamed files, and no flags for a rename.
#[test]
fn a_file_system_with_no_unnamed_files_gets_the_same_copies() {
    let (host, ours) = (attached(), TempDir::shared());
    fs::write(ours.join("x_results.db"), "earlier").unwrap();
    let detach = on(&host, "detach --json --collect");
    let mut plain = command(crate::support::fixture("cc", "capture/plain_files.c", &[]));
    let files = files_of(plain.arg(detach.get_program()).args(detach.get_args()).arg(&*ours));
    assert_eq!(fs::read(&files[0]).unwrap(), fs::read(host.directory.join("x_results.db")).unwrap());
    assert_eq!(ours.files(), ["1-x_results.db", "x_results.db"]);
}

#[test]
fn copies_leave_half_of_the_disk_and_the_originals_then_stay() {
    in_pid_namespace(|| {
        let (host, ours) = (attached(), TempDir::shared());
        command("mount").args(["-t", "tmpfs", "-o", "size=4m", "none"]).arg(&*ours).run().succeeds();
        fs::write(host.directory.join("x_large.csv"), vec![b'x'; 3 << 20]).unwrap();
        let report = only(&on(&host, "detach --json --collect").arg(&*ours).run().exits(1));
        assert!(report["message"].as_str().unwrap().ends_with("to leave room on its disk"), "{report}");
        assert!(ours.files().is_empty() && host.directory.join("x_large.csv").exists());
        command("umount").arg(&*ours).run().succeeds();
    });
}
