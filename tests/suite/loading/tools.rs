//! The tool's own file. ROCm aborts on one that it cannot load, as each refusal here goes on to show.

use super::*;

const NOT_A_LIBRARY: &str = "is not an x86_64 ELF shared library";

fn tool_in(directory: &TempDir) -> String {
    shared_library(&directory.path("tool.so"), &["tool.c"])
}

#[track_caller]
fn assert_invalid(tool: &str, words: &str) {
    assert_rightly_refused(&mut Rocm::current().host(), tool, "tool_invalid", words);
}

#[test]
fn a_file_that_is_not_elf() {
    let directory = TempDir::private();
    for contents in ["", "\x7fELF", &"INPUT(libtool.so.1)\n".repeat(100)] {
        fs::write(directory.path("tool.so"), contents).unwrap();
        assert_invalid(&directory.path("tool.so"), NOT_A_LIBRARY);
    }
}

#[test]
fn a_library_for_another_machine_or_system() {
    let directory = TempDir::private();
    let intact = fs::read(tool_in(&directory)).unwrap();
    // 32 bits, big-endian, FreeBSD, AArch64, an AMD GPU.
    for (offset, value) in [(4, 1), (5, 2), (7, 9), (18, 183), (18, 224)] {
        let mut bytes = intact.clone();
        bytes[offset] = value;
        fs::write(directory.path("foreign.so"), bytes).unwrap();
        assert_invalid(&directory.path("foreign.so"), NOT_A_LIBRARY);
    }
    assert_loads(&mut Rocm::current().host(), &directory.path("tool.so"), 0);
}

#[test]
fn a_truncated_library() {
    let directory = TempDir::private();
    let tool = tool_in(&directory);
    for (size, words) in [(5000, "is truncated"), (100, NOT_A_LIBRARY)] {
        edit(&tool, |bytes| bytes.truncate(size));
        assert_invalid(&tool, words);
    }
}

#[test]
fn an_object_file_or_separate_debug_information() {
    let directory = TempDir::private();
    assert_invalid(&compile("cc", &directory.path("tool.o"), &["-c", "tool.c"]), NOT_A_LIBRARY);
    let debug = directory.path("tool.so.debug");
    command("objcopy").args(["--only-keep-debug", &tool_in(&directory), &debug]).run().succeeds();
    assert_invalid(&debug, "the tool");
}

#[test]
fn a_program_or_a_library_that_forbids_dlopen() {
    let directory = TempDir::private();
    for (flag, words) in [("-pie", "is a program"), ("-no-pie", NOT_A_LIBRARY)] {
        assert_invalid(&compile("cc", &directory.path("program"), &["damaged_list.c", flag, "-ldl"]), words);
    }
    assert_invalid(&shared_library(&directory.path("tool.so"), &["tool.c", "-Wl,-z,nodlopen"]), "not to be loaded");
}

#[test]
fn a_directory_a_device_or_a_fifo() {
    let directory = TempDir::private();
    assert_invalid(&directory.path("."), "regular file");
    assert_invalid("/dev/null", "regular file");
    // On this one ROCm would hang instead.
    refusal(&Host::with(&[]), &directory.fifo("tool.so"), "tool_invalid").stderr_has("regular file");
}

#[test]
fn a_path_that_rocm_would_split_at_a_colon() {
    let (directory, host) = (TempDir::private(), Host::with(&[]));
    let tool = shared_library(&directory.path("12:00/tool.so"), &["tool.c"]);
    let mut relative = rocinject(&["attach", "-p", &host.id(), "-t", "./tool.so"]);
    relative.current_dir(directory.join("12:00")).run().exits(1).stderr_has("colon");
    assert_rightly_refused(&mut Rocm::current().host(), &tool, "tool_missing", "/12 ");
}

#[test]
fn a_tool_that_the_targets_user_may_not_read() {
    let install = Install::current();
    let Some(mut host) = host_of_nobody(&install) else { return };
    let tool = shared_library(&install.path("private/tool.so"), &["tool.c"]);
    set_mode(&tool, 0o750);
    assert_rightly_refused(&mut host, &tool, "tool_unreadable", "not readable by the target's user, uid 65534");
    set_mode(&tool, 0o444);
    set_mode(&install.path("private"), 0o744);
    assert_rightly_refused(&mut host, &tool, "tool_unreadable", "may not enter");
    set_mode(&install.path("private"), 0o711);
    assert_loads(&mut host, &tool, 0);
}

#[test]
fn a_tool_on_a_mount_that_is_noexec_for_the_target() {
    let directory = TempDir::private();
    let mounts = format!("mount --bind -o noexec {0} {0}", directory.display());
    let Some(mut host) = host_with_mounts(&Rocm::current(), &mounts) else { return };
    assert_rightly_refused(&mut host, &tool_in(&directory), "tool_unreadable", "noexec");
}

#[test]
fn a_tool_for_the_other_libc() {
    if has(&["musl-gcc"]) {
        let directory = TempDir::private();
        assert_invalid(&musl().noop_tool(), "built for musl, and the target uses glibc");
        let tool = shared_library(&directory.path("tool.so"), &["tool.c", "-DONLY_GLIBC"]);
        assert_rightly_refused(&mut musl().host(), &tool, "tool_invalid", "built for glibc, and the target uses musl");
    }
}

#[test]
fn one_bad_tool_spoils_a_list() {
    let (rocm, directory) = (Rocm::current(), TempDir::private());
    fs::write(directory.path("bad.so"), "text").unwrap();
    let list = format!("{}:{}:", rocm.noop_tool(), directory.path("bad.so"));
    assert_invalid(&list, &format!("bad.so {NOT_A_LIBRARY}"));
}

#[test]
fn a_missing_entry_point_is_only_a_warning() {
    let directory = TempDir::private();
    for name in ["rocprofiler_configure", "rocprofiler_configure_attach"] {
        let tool = shared_library(&directory.path("tool.so"), &["tool.c", &format!("-D{name}=renamed")]);
        let mut host = Host::with(&[]);
        attach(&host, &tool).succeeds().stderr_has("warning").stderr_has(&format!("does not export {name},"));
        assert!(Snapshot::of(host.pid()).maps.iter().any(|line| line.ends_with(&tool)));
        host.ping();
    }
}

#[test]
fn a_file_that_is_spelt_as_a_directory() {
    let (rocm, directory) = (Rocm::current(), TempDir::private());
    let (tool, link) = (rocm.noop_tool(), directory.path("link.so"));
    std::os::unix::fs::symlink(format!("{tool}/"), &link).unwrap();
    for path in [format!("{tool}/"), format!("{tool}/."), link] {
        assert_rightly_refused(&mut rocm.host(), &path, "tool_missing", "is not visible");
    }
}

#[test]
fn a_missing_sdk_is_refused_unless_rocm_has_been_told_of_another() {
    let install = Install::current();
    let (tool, elsewhere) = (install.test_tool(), install.path("elsewhere.so"));
    fs::rename(fs::canonicalize(install.path("lib/librocprofiler-sdk.so")).unwrap(), &elsewhere).unwrap();
    assert_rightly_refused(&mut install.host(), &tool, "no_sdk", "has no librocprofiler-sdk.so");
    let mut host = Host::start(&mut install.host());
    host.ask(&format!("setenv ROCPROFILER_REGISTER_LIBRARY={elsewhere}"));
    assert_no_warning(attach(&host, &tool));
    host.expect("attached");
}

#[test]
fn a_target_that_gained_privileges_would_load_no_tool() {
    if !is_root() {
        return skip("making a setgid program needs root");
    }
    let install = Install::current();
    std::os::unix::fs::chown(install.path("bin/host"), None, Some(65_534)).unwrap();
    set_mode(&install.path("bin/host"), 0o2755);
    let mut host = Host::start(install.host().args(["--register", &install.register()]));
    refusal(&host, &install.test_tool(), "secure_target");
    host.ask(&format!("attach {}", install.test_tool()));
    assert_eq!((host.lines("code 0").len(), host.lines("attach").len()), (1, 0), "the refusal was needless");
}

#[test]
fn an_sdk_with_only_its_versioned_name_works_under_a_register_library_that_would_not_try_that() {
    let install = Install::current();
    fs::remove_file(install.path("lib/librocprofiler-sdk.so")).unwrap();
    let start = || {
        let mut host = Host::start(&mut install.host());
        host.ask("setenv STANDIN_NO_SONAME_FALLBACK=1");
        host
    };
    assert_profiled(&mut start(), &install);
    let mut host = start();
    host.send(&format!("attach {}", install.test_tool()));
    host.finish().dies_of(libc::SIGABRT);
}
