//! `--collect -` and `--remove-originals`.

use std::fs::{self, File};
use std::io::{Read, pipe};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use super::{after, author, capture, contained, files_of, listed, on, only};
use crate::support::{Host, Launch, Outcome, Snapshot, TempDir, command, in_pid_namespace, rocinject};

/// Runs `command` into a pipe to `tar x`, which must be content. Returns the outcome, and what was unpacked.
#[track_caller]
pub fn unpacked(rocinject: &mut Command) -> (Outcome, TempDir) {
    let (directory, (reader, writer)) = (TempDir::shared(), pipe().unwrap());
    let mut tar = command("tar").arg("xp").current_dir(&directory).stdin(reader).start();
    let outcome = rocinject.stdout(writer).run();
    // The command still holds its end of the pipe.
    rocinject.stdout(std::process::Stdio::null());
    let tar = tar.wait();
    assert!(tar.status.success() && tar.stderr.is_empty(), "{tar}\n{outcome}");
    (outcome, directory)
}

/// A host that is attached under the name `x`, with a file of this size among those of its capture.
fn with_part(size: u32) -> (Host, Vec<u8>) {
    let host = Host::with(&[]);
    on(&host, "attach --kernel-trace -o x").run().succeeds();
    let part: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
    fs::create_dir(host.directory.join("x_parts")).unwrap();
    fs::write(host.directory.join("x_parts/0.evt"), &part).unwrap();
    (host, part)
}

#[test]
fn the_stream_holds_the_files_of_a_private_mount_and_nothing_else() {
    in_pid_namespace(|| {
        let host = contained("mount -t tmpfs none $PWD; cd $PWD", &[]);
        let name = "n".repeat(150);
        let (outcome, ours) = unpacked(&mut on(&host, &format!("-d 0 --kernel-trace -f csv -o {name} --collect -")));
        let names = ["agent_info", "kernel_trace"].map(|kind| format!("{name}_{kind}.csv"));
        outcome.succeeds().stderr_has(":: success").stderr_has(&format!("wrote {} (", names[1]));
        assert_eq!(ours.files(), names);
        for name in names {
            assert_eq!(
                fs::read(ours.join(&name)).unwrap(),
                fs::read(format!("/proc/{}/cwd/{name}", host.pid())).unwrap()
            );
        }
    });
}

#[test]
fn contents_of_any_length_arrive_with_their_permissions_and_no_link() {
    for size in [0, 511, 512, 513, 600_000] {
        let (host, part) = with_part(size);
        fs::set_permissions(host.directory.join("x_parts/0.evt"), fs::Permissions::from_mode(0o640)).unwrap();
        symlink("x_parts/0.evt", host.directory.join("x_link")).unwrap();
        let (outcome, ours) = unpacked(&mut on(&host, "detach --collect -"));
        outcome.succeeds();
        assert_eq!(ours.files(), ["x_parts/0.evt", "x_results.db"]);
        assert_eq!(fs::read(ours.join("x_parts/0.evt")).unwrap(), part);
        assert_eq!(fs::metadata(ours.join("x_parts/0.evt")).unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn two_captures_of_one_name_both_survive_the_unpacking() {
    let hosts = [(); 2].map(|()| Host::with(&[]));
    hosts.iter().for_each(|host| drop(on(host, "attach --kernel-trace -o x").run().succeeds()));
    let (outcome, ours) = unpacked(&mut rocinject(&["detach", &hosts[0].id(), &hosts[1].id(), "--collect", "-"]));
    outcome.succeeds();
    assert_eq!(["x_results.db", "1-x_results.db"].map(|name| author(&ours.path(name))), hosts.map(|host| host.pid()));
}

#[test]
fn a_standard_output_that_cannot_carry_it_is_refused_before_the_attach() {
    let host = Host::with(&[]);
    let (before, arguments) = (Snapshot::of(host.pid()), "-d 0 --kernel-trace --collect -");
    capture(&host, "--collect -").run().exits(2).stderr_has("both need standard output");
    after("exec >&-", &on(&host, arguments)).run().exits(1).stderr_has("cannot write the tar stream");
    let terminal = File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    on(&host, arguments).stdout(terminal).run().exits(1).stderr_has("is a terminal");
    assert_eq!(Snapshot::of(host.pid()), before);
}

#[test]
fn originals_go_once_they_are_copied_and_nothing_else_does() {
    for streams in [false, true] {
        let (host, part) = with_part(1000);
        fs::write(host.directory.join("other_results.db"), "").unwrap();
        let mut detach = on(&host, "detach --remove-originals --collect");
        let (outcome, ours) = match (streams, TempDir::shared()) {
            (true, _) => unpacked(detach.arg("-")),
            (false, ours) => (detach.arg(&*ours).run(), ours),
        };
        outcome.succeeds();
        assert_eq!(fs::read(ours.join("x_parts/0.evt")).unwrap(), part);
        assert_eq!(host.directory.files(), ["other_results.db"]);
        assert!(!host.directory.join("x_parts").exists());
    }
}

#[test]
fn a_file_that_is_its_own_copy_stays() {
    let host = Host::with(&[]);
    assert_eq!(
        files_of(&mut capture(&host, "-o x --collect . --remove-originals")),
        [host.directory.path("x_results.db")]
    );
}

#[test]
fn originals_stay_if_the_copy_fails() {
    let (host, _) = with_part(1000);
    let full = File::options().write(true).open("/dev/full").unwrap();
    on(&host, "detach --collect - --remove-originals").stdout(full).run().exits(1).stderr_has("cannot stream");
    assert_eq!(host.directory.files(), ["x_parts/0.evt", "x_results.db"]);

    let (ours, outside) = (TempDir::shared(), TempDir::shared());
    symlink(&outside, ours.join(host.id())).unwrap();
    let report = only(&capture(&host, "-o %pid%/y --remove-originals --collect").arg(&*ours).run().exits(1));
    assert!(listed(&report)[0].starts_with(&host.directory.path("")), "{report}");
}

#[test]
fn originals_stay_if_the_reader_goes_with_their_end_still_in_the_pipe() {
    let (host, _) = with_part(1000);
    let (mut reader, writer) = pipe().unwrap();
    let mut detach = on(&host, "detach --collect - --remove-originals").stdout(writer).start();
    reader.read_exact(&mut [0; 512]).unwrap();
    detach.expect_stderr("wrote x_results.db");
    drop(reader);
    detach.wait().exits(1).stderr_has("the reader has gone");
    assert_eq!(host.directory.files(), ["x_parts/0.evt", "x_results.db"]);
}

#[test]
fn a_stream_that_is_cut_does_not_look_whole() {
    let ((host, _), ours) = (with_part(4 << 20), TempDir::shared());
    let (mut reader, writer) = pipe().unwrap();
    let mut detach = on(&host, "detach --collect - --remove-originals").stdout(writer).start();
    let mut stream = vec![0; 512];
    reader.read_exact(&mut stream).unwrap();
    let part = File::options().write(true).open(host.directory.join("x_parts/0.evt")).unwrap();
    part.set_len(5 << 20).unwrap();
    reader.read_to_end(&mut stream).unwrap();
    detach.wait().exits(1).stderr_has("still being written");
    fs::write(ours.join("cut.tar"), stream).unwrap();
    command("tar").args(["tf", "cut.tar"]).current_dir(&ours).run().exits(2);
    assert_eq!(host.directory.files().len(), 2);
}

#[test]
fn a_signal_ends_the_wait_for_a_reader_that_has_stalled() {
    let (host, _) = with_part(4 << 20);
    let (mut reader, writer) = pipe().unwrap();
    let mut detach = on(&host, "detach --collect -").stdout(writer).start();
    reader.read_exact(&mut [0; 512]).unwrap();
    detach.signal(libc::SIGTERM);
    detach.wait().exits(1).stderr_has("interrupted").stderr_has(&host.directory.path("x_parts/0.evt"));
}
