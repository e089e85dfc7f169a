//! The one binary in roots with no libc, with musl, and with a glibc from 2012.

use std::fs;

use super::container::{App, Container, TOOL};
use super::{Attacher, ROCINJECT, sh, staged};
use crate::support::{Launch, Rocm};

pub const SYSROOT: &str = "/var/cache/rocinject/glibc-2.17";

/// Attaches with the binary copied into the container, from a sidecar, and from outside.
fn attach_from_everywhere(container: Container) -> App {
    let mut app = container.holding(ROCINJECT, ROCINJECT).start();
    app.exec().captures(&format!("-p 1 -t {TOOL}"), &mut app.host);
    app.sidecar().captures("-p 1", &mut app.host);
    "".captures(&format!("-p {}", app.outer_pid), &mut app.host);
    app.host.ping();
    app
}

fn assert_refuses_our_tool(app: Container, cause: &str, words: &str) {
    let mut app = app.start();
    let sidecar = app.sidecar().holding(&Rocm::current().test_tool(), "/tool.so");
    sidecar.is_refused("-p 1 -t /tool.so --send-tool", cause, words);
    app.host.ping();
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn the_scratch_image_holds_only_the_binary_and_attaches() {
    staged(&["crun", "buildah"], || {
        let mut app = App::container(&Rocm::current()).start();
        let sidecar = Container::new(0).granted().joining(&app);
        let build = "mkdir /run/context && cp \"$1\" /run/context
            buildah --root /run/images --runroot /run/buildah --storage-driver vfs build --pull=never \
                --isolation chroot --file \"$2/deploy/Containerfile\" --output \"type=local,dest=$3\" /run/context";
        sh(build, &[ROCINJECT, env!("CARGO_MANIFEST_DIR"), &sidecar.root]);
        assert_eq!(sh("cd \"$1\" && find . -mindepth 1", &[&sidecar.root]), "./rocinject\n");
        sidecar.captures(&format!("--all -t {TOOL}"), &mut app.host);
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn alone_in_an_empty_root_it_says_that_it_sees_nothing() {
    staged(&["crun"], || {
        let empty = Container::new(1000).holding(ROCINJECT, "/rocinject");
        empty.command("list").run().succeeds().stderr_has("no ROCm process is visible");
        empty.is_refused("--all", "no_match", "its own PID namespace");
    });
}

pub fn musl(variant: &str) -> Container {
    let loader = "/lib/ld-musl-x86_64.so.1";
    Container::new(1000).with_rocm(&Rocm::build(variant, &[("CC", "musl-gcc")])).holding(loader, loader)
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_musl_root() {
    staged(&["crun", "musl-gcc"], || {
        attach_from_everywhere(musl("current"));
        attach_from_everywhere(musl("7.2"));
        assert_refuses_our_tool(musl("current"), "tool_invalid", "built for glibc");
    });
}

pub fn old_glibc(variant: &str) -> Container {
    // With --sysroot alone, gcc still links against this machine's libc.
    let paths = format!("--sysroot={SYSROOT} -B{SYSROOT}/usr/lib64 -L{SYSROOT}/usr/lib64 -L{SYSROOT}/lib64");
    // Its inline string functions trip today's warnings.
    let flags = format!("{paths} -D__NO_STRING_INLINES");
    let container = Container::new(1000).with_rocm(&Rocm::build(variant, &[("CFLAGS", &flags)]));
    ["ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2", "libpthread.so.0"].iter().fold(container, |container, name| {
        container.holding(&format!("{SYSROOT}/lib64/{name}"), &format!("/lib64/{name}"))
    })
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn a_glibc_2_17_root() {
    staged(&["crun", SYSROOT], || {
        attach_from_everywhere(old_glibc("current"));
        assert_refuses_our_tool(old_glibc("current"), "tool_dependency", "GLIBC_2.");
    });
}

#[test]
#[ignore = "needs root, and what .ci/install provides"]
fn rocm_7_2_gets_its_helper_thread_from_libpthread() {
    staged(&["crun", SYSROOT], || {
        let app = attach_from_everywhere(old_glibc("7.2"));
        assert!(fs::read_to_string(format!("/proc/{}/maps", app.outer_pid)).unwrap().contains("/lib64/libpthread"));
        assert_ne!(app.host.lines("attach")[0].field::<u32>("tid"), 1);
    });
}
