//! Finding the right register library among a process's files, and not trusting what is found.

use super::*;

const REGISTER: &str = "librocprofiler-register.so.0";

fn host_with(rocm: &Rocm, options: &[&str]) -> Host {
    Host::start(rocm.host().args(options))
}

#[test]
fn a_library_and_a_program_that_were_deleted() {
    let install = Install::current();
    let mut host = host_with(&install, &[]);
    for path in [install.register(), install.path("bin/host")] {
        fs::remove_file(fs::canonicalize(path).unwrap()).unwrap();
    }
    assert!(Snapshot::of(host.pid()).maps.iter().any(|line| line.contains("register") && line.ends_with("(deleted)")));
    assert_profiled(&mut host, &install);
}

#[test]
fn a_library_that_was_replaced_by_another_build() {
    let install = Install::current();
    let mut host = host_with(&install, &[]);
    let other = shared_library(&install.path("other.so"), &["impostor.c"]);
    fs::rename(other, fs::canonicalize(install.register()).unwrap()).unwrap();
    assert_profiled(&mut host, &install);
}

#[test]
fn a_library_that_is_also_mapped_as_data() {
    let rocm = Rocm::current();
    let register = rocm.register();
    // Once on each side of the loaded copy.
    assert_attachable(rocm.host().args(["--map", &register, "--register", &register, "--map", &register]), &rocm);
}

#[test]
fn a_library_that_is_only_mapped_as_data_does_not_count() {
    let rocm = Rocm::current();
    refusal(&host_with(&rocm, &["--no-rocm", "--map", &rocm.register()]), &rocm.test_tool(), "not_rocm");
}

#[test]
fn odd_characters_in_the_path_of_an_install() {
    let directory = TempDir::private();
    for name in ["two  blanks\ttab", "new\nline", "x (deleted)", "é\u{1b}[2J;,\"'\\"] {
        let rocm = Rocm::current().copy_to(directory.join(name));
        assert_attachable(&mut rocm.host(), &rocm);

        // The stock tool is found from the library's path.
        let host = host_with(&rocm, &[]);
        let plan = rocinject(&["-p", &host.id(), "--kernel-trace", "--dry-run", "--json"]).run().succeeds().json();
        assert_eq!(plan[0]["tool"], rocm.stock_tool());
    }
}

#[test]
fn a_relative_path_that_is_not_utf8() {
    let rocm = Rocm::current();
    let script = r#"odd=$(printf '\377'); ln -s "$0" "$odd"; exec "$1" --register "./$odd/$2""#;
    assert_attachable(&mut wrapper("sh", &["-ec", script, &rocm.path("lib"), &rocm.path("bin/host"), REGISTER]), &rocm);
}

#[test]
fn versioned_and_hash_suffixed_names() {
    let install = Install::current();
    for suffix in [".so", ".so.0.6.0", ".so.0.6.70200", "-1a2b3c4d.so.0.6.0", "-1a2b3c4d-9f8e7d6c.so"] {
        let path = install.path(&format!("lib/librocprofiler-register{suffix}"));
        if !fs::exists(&path).unwrap() {
            fs::copy(install.register(), &path).unwrap();
        }
        assert_attachable(install.host().args(["--register", &path]), &install);
    }
}

#[test]
fn of_two_copies_the_registered_one_is_called() {
    // The other would answer that attach support was never set up.
    let (rocm, other) = (Rocm::current(), Install::current());
    for unused in [other.register(), Rocm::v7_0().register()] {
        assert_attachable(rocm.host().args(["--load", &unused, "--register", &rocm.register()]), &rocm);
        assert_attachable(rocm.host().args(["--register", &rocm.register(), "--load", &unused]), &rocm);
    }
}

#[test]
fn two_copies_are_listed_if_both_are_registered() {
    let (first, second) = (Rocm::current(), Install::current());
    let beside = second.path("lib/librocprofiler-register-1a2b.so");
    fs::copy(second.register(), &beside).unwrap();
    // With one helper library between them, and with one each.
    for other in [beside, first.register()] {
        let mut host = host_with(&second, &["--start", "--register", &other]);
        refusal(&host, &first.test_tool(), "ambiguous_rocm").stderr_has(&second.register()).stderr_has(&other);
        host.ping();
    }
}

#[test]
fn two_copies_are_listed_if_neither_is_registered() {
    let (rocm, other) = (Rocm::current(), Install::current());
    let helper = rocm.path("lib/librocprofiler-sdk-attach.so.1");
    let host = host_with(&rocm, &["--late", "--load", &other.register(), "--load", &helper]);
    refusal(&host, &rocm.test_tool(), "ambiguous_rocm").stderr_has(&rocm.register()).stderr_has(&other.register());
}

#[test]
fn an_ifunc_or_a_variable_is_never_called() {
    let (rocm, directory) = (Rocm::current(), TempDir::private());
    for flag in ["-DAS_IFUNC", "-DAS_VARIABLE"] {
        // Without separate code, a constant is in an executable segment too.
        let arguments = ["impostor.c", flag, "-Wl,-z,noseparate-code"];
        let impostor = shared_library(&directory.path(&format!("{flag}/{REGISTER}")), &arguments);
        let mut host = host_with(&rocm, &["--no-rocm", "--load", &impostor]);
        refusal(&host, &rocm.test_tool(), "rocm_too_old").stderr_has("has no attach function");
        host.ping();
        assert_attachable(rocm.host().args(["--load", &impostor]), &rocm);
    }
}

#[test]
fn rocm_7_0_is_refused_by_name() {
    let rocm = Rocm::v7_0();
    let mut host = host_with(&rocm, &[]);
    refusal(&host, &rocm.test_tool(), "rocm_too_old").stderr_has("older than 7.1").stderr_has(&rocm.register());
    host.ping();
}

#[test]
fn a_damaged_list_of_libraries_is_refused_until_it_is_repaired() {
    let (rocm, directory) = (Rocm::current(), TempDir::private());
    let program = compile("cc", &directory.path("program"), &["damaged_list.c", "-Wl,-z,now", "-ldl", "-pthread"]);
    // Side by side, since each refusal first waits for the list to settle.
    std::thread::scope(|scope| {
        for damage in ["cycle", "self", "next", "name", "dynamic", "bias"] {
            let (rocm, program) = (&rocm, &program);
            scope.spawn(move || {
                let mut host = Host::start(&mut wrapper(program, &[&rocm.register(), damage]));
                refusal(&host, &rocm.test_tool(), "malformed_target");
                host.send("");
                host.expect("repaired");
                assert_profiled(&mut host, rocm);
            });
        }
    });
}
