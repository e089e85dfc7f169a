//! `--collect`.

use std::fs;
use std::os::unix::fs::symlink;

use super::{author, capture, contained, files_of, listed, on, only};
use crate::support::{Host, Launch, Rocm, Snapshot, TempDir, in_pid_namespace};

const PRIVATE: &str = "mount -t tmpfs none $PWD; cd $PWD";

#[test]
fn files_are_copied_out_of_a_private_mount() {
    in_pid_namespace(|| {
        let (host, ours) = (contained(PRIVATE, &[]), TempDir::shared());
        let files = files_of(capture(&host, "-o x -f csv json --collect new/copies").current_dir(&ours));
        let names = ["x_agent_info.csv", "x_kernel_trace.csv", "x_results.json"];
        assert_eq!(files, names.map(|name| ours.path(&format!("new/copies/{name}"))));
        for (copy, name) in files.iter().zip(names) {
            assert_eq!(fs::read(copy).unwrap(), fs::read(format!("/proc/{}/cwd/{name}", host.pid())).unwrap());
        }
        assert_eq!(host.directory.files(), [""; 0]);
    });
}

#[test]
fn files_outlive_the_target_and_its_mounts() {
    in_pid_namespace(|| {
        let (mut host, ours) = (contained(PRIVATE, &[]), TempDir::shared());
        let mut capturing = on(&host, "--json --kernel-trace --output-directory a/b --collect").arg(&*ours).start();
        capturing.expect_stderr("Press Enter");
        host.finish().succeeds();
        assert_eq!(author(&listed(&only(&capturing.wait().succeeds()))[0]), host.pid());
    });
}

#[test]
fn a_target_with_a_read_only_directory_needs_no_output_directory() {
    in_pid_namespace(|| {
        let script =
            "mkdir ro tmp; mount -t tmpfs none tmp; export TMPDIR=$PWD/tmp; mount -t tmpfs -o ro none ro; cd ro";
        let (host, ours) = (contained(script, &[]), TempDir::shared());
        assert_eq!(only(&capture(&host, "").run().exits(1))["cause"], "bad_output");
        assert_eq!(author(&files_of(capture(&host, "--collect").arg(&*ours))[0]), host.pid());
    });
}

#[test]
fn only_regular_files_are_copied_and_no_link_is_followed() {
    let (host, ours, outside) = (Host::with(&[]), TempDir::shared(), TempDir::shared());
    fs::write(outside.join("x_secret"), "secret").unwrap();
    on(&host, "attach --kernel-trace -o x").run().succeeds();
    // As in OTF2 output, a directory is part of the capture.
    fs::create_dir(host.directory.join("x_parts")).unwrap();
    let large: Vec<u8> = (0..200_000u32).map(|index| (index % 251) as u8).collect();
    fs::write(host.directory.join("x_parts/0.evt"), &large).unwrap();
    for place in ["x_", "x_parts/"] {
        symlink(outside.join("x_secret"), host.directory.join(format!("{place}file"))).unwrap();
        symlink(&outside, host.directory.join(format!("{place}directory"))).unwrap();
        host.directory.fifo(&format!("{place}fifo"));
    }
    files_of(on(&host, "detach --json --collect").arg(&*ours));
    assert_eq!(ours.files(), ["x_parts/0.evt", "x_results.db"]);
    assert_eq!(fs::read(ours.join("x_parts/0.evt")).unwrap(), large);
}

#[test]
fn an_output_directory_that_becomes_a_link_is_not_followed() {
    let (host, ours, outside) = (Host::with(&[]), TempDir::shared(), TempDir::shared());
    let mut capturing = on(&host, "--json --kernel-trace --output-directory out --collect").arg(&*ours).start();
    capturing.expect_stderr("Press Enter");
    fs::remove_dir_all(host.directory.join("out")).unwrap();
    symlink(&outside, host.directory.join("out")).unwrap();
    assert_eq!(only(&capturing.finish().exits(1))["cause"], "collect_failed");
    assert_eq!((outside.files().len(), ours.files().len()), (1, 0));
}

#[test]
fn an_absolute_link_is_resolved_on_the_targets_side() {
    in_pid_namespace(|| {
        let (ours, both) = (TempDir::shared(), TempDir::shared());
        let host = contained("mount -t tmpfs none $1; ln -s $1 out", &[both.to_str().unwrap()]);
        on(&host, "attach --kernel-trace --output-directory out -o x").run().succeeds();
        fs::write(both.join("x_secret"), "only on our side").unwrap();
        assert_eq!(files_of(on(&host, "detach --json --collect").arg(&*ours)), [ours.path("x_results.db")]);
    });
}

#[test]
fn no_link_below_our_directory_is_followed() {
    let (host, ours, outside) = (Host::with(&[]), TempDir::shared(), TempDir::shared());
    symlink(&outside, ours.join(host.id())).unwrap();
    let outcome = capture(&host, "-o %pid%/x --collect").arg(&*ours).run().exits(1);
    assert_eq!(only(&outcome)["cause"], "collect_failed");
    assert_eq!((host.directory.files().len(), outside.files().len()), (1, 0));
}

#[test]
fn a_copy_replaces_nothing() {
    let (hosts, ours) = ([(); 2].map(|()| Host::with(&[])), TempDir::shared());
    for (host, name) in hosts.iter().zip(["x_results.db", "1-x_results.db"]) {
        assert_eq!(files_of(capture(host, "-o x --collect").arg(&*ours)), [ours.path(name)]);
    }
    assert_eq!(author(&ours.path("x_results.db")), hosts[0].pid());
    // Nor is a file copied beside itself.
    assert_eq!(files_of(&mut capture(&hosts[0], "-o y --collect .")), [hosts[0].directory.path("y_results.db")]);
}

#[test]
fn a_bad_directory_is_found_before_the_attach() {
    let host = Host::with(&[]);
    fs::write(host.directory.join("file"), "").unwrap();
    let before = Snapshot::of(host.pid());
    for command in ["", "doctor", "--dry-run"] {
        for directory in ["file", "file/below"] {
            let outcome = capture(&host, &format!("{command} --collect {directory}")).run().exits(1);
            assert_eq!(only(&outcome)["cause"], "collect_failed");
        }
    }
    assert_eq!(Snapshot::of(host.pid()), before);
}

#[test]
fn a_tool_whose_files_are_unknown_is_no_success() {
    let mut host = Host::with(&[]);
    let arguments = format!("-d 0 --collect copies -t {}", Rocm::current().test_tool());
    on(&host, &arguments).run().exits(1).stderr_has("where its tool writes is not known");
    host.expect("detached");
}
