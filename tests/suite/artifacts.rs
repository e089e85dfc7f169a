//! The two files that ship, as they are linked.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use elf::abi::{DT_NEEDED, DT_SONAME, ET_EXEC, PF_W, PF_X, PT_DYNAMIC, PT_GNU_STACK, PT_INTERP, STB_WEAK};
use elf::endian::LittleEndian;
use elf::string_table::StringTable;
use elf::symbol::{Symbol, SymbolTable};

use crate::library::{Caller, SONAME};
use crate::support::{Host, Launch, Rocm, TempDir, binary, command, has, library, pid_namespace_shell};

type Elf<'a> = elf::ElfBytes<'a, LittleEndian>;

fn inspect<T>(path: PathBuf, look: impl FnOnce(&Elf) -> T) -> T {
    look(&Elf::minimal_parse(&fs::read(path).unwrap()).unwrap())
}

fn dynamic_values(file: &Elf, tag: i64) -> Vec<u64> {
    let entries = file.dynamic().unwrap().unwrap().into_iter();
    entries.filter(|entry| entry.d_tag == tag).map(|entry| entry.d_val()).collect()
}

fn named((symbols, names): (SymbolTable<LittleEndian>, StringTable)) -> Vec<(String, Symbol)> {
    symbols.iter().skip(1).map(|symbol| (names.get(symbol.st_name as usize).unwrap().into(), symbol)).collect()
}

#[test]
fn the_binary_is_static() {
    inspect(binary(), |file| {
        assert_eq!(file.ehdr.e_type, ET_EXEC);
        let kinds: Vec<_> = file.segments().unwrap().iter().map(|segment| segment.p_type).collect();
        assert!(!kinds.contains(&PT_INTERP) && !kinds.contains(&PT_DYNAMIC), "{kinds:?}");
    });
}

#[test]
fn the_binary_is_at_most_2_mib() {
    let size = binary().metadata().unwrap().len();
    assert!(size <= 2 << 20, "{size} bytes");
}

#[test]
fn the_library_is_at_most_384_kib() {
    let size = library().metadata().unwrap().len();
    assert!(size <= 384 << 10, "{size} bytes");
}

/// glibc 2.41 and later refuse to load a library that asks for an executable stack.
#[test]
fn no_memory_is_both_writable_and_executable() {
    for path in [binary(), library()] {
        inspect(path, |file| {
            let segments = file.segments().unwrap();
            assert!(segments.iter().any(|segment| segment.p_type == PT_GNU_STACK));
            assert!(segments.iter().all(|segment| segment.p_flags & (PF_W | PF_X) != PF_W | PF_X));
        });
    }
}

#[test]
fn the_library_has_rocms_soname_and_needs_no_other() {
    inspect(library(), |file| {
        assert_eq!(dynamic_values(file, DT_NEEDED).len(), 0);
        let names = file.dynamic_symbol_table().unwrap().unwrap().1;
        assert_eq!(names.get(dynamic_values(file, DT_SONAME)[0] as usize).unwrap(), SONAME);
    });
}

#[test]
fn the_library_exports_its_api_and_imports_only_a_weak_environ() {
    let symbols = inspect(library(), |file| named(file.dynamic_symbol_table().unwrap().unwrap()));
    let (imports, exports): (Vec<_>, Vec<_>) = symbols.into_iter().partition(|(_, symbol)| symbol.is_undefined());
    let imports: Vec<_> = imports.iter().map(|(name, symbol)| (name.as_str(), symbol.st_bind())).collect();
    assert_eq!(imports, [("environ", STB_WEAK)]);
    let mut exports: Vec<_> = exports.into_iter().map(|(name, _)| name).collect();
    exports.sort();
    let api = [
        "attach",
        "detach",
        "rocattach_attach",
        "rocattach_attach_tree",
        "rocattach_detach",
        "rocattach_detach_tree",
        "rocattach_get_status_name",
        "rocattach_get_status_string",
        "rocattach_get_version",
        "rocattach_get_version_triplet",
    ];
    assert_eq!(exports, api);
}

#[test]
fn the_library_works_in_glibc_and_musl_hosts() {
    for (compiler, libc) in [("cc", "/libc.so.6"), ("musl-gcc", "musl")] {
        if !has(&[compiler]) {
            return;
        }
        let (mut caller, mut host) = (Caller::built_by(compiler), Host::with(&[]));
        assert!(fs::read_to_string(format!("/proc/{}/maps", caller.pid())).unwrap().contains(libc));
        caller.ask("setenv ROCP_TEST_DETACH=env");
        caller.cycle(host.pid());
        host.expect("env ROCP_TEST_DETACH=env");
    }
}

#[test]
fn the_binary_runs_in_an_empty_root_and_attaches_once_that_has_proc() {
    let script = r#"set -e
        cp "$1" root/
        chroot root /rocinject --version
        chroot root /rocinject -p 1 || echo "status $?"
        mkdir root/proc && mount -t proc proc root/proc
        mkfifo input output
        ROCP_TOOL_ATTACH=1 "$2" <input >output &
        exec 3>input 4<output && read -r _ <&4
        chroot root /rocinject -p $! -t "$3" -d 0
        exec 3>&- && cat <&4"#;
    let Some(mut shell) = pid_namespace_shell(script) else { return };
    let (rocm, directory) = (Rocm::current(), TempDir::private());
    fs::create_dir(directory.join("root")).unwrap();
    shell.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap())).current_dir(&directory);
    let outcome = shell.arg(binary()).args([rocm.path("bin/host"), rocm.test_tool()]).run().succeeds();
    outcome
        .stdout_has(concat!("rocinject ", env!("CARGO_PKG_VERSION")))
        .stderr_has("/proc is not mounted")
        .stdout_has("status 1\n")
        .stdout_has("\nattached pid=")
        .stdout_has("\ndetached pid=");
}

/// Cargo's own build of the command for the tests has debug assertions, which this panic needs.
#[test]
#[cfg(debug_assertions)]
fn a_panic_prints_and_exits() {
    let outcome = command(env!("CARGO_BIN_EXE_rocinject")).env("ROCINJECT_TEST_PANIC", "1").run();
    outcome.exits(101).stderr_has("rocinject: internal error: panicked at src/cli/main.rs").stderr_has("asked to");
}

#[test]
#[cfg(debug_assertions)]
fn a_call_into_libc_says_which_and_exits() {
    let outcome = command(env!("CARGO_BIN_EXE_rocinject")).env("ROCINJECT_TEST_LIBC", "1").run();
    outcome.exits(101).stderr_has("rocinject: internal error: getcwd was called");
}

/// The link only warns of a name that it cannot resolve, and a call to one would jump to address 0.
#[test]
#[ignore = "builds the release again"]
fn nothing_in_the_binary_is_unresolved() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("unstripped");
    command(env!("CARGO"))
        .args(["rustc", "--release", "--bin", "rocinject", "--target-dir"])
        .arg(&target)
        .args(["--", "-Cstrip=none"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .start()
        .wait_within(Duration::from_secs(900))
        .succeeds();
    let symbols = inspect(target.join("release/rocinject"), |file| named(file.symbol_table().unwrap().unwrap()));
    assert!(symbols.iter().any(|(name, _)| name == "_start"));
    let is_unresolved = |symbol: &Symbol| symbol.is_undefined() && symbol.st_bind() != STB_WEAK;
    let unresolved: Vec<_> = symbols.iter().filter(|(_, symbol)| is_unresolved(symbol)).map(|(name, _)| name).collect();
    assert!(unresolved.is_empty(), "{unresolved:?}");
}
