//! Directories whose mode does not tell who may write there, or whose server does not answer.

use std::fs;
use std::os::unix::process::CommandExt;

use rustix::fs::{XattrFlags, setxattr};

use super::refusals::{kills, unprivileged};
use super::{author, capture, files_of};
use crate::support::{
    Host, Launch, Process, Rocm, TempDir, binary, command, fixture, in_pid_namespace, is_root, skip, state, wait_until,
};

/// Mounts a file system that keeps its files in `store`, and has an NFSv4 access list.
fn serve(mount: &str, store: &TempDir) -> Option<Process> {
    if fs::File::open("/dev/fuse").is_err() || fs::read_to_string("/proc/self/uid_map").unwrap().ends_with(" 1\n") {
        skip("needs root and FUSE");
        return None;
    }
    let mut server = command(fixture("cc", "capture/listed.c", &["-lfuse3"])).arg(mount).arg(&**store).start();
    server.expect("ready");
    Some(server)
}

#[test]
fn an_nfs4_list_opens_a_directory_only_if_it_names_somebody() {
    in_pid_namespace(|| {
        let (place, store) = (TempDir::shared(), TempDir::private());
        let (rocm, mount) = (Rocm::current().copy_to(&place), place.path("mount"));
        [&mount, &store.path("open"), &store.path("closed")].iter().for_each(|path| fs::create_dir(path).unwrap());
        command("cp").arg(binary()).arg(&*place).run().succeeds();
        let Some(_server) = serve(&mount, &store) else { return };
        for uid in [0, 65534] {
            let host = unprivileged(&rocm);
            let into = |name| {
                let mut run = command(place.join("rocinject"));
                run.args(capture(&host, &format!("--output-directory {mount}/{name}")).get_args()).uid(uid).gid(uid);
                run
            };
            assert_eq!(author(&files_of(&mut into("open"))[0]), host.pid());
            into("closed").run().exits(1).stderr_has("not writable by that user");
        }
        command("umount").arg(&mount).run().succeeds();
    });
}

#[test]
fn a_posix_list_opens_a_directory_only_to_those_that_it_names() {
    if !is_root() {
        return skip("needs root");
    }
    let place = TempDir::shared();
    let (rocm, directory) = (Rocm::current().copy_to(&place), place.path("listed"));
    fs::create_dir(&directory).unwrap();
    let open_to = |uid: u64| {
        // Each entry is a tag, rights and an id: the owner, the named user, the group, the mask and others.
        let entries = [(1, 7, 0), (2, 7, uid), (4, 5, 0), (0x10, 7, 0), (0x20, 5, 0)];
        let entries = entries.map(|(tag, rights, id): (u64, u64, u64)| (tag | rights << 16 | id << 32).to_le_bytes());
        let list = [&2u32.to_le_bytes(), entries.as_flattened()].concat();
        setxattr(&*directory, "system.posix_acl_access", &list, XattrFlags::empty()).unwrap();
    };
    let (host, option) = (unprivileged(&rocm), format!("--output-directory {directory}"));
    open_to(65534);
    assert_eq!(author(&files_of(&mut capture(&host, &option))[0]), host.pid());
    open_to(1234);
    let host = unprivileged(&rocm);
    capture(&host, &option).run().exits(1).stderr_has("not writable by that user");
    kills(host, &rocm.stock_tool(), &[&format!("ROCPROF_OUTPUT_PATH={directory}")]);
}

#[test]
fn a_signal_ends_a_check_that_hangs_on_a_file_system() {
    in_pid_namespace(|| {
        let (place, store, host) = (TempDir::shared(), TempDir::private(), Host::with(&[]));
        let Some(mut server) = serve(place.to_str().unwrap(), &store) else { return };
        server.signal(libc::SIGSTOP);
        wait_until("it has stopped", || state(server.pid()) == 'T');
        let mut run = capture(&host, "--output-directory").arg(place.join("open")).start();
        let waits_in = || fs::read_to_string(format!("/proc/{}/wchan", run.pid())).unwrap();
        wait_until("it hangs", || ["request_wait_answer", "fuse"].iter().any(|name| waits_in().contains(name)));
        run.signal(libc::SIGINT);
        run.wait().dies_of(libc::SIGINT);
        drop(server);
        command("umount").arg(&*place).run().succeeds();
    });
}
